//! The names of a folder's files, kept in memory so that a key never waits for a walk.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use memchr::memmem::Finder;
use parking_lot::Mutex;

/// Of a larger tree, the rest is reached by a path that starts with `./`.
const MOST_NAMES: usize = 500_000;
const MOST_FOLDERS: usize = 4;
/// An index is renewed in the background once it is older than this, and than ten walks.
const FRESH_FOR: Duration = Duration::from_secs(2);

/// For the folders that were asked about last.
#[derive(Default)]
pub struct Indexes(Mutex<Vec<(PathBuf, Arc<Slot>)>>);

#[derive(Default)]
struct Slot {
    index: OnceLock<Mutex<Arc<Index>>>,
    renewing: AtomicBool,
}

impl Indexes {
    /// Blocks only the first time.
    pub fn of(&self, folder: &Path) -> Arc<Index> {
        let slot = {
            let mut slots = self.0.lock();
            let known = slots.iter().position(|(it, _)| it == folder);
            let (folder, slot) =
                known.map_or_else(|| (folder.into(), Arc::default()), |at| slots.remove(at));
            slots.insert(0, (folder, Arc::clone(&slot)));
            slots.truncate(MOST_FOLDERS);
            slot
        };
        let first = || Mutex::new(Arc::new(Index::walk(folder)));
        let index = slot.index.get_or_init(first).lock().clone();
        if Instant::now() > index.fresh_until && !slot.renewing.swap(true, Relaxed) {
            let folder = folder.to_owned();
            std::thread::spawn(move || {
                let new = Arc::new(Index::walk(&folder));
                slot.index.get().inspect(|index| *index.lock() = new);
                slot.renewing.store(false, Relaxed);
            });
        }
        index
    }
}

pub struct Index {
    /// Relative paths, one after another. A folder's ends with a slash.
    names: String,
    lowered: Vec<u8>,
    entries: Vec<Entry>,
    fresh_until: Instant,
}

struct Entry {
    range: Range<usize>,
    /// Where the last part starts in the path.
    base: usize,
    /// The bytes that the path holds, for ruling most paths out in one step.
    letters: u64,
}

fn letters(text: &[u8]) -> u64 {
    text.iter().fold(0, |set, byte| set | 1 << (byte % 64))
}

impl Index {
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let names = self.entries.iter().map(|it| &self.names[it.range.clone()]);
        names.filter(|it| !it.ends_with('/'))
    }

    /// What git ignores is left out.
    pub fn walk(folder: &Path) -> Self {
        let began = Instant::now();
        let walk = vibing_tools::files::walker(folder, folder);
        let (mut names, mut entries) = (String::new(), Vec::new());
        for entry in walk.build().flatten().skip(1).take(MOST_NAMES) {
            let name = entry
                .path()
                .strip_prefix(folder)
                .ok()
                .and_then(Path::to_str);
            let Some(name) = name.filter(|it| !it.contains(char::is_control)) else {
                continue;
            };
            let start = names.len();
            names.push_str(name);
            if entry.file_type().is_some_and(|it| it.is_dir()) {
                names.push('/');
            }
            entries.push(Entry {
                range: start..names.len(),
                base: name.len() - entry.file_name().len(),
                letters: letters(names[start..].to_ascii_lowercase().as_bytes()),
            });
        }
        Self {
            lowered: names.to_ascii_lowercase().into(),
            fresh_until: Instant::now() + FRESH_FOR.max(10 * began.elapsed()),
            names,
            entries,
        }
    }

    /// The best paths that hold the letters of `query` in order: those that start with it or whose
    /// last part does, then those that hold it whole, and among equals the shorter.
    pub fn find(&self, query: &str, only_folders: bool, count: usize) -> Vec<&str> {
        let query = query.to_ascii_lowercase().into_bytes();
        let (wanted, whole) = (letters(&query), Finder::new(&query));
        let mut best = BinaryHeap::new();
        for (number, entry) in self.entries.iter().enumerate() {
            let path = &self.lowered[entry.range.clone()];
            if entry.letters & wanted != wanted || only_folders && !path.ends_with(b"/") {
                continue;
            }
            let worst = best.peek().copied().filter(|_| best.len() == count);
            let may_enter = |rank: u8| worst.is_none_or(|it| (rank, path.len(), number) < it);
            let rank = if path.starts_with(&query) || path[entry.base..].starts_with(&query) {
                0
            } else if may_enter(1) && whole.find(path).is_some() {
                1
            } else if may_enter(2) && is_scattered_in(&query, path) {
                2
            } else {
                continue;
            };
            if may_enter(rank) {
                best.push((rank, path.len(), number));
            }
            if best.len() > count {
                best.pop();
            }
        }
        let best = best.into_sorted_vec().into_iter();
        best.map(|(.., number)| &self.names[self.entries[number].range.clone()])
            .collect()
    }
}

fn is_scattered_in(query: &[u8], path: &[u8]) -> bool {
    let mut rest = path.iter();
    query.iter().all(|wanted| rest.any(|it| it == wanted))
}
