//! The Diagnostics tool, and the diagnostics that an edit brings about.

use std::collections::HashMap;
use std::path::PathBuf;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;
use vibing_core::secrets::Scanner;

use super::lsp::Attached;
use super::{AT_LENGTH, PROMPTLY, call, listing, trust, try_call};
use crate::output::cap;
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::workspace::Document;

const MOST_LISTED: usize = 200;
const MOST_AFTER_EDIT: usize = 20;
/// In bytes.
const LONGEST_MESSAGE: usize = 600;
const SEVERITIES: [&str; 4] = ["error", "warning", "info", "hint"];
const WARNING: usize = 2;

/// In the order of a listing.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Diagnostic {
    /// From 1, for an error.
    severity: usize,
    path: String,
    line: usize,
    message: String,
}

impl Diagnostic {
    /// What stays the same when lines move.
    fn key(&self) -> (String, usize, String) {
        (self.path.clone(), self.severity, self.message.clone())
    }
}

fn list(context: &Context, mut diagnostics: Vec<Diagnostic>, most: usize) -> String {
    diagnostics.sort();
    let lines = diagnostics.into_iter().map(|it| {
        let name = context.workspace.name(it.path.as_ref());
        let severity = SEVERITIES[it.severity.clamp(1, SEVERITIES.len()) - 1];
        let message = Scanner::certain().mask_for_model(it.message.trim());
        let message = cap(message.replace('\n', "\n  "), LONGEST_MESSAGE);
        format!("{name}:{}: {severity}: {message}", it.line)
    });
    listing(lines.collect(), most)
}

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
            "Errors and warnings from the editor's language servers and linters: for one file, or \
             all that it knows of.",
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
            let (found, otherwise) = if path.is_dir() {
                let none = "No diagnostics. The editor may know only of files that are open.";
                (under(context, path).await?, none)
            } else {
                let file = Attached::load(context, &path).await?;
                let buffer = json!(file.buf);
                let found = call(context, "diagnostics.of", buffer, AT_LENGTH).await?;
                let none = match file.servers.as_slice() {
                    [] if !file.held.is_empty() => trust::NOT_ALLOWED,
                    [] => "No diagnostics, but no language server is attached to this file.",
                    _ => "No diagnostics.",
                };
                (found, none)
            };
            Ok(ToolResult::ok(match found.as_slice() {
                [] => otherwise.into(),
                _ => list(context, found, MOST_LISTED),
            }))
        }))
    }
}

async fn under(context: &Context, folder: PathBuf) -> Result<Vec<Diagnostic>, ToolError> {
    let mut all: Vec<Diagnostic> = call(context, "diagnostics.all", json!({}), PROMPTLY).await?;
    let mut shown = HashMap::new();
    all.retain(|it| {
        *shown.entry(it.path.clone()).or_insert_with(|| {
            let place = context.workspace.place(&it.path);
            place.resolved.starts_with(&folder) && context.gate.may_quote(&place)
        })
    });
    Ok(all)
}

/// Stands around a change to files. It tells the language servers of the change, and the model of
/// what they make of it. The change stands whatever fails here.
pub struct Watch<'a> {
    context: &'a Context,
    files: serde_json::Value,
    before: Vec<Diagnostic>,
}

impl<'a> Watch<'a> {
    /// `documents` are about to be written.
    pub async fn start(context: &'a Context, documents: &[&Document]) -> Self {
        let buffer = |it: &&Document| context.workspace.editor()?.number_of(it.buffer.as_ref()?);
        let buffers: Vec<_> = documents.iter().filter_map(buffer).collect();
        let files = documents.iter().map(|it| {
            json!({ "path": it.path.to_string_lossy(), "buf": buffer(it), "new": it.disk.is_none() })
        });
        let before = match buffers.as_slice() {
            [] => None,
            _ => try_call(context, "diagnostics.before", json!(buffers)).await,
        };
        Self {
            context,
            files: files.collect(),
            before: before.unwrap_or_default(),
        }
    }

    /// What to add to the tool's result: nothing, unless there are new errors or warnings.
    pub async fn finish(self) -> String {
        let request = json!({ "files": self.files, "untold": trust::refused_ids(self.context) });
        let after = try_call(self.context, "diagnostics.after", request).await;
        let new = introduced(&self.before, after.unwrap_or_default());
        match new.as_slice() {
            [] => String::new(),
            _ => format!(
                "\nNew diagnostics:\n{}",
                list(self.context, new, MOST_AFTER_EDIT)
            ),
        }
    }
}

fn introduced(before: &[Diagnostic], mut after: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut old: HashMap<_, Vec<usize>> = HashMap::new();
    for it in before {
        old.entry(it.key()).or_default().push(it.line);
    }
    // Of several with the same words, those that have not moved are surely the old ones.
    for unmoved in [true, false] {
        after.retain(|it| {
            let known = old.get_mut(&it.key()).and_then(|lines| {
                let at = lines.iter().position(|line| !unmoved || *line == it.line)?;
                Some(lines.swap_remove(at))
            });
            known.is_none() && it.severity <= WARNING
        });
    }
    after
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_new_errors_and_warnings_are_introduced() {
        let all = |entries: &[(usize, usize, &str)]| -> Vec<_> {
            let one = |&(severity, line, message): &(usize, usize, &str)| Diagnostic {
                severity,
                line,
                path: "a".into(),
                message: message.into(),
            };
            entries.iter().map(one).collect()
        };
        let before = all(&[(1, 5, "same"), (2, 9, "moved")]);
        let after = [
            (1, 2, "same"),
            (1, 5, "same"),
            (2, 12, "moved"),
            (4, 1, "hint"),
        ];
        assert!(introduced(&before, all(&after)) == all(&after[..1]));
    }
}
