//! Choosing the editor for each operation, and deciding whether to wait for it.
//!
//! Work waits for a blocked editor only if that has something that the disk lacks, or if the
//! operation makes no sense without it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use vibing_core::merge;

use super::{Buffer, Content, Editor, EditorError, EditorId, EditorList, EditorState, Viewers};

/// How long the user's own editor gets to say that it has a file which it has not reported.
const UNREPORTED_TIMEOUT: Duration = Duration::from_millis(50);

type Answer<T> = Result<T, EditorError>;
type Contents = Vec<(PathBuf, Vec<u8>)>;

/// All editors, as one client or one turn sees them. Cheap to clone.
#[derive(Clone)]
pub struct Editors {
    list: Arc<EditorList>,
    own: EditorId,
    /// These stand in when `own` has gone, or is not an editor.
    viewers: Viewers,
    on_waiting: Arc<dyn Fn(bool) + Send + Sync>,
}

impl Editors {
    pub fn new(list: Arc<EditorList>, own: EditorId) -> Self {
        Self {
            list,
            own,
            viewers: Viewers::default(),
            on_waiting: Arc::new(drop),
        }
    }

    pub fn only(editor: Arc<dyn Editor>) -> Self {
        let list = EditorList::default();
        list.add(0, editor);
        Self::new(Arc::new(list), 0)
    }

    /// `on_waiting` is told when the turn starts to wait for a blocked editor, and when it stops.
    pub fn for_turn(
        &self,
        viewers: Viewers,
        on_waiting: impl Fn(bool) + Send + Sync + 'static,
    ) -> Self {
        Self {
            viewers,
            on_waiting: Arc::new(on_waiting),
            ..self.clone()
        }
    }

    /// The editor that tools such as Lsp and Ex use.
    fn primary(&self) -> Option<(EditorId, Arc<dyn Editor>)> {
        let viewers = self.viewers.lock().clone();
        let mut ids = [self.own].into_iter().chain(viewers);
        ids.find_map(|id| Some((id, self.list.get(id)?)))
    }

    /// The buffer's number, if it is in the editor that [`Self::call`] reaches.
    pub fn number_of(&self, buffer: &Buffer) -> Option<i64> {
        (self.primary()?.0 == buffer.editor).then_some(buffer.number)
    }

    /// Every editor, the primary one first, and whether it is that one.
    fn ranked(&self) -> Vec<(bool, EditorId, Arc<dyn Editor>)> {
        let primary = self.primary().map(|(id, _)| id);
        let all = self.list.all().into_iter();
        let mut all: Vec<_> = all.map(|(id, it)| (Some(id) == primary, id, it)).collect();
        all.sort_by_key(|(is_primary, ..)| !is_primary);
        all
    }

    /// Runs `call`, however long the editor is blocked.
    async fn insist<T>(&self, editor: &dyn Editor, call: impl Future<Output = T>) -> T {
        struct Waiting<'a>(&'a Editors);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                (self.0.on_waiting)(false);
            }
        }
        let mut call = std::pin::pin!(call);
        if let Some(answer) = unless_blocked(editor, &mut call).await {
            return answer;
        }
        (self.on_waiting)(true);
        let _waiting = Waiting(self);
        call.await
    }

    /// `None` if the editor has gone, or is blocked and need not answer.
    async fn ask<T>(
        &self,
        editor: &dyn Editor,
        must_answer: bool,
        call: impl Future<Output = Answer<T>>,
    ) -> Answer<Option<T>> {
        let answer = if must_answer {
            Some(self.insist(editor, call).await)
        } else {
            unless_blocked(editor, call).await
        };
        match answer {
            Some(Err(EditorError::Unreachable(_))) => Ok(None),
            answer => answer.transpose(),
        }
    }

    /// The buffer of a file. One with unsaved changes is preferred, in whichever editor it is.
    pub async fn buffer(&self, path: &Path) -> Answer<Option<Buffer>> {
        let mut clean = None;
        for (is_primary, id, editor) in self.ranked() {
            let state = editor.state();
            let has_no_file = is_primary && !path.is_absolute();
            let must_answer = has_no_file || state.modified.contains(path);
            let asked = self.ask(&*editor, must_answer, editor.buffer(path));
            let buffer = if must_answer || state.loaded.contains(path) {
                asked.await?
            } else if is_primary {
                let answer = tokio::time::timeout(UNREPORTED_TIMEOUT, asked).await;
                answer.unwrap_or(Ok(None))?
            } else {
                None
            };
            match buffer.flatten().map(|it| Buffer { editor: id, ..it }) {
                Some(buffer) if buffer.unsaved.is_some() => return Ok(Some(buffer)),
                buffer => clean = clean.or(buffer),
            }
        }
        Ok(clean)
    }

    /// The decoded text of each file with unsaved changes, among those that are `wanted`.
    pub async fn unsaved(&self, wanted: impl Fn(&Path) -> bool) -> Answer<Contents> {
        let mut texts = Contents::new();
        for (is_primary, _, editor) in self.ranked() {
            let must_answer = editor.state().modified.iter().any(|path| wanted(path));
            if is_primary || must_answer {
                let asked = self.ask(&*editor, must_answer, editor.unsaved()).await?;
                let mut asked = asked.unwrap_or_default();
                asked.retain(|(path, _)| wanted(path) && texts.iter().all(|it| it.0 != *path));
                texts.append(&mut asked);
            }
        }
        Ok(texts)
    }

    fn holder(&self, buffer: &Buffer) -> Answer<Arc<dyn Editor>> {
        let gone = || EditorError::Unreachable("it has closed; read the file again".into());
        self.list.get(buffer.editor).ok_or_else(gone)
    }

    pub async fn replace(&self, buffer: &Buffer, content: &[u8]) -> Answer<()> {
        let editor = self.holder(buffer)?;
        self.insist(&*editor, editor.replace(buffer, content)).await
    }

    /// Runs an operation in the editor that has `buffer`.
    pub async fn call_on(
        &self,
        buffer: &Buffer,
        operation: &str,
        arguments: Value,
    ) -> Answer<Value> {
        let editor = self.holder(buffer)?;
        self.insist(&*editor, editor.call(operation, arguments))
            .await
    }

    pub async fn acknowledge(&self, buffer: &Buffer) -> Answer<()> {
        let editor = self.holder(buffer)?;
        self.insist(&*editor, editor.acknowledge(buffer)).await
    }

    pub async fn convert(
        &self,
        buffer: &Buffer,
        bytes: &[u8],
        from: &str,
        to: &str,
    ) -> Answer<Option<Vec<u8>>> {
        let editor = self.holder(buffer)?;
        self.insist(&*editor, editor.convert(bytes, from, to)).await
    }

    /// Tells every editor that has the file of a change on disk. `known` is a buffer that was seen to
    /// have it. A blocked editor is told when it answers again.
    pub async fn refresh(
        &self,
        path: &Path,
        known: Option<&Buffer>,
        before: Content<'_>,
        after: Content<'_>,
    ) {
        for (id, editor) in self.list.all() {
            if known.is_none_or(|it| it.editor != id) && !editor.state().loaded.contains(path) {
                continue;
            }
            let [before, after] = [before, after].map(|side| side.map(<[u8]>::to_vec));
            let (told, path) = (editor.clone(), path.to_owned());
            let task = tokio::spawn(async move {
                // The change is made by now, so a failure only leaves the editor to notice by itself.
                if let Err(error) = told
                    .refresh(&path, before.as_deref(), after.as_deref())
                    .await
                {
                    tracing::warn!(?path, %error, "a buffer was not refreshed");
                }
            });
            unless_blocked(&*editor, task).await;
        }
    }

    /// Call this after a refresh of a buffer that was clean. If the user began to type just before
    /// the refresh, the buffer lacks the change from `before` to `after`, and gets it now. Where the
    /// two conflict, Neovim asks before the next save.
    pub async fn catch_up_typing(&self, path: &Path, before: &[u8], after: &[u8]) -> Option<()> {
        // Each further key makes the replacement fail.
        for _ in 0..5 {
            let editors = self.list.all();
            (editors.iter()).find(|(_, it)| it.state().modified.contains(path))?;
            let buffer = self.buffer(path).await.ok()??;
            let typed = buffer.unsaved.as_ref().filter(|_| !buffer.is_current)?;
            if self
                .replace(&buffer, &merge::apply(before, after, typed)?)
                .await
                .is_ok()
            {
                return self.acknowledge(&buffer).await.ok();
            }
        }
        None
    }

    /// Runs `MODULE.FUNCTION` of `lua/vibing/editor/` in the primary editor.
    pub async fn call(&self, operation: &str, arguments: Value) -> Answer<Value> {
        let Some((_, editor)) = self.primary() else {
            return Err(EditorError::Refused(
                "No Neovim shows this chat now, so this is not available. Use the other tools."
                    .into(),
            ));
        };
        self.insist(&*editor, editor.call(operation, arguments))
            .await
    }

    /// As [`Self::call`], for what can be done without. `None` unless an editor answers promptly.
    pub async fn try_call(&self, operation: &str, arguments: Value) -> Option<Value> {
        let (_, editor) = self.primary()?;
        unless_blocked(&*editor, editor.call(operation, arguments))
            .await?
            .ok()
    }

    /// Runs an operation that has no arguments and no result in every editor that is not blocked.
    pub async fn call_all(&self, operation: &str) {
        for (_, editor) in self.list.all() {
            unless_blocked(&*editor, editor.call(operation, Value::Null)).await;
        }
    }

    /// The state of every editor. That of the primary one is fresh, unless it is blocked.
    pub async fn states(&self) -> Vec<Arc<EditorState>> {
        if let Some((_, editor)) = self.primary() {
            unless_blocked(&*editor, editor.update_state()).await;
        }
        self.list.all().iter().map(|(_, it)| it.state()).collect()
    }

    /// The files that have unsaved changes, as last reported, and whether their editor answers now.
    pub fn modified(&self) -> HashMap<PathBuf, bool> {
        let mut files = HashMap::new();
        for (_, editor) in self.list.all() {
            let answers = !*editor.blocked().borrow();
            files.extend(
                editor
                    .state()
                    .modified
                    .iter()
                    .map(|path| (path.clone(), answers)),
            );
        }
        files
    }

    /// Whether the editor that [`Self::call`] reaches has reported a buffer for the file.
    pub fn has_loaded(&self, path: &Path) -> bool {
        self.primary()
            .is_some_and(|(_, it)| it.state().loaded.contains(path))
    }

    /// Whether the editor that [`Self::call`] reaches is neither suspended nor at a prompt, as far as is known.
    pub fn is_answering(&self) -> bool {
        self.primary()
            .is_some_and(|(_, it)| !*it.blocked().borrow())
    }

    /// The files whose unsaved changes were lost with an editor, and that none has modified since.
    pub fn abandoned(&self) -> Vec<PathBuf> {
        let (mut paths, editors) = (self.list.abandoned(), self.list.all());
        paths.retain(|path| {
            editors
                .iter()
                .all(|(_, it)| !it.state().modified.contains(path))
        });
        paths
    }
}

/// `None` as soon as the editor is blocked. A call to one that is blocked already is not even sent.
async fn unless_blocked<T>(editor: &dyn Editor, call: impl Future<Output = T>) -> Option<T> {
    let mut blocked = editor.blocked();
    tokio::select! {
        biased;
        () = async { drop(blocked.wait_for(|it| *it).await) } => None,
        answer = call => Some(answer),
    }
}
