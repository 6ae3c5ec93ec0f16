//! Inline work as a chat file: the record that reports count, or a chat to go on in.

use std::fs;
use std::path::PathBuf;

use jiff::ZonedDateTime;
use vibing_agent::engine::Settings;
use vibing_agent::{places, unversioned};
use vibing_core::chat::frontmatter::Value;
use vibing_core::chat::{DRAFT_HEADER, Time, escaped, reply_header, user_header};
use vibing_protocol::Action;
use vibing_tools::git;

use crate::{App, Error, Result, template};

pub struct Record {
    session: String,
    action: Action,
    root: PathBuf,
    began: ZonedDateTime,
    exchanges: Vec<Exchange>,
}

pub struct Exchange {
    pub time: Time,
    /// What was asked, and where. It quotes no source.
    pub message: String,
    pub reply: String,
}

impl Record {
    pub fn new(app: &App, session: String, action: Action, root: PathBuf) -> Self {
        Self {
            session,
            action,
            root,
            began: app.now(),
            exchanges: Vec::new(),
        }
    }

    pub fn add(&mut self, exchange: Exchange) {
        self.exchanges.push(exchange);
    }

    pub fn is_empty(&self) -> bool {
        self.exchanges.is_empty()
    }

    fn file_name(&self, kind: &str) -> String {
        template::file_name(kind, &self.began, &self.session)
    }

    fn path(&self, app: &App) -> PathBuf {
        let month = self.began.strftime("inline/%Y-%m").to_string();
        app.places.data.join(month).join(self.file_name("inline"))
    }

    /// `opening` takes the place of the first message.
    fn text(&self, keys: &[(&str, Value)], opening: Option<&str>) -> String {
        let mut text = template::head(&self.began, &self.session, keys);
        for (index, exchange) in self.exchanges.iter().enumerate() {
            let message = escaped(opening.filter(|_| index == 0).unwrap_or(&exchange.message));
            let (asked, time) = (user_header(exchange.time), exchange.time);
            let answered = reply_header(&message, time);
            text += &format!(
                "\n{asked}\n\n{message}\n\n{answered}\n\n{}\n",
                exchange.reply
            );
        }
        text
    }

    /// Blocks.
    pub fn save(&self, app: &App) -> Result<()> {
        let action = template::word(self.action);
        let main = app.project(&self.root).main;
        let (project, branch) = (main.to_string_lossy(), git::branch(&self.root));
        let keys = [
            ("source", Value::Text("inline")),
            ("action", Value::Text(&action)),
            ("project", Value::Text(&project)),
            ("branch", Value::optional(branch.as_deref())),
        ];
        let path = self.path(app);
        places::replace_file(&path, self.text(&keys, None).as_bytes())
            .map_err(Error::file("write", &path))
    }

    /// Moves the record among the chats, so that reports count it once. Blocks.
    pub fn move_to_chats(&self, app: &App, opening: &str) -> Result<PathBuf> {
        let folder = app.places.chat_folder(&app.options.chat, &self.root);
        let path = folder.join(self.file_name("chat"));
        let main = app.project(&self.root).main;
        let project = template::project(&path, &main);
        let working_dir = (main != self.root).then(|| Settings::working_dir(&main, &self.root));
        let keys = [
            ("working_dir", Value::optional(working_dir.as_deref())),
            ("project", Value::optional(project.as_deref())),
        ];
        let text = format!("{}\n{DRAFT_HEADER}\n\n", self.text(&keys, Some(opening)));
        unversioned::prepare_chat_folder(app, &folder)
            .and_then(|()| places::replace_file(&path, text.as_bytes()))
            .map_err(Error::file("write", &path))?;
        fs::remove_file(self.path(app)).ok();
        Ok(path)
    }
}
