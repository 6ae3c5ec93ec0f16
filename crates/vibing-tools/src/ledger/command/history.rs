//! What happened in git while a command ran.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vibing_core::environment::Environment;

use super::{Start, has_any_word};
use crate::git::{Checkout, Reader};
use crate::ledger::Ledger;
use crate::ledger::head::{Head, is_reachable};
use crate::ledger::snapshot::git_for;

/// The words of the commands that make commits.
const COMMITS: [&str; 5] = ["commit", "pick", "revert", "am", "version"];

#[derive(Default)]
pub struct History {
    /// The commit that the command's changes were made on.
    pub base: String,
    /// HEAD before and after, if the command itself made commits.
    pub own_commits: Option<(String, String)>,
    pub new_stashes: Vec<String>,
    /// The merge or rebase that has begun and not finished, if there is one.
    pub operation: Option<&'static str>,
    /// The files that git changed when HEAD moved.
    pub checked_out: HashMap<PathBuf, CheckedOut>,
    /// The files that git changed when HEAD left a commit of the agent's, each with that commit.
    pub left: HashMap<PathBuf, String>,
    /// The files that may have been given the changes of a stash or a branch, each with its commit.
    pub sources: HashMap<PathBuf, String>,
}

pub struct CheckedOut {
    /// Its objects in the old and the new HEAD. One is empty where there is no such file.
    pub objects: [String; 2],
    /// Whether the file is now as in the new HEAD.
    pub is_clean: bool,
}

/// The stashes and branches that a command may copy changes from, without committing them.
pub fn sources(line: &str, root: &Path, environment: &Environment) -> Vec<String> {
    let mut commits = Vec::new();
    if has_any_word(line, &["stash"]) && has_any_word(line, &["apply"]) {
        commits = Head::of(root, environment).stashes;
    }
    if has_any_word(line, &["squash"])
        && let Some(git) = git_for(root, environment)
    {
        let branches = git.text(&[
            "for-each-ref",
            "--format=%(objectname) %(refname:short)",
            "refs/heads",
        ]);
        let branches = branches.unwrap_or_default();
        let named = branches.lines().filter_map(|it| it.split_once(' '));
        let words: Vec<_> = line.split([' ', ';', '&', '\n', '"', '\'']).collect();
        commits.extend(
            named
                .filter(|(_, name)| words.contains(name))
                .map(|it| it.0.into()),
        );
    }
    commits
}

impl History {
    pub fn since(start: &Start, ledger: &Ledger, environment: &Environment) -> Self {
        let (old, new) = (&start.head, Head::of(&start.root, environment));
        let mut history = Self {
            base: old.commit.clone(),
            new_stashes: Vec::from_iter(
                new.stashes
                    .iter()
                    .filter(|it| !old.stashes.contains(it))
                    .cloned(),
            ),
            operation: Checkout::of(&start.root)
                .operation
                .filter(|_| !start.has_operation),
            ..Self::default()
        };
        let has_news = *old != new || !start.sources.is_empty();
        let Some(git) = has_news
            .then(|| git_for(&start.root, environment))
            .flatten()
        else {
            return history;
        };
        let dropped = old.stashes.iter().filter(|it| !new.stashes.contains(it));
        // The newest stash is the one that is usually applied.
        for commit in start.sources.iter().rev().chain(dropped) {
            let tracked = [
                "diff",
                "--no-renames",
                "-z",
                "--name-only",
                &format!("{}...{commit}", old.commit),
            ];
            // The third parent of a stash has its untracked files.
            let untracked = ["ls-tree", "-r", "-z", "--name-only", &format!("{commit}^3")];
            for listing in [git.run(tracked), git.run(untracked)].into_iter().flatten() {
                let paths = listing
                    .split_str("\0")
                    .map(|it| start.root.join(OsStr::from_bytes(it)));
                history
                    .sources
                    .extend(paths.map(|path| (path, commit.clone())));
            }
        }
        if old.commit == new.commit || new.commit.is_empty() {
            return history;
        }
        if has_only_new_commits(&git, start, &new) {
            let is_own = has_any_word(&start.line, &COMMITS);
            history.own_commits = is_own.then(|| (old.commit.clone(), new.commit));
            return history;
        }
        history.base.clone_from(&new.commit);
        if start.has_word("reset") && !is_reachable(&start.root, &old.commit, environment) {
            // The command has discarded commits, so their work must be restorable.
            return history;
        }
        // The agent's own commit may hold work of the user's that is nowhere else.
        let is_left = !has_any_word(&start.line, &["merge", "pull", "rebase"])
            && (ledger.log().commands.values())
                .any(|it| it.commits.as_ref().is_some_and(|it| it.1 == old.commit));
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
            if is_left && is_clean {
                history.left.insert(path, old.commit.clone());
            } else {
                history
                    .checked_out
                    .insert(path, CheckedOut { objects, is_clean });
            }
        }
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
