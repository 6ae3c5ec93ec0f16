//! The life of a chat's turn, from the sent message to the saved file.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use vibing_agent::engine::{Host, Settings};
use vibing_agent::{context, places, tools};
use vibing_core::chat::LineEdit;
use vibing_core::chat::frontmatter::Value;
use vibing_core::chat::mention::Draft;
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_core::options::Mode;
use vibing_protocol::{Attendance, TurnResult, Update};

use super::{Live, Origin};
use crate::chat::Chat;
use crate::journal::Record;
use crate::reply::{CANCELLED, Ending, INTERRUPTED};
use crate::{Result, commands, message, replay, store};

/// Runs the turn. `unheard` is what an earlier message was to tell the model. A cancel gives `None`.
pub async fn run(
    live: Arc<Live>,
    settings: Settings,
    unheard: Vec<Entry>,
    cancel: CancellationToken,
) -> Option<Result<()>> {
    let work = async {
        tokio::select! {
            outcome = converse(&live, settings, unheard) => outcome,
            never = live.keep_drawing() => match never {},
        }
    };
    let outcome = live.records.conversation.supervise(&cancel, work).await;
    live.inner.lock().closing = true;
    outcome
}

async fn converse(live: &Arc<Live>, settings: Settings, unheard: Vec<Entry>) -> Result<()> {
    let (app, records) = (&live.caller.app, &live.records);
    let turn = tools::open_turn(
        app,
        &records.conversation,
        live.sent.turn.clone(),
        settings,
        live.clone(),
    )
    .await?;
    live.begin(&turn);
    let mut history = replay::history(&turn, &mut records.journal.lock());
    if history.messages().is_empty() && !turn.situation.instruction_files.is_empty() {
        let names = places::names(&turn.context.workspace, &turn.situation.instruction_files);
        live.event(Event::Note(format!("Attached {}", names.join(", "))));
    }
    context::look_around(&turn).await;
    let draft = Draft::parse(&live.sent.text);
    let mut said = context::compose(&turn, &draft).await?;
    for entry in unheard
        .into_iter()
        .chain(context::named_code(&turn, &draft.message).await)
    {
        turn.record(&mut history, entry);
    }
    let close_unless_queued = || {
        let mut inner = live.inner.lock();
        inner.closing = inner.queued.is_empty();
        inner.closing
    };
    loop {
        turn.run(&mut history, [said]).await?;
        // A message that came during the last step goes on with the turn.
        said = loop {
            match live.steering(&turn).await {
                Some(entry) => break entry,
                None if close_unless_queued() => return Ok(()),
                None => {}
            }
        };
    }
}

/// Ends the reply, saves the chat, and tells those who follow the turn.
pub fn end(
    chat: &mut Chat,
    live: &Live,
    settings: &Settings,
    outcome: Option<Result<()>>,
) -> Result<()> {
    let mut inner = live.inner.lock();
    inner.closing = true;
    // The turn holds this host, so the cycle has to be broken.
    let mode = inner.turn.take().map(|turn| turn.situation.mode());
    let returned = [
        std::mem::take(&mut inner.returned),
        std::mem::take(&mut inner.answers),
        inner.queued.drain(..).collect(),
    ]
    .concat();
    let (mut followers, ends_plan) = (
        std::mem::take(&mut inner.followers),
        inner.plan_approved && mode == Some(Mode::Code),
    );
    let error = outcome
        .as_ref()
        .and_then(|it| it.as_ref().err())
        .map(ToString::to_string);
    // With nobody there to see why a message came back, the error stays in the chat under it.
    let sender_is_there = match live.origin {
        Origin::Draft => chat.text.active().is_some(),
        Origin::Remote(attendance) => {
            attendance != Attendance::Detached && !live.caller.client.gone.is_cancelled()
        }
    };
    let is_withdrawn = error.is_some() && !inner.stands && sender_is_there;
    let conversation = &live.records.conversation;
    let changed = conversation.ledger.changed_in(&live.sent.turn);
    let workspace = live.caller.app.workspace(&settings.folder);
    let files = places::names(
        &workspace,
        &conversation.ledger.notable_in(&live.sent.turn, &workspace),
    );
    let frame = if is_withdrawn {
        inner.reply.transcript.stop();
        live.store(&mut inner, Some(Record::Withdrawn));
        live.frame(&mut inner)
    } else {
        let partial = inner.reply.transcript.spoken_since(inner.recorded);
        inner.reply.transcript.stop();
        for warning in conversation
            .ledger
            .take_warnings()
            .into_iter()
            .map(Event::Note)
        {
            inner.reply.transcript.apply(&warning);
            followers.hear(&warning);
        }
        if !partial.is_empty() {
            live.store(
                &mut inner,
                Some(Record::Entry(Entry::visible_reply(partial))),
            );
        }
        let total = live.store(
            &mut inner,
            Some(Record::Reads(conversation.reads.take_new())),
        );
        let ending = match (&outcome, &error) {
            (_, Some(error)) => Ending::Failed(error),
            (None, _) => Ending::Stopped(if inner.interrupted {
                INTERRUPTED
            } else {
                CANCELLED
            }),
            _ => Ending::Done,
        };
        inner.reply.close(ending, &files, &total);
        live.end_reply(&mut inner)
    };
    let usage = inner.reply.usage;
    drop(inner);
    super::show(chat, live, frame);

    if is_withdrawn {
        withdraw(chat, live);
    } else if ends_plan && chat.settings().is_ok_and(|it| it.mode == Mode::Plan) {
        chat.text.set("mode", Value::Text("code"))?;
    }
    if !changed.is_empty() {
        let files = changed
            .iter()
            .map(|it| it.to_string_lossy().into())
            .collect();
        chat.text.tell_all(&Update::Changed { files });
    }
    if !returned.is_empty() {
        chat.text.add_to_draft(&returned.join("\n\n"));
        live.records.journal.lock().append(Record::Returned);
    }
    if matches!(outcome, Some(Ok(()))) {
        commands::title_if_due(chat);
    }
    let saved = store::save_turns(chat);
    if let Some(outcome) = &outcome {
        let news = if outcome.is_ok() {
            "has finished"
        } else {
            "has failed"
        };
        chat.text.tell_all(&Update::Ended {
            has_failed: outcome.is_err(),
        });
        super::alert_if_closed(chat, live, &format!("{news}. See :VibingChats"));
    }
    let is_empty = chat.text.document().past().is_empty();
    if is_withdrawn && live.origin.is_unattended() && is_empty {
        // Nothing came of `vibing ask`, so it leaves no empty chat behind.
        std::fs::remove_file(&chat.file.path).ok();
    }
    let cancelled = outcome.is_none().then(|| "The turn was cancelled.".into());
    followers.end(&TurnResult {
        id: live.short_id().into(),
        path: if chat.file.path.exists() {
            chat.file.path.to_string_lossy().into()
        } else {
            String::new()
        },
        error: error
            .or(cancelled)
            .or(saved.as_ref().err().map(ToString::to_string)),
        files,
        usage,
    });
    match outcome {
        Some(Err(error)) if is_withdrawn => Err(error),
        _ => saved,
    }
}

/// Removes a message of which nothing came. If it was typed in the draft, it becomes the draft again.
fn withdraw(chat: &mut Chat, live: &Live) {
    let document = chat.text.document();
    let last = document.exchanges().last().and_then(|it| it.message);
    if let Some(section) = last.filter(|it| replay::time_of(it).as_ref() == Some(&live.sent.time)) {
        let edits = match live.origin {
            Origin::Draft => message::reopen(&document, section),
            Origin::Remote(_) => [LineEdit::delete(section.row..chat.text.past_rows())].into(),
        };
        chat.text.edit(edits);
    }
}
