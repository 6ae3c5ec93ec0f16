//! `ReplaceSelection` and `InsertAfter`: the tools that change the target.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::task::TaskTracker;
use vibing_core::merge;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;
use vibing_tools::neovim::Change;
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};

use super::source::{Shape, Source, ask_editor};
use crate::{App, Error, Result};

pub const REPLACE: &str = "ReplaceSelection";
pub const INSERT: &str = "InsertAfter";

#[derive(Clone)]
pub struct Put {
    /// [`REPLACE`] or [`INSERT`].
    pub name: &'static str,
    /// False if the user applies a proposal, which goes in as it is.
    pub is_models: bool,
    pub app: Arc<App>,
    pub id: u64,
    pub source: Arc<Source>,
    /// Holds each change until it is in the ledger, whatever becomes of the turn.
    pub changes: TaskTracker,
    /// Set once a result is in the buffer.
    pub is_placed: Arc<AtomicBool>,
    /// Ends the action. The model can do nothing about a target that is lost.
    pub abort: UnboundedSender<Error>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    text: String,
}

/// The buffer's content on either side of a change, in Base64, since it need not be UTF-8.
#[derive(Deserialize)]
struct Made {
    path: PathBuf,
    before: String,
    after: String,
}

#[async_trait]
impl Tool for Put {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        let description = if self.name == REPLACE {
            "Puts text in the place of exactly the selection. For a block, give one line for each row."
        } else {
            "Inserts text after the selection, or at the cursor. It gets lines of its own below, unless it has no newline and the place is inside a line."
        };
        spec::<Input>(self.name, description)
    }

    fn summary(&self, _: &Input) -> String {
        let Source { first, last, .. } = *self.source;
        if first == last {
            format!("line {first}")
        } else {
            format!("lines {first}-{last}")
        }
    }

    fn written_file(&self, _: &Input) -> Option<String> {
        self.is_models.then(|| self.source.name.clone())
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let source = &self.source;
        let mut text = input.text.replace("\r\n", "\n");
        if self.is_models
            && self.name == REPLACE
            && source.starts_a_line()
            && !self.is_placed.load(Relaxed)
        {
            text.insert_str(0, lost_indent(&source.text, &text));
        }
        let (rows, lines) = (source.last - source.first + 1, text.lines().count());
        let fits = lines <= 1 || lines == rows || text.split('\n').count() == rows;
        if self.name == REPLACE && source.shape == Shape::Block && !fits {
            return Err(ToolError(format!(
                "The block has {rows} rows, and this has {lines} lines. Give one for each row, or one for all."
            )));
        }
        let (shown, revises) = (text.clone(), self.is_placed.load(Relaxed));
        let preview = move || {
            let old = format!("{}\n", source.text);
            let kept = if self.name == REPLACE { "" } else { &old };
            let new = format!("{kept}{}\n", shown.trim_end_matches('\n'));
            let name = source.file(&context.workspace);
            Some(merge::unified(
                &name,
                Some(old.as_bytes()),
                Some(new.as_bytes()),
            ))
        };
        let run = async move {
            if self.is_models {
                let path = &source.place(&context.workspace).resolved;
                context
                    .checks
                    .before(
                        context,
                        &[Change {
                            path,
                            before: None,
                            after: None,
                        }],
                    )
                    .await;
            }
            let change = self
                .changes
                .spawn(self.clone().make(context.clone(), text, revises));
            if let Err(error) = change.await? {
                self.abort.send(error).ok();
                std::future::pending::<()>().await;
            }
            self.is_placed.store(true, Relaxed);
            Ok(ToolResult::ok(format!(
                "Changed in the buffer, which is not saved. If the text has brought an error, give all of it again with {REPLACE}."
            )))
        };
        let write = Access::Write(source.place(&context.workspace));
        Ok(Prepared::new(vec![write], run).preview(preview))
    }
}

impl Put {
    async fn make(self, context: Context, text: String, revises: bool) -> Result<()> {
        let arguments = json!({ "id": self.id, "replace": self.name == REPLACE, "text": text, "revises": revises });
        let made: Made = ask_editor(&self.app, "inline.put", arguments).await?;
        let (path, recording) = (made.path.clone(), context.clone());
        let record = move || {
            let decode = |text| BASE64_STANDARD.decode(text).map_err(Error::refused);
            let (before, after) = (decode(made.before)?, decode(made.after)?);
            if before == after {
                return Ok((before, after));
            }
            let Context {
                ledger,
                workspace,
                turn,
                ..
            } = &recording;
            let adopted = ledger.adopt(workspace, turn, &made.path, &before, &after);
            let adopted = adopted.map(|()| (before, after));
            adopted.map_err(|error| {
                Error::refused(format!(
                    "The change is made, but only u can take it back, as the ledger cannot be written: {error}"
                ))
            })
        };
        let recorded = tokio::task::spawn_blocking(record).await;
        let (before, after) = recorded.map_err(Error::refused)??;
        if self.is_models && path.is_absolute() {
            let change = Change {
                path: &path,
                before: Some(&before),
                after: Some(&after),
            };
            context.checks.after(&context, &[change]).await;
        }
        Ok(())
    }
}

/// The indent of `old`'s first line, if `new` lacks it though its other lines have kept theirs. Models
/// often trim the start of their text.
fn lost_indent<'a>(old: &'a str, new: &str) -> &'a str {
    fn indent(line: &str) -> &str {
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }
    let later = |text: &str| {
        Vec::from_iter(
            text.lines()
                .skip(1)
                .filter(|it| !it.trim().is_empty())
                .map(|it| indent(it).len()),
        )
    };
    let (wanted, first, rest) = (
        indent(old),
        new.lines().next().unwrap_or_default(),
        later(new),
    );
    let least = later(old).into_iter().fold(wanted.len(), usize::min);
    let opens_block = first.trim_end().ends_with([':', '{', '(', '[']);
    let is_lost = !first.is_empty()
        && indent(first).is_empty()
        && new.trim_end() != old.trim()
        && rest.iter().all(|it| *it >= least)
        && rest
            .first()
            .is_none_or(|it| !opens_block || *it > wanted.len());
    if is_lost { wanted } else { "" }
}

#[cfg(test)]
mod tests {
    use super::lost_indent;

    #[test]
    fn an_indent_is_restored_unless_the_text_was_meant_to_move() {
        assert_eq!(lost_indent("\ta = 1", "a = 2\n"), "\t");
        assert_eq!(lost_indent("  if a:\n    b", "if c:\n    b\n  d"), "  ");
        assert_eq!(lost_indent("  if a:\n    b", "if c:\n  b"), "");
        assert_eq!(lost_indent("  a\n  b", "a\nb"), "");
        assert_eq!(lost_indent("  a", "a\n"), "");
        assert_eq!(lost_indent("  a", ""), "");
    }
}
