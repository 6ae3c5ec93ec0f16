//! A new chat: its name, and its first lines.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use jiff::ZonedDateTime;
use serde::Serialize;
use vibing_agent::engine::{self, Settings};
use vibing_agent::unversioned;
use vibing_core::chat::frontmatter::{self, Value};
use vibing_core::chat::{DRAFT_HEADER, LineEdit, TITLE};
use vibing_protocol::{ChatId, Edits, Undo};
use vibing_tools::git;

use crate::App;
use crate::chat::{Chat, project_of};

/// An option's value as it is written: `acceptEdits`, `plan`.
pub fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

pub fn file_name(kind: &str, created: &ZonedDateTime, session: &str) -> String {
    let time = created.strftime("%Y%m%d-%H%M%S");
    format!("{kind}-{time}-{}.vibing", &session[..8])
}

/// All that stands above the first section: the keys of every chat, then `keys`, then the title.
pub fn head(created: &ZonedDateTime, session: &str, keys: &[(&str, Value)]) -> String {
    let created = created.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string();
    let common = [
        ("session_id", Value::Text(session)),
        ("created_at", Value::Text(&created)),
    ];
    let frontmatter = frontmatter::of_chat(&[&common, keys].concat());
    format!("{frontmatter}\n{TITLE}\n")
}

/// For the key `project`. Reports need to know whose chat it is, where its place does not say.
pub fn project<'a>(chat: &Path, root: &'a Path) -> Option<Cow<'a, str>> {
    (!chat.starts_with(root.join(".vibing"))).then(|| root.to_string_lossy())
}

/// The file of a new chat that works in `folder`, and that chat's session id.
pub fn new_file(app: &App, folder: &Path) -> (PathBuf, String) {
    let (chats, session) = (
        app.places.chat_folder(&app.options.chat, folder),
        engine::new_id(),
    );
    // The first save says so, if the folder cannot be made.
    unversioned::prepare_chat_folder(app, &chats).ok();
    (chats.join(file_name("chat", &app.now(), &session)), session)
}

/// Puts the template above the text of a chat that has no file, or an empty one.
pub fn fill_in(chat: &mut Chat, session: Option<String>) {
    let (now, session) = (
        chat.caller.app.now(),
        session.unwrap_or_else(engine::new_id),
    );
    let text = chat.text.bytes();
    if (chat.file.exists() && !text.trim().is_empty())
        || !matches!(frontmatter::rows(text), Ok(None))
    {
        return;
    }
    let settings = Settings::configured(&chat.caller.app, &chat.folder);
    let home = project_of(chat.file.path.as_path()).unwrap_or(&chat.folder);
    let top = chat.caller.app.project(home).work_tree;
    let working_dir = (top.join(".git").exists() || top != settings.folder)
        .then(|| Settings::working_dir(&top, &settings.folder));
    let lists = &settings.lists;
    let (mode, permission_mode) = (word(settings.mode), word(lists.mode));
    let branch = git::branch(&settings.folder);
    let project = project(chat.file.path.as_path(), &settings.project);
    let provider = Some(&*settings.provider).filter(|&it| it != "anthropic");
    let ask = Some(&*lists.ask).filter(|it| !it.is_empty());
    let keys = [
        ("working_dir", Value::optional(working_dir.as_deref())),
        ("branch", Value::optional(branch.as_deref())),
        ("project", Value::optional(project.as_deref())),
        ("mode", Value::Text(&mode)),
        ("provider", Value::optional(provider)),
        ("model", Value::Text(&settings.model)),
        ("permissions_mode", Value::Text(&permission_mode)),
        ("permissions_allow", Value::List(&lists.allow)),
        ("permissions_ask", ask.map_or(Value::Unset, Value::List)),
        ("permissions_deny", Value::List(&lists.deny)),
    ];
    if provider.is_some() {
        // If this fails, the user is asked about the provider once their default has changed.
        let grants = chat.caller.app.grants(&settings.root);
        (grants.set_provider(ChatId::of(&session).as_str(), &settings.provider)).ok();
    }
    let mut template = head(&now, &session, &keys);
    if chat.text.document().sections.is_empty() {
        template += &format!("\n{DRAFT_HEADER}\n");
    }
    chat.text.edit(Edits {
        undo: Some(Undo::Never),
        ..[LineEdit::insert(0, &template)].into()
    });
}
