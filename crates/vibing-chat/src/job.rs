//! Slow work for a chat. It runs beside the chat's thread, which then takes its result.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use vibing_protocol::State;

use crate::chat::Chat;
use crate::turn::Live;
use crate::{Error, Result};

/// The one thing that keeps a chat from being idle: a turn, or a slow command.
pub struct Job {
    pub live: Option<Arc<Live>>,
    /// The client that started it.
    pub client: u64,
    cancel: CancellationToken,
}

/// Runs `work`, and hands its result to `then`, on behalf of the current caller. If `work` panics,
/// `then` gets an error.
fn spawn<T: Send + 'static>(
    chat: &Chat,
    work: impl Future<Output = T> + Send + 'static,
    then: impl FnOnce(&mut Chat, Result<T>) -> Result<()> + Send + 'static,
) {
    let (handle, caller, work) = (chat.handle.clone(), chat.caller.clone(), tokio::spawn(work));
    tokio::spawn(async move {
        let failed = |error| Error::refused(format!("An internal error stopped this: {error}"));
        let outcome = work.await.map_err(failed);
        handle.tell(move |chat| {
            let report =
                |chat: &mut Chat| then(chat, outcome).inspect_err(|it| chat.error(&it.to_string()));
            chat.act_for(caller, report).ok();
        });
    });
}

/// The chat is busy until `then` is called.
pub fn start<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
    chat: &mut Chat,
    live: Option<Arc<Live>>,
    work: impl FnOnce(CancellationToken) -> F,
    then: impl FnOnce(&mut Chat, Result<T>) -> Result<()> + Send + 'static,
) {
    let cancel = CancellationToken::new();
    spawn(chat, work(cancel.clone()), |chat, outcome| {
        chat.job = None;
        then(chat, outcome)
    });
    chat.job = Some(Job {
        live,
        client: chat.caller.client.id,
        cancel,
    });
    let now = jiff::Timestamp::now().as_second();
    chat.update_info(|info| (info.state, info.since) = (State::Running, Some(now)));
}

/// A job for a slow command, which a cancel simply drops.
pub fn start_command<T: Send + 'static>(
    chat: &mut Chat,
    work: impl Future<Output = Result<T>> + Send + 'static,
    then: impl FnOnce(&mut Chat, T) -> Result<()> + Send + 'static,
) {
    let work = |cancel: CancellationToken| cancel.run_until_cancelled_owned(work);
    start(chat, None, work, |chat, outcome| {
        then(chat, outcome?.ok_or_else(|| Error::refused("Cancelled."))??)
    });
}

/// Work that nobody asked for, and that leaves the chat idle. A failure is only logged.
pub fn start_aside<T: Send + 'static>(
    chat: &mut Chat,
    work: impl Future<Output = Result<T>> + Send + 'static,
    then: impl FnOnce(&mut Chat, T) -> Result<()> + Send + 'static,
) {
    chat.side_jobs += 1;
    spawn(chat, work, |chat, outcome| {
        chat.side_jobs -= 1;
        if let Err(error) = outcome.flatten().and_then(|value| then(chat, value)) {
            tracing::warn!(%error, "work beside a chat failed");
        }
        Ok(())
    });
}

/// Returns whether there was a job.
pub fn cancel(chat: &Chat) -> bool {
    chat.job.as_ref().map(|job| job.cancel.cancel()).is_some()
}

/// As [`cancel`], when the user did not ask for it. The reply says how to go on.
pub fn interrupt(chat: &mut Chat) {
    if let Some(live) = chat.live() {
        live.inner.lock().interrupted = true;
    }
    cancel(chat);
}
