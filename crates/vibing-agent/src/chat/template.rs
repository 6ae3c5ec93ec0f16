//! A new chat: its name, and its first lines.

use std::borrow::Cow;
use std::path::Path;

use bstr::ByteSlice;
use jiff::ZonedDateTime;
use serde::Serialize;
use vibing_core::chat::frontmatter::{self, Value};
use vibing_core::chat::{DRAFT_HEADER, LineEdit, TITLE};
use vibing_core::digest::Digest;
use vibing_tools::git;

use super::Chat;
use super::buffer::{Edits, Undo};
use crate::engine::{self, Settings};
use crate::unversioned;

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

impl Chat {
    /// Names a buffer that has no name, and puts the template above the text of one that has no
    /// file or an empty one.
    pub(super) fn fill_in(&mut self) {
        let now = self.app.now();
        let session = engine::new_id();
        if self.buffer.path().as_os_str().is_empty() {
            let folder = self
                .app
                .places
                .chat_folder(&self.app.options.chat, &self.root);
            // The first save says so, if the folder cannot be made.
            unversioned::prepare_chat_folder(&self.app, &folder).ok();
            self.buffer
                .rename(folder.join(file_name("chat", &now, &session)));
        }
        let text = self.buffer.text();
        if (self.buffer.is_filed() && !text.trim().is_empty())
            || !matches!(frontmatter::rows(text), Ok(None))
        {
            return;
        }
        let settings = Settings::configured(&self.app, &self.root);
        let home = super::project_of(self.buffer.path()).unwrap_or(&self.root);
        let top = self.app.project(home).work_tree;
        let working_dir = (top.join(".git").exists() || top != settings.folder)
            .then(|| Settings::working_dir(&top, &settings.folder));
        let lists = &settings.lists;
        let (mode, permission_mode) = (word(settings.mode), word(lists.mode));
        let branch = git::branch(&settings.folder);
        let project = project(self.buffer.path(), &settings.project);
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
            let grants = self.app.grants(&settings.root);
            (grants.set_provider(Digest::of(&session).as_str(), &settings.provider)).ok();
        }
        let mut template = head(&now, &session, &keys);
        if self.buffer.document().sections.is_empty() {
            template += &format!("\n{DRAFT_HEADER}\n");
        }
        self.buffer.edit(Edits {
            undo: Some(Undo::Never),
            ..[LineEdit::insert(0, &template)].into()
        });
    }
}
