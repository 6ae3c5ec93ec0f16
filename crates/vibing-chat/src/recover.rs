//! Brings back what the journal has and the file lacks, after a crash.

use vibing_agent::places;
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, LineEdit, Section, Time, Transcript};
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_core::history::Entry;

use crate::chat::Chat;
use crate::journal::{Journal, Record, Replayed, Sent};
use crate::message::Outgoing;
use crate::replay;
use crate::reply::INTERRUPTED;

/// Returns whether anything was restored. The journal must be locked. Queued messages go back to the
/// draft, and the caller records that once the file has them.
pub fn recover(chat: &mut Chat, journal: &mut Journal) -> bool {
    let own_path = chat.file.path.as_path().canonicalize().ok();
    let ours = |sent: &Sent| {
        sent.path
            .canonicalize()
            .ok()
            .is_none_or(|path| Some(path) == own_path)
    };
    let unsaved = journal
        .exchanges
        .iter()
        .rev()
        .take_while(|it| it.unsaved.is_some() && ours(&it.sent))
        .count();
    if unsaved == 0 {
        return false;
    }
    journal.replayed = Replayed::default();
    end_interrupted(chat, journal);
    for exchange in &journal.exchanges[journal.exchanges.len() - unsaved..] {
        if let Some(unsaved) = exchange.unsaved.as_ref().filter(|it| !it.withdrawn) {
            restore(chat, &exchange.sent, &unsaved.shown);
        }
    }
    // An earlier recovery may have been killed just after it saved the file.
    let queued = journal.queued.join("\n\n");
    if !chat.text.typed().unwrap_or_default().contains(&queued) {
        chat.text.add_to_draft(&queued);
    }
    true
}

/// Ends the last exchange, which the crash left open.
fn end_interrupted(chat: &Chat, journal: &mut Journal) {
    let last = journal.exchanges.last().filter(|it| it.reply.is_none());
    let Some((turn, unsaved)) =
        last.and_then(|it| Some((it.sent.turn.clone(), it.unsaved.clone()?)))
    else {
        return;
    };
    let mut transcript = Transcript::resume(chat.caller.app.tool_style.clone(), &unsaved.shown);
    let partial = transcript.spoken_since(unsaved.recorded);
    if !partial.is_empty() && unsaved.calling.is_empty() {
        journal.append(Record::Entry(Entry::visible_reply(partial)));
    }
    for call in unsaved.calling {
        transcript.apply(&Event::tool_started(
            call.id,
            call.name,
            call.summary,
            Default::default(),
        ));
    }
    transcript.stop();
    transcript.apply(&Event::Note(INTERRUPTED.into()));
    if let (Some(records), Ok(workspace)) = (&chat.records, chat.workspace()) {
        // If this fails, the next review says so.
        records.conversation.ledger.recover(&workspace).ok();
        let changed = records.conversation.ledger.notable_in(&turn, &workspace);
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

fn restore(chat: &mut Chat, sent: &Sent, reply: &str) {
    let document = chat.text.document();
    let is_it = |it: &Section| {
        replay::time_of(it).as_ref() == Some(&sent.time) && Digest::of(it.spoken()) == sent.digest
    };
    let found = document
        .exchanges()
        .into_iter()
        .rfind(|it| it.message.is_some_and(is_it));
    let edit =
        match found {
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
    chat.text.edit(edit);
    if stale_draft {
        chat.text.set_draft(&Draft::default());
    }
}
