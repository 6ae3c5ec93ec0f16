//! The state of one chat. The modules beside this one hold what is done with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use vibing_agent::engine::{self, Settings};
use vibing_core::chat;
use vibing_protocol::{Approval, Info, Listed, State, Update};
use vibing_tools::workspace::Workspace;

use crate::actor::ChatHandle;
use crate::client::Caller;
use crate::commands::AutoTitle;
use crate::file::ChatFile;
use crate::identity::Records;
use crate::job::Job;
use crate::text::Text;
use crate::turn::Live;
use crate::{Error, Result, store};

pub struct Chat {
    /// Who the current message is handled for.
    pub caller: Caller,
    pub handle: ChatHandle,
    pub text: Text,
    pub file: ChatFile,
    /// The folder that its settings start from. It is empty until the chat has its text.
    pub folder: PathBuf,
    /// Known once the chat has a session id of its own.
    pub records: Option<Records>,
    pub job: Option<Job>,
    /// How many requests for a title are under way. They do not make the chat busy.
    pub side_jobs: usize,
    pub info: Info,
    /// What the turn waits for, as the views were last told.
    pub approval: Option<Approval>,
    pub skills: Vec<Listed>,
    pub auto_title: AutoTitle,
}

impl Chat {
    pub fn new(caller: Caller, handle: ChatHandle, path: PathBuf) -> Self {
        Self {
            caller,
            handle,
            text: Text::default(),
            file: ChatFile::at(path),
            folder: PathBuf::new(),
            records: None,
            job: None,
            side_jobs: 0,
            info: Info::default(),
            approval: None,
            skills: Vec::new(),
            auto_title: AutoTitle::NotDue,
        }
    }

    /// Runs `action` for `caller`, with their draft under the text. Then saves what it changed, and
    /// brings the views up to date.
    pub fn act_for<T, E>(
        &mut self,
        caller: Caller,
        action: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        self.text.activate(caller.view_id());
        self.caller = caller;
        let outcome = action(self);
        if self.text.take_needs_save() && self.file.exists() {
            match store::autosave(self) {
                Err(error) if outcome.is_ok() => self.error(&error.to_string()),
                _ => {}
            }
        }
        self.update_views();
        outcome
    }

    pub fn is_loaded(&self) -> bool {
        !self.folder.as_os_str().is_empty()
    }

    pub fn is_unused(&self) -> bool {
        self.text.views().is_empty() && self.job.is_none() && self.side_jobs == 0
    }

    pub fn settings(&self) -> Result<Settings> {
        Settings::declared(&self.caller.app, &self.folder, &self.text.frontmatter()?)
    }

    pub fn workspace(&self) -> Result<Workspace> {
        Ok(self.caller.app.workspace(&self.settings()?.folder))
    }

    pub fn live(&self) -> Option<&Arc<Live>> {
        self.job.as_ref()?.live.as_ref()
    }

    pub fn require_idle(&self) -> Result<()> {
        match self.job {
            Some(_) => Err(Error::refused(
                "This chat is running. Wait for it, or cancel it first.",
            )),
            None => Ok(()),
        }
    }

    /// Shows `text` above the caller's draft until their next send.
    pub fn note(&self, text: &str) {
        self.text.tell_active(&Update::Note {
            text: chat::note(text),
        });
    }

    pub fn error(&self, problem: &str) {
        self.text.tell_active(&Update::Note {
            text: chat::error_line(problem),
        });
    }

    /// Tells every view, if anything changes.
    pub fn update_info(&mut self, change: impl FnOnce(&mut Info)) {
        let before = self.info.clone();
        change(&mut self.info);
        if self.info != before {
            self.text.tell_all(&Update::Info(self.info.clone()));
        }
    }

    /// Also frees the journal's lock, unless there is a job.
    fn update_views(&mut self) {
        let (idle, mut usage) = (self.job.is_none(), None);
        if let Some(Records {
            conversation,
            journal,
        }) = &self.records
        {
            let editors = self.text.views().into_iter().map(|it| it.client);
            *conversation.viewers.lock() = editors.collect();
            if idle {
                let mut journal = journal.lock();
                journal.unlock();
                if let Some(notice) = journal.notice.take() {
                    self.note(&notice);
                }
                usage = Some(journal.usage);
            }
        }
        if self.text.views().is_empty() && !idle {
            return;
        }
        let frontmatter = self.text.frontmatter();
        let declared = frontmatter
            .as_ref()
            .ok()
            .filter(|_| idle && self.is_loaded());
        let app = self.caller.app.clone();
        let settings = declared.and_then(|it| Settings::declared(&app, &self.folder, it).ok());
        self.update_info(|info| {
            if let Some(usage) = usage {
                info.set_usage(&usage);
            }
            info.title = frontmatter.unwrap_or_default().title;
            if idle {
                (info.state, info.since) = (State::Idle, None);
                info.mode = settings.as_ref().map(|it| it.mode);
                info.engine = settings.as_ref().and_then(|it| engine::name(&app, it));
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
