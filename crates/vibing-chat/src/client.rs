//! One connection to the server: a Neovim, a command in a shell, or an MCP client's call.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use vibing_agent::places::Places;
use vibing_core::environment::Environment;
use vibing_protocol::{Addressed, EditorHello, Hello, Pane, Reply, Update};
use vibing_tools::editor::{EditorList, Editors};
use vibing_tools::shell::child::SERVER_PID;

use crate::actor::ChatHandle;
use crate::approvals::Approvals;
use crate::text::ViewId;
use crate::{App, Result, inline};

/// Lines on their way to a client.
#[derive(Clone)]
pub struct Outbox(Arc<dyn Fn(Vec<u8>) + Send + Sync>);

impl Outbox {
    /// `deliver` must not block.
    pub fn new(deliver: impl Fn(Vec<u8>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(deliver))
    }

    pub fn send(&self, update: &Update) {
        self.write(&Addressed { view: None, update });
    }

    pub(crate) fn send_to(&self, view: u64, update: &Update) {
        self.write(&Addressed {
            view: Some(view),
            update,
        });
    }

    pub fn reply(&self, id: u64, outcome: Result<Value, vibing_protocol::Error>) {
        let error = outcome.as_ref().err().cloned();
        self.write(&Reply {
            id,
            error,
            result: outcome.unwrap_or_default(),
        });
    }

    fn write(&self, message: &impl Serialize) {
        match serde_json::to_vec(message) {
            Ok(mut line) => {
                line.push(b'\n');
                (self.0)(line);
            }
            Err(error) => tracing::error!(%error, "a message cannot be encoded"),
        }
    }
}

pub struct Client {
    pub id: u64,
    pub outbox: Outbox,
    /// Cancelled when the connection has closed.
    pub gone: CancellationToken,
    pub(crate) approvals: Approvals,
    pub(crate) inline: inline::Actions,
    /// The chat of each view, by the client's number for the view.
    pub(crate) views: Mutex<HashMap<u64, ChatHandle>>,
    is_command: AtomicBool,
    editors: Arc<EditorList>,
    profile: Mutex<Profile>,
}

/// What the client has said of itself. It is kept in memory only.
#[derive(Default)]
struct Profile {
    hello: Hello,
    environment: Environment,
    /// Made from the above when it is first needed.
    app: Option<Arc<App>>,
}

impl Client {
    pub(crate) fn new(id: u64, outbox: Outbox, is_command: bool, editors: Arc<EditorList>) -> Self {
        Self {
            id,
            approvals: Approvals::new(outbox.clone()),
            outbox,
            gone: CancellationToken::new(),
            inline: inline::Actions::default(),
            views: Mutex::default(),
            is_command: is_command.into(),
            editors,
            profile: Mutex::default(),
        }
    }

    /// Whether one of the server's own commands started it. Such a client is not the user.
    pub fn is_command(&self) -> bool {
        self.is_command.load(Relaxed)
    }

    pub fn set_hello(&self, hello: Hello) {
        let mut profile = self.profile.lock();
        (profile.hello, profile.app) = (hello, None);
    }

    /// Turns that run already keep the environment that they began with.
    pub fn set_environment(&self, environment: Environment) {
        let is_ours = environment.text(SERVER_PID) == Some(&std::process::id().to_string());
        self.is_command.fetch_or(is_ours, Relaxed);
        let mut profile = self.profile.lock();
        (profile.environment, profile.app) = (environment, None);
    }

    pub fn app(&self) -> Result<Arc<App>> {
        let mut profile = self.profile.lock();
        if let Some(app) = &profile.app {
            return Ok(app.clone());
        }
        let Profile {
            hello, environment, ..
        } = &*profile;
        let places = Places::new(environment, hello.editor.as_ref().map(|it| it.data.clone()));
        let options = App::read_options(&places, hello.options.clone())?;
        let uses_editor = options.remote.auto_detect || options.remote.socket_path.is_some();
        let editor = uses_editor.then(|| Editors::new(self.editors.clone(), self.id));
        let app = App::new(
            options,
            environment.clone(),
            places,
            hello.folder.clone(),
            editor,
        )?;
        Ok(profile.app.insert(app).clone())
    }

    pub(crate) fn folder(&self) -> PathBuf {
        self.profile.lock().hello.folder.clone()
    }

    pub(crate) fn editor(&self) -> Option<EditorHello> {
        self.profile.lock().hello.editor.clone()
    }

    /// Where to call its Neovim back, unless it is not one or the options forbid that.
    pub fn editor_socket(&self) -> Result<Option<PathBuf>> {
        let Some(editor) = self.editor() else {
            return Ok(None);
        };
        let app = self.app()?;
        let remote = &app.options.remote;
        let configured = remote
            .socket_path
            .as_ref()
            .map(|it| app.places.expand(it, &app.root));
        Ok(configured.or(remote.auto_detect.then_some(editor.socket)))
    }

    pub(crate) fn pane(&self) -> Option<Pane> {
        let environment = &self.profile.lock().environment;
        Some(Pane {
            server: environment.text("TMUX")?.split(',').next()?.into(),
            pane: environment.text("TMUX_PANE")?.into(),
        })
    }
}

/// Who a request comes from, with the options and the environment that they had at the time.
#[derive(Clone)]
pub struct Caller {
    pub client: Arc<Client>,
    pub app: Arc<App>,
    pub view: Option<u64>,
}

impl Caller {
    pub fn new(client: &Arc<Client>, view: Option<u64>) -> Result<Self> {
        Ok(Self {
            app: client.app()?,
            client: client.clone(),
            view,
        })
    }

    pub fn view_id(&self) -> Option<ViewId> {
        self.view.map(|number| ViewId {
            client: self.client.id,
            number,
        })
    }
}
