//! Going back: `:VibingRewind` for chat and code, and `/retry` for the last reply.

use std::collections::BTreeSet;

use vibing_core::chat::mention::Draft;
use vibing_core::digest::Digest;
use vibing_tools::ledger::{Ledger, Outcome};

use crate::chat::Chat;
use crate::identity::Records;
use crate::{Error, Result, job, message, replay, store, turn};

const MOST_NAMES: usize = 20;
const GO_ON: &str = "Go on from where you stopped.";

/// Takes back the changes of the turn at `row` and of all later ones, then the text.
pub fn rewind(chat: &mut Chat, row: usize) -> Result<()> {
    chat.require_idle()?;
    let workspace = chat.workspace()?;
    let document = chat.text.document();
    let message = document.exchange_at(row).and_then(|it| it.message);
    let message =
        message.ok_or_else(|| Error::refused("Put the cursor on the turn to go back to."))?;
    let digest = Digest::of(message.body);
    let index = document
        .exchanges()
        .iter()
        .take_while(|it| it.rows().start < message.row)
        .count();

    let Records {
        conversation,
        journal,
    } = store::claim(chat)?;
    let mut journal = journal.lock();
    replay::match_up(
        chat.text.bytes(),
        &chat.text.document().exchanges(),
        &mut journal,
    );
    let turns: Vec<_> = journal
        .replayed
        .matched
        .iter()
        .map(|it| it.number.map(|number| &journal.exchanges[number].sent.turn))
        .collect();
    let (kept, removed) = turns.split_at(index.min(turns.len()));
    if removed
        .first()
        .is_some_and(|first| first.is_some() && kept.last() == Some(first))
    {
        return Err(Error::refused(
            "This message steered a running turn. Rewind from the message that began it.",
        ));
    }
    // Turns whose text the user has deleted lie between or after those that the chat still shows.
    let numbers = || journal.replayed.matched.iter().map(|it| it.number);
    let first = numbers().skip(index).flatten().next();
    let later = first.map_or(&[][..], |first| &journal.exchanges[first..]);
    let later = later.iter().map(|it| &it.sent.turn);
    let turns: Vec<_> = later
        .filter(|it| !kept.contains(&Some(it)))
        .cloned()
        .collect();
    let unrecorded = unrecorded_files(chat, index, removed, &conversation.ledger);
    // A cancel must not leave it half done.
    let work = |_| async move { conversation.ledger.rewind(&workspace, &turns).await };
    job::start(chat, None, work, move |chat, outcome| {
        let outcome = outcome?.map_err(Error::refused)?;
        let document = chat.text.document();
        let message = document.exchanges().get(index).and_then(|it| it.message);
        let edits = message
            .filter(|it| Digest::of(it.body) == digest)
            .map(|it| message::reopen(&document, it));
        chat.text.edit(edits.unwrap_or_default());
        store::save(chat)?;
        chat.note(&rewound(&outcome, &unrecorded));
        Ok(())
    });
    Ok(())
}

/// After a reply that did work, the model goes on, since work must not be done twice. Any other
/// reply is replaced.
pub fn retry(chat: &mut Chat) -> Result<()> {
    chat.require_idle()?;
    // Whatever would stop the send does so before the reply is removed.
    chat.settings()?;
    store::claim(chat)?;
    if !chat.text.draft().message.is_empty() {
        return Err(Error::refused(
            "The draft holds another message. Send or remove that first.",
        ));
    }
    let document = chat.text.document();
    let last = document
        .exchanges()
        .last()
        .copied()
        .ok_or_else(|| Error::refused("There is nothing to retry yet."))?;
    let only_looks = |name: &str| ["Read", "Glob", "Grep"].contains(&name);
    let worked = last
        .reply
        .is_some_and(|reply| reply.tool_lines().iter().any(|it| !only_looks(&it.name)));
    match last.message.filter(|_| !worked) {
        Some(message) => chat.text.edit(message::reopen(&document, message)),
        None => chat.text.set_draft(&Draft {
            message: GO_ON.into(),
            ..chat.text.draft()
        }),
    }
    turn::start(chat, None).map(drop)
}

/// The files that the exchanges from `index` on say they changed, and that this chat's ledger does
/// not know of. `turns` has the id of each exchange's turn.
fn unrecorded_files(
    chat: &Chat,
    index: usize,
    turns: &[Option<&String>],
    ledger: &Ledger,
) -> BTreeSet<String> {
    let document = chat.text.document();
    let exchanges = document.exchanges().into_iter().skip(index).zip(turns);
    let unknown =
        exchanges.filter(|(_, turn)| turn.is_none_or(|it| ledger.changed_in(it).is_empty()));
    let replies = unknown.filter_map(|(exchange, _)| exchange.reply);
    replies.flat_map(|it| it.modified_files()).collect()
}

fn rewound(outcome: &Outcome, unrecorded: &BTreeSet<String>) -> String {
    let mut lines =
        vec!["Rewound. `u` brings the text back, and :VibingReject! the changes.".to_owned()];
    if !outcome.restored.is_empty() {
        lines.push(format!("Restored: {}", some_of(&outcome.restored)));
    }
    if !outcome.conflicts.is_empty() {
        lines.push(format!(
            "In conflict with later edits, and left alone (see gp): {}",
            some_of(&outcome.conflicts)
        ));
    }
    for (name, reason) in outcome.failures.iter().take(MOST_NAMES) {
        lines.push(format!("Cannot restore {name}: {reason}"));
    }
    for (name, reason) in outcome.kept.iter().take(MOST_NAMES) {
        lines.push(format!("Kept {name}: {reason}"));
    }
    if !unrecorded.is_empty() {
        lines.push(format!(
            "Not restored: {}. This chat has no record of those changes. If it is a fork or a copy, rewind the original.",
            some_of(&Vec::from_iter(unrecorded.iter().cloned()))
        ));
    }
    lines.join("\n")
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
