//! Taking changes back, and undoing that.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::log::{Record, Rejection, State};
use super::review::{Layers, Selection, Step, Undone, steps};
use super::{Ledger, LedgerError, WRITING};
use crate::workspace::{Document, FileError, Workspace};

/// What became of each file, by name. Those not restored were left alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize)]
pub struct Outcome {
    pub restored: Vec<String>,
    /// The same lines have been changed since.
    pub conflicts: Vec<String>,
    /// With the reason.
    pub failures: Vec<(String, String)>,
}

/// These must be run to their end.
impl Ledger {
    /// Takes pending changes back, keeping all else that has happened to their files.
    pub async fn reject(
        self: &Arc<Self>,
        workspace: &Workspace,
        selection: &Selection,
    ) -> Result<Outcome, LedgerError> {
        let _writing = WRITING.lock().await;
        let parts = selection.parts(&self.log());
        self.reject_parts(workspace, &parts, true).await
    }

    /// Takes back all that `turns` changed, accepted or not. The model is not told, since it
    /// forgets those turns.
    pub async fn rewind(
        self: &Arc<Self>,
        workspace: &Workspace,
        turns: &[String],
    ) -> Result<Outcome, LedgerError> {
        let _writing = WRITING.lock().await;
        let parts = {
            let mut log = self.log();
            log.check()?;
            let changes = log.changes.iter();
            let changes = changes.filter(|c| c.turn.as_ref().is_some_and(|t| turns.contains(t)));
            let stands = |part: &u64| matches!(log.state(*part), State::Pending | State::Accepted);
            let parts: HashSet<_> = changes.flat_map(|c| c.parts()).filter(stands).collect();
            if !parts.is_empty() {
                // So that whatever cannot be taken back shows in the preview.
                let (parts, state) = (parts.iter().copied().collect(), State::Pending);
                log.append(Record::Settle { parts, state })?;
            }
            parts
        };
        self.reject_parts(workspace, &parts, false).await
    }

    /// Brings back what the latest reject or rewind took away, as pending.
    pub async fn undo_reject(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<Outcome, LedgerError> {
        let _writing = WRITING.lock().await;
        let files = {
            let log = self.log();
            log.check()?;
            let round = log.rejections.last().map(|last| last.round);
            let latest = log.rejections.iter().filter(|r| Some(r.round) == round);
            steps(&log, &latest.flat_map(|r| r.by.clone()).collect())
        };
        let mut outcome = Outcome::default();
        for (path, steps) in files {
            if self
                .restore(workspace, &path, &steps, &mut outcome)
                .await
                .is_some()
            {
                let name = workspace.name(&path);
                let note = format!("The user brought back your rejected change to {name}.");
                self.log().append(Record::Undo(path))?;
                self.log().append(Record::Note(note))?;
            }
        }
        Ok(outcome)
    }

    async fn reject_parts(
        self: &Arc<Self>,
        workspace: &Workspace,
        parts: &HashSet<u64>,
        tell: bool,
    ) -> Result<Outcome, LedgerError> {
        self.log().check()?;
        let files = steps(&self.log(), parts);
        let round = self.log().next_part();
        let mut outcome = Outcome::default();
        for (path, steps) in files {
            let first = self.log().next_part();
            let Some(layers) = self.restore(workspace, &path, &steps, &mut outcome).await else {
                continue;
            };
            let own = steps.iter().flat_map(|step| step.change.parts());
            let parts = own.filter(|part| parts.contains(part)).collect();
            let mut log = self.log();
            let by = first..log.next_part();
            if by.is_empty() {
                let state = State::Rejected;
                log.append(Record::Settle { parts, state })?;
                continue;
            }
            let name = workspace.name(&path);
            log.append(Record::Reject(Rejection {
                round,
                path,
                parts,
                by,
            }))?;
            if tell {
                let note = note(&name, layers.shown());
                log.append(Record::Note(note))?;
            }
        }
        Ok(outcome)
    }

    /// Takes steps out of one file. `None` if they are still in it.
    async fn restore(
        self: &Arc<Self>,
        workspace: &Workspace,
        path: &Path,
        steps: &[Step],
        outcome: &mut Outcome,
    ) -> Option<Layers> {
        let name = workspace.name(path);
        let restored = match self.layers(workspace, path, steps).await {
            Ok(layers) if layers.shown().regions.is_empty() => return Some(layers),
            Ok(layers) if layers.shown().has_conflict() => {
                outcome.conflicts.push(name);
                return None;
            }
            Ok(layers) => match self.store(workspace, &layers).await {
                Ok(()) => Ok(layers),
                Err(error) => Err(error.to_string()),
            },
            Err(problem) => Err(problem),
        };
        match restored {
            Ok(layers) => {
                outcome.restored.push(name);
                restore_surroundings(&layers, steps);
                Some(layers)
            }
            Err(reason) => {
                outcome.failures.push((name, reason));
                None
            }
        }
    }

    async fn store(
        self: &Arc<Self>,
        workspace: &Workspace,
        layers: &Layers,
    ) -> Result<(), LedgerError> {
        let Layers {
            document,
            disk,
            buffer,
        } = layers;
        let Some(buffer) = buffer else {
            return self
                .change(workspace, None, document, disk.result.as_deref())
                .await;
        };
        self.change(workspace, None, document, buffer.result.as_deref())
            .await?;
        // Under an unsaved buffer, the disk may hold the change too. If it conflicts there, the
        // user's next save settles it.
        if disk.regions.is_empty() || disk.has_conflict() {
            return Ok(());
        }
        let file = Document {
            buffer: None,
            ..document.clone()
        };
        self.change(workspace, None, &file, disk.result.as_deref())
            .await?;
        if let Some((editor, buffer)) = workspace.editor().zip(document.buffer.as_ref()) {
            editor.acknowledge(buffer).await.map_err(FileError::from)?;
        }
        Ok(())
    }
}

/// Gives a file that is back its permissions, and removes the empty folders made for one that is gone.
fn restore_surroundings(layers: &Layers, steps: &[Step]) {
    let path = &layers.document.path;
    let mut oldest_first = steps.iter().rev().map(|step| &step.change);
    if layers.disk.result.is_some() {
        if let Some(mode) = oldest_first.find_map(|change| change.mode)
            && let Err(error) = fs::set_permissions(path, Permissions::from_mode(mode))
        {
            tracing::warn!(?path, %error, "permissions were not restored");
        }
    } else if let Some(top) = oldest_first.find_map(|change| change.folder.as_ref()) {
        let mut made = path.ancestors().skip(1).take_while(|f| f.starts_with(top));
        made.all(|folder| fs::remove_dir(folder).is_ok());
    }
}

/// It names lines and quotes none, since a command can change files that the model may not read.
fn note(name: &str, undone: &Undone) -> String {
    let what = match (&undone.result, &undone.present) {
        (None, _) => "the file you created is gone".into(),
        (_, None) => "the file you deleted is back".into(),
        _ => {
            let starts = undone.regions.iter().take(20);
            let starts: Vec<_> = starts.map(|r| (r.hunk.old.start + 1).to_string()).collect();
            format!("it is reverted at line {}", starts.join(", "))
        }
    };
    format!("The user rejected your change to {name}: {what}.")
}
