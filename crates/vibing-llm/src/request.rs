//! What is asked of a model.

use std::borrow::Cow;
use std::fmt::Debug;

use serde::Serialize;
use vibing_core::message::{Block, Message, ToolSpec, kind};

use crate::Model;

#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// An alias or an id; empty for the provider's default.
    pub model: &'a str,
    pub effort: Option<&'a str>,
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub messages: &'a [Message],
    /// Thinking counts toward it. It is lowered to what the model allows.
    pub max_tokens: Option<u64>,
    /// If false, the model sees the tools but may call none.
    pub tool_use: bool,
    /// Let the server search the web. Only Claude can.
    pub web_search: Option<WebSearch>,
}

impl Default for Request<'_> {
    fn default() -> Self {
        Self {
            model: "",
            effort: None,
            system: "",
            tools: &[],
            messages: &[],
            max_tokens: None,
            tool_use: true,
            web_search: None,
        }
    }
}

/// The API takes one list only, so `allowed_domains`, the narrower, wins.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WebSearch {
    pub allowed_domains: Vec<String>,
    pub blocked_domains: Vec<String>,
}

/// Who a request goes to.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub provider: &'a str,
    pub model: &'a Model,
}

impl Target<'_> {
    /// Names all that the translation of a message depends on, however the options change.
    pub fn dialect(&self, api: impl Debug) -> String {
        format!("{} {} {api:?}", self.provider, self.model.id)
    }

    /// Whether `block` is reasoning that this provider gave.
    pub fn owns(&self, block: &Block) -> bool {
        kind(block) == "reasoning" && block["provider"] == self.provider
    }
}

/// `head`, an object, with `messages` spliced in. Each is JSON already, so a long history costs only
/// a copy. Empty ones are left out.
pub(crate) fn with_messages(head: &impl Serialize, mut messages: Vec<Cow<str>>) -> Vec<u8> {
    messages.retain(|json| !json.is_empty());
    let mut body = serde_json::to_vec(head).expect("JSON values serialise");
    let length = body.len() + messages.iter().map(|json| json.len() + 1).sum::<usize>() + 16;
    // The allocator can use a size again. One that grew at each step would be fresh pages each time.
    body.reserve_exact(length.next_power_of_two() - body.len());
    body.pop();
    body.extend(b",\"messages\":[");
    for (at, json) in messages.iter().enumerate() {
        if at > 0 {
            body.push(b',');
        }
        body.extend(json.as_bytes());
    }
    body.extend(b"]}");
    body
}
