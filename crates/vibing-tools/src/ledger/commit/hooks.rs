//! The repository's hooks, in the order of `git commit`. That cannot be used itself: a hook that stages
//! whole files would bring in the user's own lines, with no step at which to take them out.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use super::git::{Entries, Git, Outcome};
use super::plan::transfer;
use super::{Changes, differences};
use crate::git::own_folder;

pub async fn run(git: &Git, name: &str, arguments: &[&[u8]]) -> Outcome<()> {
    let start = ["hook", "run", "--ignore-missing", name, "--"].map(str::as_bytes);
    git.run(&[&start, arguments].concat(), b"").await.map(drop)
}

/// Returns the entries of `own` afterwards. Of what the hook stages, they keep only its own work.
pub async fn pre_commit(own: &Git, planned: &Entries) -> Outcome<Entries> {
    let status = [
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
    ];
    let status = own.run(&status, b"").await?;
    let mut unstaged = HashMap::new();
    for record in status
        .split_str("\0")
        .filter(|it| it.len() > 3 && it[1] != b' ')
    {
        let path = own.top.join(OsStr::from_bytes(&record[3..]));
        // Only a file that is in the commit can have a formatter's changes to pass on.
        let is_in_commit = !b" ?".contains(&record[0]);
        unstaged.insert(
            &record[3..],
            is_in_commit.then(|| std::fs::read(path).ok()).flatten(),
        );
    }
    run(own, "pre-commit", &[]).await?;

    let (staged, mut changes) = (own.staged().await?, Changes::new());
    for name in differences(planned, &staged) {
        let Some(before) = unstaged.get(name.as_slice()) else {
            continue;
        };
        let mut entry = planned.get(name).cloned();
        if let (Some(before), Some(after), Some(own_entry)) = (before, staged.get(name), &entry) {
            let (after, text) = (
                own.content(name, after).await?,
                own.content(name, own_entry).await?,
            );
            if let Some(Some(text)) = transfer(Some(before), Some(&after), Some(&text)) {
                entry = Some(own.store(name, own_entry.mode, &text).await?);
            }
        }
        changes.push((name.clone(), entry));
    }
    own.stage(&changes).await?;
    own.staged().await
}

/// Returns the message as the hooks leave it.
pub async fn message(own: &Git, message: &str) -> Outcome<String> {
    let file = own_folder(&own.top).join("COMMIT_EDITMSG");
    let (path, failed) = (file.as_os_str().as_bytes(), |it| {
        format!("{}: {it}", file.display())
    });
    std::fs::write(&file, own.run(&["stripspace"], message.as_bytes()).await?).map_err(failed)?;
    run(own, "prepare-commit-msg", &[path, b"message"]).await?;
    run(own, "commit-msg", &[path]).await?;
    let message = own
        .run(&["stripspace"], &std::fs::read(&file).map_err(failed)?)
        .await?;
    match message.to_str_lossy() {
        text if text.is_empty() => Err("the message is empty.".into()),
        text => Ok(text.into()),
    }
}
