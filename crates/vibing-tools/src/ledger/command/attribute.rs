//! From what changed while a command ran to the changes that are recorded as its own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use vibing_core::environment::Environment;
use vibing_core::merge;

use super::history::History;
use super::load::Loaded;
use super::others::Written;
use super::{Start, is_chat, moves, outside};
use crate::ledger::draft::{Draft, Node};
use crate::ledger::record::{AnyPath, Side};
use crate::ledger::snapshot::entry::{Difference, Entry, Source, Stamp, Time, time};

const MOVED_IN: &str =
    "it was moved here from a place that is not known, so it may be the only copy";

pub struct Evidence<'a> {
    pub start: &'a Start,
    pub environment: &'a Environment,
    /// Oldest first.
    pub differences: Vec<Difference>,
    /// The copies that the old and the new entries refer to.
    pub copies: [&'a File; 2],
    pub written: BTreeMap<PathBuf, Written>,
    pub history: &'a History,
}

impl Evidence<'_> {
    pub fn drafts(mut self) -> Vec<Draft> {
        let mut differences = self.join();
        self.add_vanished(&mut differences);
        let mut drafts = moves::take(&mut differences);
        differences.retain_mut(|it| self.counts(it));
        let mut files = self.load(differences);
        fill_in_moved(&mut files);
        let old = || {
            files
                .iter()
                .filter_map(|it| Some((it.difference.old.as_ref()?, &it.difference.path)))
        };
        let by_inode: HashMap<_, _> = old()
            .map(|(it, path)| (it.stamp.inode, path.clone()))
            .collect();
        let times: HashSet<_> = old().map(|(it, _)| it.stamp.modified).collect();
        // Reverting such a file would make the next commit drop the other side's work.
        let unfinished = self
            .history
            .operation
            .map(|it| format!("it changed as a {it} began, which only `git {it} --abort` undoes"));
        for file in files {
            let Difference { path, new, .. } = &file.difference;
            let new = new.as_ref().map(|it| &it.stamp);
            let moved = new.filter(|it| self.is_older_than_command(path, it, &times));
            let origin = moved.and_then(|it| by_inode.get(&it.inode));
            let is_foreign = moved.is_some() && origin.is_none();
            let caution = unfinished.as_deref().or(is_foreign.then_some(MOVED_IN));
            let origin = origin.filter(|it| *it != path).cloned().map(AnyPath);
            for mut draft in self.own_changes(file, caution) {
                draft.change.origin = origin.clone();
                drafts.push(draft);
            }
        }
        drafts
    }

    /// One difference for each run of differences in a file.
    fn join(&mut self) -> Vec<Difference> {
        let mut differences = std::mem::take(&mut self.differences);
        differences.sort_by(|a, b| a.path.cmp(&b.path));
        differences.dedup_by(|later, earlier| {
            // Otherwise another command changed the file in between, and has claimed that.
            let is_joined = later.path == earlier.path
                && (later.old == earlier.new || self.written.contains_key(&later.path));
            if is_joined {
                earlier.new = later.new.take();
                earlier.new_folder = earlier.new_folder.take().or(later.new_folder.take());
            }
            is_joined
        });
        differences
    }

    /// Adds the deletions of the files that the command names and the snapshot does not cover. A
    /// folder whose files are all among them is left out.
    fn add_vanished(&self, differences: &mut Vec<Difference>) {
        let named = self.start.named.iter();
        let gone: Vec<_> = named
            .filter(|it| fs::symlink_metadata(&it.path).is_err())
            .collect();
        let paths: HashSet<_> = gone.iter().map(|it| &it.path).collect();
        differences.retain(|it| !paths.contains(&it.path));
        differences.extend(gone.iter().filter(|it| !it.is_listed).map(|it| Difference {
            path: it.path.clone(),
            old: Some(it.entry.clone()),
            ..Difference::default()
        }));
    }

    /// Also drops an ignored folder from a difference, unless it has gone and cannot be made again.
    fn counts(&self, it: &mut Difference) -> bool {
        let is_still_there = it.new.take_if(|it| it.is_ignored_folder()).is_some();
        let is_rebuilt = outside::is_rebuilt(&it.path, &self.start.root);
        let is_named = self
            .start
            .named
            .iter()
            .any(|named| is_rebuilt && named.path == it.path);
        it.old
            .take_if(|it| is_named || it.is_ignored_folder() && (is_still_there || is_rebuilt));
        let is_backup = (it.path.as_os_str().as_bytes().strip_suffix(b"~"))
            .is_some_and(|it| self.written.contains_key(Path::new(OsStr::from_bytes(it))));
        // Chats are started and renamed while commands run.
        let is_new_chat = it.old.is_none() && is_chat(&it.path);
        let is_file = it.old.is_some() || it.new.is_some() || self.written.contains_key(&it.path);
        is_file && !is_backup && !is_new_chat
    }

    /// Whether the file existed somewhere before the command began. A move between file systems
    /// makes a new file that keeps only its time of modification, as unpacking an archive does.
    /// `known` are those times for the files that were here before.
    fn is_older_than_command(&self, path: &Path, stamp: &Stamp, known: &HashSet<Time>) -> bool {
        let file = fs::symlink_metadata(path).ok().filter(|it| it.nlink() == 1);
        file.is_some_and(|file| {
            file.created()
                .is_ok_and(|born| time(born) < self.start.time)
                || stamp.modified < self.start.time
                    && !known.contains(&stamp.modified)
                    && self.start.has_word("mv")
        })
    }

    /// What is left of a file's change without what others wrote.
    fn own_changes(&self, file: Loaded, caution: Option<&str>) -> Vec<Draft> {
        let Difference {
            path,
            old,
            new,
            new_folder,
            private_folders,
        } = file.difference;
        let others = self.written.get(&path);
        let mut steps = Vec::new();
        let mut from = Some(file.before);
        for (before, after) in others.iter().flat_map(|it| &it.writes) {
            steps.extend(from.zip(before.clone()));
            from = after.clone();
        }
        steps.extend(from.zip(others.map_or(Some(file.after), |it| it.present.clone())));
        if let Some(by_git) = &file.by_git {
            steps = Vec::from_iter(steps.into_iter().map(|it| without_checkout(it, by_git)));
        }
        let [old_identity, new_identity] =
            [&old, &new].map(|it| Some(identity(&it.as_ref()?.stamp)));
        let differs = |(before, after): &(Node, Node)| match (before, after) {
            (Node::Lost(_), _) | (_, Node::Lost(_)) => old_identity != new_identity,
            _ => before != after,
        };
        let permissions = |entry: &Option<Entry>| {
            let entry = entry
                .as_ref()
                .filter(|it| !matches!(it.source, Source::Link(_)));
            entry.map(|it| it.permissions)
        };
        let drafts = steps.into_iter().filter(differs).map(|(before, after)| {
            let (is_created, is_gone) = (before == Node::Absent, after.content().is_none());
            let mut draft = Draft::new(&path, before, after);
            draft.change.mode = permissions(&old).filter(|_| is_gone);
            draft.change.folder = new_folder.clone().filter(|_| is_created).map(AnyPath);
            draft.change.caution = caution.map(Into::into);
            draft.change.private_folders = Vec::from_iter(
                private_folders
                    .iter()
                    .map(|(path, mode)| (AnyPath(path.clone()), *mode)),
            );
            draft.change.copied_from = self
                .history
                .sources
                .get(&path)
                .filter(|_| !is_gone)
                .cloned();
            draft.change.kept_in = self.history.left.get(&path).cloned();
            draft
        });
        let modes = permissions(&old)
            .zip(permissions(&new))
            .filter(|(a, b)| a != b);
        let mode = modes.map(|(old, new)| Draft::between(&path, Side::Mode(old), Side::Mode(new)));
        drafts.chain(mode).collect()
    }
}

/// What a file keeps when it is moved, also to another file system.
fn identity(stamp: &Stamp) -> (u64, (i64, u32)) {
    (stamp.size, stamp.modified)
}

/// A file of which no copy was kept, and that was moved into the work tree, has its content there.
fn fill_in_moved(files: &mut [Loaded]) {
    let is_lost = |it: &Loaded| matches!(it.before, Node::Lost(_)) && it.difference.new.is_none();
    if files.iter().any(is_lost) {
        let new = files.iter().filter(|it| it.after.content().is_some());
        let new = new.filter_map(|it| {
            Some((
                identity(&it.difference.new.as_ref()?.stamp),
                it.after.clone(),
            ))
        });
        let new: BTreeMap<_, _> = new.collect();
        for file in files.iter_mut().filter(|it| is_lost(it)) {
            let old = file.difference.old.as_ref();
            if let Some(content) = old.and_then(|it| new.get(&identity(&it.stamp))) {
                file.before = content.clone();
            }
        }
    }
}

/// Makes git's change from `old` to `new` in the `before` of a step, if the step includes it.
fn without_checkout((before, after): (Node, Node), (old, new): &(Node, Node)) -> (Node, Node) {
    let updated = || {
        let (old, new) = old.content().zip(new.content())?;
        let is_included = merge::apply(old, new, after.content()?).as_deref() == after.content();
        merge::apply(old, new, before.content()?).filter(|_| is_included)
    };
    if before == *old && (after == *new || old.content().is_none() || new.content().is_none()) {
        (new.clone(), after)
    } else {
        (updated().map_or(before, |it| Node::File(it.into())), after)
    }
}
