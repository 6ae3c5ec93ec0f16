//! Asking about the language servers that run a project's code, at the two moments that matter: before
//! the agent changes something that such a server would build, and before it makes one start.

use std::path::PathBuf;

use serde_json::{Value, json};
use vibing_core::options::Action;
use vibing_core::policy::Access;

use super::{PROMPTLY, call};
use crate::gate::LanguageServer;
use crate::registry::{Context, ToolError};

pub const NOT_ALLOWED: &str = "This file was not checked: its language server runs the project's code, \
    and the user has not allowed that. Use Read, Grep and Edit.";

fn ids(context: &Context, answer: Option<bool>) -> Vec<&'static str> {
    let servers = context.gate.language_servers().answered(answer);
    servers.into_iter().flat_map(LanguageServer::ids).collect()
}

/// The servers that must not be told of the agent's changes.
pub fn refused_ids(context: &Context) -> Vec<&'static str> {
    ids(context, Some(false))
}

/// Tells the editor which servers must not start for a file that the agent loads.
pub fn hold(context: &Context) -> Value {
    json!({ "unanswered": ids(context, None), "refused": refused_ids(context) })
}

fn servers(ids: &[String]) -> Vec<&'static LanguageServer> {
    let mut servers = Vec::new();
    for server in ids.iter().filter_map(|id| LanguageServer::with_id(id)) {
        if !servers.contains(&server) {
            servers.push(server);
        }
    }
    servers
}

/// Asks about the servers that the editor has `held` back, and starts those that the user allows.
/// Returns whether there is a new answer, so that the caller should look at the servers again.
pub async fn before_start(context: &Context, held: &[String]) -> Result<bool, ToolError> {
    if held.is_empty() {
        return Ok(false);
    }
    let refused = refused_ids(context);
    if held.iter().all(|id| refused.contains(&id.as_str())) {
        return Ok(false);
    }
    context.gate.ask_about(servers(held)).await;
    let allowed = json!({ "ids": ids(context, Some(true)) });
    call::<Value>(context, "starts.release", allowed, PROMPTLY).await?;
    Ok(true)
}

/// Asks about the servers that could run what a call changes. The call goes on whatever the answer.
pub async fn before_change(context: &Context, tool: &str, accesses: &[Access]) {
    let changes_files =
        |it: &Access| matches!(it, Access::Write(_) | Access::Shell(_) | Access::Script(_));
    let Some(editor) = context.workspace.editor() else {
        return;
    };
    if !accesses.iter().any(changes_files) {
        return;
    }
    let (gate, root) = (&context.gate, &context.gate.site().root);
    let (mut running, mut enabled) = (Vec::new(), Vec::new());
    for state in editor.states().await {
        let serves = |path: &PathBuf| path.starts_with(root) || root.starts_with(path);
        let servers = state.running_servers.iter();
        let servers = servers.filter(|it| it.paths.iter().any(serves));
        running.extend(servers.map(|it| it.id.clone()));
        enabled.extend_from_slice(&state.enabled_servers);
    }
    let has_work = |server: &LanguageServer| {
        server.has_project_in(root)
            || accesses.iter().any(|access| {
                let Access::Write(place) = access else {
                    return false;
                };
                let inside = place.resolved.strip_prefix(root);
                let folders = place.resolved.ancestors().skip(1);
                inside.is_ok_and(|file| server.builds_with(file))
                    || (folders.take_while(|it| it.starts_with(root)))
                        .any(|it| server.has_project_in(it))
            })
    };
    enabled.retain(|id| LanguageServer::with_id(id).is_some_and(has_work));
    running.append(&mut enabled);
    if !running.is_empty() && gate.verdict(tool, accesses).action != Action::Deny {
        gate.ask_about(servers(&running)).await;
    }
}
