//! What the tools need from editors.
//!
//! A buffer's content always travels as the bytes that it would be saved as, with its own line
//! endings, byte order mark and encoding, and no newline added. So it compares with the disk.

mod fake;
mod list;
mod routing;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
pub use vibing_core::merge::Content;

pub use fake::FakeEditor;
pub use list::{EditorId, EditorList, Viewers};
pub use routing::Editors;

/// What an editor last reported of itself. It can be read while the editor does not answer.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EditorState {
    pub loaded: HashSet<PathBuf>,
    pub modified: HashSet<PathBuf>,
    /// Only the language servers that run a project's code are listed.
    pub running_servers: Vec<RunningServer>,
    /// These start as soon as the user opens a file of their language.
    pub enabled_servers: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct RunningServer {
    pub id: String,
    /// Its folders, and the files that it is attached to.
    pub paths: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditorError {
    #[error("cannot reach Neovim: {0}")]
    Unreachable(String),
    /// The operation failed inside the editor, which gave this reason.
    #[error("{0}")]
    Refused(String),
}

/// A loaded buffer, at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The editor that has it.
    pub editor: EditorId,
    pub number: i64,
    /// Its `changedtick`.
    pub tick: i64,
    pub modifiable: bool,
    /// Whether its file is known to be as the editor last read or wrote it.
    pub is_current: bool,
    /// The encoding that the editor decoded it from, unless that is UTF-8.
    pub encoding: Option<String>,
    /// Its content, if that is not saved. For a clean buffer the disk is the truth.
    pub unsaved: Option<Vec<u8>>,
}

/// One editor. Paths are canonical. A buffer with no file goes by a relative name that the editor gave it.
#[async_trait]
pub trait Editor: Send + Sync {
    fn state(&self) -> Arc<EditorState>;

    /// Asks for the state now, since a plugin can change buffers with no event.
    async fn update_state(&self) -> Result<(), EditorError>;

    /// True while a call is overdue, as when the editor is suspended or waits at a prompt.
    fn blocked(&self) -> watch::Receiver<bool>;

    async fn buffer(&self, path: &Path) -> Result<Option<Buffer>, EditorError>;

    /// The decoded text of every file with unsaved changes.
    async fn unsaved(&self) -> Result<Vec<(PathBuf, Vec<u8>)>, EditorError>;

    /// Changes the lines that differ, as one undo step, and saves nothing. Fails if the buffer has
    /// changed since `buffer` was taken.
    async fn replace(&self, buffer: &Buffer, content: &[u8]) -> Result<(), EditorError>;

    /// Tells the editor that a file went from `before` to `after` on disk. A clean buffer follows
    /// with no prompt. An unsaved one is left alone.
    async fn refresh(
        &self,
        path: &Path,
        before: Content<'_>,
        after: Content<'_>,
    ) -> Result<(), EditorError>;

    /// Tells the editor that an unsaved buffer has taken in the latest change to its file, so that
    /// saving it needs no warning.
    async fn acknowledge(&self, buffer: &Buffer) -> Result<(), EditorError>;

    /// `None` if something would be lost.
    async fn convert(
        &self,
        bytes: &[u8],
        from: &str,
        to: &str,
    ) -> Result<Option<Vec<u8>>, EditorError>;

    /// Runs `MODULE.FUNCTION` of `lua/vibing/editor/`. Dropping the future cancels it, unless it
    /// has begun.
    async fn call(&self, operation: &str, arguments: Value) -> Result<Value, EditorError>;
}
