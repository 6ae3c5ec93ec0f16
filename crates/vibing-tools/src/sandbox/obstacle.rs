//! Whether git would have to handle a file that the sandbox hides or protects.
//!
//! Git does not undo a checkout or a merge that fails on one file. So this is found out beforehand.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vibing_core::policy::{Confinement, GitWork};

use super::repository::Repository;
use super::secrecy::without_secrets;
use super::survey::Mark;
use super::{Rules, Sandbox, Sight};
use crate::ledger::Uncovered;
use crate::workspace::{disk, place};

const MOST_REVISIONS: usize = 20;

/// Returns the name of such a file. Blocks.
pub fn git_obstacle(
    sandbox: &Sandbox,
    rules: &Rules,
    uncovered: Uncovered,
    work: &GitWork,
) -> Option<String> {
    let site = &sandbox.site;
    let repository = Repository::at(sandbox, &site.root)?;
    let sight = Sight::new(sandbox, rules, &Confinement::default(), uncovered);
    let (mut hidden, mut read_only) = (
        Vec::new(),
        Vec::from_iter(sight.uncovered.data.iter().map(PathBuf::as_path)),
    );
    read_only.retain(|it| !rules.policy.is_opened(it));
    for (path, mark) in sight.marks.iter().filter(|it| !it.0.ends_with(".git")) {
        let has_secrets = || without_secrets(&disk::read(path).ok()??);
        match mark {
            Mark::Protected => read_only.push(path),
            Mark::Settings if has_secrets().is_none() => {}
            Mark::Settings | Mark::Hidden { .. } => hidden.push(path.as_path()),
        }
    }
    read_only.retain(|it| !hidden.contains(it));
    let all = [&hidden[..], &read_only].concat();
    let first = |listing: Vec<u8>| {
        let name = listing.split_str("\0").next().filter(|it| !it.is_empty())?;
        Some(name.rsplit_str("\t").next()?.to_str_lossy().into_owned())
    };
    let differing =
        |versions: &[&str], paths: &[&Path]| first(repository.differences(versions, paths));
    let paths = |words: &[String]| {
        Vec::from_iter(words.iter().map(|it| place(&site.folder.join(it)).spelled))
    };

    let named = paths(&work.paths).into_iter().find(|path| {
        let candidates = if work.rewrites_files || !work.folders.is_empty() {
            &all
        } else {
            &hidden
        };
        candidates.iter().any(|it| path.starts_with(it))
    });
    let in_folder = || {
        let folders = paths(&work.folders);
        let inner = all
            .iter()
            .find(|it| folders.iter().any(|folder| it.starts_with(folder)));
        inner.map(|it| it.to_path_buf())
    };
    if let Some(path) = named.or_else(in_folder) {
        return Some(site.show(&path).into());
    }
    let conflicted = first(repository.list(&["--unmerged"], &hidden));
    if conflicted.is_some() || !work.rewrites_files {
        return conflicted;
    }
    // Git skips a hidden file that is only changed on disk.
    let changed = differing(&["--cached"], &all).or_else(|| differing(&[], &read_only));
    changed.or_else(|| {
        let mut revisions = work
            .revisions
            .iter()
            .filter(|it| *it != "HEAD")
            .take(MOST_REVISIONS);
        revisions.find_map(|word| {
            let verify = [
                "rev-parse",
                "-q",
                "--verify",
                "--end-of-options",
                &format!("{word}^{{commit}}"),
            ];
            let commit = repository.git.text(&verify).ok()?;
            let (commit, is_stash) = (commit.trim(), word.starts_with("stash"));
            let own = differing(&[&format!("{commit}^"), commit], &all);
            own.or_else(|| (!is_stash).then(|| differing(&["HEAD", commit], &all))?)
        })
    })
}
