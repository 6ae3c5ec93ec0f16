//! Files and folders that have no copy, and that a command only moved. A reject moves them back.

use std::collections::{HashMap, HashSet};

use crate::ledger::draft::Draft;
use crate::ledger::record::{AnyPath, Side};
use crate::ledger::snapshot::entry::{Difference, Entry, NoCopy, Source};

/// Takes both ends of each such move out of `differences`.
pub fn take(differences: &mut Vec<Difference>) -> Vec<Draft> {
    let key = |entry: &Entry| {
        let (stamp, is_folder) = (entry.stamp, entry.is_ignored_folder());
        (stamp.inode, Side::moved(&stamp, is_folder))
    };
    let has_no_copy =
        |it: &&Entry| matches!(it.source, Source::Missing(reason) if reason != NoCopy::NotStored);
    let deleted = differences.iter().filter(|it| it.new.is_none());
    let deleted =
        deleted.filter_map(|it| Some((key(it.old.as_ref().filter(has_no_copy)?), &it.path)));
    let mut deleted: HashMap<_, _> = deleted.collect();
    let (mut drafts, mut taken) = (Vec::new(), HashSet::new());
    for it in differences.iter().filter(|it| it.old.is_none()) {
        if let Some(new) = &it.new
            && let Some(origin) = deleted.get(&key(new)).copied()
            // A new folder can get the inode of one that was just deleted.
            && (!new.is_ignored_folder() || origin.file_name() == it.path.file_name() && it.new_folder.is_some())
        {
            deleted.remove(&key(new));
            let mut draft = Draft::between(&it.path, Side::MovedFrom(origin.clone()), key(new).1);
            draft.change.folder = it.new_folder.clone().map(AnyPath);
            drafts.push(draft);
            taken.extend([origin.clone(), it.path.clone()]);
        }
    }
    differences.retain(|it| !taken.contains(&it.path));
    drafts
}
