//! `ReplaceSelection` and `InsertAfter`: the tools that change the target.

use std::path::PathBuf;
use std::sync::Arc;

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
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};

use super::source::{Shape, Source, ask_editor};
use crate::{App, Error, Result};

pub const REPLACE: &str = "ReplaceSelection";
pub const INSERT: &str = "InsertAfter";

#[derive(Clone)]
pub struct Put {
    /// [`REPLACE`] or [`INSERT`].
    pub name: &'static str,
    pub app: Arc<App>,
    pub id: u64,
    pub source: Arc<Source>,
    /// Holds each change until it is in the ledger, whatever becomes of the turn.
    pub changes: TaskTracker,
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

    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let source = &self.source;
        let text = input.text.replace("\r\n", "\n");
        let (rows, lines) = (source.last - source.first + 1, text.lines().count());
        let fits = lines <= 1 || lines == rows || text.split('\n').count() == rows;
        if self.name == REPLACE && source.shape == Shape::Block && !fits {
            return Err(ToolError(format!(
                "The block has {rows} rows, and this has {lines} lines. Give one for each row, or one for all."
            )));
        }
        let shown = text.clone();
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
            let change = self.changes.spawn(self.clone().make(context.clone(), text));
            if let Err(error) = change.await? {
                self.abort.send(error).ok();
                std::future::pending::<()>().await;
            }
            Ok(ToolResult::ok("Changed in the buffer, which is not saved."))
        };
        let write = Access::Write(source.place(&context.workspace));
        Ok(Prepared::new(vec![write], run).preview(preview))
    }
}

impl Put {
    async fn make(self, context: Context, text: String) -> Result<()> {
        let arguments = json!({ "id": self.id, "replace": self.name == REPLACE, "text": text });
        let made: Made = ask_editor(&self.app, "inline.put", arguments).await?;
        let record = move || {
            let decode = |text| BASE64_STANDARD.decode(text).map_err(Error::refused);
            let (before, after) = (decode(made.before)?, decode(made.after)?);
            if before == after {
                return Ok(());
            }
            let adopted = (context.ledger).adopt(
                &context.workspace,
                &context.turn,
                &made.path,
                &before,
                &after,
            );
            adopted.map_err(|error| {
                Error::refused(format!(
                    "The change is made, but only u can take it back, as the ledger cannot be written: {error}"
                ))
            })
        };
        let recorded = tokio::task::spawn_blocking(record).await;
        recorded.map_err(Error::refused)?
    }
}
