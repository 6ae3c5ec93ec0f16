//! What the send key does: run a command, steer the running turn, or start one.

use std::sync::Arc;

use vibing_core::chat::command::{self, Command};
use vibing_core::chat::frontmatter::Value;
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, LineEdit, Section};
use vibing_core::options::Mode;
use vibing_tools::git;

use super::buffer::{Edits, Undo};
use super::commands::AutoTitle;
use super::journal::Record;
use super::live::Live;
use super::message::Outgoing;
use super::remote::Guest;
use super::run::Run;
use super::{Chat, replay};
use crate::{Error, Result, engine};

const BUSY: &str = "This chat is busy. Send again in a moment.";

impl Chat {
    pub(super) fn send(&mut self) -> Result<()> {
        let Some(typed) = self.buffer.typed() else {
            self.buffer.frontmatter()?;
            self.buffer.set_draft(&Draft::default());
            return Err(Error::refused(
                "Type the message under `## User`, at the end.",
            ));
        };
        let draft = Draft::parse(&typed);
        let (first_line, rest) = draft
            .message
            .split_once('\n')
            .unwrap_or((&draft.message, ""));
        if draft.message.is_empty() {
            if self.job.is_none() {
                self.channel
                    .note("Type a message under `## User`, then send it.");
            }
            Ok(())
        } else if command::is_stale_approval(&draft.message) {
            Err(Error::refused(
                "This request for approval is an old one, and can no longer be answered. Replace it with a message.",
            ))
        } else if let Some(command) = Command::parse(first_line).filter(|it| it.local().is_some()) {
            self.buffer.set_draft(&Draft {
                message: rest.trim_start_matches('\n').into(),
                ..draft.clone()
            });
            self.run_command(command)
                .inspect_err(|_| self.buffer.set_draft(&draft))
        } else if self.call_skill(&draft.message) {
            Ok(())
        } else if let Some(job) = &mut self.job {
            let live = job.live.as_ref().ok_or_else(|| Error::refused(BUSY))?;
            if live.offer(typed.clone()) {
                self.buffer.set_draft(&Draft::default());
            } else {
                job.late = Some(typed);
            }
            Ok(())
        } else {
            self.start_turn()
        }
    }

    /// Sends the draft, if it is still as it was `typed` when the user sent it.
    pub(super) fn send_late(&mut self, typed: &str) -> Result<()> {
        match self.buffer.typed().as_deref() == Some(typed) {
            true => self.start_turn(),
            false => Err(Error::refused(BUSY)),
        }
    }

    pub(super) fn start_turn(&mut self) -> Result<()> {
        self.start_turn_for(None)
    }

    /// Sends the guest's message, or else the draft.
    pub(super) fn start_turn_for(&mut self, guest: Option<Guest>) -> Result<()> {
        self.settings()?;
        let (conversation, journal) = self.claim()?;
        let mut settings = self.settings()?;
        if let Some(branch) = git::branch(&settings.folder)
            && self.buffer.frontmatter()?.branch.as_ref() != Some(&branch)
        {
            self.buffer.set("branch", Value::Text(&branch))?;
        }
        if guest.as_ref().is_some_and(|it| it.read_only) {
            settings.mode = Mode::Explore;
        }
        let document = self.buffer.document();
        let sendable = |draft: &&Section| guest.is_some() || !draft.text().is_empty();
        let Some(draft) = document.draft().filter(sendable) else {
            return Ok(());
        };
        let text = guest
            .as_ref()
            .map_or_else(|| draft.text(), |it| it.text.clone());
        let (message, id) = (Outgoing::now(&self.app, text), engine::new_id());
        let edits = match guest {
            Some(_) => message.insert(draft.row),
            None => message.stamp(draft),
        };
        let unheard = {
            let mut journal = journal.lock();
            replay::match_up(self.buffer.text(), &document.exchanges(), &mut journal);
            if journal.replayed.matched.is_empty() && self.auto_title == AutoTitle::NotDue {
                self.auto_title = AutoTitle::Due;
            }
            let after = journal.replayed.last_number();
            let unheard = replay::unheard_rejects(&journal, after);
            let sent = message.record(&id, after, self.buffer.path().into());
            journal.append(Record::Sent(sent));
            unheard
        };
        self.buffer.edit(edits);

        let live = Arc::new(Live::new(self.app.clone(), self.channel.clone(), journal));
        live.inner.lock().guest = guest;
        let run = Run {
            live: live.clone(),
            conversation,
            settings,
            id,
            message,
            unheard,
        };
        self.start_job(Some(live), |cancel| run.complete(cancel));
        // The turn is under way, so the disk does not delay it. A failure is reported at its end.
        self.save_file()
            .inspect_err(|error| tracing::warn!(%error, "cannot save at a send"))
            .ok();
        Ok(())
    }

    /// Puts messages that were never sent back into the draft.
    pub(super) fn return_to_draft(&mut self, messages: &[String]) {
        if !messages.is_empty() {
            let text = chat::escaped_for_draft(&messages.join("\n\n"));
            let edit = LineEdit::insert(self.buffer.document().rows, &text);
            self.buffer.edit(Edits {
                undo: Some(Undo::Join),
                ..[edit].into()
            });
        }
    }
}
