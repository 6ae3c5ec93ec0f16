//! The host of a chat's turn. It journals the turn's events and draws them for the chat, and carries
//! the user's answers and further messages the other way.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use vibing_agent::context;
use vibing_agent::engine::{Host, Turn};
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, Redraw, Transcript};
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_core::options::Mode;
use vibing_core::usage::Usage;
use vibing_tools::user::{Absent, Answer, Approval, User};

use super::Origin;
use super::followers::Followers;
use super::prompts::{Kind, Prompt, Prompts};
use crate::actor::ChatHandle;
use crate::approvals;
use crate::chat::Chat;
use crate::client::Caller;
use crate::identity::Records;
use crate::journal::{Calling, Record, Sent};
use crate::message::Outgoing;
use crate::reply::Reply;

/// Neovim redraws for each batch, so batches are this far apart. The first words never wait.
const DRAW_INTERVAL: Duration = Duration::from_millis(50);
const COUNTDOWN_INTERVAL: Duration = Duration::from_millis(250);

type Adjustment = Box<dyn FnOnce(&Turn) + Send>;

pub struct Live {
    /// Who sent the message.
    pub caller: Caller,
    pub origin: Origin,
    pub records: Records,
    /// The message that began the turn.
    pub sent: Sent,
    /// The row of the reply's header, unless the user has removed it.
    pub reply_row: Mutex<Option<usize>>,
    pub inner: Mutex<Inner>,
    chat: ChatHandle,
    this: Weak<Self>,
    undrawn: Notify,
}

pub struct Inner {
    pub reply: Reply,
    /// How much of the transcript the journal's entries account for.
    pub recorded: usize,
    /// Set once the turn is open, so that commands can change its mode and rules.
    pub turn: Option<Turn>,
    /// The changes that came before that.
    adjustments: Vec<Adjustment>,
    pub plan_approved: bool,
    pub followers: Followers,
    /// Whether the message is past being withdrawn: it has been answered, or another has followed.
    pub stands: bool,
    /// Once set, the turn takes no further message.
    pub closing: bool,
    /// Whether it was stopped by something other than the user's cancel.
    pub interrupted: bool,
    pub queued: VecDeque<String>,
    /// Messages that could not be sent, and go back to the draft.
    pub returned: Vec<String>,
    /// Answers to questions, until the result of their call has them.
    pub answers: Vec<String>,
    prompts: Prompts,
    /// Set while a plan is under review; empty until the user has changed it.
    edited_plan: Option<String>,
    retry: Option<(String, Instant)>,
    streaming: bool,
    /// A message has refused an approval, so the rest of that step is not run.
    is_interrupted: bool,
    /// As of the last frame.
    ledger_position: u64,
    /// The next batch counts its interval from here.
    drawn_at: Instant,
}

/// One step of the picture that a turn gives of itself.
pub struct Frame {
    pub redraw: Option<Redraw>,
    pub approval: Option<vibing_protocol::Approval>,
    pub is_waiting: bool,
    pub has_edited: bool,
    pub mode: Option<Mode>,
    /// Of the whole chat.
    pub usage: Usage,
}

impl Live {
    pub fn new(
        chat: &Chat,
        origin: Origin,
        records: Records,
        sent: Sent,
        reply_row: usize,
    ) -> Arc<Self> {
        let inner = Inner {
            reply: Reply::new(&chat.caller.app),
            recorded: 0,
            turn: None,
            adjustments: Vec::new(),
            plan_approved: false,
            followers: Followers::default(),
            stands: false,
            closing: false,
            interrupted: false,
            queued: VecDeque::new(),
            returned: Vec::new(),
            answers: Vec::new(),
            prompts: Prompts::default(),
            edited_plan: None,
            retry: None,
            streaming: false,
            is_interrupted: false,
            ledger_position: records.conversation.ledger.known_position().unwrap_or(0),
            drawn_at: Instant::now(),
        };
        Arc::new_cyclic(|this| Self {
            caller: chat.caller.clone(),
            origin,
            records,
            sent,
            reply_row: Mutex::new(Some(reply_row)),
            inner: Mutex::new(inner),
            chat: chat.handle.clone(),
            this: this.clone(),
            undrawn: Notify::new(),
        })
    }

    /// The start of the chat's id.
    pub fn short_id(&self) -> &str {
        &self.records.conversation.id[..8]
    }

    pub fn begin(&self, turn: &Turn) {
        let mut inner = self.inner.lock();
        inner.adjustments.drain(..).for_each(|adjust| adjust(turn));
        inner.turn = Some(turn.clone());
    }

    /// Changes the turn now, or as soon as it is open: it may wait long for a key or a server.
    pub fn adjust(&self, adjust: impl FnOnce(&Turn) + Send + 'static) {
        let mut inner = self.inner.lock();
        match &inner.turn {
            Some(turn) => adjust(turn),
            None => inner.adjustments.push(Box::new(adjust)),
        }
    }

    /// Draws what events have left undrawn, for as long as it is polled.
    pub async fn keep_drawing(&self) -> Infallible {
        loop {
            let counts_down = self.inner.lock().retry.is_some();
            if !counts_down {
                self.undrawn.notified().await;
            }
            let interval = if counts_down {
                COUNTDOWN_INTERVAL
            } else {
                DRAW_INTERVAL
            };
            let due = self.inner.lock().drawn_at + interval;
            tokio::time::sleep_until(due).await;
            let mut inner = self.inner.lock();
            if inner.drawn_at.elapsed() >= DRAW_INTERVAL {
                self.draw(&mut inner);
            } else {
                self.undrawn.notify_one();
            }
        }
    }

    /// Puts the next batch off a little.
    pub fn hold_drawing(&self) {
        self.inner.lock().drawn_at = Instant::now() + 2 * DRAW_INTERVAL;
    }

    fn draw(&self, inner: &mut Inner) {
        let frame = self.frame(inner);
        self.send(frame);
    }

    fn send(&self, frame: Frame) {
        if let Some(this) = self.this.upgrade() {
            self.chat.tell(move |chat| super::show(chat, &this, frame));
        }
    }

    /// What has changed since the last frame. Frames must be shown in the order of these calls.
    pub fn frame(&self, inner: &mut Inner) -> Frame {
        let now = Instant::now();
        let retry = inner.retry.take().filter(|_| !inner.closing);
        if let Some((reason, until)) = retry.filter(|(_, until)| *until > now) {
            inner.reply.apply(&Event::Retry {
                reason: reason.clone(),
                wait: until - now,
            });
            inner.retry = Some((reason, until));
        }
        let queued = inner
            .queued
            .iter()
            .map(|text| chat::note(&format!("Queued: {text}")));
        let pending: Vec<_> = queued
            .chain(inner.prompts.first().map(|it| it.text.clone()))
            .collect();
        inner.reply.transcript.set_pending(pending.join("\n\n"));
        inner
            .followers
            .set_prompt(inner.prompts.progress(self.short_id()));
        inner.drawn_at = now;
        let position = self
            .records
            .conversation
            .ledger
            .known_position()
            .unwrap_or(inner.ledger_position);
        Frame {
            usage: self.store(inner, None),
            redraw: inner.reply.transcript.redraw(),
            approval: inner.prompts.approval().cloned(),
            has_edited: std::mem::replace(&mut inner.ledger_position, position) != position,
            is_waiting: inner.prompts.first().is_some(),
            mode: inner.turn.as_ref().map(|turn| turn.situation.mode()),
        }
    }

    /// Journals the new text, then `record`. Returns the chat's usage.
    pub fn store(&self, inner: &mut Inner, record: Option<Record>) -> Usage {
        let mut journal = self.records.journal.lock();
        if let Some((keep, text)) = inner.reply.transcript.unstored() {
            journal.append(Record::Shown {
                keep,
                text: text.into(),
            });
        }
        if let Some(record) = record {
            journal.append(record);
        }
        journal.usage
    }

    pub fn end_reply(&self, inner: &mut Inner) -> Frame {
        let digest = Digest::of(inner.reply.transcript.spoken_since(0));
        self.store(inner, Some(Record::Ended(digest)));
        self.frame(inner)
    }

    /// Returns whether a question was waiting for `text`.
    pub fn answer_question(&self, text: &str) -> bool {
        let mut inner = self.inner.lock();
        let taken = inner.prompts.answer_question(text);
        inner.answers.extend(taken.then(|| text.into()));
        taken
    }

    /// Takes a message that steers the turn, and refuses the approval that waits. Returns false if the turn is ending.
    pub fn steer(&self, text: String) -> bool {
        let mut inner = self.inner.lock();
        if !inner.closing {
            self.store(&mut inner, Some(Record::Queued(text.clone())));
            inner.is_interrupted |= inner.prompts.refuse(&Draft::parse(&text).message);
            inner.queued.push_back(text);
            self.draw(&mut inner);
        }
        !inner.closing
    }

    /// Answers an approval, given the reply as it stands in the chat. Changes to a plan are taken over.
    pub fn answer(&self, id: u64, answer: Answer, standing: &str) -> bool {
        let inner = &mut *self.inner.lock();
        let transcript = &mut inner.reply.transcript;
        if inner.edited_plan.is_some()
            && let Some(plan) = transcript.adopt(standing)
        {
            inner.edited_plan = Some(plan);
        }
        inner
            .prompts
            .answer_approval(id, answer, transcript, standing)
    }

    /// Shows `prompt` at the end of the reply until `answer` has one, or is dropped.
    async fn prompt<T>(&self, prompt: Prompt, answer: oneshot::Receiver<T>) -> Option<T> {
        struct Shown<'a>(&'a Live, u64);
        impl Drop for Shown<'_> {
            fn drop(&mut self) {
                let mut inner = self.0.inner.lock();
                inner.prompts.remove(self.1);
                self.0.draw(&mut inner);
            }
        }
        let _shown = {
            let mut inner = self.inner.lock();
            let key = inner.prompts.add(prompt);
            self.draw(&mut inner);
            Shown(self, key)
        };
        answer.await.ok()
    }

    /// Ends the reply so far, and starts the next under the user's `text`.
    fn begin_exchange(&self, turn: &Turn, text: String) {
        let mut inner = self.inner.lock();
        inner.stands = true;
        inner.reply.transcript.stop();
        let still_queued = std::mem::take(&mut inner.queued);
        let mut frame = self.end_reply(&mut inner);
        inner.queued = still_queued.into_iter().skip(1).collect();
        let message = Outgoing::now(&self.caller.app, text);
        let mut journal = self.records.journal.lock();
        let after = journal.exchanges.len().checked_sub(1);
        journal.append(Record::Sent(message.record(
            &turn.context.turn,
            after,
            self.sent.path.clone(),
        )));
        let gap = if inner.reply.transcript.text().is_empty() {
            ""
        } else {
            "\n\n"
        };
        let redraw = frame.redraw.get_or_insert(Redraw {
            drop: String::new(),
            text: String::new(),
        });
        redraw.text += &format!("{gap}{}\n\n", message.framed());
        self.send(frame);
        inner.reply.transcript = Transcript::new(self.caller.app.tool_style.clone());
        inner.recorded = 0;
    }
}

#[async_trait]
impl User for Live {
    async fn approve(&self, approval: Approval) -> Answer {
        if !self.is_present() {
            return Absent.approve(approval).await;
        }
        let (answer, answered) = oneshot::channel();
        let prompt = Prompt {
            text: approvals::render_for_buffer(&approval),
            kind: Kind::Approval(approvals::numbered(&approval, true), answer),
        };
        self.prompt(prompt, answered)
            .await
            .unwrap_or(Answer::No(String::new()))
    }

    fn is_present(&self) -> bool {
        !self.origin.is_unattended()
    }
}

#[async_trait]
impl Host for Live {
    fn event(&self, event: Event) {
        let mut inner = self.inner.lock();
        inner.reply.apply(&event);
        inner.followers.hear(&event);
        let streaming = matches!(event, Event::Text(_) | Event::Thinking(_));
        let urgent = (streaming && !inner.streaming) || matches!(event, Event::Retry { .. });
        (inner.streaming, inner.retry) = (streaming, None);
        match event {
            Event::Entry(entry) => {
                inner.stands |= matches!(entry, Entry::Reply { .. });
                inner.recorded = inner.reply.transcript.text().len();
                self.store(&mut inner, Some(Record::Entry(entry)));
            }
            Event::ToolStarted {
                id, name, summary, ..
            } => {
                self.store(
                    &mut inner,
                    Some(Record::Calling(Calling { id, name, summary })),
                );
            }
            Event::ToolFinished { .. } => inner.answers.clear(),
            Event::Usage { usage, .. } => drop(self.store(&mut inner, Some(Record::Usage(usage)))),
            Event::Retry { reason, wait } => inner.retry = Some((reason, Instant::now() + wait)),
            _ => {}
        }
        let is_held = inner.drawn_at > Instant::now();
        if urgent && !is_held || (streaming && inner.drawn_at.elapsed() >= DRAW_INTERVAL) {
            self.draw(&mut inner);
        }
        self.undrawn.notify_one();
    }

    fn is_interrupted(&self) -> bool {
        self.inner.lock().is_interrupted
    }

    async fn steering(&self, turn: &Turn) -> Option<Entry> {
        self.inner.lock().is_interrupted = false;
        let reads = turn.context.reads.take_new();
        if !reads.is_empty() {
            self.records.journal.lock().append(Record::Reads(reads));
        }
        loop {
            let text = self.inner.lock().queued.front().cloned()?;
            match context::compose(turn, &Draft::parse(&text)).await {
                Ok(entry) => {
                    context::look_around(turn).await;
                    self.begin_exchange(turn, text);
                    return Some(entry);
                }
                Err(error) => {
                    self.event(Event::Note(format!("Not sent: {error}")));
                    let mut inner = self.inner.lock();
                    inner.queued.pop_front();
                    inner.returned.push(text);
                }
            }
        }
    }

    async fn question(&self, question: String) -> Option<String> {
        self.is_present().then_some(())?;
        let (answer, answered) = oneshot::channel();
        let prompt = Prompt {
            text: chat::note(&question),
            kind: Kind::Question(question, answer),
        };
        self.prompt(prompt, answered).await
    }

    async fn review_plan(
        &self,
        plan: Option<String>,
        approval: Approval,
    ) -> (Answer, Option<String>) {
        {
            let mut inner = self.inner.lock();
            inner.edited_plan = Some(String::new());
            if let Some(plan) = plan {
                inner.reply.transcript.write_prose(&plan);
                inner.followers.hear(&Event::Note(plan));
            }
        }
        let answer = self.approve(approval).await;
        let mut inner = self.inner.lock();
        inner.plan_approved |= matches!(answer, Answer::Yes(_));
        (answer, inner.edited_plan.take().filter(|it| !it.is_empty()))
    }
}
