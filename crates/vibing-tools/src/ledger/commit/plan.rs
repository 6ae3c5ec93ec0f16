//! Working out what HEAD becomes with one ledger's changes, and nothing else.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use serde::Serialize;
use vibing_core::merge::{self, Content, Fate};

use super::git::{Entries, Entry, FILE, Git, LINK, PROGRAM};
use crate::git::{Checkout, work_tree};
use crate::ledger::draft::{Node, permissions};
use crate::ledger::layers::{Layers, Special, Target};
use crate::ledger::record::{Side, State};
use crate::ledger::{Ledger, LedgerError};
use crate::workspace::{Workspace, blocking};

const ENTANGLED: &str = "build on uncommitted lines that are not its own. Commit those first";
const EDITED: &str = "have been edited since. To commit them as they are now, accept them first";

#[derive(Serialize)]
pub struct CommitPlan {
    pub files: Vec<CommitFile>,
    /// Sentences about the changes that git cannot hold.
    pub left_out: Vec<String>,
    /// Of the latest commits, one on each line.
    #[serde(skip)]
    pub earlier_subjects: String,
    #[serde(skip)]
    pub(super) git: Git,
    #[serde(skip)]
    pub(super) head: Option<String>,
    #[serde(skip)]
    pub(super) tree: Entries,
}

/// Its contents are as they would be in the work tree.
#[derive(Serialize)]
pub struct CommitFile {
    /// From the top of the work tree.
    pub name: String,
    #[serde(skip)]
    pub path: PathBuf,
    #[serde(skip)]
    pub before: Option<Vec<u8>>,
    #[serde(skip)]
    pub after: Option<Vec<u8>>,
    #[serde(skip)]
    pub(super) key: BString,
    #[serde(skip)]
    pub(super) mode: u32,
}

impl Ledger {
    /// It covers the changes that are pending or accepted, and not committed yet.
    pub async fn plan_commit(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<CommitPlan, LedgerError> {
        let fail = LedgerError::Commit;
        let top = work_tree(workspace.root())
            .ok_or_else(|| fail("this is not a git repository.".into()))?;
        if let Some(operation) = Checkout::of(top).operation {
            return Err(fail(format!(
                "a {operation} is under way. Finish it with git."
            )));
        }
        let git = Git {
            top: top.into(),
            environment: workspace.environment().clone(),
            index: None,
        };
        let head = git.head().await;
        let tree = git.tree(head.as_deref()).await.map_err(fail)?;
        let mut steps = self.steps(&self.uncommitted_parts(workspace).await?);
        let key_of = |path: &Path| {
            Some(BString::from(
                path.strip_prefix(top).ok()?.as_os_str().as_bytes(),
            ))
        };
        let mut left_out = Vec::new();
        steps.retain(|path, _| {
            let is_own = key_of(path).is_some() && path.parent().and_then(work_tree) == Some(top);
            left_out.extend(
                (!is_own).then(|| format!("{} is not in this repository.", workspace.name(path))),
            );
            is_own
        });
        let untracked = steps
            .keys()
            .filter_map(|it| key_of(it))
            .filter(|it| !tree.contains_key(it));
        let ignored = git
            .run(
                &["check-ignore", "-z", "--stdin"],
                &bstr::join("\0", untracked),
            )
            .await
            .unwrap_or_default();
        let ignored: HashSet<_> = ignored.split_str("\0").collect();
        steps.retain(|path, _| key_of(path).is_some_and(|it| !ignored.contains(it.as_slice())));

        let mut files = Vec::new();
        for target in self.read_targets(workspace, steps, |it| it).await {
            let key = key_of(&target.path).unwrap_or_default();
            let (name, entry) = (key.to_string(), tree.get(&key));
            let layers = match &target.layers {
                Ok(layers) if !matches!(layers.special, Some(Special::MoveTo(_))) => layers,
                _ => {
                    left_out.push(format!(
                        "{name} has no copy in the ledger, so its changes cannot be told apart."
                    ));
                    continue;
                }
            };
            if has_unsaved_changes(layers) {
                return Err(fail(format!(
                    "some changes to {name} are not saved. Save it first."
                )));
            } else if layers.disk.regions.is_empty() && layers.mode.is_none() {
                continue;
            }
            let before = match entry {
                Some(entry) => Some(git.content(&key, entry).await.map_err(fail)?),
                None => None,
            };
            let after = self.committed_content(&target, layers, before.as_deref());
            let after =
                after.map_err(|why| fail(format!("the agent's changes to {name} {why}.")))?;
            let mode = mode(&target.path, layers, entry);
            if after != before || entry.is_some_and(|it| it.mode != mode) {
                files.push(CommitFile {
                    name,
                    path: target.path,
                    before,
                    after,
                    key,
                    mode,
                });
            }
        }
        if files.is_empty() {
            return Err(fail(
                format!("there are no changes to commit. {}", left_out.join(" "))
                    .trim_end()
                    .into(),
            ));
        }
        let earlier_subjects = git
            .text(&["log", "-8", "--no-show-signature", "--format=%s"])
            .await
            .unwrap_or_default()
            + "\n";
        Ok(CommitPlan {
            files,
            left_out,
            earlier_subjects,
            git,
            head,
            tree,
        })
    }

    async fn uncommitted_parts(
        self: &Arc<Self>,
        workspace: &Workspace,
    ) -> Result<HashSet<u64>, LedgerError> {
        self.catch_up(workspace).await?;
        let (ledger, environment) = (self.clone(), workspace.environment().clone());
        blocking(move || {
            let log = ledger.log();
            log.check()?;
            let parts = log
                .changes
                .iter()
                .filter(|it| it.turn.is_some())
                .flat_map(|it| it.parts());
            let parts: HashSet<_> = parts
                .filter(|it| matches!(log.state(*it), State::Pending | State::Accepted))
                .collect();
            drop(log);
            let committed = ledger.committed(&ledger.steps(&parts), &environment);
            Ok(&(&parts - &committed.by_user) - &committed.by_agent)
        })
        .await
    }

    /// What the file holds in the commit, or why the changes cannot be made to `head` by themselves.
    fn committed_content(
        &self,
        target: &Target,
        layers: &Layers,
        head: Content,
    ) -> Result<Option<Vec<u8>>, &'static str> {
        let conflicts = layers.disk.regions.iter().filter(|it| it.conflict);
        let is_as_accepted = conflicts
            .flat_map(|it| &it.parts)
            .all(|it| self.log().state(*it) == State::Accepted);
        if let Some(Special::Replace { present, .. }) = &layers.special {
            return match present {
                _ if !is_as_accepted => Err(EDITED),
                Node::Link(to) => Ok(Some(to.as_os_str().as_bytes().into())),
                _ => Ok(present.content().map(Vec::from)),
            };
        }
        let (without, present) = (
            layers.disk.result.as_deref(),
            layers.disk.present.as_deref(),
        );
        if layers.disk.regions.is_empty() {
            return head.map(|it| Some(it.into())).ok_or(ENTANGLED);
        }
        // Lines that the user has put among the agent's stay out. But no line is committed that the
        // user has since removed or corrected.
        let is_intact = |written: &Option<Vec<u8>>| {
            let now = gains(head.unwrap_or_default(), present.unwrap_or_default());
            let own = gains(
                head.unwrap_or_default(),
                written.as_deref().unwrap_or_default(),
            );
            own.iter()
                .all(|(line, gain)| *gain < 0 || now.get(line) >= Some(gain))
        };
        let written = layers
            .disk
            .has_conflict()
            .then(|| self.as_written(target, head));
        match written.flatten().filter(is_intact) {
            Some(written) => Ok(written),
            // The file's own lines are used, so that what a formatter has made of them is committed.
            None if is_as_accepted => transfer(without, present, head).ok_or(ENTANGLED),
            None => Err(EDITED),
        }
    }

    /// `head` with the changes as the agent made them. The outer `None` means that they do not fit.
    fn as_written(&self, target: &Target, head: Content) -> Option<Option<Vec<u8>>> {
        let steps: Vec<_> = target
            .steps
            .iter()
            .filter(|it| !matches!(it.change.after, Side::Mode(_)))
            .collect();
        let sides = self.sides(&steps).ok()?;
        steps.iter().zip(sides).rev().try_fold(
            head.map(Vec::from),
            |text, (step, (before, after))| {
                let (old, new) = (before.content(), after.content());
                let (mut lines, added) = (
                    merge::lines(old.unwrap_or_default()),
                    merge::lines(new.unwrap_or_default()),
                );
                for (hunk, _) in step
                    .fates
                    .iter()
                    .rev()
                    .filter(|it| matches!(it.1, Fate::Revert(_)))
                {
                    lines.splice(hunk.old.clone(), added[hunk.new.clone()].iter().copied());
                }
                transfer(old, new.map(|_| lines.concat()).as_deref(), text.as_deref())
            },
        )
    }
}

/// Makes the change from `before` to `after` in `text`. The outer `None` means that it does not fit.
pub fn transfer(before: Content, after: Content, text: Content) -> Option<Option<Vec<u8>>> {
    match (before, after, text) {
        _ if before == text || after == text => Some(after.map(Vec::from)),
        (Some(_), None, _) => Some(None),
        (Some(before), Some(after), Some(text)) => {
            // Git may check a file out with other line endings than it has here.
            let text = match (merge::line_ending(before), merge::line_ending(text)) {
                (own, theirs) if own != theirs => text.replace(theirs, own),
                _ => text.to_vec(),
            };
            // A merge passes over a part that it has no place for.
            merge::apply(before, after, &text)
                .filter(|it| gains(&text, it) == gains(before, after))
                .map(Some)
        }
        _ => None,
    }
}

/// How many of each line `after` has more than `before`.
fn gains<'a>(before: &'a [u8], after: &'a [u8]) -> HashMap<&'a [u8], isize> {
    let mut gains = HashMap::new();
    for (line, gain) in before
        .lines()
        .map(|it| (it, -1))
        .chain(after.lines().map(|it| (it, 1)))
    {
        *gains.entry(line).or_default() += gain;
    }
    gains.retain(|_, gain| *gain != 0);
    gains
}

fn has_unsaved_changes(layers: &Layers) -> bool {
    let on_disk: HashSet<_> = layers
        .disk
        .regions
        .iter()
        .flat_map(|it| &it.parts)
        .collect();
    layers
        .buffer
        .iter()
        .flat_map(|it| &it.regions)
        .flat_map(|it| &it.parts)
        .any(|it| !on_disk.contains(it))
}

/// A change of permissions is committed only if it is the agent's.
fn mode(path: &Path, layers: &Layers, head: Option<&Entry>) -> u32 {
    match head {
        _ if path.is_symlink() => LINK,
        Some(entry) if layers.mode.is_none() && entry.mode != LINK => entry.mode,
        _ if permissions(path).is_some_and(|it| it & 0o100 != 0) => PROGRAM,
        _ => FILE,
    }
}
