//! The operations that only look, and their answers as short text.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::{Value, json};
use vibing_core::secrets::{MODEL_MASK, Scanner};

use super::server::{self, Server};
use super::text::Text;
use super::{Operation, Query, gather, items};
use crate::files::symbol::Definition;
use crate::neovim::{listing, required};
use crate::output::shown;
use crate::registry::ToolError;
use crate::syntax::{Outline, Symbol};
use crate::workspace::blocking;

const MOST_PLACES: usize = 200;
const MOST_SYMBOLS: usize = 500;
/// Up to this many definitions come with their bodies.
const MOST_BODIES: usize = 5;
/// In bytes.
const LONGEST_LINE: usize = 200;
const MOST_PARSED: usize = 1 << 20;
/// The kinds of symbol whose children are locals: method, property, constructor, function, variable
/// and constant.
const HAS_LOCALS: [u64; 6] = [6, 7, 9, 12, 13, 14];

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
    /// The first and last row of the whole definition, if the server says.
    extent: Option<(usize, usize)>,
}

impl Found {
    /// From a `Location`, a `LocationLink` or an item of a call hierarchy.
    fn at(place: &Value, label: Option<String>) -> Self {
        let uri = place["targetUri"].as_str().or(place["uri"].as_str());
        Self {
            uri: uri.unwrap_or_default().into(),
            row: row_of(place),
            label,
            extent: place.get("targetRange").map(|it| {
                (
                    start_of(it),
                    it["end"]["line"].as_u64().unwrap_or_default() as usize,
                )
            }),
        }
    }

    /// For a language that has no parser here.
    fn symbol(&self) -> Option<Symbol> {
        let (first, last) = self.extent.filter(|(first, last)| first < last)?;
        Some(Symbol::unnamed(first + 1, last + 1))
    }

    fn describe(&self, file: &str, source: Option<&[u8]>, within: Option<&Symbol>) -> String {
        let source = source.map(|it| format!(": {}", shown(it.trim_ascii(), LONGEST_LINE)));
        let label = self
            .label
            .clone()
            .or(within.map(|it| format!("in {}", it.full_name())));
        let label = label.map(|it| format!("  ({it})"));
        let [source, label] = [source, label].map(Option::unwrap_or_default);
        format!("{file}:{}{source}{label}", self.row + 1)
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

/// `PATH:LINE: source`, or a definition's body. A file that the rules protect is only counted, and one outside the project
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
    let (mut lines, mut withheld, mut room) = (Vec::new(), 0, MOST_PARSED);
    let operation = query.input.operation;
    let wants_bodies = found.len() <= MOST_BODIES
        && matches!(
            operation,
            Operation::Definition | Operation::TypeDefinition | Operation::Implementation
        );
    for (group, place) in files {
        let text = place.as_ref().and_then(|it| texts.remove(&it.resolved));
        let name = match &place {
            None => group[0].uri.clone(),
            Some(place) if text.is_some() || context.gate.may_read(place) => {
                workspace.name(&place.resolved)
            }
            Some(_) => {
                withheld += group.len();
                continue;
            }
        };
        let Some((place, text)) = place.zip(text) else {
            lines.extend(group.iter().map(|it| it.describe(&name, None, None)));
            continue;
        };
        let masked = Text::new(Scanner::certain().mask_bytes(&text, MODEL_MASK).0.into());
        let (path, text) = (place.resolved, Arc::<[u8]>::from(text));
        let mut outline = Outline::default();
        if (wants_bodies || operation == Operation::References) && text.len() <= room {
            room -= text.len();
            let (path, text) = (path.clone(), text.clone());
            outline = blocking(move || Outline::of(&path, &text)).await;
        }
        for found in group {
            let line = found.row + 1;
            let defined = outline
                .around(line)
                .filter(|it| it.line == line)
                .last()
                .cloned();
            lines.push(
                match defined.or_else(|| found.symbol()).filter(|_| wants_bodies) {
                    Some(symbol) => {
                        context.glimpse(&path, &text);
                        Definition {
                            path: path.clone(),
                            symbol,
                            text: text.clone(),
                        }
                        .quote(context)
                        .trim_end()
                        .into()
                    }
                    None => found.describe(
                        &name,
                        masked.line(found.row),
                        outline.enclosing(line).filter(|it| it.line != line),
                    ),
                },
            );
        }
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
    // Some servers give a flat list, in which only its place shows that a symbol is a local.
    let mut locals_until = 0;
    for (range, symbol) in symbols {
        let (first, last) = (start_of(&range) + 1, range["end"]["line"].as_u64());
        let has_locals = symbol["kind"]
            .as_u64()
            .is_some_and(|it| HAS_LOCALS.contains(&it));
        if first <= locals_until && symbol.get("location").is_some() {
            continue;
        } else if has_locals {
            locals_until = last.unwrap_or_default() as usize + 1;
        }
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
        if let Some(children) = symbol["children"].as_array().filter(|_| !has_locals) {
            outline(children, depth + 1, lines);
        }
    }
}
