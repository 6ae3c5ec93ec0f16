//! Reading the contents of the files that changed while a command ran.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::attribute::Evidence;
use crate::ledger::draft::Node;
use crate::ledger::snapshot::entry::{Difference, Entry, Source};
use crate::ledger::snapshot::git_for;

/// The most that is kept of what one command changed. Further files are only listed.
const MOST_BYTES: u64 = 1 << 30;
const OVER_THE_LIMIT: &str = "no copy was kept, as the command changed over 1 GB";
const NOT_IN_GIT: &str = "git had its only copy, and no longer has it";

/// A difference, with its contents.
pub struct Loaded {
    pub difference: Difference,
    pub before: Node,
    pub after: Node,
    /// The change that a move of HEAD made to the file.
    pub by_git: Option<(Node, Node)>,
}

impl Evidence<'_> {
    /// Reads the contents, and leaves out the files that only followed a move of HEAD.
    pub fn load(&self, mut differences: Vec<Difference>) -> Vec<Loaded> {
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
}
