//! Turning a symbol's name into the positions that a language server needs.

use vibing_core::policy::Place;
use vibing_core::secrets::MODEL_MASK;

use super::{Input, Operation};
use crate::files::symbol::{self, Definition};
use crate::neovim::required;
use crate::output::listing;
use crate::registry::{Context, ToolError};
use crate::syntax::{Language, Outline};
use crate::workspace::blocking;

/// A question about a name is answered for each of its definitions, up to this many.
const MOST_ASKED: usize = 4;
const MOST_LISTED: usize = 100;
/// In bytes.
const ROOM: usize = 12_000;

/// A call with its file and line filled in.
pub struct Target {
    pub input: Input,
    pub place: Place,
    /// Set if the name has several definitions.
    pub heading: Option<String>,
}

pub async fn targets(
    input: &Input,
    place: &Place,
    context: &Context,
) -> Result<Vec<Target>, ToolError> {
    let target = |place, line, heading| Target {
        input: Input {
            line,
            ..input.clone()
        },
        place,
        heading,
    };
    if !input.operation.is_about_symbol() || input.line.is_some() && !place.resolved.is_dir() {
        return Ok(vec![target(place.clone(), input.line, None)]);
    }
    let name = required(input.symbol.as_deref(), "symbol")?;
    let mut search = symbol::find(context, place, name).await?;
    let definitions = &mut search.definitions;
    // Overloads are one symbol, and so are a C function and its prototype.
    definitions.sort_by_key(|it| !it.symbol.is_function());
    let functions: Vec<_> = definitions
        .iter()
        .filter(|it| it.symbol.is_function())
        .map(|it| it.symbol.path.clone())
        .collect();
    let is_prototype = |it: &Definition| {
        !it.symbol.is_function()
            && Language::of(&it.path).is_some_and(Language::has_prototypes)
            && functions.contains(&it.symbol.path)
    };
    definitions.retain(|it| !is_prototype(it));
    definitions.dedup_by(|a, b| a.path == b.path && a.symbol.path == b.symbol.path);
    let is_rename = input.operation == Operation::Rename;
    let choose = |choices: String| {
        ToolError(format!(
            "Give file_path and line, to say which `{name}` you mean:\n{choices}"
        ))
    };
    if definitions.len() > if is_rename { 1 } else { MOST_ASKED } {
        let describe = |it: &Definition| {
            format!(
                "{}:{} {} ({})",
                context.workspace.name(&it.path),
                it.symbol.line,
                it.symbol.full_name(),
                it.symbol.kind()
            )
        };
        return Err(choose(listing(
            definitions.iter().map(describe).collect(),
            MOST_LISTED,
        )));
    } else if !definitions.is_empty() {
        let heading = |it: &Definition| {
            (definitions.len() > 1).then(|| format!("[For {}]", it.heading(context)))
        };
        return Ok(definitions
            .iter()
            .map(|it| target(Place::at(&it.path), Some(it.symbol.line), heading(it)))
            .collect());
    }
    // It comes from a library, or its language has no parser here. Any use of it will do for a question.
    match search.mentions.as_slice() {
        [] => Err(ToolError(format!("`{name}` does not occur there."))),
        [first, rest @ ..] if is_rename && first.lines.len() + rest.len() > 1 => {
            Err(choose(search.mention_lines(context, MOST_LISTED).await?))
        }
        [first, ..] => Ok(vec![target(
            Place::at(&first.path),
            first.lines.first().copied(),
            None,
        )]),
    }
}

/// Answers from the parser and a text search, where that can be done. `error` says why no server can.
pub async fn without_server(
    input: &Input,
    place: &Place,
    context: &Context,
    error: ToolError,
) -> Result<String, ToolError> {
    let answer = match (input.operation, input.symbol.as_deref()) {
        (Operation::Definition | Operation::WorkspaceSymbols, Some(name))
            if input.line.is_none() =>
        {
            symbol::find(context, place, name)
                .await?
                .report(context, name, ROOM)
                .await
                .ok()
        }
        (Operation::References | Operation::IncomingCalls, Some(name)) if input.line.is_none() => {
            let search = symbol::find(context, &context.whole_project(), name).await?;
            Some(search.mention_lines(context, MOST_LISTED).await?)
        }
        (Operation::DocumentSymbols, _) => {
            let path = place.resolved.clone();
            let text = context
                .workspace
                .texts(vec![path.clone()])
                .await?
                .remove(&path)
                .unwrap_or_default();
            let text = context
                .gate
                .scanner_for(place, &text)
                .mask_bytes(&text, MODEL_MASK)
                .0
                .into_owned();
            Some(
                blocking(move || Outline::of(&path, &text).listing(&text, ROOM))
                    .await
                    .join("\n"),
            )
        }
        _ => None,
    };
    let answer = answer.filter(|it| !it.is_empty()).ok_or(error)?;
    Ok(format!(
        "{}\n[No language server could answer, so this goes by the name alone.]",
        answer.trim_end()
    ))
}
