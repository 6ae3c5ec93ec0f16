//! A chat's turn: starting it, showing it as it runs, answering it, and ending it.

mod followers;
mod live;
mod prompts;
mod run;
mod send;

use vibing_core::digest::Digest;
use vibing_protocol::{Attendance, State, Update};
use vibing_tools::user::Answer;

pub use live::Live;
pub use send::{Remote, send_draft, send_remote, start};

use crate::chat::Chat;
use crate::{job, replay};
use live::Frame;

/// Where a turn's message came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Draft,
    Remote(Attendance),
}

impl Origin {
    pub fn is_unattended(self) -> bool {
        self == Self::Remote(Attendance::Unattended)
    }
}

/// Applies what the turn has drawn to the chat's text, and so to its views.
fn show(chat: &mut Chat, live: &Live, frame: Frame) {
    if let Some(redraw) = frame.redraw.filter(|_| live.reply_row.lock().is_some()) {
        chat.text.draw(&redraw);
    }
    // A view must know how to answer before the state says that the chat waits.
    if chat.approval != frame.approval {
        chat.approval = frame.approval.clone();
        chat.text.tell_all(&Update::ChatApproval {
            approval: frame.approval,
        });
    }
    let starts_waiting = frame.is_waiting && chat.info.state != State::Waiting;
    if starts_waiting && chat.approval.is_none() {
        chat.text.tell_all(&Update::Question {});
    }
    if starts_waiting {
        alert_if_closed(chat, live, "is waiting for you. See :VibingSessions");
    }
    if frame.has_edited {
        chat.text.tell_all(&Update::Edited {});
    }
    chat.update_info(|info| {
        info.state = if frame.is_waiting {
            State::Waiting
        } else {
            State::Running
        };
        info.mode = frame.mode.or(info.mode);
        info.set_usage(&frame.usage);
    });
}

/// A view tells the user by itself. With none, the Neovim that sent the message does.
fn alert_if_closed(chat: &Chat, live: &Live, news: &str) {
    if chat.text.views().is_empty() && live.origin == Origin::Draft {
        let text = format!("A chat that you closed {news}");
        live.caller.client.outbox.send(&Update::Alert { text });
    }
}

/// Tells the views where the running reply is, after the user has changed the past. If they have
/// deleted the reply or undone the send, the turn is stopped.
pub fn find_reply(chat: &mut Chat) {
    let Some(live) = chat.live().cloned() else {
        return;
    };
    let (document, mut row) = (chat.text.document(), live.reply_row.lock());
    let Some(old_row) = *row else { return };
    let mut replies = document.exchanges().into_iter().filter_map(|exchange| {
        let (message, reply) = exchange.message.zip(exchange.reply)?;
        let is_same = reply.row == old_row || Digest::of(message.spoken()) == live.sent.digest;
        (is_same && replay::time_of(message)? == live.sent.time).then_some(reply.row)
    });
    *row = replies.next_back();
    match *row {
        Some(row) => chat.text.tell_all(&Update::ReplyAt { row }),
        None => {
            job::cancel(chat);
            chat.note("The reply was removed, so the turn was stopped.");
        }
    }
}

/// Answers the approval `id` as it stands in the chat. Returns whether it was still waiting.
pub fn answer(chat: &Chat, id: u64, answer: Answer) -> bool {
    let standing = chat.text.document().past().last().map(|reply| reply.text());
    let live = chat.live().zip(standing);
    live.is_some_and(|(live, standing)| live.answer(id, answer, &standing))
}
