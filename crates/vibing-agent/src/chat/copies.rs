//! New chats made of existing ones. Each has a session id of its own, and so no grants.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde_json::json;
use vibing_core::chat::Document;
use vibing_core::chat::frontmatter::{self, BOM, Frontmatter, Value};
use vibing_core::digest::Digest;

use super::Chat;
use super::journal::Journal;
use super::template;
use crate::{App, Error, Result, engine, places, unversioned};

impl Chat {
    /// The copy of the journal gives the fork the exact history, and with it the prompt cache.
    pub(super) fn fork(&mut self) -> Result<()> {
        self.require_idle()?;
        let (conversation, journal) = self.claim()?;
        let (session, origin) = (engine::new_id(), self.buffer.path());
        let title = self.buffer.frontmatter()?.title;
        let title = title.map(|it| format!("{} (fork)", it.trim_end_matches(" (fork)")));
        let name = origin.file_name().unwrap_or_default().to_string_lossy();
        let text = with_keys(
            self.buffer.text().to_vec(),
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
        let copy = Journal::at(&self.app.places.state, Digest::of(&session).as_str());
        journal.lock().copy_to(&copy)?;
        let grants = self.app.grants(&self.settings()?.root);
        if let Some(provider) = grants.provider(&conversation.id) {
            let copied = grants.set_provider(Digest::of(&session).as_str(), &provider);
            copied.map_err(Error::refused)?;
        }
        self.prepare_folder()?;
        places::replace_file(&path, &text).map_err(Error::file("write", &path))?;
        self.channel
            .emit("forked", json!({ "path": path.to_string_lossy() }));
        Ok(())
    }
}

/// Files a chat from elsewhere among the new chats of `root`. It keeps no tie to anything here.
pub fn import(app: &App, root: &Path, text: &[u8]) -> Result<PathBuf> {
    let mut text = text.strip_prefix(BOM).unwrap_or(text).replace("\r\n", "\n");
    let document = Document::parse(&text);
    if document.sections.is_empty() {
        return Err(Error::refused("This is no chat: it has no `## User` line."));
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
