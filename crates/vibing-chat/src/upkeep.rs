//! Removing what is stored for chats that are long gone.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use vibing_tools::ledger;

use crate::{identity, trash};

/// A chat whose file is not where it last was may only have been moved, or be on a disk that is not
/// mounted. So its records stay for this long after they were last written.
const KEPT_FOR: Duration = Duration::from_secs(180 * 24 * 3600);

/// Blocks.
pub fn prune(state: &Path) {
    trash::expire(state);
    let deleted = trash::list(state).into_iter();
    let deleted: BTreeSet<_> = deleted.filter_map(|(_, it)| it.conversation).collect();
    let is_gone = |id: &str| {
        !deleted.contains(id) && identity::owner(state, id).is_none_or(|it| !it.exists())
    };
    let files =
        |id: &str| [format!("journal/{id}.jsonl"), format!("owners/{id}")].map(|it| state.join(it));
    let is_orphan = |id: &str| {
        let ages = files(id).map(|it| it.metadata().ok()?.modified().ok()?.elapsed().ok());
        ages.iter().flatten().all(|it| *it > KEPT_FOR) && is_gone(id)
    };
    ledger::prune(state, |id, age| age > KEPT_FOR && is_orphan(id));
    vibing_tools::sandbox::prune(state);
    vibing_tools::shell::prune(state);
    let folders = ["journal", "owners"]
        .into_iter()
        .flat_map(|it| fs::read_dir(state.join(it)));
    let names = folders
        .flatten()
        .flatten()
        .filter_map(|it| it.file_name().into_string().ok());
    let ids: BTreeSet<_> = names
        .map(|it| it.trim_end_matches(".jsonl").to_owned())
        .collect();
    for file in ids
        .iter()
        .filter(|id| is_orphan(id))
        .flat_map(|id| files(id))
    {
        // A chat can have only one of the two.
        fs::remove_file(file).ok();
    }
}
