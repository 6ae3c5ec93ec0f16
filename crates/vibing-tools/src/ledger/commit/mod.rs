//! Committing one ledger's changes.
//!
//! Invariants:
//! - The work tree is not written, except by the repository's hooks.
//! - The commit is made from an index of its own. The user's index changes only once the commit exists,
//!   and what was staged there stays staged.

mod git;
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
        commit(&plan, &message).await.map_err(LedgerError::Commit)?;
        let mut remarks = plan.left_out.clone();
        if let Err(problem) = update_index(&plan).await {
            remarks.push(format!(
                "The index lacks the commit; `git reset` brings it up to date: {problem}"
            ));
        }
        let commit = plan
            .git
            .text(&["log", "-1", "--no-show-signature", "--format=%h %s"])
            .await;
        Ok(Committed {
            commit: commit.unwrap_or_default(),
            files: plan.files.len(),
            remarks,
        })
    }
}

async fn commit(plan: &CommitPlan, message: &str) -> Outcome<()> {
    let (git, folder) = (&plan.git, own_folder(&plan.git.top));
    if folder.join("index.lock").exists() {
        return Err("another git process is using the index. Try again.".into());
    }
    let (staged, mut changes) = (git.staged().await?, Vec::new());
    for file in &plan.files {
        let entry = match &file.after {
            Some(content) => Some(git.store(&file.key, file.mode, content).await?),
            None => None,
        };
        restaged(
            git,
            &file.key,
            [
                plan.tree.get(&file.key),
                entry.as_ref(),
                staged.get(&file.key),
            ],
        )
        .await?;
        changes.push((file.key.clone(), entry));
    }
    // A copy of the index has the files' times, without which git would read every file.
    let index = tempfile::Builder::new()
        .prefix("index.vibing-")
        .tempfile_in(&folder)
        .map_err(|it| it.to_string())?;
    if std::fs::copy(folder.join("index"), &index).is_err() {
        std::fs::remove_file(&index).ok();
    }
    let own = Git {
        index: Some(index.path().into()),
        ..git.clone()
    };
    match &plan.head {
        Some(head) => own.text(&["read-tree", "--reset", head]).await?,
        None => own.text(&["read-tree", "--empty"]).await?,
    };
    own.stage(&changes).await?;
    if git.head().await != plan.head {
        return Err("HEAD has moved meanwhile. Try again.".into());
    }
    own.run(
        &["commit", "--quiet", "--cleanup=whitespace", "--file=-"],
        message.as_bytes(),
    )
    .await
    .map(drop)
}

/// Brings what the commit has changed into the user's index. A hook may have added to that.
async fn update_index(plan: &CommitPlan) -> Outcome<()> {
    let git = &plan.git;
    let (tree, staged): (Entries, Entries) = (git.tree(Some("HEAD")).await?, git.staged().await?);
    let names = tree
        .keys()
        .chain(plan.tree.keys().filter(|it| !tree.contains_key(*it)));
    let mut changes = Vec::new();
    for name in names
        .filter(|it| tree.get(*it) != plan.tree.get(*it))
        .collect::<Vec<_>>()
    {
        changes.push((
            name.clone(),
            restaged(
                git,
                name,
                [&plan.tree, &tree, &staged].map(|it| it.get(name)),
            )
            .await?,
        ));
    }
    git.stage(&changes).await?;
    // Otherwise git takes these files for modified until something looks at them.
    git.text(&["update-index", "-q", "--refresh"]).await.ok();
    Ok(())
}

/// The index's entry for a file that goes from `old` to `new` in HEAD.
async fn restaged(
    git: &Git,
    name: &BString,
    [old, new, staged]: [Option<&Entry>; 3],
) -> Outcome<Option<Entry>> {
    let (old, new, staged) = match (old, new, staged) {
        _ if staged == old || staged == new => return Ok(new.cloned()),
        (Some(old), Some(new), Some(staged)) => (old, new, staged),
        // The file is new or deleted, and the user has staged a version of their own.
        _ => return Ok(staged.cloned()),
    };
    let [before, after, text] = [
        git.content(name, old).await?,
        git.content(name, new).await?,
        git.content(name, staged).await?,
    ];
    let merged = merge::apply(&before, &after, &text);
    let merged = merged.ok_or_else(|| {
        format!("what is staged in {name} changes the same lines. Commit or unstage that first.")
    })?;
    let mode = if staged.mode == old.mode {
        new.mode
    } else {
        staged.mode
    };
    git.store(name, mode, &merged).await.map(Some)
}
