//! Our copy of a chat's buffer, the edits that we make to both, and the file behind them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use serde_json::json;
use vibing_core::chat::frontmatter::{self, BOM, Frontmatter, Value};
use vibing_core::chat::mention::{self, Draft};
use vibing_core::chat::{self, DRAFT_HEADER, Document, LineEdit, Section, Stamp};

use super::channel::Channel;
use crate::{Error, Result, places};

/// What comes with every request about a chat.
#[derive(Debug, Deserialize)]
pub struct Snapshot {
    pub id: u64,
    /// Empty for a new chat.
    path: PathBuf,
    /// The editor's working folder when the chat was opened.
    pub(super) root: PathBuf,
    stamp: Option<String>,
    layout: Layout,
    /// `text` replaces our copy from this line on.
    from: usize,
    text: BString,
}

/// How the file differs from the buffer's lines.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
struct Layout {
    crlf: bool,
    bom: bool,
    eol: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Undo {
    /// Part of the step that holds our last change, unless the user has typed since.
    Join,
    Never,
}

#[derive(Debug, Default, Serialize)]
pub struct Edits {
    /// Each applies to the result of the one before it.
    pub edits: Vec<LineEdit>,
    /// A reply's header is this many lines above the end of the last edit.
    pub reply: Option<usize>,
    pub undo: Option<Undo>,
    /// Cursors from this line on go to the end.
    pub follow: Option<usize>,
}

impl<T: IntoIterator<Item = LineEdit>> From<T> for Edits {
    fn from(edits: T) -> Self {
        Self {
            edits: edits.into_iter().collect(),
            ..Self::default()
        }
    }
}

pub struct Buffer {
    /// Every line ends with a newline.
    text: Vec<u8>,
    path: PathBuf,
    /// Identifies the file as the buffer last read or wrote it.
    stamp: Option<String>,
    layout: Layout,
    channel: Channel,
}

impl Buffer {
    pub fn new(channel: Channel) -> Self {
        Self {
            text: Vec::new(),
            path: PathBuf::new(),
            stamp: None,
            layout: Layout::default(),
            channel,
        }
    }

    pub fn sync(&mut self, snapshot: Snapshot) {
        self.text
            .truncate(chat::offset_of_row(&self.text, snapshot.from));
        self.text.extend_from_slice(&snapshot.text);
        (self.path, self.stamp, self.layout) = (snapshot.path, snapshot.stamp, snapshot.layout);
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn shrink(&mut self) {
        self.text.shrink_to_fit();
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_filed(&self) -> bool {
        self.stamp.is_some()
    }

    pub fn document(&self) -> Document<'_> {
        Document::parse(&self.text)
    }

    pub fn frontmatter(&self) -> Result<Frontmatter> {
        Ok(Frontmatter::parse(&self.text)?)
    }

    /// Renames the buffer, and leaves files alone.
    pub fn rename(&mut self, path: PathBuf) {
        self.channel
            .emit("name", json!({ "path": path.to_string_lossy() }));
        self.path = path;
    }

    pub fn edit(&mut self, edits: impl Into<Edits>) {
        let edits = edits.into();
        if !edits.edits.is_empty() {
            edits
                .edits
                .iter()
                .for_each(|edit| edit.apply(&mut self.text));
            self.channel.emit("edit", edits);
        }
    }

    /// Sets a key of the frontmatter.
    pub fn set(&mut self, key: &str, value: Value) -> Result<()> {
        let edit = frontmatter::set(&self.text, key, value)?;
        self.edit(Edits {
            undo: Some(Undo::Join),
            ..[edit].into()
        });
        Ok(())
    }

    /// The draft's text, if there is a draft.
    pub fn typed(&self) -> Option<String> {
        // This line starts a section wherever it stands, so what is above need not be parsed.
        let from = self.text.rfind(format!("\n{DRAFT_HEADER}\n")).unwrap_or(0);
        Document::parse(&self.text[from..])
            .draft()
            .map(Section::text)
    }

    pub fn draft(&self) -> Draft {
        Draft::parse(&self.typed().unwrap_or_default())
    }

    /// Replaces the draft, or adds one if the chat ends with a reply.
    pub fn set_draft(&mut self, draft: &Draft) {
        let mut lines = vec![String::new()];
        if !draft.context.is_empty() {
            lines.extend([mention::context_line(&draft.context), String::new()]);
        }
        lines.push(chat::escaped_for_draft(&draft.message));
        let (document, body) = (self.document(), lines.join("\n"));
        let edit = match document.draft() {
            Some(section) => LineEdit::replace(section.row + 1..section.end_row, &body),
            None => LineEdit::insert(document.rows, &format!("\n{DRAFT_HEADER}\n{body}")),
        };
        self.edit(Edits {
            follow: Some(edit.first),
            ..[edit].into()
        });
    }

    /// Whether someone else has written the file since the buffer last read or wrote it.
    pub fn is_behind(&self) -> bool {
        stamp_of(&self.path).is_some_and(|stamp| Some(stamp) != self.stamp)
    }

    /// Takes in the turns that another Neovim has added to the file, and keeps both drafts. Fails
    /// if the two have gone different ways.
    pub fn catch_up(&mut self) -> Result<()> {
        if !self.is_behind() {
            return Ok(());
        }
        let stamp = stamp_of(&self.path);
        let disk = self.read_file()?;
        let (theirs, ours) = (Document::parse(&disk), self.document());
        let said = |it: &Document| {
            it.past()
                .iter()
                .map(|section| section.spoken())
                .collect::<String>()
        };
        let (their_past, our_past) = (said(&theirs), said(&ours));
        // It may be an earlier state of our draft, or of a message that we have sent since.
        let since = &ours.sections[theirs.past().len().min(ours.past().len())..];
        let is_new = |text: &String| !since.iter().any(|it| it.text().contains(text));
        let their_draft = theirs.draft().map(Section::text);
        let their_draft = their_draft.filter(|text| !text.is_empty() && is_new(text));
        if their_past.starts_with(&our_past) {
            let end = |it: &Document| it.draft().map_or(it.rows, |draft| draft.row);
            let old: Vec<_> = self.text.lines().take(end(&ours)).collect();
            let new: Vec<_> = disk.lines().take(end(&theirs)).collect();
            self.edit(LineEdit::between(&old, &new));
        } else if !our_past.starts_with(&their_past) {
            return Err(Error::refused(
                "The file has changed since it was read. :w! keeps this buffer, and :e! reads the file.",
            ));
        }
        let their_draft = their_draft.as_deref().map(chat::escaped_for_draft);
        self.edit(their_draft.map(|text| LineEdit::insert(self.document().rows, &text)));
        self.stamp = stamp;
        self.channel
            .emit("saved", json!({ "stamp": self.stamp, "whole": false }));
        Ok(())
    }

    /// A chat whose frontmatter is broken is left for the user to fix and write.
    pub fn save(&mut self) -> Result<()> {
        self.frontmatter()?;
        self.catch_up()?;
        let bytes = self.layout.encode(&self.text);
        if self.write(&bytes, true)? {
            Ok(())
        } else {
            self.save()
        }
    }

    /// Saves the draft under the turns that the file has, and none of the other unsaved changes. A
    /// chat that has no file yet is saved whole.
    pub fn save_draft(&mut self) -> Result<()> {
        let document = self.document();
        let Some(draft) = document.draft().filter(|it| it.stamp == Stamp::Unsent) else {
            return Ok(());
        };
        let mut text = self.read_file().unwrap_or_else(|_| self.text.clone());
        let saved = Document::parse(&text);
        let old_draft = saved.draft().filter(|it| it.stamp.time().is_none());
        if self.is_filed() && old_draft.map(Section::text).unwrap_or_default() == draft.text() {
            return Ok(());
        }
        text.truncate(chat::offset_of_row(
            &text,
            old_draft.map_or(saved.rows, |it| it.row),
        ));
        if !text.is_empty() && !text.ends_with(b"\n") {
            text.push(b'\n');
        }
        text.extend(&self.text[chat::offset_of_row(&self.text, draft.row)..]);
        self.write(&self.layout.encode(&text), false).map(drop)
    }

    /// The file's text, with the line ends of a buffer.
    fn read_file(&self) -> Result<Vec<u8>> {
        let disk = std::fs::read(&self.path).map_err(Error::file("read", &self.path))?;
        Ok(disk
            .strip_prefix(BOM)
            .unwrap_or(&disk)
            .replace("\r\n", "\n"))
    }

    /// Returns false, and writes nothing, if someone else has written the file. `whole` says whether
    /// `bytes` is all that the buffer has.
    fn write(&mut self, bytes: &[u8], whole: bool) -> Result<bool> {
        let replaced = places::replace_file_if(&self.path, bytes, || !self.is_behind());
        let replaced = replaced.map_err(Error::file("save", &self.path))?;
        if replaced {
            self.stamp = stamp_of(&self.path);
            self.channel
                .emit("saved", json!({ "stamp": self.stamp, "whole": whole }));
        }
        Ok(replaced)
    }
}

impl Layout {
    fn encode(self, text: &[u8]) -> Vec<u8> {
        let text = text
            .strip_suffix(b"\n")
            .filter(|_| !self.eol)
            .unwrap_or(text);
        let mut bytes = if self.bom { BOM.to_vec() } else { Vec::new() };
        if self.crlf {
            text.replace_into("\n", "\r\n", &mut bytes);
        } else {
            bytes.extend_from_slice(text);
        }
        bytes
    }
}

/// Lua computes the same.
fn stamp_of(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    Some(format!(
        "{}.{}:{}",
        file.mtime(),
        file.mtime_nsec(),
        file.len()
    ))
}
