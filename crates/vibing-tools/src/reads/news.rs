//! Telling the model what has changed in the files that it has seen.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use similar::TextDiff;
use vibing_core::policy::Place;

use super::followed::{Author, LARGEST, Update, settled_stamp};
use crate::output::{listing, shown};
use crate::registry::Context;
use crate::workspace::{blocking, disk};

/// In bytes, for one file's diff and for all of them.
const LONGEST_DIFF: usize = 2000;
const ROOM: usize = 5000;
/// The model mostly knows what its own commands do.
const OWN_ROOM: usize = 800;
const LONGEST_LINE: usize = 300;
const MOST_NAMED: usize = 30;
/// A request does not wait longer than this for an unsaved buffer, or for a diff.
const TIMEOUT: Duration = Duration::from_millis(500);

/// Each change is told once.
pub async fn news(context: &Context) -> Option<String> {
    look_at_files(context).await;
    let untold = std::mem::take(&mut context.reads.0.lock().untold);
    if untold.is_empty() {
        return None;
    }
    let context = context.clone();
    blocking(move || {
        let mut room = ROOM;
        let told = untold
            .iter()
            .filter_map(|(path, update)| describe(&context, path, update, &mut room));
        Some(listing(told.collect(), MOST_NAMED)).filter(|it| !it.is_empty())
    })
    .await
}

async fn look_at_files(context: &Context) {
    let stamps: Vec<_> = context
        .reads
        .0
        .lock()
        .followed
        .iter()
        .map(|(path, it)| (path.clone(), it.stamp))
        .collect();
    if stamps.is_empty() {
        return;
    }
    let modified = context
        .workspace
        .editor()
        .map(|it| it.modified())
        .unwrap_or_default();
    let mut doubtful: Vec<(PathBuf, Option<Vec<u8>>)> = Vec::new();
    for (path, stamp) in stamps {
        match modified.get(&path) {
            Some(true) => {
                if let Ok(Ok(document)) =
                    tokio::time::timeout(TIMEOUT, context.workspace.load(&path)).await
                {
                    doubtful.push((path, document.buffer.and_then(|it| it.unsaved)));
                }
            }
            None if stamp.is_none() || stamp != settled_stamp(&path) => doubtful.push((path, None)),
            _ => {}
        }
    }
    if doubtful.is_empty() {
        return;
    }
    let context = context.clone();
    blocking(move || {
        for (path, unsaved) in doubtful {
            let stamp = settled_stamp(&path).filter(|_| unsaved.is_none());
            if path
                .metadata()
                .is_ok_and(|it| it.len() > 8 * LARGEST as u64)
            {
                context.reads.0.lock().followed.remove(&path);
            } else if let Ok(now) = unsaved.map_or_else(|| disk::read(&path), |it| Ok(Some(it))) {
                context
                    .reads
                    .catch_up(&context, &path, now.as_deref(), stamp);
            }
        }
    })
    .await;
}

fn describe(context: &Context, path: &Path, update: &Update, room: &mut usize) -> Option<String> {
    let (gate, place, name) = (&context.gate, Place::at(path), context.workspace.name(path));
    if !gate.may_read(&place) && !gate.site().is_secret(&place) {
        return None;
    }
    let Update::Changed { texts, author } = update else {
        return Some(format!("{name} was deleted or moved."));
    };
    let by_agent = *author == Author::Agent;
    let author = match author {
        Author::Agent => " by your own work",
        Author::Other => " by the user, a formatter or another chat. Keep that",
        Author::Unknown => "",
    };
    let may_quote = |texts: &&[_; 2]| {
        gate.may_quote(&place)
            && !texts
                .iter()
                .any(|it: &std::sync::Arc<[u8]>| gate.is_secret(&place, it))
    };
    let diff = texts
        .as_ref()
        .filter(may_quote)
        .filter(|_| *room > 0)
        .map(|[old, new]| short_diff(old, new));
    match diff {
        Some(diff) if diff.is_empty() => None,
        Some(diff)
            if diff.len() <= LONGEST_DIFF.min(*room)
                && (!by_agent || ROOM - *room + diff.len() <= OWN_ROOM) =>
        {
            *room -= diff.len();
            Some(format!("{name} was changed{author}:\n{}", diff.trim_end()))
        }
        _ if by_agent => Some(format!("{name} was changed{author}.")),
        _ => Some(format!("{name} has changed since you saw it.")),
    }
}

/// With one line of context. Line endings are no difference.
fn short_diff(old: &[u8], new: &[u8]) -> String {
    let [old, new] = [old, new].map(|it| it.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure()
        .timeout(TIMEOUT)
        .diff_slices(&old, &new);
    let mut text = String::new();
    for group in diff.grouped_ops(1).iter().filter(|it| !it.is_empty()) {
        text += &format!("@@ line {}\n", group[0].new_range().start + 1);
        for change in group.iter().flat_map(|it| diff.iter_changes(it)) {
            text += &format!("{}{}\n", change.tag(), shown(change.value(), LONGEST_LINE));
        }
    }
    text
}
