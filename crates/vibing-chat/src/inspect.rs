//! From a row of a chat to what the journal knows of it.

use serde_json::{Value, json};
use vibing_core::chat::{Exchange, TASK_LIST, ToolLine};
use vibing_core::history::Entry;
use vibing_core::merge;
use vibing_core::message::{ToolCall, ToolResult};

use crate::chat::Chat;
use crate::inline::fenced;
use crate::journal::{self, Half};
use crate::{Error, Result, replay, store};

/// Calls `look` with the exchange that has `row`, its record, and whether its reply is as it was written.
/// Returns `None` if the row is in no exchange.
fn with_record<T>(
    chat: &mut Chat,
    row: usize,
    look: impl FnOnce(Exchange, &journal::Exchange, bool) -> Result<T>,
) -> Result<Option<T>> {
    let records = store::claim(chat)?;
    let document = chat.text.document();
    let exchanges = document.exchanges();
    let Some(index) = exchanges.iter().position(|it| it.rows().contains(&row)) else {
        return Ok(None);
    };
    let mut journal = records.journal.lock();
    // What is matched is kept for the next send, and a running reply would be kept half written.
    let kept = std::mem::take(&mut journal.replayed);
    replay::match_up(chat.text.bytes(), &exchanges[..=index], &mut journal);
    let matched = std::mem::replace(&mut journal.replayed, kept).matched.pop();
    let unknown =
        || Error::refused("This turn is not on record here. It may come from another machine.");
    let (number, reply) = matched
        .and_then(|it| Some((it.number?, it.reply)))
        .ok_or_else(unknown)?;
    let record = &journal.exchanges[number];
    look(
        exchanges[index],
        record,
        matches!(reply, Half::Exact) || record.reply.is_none(),
    )
    .map(Some)
}

pub fn turn_at(chat: &mut Chat, row: usize) -> Result<Option<String>> {
    with_record(chat, row, |_, record, _| Ok(record.sent.turn.clone()))
}

/// `row` has the call's first line. The reply has its `title`, and its `text` as Markdown.
pub fn call_at(chat: &mut Chat, row: usize) -> Result<Value> {
    let no_call = || Error::refused("There is no tool call here.");
    let found = with_record(chat, row, |exchange, record, is_exact| {
        if !is_exact {
            return Err(Error::refused(
                "This reply has been edited, so its calls cannot be looked up.",
            ));
        }
        let lines = exchange.reply.ok_or_else(no_call)?.tool_lines_through(row);
        let ToolLine { name, summary, .. } = lines.last().ok_or_else(no_call)?;
        let mut calls = calls(record).into_iter().filter(|it| it.0.name == *name);
        let earlier = lines.iter().filter(|it| it.name == *name).count() - 1;
        // A subagent has a line for its start and one for its end, and a task list only its latest.
        let call = match name.as_str() {
            "Agent" => calls.nth(earlier / 2),
            TASK_LIST => calls.next_back(),
            _ => calls.nth(earlier),
        };
        let (call, result) = call.ok_or_else(no_call)?;
        Ok(json!({ "title": format!("{name}({summary})"), "text": describe(&call, result) }))
    });
    found?.ok_or_else(no_call)
}

fn calls(record: &journal::Exchange) -> Vec<(ToolCall, Option<&ToolResult>)> {
    let mut calls = Vec::new();
    for entry in &record.entries {
        match entry {
            Entry::Reply { message, .. } => calls.extend(
                message
                    .blocks()
                    .iter()
                    .filter_map(ToolCall::from_block)
                    .map(|it| (it, None)),
            ),
            Entry::Result { id, result } => {
                if let Some(call) = calls.iter_mut().rfind(|it| it.0.id == *id) {
                    call.1 = Some(result);
                }
            }
            _ => {}
        }
    }
    calls
}

fn describe(call: &ToolCall, result: Option<&ToolResult>) -> String {
    let field = |name: &str| call.input[name].as_str();
    let path = field("file_path").unwrap_or_default();
    let input = match (
        field("command"),
        field("old_string").zip(field("new_string")),
        field("content"),
    ) {
        (Some(command), ..) => fenced("sh", command),
        (_, Some((old, new)), _) => {
            let [old, new] = [old, new].map(|it| format!("{}\n", it.trim_end_matches('\n')));
            let diff = merge::unified(path, Some(old.as_bytes()), Some(new.as_bytes()));
            fenced(
                "diff",
                diff.splitn(4, '\n').last().unwrap_or_default().trim_end(),
            )
        }
        (.., Some(content)) => fenced(
            path.rsplit_once('.').map_or("", |it| it.1),
            content.trim_end(),
        ),
        _ => fenced("json", &call.input.to_string()),
    };
    match result {
        Some(result) => format!("{input}\n\n{}", fenced("", result.text().trim_end())),
        None => format!("{input}\n\nIt has given no result."),
    }
}
