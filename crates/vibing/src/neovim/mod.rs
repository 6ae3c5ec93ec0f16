//! The way back into Neovim, over msgpack-RPC.
//!
//! Every operation is one call of the dispatcher in `lua/vibing/editor/init.lua`.

mod connection;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use nvim_rs::Value;
use serde_json::{Value as Json, json};
use tokio::sync::watch;
use vibing_tools::editor::{Buffer, Content, Editor, EditorError, EditorState};
use vibing_tools::gate::LanguageServer;

use connection::{Connection, Observed, has_closed};
use values::{bytes, files, from_json, name, table, take, text, to_json};

const DISPATCH: &str = "return require('vibing.editor').dispatch(...)";

/// A call cannot be recalled, and one that Neovim has put off at a prompt still runs afterwards. So
/// each expires, and is sent again only if it is still wanted.
const FRESH_FOR: Duration = Duration::from_millis(100);

pub struct Neovim {
    socket: PathBuf,
    /// With its channel's number.
    connection: tokio::sync::Mutex<Option<(Arc<Connection>, Value)>>,
    observed: Arc<Observed>,
}

impl Neovim {
    /// Connects in the background, and again on use if the connection was lost.
    pub fn connect(socket: PathBuf) -> Arc<Self> {
        let neovim = Arc::new(Self {
            socket,
            connection: Default::default(),
            observed: Arc::default(),
        });
        let connecting = neovim.clone();
        tokio::spawn(async move {
            if let Err(error) = connecting.update_state().await {
                tracing::warn!(%error, "no connection to the editor");
            }
        });
        neovim
    }

    async fn connection(&self) -> Result<(Arc<Connection>, Value), EditorError> {
        let mut slot = self.connection.lock().await;
        if let Some(open) = slot.as_ref().filter(|(it, _)| it.is_open()) {
            return Ok(open.clone());
        }
        let connection = Connection::open(&self.socket, self.observed.clone()).await?;
        let channel = take(
            &mut connection
                .call("nvim_get_chan_info", vec![0.into()])
                .await?,
            "id",
        );
        Ok(slot.insert((Arc::new(connection), channel)).clone())
    }

    async fn run(&self, operation: &str, arguments: Value) -> Result<Value, EditorError> {
        let (connection, channel) = self.connection().await?;
        let mut fresh_for = FRESH_FOR;
        let mut reply = loop {
            let (id, later) = connection.expect();
            let expires = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + fresh_for;
            let call = table([
                ("channel", channel.clone()),
                ("id", id.into()),
                ("expires", expires.as_secs_f64().into()),
                ("operation", operation.into()),
                ("arguments", arguments.clone()),
            ]);
            let call = vec![DISPATCH.into(), vec![call].into()];
            let mut reply = connection.call("nvim_exec_lua", call).await?;
            if reply.as_str() == Some("later") {
                reply = later.await.map_err(|_| has_closed())?;
            } else if reply.as_str() == Some("again") {
                fresh_for *= 2;
            }
            if reply.as_str() != Some("again") {
                break reply;
            }
        };
        self.observed.set_state(take(&mut reply, "state"));
        match take(&mut reply, "error") {
            Value::Nil => Ok(take(&mut reply, "value")),
            error => Err(EditorError::Refused(text(&error))),
        }
    }
}

#[async_trait]
impl Editor for Neovim {
    fn state(&self) -> Arc<EditorState> {
        self.observed.state()
    }

    async fn update_state(&self) -> Result<(), EditorError> {
        self.call(
            "state.watch",
            json!({ "servers": LanguageServer::all_ids() }),
        )
        .await
        .map(drop)
    }

    fn blocked(&self) -> watch::Receiver<bool> {
        self.observed.blocked.subscribe()
    }

    async fn buffer(&self, path: &Path) -> Result<Option<Buffer>, EditorError> {
        let mut buffer = self
            .run("buffers.get", table([("path", name(path))]))
            .await?;
        Ok(buffer["number"].as_i64().map(|number| Buffer {
            editor: 0,
            number,
            tick: buffer["tick"].as_i64().unwrap_or_default(),
            modifiable: buffer["modifiable"].as_bool() == Some(true),
            is_current: buffer["is_current"].as_bool() == Some(true),
            encoding: buffer["encoding"].as_str().map(String::from),
            unsaved: bytes(take(&mut buffer, "unsaved")),
        }))
    }

    async fn unsaved(&self) -> Result<Vec<(PathBuf, Vec<u8>)>, EditorError> {
        self.run("buffers.unsaved", Value::Nil).await.map(files)
    }

    async fn replace(&self, buffer: &Buffer, content: &[u8]) -> Result<(), EditorError> {
        let arguments = table([
            ("buf", buffer.number.into()),
            ("tick", buffer.tick.into()),
            ("content", content.into()),
        ]);
        self.run("buffers.replace", arguments).await.map(drop)
    }

    async fn refresh(
        &self,
        path: &Path,
        before: Content<'_>,
        after: Content<'_>,
    ) -> Result<(), EditorError> {
        let [before, after] = [before, after].map(|side| side.map_or(Value::Nil, Value::from));
        let arguments = table([("path", name(path)), ("before", before), ("after", after)]);
        self.run("buffers.refresh", arguments).await.map(drop)
    }

    async fn acknowledge(&self, buffer: &Buffer) -> Result<(), EditorError> {
        let arguments = table([("buf", buffer.number.into())]);
        self.run("buffers.acknowledge", arguments).await.map(drop)
    }

    async fn convert(
        &self,
        content: &[u8],
        from: &str,
        to: &str,
    ) -> Result<Option<Vec<u8>>, EditorError> {
        let arguments = table([
            ("content", content.into()),
            ("from", from.into()),
            ("to", to.into()),
        ]);
        self.run("content.convert", arguments).await.map(bytes)
    }

    async fn call(&self, operation: &str, arguments: Json) -> Result<Json, EditorError> {
        self.run(operation, from_json(arguments)).await.map(to_json)
    }
}
