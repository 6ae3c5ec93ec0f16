//! Drafts as bytes: each is a `## User` header and what stands under it.

use bstr::ByteSlice;
use vibing_core::chat::{self, DRAFT_HEADER, Document};

pub fn blank() -> Vec<u8> {
    format!("{DRAFT_HEADER}\n\n\n").into()
}

/// Where the draft starts in a chat's text, or the end if it has none.
pub fn start(text: &[u8]) -> usize {
    // This line starts a section wherever it stands, so what is above need not be parsed.
    let from = text.rfind(format!("\n{DRAFT_HEADER}\n")).unwrap_or(0);
    let document = Document::parse(&text[from..]);
    let row = document.draft().map(|draft| draft.row);
    row.map_or(text.len(), |row| {
        from + chat::offset_of_row(&text[from..], row)
    })
}

/// What the user has typed in it.
pub fn body(draft: &[u8]) -> &[u8] {
    draft[chat::offset_of_row(draft, 1)..].trim_ascii()
}

/// One draft with the text of all. If only one has any, it is returned byte for byte.
pub fn join<'a>(drafts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut joined = Vec::new();
    for draft in drafts {
        let new = body(draft);
        if joined.is_empty() || !new.is_empty() && body(&joined).is_empty() {
            joined = draft.into();
        } else if !has_lines(&joined, new) {
            joined = [joined.trim_ascii_end(), b"\n\n", new, b"\n"].concat();
        }
    }
    joined
}

/// `draft` without the text that `other` has.
pub fn without(draft: &[u8], other: &[u8]) -> Vec<u8> {
    match body(other) {
        b"" => draft.into(),
        text => draft.replacen([b"\n", text, b"\n"].concat(), "\n", 1),
    }
}

fn has_lines(draft: &[u8], lines: &[u8]) -> bool {
    lines.is_empty()
        || [b"\n", body(draft), b"\n"]
            .concat()
            .contains_str([b"\n", lines, b"\n"].concat())
}
