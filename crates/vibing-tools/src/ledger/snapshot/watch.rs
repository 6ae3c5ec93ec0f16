//! Learning from the system which files have changed, so that the others need not be looked at.
//!
//! This is used only on Linux, where events arrive in order. Once the event for a marker file has
//! arrived, so have those for everything that happened before the marker was written.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{
    Config, ErrorKind, Event, EventKindMask, PathOp, RecommendedWatcher, RecursiveMode, Watcher,
};
use parking_lot::{Condvar, Mutex};

const MARKER_TIMEOUT: Duration = Duration::from_millis(200);
/// Past this many changed paths, a full scan is no slower.
const MOST_PATHS: usize = 50_000;

/// The `statfs` numbers of the file systems that report every change: ext4, XFS, Btrfs, tmpfs,
/// F2FS, ZFS, bcachefs and OverlayFS.
const LOCAL: [u32; 8] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0x0102_1994,
    0xF2F5_2010,
    0x2FC1_2FC1,
    0xCA45_1A4E,
    0x794C_7630,
];

pub struct Watch {
    watcher: RecommendedWatcher,
    seen: Arc<(Mutex<Seen>, Condvar)>,
    markers: PathBuf,
    marker_count: u64,
}

#[derive(Default)]
struct Seen {
    paths: HashSet<PathBuf>,
    /// Whether a change may be missing from `paths`.
    is_incomplete: bool,
    marker: PathBuf,
}

/// The tree cannot be watched, now or later.
pub struct Unwatchable;

impl Watch {
    /// `markers` is a folder of our own.
    pub fn start(markers: &Path) -> Result<Self, Unwatchable> {
        if !cfg!(target_os = "linux") {
            return Err(Unwatchable);
        }
        let seen = Arc::new((Mutex::new(Seen::default()), Condvar::new()));
        let (shared, own) = (seen.clone(), markers.to_owned());
        let on_event = move |event: notify::Result<Event>| {
            let mut seen = shared.0.lock();
            let Some(event) = event.ok().filter(|it| !it.need_rescan()) else {
                seen.is_incomplete = true;
                return;
            };
            for path in event.paths {
                if !path.starts_with(&own) {
                    seen.is_incomplete |= seen.paths.len() >= MOST_PATHS;
                    if !seen.is_incomplete {
                        seen.paths.insert(path);
                    }
                } else if event.kind.is_create() {
                    seen.marker = path;
                    shared.1.notify_all();
                }
            }
        };
        // A file that is written through a memory map reports only that it was closed.
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = Config::default().with_event_kinds(kinds);
        let mut watcher = RecommendedWatcher::new(on_event, config).or(Err(Unwatchable))?;
        (watcher.watch(markers, RecursiveMode::NonRecursive)).or(Err(Unwatchable))?;
        Ok(Self {
            watcher,
            seen,
            markers: markers.into(),
            marker_count: 0,
        })
    }

    /// Call this before the folders are listed.
    pub fn add(&mut self, folders: &[&Path]) -> Result<(), Unwatchable> {
        let is_remote = |folder: &&Path| {
            rustix::fs::statfs(*folder).is_ok_and(|it| !LOCAL.contains(&(it.f_type as u32)))
        };
        if folders.iter().any(is_remote) {
            return Err(Unwatchable);
        }
        let operations = folders.iter().map(PathOp::watch_non_recursive);
        match self.watcher.update_paths(operations.collect()) {
            Err(error) if matches!(error.source.kind, ErrorKind::PathNotFound) => {
                self.seen.0.lock().is_incomplete = true;
                Ok(())
            }
            result => result.or(Err(Unwatchable)),
        }
    }

    /// Call this when a folder has gone or may have been replaced.
    pub fn remove(&mut self, folder: &Path) {
        // The system has removed the watch of a deleted folder already.
        self.watcher.unwatch(folder).ok();
    }

    /// The paths that have changed since the last call, or `None` if that is not known.
    pub fn take_changes(&mut self) -> Option<HashSet<PathBuf>> {
        let marker = self.write_marker().ok()?;
        let (seen, arrival) = &*self.seen;
        let mut seen = seen.lock();
        let is_awaited = |seen: &mut Seen| seen.marker != marker;
        let waited = arrival.wait_while_for(&mut seen, is_awaited, MARKER_TIMEOUT);
        (!waited.timed_out() && !seen.is_incomplete).then(|| std::mem::take(&mut seen.paths))
    }

    fn write_marker(&mut self) -> io::Result<PathBuf> {
        self.marker_count += 1;
        let marker = self.markers.join(format!("marker-{}", self.marker_count));
        std::fs::File::create(&marker)?;
        std::fs::remove_file(&marker)?;
        Ok(marker)
    }
}
