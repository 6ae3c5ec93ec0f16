//! What a tool call runs in.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use vibing_core::digest::Digest;
use vibing_core::secrets::Scanner;

use crate::gate::Gate;
use crate::ledger::Ledger;
use crate::secrets;
use crate::shell::Shell;
use crate::workspace::{Workspace, blocking};

/// One for each turn.
#[derive(Clone)]
pub struct Context {
    pub workspace: Arc<Workspace>,
    pub gate: Arc<Gate>,
    pub ledger: Arc<Ledger>,
    pub reads: Reads,
    pub shell: Arc<Shell>,
    /// The id that the ledger files this turn's changes under.
    pub turn: String,
    /// Takes a running tool's output as it comes.
    pub output: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Context {
    /// The scanner for what a program has printed. `mentions` is its command, or else its output.
    pub(crate) async fn output_scanner(&self, mentions: &str) -> Scanner {
        let (workspace, mentions) = (self.workspace.clone(), mentions.to_owned());
        blocking(move || secrets::scanner(workspace.root(), workspace.environment(), &mentions))
            .await
    }
}

/// The digest of what was last seen, by canonical path.
pub type ReadEntries = BTreeMap<String, Digest>;

/// What one conversation has seen of files, by reading or by writing them. Clones share it.
#[derive(Clone, Default)]
pub struct Reads(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    all: ReadEntries,
    new: ReadEntries,
}

impl Reads {
    pub fn note(&self, path: &Path, content: &[u8]) {
        self.note_digest(path, Digest::of(content));
    }

    pub fn note_digest(&self, path: &Path, digest: Digest) {
        let path = path.to_string_lossy().into_owned();
        let mut seen = self.0.lock();
        if seen.all.insert(path.clone(), digest.clone()).as_ref() != Some(&digest) {
            seen.new.insert(path, digest);
        }
    }

    pub fn digest(&self, path: &Path) -> Option<Digest> {
        self.0.lock().all.get(&*path.to_string_lossy()).cloned()
    }

    /// Whether the file was last seen with other content than the disk has. If so it counts as unread.
    pub fn forget_if_unsaved(&self, path: &Path) -> bool {
        let is_saved = |seen| std::fs::read(path).is_ok_and(|it| Digest::of(it) == seen);
        let was_unsaved = self
            .digest(path)
            .is_some_and(|seen| seen != Digest::default() && !is_saved(seen));
        if was_unsaved {
            let (path, seen) = (path.to_string_lossy().into_owned(), &mut *self.0.lock());
            seen.all.insert(path.clone(), Digest::default());
            seen.new.insert(path, Digest::default());
        }
        was_unsaved
    }

    /// What was noted since the last call, to be stored.
    pub fn take_new(&self) -> ReadEntries {
        std::mem::take(&mut self.0.lock().new)
    }

    /// Takes stored entries back, over any for the same paths.
    pub fn restore(&self, entries: ReadEntries) {
        self.0.lock().all.extend(entries);
    }
}
