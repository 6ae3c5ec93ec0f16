//! The record of what one chat or inline action changed, from which it can be taken back.
//!
//! Invariants:
//! - The old content is on disk before a change is made, by an edit, a command or a reject. Whatever
//!   stops one halfway, both versions are still there.
//! - A reject removes the agent's lines and nothing else, or leaves the file alone.
//! - A reject never deletes a file that may be the last copy of something.

mod command;
mod commit;
mod commits;
mod contents;
mod diff;
mod draft;
mod head;
mod layers;
mod log;
mod pass;
mod plan;
mod recall;
mod record;
mod reject;
mod request;
mod restore;
mod review;
mod snapshot;
mod upkeep;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio_util::task::TaskTracker;

pub use command::announce;
pub(crate) use command::{Uncovered, Unfinished, is_rebuilt};
pub use commit::CommitPlan;
pub use diff::{FileDiff, HunkView, Row};
pub use reject::Outcome;
pub use request::Request;
pub use review::{Kind, PendingFile, Selection};
pub(crate) use snapshot::entry::Stamp;
pub use upkeep::{latest, prune, remove_snapshots};

use crate::output::cap;
use crate::project::Project;
use crate::workspace::{Document, FileError, Workspace, blocking, disk, joined};
use draft::{Draft, Node};
use head::Repositories;
use log::Log;
use record::{Change, Record, Root, State};

/// Held from checking a file to writing it, so that two chats cannot overwrite each other.
static WRITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// In bytes.
const NOTE_LIMIT: usize = 8000;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(
        "the ledger {0} is damaged, so none of its changes can be restored; :VibingAccept keeps \
         the files as they are and starts a new one"
    )]
    Damaged(PathBuf),
    #[error("the ledger {0} is from a newer vibing.nvim; update to review its changes")]
    Newer(PathBuf),
    #[error(
        "a command's changes cannot be recorded: {0}; try again once that is fixed, or keep them \
         with :VibingAccept"
    )]
    Unfinished(io::Error),
    #[error("cannot write to the ledger: {0}")]
    Store(#[from] io::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("Nothing was committed: {0}")]
    Commit(String),
}

pub struct Ledger {
    state: PathBuf,
    id: String,
    log: Mutex<Log>,
    /// What the user has yet to hear about commands that cannot be undone.
    warnings: Mutex<Vec<String>>,
    /// Work that must finish though its caller is cancelled.
    tasks: TaskTracker,
}

impl Ledger {
    /// Touches nothing until it is used, and creates nothing until there is a change. `id` must be
    /// fit for a file name.
    pub fn open(state: &Path, id: &str) -> Self {
        let tasks = TaskTracker::new();
        tasks.close();
        Self {
            state: state.into(),
            id: id.into(),
            log: Mutex::new(Log::at(upkeep::folder(state, id))),
            warnings: Mutex::default(),
            tasks,
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        let mut log = self.log.lock();
        log.catch_up();
        log
    }

    /// Says which work tree the ledger's paths count from, and returns its top.
    fn work_in(&self, workspace: &Workspace) -> PathBuf {
        let top = Project::of(workspace.root()).work_tree;
        self.log.lock().set_root(Root::at(&top));
        top
    }

    /// Waits until everything that has happened is in the log.
    async fn catch_up(self: &Arc<Self>, workspace: &Workspace) -> Result<(), LedgerError> {
        self.idle().await;
        let (ledger, workspace) = (self.clone(), workspace.clone());
        let recovered = blocking(move || ledger.recover(&workspace)).await;
        recovered.map_err(LedgerError::Unfinished)
    }

    /// Adds to what the user is told when the running call ends.
    pub(crate) fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        self.warnings.lock().extend(warnings);
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// Whether it has ever held a change.
    pub fn exists(&self) -> bool {
        self.log.lock().file().exists()
    }

    /// Waits for the writes and scans that a cancelled call left running.
    pub async fn idle(&self) {
        self.tasks.wait().await;
    }

    /// The files that a turn changed, in the order that it first did.
    pub fn changed_in(&self, turn: &str) -> Vec<PathBuf> {
        let log = self.log();
        let mut seen = HashSet::new();
        let changes = log.changes.iter().filter(|change| {
            change.turn.as_deref() == Some(turn)
                && log.state(change.first) != State::Void
                && change.kept_in.is_none()
                && seen.insert(&change.path)
        });
        changes.map(|change| change.path.clone()).collect()
    }

    /// As [`Self::changed_in`], without build output: ignored files that commands have created, if
    /// there are so many that they would bury the rest.
    pub fn notable_in(&self, turn: &str, workspace: &Workspace) -> Vec<PathBuf> {
        const FEW: usize = 3;
        let mut files = self.changed_in(turn);
        let log = self.log();
        let own = log
            .changes
            .iter()
            .filter(|it| it.turn.as_deref() == Some(turn));
        let created = own.filter(|it| it.command.is_some() && it.is_creation());
        let mut output: HashSet<_> = created.map(|it| it.path.clone()).collect();
        drop(log);
        if let Some(top) = crate::git::work_tree(workspace.root()).filter(|_| output.len() > FEW) {
            let mut rules = snapshot::rules::Rules::new(top);
            output.retain(|it| rules.ignore_file(top, it));
            files.retain(|it| output.len() <= FEW || !output.contains(it));
        }
        files
    }

    /// The files whose last edit went to an unsaved buffer, and that have not been saved since.
    pub(crate) fn unsaved_edits(&self) -> Vec<PathBuf> {
        let log = self.log();
        let is_standing =
            |it: &Change| matches!(log.state(it.first), State::Pending | State::Accepted);
        let edits = log
            .changes
            .iter()
            .filter(|it| it.turn.is_some() && it.path.is_absolute());
        let edits = edits.filter_map(|it| {
            Some((
                &it.path,
                it.unsaved_over.as_ref().filter(|_| is_standing(it))?,
            ))
        });
        let on_disk = |path| draft::digest_of(disk::read(path).ok().flatten().as_deref());
        let edits: BTreeMap<_, _> = edits.collect();
        let unsaved = edits
            .into_iter()
            .filter(|(path, over)| on_disk(path) == **over);
        unsaved.map(|(path, _)| path.clone()).collect()
    }

    /// What the model has not yet been told about rejects. It is given only once.
    pub fn take_note(&self) -> Option<String> {
        let mut log = self.log();
        let note = (!log.notes.is_empty()).then(|| log.notes.join("\n"))?;
        if let Err(error) = log.append(vec![Record::Told]) {
            tracing::warn!(%error, "a note will be repeated");
        }
        Some(cap(note, NOTE_LIMIT))
    }

    /// Makes and records the agent's change to a document, if that is still as `seen`. `None`
    /// deletes it. Returns whether the change is only in an unsaved buffer.
    pub async fn write(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        turn: &str,
        seen: &Document,
        content: Option<Vec<u8>>,
    ) -> Result<bool, LedgerError> {
        let writing = WRITING.lock().await;
        let document = workspace.load(&seen.path).await?;
        if document.content() != seen.content() {
            return Err(FileError::Stale(workspace.name(&seen.path)).into());
        }
        let is_unsaved = document.unsaved().is_some();
        // A buffer can be emptied, but not deleted.
        let content = content.or(is_unsaved.then(Vec::new));
        if content.as_deref() == document.content() {
            return Ok(is_unsaved);
        }
        let draft = Draft::of_document(&document, content.as_deref());
        let (ledger, workspace, turn) = (self.clone(), workspace.clone(), turn.to_owned());
        joined(self.tasks.spawn(async move {
            let _writing = writing;
            let recording = (ledger.clone(), workspace.clone());
            let parts = blocking(move || recording.0.record(&recording.1, &turn, draft)).await?;
            let stored = workspace.store(&document, content.as_deref()).await;
            if stored.is_err() {
                let state = State::Void;
                ledger.log().append(vec![Record::Settle { parts, state }])?;
            }
            Ok(stored.map(|()| is_unsaved)?)
        }))
        .await
    }

    /// Records a change that the editor has made to a buffer and not saved. Only such a change may
    /// come before its record: the undo tree has both versions, and the disk neither. Blocks.
    pub fn adopt(
        &self,
        workspace: &Workspace,
        turn: &str,
        path: &Path,
        before: &[u8],
        after: &[u8],
    ) -> io::Result<()> {
        let disk = path.is_absolute().then(|| disk::read(path)).transpose()?;
        let disk = disk.flatten();
        let mut draft = Draft::new(path, Node::of(Some(before)), Node::of(Some(after)));
        // A buffer that was made equal to its file, as by `:edit!`, has no change waiting for a save.
        if disk.as_deref() != Some(after) {
            draft.change.unsaved_over = Some(draft::digest_of(disk.as_deref()));
        }
        self.record(workspace, turn, draft).map(drop)
    }

    /// Returns the change's parts. Blocks.
    fn record(&self, workspace: &Workspace, turn: &str, mut draft: Draft) -> io::Result<Vec<u64>> {
        self.work_in(workspace);
        draft.change.turn = Some(turn.into());
        draft.change.base = Repositories::new(workspace.environment()).base(&draft.change.path);
        let parts = draft::record(&mut self.log(), vec![draft], |_| Vec::new())?;
        Ok(parts.into_iter().flatten().collect())
    }
}
