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
use super::record::{Change, Side};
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
            if let Some((top, head)) = repositories.find(path) {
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
            let is_older = |(_, steps): &File| {
                steps
                    .iter()
                    .any(|it| it.change.base.as_ref() != Some(&head))
            };
            let older: Vec<_> = files.iter().copied().filter(is_older).collect();
            let dirty = older.first().and_then(|_| git.dirty_files().ok());
            let all = self.in_commit(&git, &top, &head, &older, dirty.as_ref());
            let mut users = head.clone();
            while let Some(earlier) = own.remove(&users) {
                users = earlier;
            }
            let by_user = if users == head {
                all.clone()
            } else {
                self.in_commit(&git, &top, &users, &older, None)
            };
            committed.by_agent.extend(all.difference(&by_user));
            committed.by_user.extend(all.intersection(&by_user));
            let earlier = self.in_other_commits(&git, &top, &head, &files, &all);
            committed.by_user.extend(earlier);
            committed
                .by_user
                .extend(build_output(&git, &top, &users, &older));
        }
        committed
    }

    /// The parts, other than those that are `known`, that a commit has which was made after them and
    /// is not `head`. It may be on another branch, or a later commit may have changed the lines again.
    fn in_other_commits(
        &self,
        git: &Reader,
        top: &Path,
        head: &str,
        files: &[File],
        known: &HashSet<u64>,
    ) -> HashSet<u64> {
        let mut wanted = HashMap::new();
        for &(path, steps) in files {
            let open = steps
                .iter()
                .filter(|it| it.parts.iter().any(|it| !known.contains(it)));
            let since = open.filter_map(|it| it.change.time).min();
            wanted.extend(since.map(|since| (path.as_path(), (steps, path, since))));
        }
        let since = wanted.values().map(|it| format!("--since=@{}", it.2)).min();
        let log = [
            "log",
            "HEAD",
            "--branches",
            "--reverse",
            "--no-renames",
            "--name-only",
            "-z",
            "--format=%x01%ct %H",
        ];
        let log = since.and_then(|since| git.run([&log[..], &[&since, "--"]].concat()).ok());
        let (mut parts, mut tries) = (HashSet::new(), 0..MOST_COMMITS);
        for entry in log.unwrap_or_default().split_str("\x01") {
            let mut fields = entry
                .split_str("\0")
                .map(|it| it.trim_start_with(|it| it == '\n'));
            let about = fields.next().unwrap_or_default().to_str_lossy();
            let (time, commit) = about.split_once(' ').unwrap_or_default();
            let changed = fields.filter_map(|name| wanted.get(&*top.join(OsStr::from_bytes(name))));
            let changed: Vec<File> = changed.map(|&(steps, path, _)| (path, steps)).collect();
            if changed.is_empty() || commit == head || tries.next().is_none() {
                continue;
            }
            let found = self.in_commit(git, top, commit, &changed, None);
            let steps = changed.iter().flat_map(|(_, steps)| steps.iter());
            for step in steps.filter(|it| it.change.time <= time.parse().ok()) {
                // Times are whole seconds, so a commit may seem later than a change that came after it.
                let mut own = step
                    .parts
                    .iter()
                    .filter(|it| found.contains(it) && !known.contains(it))
                    .peekable();
                let base = step.change.base.as_deref().unwrap_or_default();
                if own.peek().is_some()
                    && git
                        .run(["merge-base", "--is-ancestor", commit, base])
                        .is_err()
                {
                    parts.extend(own);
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
        for ((step, (before, after)), _) in steps
            .iter()
            .zip(&sides)
            .zip(&bases)
            .filter(|it| is_newer(it.1))
        {
            conflicts.extend(reversal.revert(before.content(), after.content(), &step.fates));
        }
        // A part that HEAD has only in conflict, while the file has it whole, came after the commit.
        let undone = layers::undo(present.as_deref(), None, &steps, &sides);
        let intact = undone.regions.into_iter().filter(|it| !it.conflict);
        let intact = intact
            .flat_map(|it| it.parts)
            .filter(|it| !undone.absent.contains(it));
        let intact: HashSet<_> = intact.collect();
        let regions = reversal.regions();
        let lines = merge::lines(committed.as_deref().unwrap_or_default());
        for ((step, base), (before, after)) in steps.iter().zip(bases).zip(&sides) {
            // A deletion is not in a commit that has the file.
            if !is_newer(base) || step.change.is_deletion() && committed.is_some() {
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

/// The parts of the ignored files that commands created before the user's latest `commit`. Nobody
/// would ever commit those, and they hold nothing of the user's.
fn build_output(git: &Reader, top: &Path, commit: &str, files: &[File]) -> Vec<u64> {
    let created = files.iter().filter(|(_, steps)| {
        steps.iter().all(|it| it.change.command.is_some())
            && steps.last().is_some_and(|it| {
                it.change.is_creation() && it.change.base.as_deref() != Some(commit)
            })
    });
    let created: HashMap<_, _> = created
        .filter_map(|(path, steps)| {
            Some((path.strip_prefix(top).ok()?.as_os_str().as_bytes(), steps))
        })
        .collect();
    if created.is_empty() {
        return Vec::new();
    }
    let names = bstr::join("\0", created.keys());
    let ignored = git
        .run_with_input(&["check-ignore", "-z", "--stdin"], &names)
        .unwrap_or_default();
    let mut parts = Vec::new();
    for steps in ignored.split_str("\0").filter_map(|it| created.get(it)) {
        // Once the user has written in the file, or has committed, later changes are to be reviewed.
        let mut last: Option<&Change> = None;
        for Step {
            change, parts: own, ..
        } in steps.iter().rev()
        {
            if last.is_some_and(|it| it.after != change.before || it.base != change.base) {
                break;
            }
            parts.extend(own);
            last = Some(change);
        }
    }
    parts
}

/// A file as git holds it.
struct Versions<'a> {
    committed: Option<&'a [u8]>,
    /// For each step, the file in the commit that the step was made on, if that commit is known.
    bases: Vec<Option<Option<&'a [u8]>>>,
    is_clean: bool,
}
