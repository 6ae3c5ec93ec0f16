//! Writes a reply's text from turn events.
//!
//! The text has two parts: what is settled, which the file keeps, and a tail of what is under way
//! (running tools, a countdown, an approval), which is redrawn until it goes.

use super::line::Fence;
use super::prose::{self, FENCE_CLOSED, THOUGHT};
use super::tool_line::{self, TASK_LIST, ToolStyle};
use crate::event::Event;
use crate::message::ToolResult;

/// How much of a running tool's output is shown.
const LIVE_LINES: usize = 6;
const LIVE_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Block {
    Closed,
    Text,
    Thinking,
    Tools,
}

#[derive(Debug)]
struct Running {
    id: String,
    name: String,
    summary: String,
    output: String,
}

/// Turns the text that was last drawn into the current one: `drop` goes from its end, and `text`
/// is added.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Redraw {
    pub drop: String,
    pub text: String,
}

#[derive(Debug)]
pub struct Transcript {
    style: ToolStyle,
    text: String,
    block: Block,
    fence: Fence,
    /// Where the unfinished line, and the newest block of prose, start.
    line_start: usize,
    prose_start: usize,
    /// What [`Event::Discard`] goes back to.
    checkpoint: (usize, Block),
    running: Vec<Running>,
    /// The latest list of tasks. It stays under all that is written, and is settled at the end.
    tasks: Option<String>,
    status: Option<String>,
    /// What waits for the user, or was queued by them.
    pending: String,
    drawn: String,
    /// `text` is unchanged up to here since it was last drawn, and since it was last stored.
    drawn_to: usize,
    stored_to: usize,
    stored_length: usize,
}

impl Transcript {
    pub fn new(style: ToolStyle) -> Self {
        Self {
            style,
            text: String::new(),
            block: Block::Closed,
            fence: Fence::default(),
            line_start: 0,
            prose_start: 0,
            checkpoint: (0, Block::Closed),
            running: Vec::new(),
            tasks: None,
            status: None,
            pending: String::new(),
            drawn: String::new(),
            drawn_to: 0,
            stored_to: 0,
            stored_length: 0,
        }
    }

    /// Takes up a reply of which `text` had been written.
    pub fn resume(style: ToolStyle, text: &str) -> Self {
        let mut resumed = Self::new(style);
        resumed.replace(text);
        (resumed.stored_to, resumed.stored_length) = (text.len(), text.len());
        resumed
    }

    /// The settled text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// What the model has said since the offset `from`, without our additions.
    pub fn spoken_since(&self, from: usize) -> String {
        prose::spoken(self.text.get(from..).unwrap_or_default())
    }

    pub fn apply(&mut self, event: &Event) {
        if !matches!(event, Event::Usage { .. }) {
            self.status = None;
        }
        match event {
            Event::Text(text) => self.write_text(text),
            Event::Thinking(text) => self.write_thinking(text),
            Event::Discard => {
                self.truncate(self.checkpoint.0);
                (self.block, self.fence) = (self.checkpoint.1, Fence::default());
            }
            Event::Status(status) => self.status = Some(status.clone()).filter(|it| !it.is_empty()),
            Event::Retry { reason, wait } => {
                let seconds = wait.as_secs_f64().ceil();
                self.status = Some(format!("{reason} Retrying in {seconds} s."));
            }
            Event::ToolStarted {
                id, name, summary, ..
            } => {
                self.close_prose();
                self.running.push(Running {
                    id: id.clone(),
                    name: name.clone(),
                    summary: summary.clone(),
                    output: String::new(),
                });
            }
            Event::ToolOutput { id, text } => {
                if let Some(Running { output, .. }) =
                    self.running.iter_mut().find(|it| it.id == *id)
                {
                    output.push_str(text);
                    let lines = output.trim_end().rmatch_indices('\n').nth(LIVE_LINES - 1);
                    let bytes = output.ceil_char_boundary(output.len().saturating_sub(LIVE_BYTES));
                    output.drain(..bytes.max(lines.map_or(0, |(at, _)| at + 1)));
                }
            }
            Event::ToolFinished { id, result } => self.finish_tool(id, result),
            Event::Note(text) => self.write_block(&prose::note(text)),
            Event::Entry(_) => {
                self.close_prose();
                self.checkpoint = (self.text.len(), self.block);
            }
            Event::Usage { .. } => {}
        }
    }

    pub fn set_pending(&mut self, pending: String) {
        self.pending = pending;
    }

    /// Settles whatever was under way.
    pub fn stop(&mut self) {
        self.close_prose();
        while let Some(id) = self.running.first().map(|it| it.id.clone()) {
            self.finish_tool(&id, &ToolResult::error("Interrupted"));
        }
        if let Some(tasks) = self.tasks.take() {
            self.write_block(&tasks);
        }
        (self.status, self.pending) = (None, String::new());
    }

    /// Adds a whole block of the model's text.
    pub fn write_prose(&mut self, text: &str) {
        self.close_prose();
        self.write_text(text);
        self.close_prose();
        self.checkpoint = (self.text.len(), self.block);
    }

    pub fn write_error(&mut self, error: &str) {
        self.write_block(&prose::error_line(error));
    }

    pub fn write_modified_files(&mut self, paths: &[String]) {
        if !paths.is_empty() {
            self.write_block(&prose::list_modified_files(paths));
        }
    }

    /// Takes over the user's changes, given the reply as it now stands in the buffer. Returns the
    /// newest prose, if they changed anything.
    pub fn adopt(&mut self, standing: &str) -> Option<String> {
        let tail = self.drawn.get(self.text.len()..)?;
        let settled = standing.strip_suffix(tail).filter(|it| *it != self.text)?;
        let same_start = settled.starts_with(&self.text[..self.prose_start]);
        let from = if same_start { self.prose_start } else { 0 };
        self.replace(settled);
        self.close_prose();
        self.drawn = standing.into();
        self.checkpoint = (self.text.len(), self.block);
        Some(self.spoken_since(from))
    }

    /// Takes over the user's changes to what is under way, so that the next redraw removes them too.
    /// Returns that part of the reply as it now stands, from its last line that starts with `first`.
    pub fn adopt_tail<'a>(&mut self, standing: &'a str, first: &str) -> Option<&'a str> {
        let [drawn, start] = [self.drawn.as_str(), standing].map(|text| {
            let mut starts = text.rmatch_indices(first).map(|(at, _)| at);
            starts.find(|&at| at == 0 || text[..at].ends_with('\n'))
        });
        let (drawn, tail) = (
            drawn.filter(|at| *at >= self.text.len())?,
            &standing[start?..],
        );
        self.drawn.replace_range(drawn.., tail);
        Some(tail)
    }

    /// Whether `standing` lacks a line of a running call, because the user has changed it.
    pub fn lacks_a_running_call(&self, standing: &str) -> bool {
        self.running
            .iter()
            .filter(|it| it.name != TASK_LIST)
            .any(|call| {
                let drawn = self.style.running(&call.name, &call.summary, "");
                let wanted = drawn.lines().next().unwrap_or_default();
                self.drawn.contains(wanted) && !standing.lines().any(|line| line == wanted)
            })
    }

    /// What has changed on screen since the last call.
    pub fn redraw(&mut self) -> Option<Redraw> {
        let from = self.drawn_to.min(self.drawn.len());
        let new = format!("{}{}", &self.text[from..], self.tail());
        let old = &self.drawn[from..];
        let same = old
            .bytes()
            .zip(new.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        let same = new.floor_char_boundary(same);
        let redraw = Redraw {
            drop: self.drawn.split_off(from + same),
            text: new[same..].into(),
        };
        self.drawn.push_str(&redraw.text);
        self.drawn_to = self.text.len();
        Some(redraw).filter(|it| !(it.drop.is_empty() && it.text.is_empty()))
    }

    /// What has changed in the settled text since the last call: the length to keep, and the rest.
    pub fn unstored(&mut self) -> Option<(usize, &str)> {
        let keep = std::mem::replace(&mut self.stored_to, self.text.len());
        let length = std::mem::replace(&mut self.stored_length, self.text.len());
        (keep < length.max(self.text.len())).then(|| (keep, &self.text[keep..]))
    }

    fn tail(&self) -> String {
        let mut tail = String::new();
        let mut block = self.block;
        let mut add = |kind: Block, text: &str| {
            if tail.is_empty() {
                tail.extend(self.fence.closer().map(|closer| format!("\n{closer}")));
            }
            if !(self.text.is_empty() && tail.is_empty()) {
                tail += separator(block, kind);
            }
            tail += text;
            block = kind;
        };
        for call in self.running.iter().filter(|it| it.name != TASK_LIST) {
            add(
                Block::Tools,
                &self.style.running(&call.name, &call.summary, &call.output),
            );
        }
        // What waits for an answer needs the room, and must stand under its call.
        if let Some(tasks) = self.tasks.as_ref().filter(|_| self.pending.is_empty()) {
            add(Block::Closed, tasks);
        }
        self.status
            .iter()
            .for_each(|status| add(Block::Closed, &prose::note(status)));
        if !self.pending.is_empty() {
            add(Block::Closed, &self.pending);
        }
        tail
    }

    fn replace(&mut self, text: &str) {
        self.truncate(0);
        self.text.push_str(text);
        self.line_start = text.rfind('\n').map_or(0, |at| at + 1);
        self.fence = Fence::default();
        text[..self.line_start]
            .lines()
            .for_each(|line| self.fence.feed(line.as_bytes()));
        // A last line of ours is complete. One of the model's may be cut anywhere.
        let is_ours = self.spoken_since(self.line_start).is_empty() && !self.fence.is_open();
        self.block = if is_ours { Block::Closed } else { Block::Text };
    }

    fn touch(&mut self, at: usize) {
        self.drawn_to = self.drawn_to.min(at);
        self.stored_to = self.stored_to.min(at);
    }

    fn truncate(&mut self, length: usize) {
        self.touch(length.min(self.text.len()));
        self.text.truncate(length);
        self.prose_start = self.prose_start.min(length);
        self.checkpoint.0 = self.checkpoint.0.min(length);
    }

    fn open(&mut self, block: Block) {
        self.close_prose();
        self.truncate(self.text.trim_end_matches('\n').len());
        if !self.text.is_empty() {
            self.text += separator(self.block, block);
        }
        (self.block, self.line_start) = (block, self.text.len());
    }

    fn write_block(&mut self, text: &str) {
        self.open(Block::Closed);
        self.text += text;
        self.checkpoint = (self.text.len(), self.block);
    }

    fn write_text(&mut self, mut text: &str) {
        if self.block != Block::Text {
            text = text.trim_start_matches('\n');
            if text.is_empty() {
                return;
            }
            self.open(Block::Text);
            self.prose_start = self.text.len();
        }
        for piece in text.split_inclusive('\n') {
            self.text += piece.trim_end_matches('\n');
            if piece.ends_with('\n') {
                self.end_line();
                self.text.push('\n');
                self.line_start = self.text.len();
            }
        }
    }

    /// A line is shown as it arrives, and escaped once it is known to need that.
    fn end_line(&mut self) {
        let line = &self.text[self.line_start..];
        let escape = prose::looks_structural(line, self.fence);
        self.fence.feed(line.as_bytes());
        if escape {
            self.touch(self.line_start);
            self.text.insert(self.line_start, '\\');
        }
    }

    fn write_thinking(&mut self, text: &str) {
        if self.block != Block::Thinking {
            if text.trim().is_empty() {
                return;
            }
            self.open(Block::Thinking);
            self.text += &format!("{THOUGHT} ");
        }
        self.text += &text.replace('\n', &format!("\n{THOUGHT} "));
    }

    fn close_prose(&mut self) {
        match self.block {
            Block::Text => {
                self.end_line();
                // Without a wider blank after it, a line of backticks would close its fence.
                self.truncate(self.text.trim_ascii_end().len());
                if let Some(closer) = std::mem::take(&mut self.fence).closer() {
                    self.text += &format!("\n{closer}\n{FENCE_CLOSED}");
                }
            }
            Block::Thinking => {
                self.truncate(self.text.trim_end_matches(&format!("\n{THOUGHT} ")).len());
            }
            Block::Closed | Block::Tools => return,
        }
        self.block = Block::Closed;
    }

    fn finish_tool(&mut self, id: &str, result: &ToolResult) {
        let Some(at) = self.running.iter().position(|it| it.id == id) else {
            return;
        };
        let call = self.running.remove(at);
        let text = self.style.finished(&call.name, &call.summary, result);
        if call.name == TASK_LIST && !result.is_error {
            self.tasks = Some(text);
            return;
        }
        self.open(Block::Tools);
        self.text += &text;
        self.checkpoint = (self.text.len(), self.block);
    }
}

/// Whether `standing` holds nothing but a start of the reply `whole`, and what was under way then.
pub fn is_start_of_reply(standing: &str, whole: &str) -> bool {
    let bare = |line: &'_ str| line.trim_start_matches('\\').to_owned();
    let mut whole = whole.lines();
    let mut rest = standing.lines().skip_while(|line| {
        whole
            .next()
            .is_some_and(|it| bare(it).starts_with(&bare(line)))
    });
    rest.all(|line| {
        prose::spoken(line).is_empty()
            || line.starts_with("```")
            || tool_line::is_part_of_call(line)
    })
}

/// Tool calls stand in a run; all else has a blank line before it.
fn separator(before: Block, after: Block) -> &'static str {
    if (before, after) == (Block::Tools, Block::Tools) {
        "\n"
    } else {
        "\n\n"
    }
}
