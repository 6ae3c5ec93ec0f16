//! The chunks of a streamed chat completion. Any field may be missing.

use serde_json::{Map, Value, json};
use vibing_core::message;
use vibing_core::usage::Usage;

use crate::error::one_line;
use crate::presets::Quirk;
use crate::reply::{Decoder, Draft, Part, Report, append, tokens};
use crate::request::Target;
use crate::{Error, Progress, Stop};

pub struct Chunks<'a> {
    target: Target<'a>,
    quirks: &'a [Quirk],
    text: String,
    refusal: String,
    /// Reasoning text, under the name that the server gives it.
    reasoning: Map<String, Value>,
    /// OpenRouter's signed reasoning.
    details: Vec<Value>,
    calls: Vec<Call>,
    usage: Value,
    stop: Option<Stop>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// Gemini's thought signature.
    extra: Value,
}

impl<'a> Chunks<'a> {
    pub fn new(target: Target<'a>, quirks: &'a [Quirk]) -> Self {
        Self {
            target,
            quirks,
            text: String::new(),
            refusal: String::new(),
            reasoning: Map::new(),
            details: Vec::new(),
            calls: Vec::new(),
            usage: Value::Null,
            stop: None,
        }
    }

    fn delta(&mut self, delta: &Value, report: &mut Report) {
        let named = |name| Some((name, filled(&delta[name])?));
        if let Some((name, text)) = named("reasoning_content").or_else(|| named("reasoning")) {
            report(Progress::Thinking(text));
            append(self.reasoning.entry(name).or_insert(Value::Null), text);
        }
        if let Some(text) = filled(&delta["content"]) {
            report(Progress::Text(text));
            self.text += text;
        }
        self.refusal.extend(filled(&delta["refusal"]));
        for detail in delta["reasoning_details"].as_array().into_iter().flatten() {
            self.detail(detail);
        }
        for call in delta["tool_calls"].as_array().into_iter().flatten() {
            self.call(call, report);
        }
    }

    /// Text and summaries come in pieces, and must go back whole.
    fn detail(&mut self, piece: &Value) {
        let is_continued = |last: &&mut Value| {
            matches!(message::kind(piece), "reasoning.text" | "reasoning.summary")
                && last["type"] == piece["type"]
                && last["index"] == piece["index"]
        };
        let Some(last) = self.details.last_mut().filter(is_continued) else {
            return self.details.push(piece.clone());
        };
        for name in ["text", "summary", "signature"] {
            if let Some(more) = filled(&piece[name]) {
                append(&mut last[name], more);
            }
        }
    }

    /// Some servers give every call the index 0, or none, so a new id also starts a new call.
    fn call(&mut self, piece: &Value, report: &mut Report) {
        let (index, id) = (piece["index"].as_u64(), filled(&piece["id"]));
        let name = filled(&piece["function"]["name"]);
        let continued = self.calls.iter().rposition(|call| match (index, id) {
            (_, Some(id)) => call.id == id && call.index == index,
            (Some(_), None) => call.index == index,
            (None, None) => name.is_none(),
        });
        let at = continued.unwrap_or_else(|| {
            self.calls.push(Call {
                index,
                id: id.unwrap_or_default().into(),
                ..Call::default()
            });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if let Some(name) = name.filter(|_| call.name.is_empty()) {
            report(Progress::ToolCall(name));
            call.name = name.into();
        }
        match &piece["function"]["arguments"] {
            Value::Null => {}
            Value::String(text) => {
                report(Progress::ToolInput(text.len()));
                call.arguments += text;
            }
            parsed => call.arguments = parsed.to_string(),
        }
        if call.extra.is_null() {
            call.extra = piece["extra_content"].clone();
        }
    }

    fn usage(&self) -> Usage {
        let count = |path| self.usage.pointer(path).and_then(tokens).unwrap_or(0);
        let prompt = count("/prompt_tokens");
        let cache_read = count("/prompt_tokens_details/cached_tokens");
        let cache_write = count("/prompt_tokens_details/cache_write_tokens");
        let usage = Usage {
            input: prompt.saturating_sub(cache_read + cache_write),
            cache_read,
            cache_write,
            // Gemini counts thinking only in the total.
            output: count("/completion_tokens").max(count("/total_tokens").saturating_sub(prompt)),
            ..Usage::default()
        };
        match self.usage["cost"].as_f64() {
            Some(dollars) if self.quirks.contains(&Quirk::ReportsCost) => {
                Usage { dollars, ..usage }
            }
            _ => self.target.model.priced(usage),
        }
    }
}

impl Decoder for Chunks<'_> {
    fn event(&mut self, data: &str, report: &mut Report) -> Result<bool, Error> {
        if data.trim() == "[DONE]" {
            self.stop.get_or_insert(Stop::Done);
            return Ok(true);
        }
        let chunk: Value = serde_json::from_str(data).map_err(Error::malformed)?;
        if !chunk["error"].is_null() {
            return Err(Error::streamed(&chunk["error"]));
        }
        if chunk["usage"].is_object() {
            self.usage = chunk["usage"].clone();
        }
        let choice = &chunk["choices"][0];
        self.delta(&choice["delta"], report);
        if let Some(reason) = filled(&choice["finish_reason"]) {
            self.stop = Some(match reason {
                "length" => Stop::MaxTokens,
                "content_filter" => Stop::Refusal("the content filter stopped the reply".into()),
                "error" | "insufficient_system_resource" => {
                    return Err(Error::transient(format!("the reply broke off ({reason})")));
                }
                _ => Stop::Done,
            });
        }
        Ok(false)
    }

    fn finish(mut self: Box<Self>) -> Option<Draft> {
        let mut stop = self.stop.take()?;
        if !self.refusal.is_empty() {
            stop = Stop::Refusal(one_line(&self.refusal));
        }
        let usage = self.usage();
        let mut fields = self.reasoning;
        if !self.details.is_empty() {
            fields.insert("reasoning_details".into(), self.details.into());
        }
        let extras: Vec<_> = self.calls.iter().map(|call| &call.extra).collect();
        let mut parts = Vec::new();
        if !fields.is_empty() || extras.iter().any(|extra| !extra.is_null()) {
            let provider = self.target.provider;
            parts.push(Part::from(json!({
                "type": "reasoning", "provider": provider, "fields": fields, "calls": extras,
            })));
        }
        parts.push(message::text(self.text).into());
        parts.extend(self.calls.into_iter().map(|call| Part {
            block: json!({ "type": "tool_use", "id": call.id, "name": call.name }),
            arguments: call.arguments,
        }));
        Some(Draft { parts, stop, usage })
    }
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
