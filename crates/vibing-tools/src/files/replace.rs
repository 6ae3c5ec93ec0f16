//! Putting the model's text into a file's, without touching the bytes around it.
//!
//! The model never sees a `\r` at a line's end or a byte order mark, so it cannot be expected to
//! write them.

use std::ops::Range;

use bstr::ByteSlice;
use vibing_core::chat::frontmatter::BOM;
use vibing_core::merge;

/// How many places of an ambiguous match are named.
const MOST_NAMED: usize = 10;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplaceError {
    #[error("old_string was not found; copy it exactly from the file, without line numbers")]
    NotFound,
    #[error(
        "old_string matches {count} places, at lines {lines}; include more lines around it, or set replace_all"
    )]
    Ambiguous { count: usize, lines: String },
}

/// Returns the new text, and how many places were replaced. `old` is not empty.
pub fn replace(
    text: &[u8],
    old: &str,
    new: &str,
    all: bool,
) -> Result<(Vec<u8>, usize), ReplaceError> {
    // Naming a `\r` is how line endings are changed on purpose.
    let literal = old.contains('\r');
    let places = if literal {
        find(text, old, all)
    } else {
        find_in_lines(text, old, all)
    };
    match places.len() {
        0 => return Err(ReplaceError::NotFound),
        count if count > 1 && !all => {
            let line = |place: &Range<usize>| {
                (text[..place.start].find_iter("\n").count() + 1).to_string()
            };
            let mut lines: Vec<_> = places.iter().take(MOST_NAMED).map(line).collect();
            lines.extend((count > MOST_NAMED).then(|| "…".into()));
            return Err(ReplaceError::Ambiguous {
                count,
                lines: lines.join(", "),
            });
        }
        _ => {}
    }
    let usual = merge::line_ending(text);
    let (mut result, mut copied) = (Vec::with_capacity(text.len() + new.len()), 0);
    for place in &places {
        result.extend(&text[copied..place.start]);
        if literal {
            result.extend(new.as_bytes());
        } else {
            let rest = &text[place.start..];
            let nearest = rest
                .lines_with_terminator()
                .next()
                .filter(|_| new.contains('\n'));
            let ending = nearest.and_then(ending_of).unwrap_or(usual);
            result.extend(with_endings(&text[place.clone()], new, ending));
        }
        copied = place.end;
    }
    result.extend(&text[copied..]);
    Ok((result, places.len()))
}

/// `new` in the place of all of `text`, with its line endings and byte order mark.
pub fn rewrite(text: &[u8], new: &str) -> Vec<u8> {
    let body = text.strip_prefix(BOM).unwrap_or(text);
    let mut result = match new.contains('\r') {
        true => new.into(),
        false => with_endings(body, new, merge::line_ending(body)),
    };
    if text.starts_with(BOM) && !result.starts_with(BOM) {
        result.splice(..0, BOM.iter().copied());
    }
    result
}

/// Where only one place is wanted, a second that overlaps the first counts too.
fn find(text: &[u8], old: &str, all: bool) -> Vec<Range<usize>> {
    let mut starts: Vec<_> = text.find_iter(old).collect();
    if let [only] = starts[..]
        && !all
    {
        starts.extend(text.rfind(old).filter(|last| *last != only));
    }
    starts
        .into_iter()
        .map(|start| start..start + old.len())
        .collect()
}

/// As [`find`], but `\n` matches either line ending.
fn find_in_lines(text: &[u8], old: &str, all: bool) -> Vec<Range<usize>> {
    let returns = text.find_iter("\r\n").enumerate();
    let dropped: Vec<_> = returns.map(|(earlier, at)| at - earlier).collect();
    let original = |at: usize| at + dropped.partition_point(|newline| *newline < at);
    let places = find(&text.replace("\r\n", "\n"), old, all).into_iter();
    places
        .map(|place| original(place.start)..original(place.end))
        .collect()
}

fn ending_of(line: &[u8]) -> Option<&'static str> {
    ["\r\n", "\n"]
        .into_iter()
        .find(|ending| line.ends_with_str(ending))
}

/// `new`, where each line that stands for one of `old` has that line's ending, and others `ending`.
fn with_endings(old: &[u8], new: &str, ending: &'static str) -> Vec<u8> {
    if ending == "\n" && !old.contains(&b'\r') {
        return new.into();
    }
    let (plain, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    let new = merge::lines(new.as_bytes());
    let mut endings: Vec<_> = old.lines_with_terminator().map(ending_of).collect();
    for hunk in merge::hunks(&merge::lines(&plain), &new).iter().rev() {
        let own = endings[hunk.old.clone()].iter().copied();
        let own: Vec<_> = own
            .chain(std::iter::repeat(None))
            .take(hunk.new.len())
            .collect();
        endings.splice(hunk.old.clone(), own);
    }
    let lines = new
        .iter()
        .zip(endings)
        .map(|(line, own)| match line.strip_suffix(b"\n") {
            Some(body) => [body, own.unwrap_or(ending).as_bytes()],
            None => [*line, b""],
        });
    bstr::concat(lines.flatten())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(text: &str, old: &str, new: &str, expect: &str) {
        let (result, _) = replace(text.as_bytes(), old, new, false).unwrap();
        assert_eq!(result.as_bstr(), expect);
    }

    #[test]
    fn new_lines_end_as_their_neighbours_do() {
        check("a\r\nb\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\n");
        check("a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n");
        check("a\r\nb\r\n", "\nb", "", "a\r\n");
        check("a\r\nb", "b", "b\nc", "a\r\nb\r\nc");
    }

    #[test]
    fn mixed_endings_stay_where_they_were() {
        check("a\r\nb\nc\r\n", "b", "B", "a\r\nB\nc\r\n");
        check("a\r\nb\nc\r\n", "a\nb\nc\n", "a\nB\nc\n", "a\r\nB\nc\r\n");
        assert_eq!(
            rewrite(b"a\r\nb\nc\r\n", "x\na\nb\nc\n"),
            b"x\r\na\r\nb\nc\r\n"
        );
    }

    #[test]
    fn naming_a_return_changes_it() {
        check("a\r\nb\n", "a\r\n", "a\n", "a\nb\n");
    }

    #[test]
    fn overlapping_places_are_ambiguous() {
        assert_eq!(
            replace(b"}\n}\n}\n", "}\n}", "x", false),
            Err(ReplaceError::Ambiguous {
                count: 2,
                lines: "1, 2".into()
            })
        );
    }
}
