//! `vibing sessions` and `vibing send`.

use std::io::{self, IsTerminal, Read};
use std::path::Path;

use serde_json::json;
use vibing_agent::chat::Progress;
use vibing_agent::places::Places;

use super::peer::{self, Peer};
use super::protocol::{LONGEST_LINE, Session};
use crate::{Failure, terminal};

pub async fn list(as_json: bool) -> Result<(), Failure> {
    let places = Places::of_process();
    let sessions = peer::sessions(&places, &std::env::current_dir()?).await;
    if as_json {
        return Ok(terminal::print(&format!("{}\n", json!(sessions)))?);
    } else if sessions.is_empty() {
        terminal::note("No chat of this project is open in any Neovim.");
    }
    let branch = |session: &Session| session.branch.clone().unwrap_or("-".into());
    let width = sessions
        .iter()
        .map(|it| branch(it).chars().count())
        .max()
        .unwrap_or(0);
    for session in &sessions {
        let (outline, state) = (&session.outline, json!(session.outline.state));
        let asks = session
            .approval
            .as_ref()
            .map(|it| format!("  [{}]", it.title));
        terminal::print(&format!(
            "{}  {:7}  {:width$}  {}{}\n",
            outline.id,
            state.as_str().unwrap_or_default(),
            branch(session),
            outline.task,
            asks.unwrap_or_default()
        ))?;
    }
    Ok(())
}

pub async fn send(name: &str, read_only: bool) -> Result<(), Failure> {
    let places = Places::of_process();
    let sessions = peer::sessions(&places, &std::env::current_dir()?).await;
    let session = find(&sessions, name.trim())?;
    let mut text = String::new();
    let read = io::stdin().take(LONGEST_LINE).read_to_string(&mut text);
    read.map_err(|error| format!("cannot read the message: {error}"))?;
    // A pipe gets each step only once it is whole, since a retry cannot take text back.
    let live = io::stdout().is_terminal();
    // The turn goes on even if nobody reads its reply any more.
    let stream = |text: &str| drop(terminal::print(text));
    let hear = |progress| match progress {
        Progress::Text(text) if live => stream(&text),
        Progress::Step(text) if !text.is_empty() && live => stream("\n"),
        Progress::Step(text) if !text.is_empty() => stream(&(text + "\n")),
        Progress::Note(note) => terminal::note(&note),
        _ => {}
    };
    let peer = Peer::of(&places, session.pid);
    peer.send(session.chat, text, read_only, hear).await
}

/// A chat that is open in several Neovims is taken where it is busy, if it is.
fn find<'a>(sessions: &'a [Session], name: &str) -> Result<&'a Session, String> {
    let mut found = sessions.iter().filter(|Session { outline, .. }| {
        let by_id = outline.id.starts_with(&name.to_lowercase());
        !name.is_empty() && (by_id || Path::new(&outline.path).ends_with(name))
    });
    let first = found.next().ok_or_else(|| {
        format!("no live chat of this project is called `{name}`; `vibing sessions` lists them")
    })?;
    if found.any(|other| other.outline.id != first.outline.id) {
        return Err(format!("`{name}` fits several chats; give more of the id"));
    }
    Ok(first)
}
