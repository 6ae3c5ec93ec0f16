//! A message in the Markdown: how a draft becomes one, and how one becomes the draft again.

use std::path::PathBuf;

use bstr::ByteSlice;
use vibing_core::chat::{self, DRAFT_HEADER, Document, LineEdit, Section, Time};
use vibing_core::digest::Digest;
use vibing_protocol::Edits;

use crate::App;
use crate::journal::Sent;

/// The lines of an empty reply and a fresh draft, after the reply's header.
const AFTER_HEADER: [&str; 6] = ["", "", "", DRAFT_HEADER, "", ""];

/// How far above the draft the header of an empty reply stands.
pub const ROWS_FROM_REPLY: usize = 4;

pub struct Outgoing {
    pub time: Time,
    /// As it was typed.
    pub text: String,
}

impl Outgoing {
    pub fn now(app: &App, text: String) -> Self {
        Self {
            time: Time::from(&app.now()),
            text,
        }
    }

    pub fn record(&self, turn: &str, after: Option<usize>, path: PathBuf) -> Sent {
        let framed = self.framed();
        let spoken = Document::parse(framed.as_bytes())
            .sections
            .first()
            .map(Section::spoken);
        Sent {
            turn: turn.into(),
            after,
            path,
            time: self.time.to_string(),
            text: self.text.clone(),
            digest: Digest::of(spoken.unwrap_or_default()),
        }
    }

    /// Its header, its text, and the header of its reply.
    pub fn framed(&self) -> String {
        let (header, reply) = (
            chat::user_header(self.time),
            chat::reply_header(&self.text, self.time),
        );
        format!("{header}\n\n{}\n\n{reply}", chat::escaped(&self.text))
    }

    /// Makes `draft` this message, with room for the reply and a fresh draft under it. Lines that
    /// need no escape are not touched.
    pub fn stamp(&self, draft: &Section) -> Edits {
        let rows = text_rows(draft);
        let escaped = chat::escaped(&self.text);
        let lines = rows
            .clone()
            .zip(escaped.split('\n').zip(self.text.split('\n')));
        let escapes = lines.filter(|(_, (new, old))| new != old);
        let mut edits: Vec<_> = escapes
            .map(|(row, (line, _))| LineEdit::replace(row..row + 1, line))
            .collect();
        edits.push(LineEdit::replace(
            draft.row..rows.start,
            &format!("{}\n", chat::user_header(self.time)),
        ));
        let moved = |row: usize| row + draft.row + 2 - rows.start;
        let frame = format!(
            "\n{}\n{}",
            chat::reply_header(&self.text, self.time),
            AFTER_HEADER.join("\n")
        );
        edits.push(LineEdit::replace(
            moved(rows.end)..moved(draft.end_row),
            &frame,
        ));
        Edits {
            follow: Some(draft.row),
            ..edits.into()
        }
    }

    /// Puts this message, with room for its reply, above the draft's header at `row`.
    pub fn insert(&self, row: usize) -> Edits {
        [LineEdit::insert(row, &(self.framed() + "\n\n\n"))].into()
    }
}

/// The rows of a section's body, without the blank lines around it.
fn text_rows(section: &Section) -> std::ops::Range<usize> {
    let mut filled = section
        .rows()
        .filter(|(_, line)| !line.trim().is_empty())
        .map(|(row, _)| row);
    let first = filled.next().unwrap_or(section.end_row);
    first..(filled.last().unwrap_or(first) + 1).min(section.end_row)
}

/// Removes all after `message`, which becomes the draft, above anything that the draft holds now.
pub fn reopen(document: &Document, message: &Section) -> Edits {
    let draft = document.draft().filter(|it| !it.text().is_empty());
    let mut edits = vec![LineEdit::delete(
        text_rows(message).end..draft.map_or(document.rows, |it| it.row + 1),
    )];
    edits.extend(message.unescapes());
    edits.push(LineEdit::replace(
        message.row..message.row + 1,
        DRAFT_HEADER,
    ));
    Edits {
        follow: Some(message.row),
        ..edits.into()
    }
}
