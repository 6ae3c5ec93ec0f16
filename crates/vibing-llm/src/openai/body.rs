//! The body of a chat completion request.

use std::borrow::Cow;

use serde_json::{Value, json};
use vibing_core::message::{Block, Message, Role, ToolCall, ToolSpec, kind, text_of};

use crate::Request;
use crate::presets::Quirk;
use crate::request::{Target, with_messages};

/// What Gemini accepts as the signature of a call that another model made.
const FOREIGN_SIGNATURE: &str = "skip_thought_signature_validator";

pub fn body(request: &Request, target: Target, quirks: &[Quirk]) -> Vec<u8> {
    let model = target.model;
    let mut body = json!({
        "model": model.id, "stream": true, "stream_options": { "include_usage": true },
    });
    if let Some(max_tokens) = request.max_tokens {
        let name = match quirks.contains(&Quirk::MaxCompletionTokens) {
            true => "max_completion_tokens",
            false => "max_tokens",
        };
        body[name] = max_tokens.min(model.max_output).into();
    }
    if let Some(effort) = effort(request, &model.id, quirks) {
        body["reasoning_effort"] = effort.into();
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect();
        if !request.tool_use {
            body["tool_choice"] = "none".into();
        }
    }
    with_messages(&body, messages(request, target, quirks))
}

fn effort<'a>(request: &Request<'a>, model: &str, quirks: &[Quirk]) -> Option<&'a str> {
    let must_not_reason = quirks.contains(&Quirk::ToolsExcludeReasoning)
        && !request.tools.is_empty()
        && model
            .strip_prefix("gpt-")
            .is_some_and(|version| version >= "5");
    match request.effort {
        _ if must_not_reason => Some("none"),
        Some("xhigh" | "max") if !quirks.contains(&Quirk::HighestEfforts) => Some("high"),
        effort => effort,
    }
}

fn tool(spec: &ToolSpec) -> Value {
    let function = json!({
        "name": spec.name, "description": spec.description, "parameters": spec.input_schema,
    });
    json!({ "type": "function", "function": function })
}

fn messages<'a>(request: &Request<'a>, target: Target, quirks: &[Quirk]) -> Vec<Cow<'a, str>> {
    let system = Some(request.system).filter(|system| !system.trim().is_empty());
    let system = system.map(|text| {
        json!({ "role": "system", "content": text })
            .to_string()
            .into()
    });
    let translate = |run: &[Message]| {
        let messages = match run[0].role() {
            Role::Assistant => Vec::from_iter(assistant(&run[0], target, quirks)),
            Role::User => user(run, quirks),
        };
        Vec::from_iter(messages.iter().map(Value::to_string)).join(",")
    };
    let dialect = target.dialect(quirks);
    // Many chat templates refuse two user messages in a row.
    let both_user = |a: &Message, b: &Message| a.role() == Role::User && b.role() == Role::User;
    let runs = request.messages.chunk_by(both_user).map(|run| match run {
        [message] => message.translated(&dialect, || translate(run)),
        run => translate(run).into(),
    });
    system.into_iter().chain(runs).collect()
}

fn assistant(message: &Message, target: Target, quirks: &[Quirk]) -> Option<Value> {
    let blocks = message.blocks();
    let reasoning = blocks.iter().find(|block| target.owns(block));
    let reasoning = reasoning.unwrap_or(&Value::Null);
    let calls = blocks.iter().filter_map(ToolCall::from_block);
    let calls = calls.enumerate().map(|(at, call)| {
        let function = json!({ "name": call.name, "arguments": call.input.to_string() });
        let mut call = json!({ "id": call.id, "type": "function", "function": function });
        let extra = &reasoning["calls"][at];
        if !extra.is_null() {
            call["extra_content"] = extra.clone();
        } else if at == 0 && quirks.contains(&Quirk::SignatureRequired) {
            call["extra_content"] = json!({ "google": { "thought_signature": FOREIGN_SIGNATURE } });
        }
        call
    });
    let (calls, text): (Vec<_>, _) = (calls.collect(), text_of(&blocks));
    if calls.is_empty() && text.is_empty() {
        return None;
    }
    let mut message = json!({ "role": "assistant" });
    message["content"] = Some(text).filter(|text| !text.is_empty()).into();
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    if quirks.contains(&Quirk::ReasoningRequired) {
        message["reasoning_content"] = "".into();
    }
    for (name, value) in reasoning["fields"].as_object().into_iter().flatten() {
        message[name] = value.clone();
    }
    Some(message)
}

/// One message for each tool result, then one for the rest. A result can hold only text, so its
/// images go with the rest.
fn user(run: &[Message], quirks: &[Quirk]) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut rest = Vec::new();
    for block in run.iter().flat_map(Message::blocks) {
        if kind(&block) != "tool_result" {
            rest.push(part(&block, quirks));
            continue;
        }
        let parts = match &block["content"] {
            Value::Array(blocks) => blocks.iter().map(|block| part(block, quirks)).collect(),
            text => vec![json!({ "type": "text", "text": text })],
        };
        let (texts, media): (Vec<_>, _) = parts.into_iter().partition(|part| kind(part) == "text");
        let mut content = joined(&texts);
        if block["is_error"] == true {
            content.insert_str(0, "Error: ");
        }
        if !media.is_empty() {
            content += "\n(The file is attached to the next message.)";
        }
        rest.extend(media);
        let id = &block["tool_use_id"];
        messages.push(json!({ "role": "tool", "tool_call_id": id, "content": content }));
    }
    if rest.iter().any(|part| kind(part) != "text") {
        messages.push(json!({ "role": "user", "content": rest }));
    } else if !rest.is_empty() {
        messages.push(json!({ "role": "user", "content": joined(&rest) }));
    }
    messages
}

fn joined(parts: &[Value]) -> String {
    let texts = parts.iter().filter_map(|part| part["text"].as_str());
    texts.collect::<Vec<_>>().join("\n\n")
}

fn part(block: &Block, quirks: &[Quirk]) -> Value {
    let source = |name: &str| block["source"][name].as_str().unwrap_or_default();
    let url = || match source("type") {
        "url" => source("url").to_owned(),
        _ => format!("data:{};base64,{}", source("media_type"), source("data")),
    };
    match kind(block) {
        "text" => json!({ "type": "text", "text": block["text"] }),
        "image" => json!({ "type": "image_url", "image_url": { "url": url() } }),
        "document" if quirks.contains(&Quirk::Files) => {
            json!({ "type": "file", "file": { "filename": "document.pdf", "file_data": url() } })
        }
        other => {
            json!({ "type": "text", "text": format!("(This model cannot read the {other}.)") })
        }
    }
}
