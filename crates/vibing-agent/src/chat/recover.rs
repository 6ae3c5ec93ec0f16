//! Brings back what the journal has and the file lacks, after a crash or a closed buffer.

use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, LineEdit, Section, Time, Transcript};
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_core::history::Entry;

use super::journal::{Journal, Record, Replayed, Sent};
use super::message::Outgoing;
use super::{Chat, replay};
use crate::places;

pub const INTERRUPTED: &str = "Interrupted. Send a message to go on.";

impl Chat {
    /// Whether anything was restored. The journal must be locked.
    pub(super) fn recover(&mut self, journal: &mut Journal) -> bool {
        let own_path = self.buffer.path().canonicalize().ok();
        let ours = |sent: &Sent| {
            sent.path
                .canonicalize()
                .ok()
                .is_none_or(|path| Some(path) == own_path)
        };
        let unfiled = journal
            .exchanges
            .iter()
            .rev()
            .take_while(|it| it.unfiled.is_some() && ours(&it.sent))
            .count();
        if unfiled == 0 {
            return false;
        }
        journal.replayed = Replayed::default();
        self.end_interrupted(journal);
        for exchange in &journal.exchanges[journal.exchanges.len() - unfiled..] {
            if let Some(unfiled) = exchange.unfiled.as_ref().filter(|it| !it.withdrawn) {
                self.restore(&exchange.sent, &unfiled.shown);
            }
        }
        if !journal.queued.is_empty() {
            self.return_to_draft(&journal.queued);
            journal.append(Record::Returned);
        }
        true
    }

    /// Gives the last exchange the end that it never had.
    fn end_interrupted(&self, journal: &mut Journal) {
        let last = journal.exchanges.last().filter(|it| it.reply.is_none());
        let Some((turn, unfiled)) =
            last.and_then(|it| Some((it.sent.turn.clone(), it.unfiled.clone()?)))
        else {
            return;
        };
        let mut transcript = Transcript::resume(self.app.tool_style.clone(), &unfiled.shown);
        let partial = transcript.spoken_since(unfiled.recorded);
        if !partial.is_empty() && unfiled.calling.is_empty() {
            journal.append(Record::Entry(Entry::visible_reply(partial)));
        }
        for call in unfiled.calling {
            transcript.apply(&Event::ToolStarted {
                id: call.id,
                name: call.name,
                summary: call.summary,
            });
        }
        transcript.stop();
        transcript.apply(&Event::Note(INTERRUPTED.into()));
        if let (Some((conversation, _)), Ok(workspace)) = (&self.identity, self.workspace()) {
            let changed = conversation.ledger.changed_in(&turn);
            transcript.write_modified_files(&places::names(&workspace, &changed));
        }
        if let Some((keep, text)) = transcript.unstored() {
            journal.append(Record::Shown {
                keep,
                text: text.into(),
            });
        }
        journal.append(Record::Ended(Digest::of(transcript.spoken_since(0))));
    }

    fn restore(&mut self, sent: &Sent, reply: &str) {
        let document = self.buffer.document();
        let is_it = |it: &Section| {
            replay::time_of(it).as_ref() == Some(&sent.time)
                && Digest::of(it.spoken()) == sent.digest
        };
        let found = document
            .exchanges()
            .into_iter()
            .rfind(|it| it.message.is_some_and(is_it));
        let edit = match found {
            Some(exchange) => exchange.reply.map(|standing| {
                match chat::is_start_of_reply(&standing.text(), reply) {
                    true => LineEdit::replace(
                        standing.row + 1..standing.end_row,
                        &format!("\n{reply}\n"),
                    ),
                    false => LineEdit::insert(
                        standing.end_row,
                        &format!("{}\n", chat::note(INTERRUPTED)),
                    ),
                }
            }),
            None => Time::parse(&sent.time).map(|time| {
                let framed = Outgoing {
                    time,
                    text: sent.text.clone(),
                }
                .framed();
                let row = document.draft().map_or(document.rows, |it| it.row);
                LineEdit::insert(row, &format!("{framed}\n\n{reply}\n"))
            }),
        };
        // The file may have been saved last while the message was still the draft.
        let stale_draft = found.is_none()
            && document
                .draft()
                .is_none_or(|it| sent.text.starts_with(&it.text()));
        self.buffer.edit(edit);
        if stale_draft {
            self.buffer.set_draft(&Draft::default());
        }
    }
}
