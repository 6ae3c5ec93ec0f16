//! One client's connection: reading its calls, and writing what the server has for it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use vibing_agent::claude_json;
use vibing_chat::{Client, Outbox};
use vibing_core::environment::Environment;
use vibing_protocol::{Call, Error, ErrorCode, Hello, LONGEST_LINE, Request, Update, VERSION};

use super::{Server, peer, reports};
use crate::address::{READY, user};
use crate::neovim::Neovim;

/// A client that has left this many bytes unread is disconnected.
const MAX_UNREAD_BYTES: usize = 64 << 20;

struct Connection {
    server: Arc<Server>,
    client: Arc<Client>,
    is_greeted: bool,
    /// Where its Neovim is called back.
    editor_socket: Option<PathBuf>,
    cancelled_report: watch::Sender<u64>,
}

/// The client counts as connected when this returns. Another user's process is refused.
pub fn start(server: &Arc<Server>, stream: UnixStream) {
    let Some(peer) = stream.peer_cred().ok().filter(|it| it.uid() == user()) else {
        return;
    };
    let (lines, queue) = mpsc::unbounded_channel();
    let (unread, overflowed) = (
        Arc::new(AtomicUsize::new(READY.len())),
        CancellationToken::new(),
    );
    lines.send(READY.to_vec()).ok();
    let outbox = Outbox::new({
        let (unread, overflowed) = (unread.clone(), overflowed.clone());
        move |line| match unread.fetch_add(line.len(), Relaxed) > MAX_UNREAD_BYTES {
            true => overflowed.cancel(),
            false => drop(lines.send(line)),
        }
    });
    let mut connection = Connection {
        client: server
            .service
            .connect(outbox, peer.pid().is_some_and(peer::is_descendant)),
        server: server.clone(),
        is_greeted: false,
        editor_socket: None,
        cancelled_report: watch::Sender::default(),
    };
    tokio::spawn(async move {
        let (reader, writer) = stream.into_split();
        // If writing fails, the calls that the client has sent are still read.
        let writing = tokio::spawn(write(writer, queue, unread));
        tokio::select! {
            ended = connection.read(reader) => tracing::debug!(?ended, "a client has left"),
            () = overflowed.cancelled() => tracing::warn!("a client has stopped reading"),
        }
        writing.abort();
    });
}

async fn write(
    mut writer: OwnedWriteHalf,
    mut queue: mpsc::UnboundedReceiver<Vec<u8>>,
    unread: Arc<AtomicUsize>,
) -> io::Result<()> {
    while let Some(mut lines) = queue.recv().await {
        while let Ok(next) = queue.try_recv() {
            lines.extend(next);
        }
        writer.write_all(&lines).await?;
        unread.fetch_sub(lines.len(), Relaxed);
    }
    Ok(())
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.server.service.disconnect(&self.client);
        self.server.changed.notify_one();
    }
}

impl Connection {
    async fn read(&mut self, reader: OwnedReadHalf) -> io::Result<()> {
        #[derive(Deserialize)]
        struct Id {
            id: u64,
        }
        let mut reader = BufReader::with_capacity(64 << 10, reader);
        loop {
            let mut line = Vec::new();
            (&mut reader)
                .take(LONGEST_LINE as u64)
                .read_until(b'\n', &mut line)
                .await?;
            if !line.ends_with(b"\n") {
                return Ok(());
            }
            let (id, outcome) = match serde_json::from_slice::<Call>(&line) {
                Ok(call) => (call.id, self.handle(call)),
                Err(error) => {
                    let id = serde_json::from_slice(&line).map_or(0, |it: Id| it.id);
                    (
                        id,
                        Err(Error::new(
                            ErrorCode::BadRequest,
                            format!("The server cannot read this request: {error}"),
                        )),
                    )
                }
            };
            if let Some(outcome) = outcome.transpose() {
                self.client.outbox.reply(id, outcome);
            }
        }
    }

    /// Returns `None` if the reply is sent later.
    fn handle(&mut self, mut call: Call) -> Result<Option<Value>, Error> {
        tracing::debug!(call.id, call.method);
        let (id, client, server) = (call.id, self.client.clone(), self.server.clone());
        let environment = |call: Call| Environment::decode(&call.text.unwrap_or_default());
        let work = match call.request()? {
            Request::Hello(hello) => {
                return self
                    .greet(hello, environment(call))
                    .map(Some)
                    .map_err(Error::failed);
            }
            Request::Environment {} => {
                return Ok(Some(json!(client.set_environment(environment(call)))));
            }
            Request::Ping {} => return Ok(Some(Value::Null)),
            Request::Stop {} => return Ok(Some(json!(server.stopping.cancel()))),
            Request::Retire {} => {
                server.is_retiring.store(true, Relaxed);
                return Ok(Some(json!(server.changed.notify_one())));
            }
            _ if !self.is_greeted => {
                return Err(Error::new(
                    ErrorCode::BadRequest,
                    "The server has not been given this client's options.",
                ));
            }
            Request::Report(request) => {
                reports::handle(client.clone(), self.cancelled_report.clone(), request)
                    .map(|it| it.map_err(Error::failed))
                    .boxed()
            }
            request => server.service.handle(&client, request, call)?,
        };
        tokio::spawn(async move {
            let outcome = std::panic::AssertUnwindSafe(work).catch_unwind().await;
            let panicked = |_| {
                Err(Error::failed(
                    "An internal error stopped this. The log has the details.",
                ))
            };
            client.outbox.reply(id, outcome.unwrap_or_else(panicked));
        });
        Ok(None)
    }

    /// A client of another version learns ours, and can do nothing else.
    fn greet(&mut self, hello: Hello, environment: Environment) -> vibing_agent::Result<Value> {
        self.is_greeted = hello.version == VERSION;
        let is_editor = hello.editor.is_some();
        self.client.set_hello(hello);
        self.client.set_environment(environment);
        if self.is_greeted && is_editor {
            let (client, app) = (self.client.clone(), self.client.app()?);
            self.connect_to_editor(client.editor_socket()?);
            app.providers.warm();
            if app.options.mcp.enabled && app.options.mcp.auto_configure_claude_json {
                tokio::task::spawn_blocking(move || {
                    if let Err(error) = claude_json::configure(&app.places.home) {
                        let text = format!("~/.claude.json was left as it is: {error}");
                        client.outbox.send(&Update::Notice { text });
                    }
                });
            }
        }
        Ok(json!({ "version": VERSION }))
    }

    fn connect_to_editor(&mut self, socket: Option<PathBuf>) {
        let editors = &self.server.service.editors;
        match &socket {
            _ if socket == self.editor_socket => {}
            Some(socket) => editors.add(self.client.id, Neovim::connect(socket.clone())),
            None => editors.remove(self.client.id),
        }
        self.editor_socket = socket;
    }
}
