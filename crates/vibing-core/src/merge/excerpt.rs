//! A change in a few lines, for a chat.

use bstr::ByteSlice;

use super::{hunks, is_binary, lines};

const MOST_LINES: usize = 8;
/// In characters.
const LONGEST_LINE: usize = 120;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Excerpt {
    pub added: usize,
    pub removed: usize,
    /// The first line that differs, from 1.
    pub line: usize,
    /// The first changed lines, each after `+ ` or `- `, without the indent that they share.
    pub lines: Vec<String>,
}

impl Excerpt {
    pub fn of(before: &[u8], after: &[u8]) -> Self {
        if is_binary(before) || is_binary(after) {
            return Self {
                line: 1,
                ..Self::default()
            };
        }
        let (old, new) = (lines(before), lines(after));
        let hunks = hunks(&old, &new);
        let (removed, added): (usize, usize) = (
            hunks.iter().map(|it| it.old.len()).sum(),
            hunks.iter().map(|it| it.new.len()).sum(),
        );
        // A long removal must leave room for what replaces it.
        let most_removed = if added + removed > MOST_LINES && added > 0 {
            MOST_LINES / 2 - 1
        } else {
            MOST_LINES
        };
        let changed = hunks.iter().flat_map(|hunk| {
            let removed = old[hunk.old.clone()]
                .iter()
                .take(most_removed)
                .map(|it| ('-', *it));
            removed.chain(new[hunk.new.clone()].iter().map(|it| ('+', *it)))
        });
        let shown: Vec<_> = changed
            .take(MOST_LINES)
            .map(|(sign, line)| (sign, line.trim_ascii_end()))
            .collect();
        let indents = shown
            .iter()
            .filter(|it| !it.1.is_empty())
            .map(|it| it.1.len() - it.1.trim_ascii_start().len());
        let indent = indents.min().unwrap_or(0);
        let describe = |(sign, line): &(char, &[u8])| {
            let mut characters = line.get(indent..).unwrap_or_default().chars();
            let text: String = characters.by_ref().take(LONGEST_LINE).collect();
            let more = if characters.next().is_some() {
                "…"
            } else {
                ""
            };
            format!("{sign} {}{more}", text.replace('\t', "  "))
                .trim_end()
                .to_owned()
        };
        let mut lines: Vec<_> = shown.iter().map(describe).collect();
        let more = added + removed - lines.len();
        lines.extend((more > 0).then(|| format!("… {more} more")));
        Self {
            added,
            removed,
            line: hunks.first().map_or(1, |it| it.new.start + 1),
            lines,
        }
    }

    /// As `+3 -1`.
    pub fn counts(&self) -> String {
        format!("+{} -{}", self.added, self.removed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_shows_both_sides_of_a_long_change() {
        let short = Excerpt::of(b"a\r\n\t\tb\r\n", b"a\r\n\t\tB\r\n\t\t\tc\r\n");
        assert_eq!(
            (short.counts(), short.line, short.lines.join("|")),
            ("+2 -1".into(), 2, "- b|+ B|+   c".into())
        );
        let long = Excerpt::of("old\n".repeat(20).as_bytes(), "new\n".repeat(20).as_bytes());
        assert_eq!(long.lines[2..4], ["- old", "+ new"]);
        assert_eq!(long.lines.last().unwrap(), "… 32 more");
    }
}
