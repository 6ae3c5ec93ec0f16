//! What is pending, and accepting it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use vibing_core::digest::Digest;
use vibing_core::merge::{self, Fate, Hunk, Region, Reversal};

use super::log::{Change, Log, Record, State};
use super::{Ledger, LedgerError, disk_digest};
use crate::project::Project;
use crate::workspace::{Document, Workspace};

/// Which pending changes are meant. With neither field, all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub path: Option<PathBuf>,
    /// As a [`HunkView`](super::HunkView) names them.
    pub parts: Option<HashSet<u64>>,
}

impl Selection {
    pub(super) fn parts(&self, log: &Log) -> HashSet<u64> {
        let chosen = log.pending().filter(|(change, part)| {
            self.path.as_ref().is_none_or(|path| *path == change.path)
                && self.parts.as_ref().is_none_or(|parts| parts.contains(part))
        });
        chosen.map(|(_, part)| part).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Added,
    #[default]
    Modified,
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PendingFile {
    pub path: PathBuf,
    pub name: String,
    pub kind: Kind,
    pub added: usize,
    pub removed: usize,
    pub binary: bool,
    pub conflict: bool,
    /// Why it cannot be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// A change, and what is to become of each of its parts.
pub(super) struct Step {
    pub change: Change,
    fates: Vec<(Hunk, Fate)>,
}

/// For each file, the changes that hold any of `parts`, newest first.
pub(super) fn steps(log: &Log, parts: &HashSet<u64>) -> BTreeMap<PathBuf, Vec<Step>> {
    let fate = |part| match log.state(part) {
        _ if parts.contains(&part) => Fate::Revert(part),
        State::Rejected => Fate::Reverted,
        _ => Fate::Keep,
    };
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for change in log.changes.iter().rev() {
        if change.parts().any(|part| parts.contains(&part)) {
            let fates = change.hunks.iter().cloned().zip(change.parts().map(fate));
            let (fates, change) = (fates.collect(), change.clone());
            let steps = files.entry(change.path.clone()).or_default();
            steps.push(Step { change, fates });
        }
    }
    files
}

/// A text, and what it would be with some steps taken back.
pub(super) struct Undone {
    pub present: Option<Vec<u8>>,
    pub result: Option<Vec<u8>>,
    pub regions: Vec<Region>,
}

impl Undone {
    pub fn has_conflict(&self) -> bool {
        self.regions.iter().any(|region| region.conflict)
    }

    pub fn is_binary(&self) -> bool {
        let mut sides = self.present.iter().chain(&self.result);
        sides.any(|side| merge::is_binary(side))
    }
}

/// A file, with some steps taken back in each place where it lives.
pub(super) struct Layers {
    pub document: Document,
    pub disk: Undone,
    /// Present if its buffer is unsaved.
    pub buffer: Option<Undone>,
}

impl Layers {
    /// The buffer, unless only the disk holds any of the changes.
    pub fn shown(&self) -> &Undone {
        let buffer = self.buffer.as_ref();
        buffer
            .filter(|buffer| !buffer.regions.is_empty())
            .unwrap_or(&self.disk)
    }
}

impl Ledger {
    /// The files with changes to review, in order of path.
    pub async fn pending(&self, workspace: &Workspace) -> Result<Vec<PendingFile>, LedgerError> {
        let files = self.pending_steps(&Selection::default())?;
        let files = stream::iter(files).map(|(path, steps)| async move {
            let layers = self.layers(workspace, &path, &steps).await;
            let mut file = PendingFile {
                name: workspace.name(&path),
                path,
                ..PendingFile::default()
            };
            match layers {
                Ok(layers) if layers.shown().regions.is_empty() => return None,
                Ok(layers) => file.count(layers.shown()),
                Err(problem) => file.problem = Some(problem),
            }
            Some(file)
        });
        let files: Vec<_> = files.buffered(16).collect().await;
        Ok(files.into_iter().flatten().collect())
    }

    /// The pending changes as a unified diff, with paths from the top of the work tree.
    pub async fn patch(&self, workspace: &Workspace) -> Result<String, LedgerError> {
        let (top, mut patch) = (Project::of(workspace.root()).work_tree, String::new());
        for (path, steps) in self.pending_steps(&Selection::default())? {
            let name = path.strip_prefix(&top).unwrap_or(&path).to_string_lossy();
            let layers = self.layers(workspace, &path, &steps).await;
            match layers.as_ref().map(Layers::shown) {
                Ok(it) if it.regions.is_empty() => {}
                Ok(it) if it.is_binary() => {
                    patch += &format!("Binary files a/{name} and b/{name} differ\n")
                }
                Ok(it) => {
                    if it.has_conflict() {
                        patch += &format!(
                            "{name}: some changes conflict with later edits, and are not shown\n"
                        );
                    }
                    patch += &merge::unified(&name, it.result.as_deref(), it.present.as_deref());
                }
                Err(problem) => {
                    patch += &format!("{name}: changed, and cannot be restored: {problem}\n")
                }
            }
        }
        Ok(patch)
    }

    /// Keeps changes for good, and returns in how many files. Accepting all also clears a damaged
    /// ledger.
    pub fn accept(&self, selection: &Selection) -> Result<usize, LedgerError> {
        let mut log = self.log();
        let parts = selection.parts(&log);
        let files = steps(&log, &parts).len();
        match log.check() {
            Err(LedgerError::Damaged(_)) if selection.path.is_none() => log.set_aside()?,
            Err(error) => return Err(error),
            Ok(()) if parts.is_empty() => {}
            Ok(()) => {
                let (parts, state) = (Vec::from_iter(parts), State::Accepted);
                log.append(Record::Settle { parts, state })?;
            }
        }
        Ok(files)
    }

    pub(super) fn pending_steps(
        &self,
        selection: &Selection,
    ) -> Result<BTreeMap<PathBuf, Vec<Step>>, LedgerError> {
        let log = self.log();
        log.check()?;
        Ok(steps(&log, &selection.parts(&log)))
    }

    /// The error says why the file cannot be restored.
    pub(super) async fn layers(
        &self,
        workspace: &Workspace,
        path: &Path,
        steps: &[Step],
    ) -> Result<Layers, String> {
        let mut sides = Vec::new();
        for Step { change, .. } in steps {
            sides.push((
                self.blobs.get(&change.before)?,
                self.blobs.get(&change.after)?,
            ));
        }
        let document = workspace.load(path).await.map_err(|e| e.to_string())?;
        let undo = |present: Option<&[u8]>, disk: Option<Digest>| {
            let mut reversal = Reversal::of(present);
            for (step, (before, after)) in steps.iter().zip(&sides) {
                let never_saved = disk.is_some() && step.change.unsaved_over == disk;
                if !never_saved {
                    reversal.revert(before.as_deref(), after.as_deref(), &step.fates);
                }
            }
            Undone {
                present: present.map(Vec::from),
                result: reversal.result(),
                regions: reversal.regions(),
            }
        };
        Ok(Layers {
            disk: undo(document.disk.as_deref(), Some(disk_digest(&document))),
            buffer: document.unsaved().map(|text| undo(Some(text), None)),
            document,
        })
    }
}

impl PendingFile {
    fn count(&mut self, undone: &Undone) {
        self.kind = match (&undone.result, &undone.present) {
            (None, _) => Kind::Added,
            (_, None) => Kind::Deleted,
            _ => Kind::Modified,
        };
        self.conflict = undone.has_conflict();
        self.binary = undone.is_binary();
        for Region { hunk, .. } in undone.regions.iter().filter(|_| !self.binary) {
            self.added += hunk.new.len();
            self.removed += hunk.old.len();
        }
    }
}
