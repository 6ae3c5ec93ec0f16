//! Sending a message: the draft, or one that comes from outside the chat.

use std::sync::Arc;

use vibing_agent::engine;
use vibing_core::chat::command::{self, Command};
use vibing_core::chat::frontmatter::Value;
use vibing_core::chat::mention::Draft;
use vibing_core::options::Mode;
use vibing_protocol::{Attendance, Update};
use vibing_tools::git;

use super::{Live, Origin, run};
use crate::chat::Chat;
use crate::commands::{self, AutoTitle};
use crate::journal::Record;
use crate::message::{Outgoing, ROWS_FROM_REPLY};
use crate::{Error, Result, job, replay, store};

/// A message that was not typed in the chat.
pub struct Remote {
    pub text: String,
    pub read_only: bool,
    pub attendance: Attendance,
}

/// What the send key does: run a command, answer or steer the running turn, or start one. Returns
/// false if a turn is just ending, and the draft must be sent again.
pub fn send_draft(chat: &mut Chat) -> Result<bool> {
    let Some(typed) = chat.text.typed() else {
        chat.text.frontmatter()?;
        if chat.text.make_draft() {
            return send_draft(chat);
        }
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
        if chat.job.is_none() {
            chat.note("Type a message under `## User`, then send it.");
        }
    } else if command::is_stale_approval(&draft.message) {
        return Err(Error::refused(
            "This request for approval is an old one, and can no longer be answered. Replace it with a message.",
        ));
    } else if let Some(command) = Command::parse(first_line).filter(|it| it.local().is_some()) {
        chat.text.set_draft(&Draft {
            message: rest.trim_start_matches('\n').into(),
            ..draft.clone()
        });
        commands::run(chat, command).inspect_err(|_| chat.text.set_draft(&draft))?;
    } else if commands::call_skill(chat, &draft.message) {
        // The message stays in the draft until the skill has succeeded.
    } else if chat.job.is_some() {
        let live = chat
            .live()
            .ok_or_else(|| Error::refused("This chat is busy. Send again in a moment."))?;
        if !live.answer_question(&typed) && !live.steer(typed) {
            return Ok(false);
        }
        chat.text.set_draft(&Draft::default());
    } else {
        start(chat, None)?;
    }
    Ok(true)
}

/// Starts a turn for the message, or answers the question that the running turn has. The drafts are
/// left alone.
pub fn send_remote(chat: &mut Chat, remote: Remote) -> Result<Arc<Live>> {
    let lines = remote
        .text
        .trim_start_matches('\u{feff}')
        .trim_end()
        .lines();
    let lines: Vec<_> = lines.skip_while(|line| line.trim().is_empty()).collect();
    let text = lines.join("\n");
    let message = Draft::parse(&text).message;
    let command = message.lines().next().and_then(Command::parse);
    let may_answer = !remote.read_only && !chat.caller.client.is_command();
    let refusal = if message.is_empty() {
        "the message is empty"
    } else if let Some(live) = chat
        .live()
        .filter(|it| may_answer && it.answer_question(&text))
    {
        return Ok(live.clone());
    } else if chat.job.is_some() {
        "the chat is busy; send again when it is idle"
    } else if command.is_some_and(|it| it.local().is_some()) {
        "a slash command has to be typed in the chat"
    } else {
        if chat.text.typed().is_none() {
            chat.text.set_draft(&Draft::default());
        }
        return start(chat, Some(Remote { text, ..remote }));
    };
    Err(Error::refused(format!("Not sent: {refusal}.")))
}

/// Starts a turn for `remote`, or else for the draft. The chat must be idle.
pub fn start(chat: &mut Chat, remote: Option<Remote>) -> Result<Arc<Live>> {
    chat.settings()?;
    let records = store::claim(chat)?;
    let mut settings = chat.settings()?;
    if let Some(branch) = git::branch(&settings.folder)
        && chat.text.frontmatter()?.branch.as_ref() != Some(&branch)
    {
        chat.text.set("branch", Value::Text(&branch))?;
    }
    if remote.as_ref().is_some_and(|it| it.read_only) {
        settings.mode = Mode::Explore;
    }
    let origin = remote
        .as_ref()
        .map_or(Origin::Draft, |it| Origin::Remote(it.attendance));
    let document = chat.text.document();
    let draft = document
        .draft()
        .filter(|it| remote.is_some() || !it.text().is_empty());
    // Recovery may have found that the draft was a message which had been sent already.
    let draft = draft
        .ok_or_else(|| Error::refused("This message had been sent already. Its reply is above."))?;
    let message = Outgoing::now(
        &chat.caller.app,
        remote.map_or_else(|| draft.text(), |it| it.text),
    );
    let edits = match origin {
        Origin::Draft => message.stamp(draft),
        Origin::Remote(_) => message.insert(draft.row),
    };
    let mut journal = records.journal.lock();
    replay::match_up(chat.text.bytes(), &document.exchanges(), &mut journal);
    if journal.replayed.matched.is_empty() && chat.auto_title == AutoTitle::NotDue {
        chat.auto_title = AutoTitle::Due;
    }
    let after = journal.replayed.last_number();
    let unheard = replay::unheard_rejects(&journal, after);
    let sent = message.record(&engine::new_id(), after, chat.file.path.clone());
    journal.append(Record::Sent(sent.clone()));
    drop(journal);
    chat.text.edit(edits);
    let row = chat.text.past_rows() - ROWS_FROM_REPLY;
    chat.text.tell_all(&Update::ReplyAt { row });

    let live = Live::new(chat, origin, records, sent, row);
    let (running, ending, at_end) = (live.clone(), live.clone(), settings.clone());
    job::start(
        chat,
        Some(live.clone()),
        |cancel| run::run(running, settings, unheard, cancel),
        move |chat, outcome| {
            run::end(
                chat,
                &ending,
                &at_end,
                outcome.unwrap_or_else(|it| Some(Err(it))),
            )
        },
    );
    // The turn is under way, so the disk does not delay it. A failure is reported at its end.
    if let Err(error) = store::save(chat) {
        tracing::warn!(%error, "cannot save at a send");
    }
    Ok(live)
}
