//! A chat's settings. They are read as YAML, and changed a key at a time, in place.

use bstr::ByteSlice;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::LineEdit;
use crate::options::Mode;

pub const BOM: &[u8] = b"\xEF\xBB\xBF";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the frontmatter has no closing `---` line")]
    Unclosed,
    #[error("the frontmatter is broken: {0}")]
    Yaml(String),
    #[error("the file's lines end in CR alone; open it, and run `:%s/\\r/\\r/g`")]
    LineEnds,
    #[error("`{0}` cannot be set: start each line of the frontmatter with its key, unquoted")]
    Layout(String),
}

/// The keys that mean something to us. Others are kept in the file, and ignored.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Frontmatter {
    #[serde(rename = "vibing.nvim")]
    pub marker: Option<bool>,
    pub session_id: Option<String>,
    pub created_at: Option<String>,
    pub title: Option<String>,
    pub pinned: Option<bool>,
    pub tags: Option<Vec<String>>,
    pub working_dir: Option<String>,
    /// The git branch on which the chat last ran a turn.
    pub branch: Option<String>,
    /// For a record kept outside its project: what made it, and that project's root.
    pub source: Option<String>,
    pub project: Option<String>,
    pub mode: Option<Mode>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub language: Option<String>,
    pub permissions_mode: Option<String>,
    /// The original's spelling, which wins as it did there.
    pub permission_mode: Option<String>,
    pub permissions_allow: Option<Vec<String>>,
    pub permissions_ask: Option<Vec<String>>,
    pub permissions_deny: Option<Vec<String>>,
}

impl Frontmatter {
    pub fn parse(chat: &[u8]) -> Result<Self, Error> {
        Ok(split(chat)?.0)
    }
}

/// The frontmatter of any Markdown file, and the text after it. Having none is no error.
pub fn split<T: DeserializeOwned + Default>(text: &[u8]) -> Result<(T, &[u8]), Error> {
    let text = text.strip_prefix(BOM).unwrap_or(text);
    let Some(rows) = rows(text)? else {
        return Ok((T::default(), text));
    };
    // With the opening `---` left in, an error names the line of the file.
    let end = super::offset_of_row(text, rows.end);
    let value: Option<T> = serde_saphyr::from_str(&text[..end].to_str_lossy())
        .map_err(|error| Error::Yaml(error.without_snippet().to_string().replace('\n', " ")))?;
    let body = &text[end..];
    Ok((
        value.unwrap_or_default(),
        &body[super::offset_of_row(body, 1)..],
    ))
}

/// The lines between the two `---`.
pub fn rows(text: &[u8]) -> Result<Option<std::ops::Range<usize>>, Error> {
    if super::ends_lines_with_cr(text) {
        return Err(Error::LineEnds);
    }
    let text = text.strip_prefix(BOM).unwrap_or(text);
    let mut lines = text.lines().map(<[u8]>::trim_ascii_end).enumerate();
    let Some((opening, b"---")) = lines.find(|(_, line)| !line.is_empty()) else {
        return Ok(None);
    };
    let (closing, _) = lines
        .find(|(_, line)| line == b"---")
        .ok_or(Error::Unclosed)?;
    Ok(Some(opening + 1..closing))
}

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Text(&'a str),
    Flag(bool),
    Number(u32),
    List(&'a [String]),
    Unset,
}

impl<'a> Value<'a> {
    pub fn optional(text: Option<&'a str>) -> Self {
        text.map_or(Self::Unset, Self::Text)
    }
}

/// A whole frontmatter: the key that marks a chat, then `keys`.
pub fn of_chat(keys: &[(&str, Value)]) -> String {
    let keys = [("vibing.nvim", Value::Flag(true))].iter().chain(keys);
    let lines: Vec<_> = keys.flat_map(|&(key, value)| entry(key, value)).collect();
    format!("---\n{}\n---\n", lines.join("\n"))
}

/// The lines that say `key: value`.
pub fn entry(key: &str, value: Value) -> Vec<String> {
    match value {
        Value::Text(text) => vec![format!("{key}: {}", scalar(text))],
        Value::Flag(flag) => vec![format!("{key}: {flag}")],
        Value::Number(number) => vec![format!("{key}: {number}")],
        Value::List([]) => vec![format!("{key}: []")],
        Value::List(items) => {
            let items = items.iter().map(|item| format!("  - {}", scalar(item)));
            [format!("{key}:")].into_iter().chain(items).collect()
        }
        Value::Unset => Vec::new(),
    }
}

/// `text` as YAML: plain where that reads back the same, else quoted.
fn scalar(text: &str) -> String {
    let read: Result<[serde_json::Value; 1], _> = serde_saphyr::from_str(&format!("- {text}"));
    match read {
        Ok([read]) if read == text && !text.contains(": ") && !text.contains('\n') => text.into(),
        _ => {
            // JSON leaves these as they are, and YAML refuses them.
            let escaped = |c: char| match c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') {
                true => format!("\\u{:04x}", u32::from(c)),
                false => c.into(),
            };
            let quoted = serde_json::Value::from(text).to_string();
            quoted.chars().map(escaped).collect()
        }
    }
}

/// The edit that sets `key`, keeping the comments on its lines.
pub fn set(chat: &[u8], key: &str, value: Value) -> Result<LineEdit, Error> {
    let mut lines = entry(key, value);
    let Some(rows) = rows(chat)? else {
        let marker = ["---", "vibing.nvim: true"].map(String::from);
        let all = [&marker[..], &lines, &["---".into(), String::new()]].concat();
        return Ok(LineEdit::insert(0, &all.join("\n")));
    };
    let old: Vec<_> = chat
        .lines()
        .take(rows.end)
        .map(|it| it.to_str_lossy())
        .collect();
    let names_key = |line: &str| {
        line.strip_prefix(key)
            .is_some_and(|it| it.trim_start().starts_with(':'))
    };
    let first = rows
        .clone()
        .find(|&row| names_key(&old[row]))
        .unwrap_or(rows.end);
    // A value goes on through indented lines, list items and closing brackets, and comments between.
    let block = (first + 1..rows.end).take_while(|&row| {
        old[row].is_empty() || old[row].starts_with([' ', '\t', '\r', '-', '#', ']'])
    });
    let last = block
        .filter(|&row| !split_comment(&old[row]).0.is_empty())
        .last();
    let last = (last.unwrap_or(first) + 1).min(rows.end);
    for (row, line) in old.iter().enumerate().take(last).skip(first) {
        let (value, comment) = split_comment(line);
        let kept = lines.iter().position(|line| line.trim() == value.trim());
        match kept.or((row == first && !lines.is_empty()).then_some(0)) {
            Some(at) => lines[at].push_str(comment),
            None if value.is_empty() && !comment.is_empty() => lines.push(comment.into()),
            None => {}
        }
    }
    let edit = LineEdit { first, last, lines };
    let mut head = chat[..super::offset_of_row(chat, rows.end + 1)].to_vec();
    edit.apply(&mut head);
    match Frontmatter::parse(&head).is_err() && Frontmatter::parse(chat).is_ok() {
        true => Err(Error::Layout(key.into())),
        false => Ok(edit),
    }
}

/// A line's value, and its comment with the space before it.
fn split_comment(line: &str) -> (&str, &str) {
    let after_quotes = line
        .rfind('"')
        .filter(|_| !line.trim_start().starts_with('#'))
        .unwrap_or(0);
    let hash = match line.starts_with('#') {
        true => Some(0),
        false => line[after_quotes..].find(" #").map(|at| at + after_quotes),
    };
    let value = line[..hash.unwrap_or(line.len())].trim_end();
    (
        value,
        if hash.is_some() {
            &line[value.len()..]
        } else {
            ""
        },
    )
}
