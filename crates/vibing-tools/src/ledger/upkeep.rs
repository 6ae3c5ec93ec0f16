//! Looking through all ledgers: for the one that changed last, and for those that can be removed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::log::{self, Log};
use super::record::Root;
use super::{command, snapshot};
use crate::private;
use crate::project::Project;

/// How long a ledger with nothing pending is kept, for rewinding.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// Names the work tree of the agent's latest change, and is as old as that change.
const LAST_CHANGE: &str = "last-change";

pub(super) fn folder(state: &Path, id: &str) -> PathBuf {
    state.join("ledger").join(id)
}

pub(super) fn note_change(ledger: &Path, root: &Root) {
    let note = |file: fs::File| {
        file.set_len(0)?;
        serde_json::to_writer(&file, root)?;
        // The time that the system gives a file is too coarse to order two changes.
        file.set_modified(SystemTime::now())
    };
    if let Err(error) = private::open(&ledger.join(LAST_CHANGE)).and_then(note) {
        tracing::warn!(%error, "the time of a change was not noted");
    }
}

/// The id and the work tree of the ledger with the latest change, among those that were last used
/// in the work tree of `folder` and those that are `also` named. Blocks.
pub fn latest(state: &Path, folder: &Path, also: &[String]) -> Option<(String, PathBuf)> {
    command::hand_over_abandoned(state);
    let here = Root::at(&Project::of(folder).work_tree);
    let ledgers = private::children(&state.join("ledger")).into_iter();
    let times = ledgers.filter_map(|it| Some((modified(&it.join(LAST_CHANGE))?, it)));
    let mut ledgers: Vec<_> = times.collect();
    ledgers.sort();
    ledgers.into_iter().rev().find_map(|(_, ledger)| {
        let id = ledger.file_name()?.to_str()?.to_owned();
        let root: Root = serde_json::from_slice(&fs::read(ledger.join(LAST_CHANGE)).ok()?).ok()?;
        let was_renamed = root.is_same_folder(&here) && !root.path.exists();
        if root.path == here.path || was_renamed {
            Some((id, folder.into()))
        } else {
            also.contains(&id).then_some((id, root.path))
        }
    })
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|it| it.modified()).ok()
}

/// Clears up after servers that were killed. Removes the ledgers in which everything was settled
/// long ago, and those for which `is_orphan` holds, given their id and their age. Blocks.
pub fn prune(state: &Path, is_orphan: impl Fn(&str, Duration) -> bool) {
    command::hand_over_abandoned(state);
    let is_spent = |folder: &PathBuf| {
        let written = modified(&folder.join(log::FILE)).or_else(|| modified(folder));
        let age = written.and_then(|it| it.elapsed().ok()).unwrap_or_default();
        let is_settled = || {
            let mut log = Log::at(folder.clone());
            log.catch_up();
            log.check().is_ok()
                && log.pending().next().is_none()
                && command::unfinished(folder).is_empty()
        };
        let id = folder.file_name().unwrap_or_default().to_string_lossy();
        age > KEPT_FOR && (is_orphan(&id, age) || is_settled())
    };
    let ledgers = private::children(&state.join("ledger")).into_iter();
    let snapshots = private::abandoned(&state.join("snapshots"));
    for folder in snapshots.into_iter().chain(ledgers.filter(is_spent)) {
        if let Err(error) = fs::remove_dir_all(&folder) {
            tracing::warn!(?folder, %error, "cannot remove a folder that is no longer needed");
        }
    }
}

/// Removes the copies of work trees that this process has made. Call it before the process ends.
pub fn remove_snapshots() {
    snapshot::remove_all();
}
