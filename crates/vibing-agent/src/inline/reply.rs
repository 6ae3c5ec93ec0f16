//! A reply under way: the host of an inline turn.

use std::convert::Infallible;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use vibing_core::chat::{Transcript, usage_line};
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_core::usage::Usage;
use vibing_tools::user::{Answer, Approval, User};

use super::put::{INSERT, REPLACE};
use crate::App;
use crate::approvals::OutsideChat;
use crate::engine::Host;
use crate::outbox::Outbox;

/// Text that comes faster than this is drawn in batches.
const FRAME: Duration = Duration::from_millis(16);

pub struct Reply {
    id: u64,
    outbox: Outbox,
    user: OutsideChat,
    /// Whether the editor shows the text as it comes, or only a word on progress.
    streams: bool,
    grown: Notify,
    heard: Mutex<Heard>,
}

struct Heard {
    transcript: Transcript,
    usage: Usage,
    context: Option<f64>,
    spoke: bool,
}

/// A reply that has ended.
pub struct Finished {
    /// As it would stand in a chat.
    pub text: String,
    pub usage: Usage,
    /// Whether the model said anything, beside calling tools.
    pub spoke: bool,
}

impl Reply {
    pub fn new(app: &App, id: u64, streams: bool) -> Self {
        Self {
            id,
            outbox: app.outbox.clone(),
            user: OutsideChat(app.approvals.clone()),
            streams,
            grown: Notify::new(),
            heard: Mutex::new(Heard {
                transcript: Transcript::new(app.tool_style.clone()),
                usage: Usage::default(),
                context: None,
                spoke: false,
            }),
        }
    }

    fn emit(&self, event: &str, mut params: Value) {
        params["id"] = self.id.into();
        self.outbox.emit(event, params);
    }

    pub fn progress(&self, text: &str) {
        self.emit("inline.progress", json!({ "text": text }));
    }

    pub async fn keep_drawing(&self) -> Infallible {
        loop {
            self.grown.notified().await;
            self.draw(&mut self.heard.lock());
            tokio::time::sleep(FRAME).await;
        }
    }

    fn draw(&self, heard: &mut Heard) {
        if self.streams
            && let Some(redraw) = heard.transcript.redraw()
        {
            self.emit("inline.text", json!(redraw));
        }
    }

    /// Lets `close` add its last words, and adds the usage line.
    pub fn finish(&self, close: impl FnOnce(&mut Transcript)) -> Finished {
        let heard = &mut *self.heard.lock();
        heard.transcript.stop();
        close(&mut heard.transcript);
        if heard.usage.tokens() > 0 {
            let line = usage_line::format(&heard.usage, &heard.usage, heard.context);
            heard.transcript.apply(&Event::Note(line));
        }
        self.draw(heard);
        Finished {
            text: heard.transcript.text().into(),
            usage: heard.usage,
            spoke: heard.spoke,
        }
    }
}

#[async_trait]
impl User for Reply {
    async fn approve(&self, approval: Approval) -> Answer {
        self.progress("waiting for approval");
        let answer = self.user.approve(approval).await;
        self.progress("working");
        answer
    }
}

impl Host for Reply {
    fn event(&self, event: Event) {
        let mut heard = self.heard.lock();
        heard.transcript.apply(&event);
        self.grown.notify_one();
        match event {
            Event::Status(text) if text.contains(REPLACE) || text.contains(INSERT) => {
                self.progress("writing")
            }
            Event::Status(text) if !text.is_empty() => self.progress(&text),
            Event::Retry { reason, .. } => self.progress(&reason),
            Event::ToolStarted { name, summary, .. } => {
                self.progress(&format!("{name}({summary})"))
            }
            Event::Entry(Entry::Reply { message, .. }) => {
                heard.spoke |= !message.text().trim().is_empty()
            }
            Event::Usage { usage, context } => {
                heard.usage += usage;
                heard.context = context.or(heard.context);
                let (tokens, cost, unpriced) = (usage.tokens(), usage.dollars, usage.unpriced);
                let spent = json!({ "tokens": tokens, "cost": cost, "unpriced": unpriced });
                self.emit("inline.usage", spent);
            }
            _ => {}
        }
    }
}
