//! Asking the language servers that the editor has for a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::text::{Encoding, Text};
use crate::neovim::{AT_LENGTH, PROMPTLY, call, trust};
use crate::registry::{Context, ToolError};
use crate::workspace::{Document, FileError};

/// The codes with which a server asks to be asked again: ContentModified and ServerCancelled.
pub const TRANSIENT: [i64; 2] = [-32801, -32802];
const ATTEMPTS: usize = 4;

/// A file in a buffer, and the servers that have it.
#[derive(Deserialize)]
pub struct Attached {
    pub buf: i64,
    pub uri: String,
    /// The buffer's indentation, as `FormattingOptions`.
    pub formatting: Value,
    pub servers: Vec<Server>,
    /// The ids of the servers that would have started for it, had the user allowed that.
    pub held: Vec<String>,
}

#[derive(Deserialize)]
pub struct Server {
    id: i64,
    buf: i64,
    pub name: String,
    pub encoding: Encoding,
    /// Whether it supports the method that was asked about.
    pub able: bool,
    /// What it is still at work on.
    pub busy: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    /// As JSON, since a Lua table cannot tell `{}` from `[]`, and some of it goes back.
    result: String,
    code: Option<i64>,
    problem: Option<String>,
}

impl Attached {
    pub async fn load(context: &Context, path: &Path) -> Result<Self, ToolError> {
        Self::load_for(context, Some(path), None).await
    }

    /// Loads the file out of sight if need be, and waits for servers that are starting. With no
    /// file, it gives all that are running.
    pub async fn load_for(
        context: &Context,
        path: Option<&Path>,
        method: Option<&str>,
    ) -> Result<Self, ToolError> {
        let path = match path {
            Some(path) => Some(loadable(context, path).await?),
            None => None,
        };
        loop {
            let request = json!({ "path": path, "method": method, "hold": trust::hold(context) });
            let attached: Self = call(context, "lsp.servers", request, AT_LENGTH).await?;
            if !trust::before_start(context, &attached.held).await? {
                return Ok(attached);
            }
        }
    }
}

/// Gives a file a buffer, and returns its number.
pub async fn load(context: &Context, path: &Path) -> Result<i64, ToolError> {
    let path = loadable(context, path).await?;
    let request = json!({ "path": path, "hold": trust::hold(context) });
    let (buffer, held): (i64, Vec<String>) =
        call(context, "hidden.open", request, PROMPTLY).await?;
    trust::before_start(context, &held).await?;
    Ok(buffer)
}

/// The path for the editor, once it is sure to lead to a file that can be read.
async fn loadable(context: &Context, path: &Path) -> Result<Value, ToolError> {
    match context.workspace.load(path).await?.content() {
        Some(_) => Ok(path.to_string_lossy().into()),
        None => Err(FileError::Missing(context.workspace.name(path)).into()),
    }
}

impl Server {
    pub async fn ask<T: DeserializeOwned>(
        &self,
        context: &Context,
        method: &str,
        params: &Value,
    ) -> Result<T, ToolError> {
        let params = params.to_string();
        let wants_edits = method == "workspace/executeCommand";
        let request = json!({ "id": self.id, "buf": self.buf, "method": method, "params": params, "wants_edits": wants_edits });
        let failed = |why| ToolError(format!("The language server {} {why}", self.name));
        for _ in 0..ATTEMPTS {
            let reply: Reply = call(context, "lsp.request", request.clone(), AT_LENGTH).await?;
            match reply.problem {
                Some(_) if reply.code.is_some_and(|code| TRANSIENT.contains(&code)) => {}
                Some(problem) => return Err(failed(problem)),
                None => {
                    return serde_json::from_str(&reply.result).map_err(|error| {
                        failed(format!("gave an answer that cannot be read: {error}"))
                    });
                }
            }
        }
        Err(failed("kept cancelling the request".into()))
    }

    /// The `changedtick` of each buffer that it has been sent. All other files it knows from disk.
    pub async fn versions(&self, context: &Context) -> Result<HashMap<i64, i64>, ToolError> {
        let pairs: Vec<_> = call(context, "lsp.versions", json!(self.id), PROMPTLY).await?;
        Ok(pairs.into_iter().collect())
    }

    /// The editor's diagnostics from this server on some lines, as the server sent them.
    pub async fn diagnostics(
        &self,
        context: &Context,
        rows: [usize; 2],
    ) -> Result<Value, ToolError> {
        let request = json!({ "buf": self.buf, "id": self.id, "rows": rows });
        let json: String = call(context, "diagnostics.original", request, PROMPTLY).await?;
        Ok(serde_json::from_str(&json)?)
    }
}

/// A document, and its text as the editor has decoded it.
pub async fn read(context: &Context, path: &Path) -> Result<(Document, Text), ToolError> {
    let document = context.workspace.load(path).await?;
    let content = document.content().unwrap_or_default();
    let text = context.workspace.decode(&document, content).await?;
    let text = Text::new(text.into_owned());
    Ok((document, text))
}

/// `None` for a document that is no file, such as a class in an archive.
pub fn path_of(uri: &str) -> Option<PathBuf> {
    let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok()
}
