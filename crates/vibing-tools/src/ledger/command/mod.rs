//! Recording what a command changes, with a snapshot of the work tree on either side of it.
//!
//! While a command runs it has a folder in `STATE/commands`, which holds all that is needed to find
//! its changes later if the server is killed.

mod attribute;
mod history;
mod load;
mod moves;
mod others;
mod outside;
mod recover;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use vibing_core::environment::Environment;

pub use others::announce;
pub use outside::is_rebuilt;
pub(super) use recover::{hand_over_abandoned, unfinished};

use super::Ledger;
use super::draft::{self, Draft, Node};
use super::head::{Head, Repositories};
use super::record::{Command, Record};
use super::snapshot::entry::{Difference, Stamp, Time};
use super::snapshot::{self, MOST_FILES, Snapshot, Tree};
use crate::git::Checkout;
use crate::private::{self, LockedFolder};
use crate::project::Project;
use crate::registry::Context;
use crate::shell::has_any_word;
use crate::workspace::{Workspace, blocking, joined};
use attribute::Evidence;
use history::History;
use others::{Listener, Written};

/// How often a command's [`START`] file is touched, to show until when the command ran.
const HEARTBEAT: Duration = Duration::from_millis(250);
const START: &str = "start-1.json";
/// How many characters of a command's text are shown with its changes.
const SHOWN: usize = 60;

/// How things stood when a command began.
#[derive(Serialize, Deserialize)]
struct Start {
    id: u64,
    ledger: String,
    turn: String,
    line: String,
    #[serde(with = "super::record::any_path")]
    root: PathBuf,
    /// By the clock that the system gives files their times from.
    time: Time,
    head: Head,
    /// Whether a merge or a rebase was in progress.
    has_operation: bool,
    named: Vec<outside::Named>,
    /// The commits that the command may copy changes from.
    sources: Vec<String>,
    /// The length of the snapshot's entries.
    entries: u64,
}

impl Start {
    fn has_word(&self, word: &str) -> bool {
        has_any_word(&self.line, &[word])
    }
}

fn first_scan(state: &Path, root: &Path, environment: &Environment) -> io::Result<Tree> {
    std::thread::scope(|scope| {
        // The answer is remembered, and a command needs it next.
        scope.spawn(|| Head::of(root, environment));
        snapshot::scan(state, root, environment)
    })
}

fn is_chat(path: &Path) -> bool {
    path.extension() == Some("vibing".as_ref())
}

/// The files and folders of a work tree that a reject could not restore.
pub struct Uncovered {
    /// Ignored folders that a build makes again.
    pub rebuilt: HashSet<PathBuf>,
    pub data: HashSet<PathBuf>,
}

struct Run {
    ledger: Arc<Ledger>,
    workspace: Arc<Workspace>,
    snapshot: Arc<Mutex<Snapshot>>,
    start: Start,
    _listener: Listener,
    folder: LockedFolder,
}

/// A run that has begun. Dropping this records it, once the processes that were stopped have ended.
pub struct Unfinished(Option<Run>, Context);

impl Unfinished {
    pub async fn begin(context: &Context, line: &str) -> io::Result<Self> {
        let (context, line) = (context.clone(), line.to_owned());
        blocking(move || Ok(Self(Run::begin(&context, line)?, context))).await
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(run), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            let (tasks, context) = (run.ledger.tasks.clone(), self.1.clone());
            tasks.spawn_on(run.finish(context), &runtime);
        }
    }
}

impl Ledger {
    /// Runs `command`, which may change any file of the project, and records what it did. With the
    /// result comes a warning about what cannot be undone. Fails, and does not run the command, if
    /// the files cannot be copied first.
    pub(crate) async fn around<T>(
        self: &Arc<Self>,
        context: &Context,
        line: &str,
        command: impl Future<Output = T>,
    ) -> io::Result<(T, Option<String>)> {
        let mut run = Unfinished::begin(context, line).await?;
        let beat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                if let Some(run) = &run.0 {
                    run.show_alive();
                }
            }
        };
        let result = tokio::select! {
            result = command => result,
            never = beat => never,
        };
        let warning = match run.0.take() {
            Some(run) => joined(self.tasks.spawn(run.finish(context.clone()))).await,
            None => Some(format!(
                "This command's changes cannot be undone: the project has over {MOST_FILES} files."
            )),
        };
        self.warn(warning.clone());
        Ok((result, warning))
    }

    /// What a command could change in the work tree without a record. Blocks.
    pub(crate) fn uncovered(&self, workspace: &Workspace) -> io::Result<Uncovered> {
        let root = Project::of(workspace.root()).work_tree;
        let snapshot = snapshot::of(&self.state, &root);
        let mut snapshot = snapshot.lock();
        let scan = || first_scan(&self.state, &root, workspace.environment());
        let paths = match snapshot.current(scan)? {
            Some(tree) => tree.uncovered().cloned().collect(),
            None => vec![root.clone()],
        };
        let paths = paths.into_iter().filter(|it| !it.ends_with(".git"));
        let (rebuilt, data) = paths.partition(|it| it.is_dir() && outside::is_rebuilt(it, &root));
        Ok(Uncovered { rebuilt, data })
    }

    /// Keeps what has happened at and under `path` out of the running commands' records. Blocks.
    pub(crate) fn overlook(&self, workspace: &Workspace, path: &Path) {
        let root = Project::of(workspace.root()).work_tree;
        snapshot::of(&self.state, &root).lock().overlook(path);
    }

    /// Records the changes of the command that began as `start` says. Blocks.
    fn record_command(&self, evidence: Evidence) -> io::Result<Vec<(PathBuf, Node, Node)>> {
        let Evidence {
            start,
            history,
            environment,
            ..
        } = evidence;
        let mut repositories = Repositories::new(environment);
        repositories.assume(&start.root, &history.base);
        let mut drafts = evidence.drafts();
        if drafts.is_empty() && history.own_commits.is_none() {
            return Ok(Vec::new());
        }
        let mut changed = Vec::new();
        for Draft { change, nodes } in &mut drafts {
            (change.turn, change.command) = (Some(start.turn.clone()), Some(start.id));
            change.base = repositories.base(&change.path);
            changed.extend(nodes.clone().map(|it| (change.path.clone(), it.0, it.1)));
        }
        let first_line = start.line.trim().lines().next().unwrap_or_default();
        let mut line: String = first_line.chars().take(SHOWN).collect();
        line.extend((line != start.line.trim()).then_some('…'));
        let command = Record::Command(Command {
            id: start.id,
            line,
            commits: history.own_commits.clone(),
            stashes: history.new_stashes.clone(),
        });
        draft::record(&mut self.log(), drafts, |_| vec![command])?;
        Ok(changed)
    }
}

impl Run {
    /// Returns `None` if the work tree has too many files. Blocks.
    fn begin(context: &Context, line: String) -> io::Result<Option<Self>> {
        let (ledger, workspace) = (context.ledger.clone(), context.workspace.clone());
        // Its changes come before this command's. If this fails, the next review says so.
        ledger.recover(&workspace).ok();
        let (root, environment) = (ledger.work_in(&workspace), workspace.environment());
        let folder = LockedFolder::create(&ledger.state.join("commands"))?;
        let listener = Listener::start(&folder.path, &root)?;
        let snapshot = snapshot::of(&ledger.state, &root);
        let mut locked = snapshot.lock();
        let scan = || first_scan(&ledger.state, &root, environment);
        let Some(tree) = locked.begin(folder.id, scan)? else {
            return Ok(None);
        };
        let write_start = || {
            let named = outside::named_in(&line, &workspace, tree);
            let entries = tree.store.save_to(&folder.path)?;
            let mut file = private::open(&folder.path.join(START))?;
            let start = Start {
                id: folder.id,
                ledger: ledger.id.clone(),
                turn: context.turn.clone(),
                time: Stamp::of(&rustix::fs::fstat(&file)?).changed,
                head: Head::of(&root, environment),
                has_operation: Checkout::of(&root).operation.is_some(),
                named,
                sources: history::sources(&line, &root, environment),
                line,
                root: root.clone(),
                entries,
            };
            file.write_all(&serde_json::to_vec(&start)?)?;
            Ok(start)
        };
        let start: io::Result<_> = write_start();
        let start = start.inspect_err(|_| drop(locked.end(folder.id)))?;
        drop(locked);
        Ok(Some(Self {
            ledger,
            workspace,
            snapshot,
            start,
            _listener: listener,
            folder,
        }))
    }

    fn show_alive(&self) {
        let file = private::open(&self.folder.path.join(START));
        file.and_then(|it| it.set_modified(SystemTime::now())).ok();
    }

    /// Returns a warning if something that the command did cannot be undone.
    async fn finish(self, context: Context) -> Option<String> {
        context.shell.wait_until_settled().await;
        if let Some(editor) = context.workspace.editor() {
            editor.call_all("saves.find_silent_writes").await;
        }
        let changed = match blocking(move || self.record()).await {
            Ok(changed) => changed,
            Err(error) => {
                return Some(format!(
                    "This command's changes are not yet recorded for review: {error}."
                ));
            }
        };
        let workspace = &context.workspace;
        if let Some(editor) = workspace.editor().filter(|_| !changed.is_empty()) {
            // Ex and Lua may have loaded the files just now.
            let states = editor.states().await;
            let paths = changed.iter().map(|it| &it.0);
            let unsaved = paths.filter(|path| states.iter().any(|it| it.modified.contains(*path)));
            context.shell.note_overtaken(unsaved.cloned());
            for (path, before, after) in &changed {
                if matches!(after, Node::Absent | Node::File(_)) {
                    (editor.refresh(path, None, before.content(), after.content())).await;
                }
            }
        }
        let mut lost = changed.iter().filter_map(|(path, before, _)| match before {
            Node::Lost(reason) => Some((path, reason)),
            _ => None,
        });
        let ((path, reason), others) = (lost.next()?, lost.count());
        let more = match others {
            0 => String::new(),
            _ => format!(" Nor can it restore {others} more."),
        };
        let name = workspace.name(path);
        Some(format!("A reject cannot restore {name}: {reason}.{more}"))
    }

    /// Blocks.
    fn record(self) -> io::Result<Vec<(PathBuf, Node, Node)>> {
        let environment = self.workspace.environment();
        let mut snapshot = self.snapshot.lock();
        let Some((tree, mut differences)) = snapshot.end(self.start.id) else {
            return Err(io::Error::other(format!(
                "the project has over {MOST_FILES} files"
            )));
        };
        let written = others::written(&self.folder.path, None);
        add_written(&mut differences, &written, tree);
        let (copies, failure) = (tree.store.copies.clone(), tree.store.failure.as_ref());
        let failure = failure.map(|it| io::Error::other(it.to_string()));
        drop(snapshot);
        let evidence = Evidence {
            start: &self.start,
            environment,
            differences,
            copies: [&copies; 2],
            written,
            history: &History::since(&self.start, &self.ledger, environment),
        };
        let recorded = failure.map_or_else(|| self.ledger.record_command(evidence), Err);
        if recorded.is_err() {
            // The next review tries again.
            self.show_alive();
            recover::hand_over(&self.ledger.state, &self.folder.path);
        }
        recorded
    }
}

/// A command may have undone what another wrote, so that the file looks unchanged.
fn add_written(
    differences: &mut Vec<Difference>,
    written: &BTreeMap<PathBuf, Written>,
    tree: &Tree,
) {
    let changed: HashSet<_> = differences.iter().map(|it| it.path.clone()).collect();
    let unchanged = written
        .keys()
        .filter(|it| !changed.contains(*it) && tree.would_cover(it));
    differences.extend(unchanged.map(|path| Difference {
        path: path.clone(),
        old: tree.get(path).cloned(),
        new: tree.get(path).cloned(),
        ..Difference::default()
    }));
}
