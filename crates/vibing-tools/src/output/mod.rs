//! What tools show the model: lines, listings and media, each within its limit.

pub(crate) mod media;
pub(crate) mod pdf;

use std::borrow::Cow;
use std::fmt::Write;

use bstr::ByteSlice;

/// In bytes, for each text block.
pub const OUTPUT_LIMIT: usize = 64_000;
const DEFAULT_LINES: usize = 2000;
/// In bytes. A line that is asked for by itself may fill the result.
const LONGEST_LINE: usize = 4000;
/// Leaves room for the notes, so that the middle is never cut out.
const ROOM: usize = OUTPUT_LIMIT - 1000;

/// Cuts the middle out of a text that is over `limit` bytes, and says so in its place.
pub fn cap(text: String, limit: usize) -> String {
    if text.len() <= limit {
        return text;
    }
    let head = text.floor_char_boundary(limit / 2);
    let tail = text.ceil_char_boundary(text.len() - limit / 2);
    let (start, end, cut) = (&text[..head], &text[tail..], tail - head);
    format!("{start}\n[… {cut} bytes truncated …]\n{end}")
}

/// A list's first `most` lines, and a count of the rest.
pub(crate) fn listing(mut lines: Vec<String>, most: usize) -> String {
    if let Some(more @ 1..) = lines.len().checked_sub(most) {
        lines.truncate(most);
        lines.push(format!("[{more} more]"));
    }
    lines.join("\n")
}

/// A line as the model sees it: without its ending, and cut after `limit` bytes.
pub(crate) fn shown(line: &[u8], limit: usize) -> Cow<'_, str> {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if line.len() <= limit {
        return String::from_utf8_lossy(line);
    }
    let starts_character = |at: &usize| line[*at] & 0xC0 != 0x80;
    let end = (0..=limit).rfind(starts_character).unwrap_or(0);
    let (start, cut) = (String::from_utf8_lossy(&line[..end]), line.len() - end);
    format!("{start}[… {cut} more bytes on this line, truncated]").into()
}

/// The lines that a call asks for.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    /// From 1.
    pub first: usize,
    pub lines: usize,
}

impl Page {
    pub fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        Self {
            first: offset.unwrap_or(1).max(1),
            lines: limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES),
        }
    }

    /// Numbers as many of `lines` as fit, which start at the page's first. Also returns the number
    /// of the line after them.
    pub fn numbered<'a>(self, lines: impl Iterator<Item = &'a [u8]>) -> (String, usize) {
        let longest = if self.lines == 1 {
            ROOM / 4
        } else {
            LONGEST_LINE
        };
        let (mut listing, mut next) = (String::new(), self.first);
        for line in lines.take(self.lines) {
            let line = shown(line, longest);
            if listing.len() + line.len() > ROOM {
                break;
            }
            let _ = writeln!(listing, "{next}\t{line}");
            next += 1;
        }
        (listing, next)
    }
}

/// Numbered lines from line `offset` on, as many as fit, and where to go on.
pub fn numbered(text: &[u8], offset: Option<usize>, limit: Option<usize>) -> String {
    let page = Page::new(offset, limit);
    let (listing, next) = page.numbered(text.lines_with_terminator().skip(page.first - 1));
    match text.lines_with_terminator().count() {
        0 => "[The file is empty.]\n".into(),
        total if page.first > total => format!("[The file ends at line {total}.]\n"),
        total if next <= total => {
            format!("{listing}[{total} lines in all; go on at offset {next}.]\n")
        }
        _ => listing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_both_ends_and_whole_characters() {
        for offset in 0..4 {
            let text = format!("<{}{}>", "x".repeat(offset), "😀".repeat(100_000));
            let capped = cap(text, 1000);
            assert!(capped.starts_with('<') && capped.ends_with("😀>"));
            assert!(capped.contains("bytes truncated") && capped.len() < 1100);
        }
    }
}
