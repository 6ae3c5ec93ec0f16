//! The Diagnostics tool.

use std::collections::HashMap;
use std::path::Path;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::{Access, Place};

use super::check::diagnostic::Diagnostic;
use super::lsp::Attached;
use super::{PROMPTLY, call, check, listing, trust};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};

const MOST_LISTED: usize = 200;

pub struct Diagnostics;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: Option<String>,
}

#[async_trait]
impl Tool for Diagnostics {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Diagnostics",
            "Errors and warnings for one file, or all that the editor shows. Your edits are checked \
             without this.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        input.file_path.clone().unwrap_or_default()
    }

    fn is_parallel(&self, _: &Input) -> bool {
        true
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let place = (context.workspace).place(input.file_path.as_deref().unwrap_or("."));
        let path = place.resolved.clone();
        Ok(Prepared::new(vec![Access::Read(place)], async move {
            let (mut found, notes) = if path.is_dir() {
                under(context, &path).await?
            } else {
                of_file(context, &path).await?
            };
            found.sort();
            found.dedup();
            let list = (!found.is_empty()).then(|| {
                listing(
                    found.iter().map(|it| it.describe(context)).collect(),
                    MOST_LISTED,
                )
            });
            Ok(ToolResult::ok(
                list.into_iter().chain(notes).collect::<Vec<_>>().join("\n"),
            ))
        }))
    }
}

/// Diagnostics, and sentences that say how far they can be trusted.
type Found = (Vec<Diagnostic>, Vec<String>);

async fn of_file(context: &Context, path: &Path) -> Result<Found, ToolError> {
    let file = Attached::load(context, path).await?;
    let mut observation = check::present(context, path).await.unwrap_or_default();
    let mut found: Vec<Diagnostic> =
        call(context, "diagnostics.of_linters", json!(file.buf), PROMPTLY).await?;
    found.extend(observation.diagnostics.extract_if(.., |it| it.path == path));
    let mut notes = check::gaps(context, &observation);
    if observation.servers.is_empty() {
        let none = "Not checked: no language server is attached to this file.";
        notes.push(
            if file.held.is_empty() {
                none
            } else {
                trust::NOT_ALLOWED
            }
            .into(),
        );
    } else if found.is_empty() && notes.is_empty() {
        let names: Vec<_> = observation
            .servers
            .iter()
            .map(|it| it.name.as_str())
            .collect();
        notes.push(format!("No diagnostics from {}.", names.join(" or ")));
    }
    Ok((found, notes))
}

async fn under(context: &Context, folder: &Path) -> Result<Found, ToolError> {
    let mut all: Vec<Diagnostic> = call(context, "diagnostics.all", json!({}), PROMPTLY).await?;
    let mut shown = HashMap::new();
    all.retain(|it| {
        let is_shown =
            || it.path.starts_with(folder) && context.gate.may_quote(&Place::at(&it.path));
        *shown.entry(it.path.clone()).or_insert_with(is_shown)
    });
    let note = if all.is_empty() {
        "The editor shows none"
    } else {
        "That is what the editor shows"
    };
    Ok((
        all,
        vec![format!(
            "{note}, which may cover only open files. To check a file, give its file_path."
        )],
    ))
}
