//! Checking the files that the model has written, once for each of its replies.
//!
//! Invariants:
//! - A report says only what was found in the present text. Whatever was not checked is named, with
//!   the reason.
//! - A change stands whatever fails here.

mod batch;
mod callers;
pub(super) mod diagnostic;
mod observe;
mod wording;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use vibing_core::merge::{self, Content};
use vibing_core::policy::Place;

use super::trust;
use crate::registry::Context;
use batch::Batch;
use diagnostic::Diagnostic;
use observe::Question;
pub(super) use observe::{Observation, await_project};
pub(super) use wording::gaps;

const MOST_ANNOUNCED: usize = 500;
/// In bytes. Loading a larger file would hold up the editor.
const LARGEST: usize = 1 << 20;

/// A write, which is about to be made or has just been made.
pub struct Change<'a> {
    /// Canonical.
    pub path: &'a Path,
    pub before: Content<'a>,
    pub after: Content<'a>,
}

pub struct Report {
    /// For the model.
    pub text: String,
    /// For the user, in a few words. `None` if no language server has a part in it.
    pub verdict: Option<&'static str>,
    /// Whether the model has caused an error that is still there.
    pub has_errors: bool,
    pub new_errors: Vec<String>,
}

/// One for each conversation or subagent. Clones share it.
#[derive(Clone, Default)]
pub struct Checks(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The files that later calls of this reply will write.
    upcoming: Mutex<Vec<String>>,
    warmed: Mutex<HashSet<PathBuf>>,
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The writes that have not been reported on.
    open: Option<Batch>,
    /// The batch before that, while errors may still arrive for it.
    reported: Option<Batch>,
    known: Known,
}

/// What carries over from one check to the next.
#[derive(Default)]
struct Known {
    limits: Limits,
    /// The errors that the model has caused and not yet fixed.
    outstanding: Vec<Diagnostic>,
    /// The titles of work that a server did not finish in time.
    slow_work: Vec<String>,
}

/// How long a server that is at work is waited for: before a write, and after the last one.
struct Limits {
    before: Duration,
    after: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            before: Duration::from_secs(5),
            after: Duration::from_secs(15),
        }
    }
}

/// Whether the file may be loaded into the editor unasked. Plugins can send a buffer's text elsewhere.
fn may_open(context: &Context, path: &Path, content: &[u8]) -> bool {
    let place = Place::at(path);
    content.len() <= LARGEST
        && !merge::is_binary(content)
        && context.gate.site().holds(&place)
        && context.gate.may_read(&place)
        && !context.gate.is_secret(&place, content)
}

/// Tells the servers that these files have changed, and of each whether it is new.
async fn announce(context: &Context, files: Vec<(&Path, bool)>) {
    let files = files
        .into_iter()
        .map(|(path, is_new)| json!({ "path": path.to_string_lossy(), "is_new": is_new }));
    let request =
        json!({ "files": files.collect::<Vec<_>>(), "untold": trust::refused_ids(context) });
    observe::call::<Value>(context, "checks.announce", request).await;
}

/// What the servers make of one file now, which must be loaded. `None` if no editor answers.
pub(super) async fn present(context: &Context, path: &Path) -> Option<Observation> {
    let paths = BTreeSet::from([path.to_owned()]);
    let question = Question {
        paths: &paths,
        since: None,
        limit: Limits::default().after,
        slow_work: &[],
    };
    question.ask(context).await
}

impl Checks {
    /// For an inline action, which the user is waiting for.
    pub fn hasty() -> Self {
        let mut shared = Shared::default();
        shared.state.get_mut().known.limits = Limits {
            before: Duration::from_millis(200),
            after: Duration::from_secs(2),
        };
        Self(Arc::new(shared))
    }

    /// Call this before each call of a reply, with the files that the calls after it will write.
    pub fn expect(&self, files: Vec<String>) {
        *self.0.upcoming.lock() = files;
    }

    /// Starts a file's server in the background, so that it is ready by the time of an edit.
    pub(crate) fn warm(&self, context: &Context, path: &Path, content: &[u8]) {
        let has_editor = context
            .workspace
            .editor()
            .is_some_and(|it| it.is_answering());
        if has_editor && content.len() <= LARGEST && self.0.warmed.lock().insert(path.into()) {
            let (context, path, content) = (context.clone(), path.to_owned(), content.to_vec());
            tokio::spawn(async move {
                // Loading holds the editor for a moment, so it waits for a pause in the reading.
                let mut seen = 0;
                let count = || context.checks.0.warmed.lock().len();
                while std::mem::replace(&mut seen, count()) != seen {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                if may_open(&context, &path, &content) {
                    observe::open(&context, &path).await;
                }
            });
        }
    }

    /// Notes the diagnostics that these files and their callers have before the change.
    pub async fn before(&self, context: &Context, changes: &[Change<'_>]) {
        let state = &mut *self.0.state.lock().await;
        // Errors that have arrived since the last request must not pass for old ones.
        if let Some(mut reported) = state.reported.take() {
            reported.late(context, &mut state.known).await;
        }
        let upcoming = self.0.upcoming.lock().clone();
        let upcoming = upcoming
            .iter()
            .map(|it| context.workspace.place(it).resolved);
        let batch = state.open.get_or_insert_default();
        batch
            .prepare(context, changes, upcoming.collect(), &mut state.known)
            .await;
    }

    /// Tells the servers of the change.
    pub async fn after(&self, context: &Context, changes: &[Change<'_>]) {
        self.0
            .state
            .lock()
            .await
            .open
            .get_or_insert_default()
            .add(changes, context.ledger.position());
        announce(
            context,
            changes
                .iter()
                .map(|it| (it.path, it.before.is_none()))
                .collect(),
        )
        .await;
    }

    /// Tells the servers what a command has changed since the ledger's `position`.
    pub(crate) async fn after_command(context: &Context, position: u64) {
        let changed = context.ledger.changed_by_commands(position);
        if !changed.is_empty() {
            announce(
                context,
                changed
                    .iter()
                    .take(MOST_ANNOUNCED)
                    .map(|(path, is_new)| (path.as_path(), *is_new))
                    .collect(),
            )
            .await;
        }
    }

    /// The report on the writes so far, unless more are to come in this reply.
    pub async fn finish(&self, context: &Context) -> Option<Report> {
        if !self.0.upcoming.lock().is_empty() {
            return None;
        }
        let state = &mut *self.0.state.lock().await;
        let report = state.open.as_mut()?.check(context, &mut state.known).await;
        state.reported = state.open.take().filter(Batch::has_servers);
        report
    }

    /// Call this before each request. It gives the errors that have arrived since the last report, or
    /// the report that a cancel cut short.
    pub async fn late(&self, context: &Context) -> Option<Report> {
        self.expect(Vec::new());
        if let Some(report) = self.finish(context).await {
            return Some(report);
        }
        let state = &mut *self.0.state.lock().await;
        let report = state
            .reported
            .as_mut()?
            .late(context, &mut state.known)
            .await;
        state.reported.take_if(|it| it.is_over());
        report
    }
}
