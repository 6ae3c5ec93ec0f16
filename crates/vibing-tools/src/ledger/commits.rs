//! Which changes have been committed. That is worked out from HEAD each time, so a change comes back
//! to review if its commit is undone.
//!
//! A part is committed if HEAD has it, in lines that have changed since the commit that it was made
//! on. The second condition matters when the agent discards the user's edits: HEAD has the result,
//! but nobody has agreed to it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vibing_core::environment::Environment;
use vibing_core::merge::{self, Reversal};

use super::Ledger;
use super::draft::Node;
use super::head::Repositories;
use super::layers::{self, Step, Steps};
use super::record::Side;
use super::snapshot::git_for;
use crate::git::Reader;
use crate::workspace::disk;

/// How many earlier commits are looked into.
const MOST_COMMITS: usize = 30;

#[derive(Default)]
pub struct Committed {
    pub by_user: HashSet<u64>,
    /// These are only in the agent's own commits, with none of the user's on top.
    pub by_agent: HashSet<u64>,
}

type File<'a> = (&'a PathBuf, &'a Vec<Step>);

impl Ledger {
    /// Blocks.
    pub(super) fn committed(&self, files: &Steps, environment: &Environment) -> Committed {
        let mut repositories = Repositories::new(environment);
        let mut by_repository = BTreeMap::<_, Vec<File>>::new();
        let mut committed = Committed::default();
        for (path, steps) in files {
            for Step { change, parts, .. } in steps {
                if change
                    .kept_in
                    .as_ref()
                    .is_some_and(|it| repositories.reaches(path, it))
                {
                    committed.by_user.extend(parts);
                }
            }
            if let Some((top, head)) = repositories.find(path)
                && steps
                    .iter()
                    .any(|it| it.change.base.as_deref() != Some(head))
            {
                let key = (top.to_owned(), head.to_owned());
                by_repository.entry(key).or_default().push((path, steps));
            }
        }
        let commands = self.log.lock().commands.clone().into_values();
        let own = commands.filter_map(|it| it.commits.map(|(from, to)| (to, from)));
        let mut own: HashMap<_, _> = own.collect();
        for ((top, head), files) in by_repository {
            let Some(git) = git_for(&top, environment).filter(|_| !head.is_empty()) else {
                continue;
            };
            let dirty = git.dirty_files().ok();
            let all = self.in_commit(&git, &top, &head, &files, dirty.as_ref());
            let mut users = head.clone();
            while let Some(earlier) = own.remove(&users) {
                users = earlier;
            }
            let by_user = if users == head {
                all.clone()
            } else {
                self.in_commit(&git, &top, &users, &files, None)
            };
            committed.by_agent.extend(all.difference(&by_user));
            committed.by_user.extend(all.intersection(&by_user));
            let earlier = self.in_earlier_commits(&git, &top, &users, &files, &all);
            committed.by_user.extend(earlier);
        }
        committed
    }

    /// The parts, other than those that are `known`, that were committed and have been changed again
    /// by a later commit on the way to `head`.
    fn in_earlier_commits(
        &self,
        git: &Reader,
        top: &Path,
        head: &str,
        files: &[File],
        known: &HashSet<u64>,
    ) -> HashSet<u64> {
        let mut by_base = BTreeMap::<_, HashMap<&Path, (File, Vec<u64>)>>::new();
        for &(path, steps) in files {
            for Step { change, parts, .. } in steps {
                let base = change
                    .base
                    .as_deref()
                    .filter(|it| !it.is_empty() && *it != head);
                for (part, base) in parts
                    .iter()
                    .filter(|it| !known.contains(it))
                    .zip(base.into_iter().cycle())
                {
                    let file = by_base.entry(base).or_default().entry(path);
                    file.or_insert(((path, steps), Vec::new())).1.push(*part);
                }
            }
        }
        let (mut parts, mut tries) = (HashSet::new(), 0..MOST_COMMITS);
        for (base, mut files) in by_base {
            let format = [
                "--reverse",
                "--no-renames",
                "--no-color",
                "--name-only",
                "-z",
                "--format=%x01%H",
            ];
            let log = git.run([&["log", &format!("{base}..{head}")], &format[..]].concat());
            for entry in log.unwrap_or_default().split_str("\x01") {
                let mut fields = entry
                    .split_str("\0")
                    .map(|it| it.trim_start_with(|it| it == '\n'));
                let commit = fields.next().unwrap_or_default().to_str_lossy();
                // Only the first commit to each file is looked at.
                let first =
                    fields.filter_map(|name| files.remove(&*top.join(OsStr::from_bytes(name))));
                let (changed, wanted): (Vec<_>, Vec<_>) = first.unzip();
                if !changed.is_empty() && commit != head && tries.next().is_some() {
                    let found = self.in_commit(git, top, &commit, &changed, None);
                    parts.extend(wanted.concat().into_iter().filter(|it| found.contains(it)));
                }
            }
        }
        parts
    }

    /// `dirty` lists the files that differ from the commit. The others are read from disk, since git
    /// may hold them in another form.
    fn in_commit(
        &self,
        git: &Reader,
        top: &Path,
        commit: &str,
        files: &[File],
        dirty: Option<&HashSet<Vec<u8>>>,
    ) -> HashSet<u64> {
        let relative = |path: &Path| {
            path.strip_prefix(top)
                .unwrap_or(path)
                .as_os_str()
                .as_bytes()
                .to_vec()
        };
        let name = |commit: &str, path: &Path| [commit.as_bytes(), b":", &relative(path)].concat();
        let mut names = HashSet::new();
        for (path, steps) in files {
            let bases = steps.iter().filter_map(|it| it.change.base.as_deref());
            let commits = bases.chain([commit]).filter(|it| !it.is_empty());
            names.extend(commits.map(|it| name(it, path)));
        }
        let names = Vec::from_iter(names);
        let objects = names.iter().zip(git.objects(&names).unwrap_or_default());
        let objects: HashMap<_, _> = objects.collect();
        let object = |commit: &str, path: &Path| objects.get(&name(commit, path))?.as_deref();
        let mut parts = HashSet::new();
        for (path, steps) in files {
            let is_clean = dirty.is_some_and(|it| !it.contains(&relative(path)));
            let bases = steps
                .iter()
                .map(|it| Some(object(it.change.base.as_ref()?, path)));
            let file = Versions {
                committed: object(commit, path),
                bases: bases.collect(),
                is_clean,
            };
            parts.extend(self.committed_parts(path, steps, &file));
        }
        parts
    }

    fn committed_parts(&self, path: &Path, steps: &[Step], file: &Versions) -> Vec<u64> {
        let is_text = |step: &&Step| {
            let sides = [&step.change.before, &step.change.after];
            sides
                .iter()
                .all(|it| matches!(it, Side::Absent | Side::Kept(_)))
        };
        let is_newer = |base: &Option<Option<&[u8]>>| *base != Some(file.committed);
        // What has no lines counts as committed once git sees no difference in the file.
        let whole = steps.iter().zip(&file.bases).filter(|(step, base)| {
            let is_mode = matches!(step.change.after, Side::Mode(_));
            file.is_clean
                && !is_text(step)
                && (is_newer(base) || is_mode && file.committed.is_some())
        });
        let mut parts: Vec<_> = whole.flat_map(|(step, _)| step.parts.clone()).collect();
        let (steps, bases): (Vec<_>, Vec<&Option<_>>) = steps
            .iter()
            .zip(&file.bases)
            .filter(|it| is_text(&it.0))
            .unzip();
        if !bases.iter().any(|it| is_newer(it)) {
            return parts;
        }
        let Ok(sides) = self.sides(&steps) else {
            return parts;
        };
        let present = disk::read(path).ok().flatten();
        let as_on_disk = |text: &[u8]| match present.as_deref().map(merge::line_ending) {
            Some("\r\n") if !text.contains_str("\r\n") => text.replace("\n", "\r\n"),
            _ => text.to_vec(),
        };
        let committed = match (file.committed, file.is_clean) {
            (Some(_), true) => present.clone(),
            (text, _) => text.map(as_on_disk),
        };
        let mut reversal = Reversal::of(committed.as_deref());
        let mut conflicts = HashSet::new();
        for (step, (before, after)) in steps.iter().zip(&sides) {
            conflicts.extend(reversal.revert(before.content(), after.content(), &step.fates));
        }
        // A part that HEAD has only in conflict, while the file has it whole, came after the commit.
        let intact = layers::undo(present.as_deref(), None, &steps, &sides).regions;
        let intact = intact.into_iter().filter(|it| !it.conflict);
        let intact: HashSet<_> = intact.flat_map(|it| it.parts).collect();
        let regions = reversal.regions();
        let lines = merge::lines(committed.as_deref().unwrap_or_default());
        for ((step, base), (before, after)) in steps.iter().zip(bases).zip(&sides) {
            if !is_newer(base) {
                continue;
            }
            // A ledger of version 1 does not say what was checked out.
            let base = base.map_or(Node::content(before).map(Vec::from), |it| {
                it.map(as_on_disk)
            });
            if base.as_deref() == after.content() {
                // It only discarded edits, so there is nothing of it that a commit could have.
                continue;
            }
            let since = merge::hunks(&merge::lines(base.as_deref().unwrap_or_default()), &lines);
            let is_new = |range: &std::ops::Range<usize>| {
                let mut hunks = since.iter();
                base.is_some() != committed.is_some()
                    || hunks.any(|it| it.new.start <= range.end && range.start <= it.new.end)
            };
            let found = regions.iter().filter(|it| is_new(&it.hunk.new));
            let found = found
                .flat_map(|it| &it.parts)
                .filter(|it| step.parts.contains(it));
            parts.extend(found.filter(|it| !(conflicts.contains(it) && intact.contains(it))));
        }
        parts
    }
}

/// A file as git holds it.
struct Versions<'a> {
    committed: Option<&'a [u8]>,
    /// For each step, the file in the commit that the step was made on, if that commit is known.
    bases: Vec<Option<Option<&'a [u8]>>>,
    is_clean: bool,
}
