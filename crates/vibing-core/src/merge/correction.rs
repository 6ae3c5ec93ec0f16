//! Recognising an edit that takes back someone else's change.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;

use super::locate::differ_only_in_format;
use super::{Hunk, hunks, is_indent_significant, lines};
use crate::digest::Digest;

/// One run of changed lines. Spacing and blank lines do not count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Correction {
    removed: HashSet<Digest>,
    added: HashSet<Digest>,
    /// The lines above and below, which place a change that only adds or only removes.
    neighbours: [Option<Digest>; 2],
    /// Where it starts in the old text, from 1.
    pub line: usize,
}

impl Correction {
    /// The runs in which `after` differs from `before`, less those that only change the format.
    pub fn between(path: &Path, before: &[u8], after: &[u8]) -> Vec<Self> {
        let (old, new) = (lines(before), lines(after));
        Self::of(path, [&old, &new], &hunks(&old, &new))
    }

    /// Where a hunk replaces line for line, each line also counts by itself.
    pub fn of(path: &Path, [old, new]: [&[&[u8]]; 2], hunks: &[Hunk]) -> Vec<Self> {
        let keeps_indent = is_indent_significant(path);
        let key = |line: &&[u8]| {
            let indent = &line[..line.len() - line.trim_ascii_start().len()];
            // A comment at its end does not make it another line.
            let comment = [" # ", " // ", " -- "]
                .into_iter()
                .filter_map(|it| line[indent.len()..].find(it))
                .min();
            let mut text = bstr::join(
                " ",
                words(&line[..comment.map_or(line.len(), |at| indent.len() + at)]),
            );
            let is_blank = text.is_empty();
            text.extend(indent.iter().filter(|_| keeps_indent));
            (!is_blank).then(|| Digest::of(text))
        };
        let names = |lines: &[&[u8]]| -> Vec<Vec<u8>> {
            lines
                .iter()
                .flat_map(|it| words(it))
                .filter(|it| is_word(it[0]))
                .map(Vec::from)
                .collect()
        };
        let one = |(was, is): (Range<usize>, Range<usize>)| {
            let (gone, came) = (old.get(was.clone())?, new.get(is)?);
            let [removed, added] =
                [gone, came].map(|it| it.iter().filter_map(key).collect::<HashSet<_>>());
            (removed != added
                && !(differ_only_in_format(gone, came, keeps_indent) && names(gone) == names(came)))
            .then(|| Self {
                removed: &removed - &added,
                added: &added - &removed,
                neighbours: [
                    old[..was.start].iter().rev().find_map(key),
                    old[was.end..].iter().find_map(key),
                ],
                line: was.start + 1,
            })
        };
        let runs = hunks.iter().flat_map(|Hunk { old, new }| {
            let is_paired = old.len() == new.len() && old.len() > 1;
            let pairs = old.clone().zip(new.clone()).filter(move |_| is_paired);
            [(old.clone(), new.clone())]
                .into_iter()
                .chain(pairs.map(|(a, b)| (a..a + 1, b..b + 1)))
        });
        runs.filter_map(one).collect()
    }

    pub fn is_undone_by(&self, edit: &Self) -> bool {
        let same_neighbours = self
            .neighbours
            .iter()
            .zip(&edit.neighbours)
            .filter(|(a, b)| a == b)
            .count();
        let (brings_back, drops) = (
            self.removed.is_subset(&edit.added),
            self.added.is_subset(&edit.removed),
        );
        match (self.removed.is_empty(), self.added.is_empty()) {
            // Rewriting a line that was added is ordinary work. Only dropping it takes the change back.
            (true, _) => drops && edit.added.is_empty() && same_neighbours > 0,
            (_, true) => brings_back && same_neighbours > 0,
            // An earlier edit may have replaced the new lines already.
            _ => brings_back && (drops || same_neighbours == 2),
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Names, numbers and single signs.
fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.chunk_by(|a, b| is_word(*a) && is_word(*b))
        .filter(|it| !it[0].is_ascii_whitespace())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The user goes from the first text to the second, and the agent on to the third.
    fn undoes(file: &str, texts: [&str; 3]) -> bool {
        let between = |at: usize| {
            Correction::between(
                file.as_ref(),
                texts[at].as_bytes(),
                texts[at + 1].as_bytes(),
            )
        };
        between(0)
            .iter()
            .any(|it| between(1).iter().any(|edit| it.is_undone_by(edit)))
    }

    #[test]
    fn putting_old_lines_back_undoes_a_change() {
        assert!(undoes(
            "a.c",
            ["a\nx = 5\nb\n", "a\nx = 30\nb\n", "a\n  x=5\r\nnew\nb\n"]
        ));
        assert!(undoes(
            "a.c",
            ["a\nx\ny\nb\n", "a\nX\nY\nb\n", "a\nX\ny\nb\n"]
        ));
        assert!(undoes("a.c", ["a\nlog\nb\n", "a\nb\n", "a\nlog\nb\n"]));
        assert!(undoes("a.c", ["'a b'\n", "'ab'\n", "'a b' // why\n"]));
        assert!(undoes("a.c", ["a\nb\n", "a\nguard\nb\n", "a\nb\n"]));
        assert!(undoes(
            "a.py",
            ["if a:\n  b\n  c\n", "if a:\n  b\nc\n", "if a:\n  b\n  c\n"]
        ));
    }

    #[test]
    fn other_work_does_not() {
        assert!(!undoes("a.c", ["a\nx = 5\n", "a\nx = 30\n", "a\nx = 60\n"]));
        assert!(!undoes("a.c", ["a\nb\n", "a\ngaurd\nb\n", "a\nguard\nb\n"]));
        assert!(!undoes(
            "a.c",
            ["a\n}\nb\nc\nd\n", "a\nb\nc\nd\n", "a\nb\nc\n}\nd\n"]
        ));
        assert!(!undoes(
            "a.c",
            ["f(a,\n  b)\n", "f(a, b)\n", "f(a,\n  b)\n"]
        ));
    }
}
