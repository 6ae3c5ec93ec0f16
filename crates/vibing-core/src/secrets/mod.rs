//! Recognising secrets, by a file's name or in text, and masking them.
//!
//! Text is searched with one of two levels of confidence. Source code is full of words such as
//! `password` and `token`, so it is searched only for what is certain. Program output, and text that
//! other people will see, is also searched for what is likely.

mod context;
mod forms;
mod known;
mod names;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

pub use forms::holds_private_key;
pub use known::KnownSecrets;
pub use names::{is_plain_source, is_secret_path, is_secret_variable, is_test_key};

/// Replaces a secret in text that people read.
pub const MASK: &str = "[masked]";

/// Replaces a secret in text that the model reads. A change that contains it is refused, so it is
/// not a string that code would use. It is split here so that the agent can edit this file.
pub const MODEL_MASK: &str = concat!("[secret masked", " by vibing]");

/// Stands in a chat in place of a result that holds a secret file's text.
pub const NOT_SAVED: &str = "(secret: sent to the model, and not saved in this chat)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Confidence {
    /// Private keys, and tokens of a known form.
    Certain,
    /// Also values that their context gives away, as in `DB_PASS=x` or `--password x`.
    Likely,
}

/// Finds and masks secrets.
#[derive(Clone, Debug)]
pub struct Scanner {
    confidence: Confidence,
    known: KnownSecrets,
}

impl Scanner {
    pub const fn certain() -> Self {
        Self {
            confidence: Confidence::Certain,
            known: KnownSecrets::new(),
        }
    }

    /// Also finds the `known` secrets, whatever they look like.
    pub const fn likely(known: KnownSecrets) -> Self {
        Self {
            confidence: Confidence::Likely,
            known,
        }
    }

    /// The byte ranges of the secrets in `text`, in order and without overlaps.
    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        forms::find(text, self.confidence, &mut found);
        if self.confidence == Confidence::Likely {
            context::find(text, &mut found);
        }
        self.known.find(text, &mut found);
        found.retain(|range| !is_masked(&text[range.start..]));
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }

    /// Returns `text` with each secret replaced by `mask`, and the number of secrets. A secret of
    /// several lines is replaced line by line, so line numbers stay valid.
    pub fn mask_bytes<'a>(&self, text: &'a [u8], mask: &str) -> (Cow<'a, [u8]>, usize) {
        Self::replace(text, &self.find(text), mask)
    }

    /// As [`Self::mask_for_model`], for the rows of a terminal, where a secret can go on in the next.
    pub fn mask_rows(&self, text: &str) -> String {
        let rows: Vec<_> = text.split_inclusive('\n').collect();
        let mut found = self.find(text.as_bytes());
        let mut start = 0;
        // All rows of a wrapped line but its last are equally long.
        for full in rows.chunk_by(|a, b| a.chars().count() == b.chars().count()) {
            let rest = &text[start..];
            let length = full.iter().map(|it| it.len()).sum::<usize>();
            let end = rest[length..]
                .find('\n')
                .map_or(rest.len(), |it| length + it);
            let (places, line): (Vec<_>, Vec<_>) = (start..)
                .zip(rest[..end].bytes())
                .filter(|it| it.1 != b'\n')
                .unzip();
            let ranges = self.find(&line);
            found.extend(
                ranges
                    .iter()
                    .map(|it| places[it.start]..places[it.end - 1] + 1),
            );
            start += length;
        }
        found.sort_by_key(|it| it.start);
        found.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            last.end = if overlaps {
                last.end.max(next.end)
            } else {
                last.end
            };
            overlaps
        });
        Self::replace(text.as_bytes(), &found, MODEL_MASK)
            .0
            .to_str_lossy()
            .into()
    }

    fn replace<'a>(text: &'a [u8], found: &[Range<usize>], mask: &str) -> (Cow<'a, [u8]>, usize) {
        if found.is_empty() {
            return (text.into(), 0);
        }
        let (mut masked, mut copied) = (Vec::with_capacity(text.len()), 0);
        for range in found {
            masked.extend(&text[copied..range.start]);
            for line in text[range.clone()].lines_with_terminator() {
                let content = line.trim_ascii();
                let indent = line.len() - line.trim_ascii_start().len();
                masked.extend(&line[..indent]);
                if !content.is_empty() {
                    masked.extend(mask.as_bytes());
                }
                masked.extend(&line[indent + content.len()..]);
            }
            copied = range.end;
        }
        masked.extend(&text[copied..]);
        (masked.into(), found.len())
    }

    /// As [`Self::mask_bytes`], for text that people read.
    pub fn mask<'a>(&self, text: &'a str) -> (Cow<'a, str>, usize) {
        self.mask_text(text, MASK)
    }

    pub fn mask_for_model<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.mask_text(text, MODEL_MASK).0
    }

    fn mask_text<'a>(&self, text: &'a str, mask: &str) -> (Cow<'a, str>, usize) {
        match self.mask_bytes(text.as_bytes(), mask) {
            (_, 0) => (text.into(), 0),
            (masked, count) => (masked.to_str_lossy().into_owned().into(), count),
        }
    }
}

/// Returns `text` with each likely secret replaced by [`MASK`], and the number of secrets.
pub fn mask(text: &str) -> (String, usize) {
    let (masked, count) = Scanner::likely(KnownSecrets::new()).mask(text);
    (masked.into(), count)
}

/// Compiles the patterns, which takes a few milliseconds, so that the first tool call need not.
pub fn warm() {
    mask("");
}

fn is_masked(text: &[u8]) -> bool {
    text.starts_with_str(MASK) || text.starts_with_str(MODEL_MASK)
}

/// Compiles a pattern over bytes, in which white space is ignored and classes are ASCII.
fn pattern(text: &str) -> Regex {
    let mut builder = RegexBuilder::new(text);
    let built = builder.unicode(false).ignore_whitespace(true).build();
    built.expect("the patterns of this module are valid")
}

/// Whether a value mixes letters and digits, as generated secrets do and words do not.
fn is_random(value: &[u8], shortest: usize) -> bool {
    value.len() >= shortest
        && value.iter().any(u8::is_ascii_digit)
        && value.iter().any(u8::is_ascii_alphabetic)
}

/// Whether a value only shows where a secret would go, as in documentation and templates.
fn is_placeholder(value: &[u8]) -> bool {
    const SIGNS: [&str; 9] = [
        "example",
        "xxxxx",
        "your_",
        "your-",
        "placeholder",
        "redacted",
        "***",
        "{{",
        "${",
    ];
    let lower = value.to_ascii_lowercase();
    matches!(value.first(), Some(b'$' | b'<' | b'{' | b'%')) && !is_random(value, 16)
        || SIGNS.iter().any(|sign| lower.contains_str(sign))
}
