//! A file's text as a language server counts it: positions, and edits to it.

use std::ops;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use vibing_core::chat::frontmatter::BOM;
use vibing_core::merge;

use crate::output::shown;
use crate::registry::ToolError;
use crate::syntax::name_parts;

/// What a server's columns count.
#[derive(Clone, Copy, Debug, Deserialize)]
pub enum Encoding {
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "utf-16")]
    Utf16,
    #[serde(rename = "utf-32")]
    Utf32,
}

impl Encoding {
    /// Each character's offset in bytes, and its width in columns.
    fn characters(self, line: &[u8]) -> impl Iterator<Item = (usize, usize)> {
        line.char_indices().map(move |(start, end, c)| match self {
            Self::Utf8 => (start, end - start),
            Self::Utf16 => (start, c.len_utf16()),
            Self::Utf32 => (start, 1),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub line: usize,
    pub character: usize,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Range {
    pub start: Position,
    pub end: Position,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TextEdit {
    pub range: Range,
    pub new_text: String,
}

pub struct Text {
    bytes: Vec<u8>,
    /// Where each line starts. A byte order mark is no part of the first.
    starts: Vec<usize>,
}

impl Text {
    pub fn new(bytes: Vec<u8>) -> Self {
        let first = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        let others = memchr::memchr_iter(b'\n', &bytes).map(|at| at + 1);
        Self {
            starts: [first].into_iter().chain(others).collect(),
            bytes,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// From 0, and without its ending.
    pub fn line(&self, line: usize) -> Option<&[u8]> {
        self.bytes[*self.starts.get(line)?..].lines().next()
    }

    /// Where `symbol` stands on a line, counted from 1. Of a qualified name that is the last part.
    /// With no symbol, all of the line but its indentation.
    pub fn find(
        &self,
        number: usize,
        symbol: Option<&str>,
        encoding: Encoding,
    ) -> Result<Range, ToolError> {
        let row = number.checked_sub(1);
        let Some((row, line)) = row.and_then(|row| Some((row, self.line(row)?))) else {
            let count = self.bytes.lines().count();
            return Err(ToolError(format!(
                "There is no line {number}: the file has lines 1 to {count}"
            )));
        };
        let columns = match symbol {
            None => {
                line.iter()
                    .take_while(|it| it.is_ascii_whitespace())
                    .count()..line.len()
            }
            Some(symbol) => (columns_of(symbol, line))
                .or_else(|| columns_of(name_parts(symbol).last()?, line))
                .ok_or_else(|| {
                    let line = shown(line, 200);
                    ToolError(format!("`{symbol}` is not on line {number}: {line}"))
                })?,
        };
        let position = |column| Position {
            line: row,
            character: encoding.characters(&line[..column]).map(|it| it.1).sum(),
        };
        Ok(Range {
            start: position(columns.start),
            end: position(columns.end),
        })
    }

    /// As the protocol says, a position past the end of a line or of the text stands for that end.
    fn offset(&self, position: Position, encoding: Encoding) -> usize {
        let Some(line) = self.line(position.line) else {
            return self.bytes.len();
        };
        let mut passed = 0;
        let found = encoding.characters(line).find(|(_, width)| {
            passed += width;
            passed > position.character
        });
        self.starts[position.line] + found.map_or(line.len(), |(start, _)| start)
    }

    fn span(&self, range: Range, encoding: Encoding) -> ops::Range<usize> {
        self.offset(range.start, encoding)..self.offset(range.end, encoding)
    }

    pub fn slice(&self, range: Range, encoding: Encoding) -> &[u8] {
        self.bytes.get(self.span(range, encoding)).unwrap_or(&[])
    }

    /// New lines take the file's own ending. `None` if the edits overlap.
    pub fn edited(&self, edits: &[TextEdit], encoding: Encoding) -> Option<Self> {
        let span = |edit: &TextEdit| self.span(edit.range, encoding);
        let mut edits: Vec<_> = edits.iter().map(|it| (span(it), &it.new_text)).collect();
        // The sort is stable, so insertions at one place keep their order.
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let ending = merge::line_ending(&self.bytes);
        let (mut new, mut done) = (Vec::with_capacity(self.bytes.len()), 0);
        for (span, text) in edits {
            self.bytes.get(span.clone())?;
            new.extend_from_slice(self.bytes.get(done..span.start)?);
            new.extend(text.replace("\r\n", "\n").replace('\n', ending).bytes());
            done = span.end;
        }
        new.extend_from_slice(&self.bytes[done..]);
        Some(Self::new(new))
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// The first match that is a whole word, else the first of any kind.
fn columns_of(symbol: &str, line: &[u8]) -> Option<ops::Range<usize>> {
    let symbol = symbol.trim().as_bytes();
    let in_word = |at: Option<usize>| {
        at.and_then(|at| line.get(at))
            .is_some_and(|it| is_word(*it))
    };
    let whole = |at: &usize| !in_word(at.checked_sub(1)) && !in_word(Some(at + symbol.len()));
    let start = line.find_iter(symbol).find(whole).or(line.find(symbol))?;
    let is_name = symbol.iter().all(|it| is_word(*it) || b".:->".contains(it));
    let last_part = symbol.rfind_byteset(b".:>").map(|at| at + 1);
    let skipped = last_part.filter(|at| is_name && *at < symbol.len());
    Some(start + skipped.unwrap_or(0)..start + symbol.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENCODINGS: [Encoding; 3] = [Encoding::Utf8, Encoding::Utf16, Encoding::Utf32];

    fn column(line: &str, symbol: &str, encoding: Encoding) -> usize {
        let found = Text::new(line.into()).find(1, Some(symbol), encoding);
        found.unwrap().start.character
    }

    #[test]
    fn columns_are_counted_in_the_servers_encoding() {
        let columns = ENCODINGS.map(|encoding| column("\u{feff}\"😀\" foo", "foo", encoding));
        assert_eq!(columns, [7, 5, 4]);
    }

    #[test]
    fn a_symbol_is_a_whole_word_and_the_last_part_of_a_name() {
        assert_eq!(column("valid(id)", "id", Encoding::Utf8), 6);
        assert_eq!(column("x = a::b.run()", "a::b.run", Encoding::Utf8), 9);
    }

    #[test]
    fn overlapping_edits_are_refused() {
        let text = Text::new("abc\n".into());
        let edit = |symbol| TextEdit {
            range: text.find(1, Some(symbol), Encoding::Utf8).unwrap(),
            new_text: String::new(),
        };
        assert!(
            text.edited(&[edit("ab"), edit("bc")], Encoding::Utf8)
                .is_none()
        );
    }

    #[test]
    fn edits_change_their_ranges_and_no_other_byte() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let ending = random.choice(["\n", "\r\n"]).unwrap();
            let encoding = random.choice(ENCODINGS).unwrap();
            let mut source = String::from(random.choice(["", "\u{feff}"]).unwrap());
            for _ in 0..4 {
                let mut filler = || random.choice(["", "😀 ", "é日 ", "\t"]).unwrap();
                source += &format!("{}{}old {}{ending}", filler(), filler(), filler());
            }
            let text = Text::new(source.clone().into());
            let edit = |line| TextEdit {
                range: text.find(line, Some("old"), encoding).unwrap(),
                new_text: "a\nb".into(),
            };
            let mut edits: Vec<_> = (1..=4).map(edit).collect();
            random.shuffle(&mut edits);
            let expected = source.replace("old", &format!("a{ending}b"));
            assert_eq!(
                text.edited(&edits, encoding).unwrap().bytes,
                expected.as_bytes()
            );
        }
    }
}
