//! A msgpack-RPC connection to one Neovim.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use nvim_rs::{Handler, Value};
use parking_lot::Mutex;
use tokio::io::WriteHalf;
use tokio::net::UnixStream;
use tokio::sync::{oneshot, watch};
use tokio_util::compat::Compat;
use tokio_util::sync::CancellationToken;
use vibing_tools::editor::{EditorError, EditorState};

use super::values::{text, to_json};

/// How long a call may go unanswered before the editor counts as blocked.
const BLOCKED_AFTER: Duration = Duration::from_millis(400);

type Writer = Compat<WriteHalf<UnixStream>>;

/// What is known of a Neovim, across connections.
#[derive(Default)]
pub struct Observed {
    pub blocked: watch::Sender<bool>,
    overdue_calls: Mutex<usize>,
    /// With its number, since states also come with replies, and may overtake each other.
    state: Mutex<(u64, Arc<EditorState>)>,
}

impl Observed {
    pub fn state(&self) -> Arc<EditorState> {
        self.state.lock().1.clone()
    }

    pub fn set_state(&self, state: Value) {
        let number = state["number"].as_u64().unwrap_or_default();
        let mut known = self.state.lock();
        if number > known.0 {
            match serde_json::from_value(to_json(state)) {
                Ok(state) => *known = (number, Arc::new(state)),
                Err(error) => tracing::warn!(%error, "the editor's state cannot be read"),
            }
        }
    }

    fn count_overdue(&self, change: isize) {
        let mut calls = self.overdue_calls.lock();
        *calls = calls.saturating_add_signed(change);
        self.blocked.send_replace(*calls > 0);
    }
}

#[derive(Clone)]
struct Notifications {
    observed: Arc<Observed>,
    /// The operations that may be answered later, by id.
    replies: Arc<Mutex<HashMap<u64, oneshot::Sender<Value>>>>,
}

#[async_trait]
impl Handler for Notifications {
    type Writer = Writer;

    async fn handle_notify(
        &self,
        name: String,
        mut arguments: Vec<Value>,
        _: nvim_rs::Neovim<Writer>,
    ) {
        let (last, id) = (
            arguments.pop().unwrap_or(Value::Nil),
            arguments.pop().and_then(|it| it.as_u64()),
        );
        if name == "state" {
            self.observed.set_state(last);
        } else if let Some(waiting) = id.and_then(|id| self.replies.lock().remove(&id)) {
            waiting.send(last).ok();
        }
    }
}

pub struct Connection {
    client: nvim_rs::Neovim<Writer>,
    notifications: Notifications,
    closed: CancellationToken,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

impl Connection {
    pub async fn open(socket: &Path, observed: Arc<Observed>) -> Result<Self, EditorError> {
        let notifications = Notifications {
            observed,
            replies: Arc::default(),
        };
        let connected = nvim_rs::create::tokio::new_path(socket, notifications.clone()).await;
        let (client, mut io) =
            connected.map_err(|error| unreachable(format!("{}: {error}", socket.display())))?;
        let closed = CancellationToken::new();
        let (closing, replies) = (closed.clone(), notifications.replies.clone());
        tokio::spawn(async move {
            let ended = closing.run_until_cancelled(&mut io).await;
            tracing::debug!(?ended, "the editor's connection closed");
            io.abort();
            closing.cancel();
            replies.lock().clear();
        });
        Ok(Self {
            client,
            notifications,
            closed,
        })
    }

    pub fn is_open(&self) -> bool {
        !self.closed.is_cancelled()
    }

    /// Returns an id, and the reply that a notification with that id will bring.
    pub fn expect(&self) -> (u64, oneshot::Receiver<Value>) {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let (id, (sender, reply)) = (LAST_ID.fetch_add(1, Relaxed), oneshot::channel());
        let mut replies = self.notifications.replies.lock();
        replies.retain(|_, waiting| !waiting.is_closed());
        if self.is_open() {
            replies.insert(id, sender);
        }
        (id, reply)
    }

    pub async fn call(
        &self,
        method: &'static str,
        arguments: Vec<Value>,
    ) -> Result<Value, EditorError> {
        let (client, closed, observed) = (
            self.client.clone(),
            self.closed.clone(),
            self.notifications.observed.clone(),
        );
        // nvim-rs closes the connection if a reply finds its call dropped, so a task waits for it.
        let reply = tokio::spawn(async move {
            let mut call =
                std::pin::pin!(closed.run_until_cancelled(client.call(method, arguments)));
            if let Ok(reply) = tokio::time::timeout(BLOCKED_AFTER, &mut call).await {
                return reply;
            }
            observed.count_overdue(1);
            let reply = call.await;
            observed.count_overdue(-1);
            reply
        });
        let reply = reply
            .await
            .ok()
            .flatten()
            .and_then(Result::ok)
            .ok_or_else(has_closed)?;
        reply.map_err(|error| EditorError::Refused(text(&error[1])))
    }
}

pub fn has_closed() -> EditorError {
    unreachable("it has closed".into())
}

fn unreachable(reason: String) -> EditorError {
    EditorError::Unreachable(reason)
}
