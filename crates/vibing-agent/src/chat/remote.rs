//! A chat as it is seen and used from outside its buffer: by `vibing send`, or by an aimed query.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use vibing_core::chat::LineEdit;
use vibing_core::chat::command::Command;
use vibing_core::chat::mention::Draft;
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_core::history::Entry;

use super::buffer::Edits;
use super::message::Outgoing;
use super::{Chat, State};
use crate::{Error, Result};

/// In characters.
const TASK_LENGTH: usize = 60;

/// What a list of live chats says of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    /// The same in every Neovim, and after a rename.
    pub id: String,
    pub path: String,
    /// Where it works.
    pub folder: PathBuf,
    pub state: State,
    /// Its title, or else the start of its first message.
    pub task: String,
}

/// What the sender of a message hears of its turn.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// A piece of the reply. A retry may say it again.
    Text(String),
    /// All the text of a step, once that is final.
    Step(String),
    /// A tool call, a retry or a question.
    Note(String),
    /// With the reason, if the turn was refused, failed or was cancelled.
    End(Option<String>),
}

/// The sender of a message that was not typed in the chat.
#[derive(Clone)]
pub(super) struct Guest {
    pub text: String,
    pub read_only: bool,
    progress: UnboundedSender<Progress>,
}

impl Guest {
    /// The turn goes on if nobody listens.
    pub fn tell(&self, progress: Progress) {
        self.progress.send(progress).ok();
    }

    pub fn hear(&self, event: &Event) {
        self.tell(match event {
            Event::Text(text) => Progress::Text(text.clone()),
            Event::Entry(Entry::Reply { message, .. }) => Progress::Step(message.text()),
            Event::ToolStarted { name, summary, .. } => {
                Progress::Note(format!("⏺ {name}({summary})"))
            }
            Event::Retry { reason, .. } => Progress::Note(reason.clone()),
            _ => return,
        });
    }

    /// `None` stands for a cancel.
    pub fn end(&self, outcome: Option<&Result<()>>) {
        self.tell(Progress::End(match outcome {
            Some(outcome) => outcome.as_ref().err().map(Error::to_string),
            None => Some("The turn was cancelled.".into()),
        }));
    }
}

impl Outgoing {
    /// Puts this message, with room for its reply, above the draft's header at `row`.
    pub(super) fn insert(&self, row: usize) -> Edits {
        let room = "\n\n\n";
        Edits {
            reply: Some(room.len() + 1),
            ..[LineEdit::insert(row, &(self.framed() + room))].into()
        }
    }
}

impl Chat {
    /// As of the editor's last request. `None` before its first.
    pub fn outline(&self) -> Option<Outline> {
        let path = self.buffer.path().to_string_lossy().into_owned();
        let (info, document) = (self.info(), self.buffer.document());
        let session = self.buffer.frontmatter().ok().and_then(|it| it.session_id);
        let first = document.exchanges().iter().find_map(|it| it.message);
        let first = first.map(|it| Draft::parse(&it.text()).message);
        let task = info.title.or(first).unwrap_or("(no message yet)".into());
        let task = task.lines().next().unwrap_or_default().chars();
        (!path.is_empty()).then(|| Outline {
            id: Digest::of(session.as_ref().unwrap_or(&path)).to_string()[..8].into(),
            folder: self.settings().map_or(self.root.clone(), |it| it.folder),
            state: info.state,
            task: task.filter(|c| !c.is_control()).take(TASK_LENGTH).collect(),
            path,
        })
    }

    /// Starts a turn for `text` once the editor has sent the chat as it stands, and leaves the
    /// draft alone. Nothing is sent if the receiver is dropped before that.
    pub fn deliver(&self, text: &str, read_only: bool) -> UnboundedReceiver<Progress> {
        let (progress, heard) = unbounded_channel();
        let lines = text.trim_start_matches('\u{feff}').trim_end().lines();
        let lines: Vec<_> = lines.skip_while(|line| line.trim().is_empty()).collect();
        let guest = Guest {
            text: lines.join("\n"),
            read_only,
            progress,
        };
        self.finished.lock().push_back(Box::new(move |chat| {
            if let Err(error) = chat.admit(&guest) {
                guest.end(Some(&Err(error)));
            }
            Ok(())
        }));
        self.channel.pull();
        heard
    }

    fn admit(&mut self, guest: &Guest) -> Result<()> {
        let message = Draft::parse(&guest.text).message;
        let command = message.lines().next().and_then(Command::parse);
        let refusal = if guest.progress.is_closed() {
            "the sender has gone"
        } else if self.job.is_some() {
            "the chat is busy; send again when it is idle"
        } else if message.is_empty() {
            "the message is empty"
        } else if command.is_some_and(|it| it.local().is_some()) {
            "a slash command has to be typed in the chat"
        } else {
            if self.buffer.typed().is_none() {
                self.buffer.set_draft(&Draft::default());
            }
            return self.start_turn_for(Some(guest.clone()));
        };
        Err(Error::refused(format!("Not sent: {refusal}.")))
    }
}
