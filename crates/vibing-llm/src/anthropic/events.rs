//! The events of a Messages stream. Unknown events, blocks and fields are tolerated, and so are
//! missing fields, which compatible servers leave out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};
use vibing_core::message::kind;
use vibing_core::usage::Usage;

use crate::error::one_line;
use crate::reply::{Decoder, Draft, Part, Report, append, tokens};
use crate::request::Target;
use crate::{Error, Progress, Stop};

const DOLLARS_PER_SEARCH: f64 = 0.01;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    index: u64,
    delta: Option<Delta>,
    content_block: Value,
    message: Value,
    usage: Value,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    partial_json: Option<String>,
    signature: Option<String>,
    citation: Option<Value>,
    stop_reason: Option<String>,
    stop_details: Value,
}

pub struct Events<'a> {
    target: Target<'a>,
    parts: BTreeMap<u64, Part>,
    stop: Stop,
    usage: Usage,
    ended: bool,
}

impl<'a> Events<'a> {
    pub fn new(target: Target<'a>) -> Self {
        Self {
            target,
            parts: BTreeMap::new(),
            stop: Stop::Done,
            usage: Usage::default(),
            ended: false,
        }
    }

    fn start(&mut self, index: u64, block: Value, report: &mut Report) {
        let field = |name: &str| block[name].as_str().unwrap_or_default();
        match kind(&block) {
            "" => return,
            "tool_use" => report(Progress::ToolCall(field("name"))),
            "text" if !field("text").is_empty() => report(Progress::Text(field("text"))),
            _ => {}
        }
        self.parts.insert(index, block.into());
    }

    fn extend(&mut self, index: u64, delta: Delta, report: &mut Report) -> Result<(), Error> {
        let unstarted = || Error::transient("the reply continues a block that it never started");
        let part = self.parts.get_mut(&index).ok_or_else(unstarted)?;
        if let Some(text) = delta.text.filter(|text| !text.is_empty()) {
            report(Progress::Text(&text));
            append(&mut part.block["text"], &text);
        }
        if let Some(thinking) = delta.thinking.filter(|text| !text.is_empty()) {
            report(Progress::Thinking(&thinking));
            append(&mut part.block["thinking"], &thinking);
        }
        if let Some(json) = delta.partial_json {
            report(Progress::ToolInput(json.len()));
            part.arguments += &json;
        }
        if let Some(signature) = delta.signature {
            part.block["signature"] = signature.into();
        }
        if let Some(citation) = delta.citation {
            match &mut part.block["citations"] {
                Value::Array(citations) => citations.push(citation),
                none => *none = json!([citation]),
            }
        }
        Ok(())
    }

    /// Counts are cumulative, and a later event may leave some out.
    fn count(&mut self, usage: &Value) {
        for (name, count) in [
            ("input_tokens", &mut self.usage.input),
            ("cache_read_input_tokens", &mut self.usage.cache_read),
            ("cache_creation_input_tokens", &mut self.usage.cache_write),
            ("output_tokens", &mut self.usage.output),
        ] {
            *count = tokens(&usage[name]).unwrap_or(*count);
        }
        if let Some(searches) = usage["server_tool_use"]["web_search_requests"].as_f64() {
            self.usage.dollars = searches * DOLLARS_PER_SEARCH;
        }
    }
}

impl Decoder for Events<'_> {
    fn event(&mut self, data: &str, report: &mut Report) -> Result<bool, Error> {
        let event: Event = match serde_json::from_str(data) {
            Ok(event) => event,
            Err(_) if is_unknown(data) => return Ok(false),
            Err(error) => return Err(Error::malformed(error)),
        };
        if !event.error.is_null() {
            return Err(Error::streamed(&event.error));
        }
        let delta = event.delta.unwrap_or_default();
        match &*event.kind {
            "content_block_delta" => self.extend(event.index, delta, report)?,
            "content_block_start" => self.start(event.index, event.content_block, report),
            "message_start" => {
                self.count(&event.message["usage"]);
                report(Progress::Started(self.usage));
            }
            "message_delta" => {
                self.count(&event.usage);
                if let Some(reason) = &delta.stop_reason {
                    self.stop = stop(reason, &delta.stop_details);
                }
            }
            "message_stop" => self.ended = true,
            _ => {}
        }
        Ok(self.ended)
    }

    fn finish(self: Box<Self>) -> Option<Draft> {
        let Target { provider, model } = self.target;
        let label = |part: Part| match kind(&part.block) {
            "thinking" | "redacted_thinking" if !model.is_claude() => {
                json!({ "type": "reasoning", "provider": provider, "block": part.block }).into()
            }
            _ => part,
        };
        self.ended.then(|| Draft {
            parts: self.parts.into_values().map(label).collect(),
            stop: self.stop,
            usage: model.priced(self.usage),
        })
    }
}

/// Whether `data` is an event of a newer API, whose fields may have any shape.
fn is_unknown(data: &str) -> bool {
    let is_known = |name: &str| name.starts_with("content_block") || name.starts_with("message");
    serde_json::from_str::<Value>(data).is_ok_and(|event| !is_known(kind(&event)))
}

fn stop(reason: &str, details: &Value) -> Stop {
    match reason {
        "tool_use" => Stop::ToolUse,
        "max_tokens" => Stop::MaxTokens,
        "pause_turn" => Stop::Pause,
        "model_context_window_exceeded" => Stop::ContextFull,
        "schema_enforcement_failed" => Stop::Invalid,
        "refusal" => {
            let said = ["category", "explanation"].map(|name| details[name].as_str());
            let said: Vec<_> = said.into_iter().flatten().collect();
            Stop::Refusal(match said[..] {
                [] => "no reason given".into(),
                _ => one_line(&said.join(": ")),
            })
        }
        _ => Stop::Done,
    }
}
