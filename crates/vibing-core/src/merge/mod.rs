//! Line diffs of bytes, and taking changes back out of a text that has moved on since.
//!
//! A change is split into *parts*, one for each run of changed lines. A part can be taken back
//! while its own lines are untouched, whatever has happened around them. Moving those lines or
//! running a formatter on them does not count as touching them.

mod correction;
mod excerpt;
mod locate;
mod reversal;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, TextDiff};

pub use correction::Correction;
pub use excerpt::Excerpt;
pub use reversal::{Fate, Region, Reversal};

/// A file's bytes, or `None` where there is no file.
pub type Content<'a> = Option<&'a [u8]>;

/// Lines with their endings. Only `\n` ends one.
pub fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.lines_with_terminator().collect()
}

/// Whether there is a NUL near the start, which is how git tells.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}

/// The line ending that most lines have.
pub fn line_ending(bytes: &[u8]) -> &'static str {
    let crlf = bytes.find_iter("\r\n").count();
    let mostly = crlf > 0 && crlf * 2 > memchr::memchr_iter(b'\n', bytes).count();
    if mostly { "\r\n" } else { "\n" }
}

/// Whether a change of indentation is an edit in this file's language.
fn is_indent_significant(path: &Path) -> bool {
    const BY_INDENT: [&str; 12] = [
        "Makefile", "coffee", "elm", "fs", "gd", "hs", "md", "nim", "py", "pyi", "yaml", "yml",
    ];
    let kind = path.extension().or(path.file_name());
    BY_INDENT.iter().any(|it| kind == Some(it.as_ref()))
}

/// A unified diff, for people to read.
pub fn unified(name: &str, old: Content, new: Content) -> String {
    let label =
        |side, content: Content| content.map_or("/dev/null".into(), |_| format!("{side}/{name}"));
    let text = |content: Content| content.unwrap_or_default().to_str_lossy().into_owned();
    let diff = TextDiff::from_lines(text(old), text(new));
    let mut unified = diff.unified_diff();
    unified
        .header(&label('a', old), &label('b', new))
        .to_string()
}

/// A run of changed lines, counted from 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// In order, and with an unchanged line between any two.
pub fn hunks(old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
    let mut hunks: Vec<Hunk> = Vec::new();
    let (mut old_at, mut new_at) = (0, 0);
    for operation in similar::capture_diff_slices(Algorithm::Myers, old, new) {
        let old = old_at..old_at + operation.old_range().len();
        let new = new_at..new_at + operation.new_range().len();
        (old_at, new_at) = (old.end, new.end);
        match hunks.last_mut() {
            _ if operation.tag() == DiffTag::Equal => {}
            Some(last) if last.old.end == old.start => {
                (last.old.end, last.new.end) = (old.end, new.end)
            }
            _ => hunks.push(Hunk { old, new }),
        }
    }
    hunks
}

/// The parts of a change. Creating or deleting a file, or changing a binary one, is one part.
pub fn parts(before: Content, after: Content) -> Vec<Hunk> {
    let (old, new) = (
        lines(before.unwrap_or_default()),
        lines(after.unwrap_or_default()),
    );
    if is_whole(before, after) {
        let (old, new) = (0..old.len(), 0..new.len());
        return vec![Hunk { old, new }];
    }
    hunks(&old, &new)
}

fn is_whole(before: Content, after: Content) -> bool {
    before.is_none_or(is_binary) || after.is_none_or(is_binary)
}

/// Makes the change from `before` to `after` in another `text`. Returns `None` if they conflict.
pub fn apply(before: &[u8], after: &[u8], text: &[u8]) -> Option<Vec<u8>> {
    let parts = parts(Some(after), Some(before)).into_iter();
    let parts: Vec<_> = parts.map(|hunk| (hunk, Fate::Revert(0))).collect();
    let mut reversal = Reversal::of(Some(text));
    let conflicts = reversal.revert(Some(after), Some(before), &parts);
    reversal.result().filter(|_| conflicts.is_empty())
}
