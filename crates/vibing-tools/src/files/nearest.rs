//! The part of a file that is most like an `old_string` that was not found.

use std::collections::HashMap;

use bstr::ByteSlice;
use similar::TextDiff;

use crate::output::Page;

const MOST_SHOWN: usize = 30;
/// Lines are compared letter by letter only if they share a word, and only this many.
const MOST_COMPARED: usize = 200;
const LONGEST_COMPARED: usize = 400;
/// How alike two lines must be, from 0 to 1.
const LIKENESS: f32 = 0.6;

/// Returns numbered lines.
pub fn nearest(text: &[u8], old: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().collect();
    let wanted: Vec<_> = old.lines().map(|it| it.trim().as_bytes()).collect();
    let start = by_equal_lines(&lines, &wanted).or_else(|| by_longest_line(&lines, &wanted))?;
    let page = Page::new(Some(start + 1), Some(wanted.len().min(MOST_SHOWN)));
    Some(page.numbered(lines[start..].iter().copied()).0)
}

/// Each line that differs only in its indentation votes for a start, by its length.
fn by_equal_lines(lines: &[&[u8]], wanted: &[&[u8]]) -> Option<usize> {
    let offsets: HashMap<_, _> = wanted
        .iter()
        .enumerate()
        .map(|(offset, line)| (line, offset))
        .rev()
        .filter(|it| it.0.len() > 2)
        .collect();
    let mut votes = HashMap::<usize, usize>::new();
    for (at, line) in lines.iter().map(|it| it.trim()).enumerate() {
        if let Some(offset) = offsets.get(&line) {
            *votes.entry(at.saturating_sub(*offset)).or_default() += line.len();
        }
    }
    votes
        .into_iter()
        .max_by_key(|&(start, votes)| (votes, std::cmp::Reverse(start)))
        .map(|it| it.0)
}

fn by_longest_line(lines: &[&[u8]], wanted: &[&[u8]]) -> Option<usize> {
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|it| it.1.len())?;
    let words: Vec<_> = longest
        .fields_with(|it| !it.is_alphanumeric() && it != '_')
        .take(20)
        .collect();
    let shared = |line: &[u8]| {
        words
            .iter()
            .filter(|it| line.contains_str(it))
            .map(|it| it.len())
            .sum::<usize>()
    };
    let short = lines
        .iter()
        .enumerate()
        .filter(|it| it.1.len().max(longest.len()) <= LONGEST_COMPARED);
    let mut candidates: Vec<_> = short
        .map(|(at, line)| (shared(line), at))
        .filter(|it| it.0 > 0)
        .collect();
    candidates.sort_by_key(|it| std::cmp::Reverse(it.0));
    let ratios = candidates
        .iter()
        .take(MOST_COMPARED)
        .map(|&(_, at)| (TextDiff::from_chars(*longest, lines[at].trim()).ratio(), at));
    let (ratio, at) = ratios.rev().max_by(|a, b| a.0.total_cmp(&b.0))?;
    (ratio >= LIKENESS).then(|| at.saturating_sub(offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_other_indentation_a_changed_line_and_a_typo_but_not_unrelated_text() {
        let text = b"fn a() {\r\n\tlet total = price * count;\r\n\tsend(total);\r\n}\r\n";
        let both = "2\t\tlet total = price * count;\n3\t\tsend(total);\n";
        assert_eq!(
            nearest(text, "  let total = price * count;\n  send(total);").unwrap(),
            both
        );
        assert_eq!(nearest(text, "let sum = 0;\nsend(total);").unwrap(), both);
        assert_eq!(
            nearest(text, "let total = prize * count").unwrap(),
            "2\t\tlet total = price * count;\n"
        );
        assert_eq!(nearest(text, "import os"), None);
        assert_eq!(nearest(text, "\n"), None);
    }
}
