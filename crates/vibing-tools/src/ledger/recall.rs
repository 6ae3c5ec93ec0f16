//! What the ledger knows of one file's past, so that the user's changes can be told from the agent's.
//! All of this blocks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vibing_core::digest::Digest;
use vibing_core::environment::Environment;
use vibing_core::merge::{self, Correction, Hunk};

use super::Ledger;
use super::contents::Cache;
use super::log::Log;
use super::record::{Change, Side};
use super::snapshot::git_for;
use crate::git::work_tree;

/// How many of a file's latest rejects are remembered.
const MOST_REJECTS: usize = 20;

/// A recorded change. A file that does not exist counts as empty.
pub struct Past {
    /// Whether a reject, a rewind or the undoing of one made it.
    pub is_reject: bool,
    pub before: Arc<[u8]>,
    pub after: Arc<[u8]>,
}

impl Past {
    fn of(log: &Log, change: &Change, cache: &mut Cache) -> Option<Self> {
        let mut content = |side: &Side| match side {
            Side::Absent => Some(Arc::default()),
            Side::Kept(digest) => log.contents.get(digest, cache),
            _ => None,
        };
        Some(Self {
            is_reject: change.turn.is_none(),
            before: content(&change.before)?,
            after: content(&change.after)?,
        })
    }
}

impl Ledger {
    /// Marks the present moment, for [`Self::changes_since`].
    pub(crate) fn position(&self) -> u64 {
        self.log().next_part()
    }

    /// As [`Self::position`], from memory. `None` while the log is in use. This does not block.
    pub fn known_position(&self) -> Option<u64> {
        Some(self.log.try_lock()?.next_part())
    }

    /// Oldest first.
    pub(crate) fn changes_since(&self, path: &Path, position: u64) -> Vec<Past> {
        let (log, mut cache) = (self.log(), Cache::new());
        let changes = log
            .by_path
            .get(path)
            .into_iter()
            .flatten()
            .filter(|it| it.first >= position);
        changes
            .filter_map(|it| Past::of(&log, it, &mut cache))
            .collect()
    }

    /// The files that the agent's commands have changed since `position`, and whether each is new.
    pub(crate) fn changed_by_commands(&self, position: u64) -> BTreeMap<PathBuf, bool> {
        let log = self.log();
        let changes = log
            .changes
            .iter()
            .rev()
            .take_while(|it| it.first >= position);
        changes
            .filter(|it| it.command.is_some())
            .map(|it| (it.path.clone(), it.is_creation()))
            .collect()
    }

    /// The content with this digest that the agent gave a file, and the position just after that.
    pub(crate) fn written(&self, path: &Path, digest: &Digest) -> Option<(Arc<[u8]>, u64)> {
        let (log, side) = (self.log(), Side::Kept(digest.clone()));
        let change = log
            .by_path
            .get(path)?
            .iter()
            .rfind(|it| it.turn.is_some() && it.after == side)?;
        Some((
            log.contents.get(digest, &mut Cache::new())?,
            change.parts().end,
        ))
    }

    /// The content with this digest that git has for a file which the agent never changed.
    pub(crate) fn untouched(
        &self,
        path: &Path,
        digest: &Digest,
        environment: &Environment,
    ) -> Option<(Arc<[u8]>, u64)> {
        let top = work_tree(path.parent()?).filter(|_| !self.log().by_path.contains_key(path))?;
        let name = path.strip_prefix(top).ok()?.to_str()?;
        let versions = git_for(top, environment)?
            .objects(&[format!("HEAD:{name}"), format!(":{name}")])
            .ok()?;
        Some((
            versions
                .into_iter()
                .flatten()
                .find(|it| Digest::of(it) == *digest)?
                .into(),
            self.position(),
        ))
    }

    /// Each hunk that the user has rejected in a file, as the change that took it back.
    pub(crate) fn rejected(&self, path: &Path) -> Vec<Correction> {
        let (log, mut cache, mut all) = (self.log(), Cache::new(), Vec::new());
        let rejections = log
            .rejections
            .iter()
            .rev()
            .filter(|it| it.path == path && !it.is_rewind);
        for rejection in rejections.take(MOST_REJECTS) {
            let changes = log.by_path.get(path).into_iter().flatten();
            for change in
                changes.filter(|it| it.parts().any(|part| rejection.parts.contains(&part)))
            {
                let Some(past) = Past::of(&log, change, &mut cache) else {
                    continue;
                };
                let hunks = change
                    .parts()
                    .zip(&change.hunks)
                    .filter(|(part, _)| rejection.parts.contains(part));
                let hunks: Vec<_> = hunks
                    .map(|(_, it)| Hunk {
                        old: it.new.clone(),
                        new: it.old.clone(),
                    })
                    .collect();
                all.extend(Correction::of(
                    path,
                    [&merge::lines(&past.after), &merge::lines(&past.before)],
                    &hunks,
                ));
            }
        }
        all
    }
}
