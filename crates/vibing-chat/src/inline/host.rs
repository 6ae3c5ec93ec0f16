//! The host of an inline turn: it tells the editor of its progress, or streams its answer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use vibing_agent::engine::Host;
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_protocol::Update;
use vibing_tools::user::{Answer, Approval, User};

use super::put::{INSERT, REPLACE};
use crate::approvals::OutsideChat;
use crate::client::{Caller, Client};
use crate::reply::Reply;

/// Text that comes faster than this is drawn in batches.
const FRAME: Duration = Duration::from_millis(16);

pub struct InlineHost {
    id: u64,
    client: Arc<Client>,
    /// Whether the editor shows the text as it comes, or only a word on progress.
    streams: bool,
    grown: Notify,
    pub reply: Mutex<Reply>,
    /// Whether the model has said anything, beside calling tools.
    pub spoke: Mutex<bool>,
    /// Whether the latest check found an error of the model's, which it is then asked to fix.
    pub has_errors: Mutex<bool>,
}

impl InlineHost {
    pub fn new(caller: &Caller, id: u64, streams: bool) -> Self {
        Self {
            id,
            client: caller.client.clone(),
            streams,
            grown: Notify::new(),
            reply: Mutex::new(Reply::new(&caller.app)),
            spoke: Mutex::default(),
            has_errors: Mutex::default(),
        }
    }

    pub fn progress(&self, text: &str) {
        let (id, text) = (self.id, text.into());
        self.client
            .outbox
            .send(&Update::InlineProgress { id, text });
    }

    pub async fn keep_drawing(&self) -> Infallible {
        loop {
            self.grown.notified().await;
            self.draw(&mut self.reply.lock());
            tokio::time::sleep(FRAME).await;
        }
    }

    pub fn draw(&self, reply: &mut Reply) {
        if self.streams
            && let Some(redraw) = reply.transcript.redraw()
        {
            self.client.outbox.send(&Update::InlineText {
                id: self.id,
                redraw,
            });
        }
    }
}

#[async_trait]
impl User for InlineHost {
    async fn approve(&self, approval: Approval) -> Answer {
        self.progress("waiting for approval");
        let answer = OutsideChat(self.client.clone()).approve(approval).await;
        self.progress("working");
        answer
    }

    fn is_present(&self) -> bool {
        !self.client.gone.is_cancelled()
    }
}

impl Host for InlineHost {
    fn event(&self, event: Event) {
        self.reply.lock().apply(&event);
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
            Event::ToolFinished { result, .. } if let Some(found) = result.display.has_errors => {
                *self.has_errors.lock() = found
            }
            Event::Entry(Entry::Reply { message, .. }) => {
                *self.spoke.lock() |= !message.text().trim().is_empty()
            }
            Event::Usage { usage, .. } => self.client.outbox.send(&Update::InlineUsage {
                id: self.id,
                tokens: usage.tokens(),
                cost: usage.dollars,
                unpriced: usage.unpriced,
            }),
            _ => {}
        }
    }
}
