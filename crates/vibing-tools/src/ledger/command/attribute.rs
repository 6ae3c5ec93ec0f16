//! From what changed while a command ran to the changes that are recorded as its own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use vibing_core::environment::Environment;

use super::Start;
use super::history::History;
use super::others::Written;
use crate::ledger::draft::{Draft, Node};
use crate::ledger::record::{AnyPath, Side};
use crate::ledger::snapshot::entry::{Difference, Entry, NoCopy, Source, Stamp, Time, time};
use crate::ledger::snapshot::git_for;

/// The most that is kept of what one command changed. Further files are only listed.
const MOST_BYTES: u64 = 1 << 30;
const OVER_THE_LIMIT: &str = "no copy was kept, as the command changed over 1 GB";
const NOT_IN_GIT: &str = "git had its only copy, and no longer has it";
const OUTSIDE: &str = "no copy was kept, as it is outside the project or in an ignored folder";
const MOVED_IN: &str =
    "it was moved here from a place that is not known, so it may be the only copy";
const UNSTASHED: &str = "its changes came from a stash that has been dropped";

/// Ignored folders that a build or an install makes again, so that removing one loses nothing.
const REBUILT: [&str; 16] = [
    ".cache",
    ".gradle",
    ".mypy_cache",
    ".next",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    ".venv",
    "__pycache__",
    "build",
    "coverage",
    "dist",
    "node_modules",
    "out",
    "target",
    "venv",
];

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

/// A difference, with its contents.
struct Loaded {
    difference: Difference,
    before: Node,
    after: Node,
    /// The change that a move of HEAD made to the file.
    by_git: Option<(Node, Node)>,
}

impl Evidence<'_> {
    pub fn drafts(mut self) -> Vec<Draft> {
        let differences = self.join();
        let mut files = self.load(differences);
        files.extend(self.vanished(&files));
        let inodes = files.iter().filter_map(|it| it.difference.old.as_ref());
        let inodes: HashSet<_> = inodes.map(|it| it.stamp.inode).collect();
        let times = files.iter().filter_map(|it| it.difference.old.as_ref());
        let times: HashSet<_> = times.map(|it| it.stamp.modified).collect();
        let mut drafts = take_large_moves(&mut files);
        for file in files {
            let Difference { path, new, .. } = &file.difference;
            let is_foreign = |new: &Entry| {
                !inodes.contains(&new.stamp.inode)
                    && self.is_older_than_command(path, &new.stamp, &times)
            };
            let caution = if self.history.unstashed.contains(path) && new.is_some() {
                Some(UNSTASHED)
            } else {
                new.as_ref().is_some_and(is_foreign).then_some(MOVED_IN)
            };
            drafts.extend(self.own_changes(file, caution));
        }
        drafts
    }

    /// One difference for each run of differences in a file, without those that do not count.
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
        for it in &mut differences {
            let is_folder = |entry: &mut Entry| *entry == Entry::IGNORED_FOLDER;
            let is_still_there = it.new.take_if(is_folder).is_some();
            let name = it.path.file_name().and_then(OsStr::to_str);
            if is_still_there || name.is_some_and(|name| REBUILT.contains(&name)) {
                it.old.take_if(is_folder);
            }
        }
        differences.retain(|it| {
            let is_backup = (it.path.as_os_str().as_bytes().strip_suffix(b"~"))
                .is_some_and(|it| self.written.contains_key(Path::new(OsStr::from_bytes(it))));
            // Chats are started and renamed while commands run.
            let is_new_chat = it.old.is_none() && it.path.extension() == Some("vibing".as_ref());
            let is_file =
                it.old.is_some() || it.new.is_some() || self.written.contains_key(&it.path);
            is_file && !is_backup && !is_new_chat
        });
        differences
    }

    /// Reads the contents, and leaves out the files that only followed a move of HEAD.
    fn load(&self, mut differences: Vec<Difference>) -> Vec<Loaded> {
        let checked_out = |path: &PathBuf| self.history.checked_out.get(path);
        // The old object of a file that nobody has changed after git did.
        let untouched = |path: &PathBuf| {
            let file =
                checked_out(path).filter(|it| it.is_clean && !self.written.contains_key(path));
            file.map(|it| it.objects[0].as_str())
        };
        differences.retain(|it| match (untouched(&it.path), &it.old) {
            (Some(object), None) => !object.is_empty(),
            (Some(object), Some(old)) => old.source != Source::Git(object.into()),
            (None, _) => true,
        });
        let size = |it: &Difference| {
            let entries = it.old.iter().chain(&it.new);
            let kept = entries.filter(|it| !matches!(it.source, Source::Missing(_)));
            kept.map(|it| it.stamp.size).sum::<u64>()
        };
        let mut by_size: Vec<_> = differences.iter().map(|it| (size(it), &it.path)).collect();
        by_size.sort_by_key(|(size, _)| *size);
        let mut total = 0;
        let over = by_size.into_iter().filter_map(|(size, path)| {
            total += size;
            (total > MOST_BYTES).then(|| path.clone())
        });
        let over: HashSet<_> = over.collect();
        let kept = differences.iter().filter(|it| !over.contains(&it.path));
        let objects = self.objects(kept);
        let node = |path: &Path, entry: &Option<Entry>, copies: &File| {
            let lost = |reason: &str| Node::Lost(reason.into());
            match entry.as_ref().map(|it| &it.source) {
                None => Node::Absent,
                Some(Source::Link(target)) => Node::Link(OsStr::from_bytes(target).into()),
                Some(Source::Missing(reason)) => lost(&reason.to_string()),
                _ if over.contains(path) => lost(OVER_THE_LIMIT),
                Some(Source::Git(name)) => {
                    objects.get(&**name).cloned().unwrap_or(lost(NOT_IN_GIT))
                }
                Some(&Source::Copy { offset, length }) => {
                    let mut bytes = vec![0; length as usize];
                    match copies.read_exact_at(&mut bytes, offset) {
                        Ok(()) => Node::File(bytes.into()),
                        Err(error) => lost(&format!("its copy cannot be read: {error}")),
                    }
                }
            }
        };
        let files = differences.into_iter().map(|difference| Loaded {
            before: node(&difference.path, &difference.old, self.copies[0]),
            after: node(&difference.path, &difference.new, self.copies[1]),
            by_git: checked_out(&difference.path).map(|it| {
                let [old, new] = it
                    .objects
                    .each_ref()
                    .map(|name| objects.get(name).cloned().unwrap_or(Node::Absent));
                (old, new)
            }),
            difference,
        });
        let was_clean = |it: &Loaded| {
            untouched(&it.difference.path).is_some_and(|name| objects.get(name) == Some(&it.before))
        };
        files.filter(|it| !was_clean(it)).collect()
    }

    fn objects<'a>(
        &self,
        differences: impl Iterator<Item = &'a Difference>,
    ) -> HashMap<String, Node> {
        let mut names = Vec::new();
        for it in differences {
            for entry in it.old.iter().chain(&it.new) {
                if let Source::Git(name) = &entry.source {
                    names.push(name.to_string());
                }
            }
            names.extend(
                self.history
                    .checked_out
                    .get(&it.path)
                    .into_iter()
                    .flat_map(|it| it.objects.clone()),
            );
        }
        let git = (!names.is_empty()).then(|| git_for(&self.start.root, self.environment));
        let contents = git.flatten().and_then(|git| git.objects(&names).ok());
        let objects = names.into_iter().zip(contents.unwrap_or_default());
        let found = objects.filter_map(|(name, it)| Some((name, Node::File(it?.into()))));
        found.collect()
    }

    /// The deletions of the files that the command names and the snapshot does not cover. One that
    /// was moved into the work tree has the content that it has there.
    fn vanished(&self, files: &[Loaded]) -> Vec<Loaded> {
        let named = self.start.named.iter();
        let is_rebuilt = |path: &Path| {
            let inside = path.strip_prefix(&self.start.root);
            inside.is_ok_and(|it| it.iter().any(|it| REBUILT.iter().any(|name| it == *name)))
        };
        let gone = named.filter(|it| fs::symlink_metadata(&it.path).is_err());
        let deletions = gone.filter_map(|named| {
            let moved = files.iter().find_map(|it| {
                let new = it.difference.new.as_ref().filter(|_| named.is_file)?;
                (identity(&new.stamp) == identity(&named.stamp)).then_some((new, &it.after))
            });
            if moved.is_none() && is_rebuilt(&named.path) {
                return None;
            }
            let old = Entry {
                stamp: named.stamp,
                permissions: named.permissions,
                ..moved.map_or(Entry::IGNORED_FOLDER, |(new, _)| new.clone())
            };
            Some(Loaded {
                difference: Difference {
                    path: named.path.clone(),
                    old: Some(old),
                    new: None,
                    new_folder: None,
                },
                before: moved.map_or(Node::Lost(OUTSIDE.into()), |(_, node)| node.clone()),
                after: Node::Absent,
                by_git: None,
            })
        });
        deletions.collect()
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
        } = file.difference;
        let others = self.written.get(&path);
        let mut steps = Vec::new();
        let mut from = Some(file.before);
        for (before, after) in others.iter().flat_map(|it| &it.writes) {
            steps.extend(from.zip(before.clone()));
            from = after.clone();
        }
        steps.extend(from.zip(others.map_or(Some(file.after), |it| it.present.clone())));
        steps.retain(|it| Some(it) != file.by_git.as_ref());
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

/// Takes out the files that have no copy and were only moved. Each can be moved back.
fn take_large_moves(files: &mut Vec<Loaded>) -> Vec<Draft> {
    let key = |entry: &Option<Entry>, other: &Option<Entry>| {
        let entry = entry.as_ref().filter(|_| other.is_none())?;
        let is_large = matches!(
            entry.source,
            Source::Missing(NoCopy::TooLarge | NoCopy::NoRoom)
        );
        is_large.then(|| (entry.stamp.inode, identity(&entry.stamp)))
    };
    let differences = || files.iter().map(|it| &it.difference);
    let deleted = differences().filter_map(|it| Some((key(&it.old, &it.new)?, &it.path)));
    let mut deleted: HashMap<_, _> = deleted.collect();
    let (mut drafts, mut taken) = (Vec::new(), HashSet::new());
    for it in differences() {
        if let Some(key @ (_, (size, modified))) = key(&it.new, &it.old)
            && let Some(origin) = deleted.remove(&key)
        {
            let sides = (
                Side::MovedFrom(origin.clone()),
                Side::Moved { size, modified },
            );
            let mut draft = Draft::between(&it.path, sides.0, sides.1);
            draft.change.folder = it.new_folder.clone().map(AnyPath);
            drafts.push(draft);
            taken.extend([origin.clone(), it.path.clone()]);
        }
    }
    files.retain(|it| !taken.contains(&it.difference.path));
    drafts
}
