//! What is on disk, in the folders that a command is about to see.

use std::collections::BTreeSet;
use std::path::PathBuf;

use vibing_core::policy::{Confinement, Policy};

use super::survey::{Mark, survey};
use super::{Rules, Sandbox};
use crate::ledger::{Uncovered, is_rebuilt};
use crate::workspace::resolve;

pub struct Sight {
    pub uncovered: Uncovered,
    pub(super) marks: Vec<(PathBuf, Mark)>,
    /// The paths whose edit would ask. They need not exist.
    pub protected: BTreeSet<PathBuf>,
    /// The top of each git work tree.
    pub work_trees: BTreeSet<PathBuf>,
}

impl Sight {
    /// Does the slow part of a first look, whose results are remembered. Blocks.
    pub fn look_ahead(sandbox: &Sandbox, rules: &Rules) {
        let root = &sandbox.site.root;
        let marks = survey(root, rules, |it| is_rebuilt(it, root));
        protected_paths(sandbox, &rules.policy, &marks);
        sandbox.toolchains();
    }

    /// Blocks.
    pub fn new(
        sandbox: &Sandbox,
        rules: &Rules,
        confinement: &Confinement,
        uncovered: Uncovered,
    ) -> Self {
        let root = &sandbox.site.root;
        let further = [
            &sandbox.reads,
            &sandbox.writes,
            &confinement.reads,
            &confinement.writes,
        ];
        let further: BTreeSet<_> = further
            .into_iter()
            .flatten()
            .map(|it| resolve(it))
            .collect();
        let mut marks = survey(root, rules, |it| uncovered.rebuilt.contains(it));
        for top in further
            .iter()
            .filter(|it| it.is_dir() && !it.starts_with(root))
        {
            marks.extend(survey(top, rules, |it| {
                it.starts_with(root) || it.join("CACHEDIR.TAG").exists()
            }));
        }
        let protected = protected_paths(sandbox, &rules.policy, &marks);
        marks.retain(|(_, mark)| *mark != Mark::Protected);
        let existing = protected.iter().filter(|it| it.exists());
        marks.extend(existing.clone().map(|it| (it.clone(), Mark::Protected)));
        let work_trees = existing
            .filter(|it| it.ends_with(".git"))
            .filter_map(|it| it.parent());
        Self {
            work_trees: work_trees.map(Into::into).collect(),
            uncovered,
            marks,
            protected,
        }
    }
}

/// The paths whose edit would ask: those among `marks`, and those that are known by their place.
pub fn protected_paths(
    sandbox: &Sandbox,
    policy: &Policy,
    marks: &[(PathBuf, Mark)],
) -> BTreeSet<PathBuf> {
    let site = &sandbox.site;
    let autorun = site.autorun.iter().flat_map(|it| it.listed());
    let mut listed: Vec<_> = autorun.chain(site.protected.iter().cloned()).collect();
    let writable: Vec<_> = sandbox
        .writes
        .iter()
        .map(|it| resolve(it))
        .chain([site.root.clone()])
        .collect();
    listed.retain(|path| {
        writable.iter().any(|it| path.starts_with(it) && path != it) && !policy.may_change(path)
    });
    let marked = marks.iter().filter(|it| it.1 == Mark::Protected);
    marked.map(|it| it.0.clone()).chain(listed).collect()
}
