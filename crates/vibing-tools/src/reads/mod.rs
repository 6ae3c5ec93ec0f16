//! What the model has seen of files, and what has changed in them since.
//!
//! Two things are kept apart. A *read* lets the model replace a whole file, for as long as the file
//! keeps that content; its digest is stored with the chat. A file is *followed* once the model has seen
//! any of it: its text is held in memory, so that the model can be told of changes.

mod followed;
mod news;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use vibing_core::digest::Digest;
use vibing_core::merge::{Content, Correction};

pub use news::news;

use crate::ledger::Stamp;
use crate::registry::Context;
use crate::workspace::blocking;
use followed::{Followed, Update};

/// In bytes. Beyond this, the files that were seen longest ago keep only their digest.
const MOST_HELD: usize = 8 << 20;

/// The digest of what was last read, by canonical path.
pub type ReadEntries = BTreeMap<String, Digest>;

/// One for each conversation or subagent. Clones share it.
#[derive(Clone, Default)]
pub struct Reads(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    all: ReadEntries,
    new: ReadEntries,
    followed: BTreeMap<PathBuf, Followed>,
    untold: Vec<(PathBuf, Update)>,
    /// The long files that have been asked for whole.
    overviewed: HashSet<PathBuf>,
}

impl Reads {
    pub fn note_digest(&self, path: &Path, digest: Digest) {
        let path = path.to_string_lossy().into_owned();
        let mut state = self.0.lock();
        if state.all.insert(path.clone(), digest.clone()).as_ref() != Some(&digest) {
            state.new.insert(path, digest);
        }
    }

    pub fn digest(&self, path: &Path) -> Option<Digest> {
        self.0.lock().all.get(&*path.to_string_lossy()).cloned()
    }

    pub fn followed(&self) -> Vec<PathBuf> {
        self.0.lock().followed.keys().cloned().collect()
    }

    /// True only the first time for each file.
    pub(crate) fn is_first_overview(&self, path: &Path) -> bool {
        self.0.lock().overviewed.insert(path.into())
    }

    /// Whether the file was last seen with other content than the disk has. If so it counts as unread.
    pub fn forget_if_unsaved(&self, path: &Path) -> bool {
        let is_saved = |seen| std::fs::read(path).is_ok_and(|it| Digest::of(it) == seen);
        let followed = self.0.lock().followed.get(path).and_then(Followed::digest);
        let was_unsaved = (followed.or(self.digest(path)))
            .is_some_and(|seen| seen != Digest::default() && !is_saved(seen));
        if was_unsaved {
            self.note_digest(path, Digest::default());
            self.0.lock().followed.remove(path);
        }
        was_unsaved
    }

    /// What was noted since the last call, to be stored.
    pub fn take_new(&self) -> ReadEntries {
        std::mem::take(&mut self.0.lock().new)
    }

    /// Takes stored entries back, over any for the same paths.
    pub fn restore(&self, entries: ReadEntries) {
        let state = &mut *self.0.lock();
        for (path, digest) in entries {
            if path.starts_with('/') && digest != Digest::default() {
                state
                    .followed
                    .entry(path.clone().into())
                    .or_insert_with(|| Followed::restored(digest.clone()));
            }
            state.all.insert(path, digest);
        }
    }

    /// Compares a followed file with what it holds `now`. Blocks.
    fn catch_up(&self, context: &Context, path: &Path, now: Content, stamp: Option<Stamp>) {
        let state = &mut *self.0.lock();
        if let Some(followed) = state.followed.get_mut(path) {
            let update = followed.catch_up(context, path, now);
            followed.stamp = stamp;
            state.untold.extend(update.map(|it| (path.into(), it)));
        }
    }
}

impl Context {
    /// The model has read `content`, and so may replace the file.
    pub fn note_read(&self, path: &Path, content: &[u8]) {
        self.glimpse(path, content);
        self.reads.note_digest(path, Digest::of(content));
    }

    /// The model has seen a part of `content`. That does not let it replace the file.
    pub(crate) fn glimpse(&self, path: &Path, content: &[u8]) {
        self.reads.catch_up(self, path, Some(content), None);
        self.follow(path, content);
        self.checks.warm(self, path, content);
    }

    /// The model has changed a file. If it had read the old content, it has read the new.
    pub(crate) fn note_written(&self, path: &Path, before: Content, after: Content) {
        if before.is_none_or(|it| self.reads.digest(path) == Some(Digest::of(it))) {
            self.reads
                .note_digest(path, after.map(Digest::of).unwrap_or_default());
        }
        match after {
            Some(after) => self.follow(path, after),
            None => drop(self.reads.0.lock().followed.remove(path)),
        }
    }

    fn follow(&self, path: &Path, content: &[u8]) {
        if !path.is_absolute() {
            return;
        }
        let is_unsaved = self
            .workspace
            .editor()
            .is_some_and(|it| it.modified().contains_key(path));
        let stamp = followed::settled_stamp(path).filter(|_| !is_unsaved);
        let position = self.ledger.position();
        let files = &mut self.reads.0.lock().followed;
        let followed = files.entry(path.into()).or_default();
        followed.set(Some(content), position);
        followed.stamp = stamp;
        while files.values().map(Followed::size).sum::<usize>() > MOST_HELD
            && let Some(oldest) = files
                .values_mut()
                .filter(|it| it.size() > 0)
                .min_by_key(|it| it.seen_at)
        {
            oldest.drop_text();
        }
    }

    /// Says why the user should be asked, if going from `before` to `after` would undo a change of
    /// theirs or bring back one that they rejected. `before` must be what the file holds now.
    pub(crate) async fn caution(
        &self,
        path: &Path,
        before: Content<'_>,
        after: Content<'_>,
    ) -> Option<String> {
        let (context, path) = (self.clone(), path.to_owned());
        let [before, after] = [before, after].map(|it| it.map(<[u8]>::to_vec));
        blocking(move || {
            context
                .reads
                .catch_up(&context, &path, before.as_deref(), None);
            let corrections = context
                .reads
                .0
                .lock()
                .followed
                .get(&path)
                .map(|it| it.corrections.clone());
            let (corrections, rejected) = (
                corrections.unwrap_or_default(),
                context.ledger.rejected(&path),
            );
            if corrections.is_empty() && rejected.is_empty() {
                return None;
            }
            let edits = Correction::between(
                &path,
                &before.unwrap_or_default(),
                &after.unwrap_or_default(),
            );
            let line = |changes: &[Correction]| {
                Some(
                    edits
                        .iter()
                        .find(|edit| changes.iter().any(|it| it.is_undone_by(edit)))?
                        .line,
                )
            };
            let (what, line) = match line(&rejected) {
                Some(line) => ("brings back a change that was rejected", line),
                None => (
                    "undoes a change that the agent did not make",
                    line(&corrections)?,
                ),
            };
            Some(format!(
                "This {what}, at {}:{line}.",
                context.workspace.name(&path)
            ))
        })
        .await
    }
}
