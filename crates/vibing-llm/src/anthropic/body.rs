//! The body of a Messages request.

use serde::Serialize;
use serde_json::{Value, json};
use vibing_core::message::{self, Block, Message, ToolSpec, kind};

use crate::models::Thinking;
use crate::request::{Target, with_messages};
use crate::{Request, WebSearch};

const USUAL_MAX_TOKENS: u64 = 64_000;
const MOST_SEARCHES: u32 = 8;
/// Unless told otherwise, the server holds a call's input back until it is whole, which for these
/// can be long enough to look like a stall.
const TOOLS_WITH_LONG_INPUT: [&str; 2] = ["Write", "Edit"];

/// All of the body but its messages.
#[derive(Serialize)]
struct Head<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tool<'a> {
    Ours {
        #[serde(flatten)]
        spec: &'a ToolSpec,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        eager_input_streaming: bool,
    },
    Server(Value),
}

pub fn body(request: &Request, target: Target) -> Vec<u8> {
    let ours = request.tools.iter().map(|spec| Tool::Ours {
        spec,
        eager_input_streaming: target.model.is_claude()
            && TOOLS_WITH_LONG_INPUT.contains(&spec.name.as_str()),
    });
    let head = Head {
        settings: settings(request, target),
        tools: ours.chain(request.web_search.iter().map(search)).collect(),
    };
    let (is_claude, dialect) = (target.model.is_claude(), target.dialect("messages"));
    let messages = request.messages.iter().map(|message| {
        if is_claude && !message.is_empty() && !message.has("reasoning") {
            message.json().into()
        } else {
            message.translated(&dialect, || adapted(message, target))
        }
    });
    with_messages(&head, messages.collect())
}

fn settings(request: &Request, Target { model, .. }: Target) -> Value {
    let max_tokens = request.max_tokens.unwrap_or(USUAL_MAX_TOKENS);
    let max_tokens = max_tokens.min(model.max_output);
    let mut body = json!({ "model": model.id, "max_tokens": max_tokens, "stream": true });
    // Writing to the cache costs extra, so it is not done for a one-off such as a title.
    let is_chat = !request.tools.is_empty() || request.messages.len() > 1;
    let caches = model.is_claude() && is_chat;
    let mark = || json!({ "type": "ephemeral" });
    if !request.system.trim().is_empty() {
        let mut system = message::text(request.system);
        if caches {
            // Covers the tools too, and serves the next chat as well as this one.
            system["cache_control"] = mark();
        }
        body["system"] = vec![system].into();
    }
    if !request.tool_use && !request.tools.is_empty() {
        body["tool_choice"] = json!({ "type": "none" });
    } else if caches {
        body["cache_control"] = mark();
    }
    if model.thinking == Thinking::Adaptive {
        // Narration between tool calls arrives as thinking, which by default has no text.
        body["thinking"] = json!({ "type": "adaptive", "display": "summarized" });
    }
    if let Some(effort) = request.effort
        && model.is_claude()
        && model.thinking != Thinking::Off
    {
        body["output_config"] = json!({ "effort": effort });
    }
    body
}

fn search<'a>(search: &WebSearch) -> Tool<'a> {
    let mut tool = json!({
        "type": "web_search_20260318", "name": "web_search",
        "max_uses": MOST_SEARCHES, "allowed_callers": ["direct"],
    });
    if !search.allowed_domains.is_empty() {
        tool["allowed_domains"] = json!(search.allowed_domains);
    } else if !search.blocked_domains.is_empty() {
        tool["blocked_domains"] = json!(search.blocked_domains);
    }
    Tool::Server(tool)
}

/// The JSON of a message without what belongs to other providers. Empty if that leaves nothing.
fn adapted(message: &Message, target: Target) -> String {
    let is_claude = target.model.is_claude();
    let adapt = |block: Block| match kind(&block) {
        "reasoning" if target.owns(&block) && !is_claude => block.get("block").cloned(),
        "reasoning" => None,
        _ if is_claude => Some(block),
        "text" => block["text"].as_str().map(message::text),
        "tool_use" | "tool_result" | "image" | "document" => Some(block),
        _ => None,
    };
    let blocks: Vec<_> = message.blocks().into_iter().filter_map(adapt).collect();
    let texts: Option<Vec<_>> = blocks.iter().map(|block| block["text"].as_str()).collect();
    let content: Value = match texts {
        _ if blocks.is_empty() => return String::new(),
        // llama.cpp hands a list to the model's chat template, which may print it as a list.
        Some(texts) if !is_claude => texts.join("\n\n").into(),
        _ => blocks.into(),
    };
    json!({ "role": message.role(), "content": content }).to_string()
}
