//! The files that Glob and Grep look through.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use globset::GlobMatcher;
use ignore::WalkState;
use ignore::overrides::Override;
use ignore::types::Types;
use parking_lot::Mutex;
use vibing_core::options::Action;
use vibing_core::policy::{Access, Place};
use vibing_core::secrets::is_secret_path;

use super::ignores::{tracked_but_ignored, walker};
use crate::registry::{Context, ToolError};
use crate::secrets;
use crate::workspace::{FileError, blocking};

/// A folder, or one file, that has been authorised.
pub struct Walk {
    pub place: Place,
    pub globs: Override,
    pub types: Types,
    /// What a file's path from `place` must match.
    pub pattern: Option<GlobMatcher>,
}

/// How many secret files a result names.
const MOST_NAMED: usize = 5;

pub struct Walked<T> {
    /// In order of path.
    pub files: Vec<(PathBuf, T)>,
    /// Lines that say which files were left out. They never depend on what those files hold.
    pub notes: Vec<String>,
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
    /// Of every file under `place`.
    pub fn of(place: Place) -> Self {
        Self {
            place,
            globs: Override::empty(),
            types: Types::empty(),
            pattern: None,
        }
    }

    /// Runs a visitor from `visitor` on each thread, and returns what they gave for the files that
    /// may be read, in order of path. Ignored files, links and `.git` are passed over.
    pub async fn run<T, V>(
        self,
        context: &Context,
        visitor: impl Fn() -> V + Send + 'static,
    ) -> Result<Walked<T>, ToolError>
    where
        T: Send + 'static,
        V: FnMut(Found) -> Option<T> + Send,
    {
        let (mut unsaved, top) = (HashMap::new(), self.place.resolved.clone());
        if let Some(editor) = context.workspace.editor() {
            unsaved.extend(editor.unsaved(|path| path.starts_with(&top)).await?);
        }
        if !top.exists() && unsaved.is_empty() {
            return Err(FileError::Missing(context.workspace.name(&top)).into());
        }
        let stop = Stop(Arc::default());
        let (stopped, gate) = (stop.0.clone(), context.gate.clone());
        let environment = context.workspace.environment().clone();
        let (files, secret) = blocking(move || {
            let (sender, results) = mpsc::channel();
            let secret = Mutex::new(BTreeSet::new());
            let place = |path: &Path| Place {
                spelled: (self.place.spelled).join(path.strip_prefix(&top).unwrap_or(path)),
                resolved: path.into(),
            };
            let is_withheld = |path: &Path| {
                let inside = path
                    .as_os_str()
                    .as_encoded_bytes()
                    .get(top.as_os_str().len()..);
                is_secret_path(&String::from_utf8_lossy(inside.unwrap_or_default()))
                    && !gate.may_read(&place(path))
            };
            let visit = |visitor: &mut V, path: &Path| {
                if is_withheld(path) {
                    secret.lock().insert(path.to_owned());
                    return None;
                }
                let unsaved = unsaved.get(path).map(Vec::as_slice);
                let result = visitor(Found { path, unsaved })?;
                // Asked last, as it is the slower test and most files fail the first.
                let allowed = path == top || gate.may_read_in(&place(path), &self.place);
                allowed.then(|| sender.send((path.to_owned(), result)).ok())?
            };
            let builder = walker(&top, &gate.site().root);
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
            let mut found: Vec<_> = results.try_iter().collect();
            // Asking git takes as long as a search, so it is only done before saying "nothing".
            if found.is_empty() {
                let is_admitted = |path: &PathBuf| {
                    let folders = path.ancestors().skip(1);
                    let mut folders = folders.take_while(|it| *it != top);
                    self.admits(path, false) && folders.all(|it| self.admits(it, true))
                };
                for path in tracked_but_ignored(&top, &environment)
                    .into_iter()
                    .filter(is_admitted)
                {
                    visit(&mut visitor(), &path);
                }
                found.extend(results.try_iter());
            }
            let mut results = found;
            results.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
            // Git usually ignores these, so the walk has not seen them.
            let beside = secrets::files_in(&top);
            let mut secret = secret.into_inner();
            secret.extend(beside.filter(|path| self.admits(path, false) && is_withheld(path)));
            (results, secret)
        })
        .await;
        let mut notes = Vec::from_iter(secret_note(context, secret));
        if files.is_empty() && context.gate.hides_files() {
            notes.push("[Files that the user's rules deny, or ask for, were left out.]".into());
        }
        Ok(Walked { files, notes })
    }

    /// Not left to the walker, where a glob would bring ignored files back in.
    fn admits(&self, path: &Path, is_folder: bool) -> bool {
        !self.globs.matched(path, is_folder).is_ignore()
            && !self.types.matched(path, is_folder).is_ignore()
            && (is_folder
                || self.pattern.as_ref().is_none_or(|pattern| {
                    pattern.is_match(path.strip_prefix(&self.place.resolved).unwrap_or(path))
                }))
    }
}

/// Names the secret files that the model could ask to read. Those that a rule denies stay unnamed.
fn secret_note(context: &Context, files: BTreeSet<PathBuf>) -> Option<String> {
    let workspace = &context.workspace;
    let mut askable = files.into_iter().filter(|path| {
        let read = Access::Read(workspace.place(&path.to_string_lossy()));
        context.gate.verdict("Read", &[read]).action == Action::Ask
    });
    let named = askable.by_ref().take(MOST_NAMED);
    let mut names: Vec<_> = named.map(|path| workspace.name(&path)).collect();
    names.extend(askable.next().map(|_| "and more".into()));
    let names = Some(names.join(", ")).filter(|names| !names.is_empty())?;
    Some(format!(
        "[Secret files were left out, and reading one asks the user: {names}]"
    ))
}

/// `glob` with those folders escaped that exist under `top` by that very name, such as `[id]` in a web
/// application's routes. After a wildcard, a folder in brackets matches both as a name and as a class.
pub fn with_literal_folders(glob: &str, top: &Path) -> String {
    let (mut folder, mut parts) = (Some(top.to_owned()), Vec::new());
    for part in glob.split('/') {
        folder = folder.map(|it| it.join(part)).filter(|it| it.exists());
        let is_route = part.starts_with('[')
            && part.contains(']')
            && !part.contains(['*', '?', '{', '}', ',']);
        parts.push(match &folder {
            Some(_) => globset::escape(part),
            None if is_route && globset::Glob::new(part).is_err() => globset::escape(part),
            None if is_route => format!("{{{},{part}}}", globset::escape(part)),
            None => part.into(),
        });
    }
    parts.join("/")
}

pub fn with_notes(report: String, notes: &[String]) -> String {
    if notes.is_empty() {
        return report;
    }
    format!("{}\n{}", report.trim_end_matches('\n'), notes.join("\n"))
}
