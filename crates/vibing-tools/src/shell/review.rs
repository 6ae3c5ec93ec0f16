//! Asking about the protected files that have appeared while confined commands ran.

use tokio::runtime::Handle;

use crate::registry::Context;
use crate::sandbox::{Held, Rules, note_authorised};
use crate::workspace::blocking;

/// Moves them aside, and asks about each. Returns notes for the model.
pub async fn review(context: &Context) -> Vec<String> {
    let mut notes = Vec::new();
    for held in hold_new(context).await {
        notes.extend(held.ask().await);
    }
    notes
}

/// Moves them aside if a call is cancelled, when nobody can be asked.
pub struct ReviewIfCancelled(pub Option<Context>);

impl Drop for ReviewIfCancelled {
    fn drop(&mut self) {
        if let (Some(context), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            let settling = context.shell.settling.clone();
            settling.spawn_on(async move { drop(hold_new(&context).await) }, &runtime);
        }
    }
}

/// All are moved before the first question, which may wait for long.
async fn hold_new(context: &Context) -> Vec<Held<'_>> {
    let enclosure = context
        .shell
        .enclosure
        .get()
        .filter(|it| !it.watch.is_idle())
        .cloned();
    let (Some(enclosure), Ok(rules)) = (enclosure, Rules::of(&context.gate)) else {
        return Vec::new();
    };
    context.shell.wait_until_stopped().await;
    let sandbox = context.gate.sandbox().clone();
    let mut new = blocking(move || enclosure.watch.take_new(&sandbox, &rules)).await;
    if let Some(editor) = context.workspace.editor().filter(|_| !new.is_empty()) {
        // The user has written these in the meantime.
        let states = editor.states().await;
        let loaded = || states.iter().flat_map(|it| &it.loaded);
        for path in new.extract_if(.., |path| loaded().any(|it| it.starts_with(&path))) {
            note_authorised(&path);
        }
    }
    let held = new.into_iter().filter_map(|path| {
        let name = context.workspace.name(&path);
        let warn = |error: &_| {
            let appeared = format!("The protected {name} appeared while a command ran");
            context
                .ledger
                .warn([format!("{appeared}, and cannot be moved aside: {error}.")]);
        };
        Held::take(context, path).inspect_err(warn).ok()
    });
    held.collect()
}
