//! Where the user is when they send a message: the files, the cursor, the branch and the servers.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use vibing_core::history::Entry;
use vibing_core::policy::Place;
use vibing_tools::files;
use vibing_tools::git::Checkout;
use vibing_tools::registry::Context;
use vibing_tools::syntax::{Language, Outline};

use crate::engine::Turn;

const MAX_OPEN_FILES: usize = 30;
/// In bytes. A longer selection is given by its lines and its start.
const LONGEST_SELECTION: usize = 240;
/// In lines. A send does not wait for a longer file to be parsed.
const LONGEST_PARSED: usize = 10_000;
/// A send does not wait longer than this for the editor.
const EDITOR_TIMEOUT: Duration = Duration::from_secs(1);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct View {
    /// The latest used first.
    files: Vec<String>,
    servers: Vec<String>,
    cursor: Option<Cursor>,
}

#[derive(Deserialize)]
struct Cursor {
    path: String,
    line: usize,
    line_count: usize,
    selection: Option<Selection>,
}

#[derive(Deserialize)]
struct Selection {
    first: usize,
    last: usize,
    /// Only its start, if it is long.
    text: String,
}

/// Updates the turn's topics. Files that may not be read are not even named.
pub async fn look_around(turn: &Turn) {
    if !turn.app.options.chat.auto_context {
        return;
    }
    let (context, situation) = (&turn.context, &turn.situation);
    let checkout = Checkout::of(&turn.settings.root);
    let branch = checkout.branch.map(|it| format!("Branch: {it}"));
    let operation = checkout.operation.map(|it| format!("A {it} is under way."));
    situation.set(
        "git",
        Vec::from_iter(branch.into_iter().chain(operation)).join("\n"),
    );
    let look = async {
        let view = context
            .workspace
            .editor()?
            .try_call("context.view", json!({}))
            .await?;
        let View {
            files,
            servers,
            cursor,
        } = serde_json::from_value(view).ok()?;
        let places = files.iter().map(|it| context.workspace.place(it));
        let readable = places
            .filter(|it| context.gate.may_read(it))
            .take(MAX_OPEN_FILES);
        let list = |label: &str, names: Vec<String>| {
            if names.is_empty() {
                String::new()
            } else {
                format!("{label}: {}", names.join(", "))
            }
        };
        let names = readable
            .map(|it| context.workspace.name(&it.resolved))
            .collect();
        situation.set(
            "open files",
            list("Open files, the latest used first", names),
        );
        situation.set("language servers", list("Running", servers));
        cursor?.describe(context).await
    };
    let cursor = tokio::time::timeout(EDITOR_TIMEOUT, look).await;
    situation.set("cursor", cursor.ok().flatten().unwrap_or_default());
}

/// The message that gives the model the code that `message` names. In a project that takes too long to
/// search, there is none.
pub async fn named_code(turn: &Turn, message: &str) -> Option<Entry> {
    turn.app.options.chat.auto_context.then_some(())?;
    let found = tokio::time::timeout(SEARCH_TIMEOUT, files::named_in(&turn.context, message));
    Some(super::once("named code", &found.await.ok()??))
}

impl Cursor {
    async fn describe(self, context: &Context) -> Option<String> {
        let place =
            Some(context.workspace.place(&self.path)).filter(|it| context.gate.may_read(it))?;
        let mut text = format!(
            "The cursor is at {}:{}",
            context.workspace.name(&place.resolved),
            self.line
        );
        let content = self.quotable_content(context, &place).await;
        let may_quote = content.is_some();
        if let Some(content) = content {
            let outline =
                tokio::task::spawn_blocking(move || Outline::of(&place.resolved, &content));
            if let Some(symbol) = outline.await.ok()?.enclosing(self.line) {
                text += &format!(
                    ", in {} (lines {}-{})",
                    symbol.full_name(),
                    symbol.first,
                    symbol.last
                );
            }
        }
        if let Some(Selection {
            first,
            last,
            text: selected,
        }) = self.selection
        {
            text += &format!("\nSelected: lines {first}-{last}");
            if may_quote {
                let start = &selected[..selected.floor_char_boundary(LONGEST_SELECTION)];
                text += &format!(
                    ": {start:?}{}",
                    if start.len() < selected.len() {
                        "…"
                    } else {
                        ""
                    }
                );
            }
        }
        Some(text)
    }

    /// The file's content, if there is a use for it and it holds no secret.
    async fn quotable_content(&self, context: &Context, place: &Place) -> Option<Vec<u8>> {
        let is_needed = self.selection.is_some() || Language::of(&place.resolved).is_some();
        if !is_needed || self.line_count > LONGEST_PARSED || !context.gate.may_quote(place) {
            return None;
        }
        let document = context.workspace.load(&place.resolved).await.ok()?;
        document
            .content()
            .filter(|it| !context.gate.is_secret(place, it))
            .map(<[u8]>::to_vec)
    }
}
