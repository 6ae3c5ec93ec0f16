//! Reading a transcript, a line at a time. Rows and fields that we do not know are passed over.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, BufRead};

use bstr::ByteSlice;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use vibing_core::chat::frontmatter::BOM;
use vibing_core::chat::{ToolStyle, Transcript};
use vibing_core::event::Event;
use vibing_core::message::ToolResult;
use vibing_core::options::{ResultDisplay, Ui};
use vibing_core::usage::Usage;
use vibing_llm::Model;

/// How the text begins that Claude Code writes in the user's name.
const NOT_TYPED: [&str; 6] = [
    "<system-reminder>",
    "<local-command-",
    "<bash-",
    "<ide_",
    "<task-notification>",
    "[Request interrupted",
];

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Said<'a> {
    #[serde(borrow)]
    message: Message<'a>,
    timestamp: Timestamp,
    session_id: String,
    uuid: Option<String>,
    cwd: Option<String>,
    git_branch: Option<String>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    is_api_error_message: Option<bool>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: &'a RawValue,
    id: Option<String>,
    model: Option<String>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Tokens {
    input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
}

/// It has no field for a tool's output, which is thus never read.
#[derive(Default, Deserialize)]
struct Block<'a> {
    text: Option<String>,
    id: Option<String>,
    name: Option<String>,
    #[serde(borrow)]
    input: Option<&'a RawValue>,
    tool_use_id: Option<String>,
    is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Input {
    command: Option<String>,
    file_path: Option<String>,
    notebook_path: Option<String>,
    pattern: Option<String>,
    url: Option<String>,
    description: Option<String>,
}

pub(super) struct Exchange {
    pub time: Timestamp,
    pub branch: Option<String>,
    pub prompt: String,
    pub reply: Transcript,
    /// By message, since each of a message's rows repeats its usage.
    requests: BTreeMap<String, Usage>,
}

impl Exchange {
    pub fn usage(&self) -> Usage {
        let mut sum = Usage::default();
        self.requests.values().for_each(|it| sum += *it);
        sum
    }
}

pub struct Session {
    /// Safe as a file name. Empty if no row has one.
    pub id: String,
    /// The lines that could not be read, as one sentence.
    pub problem: Option<String>,
    pub(super) project: Option<String>,
    pub(super) exchanges: Vec<Exchange>,
    style: ToolStyle,
    rows: HashSet<String>,
    /// The calls that have no result yet.
    calls: HashMap<String, Event>,
}

impl Session {
    pub fn read(mut transcript: impl BufRead) -> io::Result<Self> {
        let ui = Ui {
            tool_result_display: ResultDisplay::None,
            ..Ui::default()
        };
        let mut session = Self {
            id: String::new(),
            problem: None,
            project: None,
            exchanges: Vec::new(),
            style: ToolStyle::new(&ui).map_err(io::Error::other)?,
            rows: HashSet::new(),
            calls: HashMap::new(),
        };
        let (mut line, mut number, mut unreadable) = (Vec::new(), 0, Vec::new());
        while transcript.read_until(b'\n', &mut line)? > 0 {
            number += 1;
            let row = line.strip_prefix(BOM).unwrap_or(&line).trim_ascii();
            // A last line with no end is still being written.
            let may_be_unfinished = !line.ends_with(b"\n") && row.starts_with(b"{");
            match session.take(&row.to_str_lossy()) {
                Err(error) if !(row.is_empty() || may_be_unfinished && error.is_eof()) => {
                    unreadable.push(number);
                }
                _ => {}
            }
            line.clear();
        }
        session.problem = unreadable
            .split_first()
            .map(|(first, others)| match others.len() {
                0 => format!("line {first} is no row of a transcript, and was left out"),
                more => format!(
                    "line {first} and {more} more are no rows of a transcript, and were left out"
                ),
            });
        // One of Claude Code's own commands, such as /clear, has no reply.
        (session.exchanges)
            .retain(|it| !(it.prompt.starts_with('/') && it.reply.text().is_empty()));
        Ok(session)
    }

    pub fn is_empty(&self) -> bool {
        self.exchanges.is_empty()
    }

    fn take(&mut self, line: &str) -> serde_json::Result<()> {
        let Row { kind, message } = serde_json::from_str(line)?;
        if message.is_none() || !["user", "assistant"].contains(&&*kind) {
            return Ok(());
        }
        let said: Said = serde_json::from_str(line)?;
        let asides = [
            said.is_sidechain,
            said.is_meta,
            said.is_compact_summary,
            said.is_api_error_message,
        ];
        let is_repeated = said.uuid.clone().is_some_and(|it| !self.rows.insert(it));
        if asides.contains(&Some(true)) || is_repeated {
            return Ok(());
        }
        self.id = said
            .session_id
            .replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        let content = said.message.content.get();
        let blocks = match content.starts_with('"') {
            true => vec![Block {
                text: serde_json::from_str(content)?,
                ..Block::default()
            }],
            false => serde_json::from_str(content)?,
        };
        match &*kind {
            "user" => self.hear_user(said, blocks),
            _ => self.hear_assistant(said, blocks),
        }
        Ok(())
    }

    fn hear_user(&mut self, said: Said, blocks: Vec<Block>) {
        let mut typed = Vec::new();
        for block in blocks {
            typed.extend(block.text.as_deref().and_then(as_typed));
            let Some(id) = block.tool_use_id else {
                continue;
            };
            if let (Some(call), Some(exchange)) =
                (self.calls.remove(&id), self.exchanges.last_mut())
            {
                let result = match block.is_error {
                    Some(true) => ToolResult::error("failed"),
                    _ => ToolResult::ok(""),
                };
                exchange.reply.apply(&call);
                exchange.reply.apply(&Event::ToolFinished { id, result });
            }
        }
        if !typed.is_empty() {
            self.project = self.project.take().or(said.cwd);
            let is_branch = |it: &String| !["", "HEAD"].contains(&&**it) && !it.contains('\n');
            self.exchanges.push(Exchange {
                time: said.timestamp,
                branch: said.git_branch.filter(is_branch),
                prompt: typed.join("\n\n"),
                reply: Transcript::new(self.style.clone()),
                requests: BTreeMap::new(),
            });
        }
    }

    fn hear_assistant(&mut self, said: Said, blocks: Vec<Block>) {
        // After a compaction, a fork repeats replies whose messages it no longer has.
        let Some(exchange) = self
            .exchanges
            .last_mut()
            .filter(|it| it.time <= said.timestamp)
        else {
            return;
        };
        let Message {
            id, model, usage, ..
        } = said.message;
        if let (Some(id), Some(model), Some(tokens)) = (id, model, usage) {
            let count = |tokens: Option<u32>| tokens.unwrap_or(0).into();
            let usage = Usage {
                input: count(tokens.input_tokens),
                output: count(tokens.output_tokens),
                cache_read: count(tokens.cache_read_input_tokens),
                cache_write: count(tokens.cache_creation_input_tokens),
                ..Usage::default()
            };
            if usage.tokens() > 0 {
                exchange
                    .requests
                    .insert(id, Model::named(&model).priced(usage));
            }
        }
        for block in blocks {
            if let Some(text) = block.text.filter(|it| !it.trim().is_empty()) {
                exchange.reply.write_prose(&text);
            } else if let (Some(id), Some(name)) = (block.id, block.name) {
                let input = block
                    .input
                    .and_then(|it| serde_json::from_str(it.get()).ok());
                let Input {
                    command,
                    file_path,
                    notebook_path,
                    pattern,
                    url,
                    description,
                } = input.unwrap_or_default();
                let fields = [command, file_path, notebook_path, pattern, url, description];
                let summary = fields.into_iter().flatten().next().unwrap_or_default();
                self.calls.insert(
                    id.clone(),
                    Event::tool_started(id, name, summary, Default::default()),
                );
            }
        }
    }
}

/// `text` as the user typed it, if they did.
fn as_typed(text: &str) -> Option<String> {
    let text = text.trim();
    let tagged = |tag: &str| {
        let (_, rest) = text.split_once(&format!("<command-{tag}>"))?;
        Some(rest.split_once("</command-")?.0)
    };
    if text.starts_with("<command-") {
        let command = format!("{} {}", tagged("name")?, tagged("args").unwrap_or_default());
        return Some(command.trim_end().into());
    }
    (!text.is_empty() && !NOT_TYPED.iter().any(|it| text.starts_with(it))).then(|| text.into())
}
