//! Mentions, and the `Context:` line that lists what the next message will carry.

use std::fmt;
use std::ops::RangeInclusive;

use super::line::Fence;

const CONTEXT: &str = "Context: ";
/// How many places are tried as the end of one mention.
const MOST_ENDS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mention {
    File {
        path: String,
        lines: Option<RangeInclusive<usize>>,
    },
    Agent(String),
    Diagnostics,
    Quickfix,
    Diff,
    /// The buffer in the code window.
    Buffer,
    Selection,
    /// The terminal that was used last.
    Terminal,
    /// Any other word after `@`, read as a file. It counts only if there is one.
    Bare(Box<Self>),
}

impl Mention {
    /// Reads the mention at the start of `text`. Unless it is quoted, a path runs to the next ASCII
    /// space, and so may have words of Japanese text at its end: see [`Self::shorter`].
    fn read(text: &str) -> Option<Self> {
        if let Some(quoted) = text.strip_prefix("@file:\"") {
            let (path, rest) = quoted.split_once('"')?;
            let range = rest.strip_prefix(":L").map(|range| {
                let mut parts = range.split(|it: char| !it.is_ascii_digit() && !"-L".contains(it));
                parts.next().unwrap_or_default()
            });
            return Some(Self::File {
                path: path.into(),
                lines: range.and_then(line_range),
            });
        }
        let whole = text.split(|it: char| it.is_ascii_whitespace()).next()?;
        let word = whole.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*', '。', '、']);
        match word.split_once(':') {
            // `@file:.` and `@file:..` are all punctuation.
            None if word == "@file" && text.starts_with("@file:.") => {
                Some(Self::file(whole.split(',').next()?.strip_prefix("@file:")?))
            }
            Some(("@file", path)) => Some(Self::file(path)),
            Some(("@agent", name)) => Some(Self::Agent(name.into())),
            _ => {
                // A letter such as `é` goes on with the word. Japanese starts another.
                let is_word =
                    |it: char| it.is_alphanumeric() && it < '\u{0e00}' || "_-/.".contains(it);
                match word[1..].split(|it| !is_word(it)).next()? {
                    "diagnostics" => Some(Self::Diagnostics),
                    "quickfix" => Some(Self::Quickfix),
                    "diff" => Some(Self::Diff),
                    "buffer" => Some(Self::Buffer),
                    "selection" => Some(Self::Selection),
                    "terminal" => Some(Self::Terminal),
                    _ if word.len() > 1 => Some(Self::Bare(Self::file(&word[1..]).into())),
                    _ => None,
                }
            }
        }
    }

    /// What the mention would be if it ended earlier, longest first. Japanese puts no space after a
    /// name, so only the files and agents that exist can tell where `@file:a.txtを要約して` ends.
    pub fn shorter(&self) -> Vec<Self> {
        let (name, make): (_, fn(&str) -> Self) = match self {
            Self::File { path, .. } => (path, Self::file),
            Self::Agent(name) => (name, |name| Self::Agent(name.into())),
            _ => return Vec::new(),
        };
        let ends = name.char_indices().rev();
        let ends = ends.filter(|(_, it)| !it.is_ascii() || ",;:!?)]'\"".contains(*it));
        // A path that goes on below a folder is not a mention of that folder.
        let is_whole = |&(at, _): &(usize, char)| {
            let rest = name[at..].split('@').next().unwrap_or_default();
            // In `設計書.md`, the extension shows that the name goes on after `設計`.
            let last_part = name[..at].rsplit('/').next().unwrap_or_default();
            let cuts_name = !last_part.contains('.') && rest.trim_end_matches('.').contains('.');
            at > 0 && !rest.contains('/') && !cuts_name
        };
        ends.filter(is_whole)
            .take(MOST_ENDS)
            .map(|(at, _)| make(&name[..at]))
            .collect()
    }

    /// `PATH`, `PATH:L10` or `PATH:L10-L25`.
    pub fn file(text: &str) -> Self {
        let ranged = text.rsplit_once(":L");
        let ranged = ranged.and_then(|(path, range)| Some((path, Some(line_range(range)?))));
        let (path, lines) = ranged.unwrap_or((text, None));
        Self::File {
            path: path.into(),
            lines,
        }
    }
}

fn line_range(text: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = text
        .split_once(['-', '–', '〜', '～'])
        .unwrap_or((text, text));
    Some(first.parse().ok()?..=last.trim_start_matches('L').parse().ok()?)
}

impl fmt::Display for Mention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { path, lines } => {
                let is_special = |it: char| it.is_whitespace() || ",)".contains(it);
                let is_cut = path.ends_with([';', ':', '!', '?', '。', '、']);
                let quote = if path.contains(is_special) || is_cut {
                    "\""
                } else {
                    ""
                };
                write!(f, "@file:{quote}{path}{quote}")?;
                lines
                    .iter()
                    .try_for_each(|it| write!(f, ":L{}-L{}", it.start(), it.end()))
            }
            Self::Agent(name) => write!(f, "@agent:{name}"),
            Self::Diagnostics => f.write_str("@diagnostics"),
            Self::Quickfix => f.write_str("@quickfix"),
            Self::Diff => f.write_str("@diff"),
            Self::Buffer => f.write_str("@buffer"),
            Self::Selection => f.write_str("@selection"),
            Self::Terminal => f.write_str("@terminal"),
            Self::Bare(file) => file.fmt(f),
        }
    }
}

fn in_line(line: &str) -> impl Iterator<Item = Mention> + '_ {
    let starts_word = |at: usize| {
        // The number of a list item, as in `1.@diff`.
        let before = &line[..at];
        let number = before.trim_start().strip_suffix('.');
        number.is_some_and(|it| it.parse::<u8>().is_ok())
            || (before.chars().next_back())
                .is_none_or(|it| it.is_whitespace() || "([,*".contains(it) || !it.is_ascii())
    };
    let is_code = |at: usize| line[..at].matches('`').count() % 2 == 1 && line[at..].contains('`');
    let starts = line
        .match_indices('@')
        .filter(move |&(at, _)| starts_word(at) && !is_code(at));
    starts.filter_map(|(at, _)| Mention::read(&line[at..]))
}

pub fn is_context_line(line: &str) -> bool {
    let entries = line.strip_prefix(CONTEXT).unwrap_or_default().trim_end();
    entries == "No context" || entries.starts_with("@file:")
}

pub fn context_line(entries: &[Mention]) -> String {
    let entries: Vec<_> = entries.iter().map(Mention::to_string).collect();
    format!("{CONTEXT}{}", entries.join(", "))
}

/// What the user wrote under a header, taken apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draft {
    /// The text without its `Context:` lines.
    pub message: String,
    /// The mentions in `message`, outside code.
    pub mentions: Vec<Mention>,
    /// The entries of the `Context:` lines.
    pub context: Vec<Mention>,
}

impl Draft {
    pub fn parse(text: &str) -> Self {
        let mut draft = Self::default();
        let mut fence = Fence::default();
        let mut kept = Vec::new();
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next() {
            let in_code = fence.is_open();
            fence.feed(line.as_bytes());
            if !in_code && is_context_line(line) {
                draft
                    .context
                    .extend(in_line(line).filter(|it| !matches!(it, Mention::Bare(_))));
                continue;
            }
            kept.push(line);
            // The original pasted a selection under its mention, so the text is here already.
            let pasted = line.starts_with("@file:")
                && line.contains(":L")
                && !line.contains(' ')
                && lines.peek().is_some_and(|next| next.starts_with("```"));
            if !in_code && !pasted {
                draft.mentions.extend(in_line(line));
            }
        }
        draft.message = super::prose::trim_blank_lines(&kept.join("\n")).to_owned();
        draft
    }
}
