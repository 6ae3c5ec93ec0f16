//! A reply under way, in a chat or an inline action: its text, and what it has cost.

use vibing_core::chat::{Transcript, usage_line};
use vibing_core::event::Event;
use vibing_core::usage::Usage;

use crate::App;

pub struct Reply {
    pub transcript: Transcript,
    pub usage: Usage,
    /// The share of the model's window that the last request filled.
    context: Option<f64>,
}

impl Reply {
    pub fn new(app: &App) -> Self {
        Self {
            transcript: Transcript::new(app.tool_style.clone()),
            usage: Usage::default(),
            context: None,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        self.transcript.apply(event);
        if let Event::Usage { usage, context } = *event {
            self.usage += usage;
            self.context = context.or(self.context);
        }
    }

    /// Adds the last lines: why the turn stopped early, the `files` that it changed, and its cost.
    /// `total` is the cost of the whole conversation.
    pub fn close(&mut self, ending: Ending, files: &[String], total: &Usage) {
        self.transcript.stop();
        match ending {
            Ending::Done => {}
            Ending::Stopped(note) => self.transcript.apply(&Event::Note(note.into())),
            Ending::Failed(error) => self.transcript.write_error(error),
        }
        self.transcript.write_modified_files(files);
        if self.usage.tokens() > 0 {
            let line = usage_line::format(&self.usage, total, self.context);
            self.transcript.apply(&Event::Note(line));
        }
    }
}

#[derive(Clone, Copy)]
pub enum Ending<'a> {
    Done,
    Stopped(&'a str),
    Failed(&'a str),
}

pub const CANCELLED: &str = "Cancelled.";
pub const INTERRUPTED: &str = "Interrupted. Send a message to go on.";
