//! What must be taken back together, and what must stay, so that no last copy is destroyed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::head::Repositories;
use super::layers::Target;
use super::log::Log;
use super::record::{Change, Side, State};

/// Adds to `parts` the other changes of their commands that belong with them.
///
/// A file that was moved goes back as one: its deletion and its creation. Any other file that a
/// command created may hold what the command deleted, as an archive does, so those files come back
/// before it goes, even if their deletion was accepted.
pub fn add_related(log: &Log, parts: &mut HashSet<u64>) {
    let mut commands = HashMap::<_, Vec<&Change>>::new();
    for change in &log.changes {
        let stands = matches!(log.state(change.first), State::Pending | State::Accepted);
        if let Some(id) = change.command.filter(|_| stands) {
            commands.entry(id).or_default().push(change);
        }
    }
    for changes in commands.values() {
        let (mut deleted, mut written) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for &change in changes {
            if change.is_deletion() {
                deleted.entry(&change.before).or_default().push(change);
            } else if change.after != Side::Lost {
                written.entry(&change.after).or_default().push(change);
            }
        }
        let is_chosen = |it: &&Change| it.parts().any(|part| parts.contains(&part));
        let has_new_file = changes.iter().copied().filter(is_chosen).any(|it| {
            it.is_creation() && (it.after == Side::Lost || !deleted.contains_key(&it.after))
        });
        let chosen = changes.iter().copied().filter(is_chosen);
        let origins: HashSet<_> = chosen
            .filter_map(|it| Some(&it.origin.as_ref()?.0))
            .collect();
        let mut related: Vec<&Change> = changes
            .iter()
            .copied()
            .filter(|it| {
                origins.contains(&it.path)
                    && (it.is_deletion() || log.state(it.first) == State::Pending)
            })
            .collect();
        for (content, origins) in &deleted {
            match written.get(content).map(Vec::as_slice) {
                Some(copies) if copies.iter().any(is_chosen) => related.extend(origins),
                Some([copy]) if origins.len() == 1 && is_chosen(&origins[0]) => related.push(copy),
                None if has_new_file => related.extend(origins),
                _ => {}
            }
        }
        parts.extend(related.into_iter().flat_map(Change::parts));
    }
}

/// The files of a reject that were not restored, which keep others from being deleted.
#[derive(Default)]
pub struct Unrestored {
    by_path: HashMap<PathBuf, String>,
    by_command: HashMap<u64, String>,
    /// The latest deletion that was not undone, by the number of its part. An earlier change may
    /// have put its content in another file.
    deletion: Option<(u64, String)>,
    /// The contents of the deleted files that are back.
    restored: HashSet<Side>,
}

impl Unrestored {
    pub fn add(&mut self, target: &Target, name: &str) {
        self.by_path.insert(target.path.clone(), name.into());
        for change in target.steps.iter().map(|it| &it.change) {
            if let Some(command) = change.command.filter(|_| !change.is_creation()) {
                self.by_command
                    .entry(command)
                    .or_insert_with(|| name.into());
                if change.is_deletion() {
                    self.deletion = self.deletion.take().max(Some((change.first, name.into())));
                }
            }
        }
    }

    pub fn note_restored(&mut self, target: &Target) {
        let deletions = target.steps.iter().filter(|it| it.change.is_deletion());
        self.restored
            .extend(deletions.map(|it| it.change.before.clone()));
    }

    /// Why the file must stay as it is. `deletes` says whether it would be deleted.
    pub fn reason_to_keep(&self, target: &Target, deletes: bool) -> Option<String> {
        let mut steps = target
            .steps
            .iter()
            .filter(|it| !self.restored.contains(&it.change.after));
        let name = steps.find_map(|step| {
            let origin = step
                .change
                .origin
                .as_ref()
                .and_then(|it| self.by_path.get(&it.0));
            // A stash that the agent made can hold any file that was not restored.
            let stashed = step
                .change
                .copied_from
                .as_ref()
                .and(self.by_command.values().min());
            let own = step.change.command.and_then(|it| self.by_command.get(&it));
            let later = self.deletion.as_ref().filter(|it| it.0 > step.change.first);
            origin
                .or(stashed)
                .or(own.or(later.map(|(_, name)| name)).filter(|_| deletes))
        })?;
        Some(format!(
            "it may hold what was in {name}, which was not restored"
        ))
    }
}

/// Why taking back the changes to a file could destroy something that came from elsewhere. Blocks
/// if the changes came from git.
pub fn caution(target: &Target, log: &Log, repositories: &mut Repositories) -> Option<String> {
    target.steps.iter().map(|it| &it.change).find_map(|change| {
        let source = change.copied_from.as_ref();
        let source = source.filter(|stash| !log.has_stashed(&target.path, stash));
        if source.is_some_and(|commit| !repositories.reaches(&target.path, commit)) {
            return Some("its changes came from a stash or a branch that has been dropped".into());
        }
        change
            .caution
            .clone()
            .filter(|_| change.before != Side::Lost)
    })
}

/// Whether the obstacle is gone once the files in `deleted` are.
pub fn is_cleared(obstacle: &Path, deleted: &HashSet<PathBuf>) -> bool {
    deleted.contains(obstacle)
        || !obstacle.is_symlink()
            && obstacle.read_dir().is_ok_and(|mut entries| {
                entries.all(|it| it.is_ok_and(|it| is_cleared(&it.path(), deleted)))
            })
}
