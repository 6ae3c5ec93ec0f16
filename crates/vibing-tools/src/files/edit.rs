//! The Edit and Write tools.

use std::sync::Arc;

use async_trait::async_trait;
use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::digest::Digest;
use vibing_core::merge::{self, Excerpt};
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::{Access, Place};

use super::missing;
use super::nearest::nearest;
use super::replace::{ReplaceError, replace, rewrite};
use crate::neovim::Change;
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::workspace::{Document, FileError};

pub struct Edit;

#[derive(Deserialize, JsonSchema)]
pub struct EditInput {
    file_path: String,
    old_string: String,
    new_string: String,
    /// Replace every match
    replace_all: Option<bool>,
}

#[async_trait]
impl Tool for Edit {
    type Input = EditInput;

    fn spec(&self) -> ToolSpec {
        spec::<EditInput>(
            "Edit",
            "Replace text in a file. old_string must match one place exactly, indentation included, \
             without line numbers. No Read is needed first, except for replace_all.",
        )
    }

    fn summary(&self, input: &EditInput) -> String {
        input.file_path.clone()
    }

    fn written_file(&self, input: &EditInput) -> Option<String> {
        Some(input.file_path.clone())
    }

    fn suits_read_only(&self) -> bool {
        false
    }

    async fn prepare<'a>(
        &'a self,
        input: EditInput,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        if input.old_string == input.new_string {
            return Err(ToolError::new("old_string and new_string are the same"));
        }
        let intent = Intent {
            old: Some(input.old_string),
            new: input.new_string,
            all: input.replace_all.unwrap_or(false),
        };
        intent.prepare(&input.file_path, context).await
    }
}

pub struct Write;

#[derive(Deserialize, JsonSchema)]
pub struct WriteInput {
    file_path: String,
    content: String,
}

#[async_trait]
impl Tool for Write {
    type Input = WriteInput;

    fn spec(&self) -> ToolSpec {
        spec::<WriteInput>(
            "Write",
            "Create a file and its folders, or replace all of one that you have read. To change \
             part of a file, use Edit.",
        )
    }

    fn summary(&self, input: &WriteInput) -> String {
        input.file_path.clone()
    }

    fn written_file(&self, input: &WriteInput) -> Option<String> {
        Some(input.file_path.clone())
    }

    fn suits_read_only(&self) -> bool {
        false
    }

    async fn prepare<'a>(
        &'a self,
        input: WriteInput,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let intent = Intent {
            old: None,
            new: input.content,
            all: false,
        };
        intent.prepare(&input.file_path, context).await
    }
}

/// What the model asked for.
struct Intent {
    /// `None` stands for the whole file.
    old: Option<String>,
    new: String,
    all: bool,
}

/// What that comes to.
struct Plan {
    document: Document,
    content: Vec<u8>,
    /// Before and after, decoded.
    texts: (Option<Vec<u8>>, Vec<u8>),
    report: String,
}

impl Intent {
    async fn prepare<'a>(
        self,
        file: &str,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let workspace = &context.workspace;
        let place = workspace.place(file);
        let path = place.resolved.clone();
        // Until the call is authorised, a plan looks into no file but those that the model has
        // read or may read. It fails at once, rather than after a needless question, only where that tells
        // nothing that reading would not.
        let plan = match self.plan(&place, context).await {
            Err(error) if context.gate.may_read(&place) => return Err(error),
            plan => plan.map(Arc::new),
        };
        let written = place.clone();
        let (name, planned) = (workspace.name(&path), plan.clone());
        let preview = move || {
            let (old, new) = &planned.as_ref().ok()?.texts;
            Some(merge::unified(&name, old.as_deref(), Some(new)))
        };
        let caution = match &plan {
            Ok(plan) => {
                context
                    .caution(&path, plan.document.content(), Some(&plan.content))
                    .await
            }
            Err(_) => None,
        };
        let run = async move {
            let plan = plan?;
            let (before, after) = (plan.document.content(), Some(&plan.content[..]));
            let changes = [Change {
                path: &path,
                before,
                after,
            }];
            context.checks.before(context, &changes).await;
            let content = Some(plan.content.clone());
            let write = context
                .ledger
                .write(workspace, &context.turn, &plan.document, content);
            let mut report = plan.report.clone();
            let is_unsaved = write.await?;
            if is_unsaved {
                report += " Unsaved: the disk differs, and commands see that.";
            }
            context.note_written(&path, before, after);
            context.checks.after(context, &changes).await;
            let (old, new) = (plan.texts.0.as_deref().unwrap_or_default(), &plan.texts.1);
            let excerpt = Excerpt::of(old, new);
            let mut summary = vec![excerpt.counts() + if is_unsaved { ", unsaved" } else { "" }];
            // A chat is saved, and a cut through a secret would defeat its masking.
            if !context.gate.is_secret(&written, old) && !context.gate.is_secret(&written, new) {
                summary.extend(excerpt.lines);
            }
            Ok(ToolResult::ok(report)
                .with_summary(summary.join("\n"))
                .at(&path, excerpt.line))
        };
        Ok(Prepared::new(vec![Access::Write(place)], run)
            .preview(preview)
            .caution(caution))
    }

    async fn plan(&self, place: &Place, context: &Context) -> Result<Plan, ToolError> {
        let (workspace, path) = (&context.workspace, &place.resolved);
        let name = workspace.name(path);
        let seen = context.reads.digest(path);
        let must_read = || match seen {
            Some(_) => FileError::Stale(name.clone()),
            None => FileError::Unread(name.clone()),
        };
        // Whether a text matches tells as much as reading the file would.
        let may_go_unread =
            self.old.as_ref().is_some_and(|it| !it.is_empty()) && context.gate.may_quote(place);
        if seen.is_none() && !may_go_unread && path.is_file() {
            return Err(must_read().into());
        }
        let document = workspace.load(path).await?;
        let text = match document.content() {
            Some(now) => Some(workspace.decode(&document, now).await?.into_owned()),
            None => None,
        };
        let is_read = document
            .content()
            .is_none_or(|now| seen == Some(Digest::of(now)));
        if !is_read
            && (!may_go_unread
                || context
                    .gate
                    .is_secret(place, text.as_deref().unwrap_or_default()))
        {
            return Err(must_read().into());
        }
        let (new, report) = match (self.old.as_deref(), &text) {
            (None | Some(""), None) => (self.new.clone().into(), format!("Created {name}.")),
            (Some(_), None) => return Err(missing::error(context, path).await),
            (_, Some(text)) if merge::is_binary(text) => {
                return Err(ToolError(format!("{name} is a binary file")));
            }
            (Some(""), Some(text)) if !text.trim().is_empty() => {
                return Err(ToolError(format!("old_string is empty, but {name} is not")));
            }
            (None | Some(""), Some(text)) => (rewrite(text, &self.new), format!("Wrote {name}.")),
            (Some(old), Some(text)) => match replace(text, old, &self.new, self.all) {
                Ok((new, 1)) => {
                    let same = text.iter().zip(&new).take_while(|(a, b)| a == b).count();
                    let line = text[..same].find_iter("\n").count() + 1;
                    (new, format!("Edited {name} at line {line}."))
                }
                Ok((_, count)) if !is_read => {
                    return Err(ToolError(format!(
                        "old_string matches {count} places, and {}",
                        must_read()
                    )));
                }
                Ok((new, count)) => (new, format!("Edited {name} in {count} places.")),
                // An error is saved in the chat, so it must not quote a secret file.
                Err(error @ ReplaceError::NotFound)
                    if !context.gate.is_secret(place, text)
                        && let Some(lines) = nearest(text, old) =>
                {
                    return Err(ToolError(format!("{error}. The nearest text is:\n{lines}")));
                }
                Err(error) => return Err(error.into()),
            },
        };
        Ok(Plan {
            content: workspace.encode(&document, new.clone(), &self.new).await?,
            document,
            texts: (text, new),
            report,
        })
    }
}
