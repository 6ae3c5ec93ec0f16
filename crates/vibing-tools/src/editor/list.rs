//! The editors that are connected to the server.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Editor;

/// The id of the client that the editor is.
pub type EditorId = u64;

/// The editors that show one chat. Clones share the list.
pub type Viewers = Arc<Mutex<Vec<EditorId>>>;

#[derive(Default)]
pub struct EditorList {
    connected: Mutex<BTreeMap<EditorId, Arc<dyn Editor>>>,
    abandoned: Mutex<BTreeSet<PathBuf>>,
}

impl EditorList {
    pub fn add(&self, id: EditorId, editor: Arc<dyn Editor>) {
        self.connected.lock().insert(id, editor);
    }

    pub fn remove(&self, id: EditorId) {
        let editor = self.connected.lock().remove(&id);
        if let Some(editor) = editor {
            let modified = editor.state().modified.clone();
            self.abandoned.lock().extend(modified);
        }
    }

    pub fn get(&self, id: EditorId) -> Option<Arc<dyn Editor>> {
        self.connected.lock().get(&id).cloned()
    }

    pub(super) fn all(&self) -> Vec<(EditorId, Arc<dyn Editor>)> {
        self.connected.lock().clone().into_iter().collect()
    }

    /// The files that had unsaved changes in an editor when it ended.
    pub(super) fn abandoned(&self) -> Vec<PathBuf> {
        self.abandoned.lock().iter().cloned().collect()
    }
}
