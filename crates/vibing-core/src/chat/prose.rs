//! Telling what was said from what we added around it, and escaping look-alikes.
//!
//! A line of a message or a reply that would read as a header, or as one of our additions, is
//! written with one more leading backslash. Reading takes one off.

use super::line::{Fence, Header, Stamp, Time};
use super::mention;

pub const NOTE: &str = "◇ ";
pub const THOUGHT: &str = "┊";
const ERROR: &str = "**Error:** ";
pub const MODIFIED_FILES: &str = "### Modified Files";
/// Follows a closing fence that we wrote, as the reply had left it open.
pub const FENCE_CLOSED: &str = "<!-- fence closed -->";

/// How the lines that are no part of the conversation begin; the last four are the original's.
const ADDED: [&str; 8] = [
    NOTE,
    THOUGHT,
    ERROR,
    FENCE_CLOSED,
    "**Session Timeout:**",
    "*Session has been reset.",
    "<!-- patch:",
    "<!-- subagent:",
];

pub fn is_added(line: &str) -> bool {
    ADDED.iter().any(|start| line.starts_with(start)) || line.trim_end() == NOTE.trim_end()
}

fn is_modified_files(line: &str) -> bool {
    let line = line.trim_end();
    line == MODIFIED_FILES || line == &MODIFIED_FILES[1..]
}

/// Whether `line`, less its leading backslashes, would be read as structure.
pub fn looks_structural(line: &str, fence: Fence) -> bool {
    let line = line.trim_start_matches('\\');
    match Header::parse(line.as_bytes()) {
        Some(header) => header.stamp != Stamp::None || !fence.is_open(),
        None if fence.is_open() => false,
        None => is_added(line) || is_modified_files(line) || mention::is_context_line(line),
    }
}

/// The user's `text`, safe to stand under a header. Its `Context:` line is structure, and stays.
pub fn escaped(text: &str) -> String {
    let mut fence = Fence::default();
    let lines = text.split('\n').map(|line| {
        let escape = looks_structural(line, fence) && !mention::is_context_line(line);
        fence.feed(line.as_bytes());
        format!("{}{line}", if escape { "\\" } else { "" })
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Whether `line`, less its leading backslashes, would start a section even in a draft or a fence.
pub fn looks_like_stamped_header(line: &str) -> bool {
    let header = Header::parse(line.trim_start_matches('\\').as_bytes());
    header.is_some_and(|header| header.stamp != Stamp::None)
}

/// `text`, safe to stand in the draft. Only a stamped header ends a draft, so only that is escaped.
pub fn escaped_for_draft(text: &str) -> String {
    let lines = text.split('\n').map(|line| {
        format!(
            "{}{line}",
            if looks_like_stamped_header(line) {
                "\\"
            } else {
                ""
            }
        )
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The header of the reply to `message`. Only a stamped one can end a fence that was left open.
pub fn reply_header(message: &str, time: Time) -> String {
    let mut fence = Fence::default();
    message.lines().for_each(|line| fence.feed(line.as_bytes()));
    match fence.is_open() {
        true => format!("## Assistant <!-- {time} -->"),
        false => "## Assistant".into(),
    }
}

/// `text` as lines that the model never sees.
pub fn note(text: &str) -> String {
    let lines = text
        .lines()
        .map(|line| format!("{NOTE}{line}").trim_end().to_owned());
    lines.collect::<Vec<_>>().join("\n")
}

pub fn error_line(problem: &str) -> String {
    format!("{ERROR}{}", problem.replace('\n', " "))
}

pub fn trim_blank_lines(text: &str) -> &str {
    let first = text.len() - text.trim_start().len();
    text[text[..first].rfind('\n').map_or(0, |at| at + 1)..].trim_end()
}

enum Part<'a> {
    Said(&'a str),
    Added,
    ClosedFence,
    ModifiedFile(&'a str),
}

fn parts(body: &str) -> impl Iterator<Item = Part<'_>> {
    let mut fence = Fence::default();
    // Under `### Modified Files`: whether a path has been seen yet.
    let mut listing: Option<bool> = None;
    body.lines().map(move |line| {
        match (listing, line.trim().is_empty()) {
            (Some(false), true) => return Part::Added,
            (Some(_), false) if !is_added(line) => {
                listing = Some(true);
                return Part::ModifiedFile(line);
            }
            _ => listing = None,
        }
        let before = fence;
        fence.feed(line.as_bytes());
        if let Some(rest) = line.strip_prefix('\\') {
            Part::Said(if looks_structural(rest, before) {
                rest
            } else {
                line
            })
        } else if before.is_open() {
            Part::Said(line)
        } else if line.starts_with(FENCE_CLOSED) {
            Part::ClosedFence
        } else if is_modified_files(line) {
            listing = Some(false);
            Part::Added
        } else if is_added(line) || mention::is_context_line(line) {
            Part::Added
        } else {
            Part::Said(line)
        }
    })
}

pub fn spoken(body: &str) -> String {
    let mut lines: Vec<&str> = Vec::new();
    let mut after_added = false;
    for part in parts(body) {
        match part {
            // An addition stands between two blank lines, and takes one of them along.
            Part::Said("") if after_added && lines.last() == Some(&"") => {}
            Part::Said(line) => lines.push(line),
            Part::ClosedFence => drop(lines.pop()),
            Part::Added | Part::ModifiedFile(_) => {}
        }
        after_added = !matches!(part, Part::Said(_));
    }
    trim_blank_lines(&lines.join("\n")).to_owned()
}

/// The heading that ends a reply, with a path on each line.
pub fn list_modified_files(paths: &[String]) -> String {
    const MOST: usize = 1000;
    let more = paths
        .len()
        .checked_sub(MOST + 1)
        .map(|it| format!("\n... ({} more)", it + 1));
    let lines = paths.iter().take(MOST).map(|path| {
        let path = path.replace(['\n', '\r'], "?");
        let risky =
            path.trim_start().starts_with(['`', '~']) || looks_structural(&path, Fence::default());
        format!("\n{}{path}", if risky { "./" } else { "" })
    });
    format!(
        "{MODIFIED_FILES}\n{}",
        lines.chain(more).collect::<String>()
    )
}

pub fn modified_files(body: &str) -> Vec<String> {
    let paths = parts(body).filter_map(|part| match part {
        Part::ModifiedFile(path) if !path.starts_with("... (") => Some(path),
        _ => None,
    });
    paths
        .map(|path| path.strip_prefix("./").unwrap_or(path).to_owned())
        .collect()
}
