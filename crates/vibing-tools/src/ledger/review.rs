//! What is pending, and accepting it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use vibing_core::merge::{self, Region};

use super::layers::{Layers, Steps, Target, steps};
use super::record::{Record, State};
use super::{Ledger, LedgerError, command};
use crate::workspace::{Workspace, blocking};

/// Which pending changes are meant. With no field, all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub path: Option<PathBuf>,
    /// As a [`HunkView`](super::HunkView) names them.
    pub parts: Option<HashSet<u64>>,
    pub turn: Option<String>,
}

/// The parts that a selection stands for.
pub(super) struct Chosen {
    /// Neither accepted, rejected nor committed by the user.
    pub parts: HashSet<u64>,
    /// Those of them that the agent has committed.
    pub committed: HashSet<u64>,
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
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    pub name: String,
    pub kind: Kind,
    pub added: usize,
    pub removed: usize,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub conflict: bool,
    /// Whether the agent has committed all its changes to the file.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub committed: bool,
    /// Why it cannot be restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

fn as_text<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

impl Ledger {
    pub(super) async fn choose(
        self: &Arc<Self>,
        workspace: &Workspace,
        selection: &Selection,
    ) -> Result<Chosen, LedgerError> {
        self.catch_up(workspace).await?;
        let (ledger, selection) = (self.clone(), selection.clone());
        let environment = workspace.environment().clone();
        blocking(move || {
            let log = ledger.log();
            log.check()?;
            // A client gets a name that is not UTF-8 as text, and sends it back that way.
            let wanted = selection.path.as_ref().map(|it| it.to_string_lossy());
            let in_files = log.pending().filter(|(change, _)| {
                (wanted.as_ref()).is_none_or(|it| *it == change.path.to_string_lossy())
            });
            let (mut parts, mut other_turns) = (HashSet::new(), HashSet::new());
            for (change, part) in in_files {
                parts.insert(part);
                if selection.turn.is_some() && selection.turn != change.turn {
                    other_turns.insert(part);
                }
            }
            let files = steps(&log, &parts);
            drop(log);
            let committed = ledger.committed(&files, &environment);
            parts.retain(|part| {
                let is_selected = selection.parts.as_ref().is_none_or(|it| it.contains(part));
                is_selected && !other_turns.contains(part) && !committed.by_user.contains(part)
            });
            Ok(Chosen {
                committed: &committed.by_agent & &parts,
                parts,
            })
        })
        .await
    }

    pub(super) fn steps(&self, parts: &HashSet<u64>) -> Steps {
        steps(&self.log(), parts)
    }

    /// As [`Self::pending`], without reading the files. So some may no longer have their changes.
    pub async fn pending_paths(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<Vec<PathBuf>, LedgerError> {
        let chosen = self.choose(workspace, &Selection::default()).await?;
        Ok(self.steps(&chosen.parts).into_keys().collect())
    }

    /// The last turn that changed something.
    pub(super) async fn last_turn(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<Option<String>, LedgerError> {
        self.catch_up(workspace).await?;
        let log = self.log();
        let mut changes = log
            .changes
            .iter()
            .rev()
            .filter(|it| log.state(it.first) != State::Void);
        Ok(changes.find_map(|it| it.turn.clone()))
    }

    /// The files with changes to review, in order of path.
    pub async fn pending(
        self: &Arc<Self>,
        workspace: &Workspace,
        turn: Option<String>,
    ) -> Result<Vec<PendingFile>, LedgerError> {
        let chosen = self
            .choose(
                workspace,
                &Selection {
                    turn,
                    ..Selection::default()
                },
            )
            .await?;
        let files = self.steps(&chosen.parts);
        let committed = files.values().map(|steps| {
            let mut parts = steps.iter().flat_map(|it| &it.parts);
            parts.all(|it| chosen.committed.contains(it))
        });
        let committed: Vec<_> = committed.collect();
        let files = self.read_targets(workspace, files, PendingFile::of).await;
        let files = files
            .into_iter()
            .zip(committed)
            .filter_map(|(file, committed)| {
                file.map(|file| PendingFile {
                    name: workspace.name(&file.path),
                    committed,
                    ..file
                })
            });
        Ok(files.collect())
    }

    /// The pending changes as a unified diff, with paths from the top of the work tree.
    pub async fn patch(self: &Arc<Self>, workspace: &Workspace) -> Result<String, LedgerError> {
        let chosen = self.choose(workspace, &Selection::default()).await?;
        let (top, files) = (self.work_in(workspace), self.steps(&chosen.parts));
        let mut patch = String::new();
        for Target { path, layers, .. } in self.read_targets(workspace, files, |it| it).await {
            let name = path.strip_prefix(&top).unwrap_or(&path).to_string_lossy();
            patch += &match layers {
                Ok(layers) => patch_of(&name, &layers),
                Err(problem) => format!("{name}: changed, and cannot be restored: {problem}\n"),
            };
        }
        Ok(patch)
    }

    /// Keeps changes, and returns in how many files. Accepting all also clears a damaged ledger.
    pub async fn accept(
        self: &Arc<Self>,
        workspace: &Workspace,
        selection: &Selection,
    ) -> Result<usize, LedgerError> {
        let mut parts = match self.choose(workspace, selection).await {
            Err(LedgerError::Damaged(_))
                if selection.path.is_none() && selection.turn.is_none() =>
            {
                let mut log = self.log();
                let paths: HashSet<_> = log.pending().map(|(it, _)| it.path.clone()).collect();
                log.set_aside()?;
                return Ok(paths.len());
            }
            Err(LedgerError::Unfinished(_)) if selection.path.is_none() => {
                for folder in command::unfinished(&self.log().folder) {
                    std::fs::remove_dir_all(folder)?;
                }
                self.choose(workspace, selection).await?.parts
            }
            chosen => chosen?.parts,
        };
        if selection.turn.is_some() {
            parts.extend(self.overwritten_by(workspace, &parts).await?);
        }
        let files = self.steps(&parts).len();
        if files > 0 {
            self.log()
                .append(vec![Record::Accept(Vec::from_iter(parts))])?;
        }
        Ok(files)
    }

    /// The pending parts that could not be rejected once `kept` are accepted, and can be now.
    async fn overwritten_by(
        self: &Arc<Self>,
        workspace: &Workspace,
        kept: &HashSet<u64>,
    ) -> Result<HashSet<u64>, LedgerError> {
        let in_conflict = async |parts: HashSet<u64>| {
            let found = self.read_targets(workspace, self.steps(&parts), |target| {
                let regions = target.layers.iter().flat_map(|it| &it.shown().regions);
                Vec::from_iter(
                    regions
                        .filter(|it| it.conflict)
                        .flat_map(|it| it.parts.clone()),
                )
            });
            found.await.into_iter().flatten().collect::<HashSet<_>>()
        };
        let pending = self.choose(workspace, &Selection::default()).await?.parts;
        Ok(&in_conflict(&pending - kept).await - &in_conflict(pending).await)
    }

    /// Brings back to review what the latest accept settled, and returns the names of those files.
    pub async fn undo_accept(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<Vec<String>, LedgerError> {
        self.catch_up(workspace).await?;
        let mut log = self.log();
        log.check()?;
        let Some((_, parts)) = log.accepts.last() else {
            return Ok(Vec::new());
        };
        let files = steps(&log, &parts.iter().copied().collect());
        log.append(vec![Record::Unaccept])?;
        Ok(files.keys().map(|it| workspace.name(it)).collect())
    }
}

fn patch_of(name: &str, layers: &Layers) -> String {
    let mode = layers.mode.as_ref().map(|it| {
        format!(
            "{name}: mode changed from {:o} to {:o}\n",
            it.result, it.present
        )
    });
    let (mut patch, undone) = (mode.unwrap_or_default(), layers.shown());
    if undone.has_conflict() {
        patch += &format!("{name}: some changes conflict with later edits\n");
    }
    if undone.regions.is_empty() {
        patch
    } else if undone.is_binary() {
        patch + &format!("Binary files a/{name} and b/{name} differ\n")
    } else {
        patch + &merge::unified(name, undone.result.as_deref(), undone.present.as_deref())
    }
}

impl PendingFile {
    /// Returns `None` if the file does not have the changes. The name is left empty.
    fn of(
        Target {
            path,
            layers,
            steps,
        }: Target,
    ) -> Option<Self> {
        let mut file = Self {
            path,
            ..Self::default()
        };
        let layers = match layers {
            Ok(layers) if layers.is_unchanged() => return None,
            Ok(layers) => layers,
            Err(problem) => {
                if steps.first()?.change.is_deletion() {
                    file.kind = Kind::Deleted;
                } else if steps.last()?.change.is_creation() {
                    file.kind = Kind::Added;
                }
                file.problem = Some(problem);
                return Some(file);
            }
        };
        let undone = layers.shown();
        file.kind = match (&undone.result, &undone.present) {
            (None, Some(_)) => Kind::Added,
            (Some(_), None) => Kind::Deleted,
            _ => Kind::Modified,
        };
        file.conflict = undone.has_conflict();
        file.binary = undone.is_binary();
        for Region { hunk, .. } in undone.regions.iter().filter(|_| !file.binary) {
            file.added += hunk.new.len();
            file.removed += hunk.old.len();
        }
        Some(file)
    }
}
