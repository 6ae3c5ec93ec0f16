//! What the editor's preview asks of a ledger.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Ledger, LedgerError, Selection};
use crate::workspace::Workspace;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Request {
    List {
        turn: Option<String>,
    },
    /// The id of the last turn that changed something.
    LastTurn,
    Diff {
        path: PathBuf,
        turn: Option<String>,
    },
    /// All pending changes, as a unified diff.
    Patch,
    Original {
        path: PathBuf,
        turn: Option<String>,
    },
    Accept(Selection),
    Reject(Selection),
    /// As `Reject`, also where that would stop at a conflict or keep a file.
    TakeOriginal(Selection),
    /// What a commit would hold: its `files`, and those that are `left_out`.
    PlanCommit,
    Commit {
        message: String,
    },
    UndoReject,
    UndoAccept,
    /// Undoes the latest accept or reject, whichever came last.
    Undo,
    /// The file that a line of a chat names.
    Locate {
        line: String,
    },
}

impl Ledger {
    /// Must be run to its end.
    pub async fn answer(
        self: &Arc<Self>,
        workspace: &Workspace,
        request: Request,
    ) -> Result<Value, LedgerError> {
        Ok(match request {
            Request::LastTurn => json!(self.last_turn(workspace).await?),
            Request::PlanCommit => json!(self.plan_commit(workspace).await?),
            Request::Commit { message } => json!(self.commit(workspace, message).await?),
            Request::List { turn } => {
                json!({ "files": self.pending(workspace, turn).await?, "recorded": self.exists() })
            }
            Request::Diff { path, turn } => json!(self.diff(workspace, &path, turn).await?),
            Request::Patch => json!(self.patch(workspace).await?),
            Request::Original { path, turn } => {
                match self.original(workspace, &path, turn).await? {
                    Ok(lines) => json!({ "lines": lines }),
                    Err(notice) => json!({ "notice": notice }),
                }
            }
            Request::Accept(selection) => {
                json!({ "files": self.accept(workspace, &selection).await? })
            }
            Request::TakeOriginal(selection) => {
                json!({ "outcome": self.take_original(workspace, &selection).await?, "recorded": true })
            }
            Request::Reject(selection) => {
                let outcome = self.reject(workspace, &selection).await?;
                json!({ "outcome": outcome, "recorded": self.exists() })
            }
            Request::Undo if !self.accepted_last(workspace) => {
                json!({ "outcome": self.undo_reject(workspace).await? })
            }
            Request::UndoReject => json!({ "outcome": self.undo_reject(workspace).await? }),
            Request::Undo | Request::UndoAccept => {
                json!({ "reopened": self.undo_accept(workspace).await? })
            }
            Request::Locate { line } => json!({ "path": self.locate(workspace, &line) }),
        })
    }

    fn accepted_last(&self, workspace: &Workspace) -> bool {
        self.work_in(workspace);
        let log = self.log();
        (log.accepts.last()).is_some_and(|(rejections, _)| *rejections >= log.rejections.len())
    }

    /// A line names a file by being its path, or by holding it in brackets as a tool line does.
    fn locate(&self, workspace: &Workspace, line: &str) -> Option<String> {
        let line = line.trim();
        let inside = line.split_once('(').map_or("", |(_, rest)| rest);
        let bracketed = inside.match_indices(')').map(|(end, _)| &inside[..end]);
        let bare = line.trim_start_matches(['-', '⎿', ' ']).trim_matches('`');
        let names = [line, bare].into_iter().chain(bracketed);
        self.work_in(workspace);
        let log = self.log();
        let known = |path: &PathBuf| {
            path.is_file() || log.changes.iter().any(|change| change.path == *path)
        };
        let path = names
            .map(|name| workspace.place(name).resolved)
            .find(known)?;
        Some(path.to_string_lossy().into_owned())
    }
}
