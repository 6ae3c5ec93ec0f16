//! Taking changes back, and undoing that.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::pass::{Pass, settle};
use super::record::{Record, State};
use super::review::Selection;
use super::{Ledger, LedgerError, WRITING, plan};
use crate::workspace::Workspace;

/// How many files the model is told of one by one.
const MOST_NOTES: usize = 50;

/// What became of each file, by name. Those not restored were left alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub restored: Vec<String>,
    /// The same lines have been changed since.
    pub conflicts: Vec<String>,
    /// With the reason.
    pub failures: Vec<(String, String)>,
    /// These could be reverted, but that might destroy something. With the reason.
    pub kept: Vec<(String, String)>,
    /// The agent has committed its changes to these.
    pub committed: Vec<String>,
    /// These do not have the changes now, as when they are stashed. The changes stay pending.
    pub missing: Vec<String>,
    /// The commands during which restored files had changed. Another program may have done that.
    pub commands: Vec<String>,
}

impl Outcome {
    /// Whether no file still has a change that was to be taken back.
    pub fn is_complete(&self) -> bool {
        self.conflicts.is_empty() && self.failures.is_empty() && self.kept.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Reject,
    /// Conflicts get their original lines, and nothing is kept as a precaution.
    Force,
    /// The model is not told, since it forgets those turns.
    Rewind,
    Undo,
}

/// These must be run to their end.
impl Ledger {
    /// Takes pending changes back, keeping all else that has happened to their files. What the agent
    /// has committed is taken back only if the selection names its file.
    pub async fn reject(
        self: &Arc<Self>,
        workspace: &Workspace,
        selection: &Selection,
    ) -> Result<Outcome, LedgerError> {
        let mut chosen = self.choose(workspace, selection).await?;
        if selection.path.is_some() {
            chosen.committed.clear();
        }
        let _writing = WRITING.lock().await;
        let parts = &chosen.parts - &chosen.committed;
        let mut outcome = self.take_back(workspace, parts, Purpose::Reject).await?;
        let committed = self.steps(&chosen.committed).into_keys();
        outcome.committed = committed.map(|it| workspace.name(&it)).collect();
        Ok(outcome)
    }

    /// As [`Self::reject`], but later edits to the same lines are replaced too.
    pub async fn take_original(
        self: &Arc<Self>,
        workspace: &Workspace,
        selection: &Selection,
    ) -> Result<Outcome, LedgerError> {
        let chosen = self.choose(workspace, selection).await?;
        let _writing = WRITING.lock().await;
        self.take_back(workspace, chosen.parts, Purpose::Force)
            .await
    }

    /// Takes back all that `turns` changed, also if it was accepted or committed.
    pub async fn rewind(
        self: &Arc<Self>,
        workspace: &Workspace,
        turns: &[String],
    ) -> Result<Outcome, LedgerError> {
        self.catch_up(workspace).await?;
        let _writing = WRITING.lock().await;
        let parts = {
            let mut log = self.log();
            log.check()?;
            let changes = log.changes.iter();
            let changes = changes.filter(|c| c.turn.as_ref().is_some_and(|t| turns.contains(t)));
            let stands = |part: &u64| !matches!(log.state(*part), State::Rejected | State::Void);
            let parts: HashSet<_> = changes.flat_map(|c| c.parts()).filter(stands).collect();
            // So that whatever cannot be taken back shows in the preview.
            log.append(settle(parts.iter().copied().collect(), State::Pending))?;
            parts
        };
        self.take_back(workspace, parts, Purpose::Rewind).await
    }

    /// Brings back what the latest reject or rewind took away, as pending.
    pub async fn undo_reject(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<Outcome, LedgerError> {
        self.catch_up(workspace).await?;
        let _writing = WRITING.lock().await;
        let latest: Vec<_> = {
            let log = self.log();
            log.check()?;
            let round = log.rejections.last().map(|last| last.round);
            let newest_first = log.rejections.iter().rev();
            newest_first
                .take_while(|it| Some(it.round) == round)
                .cloned()
                .collect()
        };
        let parts = latest.iter().flat_map(|it| it.by.clone()).collect();
        let mut pass = Pass::new(self, workspace, Purpose::Undo);
        pass.run(parts).await?;
        let undone = latest
            .into_iter()
            .filter(|it| !pass.left.contains(&it.by.start));
        let paths: Vec<_> = undone.map(|it| it.path).collect();
        let notes = notes(paths.iter().map(|path| {
            let name = workspace.name(path);
            format!("The user brought back your rejected change to {name}.")
        }));
        self.log()
            .append(paths.into_iter().map(Record::Undo).chain(notes).collect())?;
        Ok(Outcome {
            missing: Vec::new(),
            ..pass.finish()
        })
    }

    async fn take_back(
        self: &Arc<Self>,
        workspace: &Workspace,
        mut parts: HashSet<u64>,
        purpose: Purpose,
    ) -> Result<Outcome, LedgerError> {
        // Another reject may have run while this one waited.
        parts.retain(|it| self.log.lock().state(*it) == State::Pending);
        plan::add_related(&self.log(), &mut parts);
        let mut pass = Pass::new(self, workspace, purpose);
        pass.run(parts).await?;
        if purpose != Purpose::Rewind {
            let told = notes(std::mem::take(&mut pass.notes).into_iter());
            self.log().append(told)?;
        }
        Ok(pass.finish())
    }
}

fn notes(all: impl ExactSizeIterator<Item = String>) -> Vec<Record> {
    let more = all.len().saturating_sub(MOST_NOTES);
    let rest = (more > 0).then(|| format!("The same goes for {more} more files."));
    all.take(MOST_NOTES).chain(rest).map(Record::Note).collect()
}
