//! What a view can ask of its chat, and what happens when views come and go.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use vibing_core::chat::command::Command;
use vibing_core::options::OnQuit;
use vibing_protocol::{ChatRequest, ErrorCode, Snapshot, Update};

use crate::chat::{Chat, project_of};
use crate::file::stamp_of;
use crate::text::{ViewId, drafts};
use crate::{Error, Result, commands, copies, job, store, template, turn};

type Refusal = vibing_protocol::Error;

pub fn not_attached() -> Refusal {
    Refusal::new(
        ErrorCode::NotAttached,
        "The server does not have this chat open. Try again.",
    )
}

fn stale() -> Refusal {
    Refusal::new(
        ErrorCode::Stale,
        "The chat changed in the meantime. Try again.",
    )
}

/// Takes what comes with a view's request. `new_session` is set if the server has named the file.
pub fn receive(
    chat: &mut Chat,
    snapshot: Option<Snapshot>,
    new_session: Option<String>,
) -> Result<(), Refusal> {
    let id = chat.caller.view_id().ok_or_else(not_attached)?;
    let is_attached = chat.text.active() == Some(id);
    let Some(snapshot) = snapshot else {
        return is_attached.then_some(()).ok_or_else(not_attached);
    };
    match snapshot.revision {
        None => attach(chat, id, snapshot, new_session).map_err(Refusal::failed),
        Some(_) if !is_attached => Err(not_attached()),
        Some(revision) => {
            if !chat.text.commit(revision, snapshot.from, &snapshot.text) {
                // So that a slow editor can catch up with a fast reply.
                if let Some(live) = chat.live() {
                    live.hold_drawing();
                }
                return Err(stale());
            }
            chat.file.layout = snapshot.layout;
            if has_newer_file(chat, &snapshot) {
                chat.file.stamp = snapshot.stamp;
            }
            if snapshot.edited_past {
                turn::find_reply(chat);
            }
            Ok(())
        }
    }
}

/// Whether the view has read or written the file since we did.
fn has_newer_file(chat: &Chat, snapshot: &Snapshot) -> bool {
    let stamp = &snapshot.stamp;
    stamp.is_some() && *stamp != chat.file.stamp && *stamp == stamp_of(&chat.file.path)
}

fn attach(
    chat: &mut Chat,
    id: ViewId,
    snapshot: Snapshot,
    new_session: Option<String>,
) -> Result<()> {
    let (outbox, is_first) = (chat.caller.client.outbox.clone(), !chat.is_loaded());
    let is_source = is_first || has_newer_file(chat, &snapshot);
    if snapshot.edited_past
        && !is_source
        && (snapshot.stamp != chat.file.stamp || chat.job.is_some())
    {
        return Err(Error::refused(store::CHANGED));
    }
    if is_source || snapshot.edited_past {
        chat.text.attach_as_source(id, outbox, &snapshot.text);
        (chat.file.stamp, chat.file.layout) = (snapshot.stamp, snapshot.layout);
    } else {
        chat.text
            .attach(id, outbox, &snapshot.text, snapshot.owns_draft);
        chat.text.tell_saved(&chat.file.stamp, false);
    }
    if new_session.is_some() {
        chat.text.tell_active(&Update::Name {
            path: chat.file.path.to_string_lossy().into(),
        });
    }
    if is_first {
        let home = project_of(&chat.file.path).map(PathBuf::from);
        // A new chat works where the editor is, wherever its file goes.
        let is_there = home.as_ref().is_none_or(|_| new_session.is_some());
        chat.folder = home
            .clone()
            .filter(|_| !is_there)
            .unwrap_or(snapshot.folder);
        template::fill_in(chat, new_session);
        if let (None, Ok((file, _))) = (chat.text.typed(), chat.file.read()) {
            chat.text.mark_end(&file);
        }
        if let Some(others) = snapshot.other_drafts
            && let Ok((file, _)) = chat.file.read()
            && file[drafts::start(&file)..].contains_str(&others)
        {
            chat.text.add_to_spare(&others);
        }
        chat.folder = home.unwrap_or(chat.folder.clone());
    } else {
        turn::find_reply(chat);
        // The view must know how to answer before the state says that the chat waits.
        chat.text.tell_active(&Update::ChatApproval {
            approval: chat.approval.clone(),
        });
        chat.text.tell_active(&Update::Info(chat.info.clone()));
    }
    Ok(())
}

/// `text` is that of the call.
pub fn handle(chat: &mut Chat, request: ChatRequest, text: Option<BString>) -> Result<(), Refusal> {
    let outcome = match request {
        ChatRequest::Open {} => store::open(chat),
        ChatRequest::Send { command, skills } => {
            chat.skills = skills;
            match command {
                Some(line) => Command::parse(&line)
                    .ok_or_else(|| Error::refused(format!("`{line}` is not a command.")))
                    .and_then(|command| commands::run(chat, command)),
                None => match turn::send_draft(chat) {
                    Ok(false) => return Err(stale()),
                    sent => sent.map(drop),
                },
            }
        }
        ChatRequest::EndSkill {
            typed,
            contribution,
        } => commands::end_skill(chat, &typed, contribution),
        ChatRequest::DeleteTurn { row } => commands::delete_turn(chat, row),
        ChatRequest::Fork {} => copies::fork(chat),
        ChatRequest::NameFile {} => commands::name_file(chat),
        ChatRequest::Rewind { row } => commands::rewind(chat, row),
        ChatRequest::Cancel {} => {
            job::cancel(chat);
            Ok(())
        }
        ChatRequest::Answer { id, answer } => {
            turn::answer(chat, id, answer);
            Ok(())
        }
        ChatRequest::Write {} => store::complete_write(chat),
        ChatRequest::Draft { revision } => {
            // Without a text, the draft has come in the snapshot.
            if text.is_some_and(|text| !chat.text.set_typed(revision, text.into())) {
                return Err(stale());
            }
            store::autosave(chat).map(|()| store::prepare_send(chat))
        }
        ChatRequest::Close {} => {
            if let Some(id) = chat.caller.view_id() {
                chat.text.detach(id);
            }
            Ok(())
        }
        // The service answers it, since it needs nothing but the ledger.
        ChatRequest::Review(_) => Ok(()),
    };
    outcome.map_err(Refusal::failed)
}

/// A client has ended, with all its views. `on_quit` is its option.
pub fn client_left(chat: &mut Chat, client: u64, on_quit: OnQuit) {
    let (own, others): (Vec<_>, Vec<_>) = chat
        .text
        .views()
        .into_iter()
        .partition(|it| it.client == client);
    let started = chat.job.as_ref().is_some_and(|job| job.client == client);
    let needs_sender = started && chat.live().is_some_and(|live| live.origin.is_unattended());
    if needs_sender {
        job::cancel(chat);
    } else if on_quit == OnQuit::Cancel && others.is_empty() && (started || !own.is_empty()) {
        job::interrupt(chat);
    }
    own.into_iter().for_each(|id| chat.text.detach(id));
}
