//! The operations that only look, and their answers as short text.

use futures::future::join_all;
use serde_json::{Value, json};
use vibing_core::secrets::{MODEL_MASK, Scanner};

use super::server::{self, Server};
use super::text::Text;
use super::{Operation, Query, gather, items};
use crate::neovim::{listing, required};
use crate::output::shown;
use crate::registry::ToolError;

const MOST_PLACES: usize = 200;
const MOST_SYMBOLS: usize = 500;
/// In bytes.
const LONGEST_LINE: usize = 200;

/// `SymbolKind`, from 1.
const KINDS: &str = "file module namespace package class method property field constructor enum \
    interface function variable constant string number boolean array object key null member struct \
    event operator type-parameter";

/// A line of a document, in the order of a listing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    uri: String,
    row: usize,
    /// The symbol that it is about.
    label: Option<String>,
}

impl Found {
    /// From a `Location`, a `LocationLink` or an item of a call hierarchy.
    fn at(place: &Value, label: Option<String>) -> Self {
        let uri = place["targetUri"].as_str().or(place["uri"].as_str());
        Self {
            uri: uri.unwrap_or_default().into(),
            row: row_of(place),
            label,
        }
    }
}

fn row_of(place: &Value) -> usize {
    let ranges = ["targetSelectionRange", "selectionRange", "range"];
    let range = ranges.iter().find_map(|name| place.get(name));
    start_of(range.unwrap_or(&Value::Null))
}

fn start_of(range: &Value) -> usize {
    range["start"]["line"].as_u64().unwrap_or_default() as usize
}

fn label(symbol: &Value) -> String {
    let number = symbol["kind"].as_u64().and_then(|it| it.checked_sub(1));
    let kind = number.and_then(|it| KINDS.split(' ').nth(it as usize));
    let name = symbol["name"].as_str().unwrap_or_default();
    format!("{} {name}", kind.unwrap_or("symbol"))
}

pub async fn look_up(query: &Query<'_>) -> Result<String, ToolError> {
    let operation = query.input.operation;
    let text = match operation {
        Operation::WorkspaceSymbols | Operation::DocumentSymbols => Text::new(Vec::new()),
        _ => query.text().await?,
    };
    let servers = query.file.servers.iter();
    let answers = gather(join_all(servers.map(|server| ask(query, server, &text))).await)?;
    let report = match operation {
        Operation::Hover => {
            let parts = answers
                .into_iter()
                .flat_map(|mut it| items(it["contents"].take()));
            let text = |part: Value| Some(part["value"].as_str().or(part.as_str())?.to_owned());
            parts.filter_map(text).collect::<Vec<_>>().join("\n\n")
        }
        Operation::DocumentSymbols => {
            let mut lines = Vec::new();
            outline(&answers, 0, &mut lines);
            listing(lines, MOST_SYMBOLS)
        }
        _ => quote(query, answers.iter().flat_map(places).collect()).await,
    };
    Ok(match report.trim() {
        "" => "The language server found nothing.".into(),
        report => report.into(),
    })
}

async fn ask(query: &Query<'_>, server: &Server, text: &Text) -> Result<Vec<Value>, ToolError> {
    let operation = query.input.operation;
    let mut params = match operation {
        Operation::DocumentSymbols => query.document_params(),
        Operation::WorkspaceSymbols => {
            json!({ "query": required(query.input.symbol.as_ref(), "symbol")? })
        }
        _ => query.position_params(text, server)?,
    };
    if operation == Operation::References {
        params["context"] = json!({ "includeDeclaration": true });
    }
    let found = items(query.ask(server, &params).await?);
    let method = match operation {
        Operation::IncomingCalls => "callHierarchy/incomingCalls",
        Operation::OutgoingCalls => "callHierarchy/outgoingCalls",
        _ => return Ok(found),
    };
    let mut calls = Vec::new();
    for item in found {
        let params = json!({ "item": item });
        calls.extend(items(server.ask(query.context, method, &params).await?));
    }
    Ok(calls)
}

/// A caller is shown where it calls, and all else where it stands.
fn places(answer: &Value) -> Vec<Found> {
    if let Some(caller) = answer.get("from") {
        let whole = || Found::at(caller, Some(format!("in {}", label(caller))));
        let call = |range| Found {
            row: start_of(range),
            ..whole()
        };
        let calls = answer["fromRanges"].as_array().filter(|it| !it.is_empty());
        calls.map_or_else(|| vec![whole()], |calls| calls.iter().map(call).collect())
    } else if let Some(callee) = answer.get("to") {
        vec![Found::at(callee, Some(label(callee)))]
    } else if let Some(location) = answer.get("location") {
        vec![Found::at(location, Some(label(answer)))]
    } else {
        vec![Found::at(answer, None)]
    }
}

/// `PATH:LINE: source`. A file that the rules protect is only counted, and one outside the project
/// only named.
async fn quote(query: &Query<'_>, mut found: Vec<Found>) -> String {
    let (context, workspace) = (query.context, &query.context.workspace);
    // Symbols come with the best match first.
    if query.input.operation != Operation::WorkspaceSymbols {
        found.sort();
    }
    found.dedup();
    let more = found.len().saturating_sub(MOST_PLACES);
    found.truncate(MOST_PLACES);
    let files: Vec<_> = found
        .chunk_by(|a, b| a.uri == b.uri)
        .map(|group| {
            let path = server::path_of(&group[0].uri);
            (group, path.map(|it| workspace.place(&it.to_string_lossy())))
        })
        .collect();
    let quotable = files.iter().filter_map(|(_, place)| place.as_ref());
    let quotable =
        quotable.filter(|it| it.resolved == query.place.resolved || context.gate.may_quote(it));
    let paths = quotable.map(|place| place.resolved.clone()).collect();
    let mut texts = workspace.texts(paths).await.unwrap_or_default();
    let (mut lines, mut withheld) = (Vec::new(), 0);
    for (group, place) in files {
        let text = place
            .as_ref()
            .and_then(|it| texts.remove(&it.resolved))
            .map(|text| Text::new(Scanner::certain().mask_bytes(&text, MODEL_MASK).0.into()));
        let name = match place {
            None => group[0].uri.clone(),
            Some(place) if text.is_some() || context.gate.may_read(&place) => {
                workspace.name(&place.resolved)
            }
            Some(_) => {
                withheld += group.len();
                continue;
            }
        };
        lines.extend(group.iter().map(|Found { row, label, .. }| {
            let source = text.as_ref().and_then(|text| text.line(*row));
            let source = source.map(|it| format!(": {}", shown(it.trim_ascii(), LONGEST_LINE)));
            let label = label.as_ref().map(|it| format!("  ({it})"));
            let [source, label] = [source, label].map(Option::unwrap_or_default);
            format!("{name}:{}{source}{label}", row + 1)
        }));
    }
    lines.extend((more > 0).then(|| format!("[{more} more]")));
    lines.extend((withheld > 0).then(|| format!("[{withheld} in files that may not be read]")));
    lines.join("\n")
}

/// `FIRST-LAST kind name`, indented by depth.
fn outline(symbols: &[Value], depth: usize, lines: &mut Vec<String>) {
    let range = |symbol: &Value| symbol.get("location").unwrap_or(symbol)["range"].clone();
    let mut symbols: Vec<_> = symbols.iter().map(|it| (range(it), it)).collect();
    symbols.sort_by_key(|(range, _)| start_of(range));
    for (range, symbol) in symbols {
        let (first, last) = (start_of(&range) + 1, range["end"]["line"].as_u64());
        let last = last.map(|it| it as usize + 1).filter(|last| *last > first);
        let last = last.map(|it| format!("-{it}")).unwrap_or_default();
        let detail = symbol["detail"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " ");
        let line = format!(
            "{}{first}{last} {}  {detail}",
            "  ".repeat(depth),
            label(symbol)
        );
        lines.push(shown(line.trim_end().as_bytes(), LONGEST_LINE).into());
        if let Some(children) = symbol["children"].as_array() {
            outline(children, depth + 1, lines);
        }
    }
}
