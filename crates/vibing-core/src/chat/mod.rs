//! The `.vibing` format: frontmatter, then sections under `## User` and `## Assistant`.
//!
//! A chat is bytes, since files of the original can hold invalid UTF-8. Parsing never fails and
//! changes nothing; changes are [`LineEdit`]s, which leave every other byte alone.

pub mod command;
pub mod frontmatter;
mod line;
pub mod mention;
mod prose;
mod tool_line;
mod transcript;
pub mod usage_line;

use bstr::ByteSlice;
use serde::Serialize;

pub use line::{DRAFT_HEADER, Stamp, Time, user_header};
pub use prose::{error_line, escaped, escaped_for_draft, list_modified_files, note, reply_header};
pub use tool_line::{TASK_LIST, ToolLine, ToolStyle};
pub use transcript::{Redraw, Transcript, is_start_of_reply};

use crate::message::Role;
use line::{Fence, Header};

/// What stands between the frontmatter and the first section of a new chat.
pub const TITLE: &str = "# Vibing Chat\n\n---";

/// Replaces the lines `first..last`, counted from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct LineEdit {
    pub first: usize,
    pub last: usize,
    pub lines: Vec<String>,
}

impl LineEdit {
    pub fn replace(rows: std::ops::Range<usize>, text: &str) -> Self {
        Self {
            lines: text.split('\n').map(String::from).collect(),
            ..Self::delete(rows)
        }
    }

    pub fn insert(row: usize, text: &str) -> Self {
        Self::replace(row..row, text)
    }

    pub fn delete(rows: std::ops::Range<usize>) -> Self {
        Self {
            first: rows.start,
            last: rows.end,
            lines: Vec::new(),
        }
    }

    /// The edits that turn the text `old` into `new`, leaving alone the lines that both have.
    pub fn between(old: &[u8], new: &[u8]) -> Vec<Self> {
        let [old, new] = [old, new].map(|text| {
            let lines = text.split_inclusive(|byte| *byte == b'\n');
            lines
                .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
                .collect::<Vec<_>>()
        });
        let operations = similar::capture_diff_slices(similar::Algorithm::Patience, &old, &new);
        let changes = operations
            .iter()
            .rev()
            .filter(|it| it.tag() != similar::DiffTag::Equal);
        let edits = changes.map(|change| Self {
            lines: new[change.new_range()]
                .iter()
                .map(|line| line.to_str_lossy().into())
                .collect(),
            ..Self::delete(change.old_range())
        });
        edits.collect()
    }

    /// Applies the edit to `text`, each line of which ends with a newline.
    pub fn apply(&self, text: &mut Vec<u8>) {
        let start = offset_of_row(text, self.first);
        let end = start + offset_of_row(&text[start..], self.last - self.first);
        let mut new = Vec::new();
        for line in &self.lines {
            new.extend_from_slice(line.as_bytes());
            new.push(b'\n');
        }
        text.splice(start..end, new);
    }
}

/// Where the line `row` starts, or the end of `text` if it has fewer lines.
pub fn offset_of_row(text: &[u8], row: usize) -> usize {
    /// To count newlines is many times quicker than to find each.
    const STRIDE: usize = 4096;
    let Some(mut left) = row.checked_sub(1) else {
        return 0;
    };
    for (index, chunk) in text.chunks(STRIDE).enumerate() {
        let newlines = || memchr::memchr_iter(b'\n', chunk);
        match left.checked_sub(newlines().count()) {
            Some(rest) => left = rest,
            None => return index * STRIDE + newlines().nth(left).map_or(0, |at| at + 1),
        }
    }
    text.len()
}

/// Whether lines end in CR alone, so that the whole of `text` would be taken for one.
pub fn ends_lines_with_cr(text: &[u8]) -> bool {
    (text.lines().next()).is_some_and(|first| first.trim_ascii().contains(&b'\r'))
}

/// A header and the text under it.
#[derive(Clone, Debug, PartialEq)]
pub struct Section<'a> {
    pub role: Role,
    pub stamp: Stamp,
    /// The header's line, counted from 0.
    pub row: usize,
    /// The line after the section's last.
    pub end_row: usize,
    pub body: &'a [u8],
}

impl Section<'_> {
    /// What the user or the model said: the body without our additions and escapes.
    pub fn spoken(&self) -> String {
        prose::spoken(&self.body.to_str_lossy())
    }

    /// The body as it stands, without blank lines around it. A wide blank at its end stays, since
    /// that can keep a fence open. A draft's own escapes are taken off.
    pub fn text(&self) -> String {
        let lines = self
            .body
            .lines()
            .map(|line| match line.strip_prefix(b"\\") {
                Some(rest)
                    if self.stamp == Stamp::Unsent
                        && prose::looks_like_stamped_header(&rest.to_str_lossy()) =>
                {
                    rest
                }
                _ => line,
            });
        let lines: Vec<_> = lines.map(<[u8]>::to_str_lossy).collect();
        let is_text = |line: &str| !line.trim().is_empty();
        let first = lines.iter().position(|it| is_text(it)).unwrap_or(0);
        let end = lines
            .iter()
            .rposition(|it| is_text(it))
            .map_or(0, |at| at + 1);
        lines[first..end].join("\n").trim_ascii_end().into()
    }

    /// The paths under `### Modified Files`.
    pub fn modified_files(&self) -> Vec<String> {
        prose::modified_files(&self.body.to_str_lossy())
    }

    /// What was said, without tool calls and their results.
    pub fn prose(&self) -> String {
        let spoken = self.spoken();
        let mut in_call = false;
        let lines = spoken.lines().filter(|line| {
            in_call =
                ToolLine::parse(line).is_some() || in_call && tool_line::is_part_of_call(line);
            !in_call
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    pub fn tool_lines_through(&self, row: usize) -> Vec<ToolLine> {
        let end = offset_of_row(self.body, row.saturating_sub(self.row));
        Self {
            body: &self.body[..end],
            ..*self
        }
        .tool_lines()
    }

    pub fn tool_lines(&self) -> Vec<ToolLine> {
        ToolLine::all(&self.body.to_str_lossy())
    }

    /// The edits that take our escapes off a message, for it to be a draft again. Those that a
    /// draft needs too are kept.
    pub fn unescapes(&self) -> Vec<LineEdit> {
        let mut fence = Fence::default();
        let edits = self.rows().filter_map(|(row, line)| {
            let before = fence;
            fence.feed(line);
            let rest = line.strip_prefix(b"\\")?.to_str().ok()?;
            let stays = prose::looks_like_stamped_header(rest);
            (prose::looks_structural(rest, before) && !stays)
                .then(|| LineEdit::replace(row..row + 1, rest))
        });
        edits.collect()
    }

    /// The lines of the body, each with its row.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (self.row + 1..).zip(self.body.lines())
    }
}

#[derive(Clone, Debug)]
pub struct Document<'a> {
    pub sections: Vec<Section<'a>>,
    /// The number of lines.
    pub rows: usize,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let text = text.strip_prefix(frontmatter::BOM).unwrap_or(text);
        let mut headers: Vec<(Header, usize, usize, usize)> = Vec::new();
        let mut fence = Fence::default();
        let (mut rows, mut offset) = (0, 0);
        for line in text.lines_with_terminator() {
            // A draft may quote plain headers: only a stamped one ends it.
            let in_draft = headers
                .last()
                .is_some_and(|(header, ..)| header.stamp == Stamp::Unsent);
            match Header::parse(line) {
                Some(header) if header.stamp != Stamp::None || !(fence.is_open() || in_draft) => {
                    headers.push((header, rows, offset, offset + line.len()));
                    fence = Fence::default();
                }
                _ => fence.feed(line),
            }
            rows += 1;
            offset += line.len();
        }
        let ends = headers
            .iter()
            .skip(1)
            .map(|&(_, row, start, _)| (row, start));
        let ends = ends.chain([(rows, text.len())]);
        let sections = headers.iter().zip(ends);
        let sections = sections.map(|(&(header, row, _, body), (end_row, end))| Section {
            role: header.role,
            stamp: header.stamp,
            row,
            end_row,
            body: &text[body..end],
        });
        Self {
            sections: sections.collect(),
            rows,
        }
    }

    /// The last section, if it is the user's: what a send would send.
    pub fn draft(&self) -> Option<&Section<'a>> {
        self.sections.last().filter(|last| last.role == Role::User)
    }

    /// The sections before the draft.
    pub fn past(&self) -> &[Section<'a>] {
        &self.sections[..self.sections.len() - usize::from(self.draft().is_some())]
    }

    /// The conversation before the draft, without local commands and abandoned drafts.
    pub fn exchanges(&self) -> Vec<Exchange<'_, 'a>> {
        let mut exchanges: Vec<Exchange> = Vec::new();
        for section in self.past() {
            match (section.role, exchanges.last_mut()) {
                (Role::Assistant, Some(last)) if last.reply.is_none() => last.reply = Some(section),
                (Role::Assistant, _) => exchanges.push(Exchange {
                    message: None,
                    reply: Some(section),
                }),
                (Role::User, _) => exchanges.push(Exchange {
                    message: Some(section),
                    reply: None,
                }),
            }
        }
        exchanges.retain(|exchange| match (exchange.message, exchange.reply) {
            (Some(message), None) => {
                message.stamp != Stamp::Unsent && !command::is_local(&message.spoken())
            }
            _ => true,
        });
        exchanges
    }

    /// The exchange that holds the line `row`; from the draft, the last one.
    pub fn exchange_at(&self, row: usize) -> Option<Exchange<'_, 'a>> {
        let exchanges = self.exchanges().into_iter();
        exchanges.take_while(|it| it.rows().start <= row).last()
    }
}

/// A message and the reply to it. Editing can leave either alone.
#[derive(Clone, Copy, Debug)]
pub struct Exchange<'d, 'a> {
    pub message: Option<&'d Section<'a>>,
    pub reply: Option<&'d Section<'a>>,
}

impl Exchange<'_, '_> {
    pub fn rows(&self) -> std::ops::Range<usize> {
        let first = self.message.or(self.reply).map_or(0, |it| it.row);
        first..self.reply.or(self.message).map_or(0, |it| it.end_row)
    }
}

#[cfg(test)]
mod tests;
