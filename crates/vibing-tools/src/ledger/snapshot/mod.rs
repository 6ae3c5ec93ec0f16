//! A copy of a work tree that is cheap enough to update before and after every command.
//!
//! Files that git holds are not copied. After the first scan, only the files that the system
//! reports as changed are looked at. Everything is scanned whenever those reports cannot be trusted.

pub mod entry;
mod index;
mod list;
pub(super) mod rules;
pub mod store;
mod tree;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vibing_core::environment::Environment;

use crate::git::Reader;
use crate::workspace::resolve;
use entry::Difference;
use index::Index;
use store::Store;
pub use tree::{MOST_FILES, Tree};

/// How long the snapshot of a work tree is kept after its last command.
const KEPT_FOR: Duration = Duration::from_secs(3600);

type Shared = Arc<Mutex<Snapshot>>;

/// By state folder and work tree.
static SNAPSHOTS: Mutex<BTreeMap<(PathBuf, PathBuf), (Instant, Shared)>> =
    Mutex::new(BTreeMap::new());

/// The snapshot of the work tree at `root`. It is empty until a command begins.
pub fn of(state: &Path, root: &Path) -> Shared {
    let mut snapshots = SNAPSHOTS.lock();
    snapshots.retain(|(state, _), (used, it)| {
        Arc::strong_count(it) > 1 || used.elapsed() < KEPT_FOR && state.exists()
    });
    let entry = snapshots.entry((state.into(), root.into()));
    let (used, snapshot) = entry.or_insert_with(|| (Instant::now(), Shared::default()));
    *used = Instant::now();
    snapshot.clone()
}

/// Removes the copies that this process has made.
pub fn remove_all() {
    SNAPSHOTS.lock().clear();
}

pub fn scan(state: &Path, root: &Path, environment: &Environment) -> io::Result<Tree> {
    let index = git_for(root, environment).and_then(|git| Index::read(root, &git).ok());
    let store = Store::create(state)?;
    Ok(Tree::new(root, &resolve(state), store, index.as_ref()))
}

pub fn git_for(root: &Path, environment: &Environment) -> Option<Reader> {
    let is_repository = root.join(".git").exists();
    is_repository.then(|| Reader::open(root, environment).ok())?
}

#[derive(Default)]
pub struct Snapshot {
    tree: Option<Tree>,
    is_too_large: bool,
    /// The ids of the commands that are running.
    running: Vec<u64>,
    /// What has changed, each with the commands that were running at the time.
    unclaimed: Vec<(Vec<u64>, Vec<Difference>)>,
}

impl Snapshot {
    /// Brings the snapshot up to date for a command that is about to run. Returns `None` if the work
    /// tree has more than [`MOST_FILES`].
    pub fn begin(
        &mut self,
        command: u64,
        scan: impl FnOnce() -> io::Result<Tree>,
    ) -> io::Result<Option<&mut Tree>> {
        self.refresh(scan)?;
        if self.tree.is_some() {
            self.running.push(command);
        }
        Ok(self.tree.as_mut())
    }

    /// The tree as of now, or as of the start of the last command that is still running.
    pub fn current(
        &mut self,
        scan: impl FnOnce() -> io::Result<Tree>,
    ) -> io::Result<Option<&Tree>> {
        if self.running.is_empty() {
            self.refresh(scan)?;
        }
        Ok(self.tree.as_ref())
    }

    fn refresh(&mut self, scan: impl FnOnce() -> io::Result<Tree>) -> io::Result<()> {
        self.update();
        if self.running.is_empty() {
            (self.tree).take_if(|it| {
                it.has_new_rules || it.store.is_wasteful() || !it.store.folder().exists()
            });
        }
        if self.tree.is_none() && !self.is_too_large {
            self.tree = Some(scan()?);
        }
        self.is_too_large |= (self.tree.take_if(|it| it.file_count > MOST_FILES)).is_some();
        Ok(())
    }

    /// Returns what changed while the command ran, oldest first. If two commands ran at the time, a
    /// change goes to the first that ends.
    pub fn end(&mut self, command: u64) -> Option<(&Tree, Vec<Difference>)> {
        self.update();
        self.running.retain(|it| *it != command);
        let own = self.unclaimed.extract_if(.., |it| it.0.contains(&command));
        let own = own.flat_map(|(_, differences)| differences).collect();
        Some((self.tree.as_ref()?, own))
    }

    pub fn overlook(&mut self, path: &Path) {
        self.update();
        for (_, differences) in &mut self.unclaimed {
            differences.retain(|it| !it.path.starts_with(path));
        }
    }

    fn update(&mut self) {
        let differences = self.tree.as_mut().map(Tree::update).unwrap_or_default();
        if !self.running.is_empty() && !differences.is_empty() {
            self.unclaimed.push((self.running.clone(), differences));
        }
    }
}
