//! From a chat's Markdown to the history that is sent.
//!
//! A section that still says what its record says is replayed exactly. Any other is sent as its
//! visible text.

use std::collections::HashMap;
use std::sync::Arc;

use vibing_core::chat::{Document, Section, Stamp};
use vibing_core::digest::Digest;
use vibing_core::history::{Entry, History};

use super::journal::{Exchange, Journal, Record};
use crate::context;
use crate::engine::Turn;

/// What a section says.
struct Half {
    text: String,
    digest: Digest,
}

/// An exchange of the Markdown, with the number of the record that it came from.
pub struct Matched {
    pub number: Option<usize>,
    message: Option<Half>,
    reply: Option<Half>,
}

pub fn time_of(section: &Section) -> Option<String> {
    match section.stamp {
        Stamp::Sent(time) => Some(time.to_string()),
        Stamp::None | Stamp::Unsent => None,
    }
}

/// Each record is used once at most, and in order, so no tool call can appear twice.
pub fn match_up(document: &Document, journal: &Journal) -> Vec<Matched> {
    let mut by_time: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut by_reply: HashMap<&Digest, Vec<usize>> = HashMap::new();
    for (number, exchange) in journal
        .exchanges
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.void)
    {
        by_time.entry(&exchange.sent.time).or_default().push(number);
        exchange
            .reply
            .iter()
            .for_each(|digest| by_reply.entry(digest).or_default().push(number));
    }
    let half = |section: &Section| {
        let text = section.spoken();
        Half {
            digest: Digest::of(&text),
            text,
        }
    };
    let mut last = None;
    let matched = document.exchanges().into_iter().map(|exchange| {
        let (message, reply) = (exchange.message.map(half), exchange.reply.map(half));
        let candidates = match exchange.message.and_then(time_of) {
            Some(time) => by_time.get(time.as_str()),
            None => reply.as_ref().and_then(|it| by_reply.get(&it.digest)),
        };
        let later = candidates
            .into_iter()
            .flatten()
            .copied()
            .filter(|&number| Some(number) > last);
        // Of records that read alike, the newest that followed the same exchange; else the first.
        let number = later.max_by_key(|&number| {
            let record = &journal.exchanges[number];
            let follows = record.sent.after == last;
            let order = if follows { number } else { usize::MAX - number };
            let same = usize::from(same_message(record, &message))
                + usize::from(same_reply(record, &reply));
            (same, follows, order)
        });
        last = number.or(last);
        Matched {
            number,
            message,
            reply,
        }
    });
    matched.collect()
}

fn same_message(record: &Exchange, message: &Option<Half>) -> bool {
    message
        .as_ref()
        .is_some_and(|it| it.digest == record.sent.digest)
}

fn same_reply(record: &Exchange, reply: &Option<Half>) -> bool {
    reply
        .as_ref()
        .is_some_and(|it| record.reply.as_ref() == Some(&it.digest))
}

/// The ledger tells of a reject once. If the message that carried that was withdrawn or replaced,
/// the next carries it. `kept` is the last exchange that the chat still has.
pub fn unheard_rejects(journal: &Journal, kept: Option<usize>) -> Vec<Entry> {
    let later = kept.map_or(&[][..], |kept| &journal.exchanges[kept + 1..]);
    let gone = later.iter().rfind(|it| !it.entries.is_empty());
    let said = gone.iter().flat_map(|it| it.halves().0);
    said.filter(|it| context::tells_of_rejects(it))
        .cloned()
        .collect()
}

/// The chat keeps the prefix that it began with. Only a new tool is worth the loss of the cache and
/// of earlier thinking.
pub fn history(turn: &Turn, matched: Vec<Matched>, journal: &mut Journal) -> History {
    let specs = turn.tools.specs();
    let frozen = journal.prefix.clone();
    let frozen = frozen.filter(|it| {
        specs
            .iter()
            .all(|new| it.tools.iter().any(|old| old.name == new.name))
    });
    let mut history = History::new(frozen.unwrap_or_else(|| {
        let prefix = Arc::new(turn.situation.prefix(specs));
        journal.append(Record::Prefix(prefix.clone()));
        prefix
    }));
    let mut marks: HashMap<_, _> = journal.marks.iter().collect();
    let mut apply_marks = |history: &mut History| {
        marks
            .remove(history.source())
            .into_iter()
            .flatten()
            .for_each(|mark| history.apply(mark));
    };
    for Matched {
        number,
        message,
        reply,
    } in matched
    {
        let record = number.map(|number| &journal.exchanges[number]);
        // A message that was stopped before it was composed has no entry.
        let said = record
            .filter(|it| same_message(it, &message))
            .map(|it| it.halves().0)
            .filter(|it| !it.is_empty());
        let replied = record
            .filter(|it| same_reply(it, &reply))
            .map(|it| it.halves().1);
        let visible = |half: Option<Half>, exact: Option<_>| {
            half.map(|it| it.text)
                .filter(|it| exact.is_none() && !it.is_empty())
        };
        let (message, reply) = (
            visible(message, said).map(Entry::said),
            visible(reply, replied).map(Entry::visible_reply),
        );
        for entry in said
            .into_iter()
            .flatten()
            .chain(&message)
            .chain(replied.into_iter().flatten())
            .chain(&reply)
        {
            history.apply(entry);
            apply_marks(&mut history);
        }
        history.answer_open_calls();
        apply_marks(&mut history);
    }
    history
}
