//! An editor in memory, for tests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use super::{Buffer, Content, Editor, EditorError, EditorState};

/// Its buffers are all UTF-8, and it has no other operations.
#[derive(Default)]
pub struct FakeEditor {
    buffers: Mutex<BTreeMap<PathBuf, Buffer>>,
    blocked: watch::Sender<bool>,
}

impl FakeEditor {
    /// Gives the buffer of `path` this unsaved content, loading it if need be.
    pub fn type_in(&self, path: &Path, content: impl Into<Vec<u8>>) {
        let mut buffers = self.buffers.lock();
        let number = buffers.len() as i64 + 1;
        let buffer = buffers.entry(path.into()).or_insert(Buffer {
            editor: 0,
            number,
            tick: 0,
            modifiable: true,
            is_current: true,
            encoding: None,
            unsaved: None,
        });
        buffer.tick += 1;
        buffer.unsaved = Some(content.into());
    }

    /// While it is blocked, no request for a buffer is answered.
    pub fn set_blocked(&self, blocked: bool) {
        self.blocked.send_replace(blocked);
    }

    pub fn unsaved_in(&self, path: &Path) -> Option<Vec<u8>> {
        self.buffers.lock().get(path)?.unsaved.clone()
    }

    /// Does what `:write` does.
    pub fn save(&self, path: &Path) -> std::io::Result<()> {
        if let Some(content) = self.discard(path) {
            crate::ledger::announce(path, || std::fs::write(path, &content))?;
        }
        Ok(())
    }

    /// Does what `:edit!` does, and returns what was unsaved.
    pub fn discard(&self, path: &Path) -> Option<Vec<u8>> {
        self.buffers.lock().get_mut(path)?.unsaved.take()
    }
}

#[async_trait]
impl Editor for FakeEditor {
    fn state(&self) -> Arc<EditorState> {
        let buffers = self.buffers.lock();
        let modified = buffers.iter().filter(|(_, it)| it.unsaved.is_some());
        Arc::new(EditorState {
            loaded: buffers.keys().cloned().collect(),
            modified: modified.map(|(path, _)| path.clone()).collect(),
            ..EditorState::default()
        })
    }

    async fn update_state(&self) -> Result<(), EditorError> {
        Ok(())
    }

    fn blocked(&self) -> watch::Receiver<bool> {
        self.blocked.subscribe()
    }

    async fn buffer(&self, path: &Path) -> Result<Option<Buffer>, EditorError> {
        self.blocked().wait_for(|blocked| !blocked).await.ok();
        Ok(self.buffers.lock().get(path).cloned())
    }

    async fn unsaved(&self) -> Result<Vec<(PathBuf, Vec<u8>)>, EditorError> {
        let buffers = self.buffers.lock().clone().into_iter();
        let unsaved = buffers.filter_map(|(path, buffer)| Some((path, buffer.unsaved?)));
        Ok(unsaved.collect())
    }

    async fn replace(&self, buffer: &Buffer, content: &[u8]) -> Result<(), EditorError> {
        let mut buffers = self.buffers.lock();
        let same = buffers
            .values_mut()
            .find(|it| (it.number, it.tick) == (buffer.number, buffer.tick));
        let same = same.ok_or_else(|| EditorError::Refused("the buffer has changed".into()))?;
        same.tick += 1;
        same.unsaved = Some(content.into());
        Ok(())
    }

    async fn refresh(&self, _: &Path, _: Content<'_>, _: Content<'_>) -> Result<(), EditorError> {
        Ok(())
    }

    async fn acknowledge(&self, _: &Buffer) -> Result<(), EditorError> {
        Ok(())
    }

    async fn convert(&self, _: &[u8], _: &str, _: &str) -> Result<Option<Vec<u8>>, EditorError> {
        Ok(None)
    }

    async fn call(&self, operation: &str, _: Value) -> Result<Value, EditorError> {
        Err(EditorError::Refused(format!("no operation {operation}")))
    }
}
