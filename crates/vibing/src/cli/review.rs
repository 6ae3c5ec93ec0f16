//! `vibing diff`, `accept` and `reject`.

use serde::de::DeserializeOwned;
use serde_json::Value;
use vibing_protocol::SessionsRequest;
use vibing_tools::ledger::{Outcome, Request, Selection};

use crate::client::Connection;
use crate::{Failure, terminal};

const NOTHING: &str = "This chat has no changes that wait for review.";

async fn review<T: DeserializeOwned>(chat: String, request: Request) -> Result<T, Failure> {
    Connection::open()
        .await?
        .ask(SessionsRequest::Review { chat, request })
        .await
}

pub async fn diff(chat: String) -> Result<(), Failure> {
    let patch: String = review(chat, Request::Patch).await?;
    if patch.is_empty() {
        terminal::note(NOTHING);
    }
    Ok(terminal::print_diff(&patch)?)
}

pub async fn accept(chat: String) -> Result<(), Failure> {
    let accepted: Value = review(chat, Request::Accept(Selection::default())).await?;
    match accepted["files"].as_u64().unwrap_or_default() {
        0 => terminal::note(NOTHING),
        1 => terminal::print("Accepted the changes to 1 file.\n")?,
        files => terminal::print(&format!("Accepted the changes to {files} files.\n"))?,
    }
    Ok(())
}

pub async fn reject(chat: String) -> Result<(), Failure> {
    let mut rejected: Value = review(chat.clone(), Request::Reject(Selection::default())).await?;
    let outcome: Outcome = serde_json::from_value(rejected["outcome"].take())?;
    if outcome == Outcome::default() {
        terminal::note(NOTHING);
    }
    for name in &outcome.restored {
        terminal::print(&format!("Reverted {name}\n"))?;
    }
    for line in &outcome.commands {
        terminal::note(&format!(
            "Some of these changed while this command ran: {line}"
        ));
    }
    if !outcome.restored.is_empty() {
        terminal::note(&format!("`vibing reject --undo {chat}` undoes that."));
    }
    for name in &outcome.committed {
        terminal::note(&format!(
            "What the agent has committed in {name} was not reverted."
        ));
    }
    for name in &outcome.missing {
        terminal::note(&format!(
            "{name} does not have the change now, so that stays pending."
        ));
    }
    fail_if_left(outcome)
}

pub async fn undo_reject(chat: String) -> Result<(), Failure> {
    let mut undone: Value = review(chat, Request::UndoReject).await?;
    let outcome: Outcome = serde_json::from_value(undone["outcome"].take())?;
    if outcome == Outcome::default() {
        terminal::note("This chat has no reject to undo.");
    }
    for name in &outcome.restored {
        terminal::print(&format!("Brought back the changes to {name}\n"))?;
    }
    fail_if_left(outcome)
}

fn fail_if_left(outcome: Outcome) -> Result<(), Failure> {
    let conflicts = outcome
        .conflicts
        .into_iter()
        .map(|name| (name, "it has been changed since".into()));
    let left: Vec<_> = conflicts
        .chain(outcome.failures)
        .chain(outcome.kept)
        .map(|(name, why)| format!("{name} was not reverted: {why}"))
        .collect();
    if left.is_empty() {
        Ok(())
    } else {
        Err(left.join("; ").into())
    }
}
