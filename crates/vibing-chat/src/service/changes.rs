//! An editor's requests about changes. None of them waits behind a view's other requests.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use vibing_agent::engine::Settings;
use vibing_protocol::{ChangesRequest, Error, Owner};
use vibing_tools::ledger::{self, HunkView, Ledger};
use vibing_tools::workspace::{Workspace, resolve};

use super::editor::{ledger_of, review};
use crate::chat::Chat;
use crate::client::Caller;
use crate::{commit, identity, inspect, views};

/// How many files that have nothing to show are passed over, as after a build.
const MOST_PASSED: usize = 200;

type Changes = (Arc<Ledger>, Workspace);

pub async fn handle(caller: Caller, request: ChangesRequest) -> Result<Value, Error> {
    match request {
        ChangesRequest::Latest { root, also } => latest(&caller, root, also).await,
        ChangesRequest::Review {
            ledger,
            root,
            request,
        } => {
            review(
                changes_of(&caller, Owner::Ledger { ledger, root }).await?,
                request,
            )
            .await
        }
        ChangesRequest::Hunks { owners, path } => {
            let (mut all, path) = (
                Vec::new(),
                if path.is_absolute() {
                    resolve(&path)
                } else {
                    path
                },
            );
            for owner in owners {
                all.push(match changes_of(&caller, owner).await {
                    Ok(changes) => hunks(&changes, &path).await,
                    Err(_) => Vec::new(),
                });
            }
            Ok(json!(all))
        }
        ChangesRequest::NextFile {
            owners,
            path,
            backward,
        } => {
            let mut all = Vec::new();
            for owner in owners {
                all.extend(changes_of(&caller, owner).await);
            }
            Ok(next_file(&all, &path, backward).await)
        }
        ChangesRequest::DraftCommit { owner } => {
            let (ledger, workspace) = changes_of(&caller, owner.clone()).await?;
            let plan = ledger
                .plan_commit(&workspace)
                .await
                .map_err(Error::failed)?;
            let message = match owner {
                Owner::View { view } => {
                    let (message, usage) =
                        in_chat(&caller, view, |chat| commit::draft_for_chat(chat, plan))
                            .await?
                            .await
                            .map_err(Error::failed)?;
                    in_chat(&caller, view, move |chat| {
                        crate::commands::record_cost(chat, (message, usage))
                    })
                    .await?
                }
                Owner::Ledger { ledger, root } => {
                    let settings = Settings::configured(&caller.app, &root);
                    commit::draft(caller, settings, ledger, String::new(), plan)
                        .await
                        .map_err(Error::failed)?
                        .0
                }
            };
            Ok(json!(message))
        }
        ChangesRequest::TurnAt { view, row } => Ok(json!(
            in_chat(&caller, view, move |chat| inspect::turn_at(chat, row)).await?
        )),
        ChangesRequest::CallAt { view, row } => {
            in_chat(&caller, view, move |chat| inspect::call_at(chat, row)).await
        }
    }
}

async fn in_chat<T: Send + 'static>(
    caller: &Caller,
    view: u64,
    action: impl FnOnce(&mut Chat) -> crate::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let chat = caller
        .client
        .views
        .lock()
        .get(&view)
        .cloned()
        .ok_or_else(views::not_attached)?;
    let caller = Caller {
        view: Some(view),
        ..caller.clone()
    };
    chat.ask(|chat| chat.act_for(caller, action))
        .await
        .flatten()
        .map_err(Error::failed)
}

async fn changes_of(caller: &Caller, owner: Owner) -> Result<Changes, Error> {
    match owner {
        Owner::View { view } => in_chat(caller, view, ledger_of).await,
        Owner::Ledger { ledger, root }
            if ledger
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '-') =>
        {
            Ok((
                Arc::new(Ledger::open(&caller.app.places.state, &ledger)),
                caller.app.workspace(&root),
            ))
        }
        Owner::Ledger { ledger, .. } => {
            Err(Error::failed(format!("{ledger} is not the id of a ledger")))
        }
    }
}

async fn latest(caller: &Caller, root: PathBuf, also: Option<String>) -> Result<Value, Error> {
    let (views, state, mut own) = (
        caller.client.views.lock().clone(),
        caller.app.places.state.clone(),
        Vec::new(),
    );
    for (view, chat) in views {
        let id = chat.ask(|chat| identity::own_id(chat).ok().flatten()).await;
        own.extend(id.ok().flatten().map(|id| (view, id.to_string())));
    }
    let ids: Vec<_> = own.iter().map(|(_, id)| id.clone()).chain(also).collect();
    let latest = spawn_blocking(move || ledger::latest(&state, &root, &ids)).await;
    Ok(json!(latest.map_err(Error::failed)?.map(|(id, root)| {
        let view = own.iter().find(|it| it.1 == id).map(|it| it.0);
        json!({ "ledger": id, "root": root.to_string_lossy(), "view": view })
    })))
}

/// Those that stand at lines of the file.
async fn hunks((ledger, workspace): &Changes, path: &Path) -> Vec<HunkView> {
    if !ledger.exists() {
        return Vec::new();
    }
    let mut hunks = ledger
        .diff(workspace, path, None)
        .await
        .unwrap_or_default()
        .hunks;
    hunks.retain(|hunk| hunk.rows.iter().any(|it| it.number > 0));
    // One line of context on each side is enough to tell that a hunk is in place.
    for HunkView { rows, .. } in &mut hunks {
        let is_context = |it: &&ledger::Row| it.sign == ' ';
        let (above, below) = (
            rows.iter().take_while(is_context).count(),
            rows.iter().rev().take_while(is_context).count(),
        );
        rows.truncate(rows.len() - below.saturating_sub(1));
        rows.drain(..above.saturating_sub(1).min(rows.len()));
    }
    hunks
}

async fn next_file(all: &[Changes], from: &Path, backward: bool) -> Value {
    let mut paths = BTreeSet::new();
    for (ledger, workspace) in all.iter().filter(|it| it.0.exists()) {
        paths.extend(ledger.pending_paths(workspace).await.unwrap_or_default());
    }
    let (mut before, mut after): (Vec<_>, Vec<_>) = paths
        .iter()
        .partition(|it| it.as_path() < from || !backward && *it == from);
    after.append(&mut before);
    if backward {
        after.reverse();
    }
    for path in after
        .into_iter()
        .filter(|it| it.is_file())
        .take(MOST_PASSED)
    {
        let mut lines = BTreeSet::new();
        for changes in all {
            lines.extend(hunks(changes, path).await.iter().map(|it| it.line));
        }
        if let Some(line) = if backward {
            lines.last()
        } else {
            lines.first()
        } {
            return json!({ "path": path.to_string_lossy(), "line": line });
        }
    }
    Value::Null
}
