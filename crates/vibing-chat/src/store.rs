//! Loading and saving a chat, under the lock that it shares with other servers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use vibing_agent::unversioned;
use vibing_core::chat::{Document, LineEdit, Section};
use vibing_protocol::Update;
use vibing_tools::ledger::Ledger;

use crate::chat::{Chat, project_of};
use crate::file::stamp_of;
use crate::identity::{self, Records};
use crate::journal::Record;
use crate::text::drafts;
use crate::{Error, Result, recover, replay};

pub const CHANGED: &str =
    "The file has changed since it was read. :w! keeps this buffer, and :e! reads the file.";

/// Reads the file, for a chat that no view has brought.
pub fn load(chat: &mut Chat) -> Result<()> {
    if chat.is_loaded() {
        return Ok(());
    }
    chat.file.stamp = stamp_of(&chat.file.path);
    let (text, layout) = chat.file.read()?;
    chat.text.load(text);
    chat.file.layout = layout;
    chat.folder = project_of(&chat.file.path).map_or(chat.caller.app.root.clone(), PathBuf::from);
    Ok(())
}

/// Restores what a crash kept from the file, and prepares for a send.
pub fn open(chat: &mut Chat) -> Result<()> {
    chat.caller.app.servers.warm(chat.settings()?.mcp_folder());
    let stored = identity::known(chat)?.filter(|it| it.journal.lock().exists());
    if let Some(Records { journal, .. }) = stored.filter(|_| chat.job.is_none())
        && journal.lock().lock()?
    {
        claim(chat)?;
        prepare_send(chat);
    }
    Ok(())
}

/// Does as much of the next send's work as can be done ahead.
pub fn prepare_send(chat: &Chat) {
    if let (Some(records), None) = (&chat.records, &chat.job) {
        replay::prepare(chat.text.bytes(), &mut records.journal.lock());
    }
}

/// Takes the chat's lock, and takes in what other programs and crashes have left. The lock is held
/// until the chat is idle again.
pub fn claim(chat: &mut Chat) -> Result<Records> {
    follow_rename(chat);
    catch_up(chat)?;
    let records = identity::ensure(chat)?;
    let mut journal = records.journal.lock();
    if !journal.lock()? {
        return Err(Error::refused(
            "This chat is running in another version of vibing, or on another machine. Send again when it has finished there.",
        ));
    }
    records
        .conversation
        .reads
        .restore(std::mem::take(&mut journal.reads));
    let has_recovered = chat.job.is_none() && recover::recover(chat, &mut journal);
    drop(journal);
    if has_recovered {
        // If this fails, so does the next save, which reports it.
        save(chat).ok();
        records.journal.lock().append(Record::Returned);
        save_turns(chat)?;
    }
    Ok(records)
}

/// Saves, and notes in the journal that the file now has everything.
pub fn save_turns(chat: &mut Chat) -> Result<()> {
    let saved = save(chat);
    if let Some(Records { journal, .. }) = &chat.records {
        match saved {
            Ok(()) => journal.lock().append(Record::Filed),
            Err(_) => journal.lock().forget_unsaved(),
        }
    }
    saved
}

/// A chat whose frontmatter is broken is left for the user to fix and write.
pub fn save(chat: &mut Chat) -> Result<()> {
    chat.text.take_needs_save();
    chat.text.frontmatter()?;
    write(chat)
}

/// A view has written the file, which therefore lacks the drafts of the others.
pub fn complete_write(chat: &mut Chat) -> Result<()> {
    let (past, drafts) = chat.text.for_file();
    if chat.text.bytes()[past.len()..] != drafts {
        return write(chat);
    }
    chat.text.take_needs_save();
    chat.text.tell_saved(&chat.file.stamp, false);
    Ok(())
}

/// The chat's file has been moved to `path`.
pub fn follow_move(chat: &mut Chat, path: &Path) {
    chat.handle.set_path(path);
    chat.file.path = path.into();
    if let Some(id) = identity::id_in_file(path) {
        identity::set_owner(&chat.caller.app.places.state, &id, path);
    }
    chat.text.tell_all(&Update::Name {
        path: path.to_string_lossy().into(),
    });
}

/// If the chat's file has gone, looks for it under another name in the same folder.
fn follow_rename(chat: &mut Chat) -> Option<()> {
    let folder = chat
        .file
        .path
        .parent()
        .filter(|_| chat.file.exists() && !chat.file.path.exists())?;
    let id = identity::own_id(chat).ok()??;
    let files = folder.read_dir().ok()?.flatten().map(|it| it.path());
    // A rename keeps the stamp, and a copy does not.
    let mut same = files.filter(|it| stamp_of(it) == chat.file.stamp);
    let path = same.find(|it| identity::id_in_file(it).as_ref() == Some(&id))?;
    follow_move(chat, &path);
    Some(())
}

fn write(chat: &mut Chat) -> Result<()> {
    follow_rename(chat);
    prepare_folder(chat)?;
    loop {
        catch_up(chat)?;
        let (past, draft) = chat.text.for_file();
        if chat
            .file
            .write(&[past, &draft].concat(), chat.file.stamp.as_deref())?
        {
            break;
        }
    }
    chat.text.take_needs_save();
    chat.file.stamp = stamp_of(&chat.file.path);
    chat.text.tell_saved(&chat.file.stamp, true);
    Ok(())
}

/// Saves the chat. If the file is someone else's now, only the drafts are added to their version.
pub fn autosave(chat: &mut Chat) -> Result<()> {
    let is_sound = chat.text.frontmatter().is_ok();
    let stored = chat.records.clone().filter(|it| it.journal.lock().exists());
    let is_ours = stored.map_or(Ok(true), |it| it.journal.lock().lock())?;
    if !chat.file.path.exists() || is_ours && is_sound && catch_up(chat).is_ok() {
        return save(chat);
    }
    chat.text.take_needs_save();
    let (was_behind, stamp) = (chat.file.is_behind(), stamp_of(&chat.file.path));
    let ((text, _), (_, draft)) = (chat.file.read()?, chat.text.for_file());
    let (past, theirs) = text.split_at(drafts::start(&text));
    let kept = drafts::without(
        if was_behind { theirs } else { &[] },
        &chat.file.added_draft,
    );
    let joined = drafts::join([&kept[..], &draft]);
    if drafts::body(&joined) != drafts::body(theirs)
        && chat
            .file
            .write(&[past, &joined].concat(), stamp.as_deref())?
    {
        chat.file.added_draft = draft;
        if !was_behind {
            chat.file.stamp = stamp_of(&chat.file.path);
            chat.text.tell_saved(&chat.file.stamp, false);
        }
    }
    Ok(())
}

pub fn prepare_folder(chat: &Chat) -> Result<()> {
    let path = &chat.file.path;
    unversioned::prepare_for_chat(path, &chat.caller.app, &chat.folder)
        .map_err(Error::file("save", path))
}

/// Takes in the turns that someone else has added to the file, and keeps both drafts. Fails if the
/// two have gone different ways.
pub fn catch_up(chat: &mut Chat) -> Result<()> {
    if !chat.file.is_behind() {
        return Ok(());
    }
    let stamp = stamp_of(&chat.file.path);
    let (mut disk, _) = chat.file.read()?;
    let their_draft = disk.split_off(drafts::start(&disk));
    let their_draft = drafts::without(&their_draft, &chat.file.added_draft);
    let their_draft = Document::parse(&their_draft).draft().map(Section::text);
    let (theirs, ours) = (Document::parse(&disk), chat.text.document());
    let (past, our_drafts) = chat.text.for_file();
    let said = |sections: &[Section]| sections.iter().map(Section::spoken).collect::<String>();
    let (their_past, our_past) = (said(&theirs.sections), said(ours.past()));
    // It may be an earlier state of a draft of ours, or of a message that we have sent since.
    let since = &ours.sections[theirs.sections.len().min(ours.past().len())..];
    let is_new = |text: &String| {
        !our_drafts.contains_str(text) && !since.iter().any(|it| it.text().contains(text))
    };
    let their_draft = their_draft.filter(is_new);
    if their_past.starts_with(&our_past) {
        let edits = LineEdit::between(past, &disk);
        chat.text.edit(edits);
    } else if !our_past.starts_with(&their_past) {
        return Err(Error::refused(CHANGED));
    }
    if let Some(text) = their_draft {
        chat.text.add_to_draft(&text);
    }
    (chat.file.stamp, chat.file.added_draft) = (stamp, Vec::new());
    chat.text.tell_saved(&chat.file.stamp, false);
    Ok(())
}

/// Frees what the disk has too, unless there is a job. It is read again when it is needed, which is
/// at the latest when the next draft is saved.
pub fn release(chat: &mut Chat) {
    chat.text.shrink();
    if let (
        Some(Records {
            conversation,
            journal,
        }),
        None,
    ) = (&mut chat.records, &chat.job)
    {
        journal.lock().release();
        // A preview may be at work on it.
        if let Some(ledger) = Arc::get_mut(&mut conversation.ledger) {
            *ledger = Ledger::open(&chat.caller.app.places.state, &conversation.id);
        }
    }
}
