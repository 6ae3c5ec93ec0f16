//! From a chat's Markdown to the history that is sent.
//!
//! A section that still says what its record says is replayed exactly. Any other is sent as its
//! visible text. A replay goes on from the last one if the chat has only grown since.

use std::collections::HashMap;
use std::sync::Arc;

use vibing_agent::context;
use vibing_agent::engine::Turn;
use vibing_core::chat::{self, Document, Section};
use vibing_core::digest::Digest;
use vibing_core::history::{Entry, History, Prefix};

use crate::journal::{Exchange, Half, Journal, Matched, Record, Replayed};

/// What a section says.
struct Spoken {
    text: String,
    digest: Digest,
}

pub fn time_of(section: &Section) -> Option<String> {
    section.stamp.time().map(|time| time.to_string())
}

/// Brings `journal.replayed.matched` up to `exchanges`, which are the first of those in `text`.
pub fn match_up(text: &[u8], exchanges: &[chat::Exchange], journal: &mut Journal) {
    let digest = |exchanges: &[chat::Exchange]| {
        let (first, last) = exchanges.first().zip(exchanges.last())?;
        let [start, end] =
            [first.rows().start, last.rows().end].map(|row| chat::offset_of_row(text, row));
        Some(Digest::of(&text[start..end]))
    };
    let replayed = &mut journal.replayed;
    if exchanges.get(..replayed.matched.len()).and_then(digest) != replayed.text {
        *replayed = Replayed::default();
    }
    let new = &exchanges[replayed.matched.len()..];
    let matched = match_each(new, replayed.last_number(), &journal.exchanges);
    replayed.matched.extend(matched);
    replayed.text = digest(exchanges);
}

/// Each record after `last` is used once at most, and in order, so no tool call can appear twice.
fn match_each(
    exchanges: &[chat::Exchange],
    mut last: Option<usize>,
    records: &[Exchange],
) -> Vec<Matched> {
    let mut by_time: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut by_reply: HashMap<&Digest, Vec<usize>> = HashMap::new();
    let unused = records.iter().enumerate().skip(last.map_or(0, |it| it + 1));
    for (number, record) in unused.filter(|(_, it)| !it.void) {
        by_time.entry(&record.sent.time).or_default().push(number);
        if let Some(digest) = &record.reply {
            by_reply.entry(digest).or_default().push(number);
        }
    }
    let spoken = |section: &Section| {
        let text = section.spoken();
        Spoken {
            digest: Digest::of(&text),
            text,
        }
    };
    let matched = exchanges.iter().map(|exchange| {
        let (message, reply) = (exchange.message.map(spoken), exchange.reply.map(spoken));
        let candidates = match exchange.message.and_then(time_of) {
            Some(time) => by_time.get(time.as_str()),
            None => reply.as_ref().and_then(|it| by_reply.get(&it.digest)),
        };
        let later = candidates
            .into_iter()
            .flatten()
            .copied()
            .filter(|&number| Some(number) > last);
        let same = |record: &Exchange| {
            let says = |it: &Option<Spoken>, digest| {
                it.as_ref().is_some_and(|it| Some(&it.digest) == digest)
            };
            (
                says(&message, Some(&record.sent.digest)),
                says(&reply, record.reply.as_ref()),
            )
        };
        // Of records that read alike, the newest that followed the same exchange; else the first.
        let number = later.max_by_key(|&number| {
            let (message, reply) = same(&records[number]);
            let follows = records[number].sent.after == last;
            let order = if follows { number } else { usize::MAX - number };
            (u8::from(message) + u8::from(reply), follows, order)
        });
        last = number.or(last);
        let record = number.map(|number| &records[number]);
        let (same_message, same_reply) = record.map(same).unwrap_or_default();
        // A message that was stopped before it was composed has no entry.
        let composed = record.is_some_and(|it| !it.halves().0.is_empty());
        Matched {
            number,
            message: half(same_message && composed, message, Entry::said),
            reply: half(same_reply, reply, Entry::visible_reply),
        }
    });
    matched.collect()
}

fn half(exact: bool, spoken: Option<Spoken>, entry: fn(String) -> Entry) -> Half {
    let text = spoken.map(|it| it.text).filter(|it| !it.is_empty());
    match exact {
        true => Half::Exact,
        false => Half::Visible(text.map(entry)),
    }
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

/// The history of what was last matched. The chat keeps the prefix that it began with: only a new
/// tool is worth the loss of the cache and of earlier thinking.
pub fn history(turn: &Turn, journal: &mut Journal) -> History {
    let specs = turn.tools.specs();
    let frozen = journal.prefix.clone().filter(|it| {
        specs
            .iter()
            .all(|new| it.tools.iter().any(|old| old.name == new.name))
    });
    let prefix = frozen.unwrap_or_else(|| {
        let prefix = Arc::new(turn.situation.prefix(specs));
        journal.append(Record::Prefix(prefix.clone()));
        prefix
    });
    fold(prefix, journal).clone()
}

/// Does ahead of a send as much of its replay as can be done with no turn.
pub fn prepare(text: &[u8], journal: &mut Journal) {
    if let Some(prefix) = journal.prefix.clone() {
        let document = Document::parse(text);
        let mut exchanges = document.exchanges();
        // The last may end in a note, which the send removes.
        exchanges.pop();
        match_up(text, &exchanges, journal);
        fold(prefix, journal);
    }
}

fn fold(prefix: Arc<Prefix>, journal: &mut Journal) -> &History {
    let Replayed {
        matched, folded, ..
    } = &mut journal.replayed;
    let (count, history) = folded.get_or_insert_with(|| (0, History::new(prefix)));
    let mut marked = history.source().clone();
    let mut apply_marks = |history: &mut History| {
        if *history.source() != marked {
            marked.clone_from(history.source());
            let marks = journal.marks.get(&marked).into_iter().flatten();
            marks.for_each(|mark| history.apply(mark));
        }
    };
    for exchange in &matched[*count..] {
        let halves = exchange.number.map(|it| journal.exchanges[it].halves());
        let (said, replied) = halves.unwrap_or_default();
        let (said, replied) = (
            exchange.message.entries(said),
            exchange.reply.entries(replied),
        );
        for entry in said.iter().chain(replied) {
            history.apply(entry);
            apply_marks(history);
        }
        history.answer_open_calls();
        apply_marks(history);
    }
    *count = matched.len();
    history
}
