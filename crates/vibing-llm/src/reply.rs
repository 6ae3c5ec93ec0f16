//! What a model answers, and what makes that safe to send back.

use std::time::Duration;

use serde_json::{Map, Value, json};
use vibing_core::message::{Block, Message, kind};
use vibing_core::usage::Usage;

use crate::Error;

/// JSON is read to a depth of 128, and a call must be read again inside its message and its record.
const DEEPEST_INPUT: usize = 100;

/// What happens while a request runs. Each is reported as soon as it arrives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    Text(&'a str),
    Thinking(&'a str),
    /// A call of this tool began streaming.
    ToolCall(&'a str),
    /// This many more bytes of a call's input have arrived.
    ToolInput(usize),
    /// The server has begun to answer, and has counted these tokens so far. They may be zero.
    Started(Usage),
    /// The request failed and is sent again after `wait`. All that was streamed is void.
    Retry {
        wait: Duration,
        /// Which retry comes next, from 1.
        attempt: u32,
        of: u32,
        reason: &'a str,
    },
}

pub(crate) type Report<'a> = dyn FnMut(Progress) + Send + 'a;

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// Safe to replay to any provider: no blank text, no unsigned thinking, and every call has an
    /// object as its input and a legal id of its own. Empty if the model only thought, and after
    /// [`Stop::Refusal`] and [`Stop::Invalid`].
    pub blocks: Vec<Block>,
    pub stop: Stop,
    /// The ids of the calls whose input was cut off, is no JSON object or nests too deep. Their
    /// input is `{}`; they must be answered, and must not run.
    pub broken_calls: Vec<String>,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Done,
    ToolUse,
    MaxTokens,
    /// The server paused its own tools. Send the reply back, adding nothing.
    Pause,
    /// With the reason, as one line.
    Refusal(String),
    ContextFull,
    /// The server found its own output invalid.
    Invalid,
}

/// Reads the server-sent events of one API.
pub(crate) trait Decoder: Send {
    /// Takes the data of one event, and tells whether it was the last.
    fn event(&mut self, data: &str, report: &mut Report) -> Result<bool, Error>;

    /// The reply, unless the stream ended before it was whole.
    fn finish(self: Box<Self>) -> Option<Draft>;
}

/// A reply as it was streamed.
pub(crate) struct Draft {
    pub parts: Vec<Part>,
    pub stop: Stop,
    pub usage: Usage,
}

pub(crate) struct Part {
    pub block: Block,
    /// The streamed input of a call.
    pub arguments: String,
}

impl From<Block> for Part {
    fn from(block: Block) -> Self {
        let arguments = String::new();
        Self { block, arguments }
    }
}

impl Draft {
    pub fn into_reply(self, history: &[Message]) -> Reply {
        let mut reply = Reply {
            blocks: Vec::new(),
            stop: self.stop,
            broken_calls: Vec::new(),
            usage: self.usage,
        };
        if matches!(reply.stop, Stop::Refusal(_) | Stop::Invalid) {
            return reply;
        }
        let cut_off = matches!(reply.stop, Stop::MaxTokens | Stop::ContextFull);
        let mut parts = self.parts.into_iter().peekable();
        while let Some(part) = parts.next() {
            reply.push(part, cut_off && parts.peek().is_none(), history);
        }
        if matches!(reply.stop, Stop::Done | Stop::ToolUse) {
            // Some servers say "stop" after a call, and the reverse.
            let calls = reply.blocks.iter().any(|block| kind(block) == "tool_use");
            reply.stop = if calls { Stop::ToolUse } else { Stop::Done };
        }
        if !matches!(reply.stop, Stop::Pause | Stop::ToolUse) {
            reply.drop_unresolved_server_calls();
        }
        let is_thought =
            |block| matches!(kind(block), "thinking" | "redacted_thinking" | "reasoning");
        if reply.blocks.iter().all(is_thought) {
            reply.blocks.clear();
        }
        reply
    }
}

impl Reply {
    fn push(&mut self, part: Part, cut_off: bool, history: &[Message]) {
        let mut block = part.block;
        let is_blank = |field: &str| {
            block[field]
                .as_str()
                .is_none_or(|text| text.trim().is_empty())
        };
        match kind(&block) {
            "" => return,
            "text" if is_blank("text") => return,
            "thinking" if is_blank("signature") => return,
            "tool_use" | "server_tool_use" => {
                if is_blank("name") {
                    block["name"] = "unnamed".into();
                }
                let input = parse_input(&part.arguments, &block["input"], cut_off);
                if kind(&block) == "tool_use" {
                    let earlier = history.iter().flat_map(Message::call_ids);
                    let own = self.blocks.iter().filter_map(|block| block["id"].as_str());
                    let id = usable_id(&block["id"], earlier.chain(own));
                    block["id"] = id.as_str().into();
                    self.broken_calls.extend(input.is_none().then_some(id));
                }
                block["input"] = input.unwrap_or(json!({}));
            }
            _ => {}
        }
        self.blocks.push(block);
    }

    /// After one of these the API would accept no further text from the user.
    fn drop_unresolved_server_calls(&mut self) {
        let results = self
            .blocks
            .iter()
            .filter_map(|block| block.get("tool_use_id"));
        let resolved: Vec<Value> = results.cloned().collect();
        self.blocks
            .retain(|block| kind(block) != "server_tool_use" || resolved.contains(&block["id"]));
    }
}

/// With nothing streamed, a call has the input that it started with, unless it was cut off there.
fn parse_input(arguments: &str, initial: &Value, cut_off: bool) -> Option<Value> {
    let fields: Option<Map<_, _>> = match arguments.trim() {
        "" if cut_off => None,
        "" => Some(initial.as_object().cloned().unwrap_or_default()),
        text => serde_json::from_str(text).ok(),
    };
    let input = fields.map(Value::Object);
    input.filter(|input| depth(input) <= DEEPEST_INPUT)
}

fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    1 + inner.unwrap_or(0)
}

/// Other servers leave ids out, repeat them, or use characters that Claude refuses.
fn usable_id<'a>(given: &Value, mut earlier: impl Iterator<Item = &'a str>) -> String {
    let is_legal = |id: &str| {
        let legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        !id.is_empty() && id.chars().all(legal)
    };
    match given.as_str() {
        Some(id) if is_legal(id) && earlier.all(|taken| taken != id) => id.into(),
        _ => std::iter::repeat_with(fastrand::alphanumeric)
            .take(16)
            .collect(),
    }
}

/// Appends to a JSON string, which it first makes if need be.
pub(crate) fn append(field: &mut Value, more: &str) {
    match field {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// A count of tokens, bounded so that no sum of them overflows.
pub(crate) fn tokens(count: &Value) -> Option<u64> {
    count.as_u64().map(|count| count.min(u32::MAX.into()))
}
