//! Noticing the protected files that appear while a confined command runs. A mount cannot protect a
//! name that does not exist yet.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vibing_core::policy::{Confinement, GitAccess};

use super::repository::Repository;
use super::sight::protected_paths;
use super::survey::survey;
use super::{Plan, Rules, Sandbox};
use crate::ledger::Uncovered;
use crate::project::Project;

/// The files that any chat has been allowed to write, and when.
static AUTHORISED: Mutex<Vec<(Instant, PathBuf)>> = Mutex::new(Vec::new());
const AUTHORISED_FOR: Duration = Duration::from_secs(24 * 3600);

/// Says that `path` is about to be written with the user's consent, whatever commands are running.
pub fn note_authorised(path: &Path) {
    let mut authorised = AUTHORISED.lock();
    authorised.retain(|it| it.0.elapsed() < AUTHORISED_FOR && it.1 != path);
    authorised.push((Instant::now(), path.into()));
}

/// The protected paths that exist, each with its target if it is a link.
type Existing = BTreeMap<PathBuf, Option<PathBuf>>;

#[derive(Default)]
pub struct Watch {
    before: Mutex<Option<Before>>,
    running: Running,
}

/// Each command that can write holds a clone of this for as long as it may be running.
pub type Running = Arc<()>;

/// How things stood before the commands that have not been reviewed yet.
struct Before {
    time: Instant,
    existing: Existing,
    uncovered: Uncovered,
    git: GitAccess,
    /// Git's own files that the command could create, and that would make git run a program.
    controlling: Vec<PathBuf>,
}

impl Watch {
    /// Call this before a command starts.
    pub fn start(
        &self,
        plan: &Plan,
        confinement: &Confinement,
        uncovered: Uncovered,
    ) -> Option<Running> {
        if confinement.read_only.is_some() {
            return None;
        }
        *self.before.lock() = Some(Before {
            time: Instant::now(),
            existing: existing(plan.protected.iter().chain(&plan.controlling).cloned()),
            controlling: plan.controlling.clone(),
            git: confinement.git,
            uncovered,
        });
        Some(self.running.clone())
    }

    pub fn is_idle(&self) -> bool {
        self.before.lock().is_none()
    }

    /// The outermost protected paths that have appeared since the last call, and that nothing
    /// explains. The caller moves them away, or has them authorised. Blocks.
    pub fn take_new(&self, sandbox: &Sandbox, rules: &Rules) -> Vec<PathBuf> {
        let mut before = self.before.lock();
        let goes_on = Arc::strong_count(&self.running) > 1;
        let new = before.as_mut().map(|it| it.take_new(sandbox, rules));
        before.take_if(|_| !goes_on);
        new.unwrap_or_default()
    }
}

fn existing(paths: impl IntoIterator<Item = PathBuf>) -> Existing {
    let paths = paths.into_iter().filter(|it| it.symlink_metadata().is_ok());
    paths
        .map(|path| (path.clone(), path.read_link().ok()))
        .collect()
}

impl Before {
    fn take_new(&mut self, sandbox: &Sandbox, rules: &Rules) -> Vec<PathBuf> {
        let root = &sandbox.site.root;
        let marks = survey(root, rules, |it| self.uncovered.rebuilt.contains(it));
        let paths = protected_paths(sandbox, &rules.policy, &marks);
        let mut now = existing(paths.into_iter().chain(self.controlling.iter().cloned()));
        let changed = now
            .iter()
            .filter(|(path, link)| self.existing.get(*path) != Some(link));
        let mut new: Vec<_> = changed.map(|it| it.0.clone()).collect();
        new.dedup_by(|inner, outer| inner.starts_with(outer));
        new.retain(|path| {
            !self.was_read_only(path)
                && !self.is_authorised(path)
                && !is_harmless_repository(sandbox, path)
        });
        // A file that is as git's index has it comes from a checkout or a clone, unless the
        // command could put it there itself.
        let trusts_index = self.git < GitAccess::Write || self.git == GitAccess::Checkout;
        let tops = now
            .keys()
            .filter(|it| it.ends_with(".git") && trusts_index && !new.is_empty())
            .filter_map(|it| it.parent());
        let tops: BTreeSet<_> = tops
            .filter(|it| it != root || self.existing.contains_key(&root.join(".git")))
            .collect();
        for repository in tops
            .into_iter()
            .filter_map(|top| Repository::at(sandbox, top))
        {
            let checked_out =
                repository.checked_out(&Vec::from_iter(new.iter().map(PathBuf::as_path)));
            new.retain(|path| !checked_out.contains(path));
        }
        now.retain(|path, _| !new.iter().any(|it| path.starts_with(it)));
        self.existing = now;
        new
    }

    fn was_read_only(&self, path: &Path) -> bool {
        let mut above = path.ancestors().skip(1);
        above.any(|it| {
            self.existing.contains_key(it)
                && !(it.ends_with(".git") && self.git >= GitAccess::Write)
        })
    }

    fn is_authorised(&self, path: &Path) -> bool {
        let authorised = AUTHORISED.lock();
        authorised
            .iter()
            .any(|(time, file)| *time > self.time && file.starts_with(path))
    }
}

/// Whether `path` is the `.git` of a plain clone, a new repository, or a work tree of this project.
fn is_harmless_repository(sandbox: &Sandbox, path: &Path) -> bool {
    let Some(top) = path.parent().filter(|_| path.ends_with(".git")) else {
        return false;
    };
    sandbox.forget_git(top);
    let is_work_tree = || {
        top != sandbox.site.root && Project::of(top).main == Project::of(&sandbox.site.root).main
    };
    Repository::at(sandbox, top)
        .is_some_and(|it| it.is_harmless() || is_work_tree() && it.common != *path)
}
