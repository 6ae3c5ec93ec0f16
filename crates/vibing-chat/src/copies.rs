//! New chats made of existing ones. Each has a session id of its own, and so no grants.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vibing_agent::{engine, places, unversioned};
use vibing_core::chat::Document;
use vibing_core::chat::frontmatter::{self, BOM, Frontmatter, Value};
use vibing_protocol::{ChatId, Update};

use crate::chat::Chat;
use crate::identity::{self, Records};
use crate::journal::Journal;
use crate::{App, Error, Result, store, template};

/// The copy of the journal gives the fork the exact history, and with it the prompt cache.
pub fn fork(chat: &mut Chat) -> Result<()> {
    chat.require_idle()?;
    let Records {
        conversation,
        journal,
    } = store::claim(chat)?;
    let (session, origin) = (engine::new_id(), chat.file.path.as_path());
    let title = chat.text.frontmatter()?.title;
    let title = title.map(|it| format!("{} (fork)", it.trim_end_matches(" (fork)")));
    let name = origin.file_name().unwrap_or_default().to_string_lossy();
    let text = with_keys(
        chat.text.bytes().to_vec(),
        &[
            ("session_id", Value::Text(&session)),
            ("forked_from", Value::Text(&name)),
            ("title", Value::optional(title.as_deref())),
            ("pinned", Value::Unset),
        ],
    )?;
    let stem = origin.file_stem().unwrap_or_default().to_string_lossy();
    let stem = format!("{}-fork", stem.split("-fork").next().unwrap_or_default());
    let path = free_path(
        &origin.with_file_name(name_like(origin, &stem)),
        "".as_ref(),
    );
    let id = ChatId::of(&session);
    journal.lock().copy_to(&id)?;
    identity::set_owner(&chat.caller.app.places.state, &id, &path);
    let grants = chat.caller.app.grants(&chat.settings()?.root);
    if let Some(provider) = grants.provider(&conversation.id) {
        let copied = grants.set_provider(id.as_str(), &provider);
        copied.map_err(Error::refused)?;
    }
    store::prepare_folder(chat)?;
    places::replace_file(&path, &text).map_err(Error::file("write", &path))?;
    chat.text.tell_active(&Update::Forked {
        path: path.to_string_lossy().into(),
    });
    Ok(())
}

/// Puts a new id in the `text` of a copy that goes to `path`, and copies the original's journal. Text
/// whose frontmatter has no id, or cannot be read, is returned as it is.
pub fn with_new_id(app: &App, text: Vec<u8>, path: &Path) -> Result<Vec<u8>> {
    let Some(original) = Frontmatter::parse(&text).unwrap_or_default().session_id else {
        return Ok(text);
    };
    let (state, session) = (&app.places.state, engine::new_id());
    Journal::at(state, ChatId::of(&original).as_str()).copy_to(&ChatId::of(&session))?;
    identity::set_owner(state, &ChatId::of(&session), path);
    with_keys(text, &[("session_id", Value::Text(&session))])
}

/// Saves a chat from elsewhere among the new chats of `root`. It keeps no tie to anything here.
pub fn import(app: &App, root: &Path, text: &[u8]) -> Result<PathBuf> {
    let mut text = text.strip_prefix(BOM).unwrap_or(text).replace("\r\n", "\n");
    let document = Document::parse(&text);
    if document.sections.is_empty() {
        return Err(Error::refused(
            "This is not a chat: it has no `## User` line.",
        ));
    }
    let draft = match document.draft() {
        Some(_) => String::new(),
        None => format!("\n{}\n\n\n", vibing_core::chat::DRAFT_HEADER),
    };
    if !text.ends_with(b"\n") {
        text.push(b'\n');
    }
    text.extend(draft.bytes());
    let (session, folder) = (
        engine::new_id(),
        app.places.chat_folder(&app.options.chat, root),
    );
    let main = app.project(root).main;
    let project = template::project(&folder, &main);
    let text = with_keys(
        text,
        &[
            ("session_id", Value::Text(&session)),
            ("project", Value::optional(project.as_deref())),
            ("working_dir", Value::Unset),
            ("pinned", Value::Unset),
        ],
    )?;
    if Frontmatter::parse(&text)?.session_id.as_ref() != Some(&session) {
        return Err(Error::refused("This chat's session_id cannot be replaced."));
    }
    let now = app.now();
    let path = folder.join(template::file_name("chat", &now, &session));
    unversioned::prepare_chat_folder(app, &folder)
        .and_then(|()| places::replace_file(&path, &text))
        .map_err(Error::file("write", &path))?;
    Ok(path)
}

fn with_keys(mut text: Vec<u8>, keys: &[(&str, Value)]) -> Result<Vec<u8>> {
    for &(key, value) in keys {
        frontmatter::set(&text, key, value)?.apply(&mut text);
    }
    Ok(text)
}

/// `stem`, with the extension of `path`.
pub fn name_like(path: &Path, stem: &str) -> OsString {
    let mut name = OsString::from(format!("{stem}."));
    name.push(path.extension().unwrap_or("vibing".as_ref()));
    name
}

/// `wanted`, or that with `_1`, `_2` and so on, until it names no file other than `own`.
pub fn free_path(wanted: &Path, own: &Path) -> PathBuf {
    let stem = wanted.file_stem().unwrap_or_default().to_string_lossy();
    let (mut path, mut number) = (wanted.to_owned(), 0);
    while path != own && path.symlink_metadata().is_ok() {
        number += 1;
        path.set_file_name(name_like(wanted, &format!("{stem}_{number}")));
    }
    path
}
