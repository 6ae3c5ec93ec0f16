//! Inline actions and read-only questions: turns that are aimed at a range of a buffer, and have no chat.
//!
//! Invariants:
//! - The editor follows each target by its id, and alone knows where it is. It changes a target only
//!   if that still holds the text that was selected.
//! - Actions that may change something run one at a time, in order. Questions wait for nothing.
//! - Each start is followed by exactly one `inline.ended`.

mod host;
mod put;
mod queue;
mod record;
mod review;
mod source;
mod task;
mod thread;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use vibing_agent::engine::Settings;
use vibing_protocol::{Action, InlineEnding, Task, Update};
use vibing_tools::gate::Gate;
use vibing_tools::user::Absent;

use crate::client::Caller;
use crate::{App, Error, Result};
use queue::Queue;
use source::Source;
pub(crate) use source::fenced;
use thread::Thread;

type Shared = Arc<tokio::sync::Mutex<Thread>>;

#[derive(Default)]
pub struct Actions {
    queue: Arc<Queue>,
    /// Kept until the editor has no more use for the answer.
    threads: Mutex<HashMap<u64, Shared>>,
}

impl Actions {
    pub fn start(&self, caller: Caller, task: Task) -> Result<()> {
        let id = task.id;
        if task.action != Action::FollowUp {
            let thread = Thread::new(&caller.app, &task);
            self.threads.lock().insert(id, Arc::new(thread.into()));
        }
        let thread = self.thread(id)?;
        let ticket = self.queue.join(id, !task.action.is_read_only());
        tokio::spawn(async move {
            let outbox = caller.client.outbox.clone();
            let work = tokio::spawn(async move {
                let mut thread = thread.lock_owned().await;
                (thread.run(&caller, &task, &ticket).await, thread, ticket)
            });
            let (ending, thread) = match work.await {
                Ok(((ending, recorded), thread, _ticket)) => (ending, recorded.then_some(thread)),
                Err(panic) => (
                    InlineEnding {
                        id,
                        error: Some(panic.to_string()),
                        ..InlineEnding::default()
                    },
                    None,
                ),
            };
            outbox.send(&Update::InlineEnded(ending));
            if let Some(thread) = thread {
                tokio::task::spawn_blocking(move || {
                    if let Err(error) = thread.save() {
                        tracing::warn!(%error, "inline work was not recorded");
                    }
                });
            }
        });
        Ok(())
    }

    pub fn cancel(&self, ids: &BTreeSet<u64>) {
        self.queue.cancel(ids);
    }

    /// For when the editor has gone: an action cannot end without its buffer.
    pub fn cancel_all(&self) {
        let threads = std::mem::take(&mut *self.threads.lock());
        self.queue.cancel(&threads.into_keys().collect());
    }

    pub fn forget(&self, id: u64) {
        self.threads.lock().remove(&id);
    }

    /// Saves a thread as a chat, and returns its file.
    pub async fn continue_as_chat(&self, id: u64) -> Result<PathBuf> {
        let thread = self.thread(id)?.lock_owned().await;
        let saved = tokio::task::spawn_blocking(move || thread.move_to_chats()).await;
        saved.map_err(Error::refused)?
    }

    fn thread(&self, id: u64) -> Result<Shared> {
        let thread = self.threads.lock().get(&id).cloned();
        thread.ok_or_else(|| Error::refused("The server that gave this answer is gone; ask again"))
    }
}

/// A question about the target `id` as a message for a chat. `None` unless the rules let that text
/// be read with nobody asked.
pub async fn quote(app: &App, id: u64, root: &Path, question: &str) -> Result<Option<String>> {
    let source = Source::fetch(app, id, false, true).await?;
    let settings = Settings::configured(app, root);
    let gate = Gate::unasked(settings.gate_setup(app, "inline", Arc::new(Absent)))?;
    let place = source.place(&app.workspace(&settings.folder));
    // The chat may work in another folder.
    let quoted = || source.quoted(question, &place.resolved.to_string_lossy());
    let is_secret = gate.is_secret(&place, source.text.as_bytes());
    Ok((gate.may_read(&place) && !is_secret).then(quoted))
}
