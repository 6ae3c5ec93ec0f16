//! A chat that is open in the editor.
//!
//! The buffer is the truth. Each request brings its changes, and only while handling a request do
//! we edit or save it.

mod buffer;
mod channel;
mod commands;
mod copies;
mod job;
mod journal;
mod live;
mod message;
mod recover;
mod remote;
mod replay;
mod rewind;
mod run;
mod send;
pub(crate) mod template;
pub mod trash;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::JoinHandle;
use vibing_core::chat::command::Command;
use vibing_core::chat::frontmatter::Value;
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_tools::ledger::Ledger;
use vibing_tools::user::Answer;
use vibing_tools::workspace::Workspace;

pub use buffer::Snapshot;
pub use channel::{Info, State};
pub use commands::Listed;
pub use copies::import;
pub use remote::{Outline, Progress};

use crate::engine::{self, Conversation, Host, Settings};
use crate::{App, Error, Result, unversioned};
use buffer::Buffer;
use channel::Channel;
use commands::{AutoTitle, Contribution};
use job::{Finish, Job};
use journal::{Journal, Record};
use live::Live;

/// What the editor can ask of a chat, after `chat.`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Open {},
    /// With a command, runs that and leaves the draft alone.
    Send {
        command: Option<String>,
        /// The Lua skills that there are just now.
        #[serde(default)]
        skills: Vec<Listed>,
    },
    /// The Lua skill that was `typed` has run.
    EndSkill {
        typed: String,
        contribution: Option<Contribution>,
    },
    DeleteTurn {
        row: usize,
    },
    Fork {},
    NameFile {},
    Cancel {},
    Answer {
        id: u64,
        answer: Answer,
    },
    Rewind {
        row: usize,
    },
    Autosave {
        /// Whether the user has unsaved changes above the draft, which wait for a send or `:w`.
        draft_only: bool,
    },
    /// Answers one pull. Only this is sure to bring all that was drawn before that.
    Settle {},
}

type Identity = (Conversation, Arc<Mutex<Journal>>);

pub struct Chat {
    app: Arc<App>,
    channel: Channel,
    buffer: Buffer,
    /// The project that the chat belongs to.
    root: PathBuf,
    /// Known once the chat has a session id.
    identity: Option<Identity>,
    job: Option<Job>,
    /// One for each pull that the editor has yet to answer.
    finished: Arc<Mutex<VecDeque<Finish>>>,
    skills: Vec<Listed>,
    auto_title: AutoTitle,
}

impl Chat {
    pub fn new(app: Arc<App>, id: u64) -> Self {
        let channel = Channel::new(id, app.outbox.clone());
        Self {
            buffer: Buffer::new(channel.clone()),
            root: PathBuf::new(),
            identity: None,
            job: None,
            finished: Arc::default(),
            skills: Vec::new(),
            auto_title: AutoTitle::NotDue,
            channel,
            app,
        }
    }

    /// Brings our copy up to date, and runs `action`. This blocks on the disk, and needs a runtime.
    pub fn visit<T>(
        &mut self,
        app: Arc<App>,
        snapshot: Snapshot,
        action: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let first = self.root.as_os_str().is_empty();
        let editor_root = snapshot.root.clone();
        self.app = app;
        self.buffer.sync(snapshot);
        if first {
            self.root = project_of(self.buffer.path()).map_or(editor_root, PathBuf::from);
            self.fill_in();
            if let Some(project) = project_of(self.buffer.path()) {
                self.root = project.into();
            }
        }
        let outcome = action(self);
        self.come_to_rest();
        outcome
    }

    pub fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Open {} => return self.open(),
            Request::Send { command, skills } => {
                self.skills = skills;
                let Some(line) = command else {
                    return self.send();
                };
                let command = Command::parse(&line)
                    .ok_or_else(|| Error::refused(format!("`{line}` is no command.")))?;
                return self.run_command(command);
            }
            Request::EndSkill {
                typed,
                contribution,
            } => return self.end_skill(&typed, contribution),
            Request::DeleteTurn { row } => return self.delete_turn(row),
            Request::Fork {} => return self.fork(),
            Request::NameFile {} => return self.name_file(),
            Request::Rewind { row } => return self.rewind(row),
            Request::Autosave { draft_only: true } => self.autosave_draft()?,
            Request::Autosave { draft_only: false } => {
                self.autosave()?;
                self.prepare_send();
            }
            Request::Cancel {} => self.job.iter().for_each(|job| job.cancel.cancel()),
            Request::Answer { id, mut answer } => {
                if let (Some(live), Some(reply)) =
                    (self.live(), self.buffer.document().past().last())
                {
                    answer = live.check_answer(id, answer, &reply.text());
                }
                self.app.approvals.answer(id, answer);
            }
            Request::Settle {} => {
                let finish = self.finished.lock().pop_front();
                if let Some(Err(error)) = finish.map(|finish| finish(self)) {
                    self.channel.error(&error.to_string());
                }
            }
        }
        Ok(())
    }

    /// Stops the job, if there is one. The lock is free once the handle has ended and the chat is
    /// dropped.
    pub fn close(&mut self) -> Option<JoinHandle<()>> {
        self.live()
            .inspect(|live| live.inner.lock().abandoned = true);
        let job = self.job.take()?;
        job.cancel.cancel();
        Some(job.task)
    }

    /// Drops what the disk has too, unless there is a job. It is read again when it is needed, which
    /// is at the latest when the next draft is saved.
    pub fn release(&mut self) {
        self.buffer.shrink();
        if let (Some((conversation, journal)), None) = (&mut self.identity, &self.job) {
            journal.lock().release();
            // A preview may be at work on it.
            if let Some(ledger) = Arc::get_mut(&mut conversation.ledger) {
                *ledger = Ledger::open(&self.app.places.state, &conversation.id);
            }
        }
    }

    pub fn info(&self) -> Info {
        self.channel.info()
    }

    /// Says in the running turn that the editor does not answer.
    pub fn set_editor_waiting(&self, waiting: bool) {
        let status = if waiting {
            "Waiting for the editor…"
        } else {
            ""
        };
        self.live()
            .inspect(|live| live.event(Event::Status(status.into())));
    }

    pub fn settings(&self) -> Result<Settings> {
        Settings::declared(&self.app, &self.root, &self.buffer.frontmatter()?)
    }

    /// The chat's ledger, shell and reads. `None` if it has no session id, and so has done nothing.
    pub fn conversation(&mut self) -> Result<Option<Conversation>> {
        Ok(self.known_identity()?.map(|(conversation, _)| conversation))
    }

    pub fn workspace(&self) -> Result<Workspace> {
        Ok(self.app.workspace(&self.settings()?.folder))
    }

    pub fn text(&self) -> &[u8] {
        self.buffer.text()
    }

    fn live(&self) -> Option<&Arc<Live>> {
        self.job.as_ref()?.live.as_ref()
    }

    fn open(&mut self) -> Result<()> {
        self.app.servers.warm(self.settings()?.mcp_folder());
        if let Some(journal) = self.stored_journal()?
            && self.job.is_none()
            && journal.lock().lock()?
        {
            self.claim()?;
            self.prepare_send();
        }
        Ok(())
    }

    /// For when the user is about to send.
    fn prepare_send(&self) {
        if let (Some((_, journal)), None) = (&self.identity, &self.job) {
            replay::prepare(self.buffer.text(), &mut journal.lock());
        }
    }

    fn stored_journal(&mut self) -> Result<Option<Arc<Mutex<Journal>>>> {
        let journal = self.known_identity()?.map(|(_, journal)| journal);
        Ok(journal.filter(|it| it.lock().exists()))
    }

    fn known_identity(&mut self) -> Result<Option<Identity>> {
        if self.job.is_none() {
            let session = self
                .buffer
                .frontmatter()?
                .session_id
                .filter(|it| !it.trim().is_empty());
            self.identity = session.map(|session| self.identity_of(&session));
        }
        Ok(self.identity.clone())
    }

    /// A chat that has no session id yet is given one.
    fn identity(&mut self) -> Result<Identity> {
        if let Some(known) = self.known_identity()? {
            return Ok(known);
        }
        let session = engine::new_id();
        self.buffer.set("session_id", Value::Text(&session))?;
        Ok(self.identity.insert(self.identity_of(&session)).clone())
    }

    fn identity_of(&self, session: &str) -> Identity {
        let id = Digest::of(session).to_string();
        let known = self
            .identity
            .clone()
            .filter(|(conversation, _)| conversation.id == id);
        known.unwrap_or_else(|| {
            let journal = Arc::new(Mutex::new(Journal::at(&self.app.places.state, &id)));
            (Conversation::new(&self.app, id), journal)
        })
    }

    /// Takes the chat's lock, and takes in what other Neovims and crashes have left. The lock is
    /// held until the chat is idle again.
    fn claim(&mut self) -> Result<Identity> {
        self.buffer.catch_up()?;
        let (conversation, journal) = self.identity()?;
        if !journal.lock().lock()? {
            return Err(Error::refused(
                "This chat is running in another Neovim. Send again when it has finished there.",
            ));
        }
        conversation
            .reads
            .restore(std::mem::take(&mut journal.lock().reads));
        if self.job.is_none() && self.recover(&mut journal.lock()) {
            self.file()?;
        }
        Ok((conversation, journal))
    }

    /// Saves, and journals that the file now has everything.
    fn file(&mut self) -> Result<()> {
        let saved = self.save_file();
        if let Some((_, journal)) = &self.identity {
            match saved {
                Ok(()) => journal.lock().append(Record::Filed),
                Err(_) => journal.lock().forget_unfiled(),
            }
        }
        saved
    }

    /// Saves, unless another Neovim is at work on the file.
    fn autosave(&mut self) -> Result<()> {
        let journal = self.stored_journal()?;
        let ours = journal.map_or(Ok(true), |journal| journal.lock().lock())?;
        if ours && !self.buffer.is_behind() {
            self.save_file()
        } else {
            Ok(())
        }
    }

    fn autosave_draft(&mut self) -> Result<()> {
        // The unsaved change may have broken the frontmatter, so the last known identity counts.
        let journal = self.identity.as_ref().map(|(_, journal)| journal);
        let journal = journal.filter(|it| it.lock().exists());
        if journal.map_or(Ok(true), |journal| journal.lock().lock())? {
            self.prepare_folder()?;
            self.buffer.save_draft()?;
        }
        Ok(())
    }

    fn save_file(&mut self) -> Result<()> {
        self.prepare_folder()?;
        self.buffer.save()
    }

    fn prepare_folder(&self) -> Result<()> {
        let path = self.buffer.path();
        unversioned::prepare_for_chat(path, &self.app, &self.root)
            .map_err(Error::file("save", path))
    }

    /// After each request: frees the lock if there is no job, and tells the editor where we stand.
    fn come_to_rest(&mut self) {
        let idle = self.job.is_none();
        let mut usage = None;
        if let (Some((_, journal)), true) = (&self.identity, idle) {
            let mut journal = journal.lock();
            journal.unlock();
            journal
                .notice
                .take()
                .inspect(|notice| self.channel.note(notice));
            usage = Some(journal.usage);
        }
        let title = self.buffer.frontmatter().unwrap_or_default().title;
        let settings = self.settings().ok();
        self.channel.update(|info| {
            usage.inspect(|usage| info.set_usage(usage));
            info.title = title;
            if idle {
                info.state = State::Idle;
                info.mode = settings.as_ref().map(|it| it.mode);
                info.engine = settings.as_ref().and_then(|it| engine::name(&self.app, it));
                info.model = settings.map(|it| it.model);
            }
        });
    }
}

/// The project of a chat in `PROJECT/.vibing/…`.
pub fn project_of(chat: &Path) -> Option<&Path> {
    chat.ancestors()
        .skip(1)
        .find(|it| it.ends_with(".vibing"))?
        .parent()
}
