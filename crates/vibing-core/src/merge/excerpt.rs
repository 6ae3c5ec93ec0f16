//! A change in a few lines, for a chat.

use bstr::ByteSlice;

use super::{hunks, is_binary, lines};

const MOST_LINES: usize = 8;
/// In characters.
const LONGEST_LINE: usize = 120;
const LEAD: usize = 20;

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
        // Long lines are shown from shortly before where the first pair of them differs.
        let pair = hunks
            .first()
            .filter(|it| !it.old.is_empty() && !it.new.is_empty());
        let shared = pair.map_or(0, |it| {
            let both = old[it.old.start].chars().zip(new[it.new.start].chars());
            both.skip(indent).take_while(|(a, b)| a == b).count()
        });
        let skipped = if shared < LONGEST_LINE - LEAD {
            0
        } else {
            shared - LEAD
        };
        let describe = |(sign, line): &(char, &[u8])| {
            let line = line.get(indent..).unwrap_or_default();
            let skipped = if line.len() > LONGEST_LINE {
                skipped
            } else {
                0
            };
            let lead = (skipped > 0).then_some('…');
            let mut characters = lead.into_iter().chain(line.chars().skip(skipped));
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
        let is_unseen = matches!(shown[..], [('-', old), ('+', new)] if old == new);
        lines.extend(is_unseen.then(|| "Only the end of the line differs".into()));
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
        let [old, new] = ["z=1", "z=2"].map(|it| "x".repeat(400) + it);
        let wide = Excerpt::of(old.as_bytes(), new.as_bytes());
        assert_eq!(wide.lines[1], format!("+ …{}z=2", "x".repeat(18)));
        assert_eq!(Excerpt::of(b"a\n", b"a").lines.len(), 3);
    }
}
