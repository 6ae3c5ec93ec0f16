//! Slow work for a chat. It runs apart, and ends by having the editor send the chat's text, so that
//! its last part can edit the buffer as it is by then.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Chat;
use super::channel::State;
use super::live::Live;
use crate::{Error, Result};

/// The part of a job that needs the chat.
pub type Finish = Box<dyn FnOnce(&mut Chat) -> Result<()> + Send>;

/// The one thing that keeps a chat from being idle: a turn, or a slow command.
pub struct Job {
    pub live: Option<Arc<Live>>,
    pub cancel: CancellationToken,
    pub task: JoinHandle<()>,
    /// A draft that was sent too late to steer the turn. It begins the next.
    pub late: Option<String>,
}

impl Chat {
    /// Runs `work` beside the chat, which stays as idle or busy as it is.
    pub(super) fn later(
        &self,
        work: impl Future<Output = Finish> + Send + 'static,
    ) -> JoinHandle<()> {
        let (finished, channel) = (self.finished.clone(), self.channel.clone());
        tokio::spawn(async move {
            let finish = work.await;
            finished.lock().push_back(finish);
            channel.pull();
        })
    }

    /// The chat is busy until the job's finish has run.
    pub(super) fn start_job<F>(
        &mut self,
        live: Option<Arc<Live>>,
        work: impl FnOnce(CancellationToken) -> F,
    ) where
        F: Future<Output = Finish> + Send + 'static,
    {
        self.channel.update(|info| info.state = State::Running);
        let cancel = CancellationToken::new();
        let work = tokio::spawn(work(cancel.clone()));
        let task = self.later(async move {
            let finish = work.await;
            Box::new(move |chat: &mut Self| {
                let late = chat.job.take().and_then(|job| job.late);
                finish.map_err(|error| {
                    Error::refused(format!("An internal error stopped this: {error}"))
                })?(chat)?;
                late.map_or(Ok(()), |typed| chat.send_late(&typed))
            }) as Finish
        });
        self.job = Some(Job {
            live,
            cancel,
            task,
            late: None,
        });
    }

    /// A job for a slow command, which a cancel simply drops.
    pub(super) fn start_command(
        &mut self,
        work: impl Future<Output = Result<Finish>> + Send + 'static,
    ) {
        self.start_job(None, |cancel| async move {
            let outcome = cancel.run_until_cancelled(work).await;
            let outcome = outcome.unwrap_or_else(|| Err(Error::refused("Cancelled.")));
            outcome.unwrap_or_else(|error| Box::new(|_| Err(error)))
        });
    }

    pub(super) fn require_idle(&self) -> Result<()> {
        match self.job {
            Some(_) => Err(Error::refused(
                "This chat is running. Wait for it, or cancel it first.",
            )),
            None => Ok(()),
        }
    }
}
