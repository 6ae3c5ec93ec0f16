//! The files that Glob and Grep look through.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use ignore::overrides::Override;
use ignore::types::Types;
use ignore::{WalkBuilder, WalkState};
use vibing_core::policy::Place;

use crate::registry::{Context, ToolError};
use crate::workspace::{FileError, blocking};

/// A folder, or one file, that has been authorised.
pub struct Walk {
    pub place: Place,
    pub globs: Override,
    pub types: Types,
}

/// A file that a walk came upon.
pub struct Found<'a> {
    pub path: &'a Path,
    pub unsaved: Option<&'a [u8]>,
}

/// Stops a walk whose call was cancelled.
struct Stop(Arc<AtomicBool>);

impl Drop for Stop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Walk {
    /// Runs a visitor from `visitor` on each thread, and returns what they gave for the files that
    /// may be read, in order of path. Ignored files, links and `.git` are passed over.
    pub async fn run<T, V>(
        self,
        context: &Context,
        visitor: impl Fn() -> V + Send + 'static,
    ) -> Result<Vec<(PathBuf, T)>, ToolError>
    where
        T: Send + 'static,
        V: FnMut(Found) -> Option<T> + Send,
    {
        let mut unsaved = HashMap::new();
        if let Some(editor) = context.workspace.editor() {
            unsaved.extend(editor.unsaved().await?);
        }
        let top = self.place.resolved.clone();
        unsaved.retain(|path, _| path.starts_with(&top));
        if !top.exists() && unsaved.is_empty() {
            return Err(FileError::Missing(context.workspace.name(&top)).into());
        }
        let stop = Stop(Arc::default());
        let (stopped, gate) = (stop.0.clone(), context.gate.clone());
        Ok(blocking(move || {
            let (sender, results) = mpsc::channel();
            let visit = |visitor: &mut V, path: &Path| {
                let unsaved = unsaved.get(path).map(Vec::as_slice);
                let result = visitor(Found { path, unsaved })?;
                // Asked last, as it is the slower test and most files fail the first.
                let place = Place {
                    spelled: self.place.spelled.join(path.strip_prefix(&top).ok()?),
                    resolved: path.into(),
                };
                let allowed = path == top || gate.may_read(&place);
                allowed.then(|| sender.send((place.resolved, result)).ok())?
            };
            let mut builder = WalkBuilder::new(&top);
            builder.hidden(false).require_git(false).current_dir(&top);
            // Chats would answer every search with the model's own words.
            builder.filter_entry(|entry| {
                entry.file_name() != ".git" && entry.file_name() != ".vibing"
            });
            builder.build_parallel().run(|| {
                let mut visitor = visitor();
                let (visit, stopped, walk) = (&visit, &stopped, &self);
                Box::new(move |entry| {
                    let Some((entry, kind)) =
                        entry.ok().and_then(|e| e.file_type().map(|kind| (e, kind)))
                    else {
                        return WalkState::Continue;
                    };
                    if stopped.load(Relaxed) {
                        return WalkState::Quit;
                    }
                    let wanted = entry.depth() == 0 || walk.admits(entry.path(), kind.is_dir());
                    if wanted && kind.is_file() {
                        visit(&mut visitor, entry.path());
                    }
                    if wanted {
                        WalkState::Continue
                    } else {
                        WalkState::Skip
                    }
                })
            });
            for path in unsaved.keys() {
                if !path.exists() && self.admits(path, false) {
                    visit(&mut visitor(), path);
                }
            }
            let mut results: Vec<_> = results.try_iter().collect();
            results.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
            results
        })
        .await)
    }

    /// Not left to the walker, where a glob would bring ignored files back in.
    fn admits(&self, path: &Path, is_folder: bool) -> bool {
        !self.globs.matched(path, is_folder).is_ignore()
            && !self.types.matched(path, is_folder).is_ignore()
    }
}
