//! Commands read the disk, and the agent's own edit may be only in a buffer.

use std::path::PathBuf;

use serde_json::json;

use crate::registry::Context;
use crate::user::Approval;

/// Offers, once for each file, to save those buffers. Returns a note for the model if any of them
/// stays unsaved.
pub async fn offer_to_save(context: &Context, may_offer: bool) -> Option<String> {
    let (editor, workspace) = (context.workspace.editor()?, &context.workspace);
    let mut files = context.ledger.unsaved_edits();
    if !files.is_empty() {
        let states = editor.states().await;
        files.retain(|path| states.iter().any(|it| it.modified.contains(path)));
    }
    context
        .shell
        .left_unsaved
        .lock()
        .retain(|path| files.contains(path));
    let names = |files: &[PathBuf]| {
        let names: Vec<_> = files.iter().map(|it| workspace.name(it)).collect();
        names.join(", ")
    };
    let mut new = files.clone();
    new.retain(|path| may_offer && context.shell.left_unsaved.lock().insert(path.clone()));
    let question = || {
        Approval {
        title: format!("Save {} before the command runs", names(&new)),
        reason: "The agent's edit is in the buffer, with unsaved changes of yours, and commands read the disk.".into(),
        ..Approval::default()
    }
    };
    if !new.is_empty() && context.gate.confirm(question()).await {
        for path in new {
            if let Ok(Some(buffer)) = editor.buffer(&path).await
                && editor
                    .call_on(&buffer, "buffers.save", json!({ "buf": buffer.number }))
                    .await
                    .is_ok()
            {
                files.retain(|it| *it != path);
            }
        }
    }
    (!files.is_empty()).then(|| {
        format!(
            "The command saw older text of {}: your edit is in a buffer that is not saved.",
            names(&files)
        )
    })
}

/// A note for the model, if a command has changed files whose buffers have unsaved changes.
pub fn overtaken(context: &Context) -> Option<String> {
    let paths = std::mem::take(&mut *context.shell.overtaken.lock());
    let names: Vec<_> = paths.iter().map(|it| context.workspace.name(it)).collect();
    (!names.is_empty()).then(|| {
        format!(
            "The user has unsaved changes in {}. The command changed only the file on disk, and \
             the file tools still see the buffer.",
            names.join(", ")
        )
    })
}
