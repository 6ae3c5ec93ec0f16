//! Taking changes back, and undoing that.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::layers::{Layers, Step, Target, Undone};
use super::plan::{self, Unrestored};
use super::record::{Record, Rejection, Side, State};
use super::review::Selection;
use super::{Ledger, LedgerError, WRITING, draft, restore};
use crate::workspace::{Workspace, blocking};

/// How many files are written at once. Their syncs then share the time that the disk takes.
const WRITES: usize = 16;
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
enum Purpose {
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
        self.catch_up(workspace).await;
        let _writing = WRITING.lock().await;
        let parts = {
            let mut log = self.log();
            log.check()?;
            let changes = log.changes.iter();
            let changes = changes.filter(|c| c.turn.as_ref().is_some_and(|t| turns.contains(t)));
            let stands = |part: &u64| matches!(log.state(*part), State::Pending | State::Accepted);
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
        self.catch_up(workspace).await;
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
        pass.run(parts.clone()).await?;
        // What was uncovered is the user's text, which one forced reject must not replace as well.
        while pass.has_buried && purpose != Purpose::Force {
            let count = parts.len();
            parts.retain(|it| self.log.lock().state(*it) != State::Rejected);
            if parts.len() == count {
                break;
            }
            pass.start_again();
            pass.run(parts.clone()).await?;
        }
        if purpose != Purpose::Rewind {
            let told = notes(std::mem::take(&mut pass.notes).into_iter());
            self.log().append(told)?;
        }
        Ok(pass.finish())
    }
}

/// One run over the files of a reject.
struct Pass<'a> {
    ledger: &'a Arc<Ledger>,
    workspace: &'a Workspace,
    purpose: Purpose,
    round: u64,
    outcome: Outcome,
    unrestored: Unrestored,
    /// The parts of the files that were left as they are.
    left: HashSet<u64>,
    has_buried: bool,
    commands: BTreeSet<u64>,
    notes: Vec<String>,
}

impl<'a> Pass<'a> {
    fn new(ledger: &'a Arc<Ledger>, workspace: &'a Workspace, purpose: Purpose) -> Self {
        Self {
            round: ledger.log().next_part(),
            ledger,
            workspace,
            purpose,
            outcome: Outcome::default(),
            unrestored: Unrestored::default(),
            left: HashSet::new(),
            has_buried: false,
            commands: BTreeSet::new(),
            notes: Vec::new(),
        }
    }

    /// Files come back before any is deleted, except those that a new file is in the way of.
    async fn run(&mut self, parts: HashSet<u64>) -> Result<(), LedgerError> {
        let files = self.ledger.steps(&parts);
        let targets = self
            .ledger
            .read_targets(self.workspace, files, |it| it)
            .await;
        let (mut restores, mut deletions, mut obstructed) = (Vec::new(), Vec::new(), Vec::new());
        let mut cancelled = Vec::new();
        for target in targets {
            let name = self.workspace.name(&target.path);
            match &target.layers {
                Err(problem) => self.leave(&target, |it| &mut it.failures, problem.clone()),
                Ok(layers) if layers.is_unchanged() => {
                    let is_buffers = |it: &Step| it.change.unsaved_over.is_some();
                    cancelled.extend(found_parts(&target));
                    if layers.shown().has_buried {
                        self.note_buried(&target);
                    } else if !layers.shown().absent.is_empty()
                        && self.purpose != Purpose::Rewind
                        && !target.steps.iter().all(is_buffers)
                    {
                        self.outcome.missing.push(name);
                    }
                }
                Ok(layers) if self.stops_at(layers.shown()) => {
                    self.note_left(&target, &name);
                    self.outcome.conflicts.push(name);
                }
                Ok(layers) => match plan::caution(&target).filter(|_| self.is_careful()) {
                    Some(reason) => self.leave(&target, |it| &mut it.kept, reason),
                    None if layers.deletes() => deletions.push(target),
                    None if layers.obstacle.is_some() => obstructed.push(target),
                    None => restores.push(target),
                },
            }
        }
        self.ledger
            .log()
            .append(settle(cancelled, State::Rejected))?;
        self.write(restores).await?;
        // Keeping one file can leave another obstructed, which can keep a third.
        loop {
            let count = deletions.len() + obstructed.len();
            let deleted: HashSet<_> = deletions.iter().map(|it| it.path.clone()).collect();
            obstructed.retain(|target| self.is_reachable(target, &deleted));
            deletions.retain(|target| self.may_delete(target));
            if deletions.len() + obstructed.len() == count {
                break;
            }
        }
        self.write(deletions).await?;
        let none = HashSet::new();
        obstructed.retain(|target| self.is_reachable(target, &none));
        self.write(obstructed).await
    }

    /// Forgets which files were left, before the remaining parts are tried again.
    fn start_again(&mut self) {
        self.outcome = Outcome {
            restored: std::mem::take(&mut self.outcome.restored),
            ..Outcome::default()
        };
        (self.unrestored, self.has_buried) = Default::default();
    }

    fn stops_at(&self, undone: &Undone) -> bool {
        match self.purpose {
            Purpose::Force => false,
            Purpose::Undo => undone.has_conflict() || undone.has_buried,
            Purpose::Reject | Purpose::Rewind => undone.has_conflict(),
        }
    }

    fn is_careful(&self) -> bool {
        matches!(self.purpose, Purpose::Reject | Purpose::Rewind)
    }

    fn is_reachable(&mut self, target: &Target, deleted: &HashSet<PathBuf>) -> bool {
        let obstacle = layers_of(target).obstacle.as_ref();
        let stays = |it: &&PathBuf| it.symlink_metadata().is_ok() && !plan::is_cleared(it, deleted);
        let Some(obstacle) = obstacle.filter(stays) else {
            return true;
        };
        let reason = if *obstacle == target.path {
            "a folder with other files is in its place".into()
        } else {
            format!("{} is no longer a folder", self.workspace.name(obstacle))
        };
        self.leave(target, |it| &mut it.failures, reason);
        false
    }

    fn may_delete(&mut self, target: &Target) -> bool {
        let reason = self.unrestored.reason_to_keep(target);
        let Some(reason) = reason.filter(|_| self.is_careful()) else {
            return true;
        };
        self.leave(target, |it| &mut it.kept, reason);
        false
    }

    fn leave(
        &mut self,
        target: &Target,
        list: fn(&mut Outcome) -> &mut Vec<(String, String)>,
        reason: String,
    ) {
        let name = self.workspace.name(&target.path);
        self.note_left(target, &name);
        list(&mut self.outcome).push((name, reason));
    }

    fn note_buried(&mut self, target: &Target) {
        self.has_buried = true;
        let name = self.workspace.name(&target.path);
        self.note_left(target, &name);
    }

    fn note_left(&mut self, target: &Target, name: &str) {
        self.unrestored.add(target, name);
        self.left
            .extend(target.steps.iter().flat_map(|it| &it.parts));
    }

    /// Records what will be written, writes it, and records what came of that.
    async fn write(&mut self, targets: Vec<Target>) -> Result<(), LedgerError> {
        if targets.is_empty() {
            return Ok(());
        }
        let (ledger, is_undo, round) = (
            self.ledger.clone(),
            self.purpose == Purpose::Undo,
            self.round,
        );
        let (targets, rejections) = blocking(move || {
            let rejections = record(&ledger, &targets, round, is_undo);
            (targets, rejections)
        })
        .await;
        let (rejections, workspace) = (rejections?, self.workspace);
        let writes = targets
            .iter()
            .map(|it| restore::write(workspace, layers_of(it), &it.steps));
        let results: Vec<_> = stream::iter(Vec::from_iter(writes))
            .buffered(WRITES)
            .collect()
            .await;
        let (mut rejected, mut void, mut records) = (Vec::new(), Vec::new(), Vec::new());
        for ((target, rejection), result) in targets.iter().zip(rejections).zip(results) {
            if let Err(error) = result {
                self.leave(target, |it| &mut it.failures, error.to_string());
                void.extend(rejection.by);
                records.extend((!is_undo).then_some(Record::Undo(rejection.path)));
                continue;
            }
            if layers_of(target).shown().has_buried {
                self.note_buried(target);
            }
            let name = workspace.name(&target.path);
            rejected.extend(rejection.parts);
            self.commands
                .extend(target.steps.iter().filter_map(|it| it.change.command));
            self.notes.push(note(&name, target));
            self.outcome.restored.push(name);
        }
        records.extend(settle(void, State::Void));
        records.extend(settle(rejected, State::Rejected));
        Ok(self.ledger.log().append(records)?)
    }

    fn finish(mut self) -> Outcome {
        let log = self.ledger.log();
        let commands = self.commands.iter().filter_map(|it| log.commands.get(it));
        let lines: BTreeSet<_> = commands.map(|it| it.line.clone()).collect();
        self.outcome.commands = Vec::from_iter(lines);
        self.outcome.restored.sort();
        self.outcome.restored.dedup();
        self.outcome
    }
}

fn layers_of(target: &Target) -> &Layers {
    target
        .layers
        .as_ref()
        .expect("only files that were read are written")
}

/// The parts that the file has. The others stay pending.
fn found_parts(target: &Target) -> Vec<u64> {
    let absent: HashSet<_> = layers_of(target).shown().absent.iter().collect();
    let parts = target.steps.iter().flat_map(|it| &it.parts);
    parts.filter(|it| !absent.contains(it)).copied().collect()
}

/// Stores the present content of the files, so that the reject can be undone. Blocks.
fn record(
    ledger: &Ledger,
    targets: &[Target],
    round: u64,
    is_undo: bool,
) -> std::io::Result<Vec<Rejection>> {
    let drafts: Vec<_> = targets
        .iter()
        .map(|it| restore::drafts(layers_of(it)))
        .collect();
    let counts: Vec<_> = drafts.iter().map(Vec::len).collect();
    let rejections = |mut written: &[Range<u64>]| -> Vec<_> {
        let each = targets.iter().zip(&counts).map(|(target, count)| {
            let own;
            (own, written) = written.split_at(*count);
            Rejection {
                round,
                path: target.path.clone(),
                parts: found_parts(target),
                by: own[0].start..own[count - 1].end,
            }
        });
        each.collect()
    };
    let drafts = drafts.into_iter().flatten().collect();
    let written = draft::record(&mut ledger.log(), drafts, |written| {
        let undoable = rejections(written).into_iter().filter(|_| !is_undo);
        undoable.map(Record::Rejecting).collect()
    })?;
    Ok(rejections(&written))
}

fn settle(parts: Vec<u64>, state: State) -> Vec<Record> {
    Vec::from_iter((!parts.is_empty()).then_some(Record::Settle { parts, state }))
}

fn notes(all: impl ExactSizeIterator<Item = String>) -> Vec<Record> {
    let more = all.len().saturating_sub(MOST_NOTES);
    let rest = (more > 0).then(|| format!("The same goes for {more} more files."));
    all.take(MOST_NOTES).chain(rest).map(Record::Note).collect()
}

/// It names lines and quotes none, since a command can change files that the model may not read.
fn note(name: &str, target: &Target) -> String {
    let undone = layers_of(target).shown();
    let is_move = |it: &Step| matches!(it.change.before, Side::MovedFrom(_));
    let what = match (&undone.result, &undone.present) {
        _ if undone.regions.is_empty() => "its permissions are as before".into(),
        _ if target.steps.iter().any(is_move) => "it is moved back".into(),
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
