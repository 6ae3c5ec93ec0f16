//! A chat as a whole: saving it, emptying it, deleting it or a turn of it, and its working folder.

use serde_json::json;
use vibing_core::chat::LineEdit;
use vibing_core::chat::frontmatter::Value;

use crate::chat::{Chat, trash};
use crate::engine::Settings;
use crate::{Error, Result};

impl Chat {
    pub(super) fn save(&mut self, argument: &str) -> Result<()> {
        if !argument.is_empty() {
            return Err(Error::refused(
                "/save takes no name. `:VibingChat save PATH` writes a copy.",
            ));
        }
        self.claim()?;
        self.save_file()?;
        let name = self.workspace()?.name(self.buffer.path());
        self.channel.note(&format!("Saved {name}."));
        Ok(())
    }

    pub(super) fn reset(&mut self) -> Result<()> {
        self.require_idle()?;
        let document = self.buffer.document();
        let (Some(first), Some(last)) = (document.past().first(), document.past().last()) else {
            return Err(Error::refused("This chat has no messages yet."));
        };
        self.remove(first.row..last.end_row, "all messages")
    }

    pub(in crate::chat) fn delete_turn(&mut self, row: usize) -> Result<()> {
        self.require_idle()?;
        let document = self.buffer.document();
        let rows = document.exchange_at(row).map(|it| it.rows());
        let rows = rows.filter(|it| it.contains(&row));
        let rows = rows.ok_or_else(|| Error::refused("Put the cursor on the turn to delete."))?;
        self.remove(rows, "the turn")
    }

    fn remove(&mut self, rows: std::ops::Range<usize>, what: &str) -> Result<()> {
        self.buffer.edit([LineEdit::delete(rows)]);
        if self.buffer.typed().is_none() {
            self.buffer.set_draft(&Default::default());
        }
        self.confirm(&format!(
            "Removed {what}, but no changes to files. `u` undoes this."
        ))
    }

    /// The trash gets the buffer, with whatever is unsaved. Broken frontmatter is no obstacle.
    pub(super) fn delete(&mut self) -> Result<()> {
        self.require_idle()?;
        let conversation = match self.known_identity() {
            Ok(Some(_)) => Some(self.claim()?.0.id),
            _ => self.buffer.catch_up().map(|()| None)?,
        };
        let (state, path) = (&self.app.places.state, self.buffer.path());
        trash::put(state, path, self.buffer.text(), &self.root, conversation)?;
        self.channel
            .emit("deleted", json!({ "days": trash::KEPT_DAYS }));
        Ok(())
    }

    /// Typing a folder outside the project is what makes it trusted.
    pub(super) fn set_folder(&mut self, name: &str) -> Result<()> {
        let current = self.settings()?.folder;
        if name.is_empty() {
            self.channel
                .note(&format!("The working folder is {}.", current.display()));
            return Ok(());
        }
        self.require_idle()?;
        let folder = self.app.places.expand(name.trim_matches('"'), &current);
        let folder = folder.canonicalize().ok().filter(|it| it.is_dir());
        let folder = folder.ok_or_else(|| Error::refused(format!("There is no folder {name}.")))?;
        let root = Settings::configured(&self.app, &self.root).root;
        if !folder.starts_with(&root) {
            let (subject, digest) = Settings::folder_trust(&folder);
            let trusted = self.app.grants(&root).trust(&subject, digest);
            trusted.map_err(Error::refused)?;
        }
        let written = Settings::working_dir(&root, &folder);
        self.buffer.set("working_dir", Value::Text(&written))?;
        self.confirm(&format!("The working folder is now {}.", folder.display()))
    }
}
