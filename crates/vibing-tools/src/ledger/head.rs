//! What a repository has checked out and stashed. Git is run only when its references have changed.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use vibing_core::digest::Digest;
use vibing_core::environment::Environment;

use super::snapshot::git_for;
use crate::git;

/// By work tree, with a digest of the files that it was worked out from.
static KNOWN: Mutex<BTreeMap<PathBuf, (Digest, Head)>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// It is empty before the first commit and outside git.
    pub commit: String,
    pub branch: Option<String>,
    pub stashes: Vec<String>,
}

impl Head {
    /// Blocks.
    pub fn of(work_tree: &Path, environment: &Environment) -> Self {
        let digest = references(work_tree);
        if let Some((_, head)) = KNOWN.lock().get(work_tree).filter(|it| it.0 == digest) {
            return head.clone();
        }
        let git = git_for(work_tree, environment);
        let lines = |arguments: &[&str]| {
            let text = git.as_ref().and_then(|git| git.text(arguments).ok());
            Vec::from_iter(text.unwrap_or_default().lines().map(String::from))
        };
        let head = Self {
            commit: lines(&["rev-parse", "--verify", "-q", "HEAD"]).concat(),
            branch: git::branch(work_tree),
            stashes: lines(&["rev-list", "--walk-reflogs", "refs/stash", "--"]),
        };
        KNOWN
            .lock()
            .insert(work_tree.into(), (digest, head.clone()));
        head
    }
}

/// Whether HEAD, a branch, a tag or a stash still leads to a commit. Blocks.
pub fn is_reachable(work_tree: &Path, commit: &str, environment: &Environment) -> bool {
    let head = Head::of(work_tree, environment);
    let is_named = || {
        let git = git_for(work_tree, environment)?;
        git.run(["for-each-ref", "--count=1", "--contains", commit])
            .ok()
    };
    head.commit == commit
        || head.stashes.iter().any(|it| it == commit)
        || is_named().is_some_and(|it| !it.is_empty())
}

/// A digest that changes whenever HEAD or the stash does.
fn references(work_tree: &Path) -> Digest {
    let (own, common) = (git::own_folder(work_tree), git::common_folder(work_tree));
    let branch = git::branch(work_tree).unwrap_or_default();
    let files = [
        own.join("HEAD"),
        own.join("reftable/tables.list"),
        common.join("reftable/tables.list"),
        common.join("refs/heads").join(branch),
        common.join("logs/refs/stash"),
    ];
    let packed = fs::metadata(common.join("packed-refs")).and_then(|it| it.modified());
    let contents = files.map(|file| Digest::of(fs::read(file).unwrap_or_default()));
    Digest::of(format!("{contents:?} {:?}", packed.ok()))
}

/// Finds the repository of each of many files.
pub struct Repositories<'a> {
    environment: &'a Environment,
    by_folder: HashMap<PathBuf, Option<PathBuf>>,
    commits: HashMap<PathBuf, String>,
    reachable: HashMap<String, bool>,
}

impl<'a> Repositories<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        Self {
            environment,
            by_folder: HashMap::new(),
            commits: HashMap::new(),
            reachable: HashMap::new(),
        }
    }

    /// Answers for `work_tree` as if `commit` were checked out there.
    pub fn assume(&mut self, work_tree: &Path, commit: &str) {
        self.commits.insert(work_tree.into(), commit.into());
    }

    /// The work tree that `file` is in, and the commit that is checked out there.
    pub fn find(&mut self, file: &Path) -> Option<(&Path, &str)> {
        let folder = file.parent().filter(|it| it.is_absolute())?;
        let top = self.by_folder.entry(folder.into());
        let top = top.or_insert_with(|| git::work_tree(folder).map(Into::into));
        let top = top.as_deref()?;
        let commit = self.commits.entry(top.into());
        Some((
            top,
            commit.or_insert_with(|| Head::of(top, self.environment).commit),
        ))
    }

    /// Whether the repository of `file` can still reach `commit`.
    pub fn reaches(&mut self, file: &Path, commit: &str) -> bool {
        let Some(top) = self.find(file).map(|(top, _)| top.to_owned()) else {
            return false;
        };
        let known = self.reachable.entry(commit.into());
        *known.or_insert_with(|| is_reachable(&top, commit, self.environment))
    }

    /// The commit for [`Change::base`](super::record::Change::base).
    pub fn base(&mut self, file: &Path) -> Option<String> {
        Some(self.find(file).map_or("", |(_, commit)| commit).into())
    }
}
