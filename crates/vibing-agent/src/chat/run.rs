//! The life of a chat's turn, from the sent message to the saved file.

use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use vibing_core::chat::frontmatter::Value;
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{LineEdit, usage_line};
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_core::options::Mode;

use super::journal::Record;
use super::live::Live;
use super::message::{self, Outgoing};
use super::recover::INTERRUPTED;
use super::replay;
use super::{Chat, Finish};
use crate::engine::{Conversation, Host, Settings, Turn, WRITE_PATIENCE};
use crate::{Result, context, places};

pub struct Run {
    pub live: Arc<Live>,
    pub conversation: Conversation,
    pub settings: Settings,
    pub id: String,
    pub message: Outgoing,
    /// What an earlier message was to tell the model.
    pub unheard: Vec<Entry>,
}

impl Run {
    pub async fn complete(self, cancel: CancellationToken) -> Finish {
        // `None` for a cancel.
        let outcome = tokio::select! {
            biased;
            () = cancel.cancelled() => None,
            outcome = self.converse() => Some(outcome),
            never = self.live.keep_drawing() => match never {},
        };
        self.live.inner.lock().closing = true;
        if outcome.is_none() {
            self.conversation.shell.stop_all();
        }
        tokio::time::timeout(WRITE_PATIENCE, self.conversation.ledger.idle())
            .await
            .ok();
        self.wind_up(outcome)
    }

    async fn converse(&self) -> Result<()> {
        let (live, app) = (&self.live, &self.live.app);
        let turn = Turn::open(
            app,
            &self.conversation,
            self.id.clone(),
            self.settings.clone(),
            live.clone(),
        )
        .await?;
        live.begin(&turn);
        let mut history = replay::history(&turn, &mut live.journal.lock());
        if history.messages().is_empty() && !turn.situation.instruction_files.is_empty() {
            let names = places::names(&turn.context.workspace, &turn.situation.instruction_files);
            live.event(Event::Note(format!("Attached {}", names.join(", "))));
        }
        if app.options.chat.auto_context {
            turn.situation.look_at_editor(&turn.context).await;
        }
        let mut said = context::compose(&turn, &Draft::parse(&self.message.text)).await?;
        for entry in &self.unheard {
            turn.record(&mut history, entry.clone());
        }
        loop {
            turn.brief(&mut history);
            turn.record(&mut history, said);
            turn.run(&mut history).await?;
            // A message that came during the last step goes on with the turn.
            said = loop {
                match live.steering(&turn).await {
                    Some(entry) => break entry,
                    None if self.close_unless_queued() => return Ok(()),
                    None => {}
                }
            };
        }
    }

    fn close_unless_queued(&self) -> bool {
        let mut inner = self.live.inner.lock();
        inner.closing = inner.queued.is_empty();
        inner.closing
    }

    /// Ends the reply, and gives what is left to do once the buffer's text is at hand.
    fn wind_up(self, outcome: Option<Result<()>>) -> Finish {
        let Self {
            live,
            conversation,
            settings,
            id,
            message,
            ..
        } = self;
        let mut inner = live.inner.lock();
        let partial = inner.transcript.spoken_since(inner.recorded);
        // The turn holds this host, so the circle has to be broken.
        let mode = inner.turn.take().map(|turn| turn.situation.mode());
        let plan_ended = inner.plan_approved && mode == Some(Mode::Code);
        let returned = [
            std::mem::take(&mut inner.returned),
            std::mem::take(&mut inner.answers),
            inner.queued.drain(..).collect(),
        ]
        .concat();
        inner.transcript.stop();
        let guest = inner.guest.take();
        if let (Some(Err(_)), false) = (&outcome, inner.stands) {
            live.store(&mut inner, Some(Record::Withdrawn));
            return Box::new(move |chat| {
                chat.withdraw(&message, guest.is_none());
                guest.inspect(|guest| guest.end(outcome.as_ref()));
                outcome.unwrap_or(Ok(())).and(chat.end_turn(&returned))
            });
        }
        if !partial.is_empty() {
            live.store(
                &mut inner,
                Some(Record::Entry(Entry::visible_reply(partial))),
            );
        }
        match &outcome {
            None if inner.abandoned => inner.transcript.apply(&Event::Note(INTERRUPTED.into())),
            None => inner.transcript.apply(&Event::Note("Cancelled.".into())),
            Some(Err(error)) => inner.transcript.write_error(&error.to_string()),
            Some(Ok(())) => {}
        }
        let changed = conversation.ledger.changed_in(&id);
        let names = places::names(&live.app.workspace(&settings.folder), &changed);
        inner.transcript.write_modified_files(&names);
        let chat_usage = live.store(
            &mut inner,
            Some(Record::Reads(conversation.reads.take_new())),
        );
        if inner.usage.tokens() > 0 {
            let line = usage_line::format(&inner.usage, &chat_usage, inner.context);
            inner.transcript.apply(&Event::Note(line));
        }
        live.end_reply(&mut inner);
        Box::new(move |chat| {
            guest.inspect(|guest| guest.end(outcome.as_ref()));
            if plan_ended && chat.settings()?.mode == Mode::Plan {
                chat.buffer.set("mode", Value::Text("code"))?;
            }
            if !changed.is_empty() {
                let files: Vec<_> = changed.iter().map(|it| it.to_string_lossy()).collect();
                chat.channel.emit("changed", json!({ "files": files }));
            }
            if matches!(outcome, Some(Ok(()))) {
                chat.title_if_due();
            }
            chat.end_turn(&returned)
        })
    }
}

impl Chat {
    /// Makes a message of which nothing came the draft again, if it was `typed` there.
    fn withdraw(&mut self, message: &Outgoing, typed: bool) {
        let document = self.buffer.document();
        let time = Some(message.time.to_string());
        let last = document.exchanges().last().and_then(|it| it.message);
        if let Some(section) = last.filter(|it| replay::time_of(it) == time) {
            let edits = match document.draft().filter(|_| !typed) {
                Some(draft) => [LineEdit::delete(section.row..draft.row)].into(),
                None => message::reopen(&document, section),
            };
            self.buffer.edit(edits);
        }
    }

    fn end_turn(&mut self, returned: &[String]) -> Result<()> {
        self.return_to_draft(returned);
        if let (Some((_, journal)), false) = (&self.identity, returned.is_empty()) {
            journal.lock().append(Record::Returned);
        }
        self.file()
    }
}
