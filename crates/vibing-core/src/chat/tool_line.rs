//! A tool call in a reply: `⏺ Name(summary)`, and its result beneath.

use std::collections::BTreeMap;

use regress::Regex;

use crate::message::{Secrecy, ToolResult, counted};
use crate::options::{Marker, MarkerPatterns, ResultDisplay, Ui};

use crate::secrets;

/// The tool whose result is the whole list of tasks.
pub const TASK_LIST: &str = "TodoWrite";

const FIRST: &str = "  ⎿  ";
const LATER: &str = "     ";
const COMPACT_CHARACTERS: usize = 100;
const FAILURE_CHARACTERS: usize = 400;
const FAILURE_LINES: usize = 9;
const LINE_CHARACTERS: usize = 160;
const SUMMARY_CHARACTERS: usize = 200;
/// How much of a shortened result is searched for secrets.
const SCANNED_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolLine {
    pub name: String,
    pub summary: String,
    /// Whether the line beneath says that it failed, or was refused.
    pub failed: bool,
}

impl ToolLine {
    /// Markers are configurable, so any first word that is not a word will do, unless Markdown
    /// uses it.
    pub fn parse(line: &str) -> Option<Self> {
        let (marker, call) = line.split_once(' ')?;
        let (name, rest) = call.split_once('(')?;
        let is_marker = !["", "-", "*", "+", ">", "|", "//", "--"].contains(&marker)
            && !marker.starts_with('#')
            && !marker.chars().any(char::is_alphanumeric);
        let is_name = (name.starts_with(|it: char| it.is_ascii_uppercase())
            || name.starts_with("mcp__"))
            && name
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "_-".contains(it));
        let summary = rest.split(") by Task(").next().unwrap_or(rest);
        (is_marker && is_name).then(|| Self {
            name: name.into(),
            summary: summary.strip_suffix(')').unwrap_or(summary).into(),
            failed: false,
        })
    }

    pub(super) fn all(reply: &str) -> Vec<Self> {
        let mut fence = super::line::Fence::default();
        let outside_code = reply.lines().filter(|line| {
            fence.feed(line.as_bytes());
            !fence.is_open() && !super::prose::is_added(line)
        });
        let mut calls: Vec<Self> = Vec::new();
        for line in outside_code {
            match (line.strip_prefix(FIRST), calls.last_mut()) {
                (Some(result), Some(call)) => call.failed = result.starts_with('✗'),
                _ => calls.extend(Self::parse(line)),
            }
        }
        calls
    }
}

pub(super) fn is_part_of_call(line: &str) -> bool {
    line.starts_with(FIRST) || line.starts_with(LATER) || ToolLine::parse(line).is_some()
}

#[derive(Debug, thiserror::Error)]
#[error("option ui.tool_markers.{tool}: `{pattern}` {problem}")]
pub struct BadMarker {
    tool: String,
    pattern: String,
    problem: String,
}

#[derive(Clone, Debug, Default)]
struct Markers {
    default: Option<String>,
    /// In the order in which they are tried.
    patterns: Vec<(Regex, String)>,
}

/// How tool calls are written, from the `ui` options.
#[derive(Clone, Debug)]
pub struct ToolStyle {
    markers: BTreeMap<String, Markers>,
    display: ResultDisplay,
}

impl ToolStyle {
    pub fn new(ui: &Ui) -> Result<Self, BadMarker> {
        let mut markers = BTreeMap::new();
        for (tool, marker) in Ui::default().tool_markers.iter().chain(&ui.tool_markers) {
            let name = if tool == "Agent" { "Task" } else { tool };
            markers.insert(name.to_lowercase(), compile(tool, marker)?);
        }
        Ok(Self {
            markers,
            display: ui.tool_result_display,
        })
    }

    fn marker(&self, key: &str, summary: &str) -> &str {
        let of = |key: &str| {
            let markers = self.markers.get(&key.to_lowercase())?;
            let matching = markers
                .patterns
                .iter()
                .find(|(regex, _)| regex.find(summary).is_some());
            matching
                .map(|(_, marker)| marker)
                .or(markers.default.as_ref())
        };
        of(key)
            .or_else(|| of("default"))
            .map_or("⏺", String::as_str)
    }

    /// A call that is still running, above the end of what it has printed.
    pub(super) fn running(&self, name: &str, summary: &str, output: &str) -> String {
        let key = if name == "Agent" { "Task" } else { name };
        self.call(key, name, summary)
            + &indented(if output.trim().is_empty() {
                "…"
            } else {
                output
            })
    }

    pub(super) fn finished(&self, name: &str, summary: &str, result: &ToolResult) -> String {
        let text = self.saved_text(name, result);
        let text = text.trim_end();
        let beneath = match self.display {
            // A refusal names its rule and the way out, which the user needs whatever the display.
            _ if result.is_error && self.display != ResultDisplay::Full => {
                let ending = (name == "Bash").then(|| last_lines(text)).flatten();
                let shown = ending.unwrap_or_else(|| shortened(text, FAILURE_CHARACTERS));
                format!("✗ {shown}")
            }
            _ if result.is_error => format!("✗ {text}"),
            ResultDisplay::None => String::new(),
            ResultDisplay::Compact if name != TASK_LIST => summed_up(result, text),
            _ => text.into(),
        };
        if name == "Agent" {
            let (start, end) = (
                self.call("Task", name, summary),
                self.call("TaskComplete", name, summary),
            );
            return format!("{start}\n{end}{}", indented(&beneath));
        }
        self.call(name, name, summary) + &indented(&beneath)
    }

    /// The text that a chat may show of a result. It is masked before it is shortened, because half
    /// of a secret is not recognised later.
    fn saved_text(&self, name: &str, result: &ToolResult) -> String {
        if result.secrecy == Secrecy::Secret {
            return secrets::NOT_SAVED.into();
        }
        let failure = result.display.summary.clone().filter(|_| result.is_error);
        let mut text = failure.unwrap_or_else(|| result.text());
        if self.display != ResultDisplay::Full && !result.is_error && name != TASK_LIST {
            text.truncate(text.floor_char_boundary(SCANNED_BYTES));
        }
        secrets::mask(&text).0
    }

    fn call(&self, key: &str, name: &str, summary: &str) -> String {
        let marker = self.marker(key, summary);
        let summary = secrets::mask(summary).0;
        let summary = shortened(&summary.trim().replace('\n', " ⏎ "), SUMMARY_CHARACTERS);
        printable(&format!("{marker} {name}({summary})"))
    }
}

fn compile(tool: &str, marker: &Marker) -> Result<Markers, BadMarker> {
    let (default, patterns) = match marker {
        Marker::Fixed(marker) => (Some(marker.clone()), &None),
        Marker::ByPattern { default, patterns } => (default.clone(), patterns),
    };
    let mut pairs = Vec::new();
    match patterns {
        Some(MarkerPatterns::Ordered(list)) => pairs.clone_from(list),
        Some(MarkerPatterns::Table(table)) => {
            pairs.extend(
                table
                    .iter()
                    .map(|(pattern, marker)| vec![pattern.clone(), marker.clone()]),
            );
            pairs.sort_by_key(|pair| std::cmp::Reverse(pair[0].len()));
        }
        None => {}
    }
    let bad = |pattern: String, problem: String| BadMarker {
        tool: tool.into(),
        pattern,
        problem,
    };
    let patterns = pairs
        .into_iter()
        .map(|pair| match <[String; 2]>::try_from(pair) {
            Ok([pattern, marker]) => match Regex::new(&pattern) {
                Ok(regex) => Ok((regex, marker)),
                Err(error) => Err(bad(pattern, format!("is no regular expression: {error}"))),
            },
            Err(other) => Err(bad(
                other.join(", "),
                "is no { pattern, marker } pair".into(),
            )),
        });
    Ok(Markers {
        default,
        patterns: patterns.collect::<Result<_, _>>()?,
    })
}

/// The tool's own summary, or else the first line of `text` and how many follow.
fn summed_up(result: &ToolResult, text: &str) -> String {
    if result.secrecy == Secrecy::Secret {
        return text.into();
    } else if let Some(summary) = &result.display.summary {
        let masked = secrets::mask(summary).0;
        return Vec::from_iter(masked.lines().map(|it| shortened(it, LINE_CHARACTERS))).join("\n");
    }
    let first = shortened(
        text.trim_start().lines().next().unwrap_or_default(),
        COMPACT_CHARACTERS,
    );
    match result.text().trim().lines().count() {
        0 | 1 => first,
        lines => format!("{first} (+{})", counted(lines - 1, "line")),
    }
}

/// Five spaces in, no line of a result can be taken for a header or a fence.
fn indented(text: &str) -> String {
    let prefixes = std::iter::once(FIRST).chain(std::iter::repeat(LATER));
    let lines = prefixes.zip(text.lines());
    lines
        .map(|(prefix, line)| format!("\n{prefix}{}", printable(line)))
        .collect()
}

fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.into(),
    }
}

/// The whole lines that end a long output, which is where a command says what failed.
fn last_lines(text: &str) -> Option<String> {
    let by_length = text
        .char_indices()
        .nth_back(FAILURE_CHARACTERS)
        .map(|it| it.0);
    let by_lines = text.rmatch_indices('\n').nth(FAILURE_LINES).map(|it| it.0);
    Some(format!(
        "…\n{}",
        text[by_length.max(by_lines)?..].split_once('\n')?.1
    ))
}

fn printable(line: &str) -> String {
    // A progress bar redraws its line after a carriage return.
    let last = line.rsplit('\r').find(|it| !it.is_empty());
    last.unwrap_or_default()
        .chars()
        .filter(|&it| it == '\t' || !it.is_control())
        .collect()
}
