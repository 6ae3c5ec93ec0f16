//! The way back into Neovim, over msgpack-RPC.
//!
//! Every operation is one call of the dispatcher in `lua/vibing/editor/init.lua`.

mod rpc;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use rmpv::Value;
use serde_json::Value as Json;
use vibing_tools::editor::{Buffer, Content, Editor, EditorError};

use rpc::{Answer, Connection};

const DISPATCH: &str = "return require('vibing.editor').dispatch(...)";

/// A call cannot be recalled, and one that Neovim has put off at a prompt still runs afterwards. So
/// each expires, and is sent again only if it is still wanted.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// How long a call may go unanswered before the editor is taken to be blocked.
const PATIENCE: Duration = Duration::from_millis(400);

pub struct Neovim {
    socket: PathBuf,
    /// With its channel's number.
    connection: tokio::sync::Mutex<Option<(Connection, Value)>>,
    /// How many calls have run out of patience.
    overdue: Mutex<usize>,
    on_waiting: Box<dyn Fn(bool) + Send + Sync>,
}

struct Overdue<'a>(&'a Neovim);

impl<'a> Overdue<'a> {
    fn new(neovim: &'a Neovim) -> Self {
        let mut overdue = neovim.overdue.lock();
        *overdue += 1;
        if *overdue == 1 {
            (neovim.on_waiting)(true);
        }
        Self(neovim)
    }
}

impl Drop for Overdue<'_> {
    fn drop(&mut self) {
        let mut overdue = self.0.overdue.lock();
        *overdue -= 1;
        if *overdue == 0 {
            (self.0.on_waiting)(false);
        }
    }
}

impl Neovim {
    /// Connects on first use. `on_waiting` is told when the editor stops answering, as it does at a
    /// prompt, and when that is over.
    pub fn new(
        socket: impl Into<PathBuf>,
        on_waiting: impl Fn(bool) + Send + Sync + 'static,
    ) -> Self {
        Self {
            socket: socket.into(),
            connection: Default::default(),
            overdue: Mutex::new(0),
            on_waiting: Box::new(on_waiting),
        }
    }

    /// Connects and loads the Lua side, so that the first tool call need not.
    pub async fn warm(&self) {
        if let Err(error) = self.buffer(Path::new("/")).await {
            tracing::warn!(%error, "no connection to the editor");
        }
    }

    async fn connect(&self) -> Result<(Connection, Value), EditorError> {
        let mut slot = self.connection.lock().await;
        if let Some(open) = slot.as_ref().filter(|(it, _)| it.is_open()) {
            return Ok(open.clone());
        }
        let connection = Connection::open(&self.socket).await;
        let connection =
            connection.map_err(|e| unreachable(format!("{}: {e}", self.socket.display())))?;
        let own = connection.call("nvim_get_chan_info", vec![0.into()]);
        let channel = take(&mut self.promptly(own).await?, "id");
        Ok(slot.insert((connection, channel)).clone())
    }

    async fn promptly(&self, mut answer: Answer) -> Result<Value, EditorError> {
        value(match tokio::time::timeout(PATIENCE, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                let _overdue = Overdue::new(self);
                answer.await
            }
        })
    }

    async fn run(&self, operation: &str, arguments: Value) -> Result<Value, EditorError> {
        let (connection, channel) = self.connect().await?;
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
            let mut reply = self
                .promptly(connection.call("nvim_exec_lua", call))
                .await?;
            if reply.as_str() == Some("later") {
                reply = value(later.await)?;
            } else if reply.as_str() == Some("again") {
                fresh_for *= 2;
            }
            if reply.as_str() != Some("again") {
                break reply;
            }
        };
        match take(&mut reply, "error") {
            Value::Nil => Ok(take(&mut reply, "value")),
            error => Err(EditorError::Refused(text(&error))),
        }
    }
}

#[async_trait]
impl Editor for Neovim {
    async fn buffer(&self, path: &Path) -> Result<Option<Buffer>, EditorError> {
        let mut buffer = self
            .run("buffers.get", table([("path", name(path))]))
            .await?;
        Ok(buffer["number"].as_i64().map(|number| Buffer {
            number,
            tick: buffer["tick"].as_i64().unwrap_or_default(),
            modifiable: buffer["modifiable"].as_bool() == Some(true),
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

    async fn watch_saves(&self) -> Result<i64, EditorError> {
        let watch = self.run("saves.watch", Value::Nil).await?;
        Ok(watch.as_i64().unwrap_or_default())
    }

    async fn saves(&self, watch: i64) -> Result<Vec<(PathBuf, Vec<u8>)>, EditorError> {
        self.run("saves.take", watch.into()).await.map(files)
    }

    async fn call(&self, operation: &str, arguments: Json) -> Result<Json, EditorError> {
        self.run(operation, from_json(arguments)).await.map(to_json)
    }
}

fn value(answer: <Answer as Future>::Output) -> Result<Value, EditorError> {
    let answer = answer.map_err(|_| unreachable("it has closed"))?;
    answer.map_err(|error| EditorError::Refused(text(&error[1])))
}

fn unreachable(reason: impl ToString) -> EditorError {
    EditorError::Unreachable(reason.to_string())
}

/// Nil fields are left out, as Lua would see them as `vim.NIL`, which is true.
fn table<K: Into<Value>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
    let fields = fields.into_iter().filter(|(_, value)| !value.is_nil());
    Value::Map(fields.map(|(key, value)| (key.into(), value)).collect())
}

fn take(table: &mut Value, key: &str) -> Value {
    let Value::Map(fields) = table else {
        return Value::Nil;
    };
    let field = fields
        .iter()
        .position(|(name, _)| name.as_str() == Some(key));
    field.map_or(Value::Nil, |at| fields.swap_remove(at).1)
}

fn name(path: &Path) -> Value {
    path.as_os_str().as_bytes().into()
}

fn bytes(value: Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => Some(text.into_bytes()),
        Value::Binary(bytes) => Some(bytes),
        _ => None,
    }
}

fn text(value: &Value) -> String {
    String::from_utf8_lossy(value.as_slice().unwrap_or_default()).into_owned()
}

/// From a table of contents by path.
fn files(table: Value) -> Vec<(PathBuf, Vec<u8>)> {
    let fields = Vec::<(Value, Value)>::try_from(table).unwrap_or_default();
    let file = |(path, content)| Some((OsString::from_vec(bytes(path)?).into(), bytes(content)?));
    fields.into_iter().filter_map(file).collect()
}

fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().map_or(Value::Nil, Value::from),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(from_json).collect(),
        Json::Object(fields) => table(
            fields
                .into_iter()
                .map(|(key, value)| (key, from_json(value))),
        ),
    }
}

/// An empty Lua table arrives as an array.
fn to_json(value: Value) -> Json {
    match value {
        Value::Nil | Value::Ext(..) => Json::Null,
        Value::Boolean(flag) => flag.into(),
        Value::Integer(integer) => integer.as_i64().into(),
        Value::F32(_) | Value::F64(_) => value.as_f64().into(),
        Value::String(_) | Value::Binary(_) => text(&value).into(),
        Value::Array(items) => items.into_iter().map(to_json).collect(),
        Value::Map(fields) => fields
            .into_iter()
            .map(|(key, value)| (text(&key), to_json(value)))
            .collect(),
    }
}
