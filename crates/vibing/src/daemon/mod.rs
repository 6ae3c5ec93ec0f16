//! The daemon: one for each Neovim. It reads calls, routes each by its area, and ends with stdin.

mod chats;
mod inline;
mod library;
mod log;
mod memory;
mod permissions;
mod review;
mod servers;
mod wire;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, BoxFuture, FutureExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use vibing_agent::App;
use vibing_agent::approvals::Approvals;
use vibing_agent::chat::Chat;
use vibing_agent::outbox::Outbox;
use vibing_agent::places::Places;
use vibing_tools::editor::Editor;
use vibing_tools::ledger::Ledger;
use vibing_tools::user::Answer;

pub use wire::Call;

use crate::neovim::Neovim;
use crate::{Failure, reports, sessions};
use chats::Chats;
use wire::Writer;

/// Lua refuses a program of another version. The number after `+` counts changes to the protocol.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+2");

/// After this long with no call, the daemon gives back what memory it can.
const REST: Duration = Duration::from_secs(60);

type Work = BoxFuture<'static, Result<Value, Failure>>;

pub struct Daemon {
    /// Set by `hello`, and replaced by the next.
    app: Mutex<Option<Arc<App>>>,
    approvals: Arc<Approvals>,
    pub chats: Arc<Chats>,
    pub inline: inline::Actions,
    library: library::Library,
    pub socket: sessions::Socket,
}

#[derive(Deserialize)]
struct Hello {
    version: String,
    options: Value,
    socket: PathBuf,
    root: PathBuf,
    data: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ApprovalRequest {
    Answer { id: u64, answer: Answer },
}

pub async fn serve() -> Result<(), Failure> {
    log::start();
    let writer = Writer::start();
    let mut calls = wire::calls(writer.clone());
    let events = writer.clone();
    let daemon = Arc::new(Daemon {
        app: Mutex::default(),
        approvals: Arc::new(Approvals::new(Outbox::new(move |event| events.send(event)))),
        chats: Arc::default(),
        inline: inline::Actions::default(),
        library: library::Library::default(),
        socket: sessions::Socket::default(),
    });
    // While this is handled, a write past `ulimit -f` is an error and not the daemon's end.
    let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut rested = true;
    loop {
        let call = tokio::select! {
            call = calls.recv() => call,
            _ = terminate.recv() => None,
            () = tokio::time::sleep(REST), if !rested => {
                rested = true;
                memory::give_back(daemon.chats.all().into_iter().map(|it| it.1).collect());
                continue;
            }
        };
        let Some(call) = call else { break };
        rested = false;
        tracing::debug!(call.id, call.method);
        let id = call.id;
        // These must have ended before the next call begins. All others run side by side.
        match call.method.as_str() {
            "hello" => writer.answer(id, daemon.greet(call.params)),
            "ping" => writer.answer(id, Ok(Value::Null)),
            "inline.start" | "inline.cancel" => {
                writer.answer(id, inline::handle(daemon.clone(), call).await)
            }
            "chat.close" => {
                daemon
                    .chats
                    .close(call.params["id"].as_u64().unwrap_or_default())
                    .await;
                writer.answer(id, Ok(Value::Null));
            }
            _ => match daemon.clone().route(call) {
                Ok(work) => {
                    let (handled, writer) = (tokio::spawn(work), writer.clone());
                    tokio::spawn(async move {
                        writer.answer(id, handled.await.unwrap_or_else(|error| Err(error.into())))
                    });
                }
                Err(error) => writer.answer(id, Err(error)),
            },
        }
    }
    daemon.socket.close();
    for (id, _) in daemon.chats.all() {
        daemon.chats.close(id).await;
    }
    Ok(())
}

impl Daemon {
    pub fn app(&self) -> Result<Arc<App>, Failure> {
        Ok(self
            .app
            .lock()
            .clone()
            .ok_or("the daemon has not been given its options")?)
    }

    /// A chat's own request has begun when this returns, so it is carried out before a close.
    fn route(self: Arc<Self>, mut call: Call) -> Result<Work, Failure> {
        if let Some(snapshot) = &call.chat {
            self.chats.admit(self.app()?, snapshot.id);
        }
        Ok(match call.area() {
            "chat" if call.method == "chat.review" => review::handle(self, call).boxed(),
            "chat" => {
                let request = call.request()?;
                let handle = |chat: &mut Chat| chat.handle(request).map(|()| Value::Null);
                self.chats.visit(self.app()?, call.chat, handle).boxed()
            }
            "approval" => {
                let ApprovalRequest::Answer { id, answer } = call.request()?;
                future::ok(self.approvals.answer(id, answer).into()).boxed()
            }
            "inline" => inline::handle(self, call).boxed(),
            "library" => library::handle(self, call).boxed(),
            "mcp" => servers::handle(self, call).boxed(),
            "permissions" => permissions::handle(self, call).boxed(),
            "report" => reports::handle(self, call).boxed(),
            "sessions" => sessions::handle(self, call).boxed(),
            _ => return Err(format!("there is no method {}", call.method).into()),
        })
    }

    fn greet(self: &Arc<Self>, params: Value) -> Result<Value, Failure> {
        let greeting = json!({ "version": VERSION });
        let hello = match Hello::deserialize(&params) {
            Ok(hello) if hello.version == VERSION => hello,
            _ => return Ok(greeting),
        };
        let environment = std::env::vars_os().collect();
        let places = Places::new(&environment, Some(hello.data));
        let options = App::read_options(&places, hello.options)?;
        let configured = options
            .remote
            .socket_path
            .as_ref()
            .map(|path| places.expand(path, &hello.root));
        let socket = configured.or(options.remote.auto_detect.then_some(hello.socket));
        let editor = socket.map(|socket| self.connect(socket));
        let app = App::new(
            options,
            environment,
            places,
            hello.root,
            editor,
            self.approvals.clone(),
        )?;
        app.providers.warm();
        let state = app.places.state.clone();
        tokio::task::spawn_blocking(move || {
            vibing_core::secrets::warm();
            Ledger::prune(&state)
        });
        *self.app.lock() = Some(app);
        self.socket.listen(self);
        Ok(greeting)
    }

    fn connect(&self, socket: PathBuf) -> Arc<dyn Editor> {
        let chats = Arc::downgrade(&self.chats);
        let neovim = Arc::new(Neovim::new(socket, move |waiting| {
            for (_, chat) in chats.upgrade().iter().flat_map(|chats| chats.all()) {
                chat.try_lock()
                    .inspect(|chat| chat.set_editor_waiting(waiting));
            }
        }));
        let warming = neovim.clone();
        tokio::spawn(async move { warming.warm().await });
        neovim
    }
}
