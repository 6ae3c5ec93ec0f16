//! A chat as a whole: saving it, emptying it, deleting it or a turn of it, and its working folder.

use vibing_agent::engine::Settings;
use vibing_core::chat::LineEdit;
use vibing_core::chat::frontmatter::Value;
use vibing_protocol::Update;

use super::confirm;
use crate::chat::Chat;
use crate::{Error, Result, identity, store, trash};

pub fn save(chat: &mut Chat, argument: &str) -> Result<()> {
    if !argument.is_empty() {
        return Err(Error::refused(
            "/save takes no name. `:VibingChat save PATH` writes a copy.",
        ));
    }
    store::claim(chat)?;
    store::save(chat)?;
    let name = chat.workspace()?.name(chat.file.path.as_path());
    chat.note(&format!("Saved {name}."));
    Ok(())
}

pub fn reset(chat: &mut Chat) -> Result<()> {
    chat.require_idle()?;
    let document = chat.text.document();
    let (Some(first), Some(last)) = (document.past().first(), document.past().last()) else {
        return Err(Error::refused("This chat has no messages yet."));
    };
    remove(chat, first.row..last.end_row, "all messages")
}

pub fn delete_turn(chat: &mut Chat, row: usize) -> Result<()> {
    chat.require_idle()?;
    let document = chat.text.document();
    let rows = document.exchange_at(row).map(|it| it.rows());
    let rows = rows.filter(|it| it.contains(&row));
    let rows = rows.ok_or_else(|| Error::refused("Put the cursor on the turn to delete."))?;
    remove(chat, rows, "the turn")
}

fn remove(chat: &mut Chat, rows: std::ops::Range<usize>, what: &str) -> Result<()> {
    chat.text.edit([LineEdit::delete(rows)]);
    if chat.text.typed().is_none() {
        chat.text.set_draft(&Default::default());
    }
    confirm(
        chat,
        &format!("Removed {what}, but no changes to files. `u` undoes this."),
    )
}

/// The trash gets the text, with whatever is unsaved. Broken frontmatter is no obstacle.
pub fn delete(chat: &mut Chat) -> Result<()> {
    chat.require_idle()?;
    let conversation = match identity::known(chat) {
        Ok(Some(_)) => Some(store::claim(chat)?.conversation.id),
        _ => store::catch_up(chat).map(|()| None)?,
    };
    let (state, path) = (&chat.caller.app.places.state, chat.file.path.as_path());
    let (past, drafts) = chat.text.for_file();
    trash::put(
        state,
        path,
        &[past, &drafts].concat(),
        &chat.folder,
        conversation,
    )?;
    chat.text.tell_all(&Update::Deleted {
        days: trash::KEPT_DAYS,
    });
    // Nothing may write the file again.
    chat.text
        .views()
        .into_iter()
        .for_each(|id| chat.text.detach(id));
    chat.text.take_needs_save();
    Ok(())
}

/// Typing a folder outside the project is what makes it trusted.
pub fn set_folder(chat: &mut Chat, name: &str) -> Result<()> {
    let current = chat.settings()?.folder;
    if name.is_empty() {
        chat.note(&format!("The working folder is {}.", current.display()));
        return Ok(());
    }
    chat.require_idle()?;
    let folder = chat
        .caller
        .app
        .places
        .expand(name.trim_matches('"'), &current);
    let folder = folder.canonicalize().ok().filter(|it| it.is_dir());
    let folder = folder.ok_or_else(|| Error::refused(format!("There is no folder {name}.")))?;
    let root = Settings::configured(&chat.caller.app, &chat.folder).root;
    if !folder.starts_with(&root) {
        let (subject, digest) = Settings::folder_trust(&folder);
        let trusted = chat.caller.app.grants(&root).trust(&subject, digest);
        trusted.map_err(Error::refused)?;
    }
    let written = Settings::working_dir(&root, &folder);
    chat.text.set("working_dir", Value::Text(&written))?;
    confirm(
        chat,
        &format!("The working folder is now {}.", folder.display()),
    )
}
