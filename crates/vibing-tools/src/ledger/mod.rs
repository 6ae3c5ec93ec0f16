//! The record of what one chat or inline action changed, from which it can be taken back.
//!
//! Invariants:
//! - A change is in the ledger before it is made, and so is a reject. Whatever stops either
//!   halfway, both versions are still there.
//! - A reject removes the agent's lines and nothing else, or leaves the file alone.

mod command;
mod diff;
mod git;
mod log;
mod reject;
mod request;
mod review;
mod scan;
mod tree;

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::task::TaskTracker;
use vibing_core::digest::Digest;
use vibing_core::merge::{self, Content};

pub use diff::{FileDiff, HunkView, Row};
pub use reject::Outcome;
pub use request::Request;
pub use review::{Kind, PendingFile, Selection};

use crate::output::cap;
use crate::workspace::{Document, FileError, Workspace, blocking, disk, joined};
use log::{Blobs, Change, Log, Record, Side, State};

/// Held from checking a file to writing it, so that two chats cannot overwrite each other.
static WRITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// How long a ledger with nothing pending is kept, for rewinding.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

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
    #[error("cannot write to the ledger: {0}")]
    Store(#[from] io::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

pub struct Ledger {
    log: Mutex<Log>,
    blobs: Blobs,
    /// Work that must finish though its caller is cancelled.
    tasks: TaskTracker,
}

impl Ledger {
    /// Touches nothing until it is used, and creates nothing until there is a change. `id` must be
    /// fit for a file name.
    pub fn open(state_dir: &Path, id: &str) -> Self {
        let folder = state_dir.join("ledger").join(id);
        let tasks = TaskTracker::new();
        tasks.close();
        Self {
            log: Mutex::new(Log::at(folder.clone())),
            blobs: Blobs(folder),
            tasks,
        }
    }

    /// Removes the ledgers in which everything was settled long ago. Blocks.
    pub fn prune(state_dir: &Path) {
        let folders = fs::read_dir(state_dir.join("ledger")).into_iter().flatten();
        for folder in folders.flatten().map(|entry| entry.path()) {
            let mut log = Log::at(folder.clone());
            let written = fs::metadata(log.file()).and_then(|file| file.modified());
            if !written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                continue;
            }
            log.catch_up();
            if log.check().is_ok()
                && log.pending().next().is_none()
                && let Err(error) = fs::remove_dir_all(&folder)
            {
                tracing::warn!(?folder, %error, "a ledger was not pruned");
            }
        }
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        let mut log = self.log.lock();
        log.catch_up();
        log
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
                && seen.insert(&change.path)
        });
        changes.map(|change| change.path.clone()).collect()
    }

    /// What the model has not yet been told about rejects. It is given only once.
    pub fn take_note(&self) -> Option<String> {
        let mut log = self.log();
        let note = (!log.notes.is_empty()).then(|| log.notes.join("\n"))?;
        if let Err(error) = log.append(Record::Told) {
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
        let (ledger, workspace, turn) = (self.clone(), workspace.clone(), turn.to_owned());
        joined(self.tasks.spawn(async move {
            let _writing = writing;
            let change = ledger.change(&workspace, Some(turn), &document, content.as_deref());
            change.await.map(|()| document.unsaved().is_some())
        }))
        .await
    }

    /// Records a change that the editor has made to a buffer and not saved. Only such a change may
    /// come before its record: the undo tree has both versions, and the disk neither. Blocks.
    pub fn adopt(&self, turn: &str, path: &Path, before: &[u8], after: &[u8]) -> io::Result<()> {
        let disk = path.is_absolute().then(|| disk::read(path)).transpose()?;
        let draft = Draft {
            turn: Some(turn.into()),
            path: path.into(),
            before: Some(Some(before.into())),
            after: Some(Some(after.into())),
            unsaved_over: Some(disk.flatten().map(Digest::of).unwrap_or_default()),
            mode: None,
            folder: None,
        };
        self.record(draft).map(drop)
    }

    /// Records a change, then makes it.
    async fn change(
        self: &Arc<Self>,
        workspace: &Workspace,
        turn: Option<String>,
        document: &Document,
        content: Content<'_>,
    ) -> Result<(), LedgerError> {
        let unsaved = document.unsaved().is_some();
        // A buffer can be emptied, but not deleted.
        let content = content.or(unsaved.then_some(&[]));
        if content == document.content() {
            return Ok(());
        }
        let path = &document.path;
        let missing = |folder: &&Path| document.content().is_none() && !folder.exists();
        let draft = Draft {
            turn,
            path: path.clone(),
            before: Some(document.content().map(Arc::from)),
            after: Some(content.map(Arc::from)),
            unsaved_over: unsaved.then(|| disk_digest(document)),
            mode: fs::metadata(path).ok().map(|file| file.mode()),
            folder: path
                .ancestors()
                .skip(1)
                .take_while(missing)
                .last()
                .map(Into::into),
        };
        if !unsaved {
            command::announce(path, &draft.after);
        }
        let ledger = self.clone();
        let parts = blocking(move || ledger.record(draft)).await?;
        let stored = workspace.store(document, content).await;
        if stored.is_err() {
            let state = State::Void;
            self.log().append(Record::Settle { parts, state })?;
        }
        Ok(stored?)
    }

    /// Returns the change's parts.
    fn record(&self, draft: Draft) -> io::Result<Vec<u64>> {
        let keep = |known: &Known| match known {
            Some(content) => self.blobs.put(content.as_deref()),
            None => Ok(Side::Lost),
        };
        let (before, after) = (keep(&draft.before)?, keep(&draft.after)?);
        let sides = draft.before.zip(draft.after);
        let hunks = sides.map(|(old, new)| merge::parts(old.as_deref(), new.as_deref()));
        let mut log = self.log();
        let change = Change {
            first: log.next_part(),
            turn: draft.turn,
            path: draft.path,
            hunks: hunks.unwrap_or_default(),
            unsaved_over: draft.unsaved_over,
            mode: draft.mode.filter(|_| after == Side::Absent),
            folder: draft.folder,
            before,
            after,
        };
        let parts = change.parts().collect();
        log.append(Record::Change(change))?;
        Ok(parts)
    }
}

/// A file's content or absence, unless no copy of it could be made.
type Known = Option<Option<Arc<[u8]>>>;

/// A [`Change`] with its contents in hand.
#[derive(Clone)]
struct Draft {
    turn: Option<String>,
    path: PathBuf,
    before: Known,
    after: Known,
    unsaved_over: Option<Digest>,
    mode: Option<u32>,
    folder: Option<PathBuf>,
}

fn disk_digest(document: &Document) -> Digest {
    document.disk.as_ref().map(Digest::of).unwrap_or_default()
}
