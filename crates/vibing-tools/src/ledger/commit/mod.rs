//! Committing one ledger's changes.
//!
//! Invariants:
//! - The work tree is not written, except by the repository's hooks.
//! - The commit is made from an index of its own, and what the user had staged stays staged.
//! - The user's index and HEAD change only once every hook that can refuse has passed. The index goes
//!   first, so that a crash between the two leaves the changes staged, and not their reverse.

mod git;
mod hooks;
mod plan;

use std::sync::Arc;

use bstr::BString;
use serde::Serialize;
use vibing_core::merge;

pub use plan::CommitPlan;

use super::{Ledger, LedgerError};
use crate::git::own_folder;
use crate::workspace::Workspace;
use git::{Entries, Entry, Git, Outcome};

/// Two commits at once would each lack the other's changes.
static COMMITTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

type Changes = Vec<(BString, Option<Entry>)>;

#[derive(Serialize)]
pub struct Committed {
    /// The start of its id, and its subject.
    pub commit: String,
    pub files: usize,
    /// Sentences about what the user may want to do by hand.
    pub remarks: Vec<String>,
}

impl Ledger {
    /// Must be run to its end.
    pub async fn commit(
        self: &Arc<Self>,
        workspace: &Workspace,
        message: String,
    ) -> Result<Committed, LedgerError> {
        let _committing = COMMITTING.lock().await;
        let plan = self.plan_commit(workspace).await?;
        let index = own_folder(&plan.git.top).join("index.vibing");
        let own = Git {
            index: Some(index.clone()),
            ..plan.git.clone()
        };
        let committed = commit(&plan, &own, &message).await;
        std::fs::remove_file(index).ok();
        committed.map_err(LedgerError::Commit)
    }
}

async fn commit(plan: &CommitPlan, own: &Git, message: &str) -> Outcome<Committed> {
    let git = &plan.git;
    let planned = stage(plan, own).await?;
    // There is no point in running the hooks if the user's index cannot take the result.
    restage(plan, &planned, &git.staged().await?).await?;
    let tree = hooks::pre_commit(own, &planned).await?;
    let message = hooks::message(own, message).await?;
    let id = own.commit_index(plan.head.as_deref(), &message).await?;

    let staged = git.staged().await?;
    let changes = restage(plan, &tree, &staged).await?;
    git.stage(&changes).await?;
    let reason = format!("commit: {}", message.lines().next().unwrap_or_default());
    let old = plan.head.as_deref().unwrap_or_default();
    if let Err(problem) = git
        .text(&["update-ref", "-m", &reason, "HEAD", &id, old])
        .await
    {
        let former = changes
            .iter()
            .map(|(name, _)| (name.clone(), staged.get(name).cloned()));
        git.stage(&former.collect::<Changes>()).await?;
        return Err(problem);
    }
    // Otherwise git takes these files for modified until something looks at them.
    git.text(&["update-index", "-q", "--refresh"]).await.ok();
    hooks::run(git, "post-commit", &[]).await.ok();
    let commit = git
        .text(&["log", "-1", "--no-show-signature", "--format=%h %s", &id])
        .await;
    Ok(Committed {
        commit: commit.unwrap_or(id),
        files: changes.len(),
        remarks: plan.left_out.clone(),
    })
}

/// Fills the commit's own index, and returns its entries.
async fn stage(plan: &CommitPlan, own: &Git) -> Outcome<Entries> {
    let folder = own_folder(&own.top);
    if folder.join("index.lock").exists() {
        return Err("another git process is using the index. Try again.".into());
    }
    let mut changes = Changes::new();
    for file in &plan.files {
        let entry = match &file.after {
            Some(content) => Some(own.store(&file.key, file.mode, content).await?),
            None => None,
        };
        changes.push((file.key.clone(), entry));
    }
    // A copy of the index has the files' times, without which git would read every file.
    own.index
        .iter()
        .for_each(|it| drop(std::fs::copy(folder.join("index"), it)));
    match &plan.head {
        Some(head) => own.text(&["read-tree", "--reset", head]).await?,
        None => own.text(&["read-tree", "--empty"]).await?,
    };
    own.stage(&changes).await?;
    own.staged().await
}

fn differences<'a>(old: &'a Entries, new: &'a Entries) -> Vec<&'a BString> {
    let names = new
        .keys()
        .chain(old.keys().filter(|it| !new.contains_key(*it)));
    names.filter(|it| old.get(*it) != new.get(*it)).collect()
}

/// What the user's index gets for each file that changes when HEAD becomes `tree`.
async fn restage(plan: &CommitPlan, tree: &Entries, staged: &Entries) -> Outcome<Changes> {
    let mut changes = Changes::new();
    for name in differences(&plan.tree, tree) {
        let entries = [&plan.tree, tree, staged].map(|it| it.get(name));
        changes.push((name.clone(), restaged(&plan.git, name, entries).await?));
    }
    Ok(changes)
}

/// The index's entry for a file that goes from `old` to `new` in HEAD.
async fn restaged(
    git: &Git,
    name: &BString,
    [old, new, staged]: [Option<&Entry>; 3],
) -> Outcome<Option<Entry>> {
    let clash = |how| format!("what is staged {how}. Commit or unstage that first.");
    let (old, new, staged) = match (old, new, staged) {
        _ if staged == old || staged == new => return Ok(new.cloned()),
        (Some(old), Some(new), Some(staged)) => (old, new, staged),
        (_, _, None) => return Err(clash(format!("moves or removes {name}"))),
        // The file is new or deleted, and the user has staged a version of their own.
        _ => return Ok(staged.cloned()),
    };
    let [before, after, text] = [
        git.content(name, old).await?,
        git.content(name, new).await?,
        git.content(name, staged).await?,
    ];
    let merged = merge::apply(&before, &after, &text);
    let merged = merged.ok_or_else(|| clash(format!("in {name} changes the same lines")))?;
    let mode = if staged.mode == old.mode {
        new.mode
    } else {
        staged.mode
    };
    git.store(name, mode, &merged).await.map(Some)
}
