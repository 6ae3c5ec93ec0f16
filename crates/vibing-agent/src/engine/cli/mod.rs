//! The engine that reaches Claude through the user's own `claude` program.
//!
//! The program stands where a provider would, and the loop stays ours. It has none of its own tools
//! and is offered ours. When a reply calls them, it is left waiting while the calls pass the gate
//! like any others, and the next request hands it the results. So the history is the truth, and a
//! process is only a cache of it: one that has not seen exactly the start of it is ended.

mod handover;
mod launch;
mod process;
mod session;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_core::history::{Entry, History};
use vibing_core::message::Message;
use vibing_llm::{Reply, Request, Stop};

pub use launch::account;

use super::Turn;
use super::backend::{Engine, Report};
use crate::{App, Result};
use launch::{Launch, Purpose};
use session::{Failure, Session};

/// A process holds hundreds of megabytes, so one that is not needed for this long is ended.
const BETWEEN_TURNS: Duration = Duration::from_secs(10 * 60);
const DURING_CALLS: Duration = Duration::from_secs(60 * 60);

/// Where a conversation's process waits between requests. A request takes it out, so cancelling the
/// request ends it.
#[derive(Clone, Default)]
pub struct CachedProcess(Arc<Mutex<Slot>>);

#[derive(Default)]
struct Slot {
    waiting: Option<Waiting>,
    /// The credential that the user was last told of.
    credential: Option<String>,
}

struct Waiting {
    session: Session,
    /// The end of the history, once that holds the session's last reply.
    seen: Option<Digest>,
    _expiry: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct Cli {
    pub program: PathBuf,
    pub cached: CachedProcess,
}

#[async_trait]
impl Engine for Cli {
    fn apart(&self) -> Arc<dyn Engine> {
        let cached = CachedProcess::default();
        cached.0.lock().credential = self.cached.0.lock().credential.clone();
        let program = self.program.clone();
        Arc::new(Self { program, cached })
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }

    fn release(&self) {
        self.cached.0.lock().waiting = None;
    }

    /// The reply to `history`: from the live process if that can go on, else from one that resumes
    /// its stored session, else from one that is told the whole history.
    async fn send(
        &self,
        turn: &Turn,
        history: &History,
        _: &Request<'_>,
        report: &mut Report<'_>,
    ) -> Result<Reply> {
        let launch = Launch {
            program: self.program.clone(),
            folder: turn.settings.folder.clone(),
            environment: turn.app.environment.clone(),
            model: turn.settings.model.clone(),
            effort: turn.settings.effort.clone(),
            purpose: Purpose::Conversation,
        };
        let waiting = self.cached.0.lock().waiting.take();
        let mut live = waiting
            .filter(|it| it.session.can_serve(&launch))
            .and_then(|it| Some((it.session, history.since(&it.seen?)?)));
        let mut stored = history.session();
        loop {
            let is_last_resort = live.is_none() && stored.is_none();
            let outcome = async {
                let (mut session, news) = match live.take() {
                    Some(live) => live,
                    None => {
                        let (mark, news) = stored.take().unzip();
                        let session = self.start(turn, &launch, history, mark).await?;
                        (session, news.unwrap_or(history.messages()))
                    }
                };
                let reply = session.ask(news, history.messages(), report).await?;
                Ok((session, reply))
            };
            match outcome.await {
                Ok((mut session, reply)) => {
                    let extra = std::mem::take(&mut session.extra_usage);
                    if extra.tokens() > 0 {
                        turn.account(extra, None);
                    }
                    self.keep(session, &reply);
                    return Ok(reply);
                }
                Err(Failure::Unusable(error)) if !is_last_resort => {
                    tracing::warn!("starting claude again: {error}");
                }
                Err(failure) => {
                    // The note on it is taken back with the reply.
                    self.cached.0.lock().credential = None;
                    return Err(failure.into());
                }
            }
        }
    }

    fn replied(&self, turn: &Turn, history: &mut History) {
        let mark = self.cached.0.lock().waiting.as_mut().and_then(|waiting| {
            waiting.seen = Some(history.end().clone());
            waiting.session.mark()
        });
        if let Some(id) = mark {
            let at = history.source().clone();
            turn.record(history, Entry::Session { at, id });
        }
    }
}

impl Cli {
    async fn start(
        &self,
        turn: &Turn,
        launch: &Launch,
        history: &History,
        mark: Option<&str>,
    ) -> Result<Session, Failure> {
        turn.host.event(Event::Status("Starting claude…".into()));
        let prefix = history.prefix();
        let session =
            Session::start(&turn.app, launch, &prefix.system, &prefix.tools, mark).await?;
        if let Some(credential) = session.credential() {
            let told = self.cached.0.lock().credential.replace(credential.clone());
            if told.as_ref() != Some(&credential) {
                turn.host
                    .event(Event::Note(format!("Through claude, with {credential}.")));
            }
        }
        Ok(session)
    }

    fn keep(&self, session: Session, reply: &Reply) {
        let lifetime = match reply.stop {
            _ if reply.blocks.is_empty() => return,
            Stop::Done => BETWEEN_TURNS,
            _ => DURING_CALLS,
        };
        let cached = Arc::downgrade(&self.cached.0);
        self.cached.0.lock().waiting = Some(Waiting {
            session,
            seen: None,
            _expiry: AbortOnDropHandle::new(tokio::spawn(expire(cached, lifetime))),
        });
    }
}

async fn expire(cached: Weak<Mutex<Slot>>, lifetime: Duration) {
    tokio::time::sleep(lifetime).await;
    if let Some(cached) = cached.upgrade() {
        cached.lock().waiting = None;
    }
}

/// One question to a process of its own, which stores nothing.
pub struct Question<'a> {
    pub model: &'a str,
    pub system: &'a str,
    pub prompt: &'a str,
    /// Whether the program may use its own web search.
    pub searches: bool,
}

impl Question<'_> {
    pub async fn ask(&self, app: &App, program: &Path, report: &mut Report<'_>) -> Result<Reply> {
        let launch = Launch {
            program: program.into(),
            folder: app.root.clone(),
            environment: app.environment.clone(),
            model: self.model.into(),
            effort: None,
            purpose: match self.searches {
                true => Purpose::Search,
                false => Purpose::SideRequest,
            },
        };
        let mut session = Session::start(app, &launch, self.system, &[], None).await?;
        let messages = [Message::user(self.prompt)];
        let mut reply = session.ask(&messages, &messages, report).await?;
        reply.usage += session.extra_usage;
        Ok(reply)
    }
}
