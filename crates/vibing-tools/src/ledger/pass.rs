//! Going through the files of a reject, in an order that never leaves less than there was.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::head::Repositories;
use super::layers::{Layers, Special, Step, Target, Undone};
use super::plan::{self, Unrestored};
use super::record::{Record, Rejection, Side, State};
use super::reject::{Outcome, Purpose};
use super::{Ledger, LedgerError, draft, restore};
use crate::workspace::{Workspace, blocking};

/// How many files are written at once. Their syncs then share the time that the disk takes.
const WRITES: usize = 16;

/// One run over the files of a reject.
pub struct Pass<'a> {
    ledger: &'a Arc<Ledger>,
    workspace: &'a Workspace,
    purpose: Purpose,
    round: u64,
    outcome: Outcome,
    unrestored: Unrestored,
    /// The parts of the files that were left as they are.
    pub left: HashSet<u64>,
    has_uncovered: bool,
    commands: BTreeSet<u64>,
    pub notes: Vec<String>,
}

impl<'a> Pass<'a> {
    pub fn new(ledger: &'a Arc<Ledger>, workspace: &'a Workspace, purpose: Purpose) -> Self {
        Self {
            round: ledger.log().next_part(),
            ledger,
            workspace,
            purpose,
            outcome: Outcome::default(),
            unrestored: Unrestored::default(),
            left: HashSet::new(),
            has_uncovered: false,
            commands: BTreeSet::new(),
            notes: Vec::new(),
        }
    }

    /// Taking some parts back can uncover others, so this may take several rounds. What a forced
    /// reject uncovers is the user's text, which it must not replace as well.
    pub async fn run(&mut self, mut parts: HashSet<u64>) -> Result<(), LedgerError> {
        loop {
            self.run_once(&parts).await?;
            let count = parts.len();
            let log = self.ledger.log.lock();
            parts.retain(|it| log.state(*it) != State::Rejected);
            if !self.has_uncovered || parts.len() == count || self.purpose == Purpose::Force {
                return Ok(());
            }
            self.outcome = Outcome {
                restored: std::mem::take(&mut self.outcome.restored),
                ..Outcome::default()
            };
            (self.unrestored, self.left, self.has_uncovered) = Default::default();
        }
    }

    /// Files come back before any is deleted, except those that a new file is in the way of.
    async fn run_once(&mut self, parts: &HashSet<u64>) -> Result<(), LedgerError> {
        let files = self.ledger.steps(parts);
        let mut repositories = Repositories::new(self.workspace.environment());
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
                Ok(layers) => {
                    let caution =
                        plan::caution(&target, &self.ledger.log.lock(), &mut repositories);
                    match caution.filter(|_| self.is_careful()) {
                        Some(reason) => self.leave(&target, |it| &mut it.kept, reason),
                        None if layers.deletes() => deletions.push(target),
                        None if layers.obstacle.is_some() => obstructed.push(target),
                        None if has_origin(&target) => deletions.push(target),
                        None => restores.push(target),
                    }
                }
            }
        }
        self.ledger
            .log()
            .append(settle(cancelled, State::Rejected))?;
        self.write(restores).await?;
        // Keeping one file can leave another obstructed, which can keep a third.
        loop {
            let count = deletions.len() + obstructed.len();
            let deleted = deletions.iter().filter(|it| layers_of(it).deletes());
            let deleted: HashSet<_> = deleted.map(|it| it.path.clone()).collect();
            obstructed
                .retain(|target| self.is_reachable(target, &deleted) && self.may_delete(target));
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
        let reason = self
            .unrestored
            .reason_to_keep(target, layers_of(target).deletes());
        // Even a forced reject waits for a file's origin if the next one can still restore that.
        let must_wait = self.purpose == Purpose::Force && self.has_uncovered && has_origin(target);
        let Some(reason) = reason.filter(|_| self.is_careful() || must_wait) else {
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
        self.has_uncovered = true;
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
        let (ledger, purpose, round) = (self.ledger.clone(), self.purpose, self.round);
        let (targets, rejections) = blocking(move || {
            let rejections = record(&ledger, &targets, round, purpose);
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
                records.extend((purpose != Purpose::Undo).then_some(Record::Undo(rejection.path)));
                continue;
            }
            if layers_of(target).shown().has_buried {
                self.note_buried(target);
            } else {
                self.unrestored.note_restored(target);
            }
            // It may have been moved more than once.
            self.has_uncovered |= matches!(layers_of(target).special, Some(Special::MoveTo(_)));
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

    pub fn finish(mut self) -> Outcome {
        let log = self.ledger.log();
        let commands = self.commands.iter().filter_map(|it| log.commands.get(it));
        let lines: BTreeSet<_> = commands.map(|it| it.line.clone()).collect();
        self.outcome.commands = Vec::from_iter(lines);
        self.outcome.restored.sort();
        self.outcome.restored.dedup();
        self.outcome
    }
}

/// Whether the file may hold what another held before, so that it must wait until that one is back.
fn has_origin(target: &Target) -> bool {
    target
        .steps
        .iter()
        .any(|it| it.change.origin.is_some() || it.change.copied_from.is_some())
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
    purpose: Purpose,
) -> std::io::Result<Vec<Rejection>> {
    let drafts: Vec<_> = targets
        .iter()
        .map(|it| restore::drafts(layers_of(it), &it.steps))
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
                is_rewind: purpose == Purpose::Rewind,
            }
        });
        each.collect()
    };
    let drafts = drafts.into_iter().flatten().collect();
    let written = draft::record(&mut ledger.log(), drafts, |written| {
        let undoable = rejections(written)
            .into_iter()
            .filter(|_| purpose != Purpose::Undo);
        undoable.map(Record::Rejecting).collect()
    })?;
    Ok(rejections(&written))
}

pub fn settle(parts: Vec<u64>, state: State) -> Vec<Record> {
    Vec::from_iter((!parts.is_empty()).then_some(Record::Settle { parts, state }))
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
