//! What happened in git while a command ran.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use bstr::ByteSlice;
use vibing_core::environment::Environment;

use super::Start;
use crate::git::Reader;
use crate::ledger::head::Head;
use crate::ledger::snapshot::git_for;

/// The words of the commands that make commits.
const COMMITS: [&str; 5] = ["commit", "pick", "revert", "am", "version"];

#[derive(Default)]
pub struct History {
    /// The commit that the command's changes were made on.
    pub base: String,
    /// HEAD before and after, if the command itself made commits.
    pub own_commits: Option<(String, String)>,
    /// The files that git changed when HEAD moved.
    pub checked_out: HashMap<PathBuf, CheckedOut>,
    /// The files that a stash had, if that stash has been dropped.
    pub unstashed: HashSet<PathBuf>,
}

pub struct CheckedOut {
    /// Its objects in the old and the new HEAD. One is empty where there is no such file.
    pub objects: [String; 2],
    /// Whether the file is now as in the new HEAD.
    pub is_clean: bool,
}

impl History {
    pub fn since(start: &Start, environment: &Environment) -> Self {
        let (old, new) = (&start.head, Head::of(&start.root, environment));
        let mut history = Self {
            base: old.commit.clone(),
            ..Self::default()
        };
        let git = (*old != new).then(|| git_for(&start.root, environment));
        let Some(git) = git.flatten() else {
            return history;
        };
        let paths = |listing: Vec<u8>| -> HashSet<_> {
            let names = listing.split_str("\0");
            names
                .map(|it| start.root.join(OsStr::from_bytes(it)))
                .collect()
        };
        for stash in old.stashes.iter().filter(|it| !new.stashes.contains(it)) {
            // Its third parent has the untracked files.
            let tracked = [
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                &format!("{stash}^"),
                stash,
            ];
            let untracked = ["ls-tree", "-r", "-z", "--name-only", &format!("{stash}^3")];
            let listings = [git.run(tracked), git.run(untracked)];
            (history.unstashed).extend(listings.into_iter().flatten().flat_map(paths));
        }
        if old.commit == new.commit || new.commit.is_empty() {
            return history;
        }
        if has_only_new_commits(&git, start, &new) {
            let is_own = COMMITS.iter().any(|it| start.has_word(it));
            history.own_commits = is_own.then(|| (old.commit.clone(), new.commit));
            return history;
        }
        let moved = git.run([
            "diff-tree",
            "-r",
            "-z",
            "--no-abbrev",
            &old.commit,
            &new.commit,
        ]);
        let (moved, dirty) = (
            moved.unwrap_or_default(),
            git.dirty_files().unwrap_or_default(),
        );
        // Each file is `:OLD_MODE NEW_MODE OLD_OBJECT NEW_OBJECT STATUS`, then its path.
        let fields: Vec<_> = moved.split_str("\0").collect();
        for [about, name] in fields.as_chunks::<2>().0 {
            let objects = [2, 3].map(|field| {
                let object = about.split_str(" ").nth(field);
                let object = object.filter(|it| it.iter().any(|it| *it != b'0'));
                object.unwrap_or_default().to_str_lossy().into()
            });
            let (path, is_clean) = (
                start.root.join(OsStr::from_bytes(name)),
                !dirty.contains(*name),
            );
            history
                .checked_out
                .insert(path, CheckedOut { objects, is_clean });
        }
        history.base = new.commit;
        history
    }
}

/// Whether HEAD moved only because commits were made. Unlike a checkout, that changes no file.
fn has_only_new_commits(git: &Reader, start: &Start, new: &Head) -> bool {
    let old = &start.head;
    if old.commit.is_empty() {
        return true;
    }
    let range = format!("{}..{}", old.commit, new.commit);
    let commits = git.text(&["rev-list", "--timestamp", &range]);
    let commits = commits.unwrap_or_default();
    let mut times = commits.lines().map(|it| it.split(' ').next()?.parse().ok());
    let can_switch = old.branch == new.branch || start.has_word("commit");
    can_switch && !commits.is_empty() && times.all(|it| it >= Some(start.time.0))
}
