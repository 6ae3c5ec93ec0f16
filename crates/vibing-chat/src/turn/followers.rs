//! Those who follow a turn from outside a buffer, as `vibing attach` does.

use tokio::sync::oneshot;
use vibing_core::event::{Event, ToolKind};
use vibing_core::history::Entry;
use vibing_protocol::{Progress, TurnResult, Update};

use crate::client::Outbox;

#[derive(Default)]
pub struct Followers {
    following: Vec<(Outbox, oneshot::Sender<TurnResult>)>,
    /// What a late follower has missed.
    earlier: Vec<Progress>,
    /// The text of the step under way.
    text: String,
    /// What the turn waits for, with its key.
    prompt: Option<(u64, Progress)>,
}

impl Followers {
    /// Sends all progress so far, and whatever follows. The turn goes on if nobody listens.
    pub fn add(&mut self, outbox: Outbox) -> oneshot::Receiver<TurnResult> {
        let text = (!self.text.is_empty()).then(|| Progress::Text(self.text.clone()));
        let prompt = self.prompt.clone().map(|(_, progress)| progress);
        for progress in self.earlier.iter().cloned().chain(text).chain(prompt) {
            outbox.send(&Update::Progress(progress));
        }
        let (end, ended) = oneshot::channel();
        self.following.push((outbox, end));
        ended
    }

    pub fn hear(&mut self, event: &Event) {
        let progress = match event {
            Event::Text(text) => {
                self.text += text;
                return self.tell(|| Progress::Text(text.clone()));
            }
            Event::Discard => return self.text.clear(),
            Event::Entry(Entry::Reply { message, .. }) => {
                self.text.clear();
                Progress::Step(message.text())
            }
            Event::ToolStarted {
                name,
                summary,
                input,
                kind,
                ..
            } => Progress::Call {
                name: name.clone(),
                kind: *kind,
                summary: summary.clone(),
                // The text of a change can be large, and secret.
                input: if *kind == ToolKind::Edit {
                    serde_json::json!({ "file_path": input["file_path"] })
                } else {
                    input.clone()
                },
            },
            Event::ToolFinished { result, .. } if result.is_error => {
                Progress::CallFailed(result.text())
            }
            Event::Retry { reason: text, .. } | Event::Note(text) => Progress::Note(text.clone()),
            _ => return,
        };
        self.tell(|| progress.clone());
        self.earlier.push(progress);
    }

    pub fn set_prompt(&mut self, prompt: Option<(u64, Progress)>) {
        let old = self.prompt.as_ref().map(|(key, _)| *key);
        if let Some((_, progress)) = prompt.as_ref().filter(|(key, _)| Some(*key) != old) {
            self.tell(|| progress.clone());
        }
        self.prompt = prompt;
    }

    pub fn end(self, result: &TurnResult) {
        for (_, end) in self.following {
            end.send(result.clone()).ok();
        }
    }

    fn tell(&self, progress: impl Fn() -> Progress) {
        for (outbox, _) in &self.following {
            outbox.send(&Update::Progress(progress()));
        }
    }
}
