//! Finding out what a command changed, by a snapshot on either side of it.
//!
//! What the user saves and what other chats write in the meantime is not the command's. When two
//! commands run at once, a change made while both ran goes to the first that ends.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::scan::{self, MOST_FILES};
use super::tree::{Entry, Source, Tree};
use super::{Draft, Known, Ledger, WRITING};
use crate::editor::SaveWatch;
use crate::workspace::{Workspace, blocking, joined};

/// The most that is kept of what one command changed. Further files are only listed.
const MOST_BYTES: u64 = 256 << 20;

/// What others have put in files since a command began.
type Others = Mutex<HashMap<PathBuf, Known>>;

static RUNNING: Mutex<Vec<Weak<Others>>> = Mutex::new(Vec::new());
/// The latest snapshot of each project, or `None` where it proved too large to take one.
static LATEST: Mutex<BTreeMap<PathBuf, Option<Arc<Tree>>>> = Mutex::new(BTreeMap::new());

/// Tells every running command that this content is not its doing.
pub(super) fn announce(path: &Path, content: &Known) {
    let tell = |others: Arc<Others>| others.lock().insert(path.into(), content.clone());
    RUNNING
        .lock()
        .retain(|run| run.upgrade().map(tell).is_some());
}

struct Run {
    ledger: Arc<Ledger>,
    workspace: Arc<Workspace>,
    turn: String,
    before: Arc<Tree>,
    others: Arc<Others>,
    watch: Option<SaveWatch>,
}

/// Records a run that is cancelled.
struct Unfinished(Option<Run>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(run), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            run.ledger.tasks.clone().spawn_on(run.finish(), &runtime);
        }
    }
}

impl Ledger {
    /// Runs something that may change any file of the project, and records what it did. With the
    /// result comes a warning, if that could not be done.
    pub(crate) async fn around<T>(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        turn: &str,
        command: impl Future<Output = T>,
    ) -> (T, Option<String>) {
        let others = Arc::new(Others::default());
        RUNNING.lock().push(Arc::downgrade(&others));
        let watch = OptionFuture::from(workspace.editor().map(|it| it.watch_saves())).await;
        let scanned = workspace.clone();
        let Some(before) = blocking(move || snapshot(&scanned)).await else {
            return (command.await, Some(too_many_files()));
        };
        let mut run = Unfinished(Some(Run {
            ledger: self.clone(),
            workspace: workspace.clone(),
            turn: turn.into(),
            before,
            others,
            watch,
        }));
        let result = command.await;
        let finished = async { joined(self.tasks.spawn(run.0.take()?.finish())).await.err() };
        (result, finished.await)
    }
}

fn snapshot(workspace: &Workspace) -> Option<Arc<Tree>> {
    let root = workspace.root();
    let latest = LATEST.lock().get(root).cloned();
    let last = match latest {
        Some(None) => return None,
        Some(Some(tree)) if !tree.is_worn() => tree,
        _ => Arc::new(Tree::seed(root, workspace.environment())),
    };
    let next = scan::next(&last, false).map(Arc::new);
    LATEST.lock().insert(root.into(), next.clone());
    next
}

fn too_many_files() -> String {
    format!("the project has over {MOST_FILES} files")
}

impl Run {
    async fn finish(mut self) -> Result<(), String> {
        let _writing = WRITING.lock().await;
        let before = self.before.clone();
        let after = blocking(move || scan::next(&before, true)).await;
        let workspace = self.workspace.clone();
        let saves = OptionFuture::from(self.watch.take().map(SaveWatch::finish)).await;
        let after = Arc::new(after.ok_or_else(too_many_files)?);
        LATEST
            .lock()
            .insert(workspace.root().into(), Some(after.clone()));
        let drafts = blocking(move || {
            let drafts = self.drafts(&after, saves.unwrap_or_default().into_iter().collect());
            let mut failure = Ok(());
            for draft in &drafts {
                announce(&draft.path, &draft.after);
                if let Err(error) = self.ledger.record(draft.clone()) {
                    failure = Err(format!("{}: {error}", self.workspace.name(&draft.path)));
                }
            }
            (drafts, failure)
        });
        let (drafts, failure) = drafts.await;
        if let Some(editor) = workspace.editor().filter(|_| !drafts.is_empty()) {
            // Ex and Lua may have loaded the files just now.
            editor.states().await;
        }
        for Draft {
            path,
            before,
            after,
            ..
        } in drafts
        {
            if let (Some(editor), Some(after)) = (workspace.editor(), after) {
                let before = before.flatten();
                editor
                    .refresh(&path, None, before.as_deref(), after.as_deref())
                    .await;
            }
        }
        failure
    }

    fn drafts(&self, tree: &Tree, saves: HashMap<PathBuf, Vec<u8>>) -> Vec<Draft> {
        let mut differences = self.before.compare(tree);
        // The state folder may be inside the project.
        let state = self.ledger.blobs.0.ancestors().nth(2);
        let state = state.filter(|state| !self.workspace.root().starts_with(state));
        differences.retain(|(path, ..)| state.is_none_or(|state| !path.starts_with(state)));
        let mut total = 0;
        let kept = differences.iter().take_while(|(_, before, after)| {
            let sizes = before
                .iter()
                .chain(after)
                .filter(|e| e.source != Source::Lost);
            total += sizes.map(|entry| u64::from(entry.stamp.size)).sum::<u64>();
            total <= MOST_BYTES
        });
        let kept = kept.count();
        let in_git = differences[..kept]
            .iter()
            .filter_map(|(path, before, _)| match (*before)? {
                Entry {
                    source: Source::Git(object),
                    stamp,
                    ..
                } => Some((object, &**path, stamp.size)),
                _ => None,
            });
        let in_git: Vec<_> = in_git.collect();
        let mut from_git = tree
            .project
            .repository
            .iter()
            .flat_map(|git| git.contents(&in_git));

        let others = self.others.lock();
        let drafts = differences
            .iter()
            .enumerate()
            .filter_map(|(index, (path, old, new))| {
                let mut content = |entry: &Option<&Entry>| -> Known {
                    let bytes = match entry.map(|entry| &entry.source) {
                        None => return Some(None),
                        _ if index >= kept => None,
                        Some(Source::Git(_)) => from_git.next()?,
                        Some(&Source::Copy { offset, length }) => {
                            tree.project.copies.read(offset, length)
                        }
                        Some(Source::Lost) => None,
                    };
                    Some(Some(bytes?.into()))
                };
                let (own, after) = (content(old), content(new));
                let saved = saves.get(path).map(|bytes| Some(Some(bytes[..].into())));
                let theirs: Vec<Known> =
                    saved.into_iter().chain(others.get(path).cloned()).collect();
                let before = theirs.first().cloned().unwrap_or(own);
                if theirs.contains(&after) || (before.is_some() && before == after) {
                    return None;
                }
                let folders = path.ancestors().skip(1);
                let made = folders.take_while(|folder| self.before.folder(folder).is_none());
                Some(Draft {
                    turn: Some(self.turn.clone()),
                    path: path.clone(),
                    before,
                    after,
                    unsaved_over: None,
                    mode: old.map(|entry| entry.mode as _),
                    folder: made.last().map(Into::into),
                })
            });
        drafts.collect()
    }
}
