//! The commands that start, follow, answer and stop chats.

use std::io::{self, Read};

use serde_json::json;
use vibing_protocol::{Approval, Attendance, Call, Request, Session, SessionsRequest, TurnResult};
use vibing_tools::user::{Answer, Scope};

use super::progress::{self, Printer};
use super::review;
use crate::address::Address;
use crate::client::Connection;
use crate::{Failure, terminal};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a chat in this folder, and print its reply. Whatever would ask is refused
    Ask {
        /// The message. It may mention files, as in @file:src/main.rs
        #[arg(required = true)]
        prompt: Vec<String>,
        /// Print one JSON object at the end: text, tool_calls, files, usage, error, chat
        #[arg(long)]
        json: bool,
        /// Print the chat's id and leave it running. Its approvals wait for an answer
        #[arg(long)]
        detach: bool,
    },
    /// Send stdin to a chat, and print the reply
    Send {
        #[command(flatten)]
        name: Name,
        /// Let the turn change nothing
        #[arg(long)]
        read_only: bool,
    },
    /// List this project's chats that run, wait, or are open in a Neovim
    Sessions {
        /// Print an array
        #[arg(long)]
        json: bool,
        /// List those of all projects
        #[arg(long)]
        all: bool,
    },
    /// Follow a chat's turn. Ctrl-C leaves it running
    Attach(Name),
    /// Stop a chat's turn
    Cancel(Name),
    /// Allow what a chat is asking for
    Approve {
        #[command(flatten)]
        name: Name,
        /// How long the yes holds
        #[arg(default_value = "once", value_parser = ["once", "chat", "project"])]
        scope: String,
    },
    /// Refuse what a chat is asking for
    Deny {
        #[command(flatten)]
        name: Name,
        /// Why, for the model
        reason: Vec<String>,
    },
    /// Print a chat's changes that wait for review, as a unified diff
    Diff(Name),
    /// Keep a chat's changes
    Accept(Name),
    /// Undo a chat's changes
    Reject {
        #[command(flatten)]
        name: Name,
        /// Bring back what the last reject took away
        #[arg(long)]
        undo: bool,
    },
    /// End the server and its turns
    Stop,
}

#[derive(clap::Args)]
pub struct Name {
    /// The chat's id from `vibing sessions`, the start of that, or its file
    chat: String,
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Ask {
            prompt,
            json,
            detach,
        } => ask(prompt.join(" "), json, detach).await,
        Command::Send { name, read_only } => {
            let mut text = String::new();
            let read = io::stdin()
                .take(MAX_MESSAGE_BYTES + 1)
                .read_to_string(&mut text);
            if read.map_err(|error| format!("cannot read the message: {error}"))? as u64
                > MAX_MESSAGE_BYTES
            {
                return Err("the message is over 64 MB".into());
            }
            follow(
                SessionsRequest::Send {
                    chat: Some(name.chat),
                    text,
                    read_only,
                    attendance: Attendance::Follows,
                },
                false,
            )
            .await
        }
        Command::Sessions { json, all } => list(json, all).await,
        Command::Attach(Name { chat }) => follow(SessionsRequest::Follow { chat }, false).await,
        Command::Cancel(Name { chat }) => {
            let was_running = Connection::open()
                .await?
                .ask(SessionsRequest::Cancel { chat })
                .await?;
            Ok(terminal::print(if was_running {
                "Cancelled.\n"
            } else {
                "This chat was not running.\n"
            })?)
        }
        Command::Approve { name, scope } => {
            let scope: Scope = serde_json::from_value(scope.into())?;
            answer(name.chat, Answer::Yes(scope), "Approved").await
        }
        Command::Deny { name, reason } => {
            answer(name.chat, Answer::No(reason.join(" ")), "Denied").await
        }
        Command::Diff(Name { chat }) => review::diff(chat).await,
        Command::Accept(Name { chat }) => review::accept(chat).await,
        Command::Reject { name, undo: false } => review::reject(name.chat).await,
        Command::Reject { name, undo: true } => review::undo_reject(name.chat).await,
        Command::Stop => stop().await,
    }
}

async fn ask(text: String, as_json: bool, detach: bool) -> Result<(), Failure> {
    if text.trim().is_empty() {
        return Err("the prompt is empty".into());
    }
    let attendance = if detach {
        Attendance::Detached
    } else {
        Attendance::Unattended
    };
    let request = SessionsRequest::Send {
        chat: None,
        text,
        read_only: false,
        attendance,
    };
    if !detach {
        return follow(request, as_json).await;
    }
    let TurnResult { id, path, .. } = Connection::open().await?.ask(request).await?;
    terminal::note(&format!(
        "Started. `vibing attach {id}` follows it, and `vibing cancel {id}` stops it."
    ));
    let output = if as_json {
        json!({ "id": id, "chat": path }).to_string()
    } else {
        id
    };
    Ok(terminal::print(&(output + "\n"))?)
}

async fn follow(request: SessionsRequest, as_json: bool) -> Result<(), Failure> {
    let (mut connection, mut printer) = (Connection::open().await?, Printer::new(as_json));
    let result: Option<TurnResult> = tokio::select! {
        result = connection.follow(request, |it| printer.show(it)) => result?,
        _ = tokio::signal::ctrl_c() => Some(TurnResult { error: Some("interrupted".into()), ..TurnResult::default() }),
    };
    let Some(result) = result else {
        terminal::note("This chat is not running.");
        return Ok(());
    };
    printer.finish(&result)?;
    result.error.map_or(Ok(()), |it| Err(it.into()))
}

async fn answer(chat: String, answer: Answer, verb: &str) -> Result<(), Failure> {
    let request = SessionsRequest::Answer {
        chat,
        id: None,
        answer,
    };
    let approval: Approval = Connection::open().await?.ask(request).await?;
    Ok(terminal::print(&format!(
        "{verb}: {}\n",
        progress::describe(&approval)
    ))?)
}

async fn list(as_json: bool, all: bool) -> Result<(), Failure> {
    let folder = (!all).then(std::env::current_dir).transpose()?;
    let sessions: Vec<Session> = match Connection::if_running().await? {
        Some(mut connection) => connection.ask(SessionsRequest::List { folder }).await?,
        None => Vec::new(),
    };
    if as_json {
        return Ok(terminal::print(&format!("{}\n", json!(sessions)))?);
    } else if sessions.is_empty() {
        terminal::note(if all {
            "No chat is running, or open in any Neovim."
        } else {
            "No chat of this project is running, or open in any Neovim."
        });
    }
    let place = |session: &Session| {
        let branch = session.branch.as_deref().unwrap_or("-");
        if all {
            format!("{}  {branch}", session.folder.display())
        } else {
            branch.into()
        }
    };
    let width = sessions
        .iter()
        .map(|it| place(it).chars().count())
        .max()
        .unwrap_or(0);
    for session in &sessions {
        let (state, asks) = (
            json!(session.state),
            session
                .approval
                .as_ref()
                .map(|it| format!("  [{}]", it.title)),
        );
        let (state, asks) = (state.as_str().unwrap_or_default(), asks.unwrap_or_default());
        terminal::print(&format!(
            "{}  {state:7}  {:width$}  {}{asks}\n",
            session.id,
            place(session),
            session.task
        ))?;
    }
    Ok(())
}

/// Ends the servers of all versions, and waits until their chats are saved.
async fn stop() -> Result<(), Failure> {
    let (address, mut outcome) = (Address::new(), "No server is running.\n");
    for (_, socket) in address.all_versions() {
        if let Some(stream) = address.connect_to(&socket)? {
            let mut connection = Connection::new(stream)?;
            // The server may end before its reply is written.
            connection
                .call(&Call::new(0, &Request::Stop {}), drop)
                .await
                .ok();
            connection.closed().await;
            outcome = "The server has stopped.\n";
        }
    }
    Ok(terminal::print(outcome)?)
}
