//! The daemon's side of its socket.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::task::spawn_blocking;
use vibing_agent::chat::{Chat, Progress};
use vibing_agent::{App, approvals};
use vibing_tools::git;

use super::protocol::{Connection, Instance, Pane, Request, Session, Waiting};
use super::socket::editor_pid;
use crate::Failure;
use crate::daemon::Daemon;

/// An editor that is at a prompt is taken to be in the folder that it started in.
const FOLDER_PATIENCE: Duration = Duration::from_millis(200);
const GONE: &str = "That chat is no longer open.";

pub async fn accept(listener: UnixListener, daemon: Arc<Daemon>) {
    loop {
        let accepted = listener.accept().await;
        match accepted.and_then(|(stream, _)| Connection::new(stream)) {
            Ok(connection) => drop(tokio::spawn(attend(connection, daemon.clone()))),
            Err(error) => {
                tracing::warn!(%error, "a connection was refused");
                // Being out of descriptors would repeat at once.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn attend(mut connection: Connection, daemon: Arc<Daemon>) {
    let outcome = match connection.read().await {
        Ok(Request::Send {
            chat,
            text,
            read_only,
        }) => relay(&mut connection, &daemon, chat, text, read_only).await,
        Ok(request) => tokio::select! {
            outcome = answer(daemon, request) => outcome,
            () = connection.closed() => return,
        },
        Err(error) => Err(format!("That Neovim's vibing cannot read the request: {error}").into()),
    };
    connection
        .write(&outcome.map_err(|error| error.to_string()))
        .await
        .ok();
}

/// Passes on a turn's progress, and gives its end.
async fn relay(
    connection: &mut Connection,
    daemon: &Daemon,
    id: u64,
    text: String,
    read_only: bool,
) -> Result<Value, Failure> {
    let (_, chat) = daemon
        .chats
        .all()
        .into_iter()
        .find(|it| it.0 == id)
        .ok_or(GONE)?;
    let mut heard = spawn_blocking(move || chat.lock().deliver(&text, read_only)).await?;
    loop {
        let progress = tokio::select! {
            progress = heard.recv() => progress.ok_or(GONE)?,
            () = connection.closed() => return Ok(Value::Null),
        };
        if matches!(progress, Progress::End(_)) {
            return Ok(json!(progress));
        }
        connection.write(&Ok::<_, String>(progress)).await?;
    }
}

async fn answer(daemon: Arc<Daemon>, request: Request) -> Result<Value, Failure> {
    let app = daemon.app()?;
    Ok(match request {
        Request::Describe { folder } => {
            let own = editor_folder(&app).await;
            json!(spawn_blocking(move || describe(&daemon, &app, own, &folder)).await?)
        }
        Request::Show { chat } => {
            let editor = app
                .editor
                .as_ref()
                .ok_or("That Neovim cannot be reached.")?;
            editor.call("sessions.show", chat.into()).await?
        }
        Request::Answer { id, answer } => {
            let answered = app.approvals.answer(id, answer).then_some(Value::Null);
            answered.ok_or("That approval is no longer waiting.")?
        }
        Request::Call { client, call } => {
            let root = editor_folder(&app).await;
            if !serves(&app, &root, &client.folder) {
                return Err(
                    "That Neovim has moved to another project, or turned mcp.enabled off.".into(),
                );
            }
            json!(
                daemon
                    .socket
                    .clients
                    .call(&app, &root, client, call)
                    .await?
            )
        }
        Request::Send { .. } => unreachable!("it is relayed"),
    })
}

async fn editor_folder(app: &App) -> PathBuf {
    let ask = async {
        app.editor
            .as_ref()?
            .call("sessions.folder", Value::Null)
            .await
            .ok()
    };
    let answer = tokio::time::timeout(FOLDER_PATIENCE, ask)
        .await
        .ok()
        .flatten();
    answer
        .as_ref()
        .and_then(Value::as_str)
        .map_or(app.root.clone(), PathBuf::from)
}

fn serves(app: &App, own: &Path, folder: &Path) -> bool {
    app.options.mcp.enabled && is_related(own, folder)
}

fn describe(daemon: &Daemon, app: &App, own: PathBuf, folder: &Path) -> Option<Instance> {
    let session = |(chat, live): (u64, Arc<Mutex<Chat>>)| {
        let outline = live
            .lock()
            .outline()
            .filter(|it| is_related(&it.folder, folder))?;
        let approval = app.approvals.oldest(chat).map(|(id, approval)| Waiting {
            id,
            text: approvals::render(&approval, true),
            lasting: !approval.grants.is_empty(),
            title: approval.title,
        });
        Some(Session {
            branch: git::branch(&outline.folder),
            pid: editor_pid(),
            tmux: pane(),
            outline,
            approval,
            chat,
        })
    };
    let sessions: Vec<_> = daemon.chats.all().into_iter().filter_map(session).collect();
    (!sessions.is_empty() || is_related(&own, folder)).then(|| Instance {
        pid: editor_pid(),
        mcp: serves(app, &own, folder),
        folder: own,
        sessions,
    })
}

fn pane() -> Option<Pane> {
    Some(Pane {
        server: env::var("TMUX").ok()?.split(',').next()?.into(),
        pane: env::var("TMUX_PANE").ok()?,
    })
}

/// Whether someone in `folder` is in the project of `own`: under it, or in a work tree of the same
/// repository.
fn is_related(own: &Path, folder: &Path) -> bool {
    match (repository(own), repository(folder)) {
        (Some(ours), Some(theirs)) => ours == theirs,
        _ => folder.starts_with(own),
    }
}

/// The git folder that all work trees of a repository share.
fn repository(folder: &Path) -> Option<PathBuf> {
    let top = git::work_tree(folder)?;
    let pointed = |file: PathBuf| fs::read_to_string(file).ok();
    let own = pointed(top.join(".git")).unwrap_or(".git".into());
    let own = top.join(own.trim_start_matches("gitdir:").trim());
    let shared = pointed(own.join("commondir")).unwrap_or_default();
    own.join(shared.trim()).canonicalize().ok()
}
