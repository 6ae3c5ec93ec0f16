//! A chat's text, and the views that show it.
//!
//! All views share the *past*, which is everything above the draft. Each has a draft of its own. One
//! draft at a time stands under the past, so that a request can treat the two as one document. Every
//! change is sent to the views as line edits, and raises each view's revision.

pub mod drafts;
#[cfg(test)]
mod tests;
mod view;

use std::collections::BTreeMap;

use bstr::ByteSlice;
use vibing_core::chat::frontmatter::{self, Frontmatter, Value};
use vibing_core::chat::mention::{self, Draft};
use vibing_core::chat::{self, DRAFT_HEADER, Document, LineEdit, Redraw, Section};
use vibing_protocol::{Edits, Undo, Update};

pub use view::ViewId;

use crate::Result;
use view::View;

#[derive(Default)]
pub struct Text {
    /// The past, then the active draft. Every line ends with a newline.
    bytes: Vec<u8>,
    /// The length of the past, in bytes and in rows.
    past: (usize, usize),
    views: BTreeMap<ViewId, View>,
    /// Whose draft is in `bytes`. With `None` it is the spare one.
    active: Option<ViewId>,
    /// The draft that no view has: the file's, or what closed views have left. The next new view gets it.
    spare: Vec<u8>,
    needs_save: bool,
    /// The last lines of a chat that was opened with no draft.
    original_end: Option<Vec<u8>>,
}

impl Text {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn past_rows(&self) -> usize {
        self.past.1
    }

    pub fn document(&self) -> Document<'_> {
        Document::parse(&self.bytes)
    }

    pub fn frontmatter(&self) -> Result<Frontmatter> {
        Ok(Frontmatter::parse(&self.bytes)?)
    }

    /// The active draft's text, if there is a draft.
    pub fn typed(&self) -> Option<String> {
        Document::parse(&self.bytes[self.past.0..])
            .draft()
            .map(Section::text)
    }

    pub fn draft(&self) -> Draft {
        Draft::parse(&self.typed().unwrap_or_default())
    }

    /// Whether anything but a streamed reply has changed since the last call.
    pub fn take_needs_save(&mut self) -> bool {
        std::mem::take(&mut self.needs_save)
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink_to_fit();
    }

    /// The past, and one draft with the text of all drafts. That is what the file holds.
    pub fn for_file(&self) -> (&[u8], Vec<u8>) {
        let (past, active) = self.bytes.split_at(self.past.0);
        let views = self.views.iter().map(|(&id, view)| {
            let synced = if self.active == Some(id) {
                active
            } else {
                &view.draft
            };
            view.typed.as_deref().unwrap_or(synced)
        });
        let spare = if self.active.is_none() {
            active
        } else {
            &self.spare
        };
        (past, drafts::join(views.chain([spare])))
    }

    /// Takes the whole text from the file. There must be no view yet.
    pub fn load(&mut self, mut bytes: Vec<u8>) {
        if !bytes.is_empty() && !bytes.ends_with(b"\n") {
            bytes.push(b'\n');
        }
        self.bytes = bytes;
        self.find_draft();
    }

    pub fn edit(&mut self, edits: impl Into<Edits>) {
        let edits = edits.into();
        if edits.edits.is_empty() {
            return;
        }
        let old_draft = self.bytes[self.past.0..].to_vec();
        self.change_past(|bytes| edits.edits.iter().for_each(|edit| edit.apply(bytes)));
        self.needs_save = true;
        if let Some(view) = self.active.and_then(|id| self.views.get_mut(&id)) {
            view.push(edits);
            let draft = &self.bytes[self.past.0..];
            if draft != old_draft {
                view.draft_was_edited(&old_draft, draft);
            }
        }
    }

    /// Sets a key of the frontmatter.
    pub fn set(&mut self, key: &str, value: Value) -> Result<()> {
        let edit = frontmatter::set(&self.bytes, key, value)?;
        self.edit(Edits {
            undo: Some(Undo::Join),
            ..[edit].into()
        });
        Ok(())
    }

    /// Replaces the active draft, or adds one if the chat ends with a reply.
    pub fn set_draft(&mut self, draft: &Draft) {
        let mut lines = vec![String::new()];
        if !draft.context.is_empty() {
            lines.extend([mention::context_line(&draft.context), String::new()]);
        }
        lines.push(chat::escaped_for_draft(&draft.message));
        let (body, row) = (lines.join("\n"), self.past.1);
        let edit = match count_rows(&self.bytes[self.past.0..]) {
            0 => LineEdit::insert(row, &format!("\n{DRAFT_HEADER}\n{body}")),
            rows => LineEdit::replace(row + 1..row + rows, &body),
        };
        self.edit(Edits {
            follow: Some(edit.first),
            ..[edit].into()
        });
    }

    /// Remembers where the chat's `file` ended when it was opened. See [`Self::make_draft`].
    pub fn mark_end(&mut self, file: &[u8]) {
        let text = file.trim_ascii_end();
        self.original_end = text.rfind("\n## ").map(|at| text[at..].to_vec());
    }

    /// Adds a draft to a chat that has none. Returns true if the user had typed under the last
    /// reply, in which case that text has moved to the draft.
    pub fn make_draft(&mut self) -> bool {
        let original = self.original_end.take();
        let end = original.and_then(|it| Some(self.bytes.rfind(&it)? + it.len()));
        let (kept, typed) = self.bytes.split_at(end.unwrap_or(self.bytes.len()));
        let message = typed.trim_ascii().to_str_lossy().into_owned();
        if !message.is_empty() {
            let edits = LineEdit::between(&self.bytes, &[kept, b"\n"].concat());
            self.edit(edits);
        }
        self.set_draft(&Draft::parse(&message));
        !message.is_empty()
    }

    /// Adds to the end of the active draft.
    pub fn add_to_draft(&mut self, text: &str) {
        let rows = self.past.1 + count_rows(&self.bytes[self.past.0..]);
        let edit = LineEdit::insert(rows, &chat::escaped_for_draft(text));
        self.edit(Edits {
            undo: Some(Undo::Join),
            ..[edit].into()
        });
    }

    /// Continues the reply at the end of the past. What `redraw` drops stays if the user has changed it.
    pub fn draw(&mut self, redraw: &Redraw) {
        let mut edits = Vec::new();
        // A blank line separates the reply from the draft.
        if !self.bytes[..self.past.0].ends_with(b"\n\n") {
            edits.push(LineEdit::insert(self.past.1, ""));
            self.bytes.insert(self.past.0, b'\n');
            self.past = (self.past.0 + 1, self.past.1 + 1);
        }
        let end = self.past.0.saturating_sub(2);
        let reply = &self.bytes[..end];
        let kept = reply.strip_suffix(redraw.drop.as_bytes()).unwrap_or(reply);
        let start = kept.rfind_byte(b'\n').map_or(0, |at| at + 1);
        let new = [&kept[start..], redraw.text.as_bytes()].concat();
        let [old_lines, new_lines] =
            [&reply[start..], &new].map(|it| it.split_str("\n").collect::<Vec<_>>());
        let same = old_lines
            .iter()
            .zip(&new_lines)
            .take_while(|(a, b)| a == b)
            .count();
        let last = self.past.1.saturating_sub(1);
        edits.push(LineEdit {
            first: (last + same).saturating_sub(old_lines.len()),
            last,
            lines: new_lines[same..]
                .iter()
                .map(|it| it.to_str_lossy().into())
                .collect(),
        });
        self.past = (
            self.past.0 + new.len() - (end - start),
            self.past.1 + new_lines.len() - old_lines.len(),
        );
        self.bytes.splice(start..end, new);
        let edits = Edits {
            undo: Some(Undo::Join),
            streamed: true,
            ..edits.into()
        };
        for view in self.views.values_mut() {
            view.push(edits.clone());
        }
    }

    /// Makes a change that the active view has or gets by other means, and tells the other views
    /// what it did to the past.
    fn change_past(&mut self, change: impl FnOnce(&mut Vec<u8>)) {
        let has_others = self.views.keys().any(|&id| Some(id) != self.active);
        let old = has_others.then(|| self.bytes[..self.past.0].to_vec());
        change(&mut self.bytes);
        self.find_draft();
        let new = &self.bytes[..self.past.0];
        if let Some(old) = old.filter(|old| old != new) {
            let edits = Edits::from(LineEdit::between(&old, new));
            let others = self
                .views
                .iter_mut()
                .filter(|(id, _)| Some(**id) != self.active);
            others.for_each(|(_, view)| view.push(edits.clone()));
        }
    }

    fn find_draft(&mut self) {
        let start = drafts::start(&self.bytes);
        self.past = (start, count_rows(&self.bytes[..start]));
    }

    pub fn tell_all(&self, update: &Update) {
        self.views.values().for_each(|view| view.tell(update));
    }

    /// Tells the view that the current request is from, or all views if it has none.
    pub fn tell_active(&self, update: &Update) {
        match self.active.and_then(|id| self.views.get(&id)) {
            Some(view) => view.tell(update),
            None => self.tell_all(update),
        }
    }
}

fn count_rows(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}
