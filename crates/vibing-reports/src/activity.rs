//! The one record of activity: a [`Turn`] for each message that was sent.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bstr::ByteSlice;
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use regex::bytes::Regex;
use serde::Serialize;
use vibing_core::chat::frontmatter::Frontmatter;
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{Document, Section, Stamp, command, usage_line};
use vibing_core::environment::Environment;
use vibing_core::message::Role;

use crate::capture::BRANCH_NOTE;
use crate::period::Period;
use crate::search::Words;
use crate::walk::{self, Found};
use vibing_core::secrets::Scanner;
use vibing_tools::secrets::Scanners;

/// What is kept of a turn, in bytes. The citation leads to the rest.
const PROMPT: usize = 600;
const OUTCOME: usize = 1500;
const DECISION: usize = 300;
const MOST_DECISIONS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Turn {
    pub path: PathBuf,
    /// Of its header, counted from 1.
    pub line: usize,
    /// The time as its header has it, by which the turn is found once lines have moved.
    pub stamp: String,
    /// On the user's clock.
    pub time: ZonedDateTime,
    /// `chat`, `inline` or `claude-code`.
    pub source: String,
    pub project: Option<PathBuf>,
    pub branch: Option<String>,
    pub tags: Vec<String>,
    /// The start of the message.
    pub prompt: String,
    /// The end of the reply, where its conclusions are.
    pub outcome: String,
    /// The sentences that state a choice or a reason.
    pub decisions: Vec<String>,
    pub files: Vec<String>,
    /// Those that were refused, or failed, say so.
    pub commands: Vec<Command>,
    pub dollars: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Command {
    pub line: String,
    pub failed: bool,
}

/// Whose work counts.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Searched recursively.
    pub folders: Vec<PathBuf>,
    /// If there are any, a chat or its project must lie under one of them.
    pub within: Vec<PathBuf>,
    /// Where chats that name no project count all the same.
    pub own_folder: Option<PathBuf>,
    /// The secrets in these variables are masked, as are those in each project's files.
    pub environment: Environment,
}

impl Scope {
    pub(crate) fn holds(&self, chat: &Path, frontmatter: &Frontmatter) -> bool {
        let is_within = |path: &Path| self.within.iter().any(|it| path.starts_with(it));
        self.within.is_empty()
            || is_within(chat)
            || match project(chat, frontmatter) {
                Some(project) => is_within(project),
                None => self.own_folder.iter().any(|it| chat.starts_with(it)),
            }
    }
}

pub(crate) fn project<'a>(chat: &'a Path, frontmatter: &'a Frontmatter) -> Option<&'a Path> {
    let declared = frontmatter.project.as_deref().map(Path::new);
    declared.or_else(|| {
        chat.ancestors()
            .filter(|it| it.ends_with(".vibing"))
            .last()?
            .parent()
    })
}

/// Which turns count. What is unset does not narrow them.
#[derive(Debug)]
pub struct Filter {
    pub zone: TimeZone,
    pub period: Option<Period>,
    pub branch: Option<String>,
    /// A chat must hold all of these.
    pub words: Words,
}

/// The turns in order of time, with likely secrets masked. It blocks, so give it a thread.
pub fn gather(scope: &Scope, filter: &Filter) -> Found<Turn> {
    let scanners = Scanners::new(scope.environment.clone());
    // Most chats are ruled out by one pass over their bytes.
    let dates = filter.period.and_then(|period| {
        let dates: Vec<_> = period.dates_elsewhere().map(|it| it.to_string()).collect();
        Regex::new(&dates.join("|")).ok()
    });
    let broken = Mutex::new(Vec::new());
    let Found {
        items,
        mut problems,
    } = walk::chats(&scope.folders, |path, text| {
        let may_count = dates.iter().all(|it| it.is_match(text))
            && filter.branch.iter().all(|it| text.contains_str(it));
        let document = may_count.then(|| filter.words.chat_with(text))??;
        let mut sent = sent(&document, filter).peekable();
        sent.peek()?;
        let frontmatter = Frontmatter::parse(text).unwrap_or_else(|error| {
            broken.lock().push(format!("{}: {error}", path.display()));
            Frontmatter::default()
        });
        // Links can lead to one project under several names.
        let project = project(path, &frontmatter).map(|it| it.canonicalize().unwrap_or(it.into()));
        let turns = sent.filter_map(|it| {
            let scanner = scanners.of(project.as_deref());
            it.turn(path, project.as_deref(), &frontmatter, filter, &scanner)
        });
        scope
            .holds(path, &frontmatter)
            .then(|| turns.collect::<Vec<_>>())
    });
    problems.append(&mut broken.lock());
    problems.sort();
    let mut items: Vec<Turn> = items.into_iter().flatten().collect();
    // A fork repeats the turns of the chat that it came from.
    items.sort_by(|a, b| (a.identity(), &a.path).cmp(&(b.identity(), &b.path)));
    items.dedup_by(|a, b| a.identity() == b.identity() && a.path != b.path);
    items.sort_by(|a, b| (&a.time, &a.path, a.line).cmp(&(&b.time, &b.path, b.line)));
    Found { items, problems }
}

impl Turn {
    fn identity(&self) -> impl Ord {
        (
            self.time.timestamp(),
            &self.project,
            &self.prompt,
            &self.outcome,
        )
    }
}

struct Sent<'a> {
    message: &'a Section<'a>,
    reply: Option<&'a Section<'a>>,
    stamp: String,
    time: ZonedDateTime,
}

fn sent<'a>(document: &'a Document, filter: &'a Filter) -> impl Iterator<Item = Sent<'a>> {
    let sections = document.sections.iter().enumerate();
    sections.filter_map(|(at, message)| {
        let (Role::User, Stamp::Sent(stamp)) = (message.role, message.stamp) else {
            return None;
        };
        let time = stamp
            .timestamp(&filter.zone)?
            .to_zoned_datetime(filter.zone.clone());
        filter
            .period
            .is_none_or(|it| it.holds(time.date()))
            .then(|| Sent {
                message,
                reply: document
                    .sections
                    .get(at + 1)
                    .filter(|it| it.role == Role::Assistant),
                stamp: stamp.to_string(),
                time,
            })
    })
}

impl Sent<'_> {
    fn turn(
        self,
        path: &Path,
        project: Option<&Path>,
        frontmatter: &Frontmatter,
        filter: &Filter,
        scanner: &Scanner,
    ) -> Option<Turn> {
        let noted = self.message.body.lines().find_map(|line| {
            let branch = line.strip_prefix(BRANCH_NOTE.as_bytes())?;
            Some(branch.to_str_lossy().trim().to_owned())
        });
        let branch = noted.or_else(|| frontmatter.branch.clone());
        if filter.branch.is_some() && filter.branch != branch {
            return None;
        }
        let prompt = Draft::parse(&self.message.spoken()).message;
        let is_local = command::Command::parse(&prompt).is_some_and(|it| it.local().is_some());
        if is_local && self.reply.is_none() {
            return None;
        }
        let prompt = match command::is_stale_approval(&prompt) {
            true => "Answered a request for approval".into(),
            false => scanner.mask(&prompt).0.into_owned(),
        };
        let prose = self.reply.map(Section::prose).unwrap_or_default();
        let prose = scanner.mask(&prose).0.into_owned();
        let (files, commands) = self
            .reply
            .map(|it| effects(it, project, scanner))
            .unwrap_or_default();
        let spent = self
            .reply
            .and_then(|it| usage_line::last(&it.body.to_str_lossy()));
        let decisions = [&prompt, &prose].into_iter().flat_map(|it| decisions(it));
        Some(Turn {
            path: path.into(),
            line: self.message.row + 1,
            stamp: self.stamp,
            time: self.time,
            source: frontmatter.source.as_deref().unwrap_or("chat").into(),
            project: project.map(Path::to_owned),
            branch,
            tags: frontmatter.tags.clone().unwrap_or_default(),
            decisions: decisions.take(MOST_DECISIONS).collect(),
            prompt: start_of(&prompt, PROMPT),
            outcome: end_of(prose.trim(), OUTCOME),
            files,
            commands,
            dollars: spent.map_or(0.0, |it| it.turn),
        })
    }
}

/// The files that a reply changed, and its commands. Without a list of files, its edits tell.
fn effects(
    reply: &Section,
    project: Option<&Path>,
    scanner: &Scanner,
) -> (Vec<String>, Vec<Command>) {
    let mut files = reply.modified_files();
    let is_listed = !files.is_empty();
    let mut commands = Vec::new();
    for call in reply
        .tool_lines()
        .into_iter()
        .filter(|it| !it.summary.is_empty())
    {
        match call.name.as_str() {
            "Bash" => commands.push(Command {
                line: scanner.mask(&call.summary).0.into(),
                failed: call.failed,
            }),
            "Edit" | "Write" | "MultiEdit" | "NotebookEdit" if !is_listed && !call.failed => {
                files.push(call.summary);
            }
            _ => {}
        }
    }
    for file in &mut files {
        file.truncate(file.trim_end().len());
        if let Some(inside) = project.and_then(|it| Path::new(file).strip_prefix(it).ok()) {
            *file = inside.to_string_lossy().into();
        }
    }
    files.sort();
    files.dedup();
    commands.dedup();
    (files, commands)
}

static STATES_CHOICE: LazyLock<Regex> = LazyLock::new(|| {
    let english = "decided|chose|opted|went with|settled on|instead of|rather than|because";
    let japanese = "にしました|ことにし|を採用|を選びました|なぜなら|理由は";
    Regex::new(&format!(r"(?i-u:\b(?:{english})\b)|{japanese}")).expect("a valid pattern")
});

/// Outside code blocks, the sentences that state a choice or a reason.
fn decisions(markdown: &str) -> Vec<String> {
    if !STATES_CHOICE.is_match(markdown.as_bytes()) {
        return Vec::new();
    }
    let (mut text, mut in_code) = (String::new(), false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(words) if !in_code => text += &words,
            Event::InlineHtml(words) => text += &words,
            Event::Code(code) => text += &format!("`{code}`"),
            Event::SoftBreak | Event::HardBreak => text.push(' '),
            Event::Start(Tag::Item)
            | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) => {
                text.push('\n');
            }
            _ => {}
        }
    }
    let text = text
        .replace(". ", ".\n")
        .replace("? ", "?\n")
        .replace('。', "。\n");
    let stated = text
        .lines()
        .filter(|it| STATES_CHOICE.is_match(it.as_bytes()) && !it.ends_with('?'));
    stated.map(|it| start_of(it.trim(), DECISION)).collect()
}

pub(crate) fn start_of(text: &str, bytes: usize) -> String {
    match text.len() > bytes {
        true => format!("{}…", &text[..text.floor_char_boundary(bytes)]),
        false => text.into(),
    }
}

pub(crate) fn end_of(text: &str, bytes: usize) -> String {
    match text.len() > bytes {
        true => format!("…{}", &text[text.ceil_char_boundary(text.len() - bytes)..]),
        false => text.into(),
    }
}
