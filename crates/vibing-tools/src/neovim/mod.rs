//! The tools that work through the running Neovim: its language servers, buffers and windows.
//!
//! Lua only asks and shows. Positions, edits, the read rules and all wording are settled here.

mod check;
mod diagnostics;
mod lsp;
mod script;
pub(crate) mod trust;
mod view;

use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use check::{Change, Checks, Report};

use crate::output::listing;
use crate::registry::{Context, Registry, ToolError};

/// How long the editor may take over an operation that it can do at once.
const PROMPTLY: Duration = Duration::from_secs(10);

/// For operations that wait for a language server, or run the model's code. The former give up
/// sooner by themselves, with a better reason.
const AT_LENGTH: Duration = Duration::from_secs(120);

/// Lsp, Diagnostics, Editor, Ex and Lua.
pub fn tools() -> Registry {
    Registry::default()
        .with(lsp::Lsp)
        .with(diagnostics::Diagnostics)
        .with(view::View)
        .with(script::Ex)
        .with(script::Lua)
}

/// Shows a place that the agent has read or changed, if the user is watching from a chat.
pub async fn follow(context: Context, path: PathBuf, line: usize) {
    let request =
        json!({ "path": path.to_string_lossy(), "line": line, "hold": trust::hold(&context) });
    try_call::<Value>(&context, "windows.follow", request).await;
}

/// Runs an operation of `lua/vibing/editor/`.
async fn call<T: DeserializeOwned>(
    context: &Context,
    operation: &str,
    arguments: Value,
    limit: Duration,
) -> Result<T, ToolError> {
    let editor = context.workspace.editor();
    let editor = editor.ok_or_else(|| ToolError::new("No editor is connected"))?;
    let answer = tokio::time::timeout(limit, editor.call(operation, arguments)).await;
    let answer = answer.map_err(|_| {
        ToolError(format!(
            "Neovim has not answered for {} s: it is busy, or waits for the user at a prompt",
            limit.as_secs()
        ))
    })?;
    Ok(serde_json::from_value(answer?)?)
}

/// As [`call`], for what a turn can do without if there is no editor, or it is blocked.
async fn try_call<T: DeserializeOwned>(
    context: &Context,
    operation: &str,
    arguments: Value,
) -> Option<T> {
    let answer = context.workspace.editor()?.try_call(operation, arguments);
    serde_json::from_value(tokio::time::timeout(PROMPTLY, answer).await.ok()??).ok()
}

fn required<T>(field: Option<T>, name: &str) -> Result<T, ToolError> {
    field.ok_or_else(|| ToolError(format!("Invalid input: this operation needs `{name}`")))
}

/// An operation's name as the model wrote it, and what it is about.
fn summary(operation: impl serde::Serialize, about: &[Option<&str>]) -> String {
    let operation = serde_json::json!(operation);
    let words = [operation.as_str()].into_iter().chain(about.to_vec());
    words.flatten().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_specs_are_short() {
        let size = serde_json::to_string(&super::tools().specs())
            .unwrap()
            .len();
        assert!(size < 3200, "{size} bytes");
    }
}
