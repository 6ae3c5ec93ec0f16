//! A chat's side of a running turn: it draws the events, journals them, and carries the user's
//! answers and further messages the other way.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, Redraw, Transcript};
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_core::usage::Usage;
use vibing_tools::user::{Answer, Approval, User};

use super::channel::{Channel, State};
use super::journal::{Calling, Journal, Record};
use super::message::Outgoing;
use super::remote::{Guest, Progress};
use crate::engine::{Host, Turn};
use crate::{App, approvals, context};

/// Neovim redraws for each batch, so batches are this far apart. The first words never wait.
const DRAW_INTERVAL: Duration = Duration::from_millis(50);
const COUNTDOWN_INTERVAL: Duration = Duration::from_millis(250);

type Adjustment = Box<dyn FnOnce(&Turn) + Send>;

/// A question or an approval, as the reply shows it.
struct Prompt {
    text: String,
    approval: Option<u64>,
}

pub struct Live {
    pub app: Arc<App>,
    pub channel: Channel,
    pub journal: Arc<Mutex<Journal>>,
    pub inner: Mutex<Inner>,
    undrawn: Notify,
}

pub struct Inner {
    pub transcript: Transcript,
    /// How much of the transcript the journal's entries account for.
    pub recorded: usize,
    pub usage: Usage,
    pub context: Option<f64>,
    /// Set once the turn is open, so that commands can change its mode and rules.
    pub turn: Option<Turn>,
    /// The changes that came before that.
    adjustments: Vec<Adjustment>,
    pub plan_approved: bool,
    /// Who sent the message, if it was not typed in the chat.
    pub guest: Option<Guest>,
    /// Whether the message is past being withdrawn: it has been answered, or another has followed.
    pub stands: bool,
    /// Once set, the turn takes no further message.
    pub closing: bool,
    /// Whether the buffer was closed under the turn.
    pub abandoned: bool,
    pub queued: VecDeque<String>,
    /// Messages that could not be sent, and go back to the draft.
    pub returned: Vec<String>,
    /// Answers to questions, until the result of their call has them.
    pub answers: Vec<String>,
    /// What waits for the user, in the order of asking.
    prompts: BTreeMap<u64, Prompt>,
    /// The approval that the editor was last told is in the buffer.
    shown_approval: Option<u64>,
    question: Option<oneshot::Sender<String>>,
    /// Set while a plan is under review; empty until the user has changed it.
    edited_plan: Option<String>,
    retry: Option<(String, Instant)>,
    streaming: bool,
    drawn_at: Instant,
}

impl Live {
    pub fn new(app: Arc<App>, channel: Channel, journal: Arc<Mutex<Journal>>) -> Self {
        let inner = Inner {
            transcript: Transcript::new(app.tool_style.clone()),
            recorded: 0,
            usage: Usage::default(),
            context: None,
            turn: None,
            adjustments: Vec::new(),
            plan_approved: false,
            guest: None,
            stands: false,
            closing: false,
            abandoned: false,
            queued: VecDeque::new(),
            returned: Vec::new(),
            answers: Vec::new(),
            prompts: BTreeMap::new(),
            shown_approval: None,
            question: None,
            edited_plan: None,
            retry: None,
            streaming: false,
            drawn_at: Instant::now(),
        };
        Self {
            app,
            channel,
            journal,
            inner: Mutex::new(inner),
            undrawn: Notify::new(),
        }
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
    pub async fn keep_drawing(&self) -> std::convert::Infallible {
        loop {
            if self.inner.lock().retry.is_none() {
                self.undrawn.notified().await;
            }
            let due = {
                let inner = self.inner.lock();
                inner.drawn_at
                    + if inner.retry.is_some() {
                        COUNTDOWN_INTERVAL
                    } else {
                        DRAW_INTERVAL
                    }
            };
            tokio::time::sleep_until(due).await;
            let mut inner = self.inner.lock();
            if inner.drawn_at.elapsed() >= DRAW_INTERVAL {
                self.draw(&mut inner);
            } else {
                self.undrawn.notify_one();
            }
        }
    }

    pub fn draw(&self, inner: &mut Inner) {
        let now = Instant::now();
        let retry = inner.retry.take().filter(|_| !inner.closing);
        if let Some((reason, until)) = retry.filter(|(_, until)| *until > now) {
            inner.transcript.apply(&Event::Retry {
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
            .chain(inner.prompts.values().take(1).map(|it| it.text.clone()))
            .collect();
        inner.transcript.set_pending(pending.join("\n\n"));
        let usage = self.store(inner, None);
        if let Some(redraw) = inner.transcript.redraw() {
            self.channel.emit("output", redraw);
        }
        // The editor must know how to answer before the state says that the chat waits.
        let approval = inner.prompts.values().next().and_then(|it| it.approval);
        if std::mem::replace(&mut inner.shown_approval, approval) != approval {
            self.channel.emit("approval", json!({ "id": approval }));
        }
        inner.drawn_at = now;
        self.channel.update(|info| {
            info.state = if inner.prompts.is_empty() {
                State::Running
            } else {
                State::Waiting
            };
            info.mode = inner
                .turn
                .as_ref()
                .map(|turn| turn.situation.mode())
                .or(info.mode);
            info.set_usage(&usage);
        });
    }

    /// Journals the new text, then `record`. Returns the chat's usage.
    pub fn store(&self, inner: &mut Inner, record: Option<Record>) -> Usage {
        let mut journal = self.journal.lock();
        if let Some((keep, text)) = inner.transcript.unstored() {
            journal.append(Record::Shown {
                keep,
                text: text.into(),
            });
        }
        record.into_iter().for_each(|record| journal.append(record));
        journal.usage
    }

    pub fn end_reply(&self, inner: &mut Inner) {
        let digest = Digest::of(inner.transcript.spoken_since(0));
        self.store(inner, Some(Record::Ended(digest)));
        self.draw(inner);
    }

    /// Takes a message from the user: the answer to a question, or else steering. False if the turn
    /// is ending.
    pub fn offer(&self, text: String) -> bool {
        let mut inner = self.inner.lock();
        if let Some(question) = inner.question.take() {
            let taken = question.send(text.clone()).is_ok();
            inner.answers.extend(taken.then_some(text));
            return taken;
        } else if inner.closing {
            return false;
        }
        self.store(&mut inner, Some(Record::Queued(text.clone())));
        inner.queued.push_back(text);
        self.draw(&mut inner);
        true
    }

    /// Compares an answer with the reply as it stands in the buffer. Changes to a plan are taken
    /// over. A yes to a command or diff that the user has edited is not a yes to the original, so it
    /// becomes a no that tells the model what they want.
    pub fn check_answer(&self, id: u64, answer: Answer, standing: &str) -> Answer {
        let inner = &mut *self.inner.lock();
        if inner.edited_plan.is_some()
            && let Some(plan) = inner.transcript.adopt(standing)
        {
            inner.edited_plan = Some(plan);
        }
        let Some(prompt) = inner
            .prompts
            .values()
            .next()
            .filter(|it| it.approval == Some(id))
        else {
            return answer;
        };
        let shown = inner
            .transcript
            .adopt_tail(standing, &chat::note("Approve?"));
        let asked = approvals::detail_lines(&prompt.text);
        match (
            answer,
            shown.map(approvals::detail_lines).unwrap_or_default(),
        ) {
            (Answer::Yes(_), edited) if !asked.is_empty() && edited.is_empty() => {
                Answer::No("I deleted the request.".into())
            }
            (Answer::Yes(_), edited) if !asked.is_empty() && edited != asked => {
                Answer::No(format!(
                    "I edited it before approving, so nothing was done. Make the call again as I wrote it:\n{}",
                    edited.join("\n")
                ))
            }
            (answer, _) => answer,
        }
    }

    /// Shows `prompt` at the end of the reply until `answer` has one, or is dropped.
    async fn prompt<T>(&self, prompt: Prompt, answer: impl Future<Output = T>) -> T {
        struct Shown<'a>(&'a Live, u64);
        impl Drop for Shown<'_> {
            fn drop(&mut self) {
                let mut inner = self.0.inner.lock();
                inner.prompts.remove(&self.1);
                self.0.draw(&mut inner);
            }
        }
        let _shown = {
            let mut inner = self.inner.lock();
            let key = inner
                .prompts
                .last_key_value()
                .map_or(0, |(last, _)| last + 1);
            if let Some(guest) = &inner.guest {
                guest.tell(Progress::Note("Waiting for an answer in Neovim…".into()));
            }
            inner.prompts.insert(key, prompt);
            self.draw(&mut inner);
            Shown(self, key)
        };
        answer.await
    }

    /// Ends the reply so far, and starts the next under the user's `text`.
    fn begin_exchange(&self, turn: &Turn, text: String) {
        let mut inner = self.inner.lock();
        inner.stands = true;
        inner.transcript.stop();
        let still_queued = std::mem::take(&mut inner.queued);
        self.end_reply(&mut inner);
        inner.queued = still_queued.into_iter().skip(1).collect();
        let message = Outgoing::now(&self.app, text);
        let mut journal = self.journal.lock();
        let path = journal
            .exchanges
            .last()
            .map(|it| it.sent.path.clone())
            .unwrap_or_default();
        let sent = message.record(
            &turn.context.turn,
            journal.exchanges.len().checked_sub(1),
            path,
        );
        journal.append(Record::Sent(sent));
        let gap = if inner.transcript.text().is_empty() {
            ""
        } else {
            "\n\n"
        };
        self.channel.emit(
            "output",
            Redraw {
                drop: String::new(),
                text: format!("{gap}{}\n\n", message.framed()),
            },
        );
        (inner.transcript, inner.recorded) = (Transcript::new(self.app.tool_style.clone()), 0);
    }
}

#[async_trait]
impl User for Live {
    async fn approve(&self, approval: Approval) -> Answer {
        let pending = self.app.approvals.open(Some(self.channel.id), &approval);
        let prompt = Prompt {
            text: approvals::render_for_buffer(&approval),
            approval: Some(pending.id),
        };
        self.prompt(prompt, pending.answer()).await
    }
}

#[async_trait]
impl Host for Live {
    fn event(&self, event: Event) {
        let mut inner = self.inner.lock();
        inner.transcript.apply(&event);
        inner.guest.iter().for_each(|guest| guest.hear(&event));
        let streaming = matches!(event, Event::Text(_) | Event::Thinking(_));
        let urgent = (streaming && !inner.streaming) || matches!(event, Event::Retry { .. });
        (inner.streaming, inner.retry) = (streaming, None);
        match event {
            Event::Entry(entry) => {
                inner.stands |= matches!(entry, Entry::Reply { .. });
                inner.recorded = inner.transcript.text().len();
                self.store(&mut inner, Some(Record::Entry(entry)));
            }
            Event::ToolStarted { id, name, summary } => {
                self.store(
                    &mut inner,
                    Some(Record::Calling(Calling { id, name, summary })),
                );
            }
            Event::ToolFinished { .. } => inner.answers.clear(),
            Event::Usage { usage, context } => {
                inner.usage += usage;
                inner.context = context.or(inner.context);
                self.store(&mut inner, Some(Record::Usage(usage)));
            }
            Event::Retry { reason, wait } => inner.retry = Some((reason, Instant::now() + wait)),
            _ => {}
        }
        if urgent || (streaming && inner.drawn_at.elapsed() >= DRAW_INTERVAL) {
            self.draw(&mut inner);
        }
        self.undrawn.notify_one();
    }

    async fn steering(&self, turn: &Turn) -> Option<Entry> {
        let reads = turn.context.reads.take_new();
        if !reads.is_empty() {
            self.journal.lock().append(Record::Reads(reads));
        }
        loop {
            let text = self.inner.lock().queued.front().cloned()?;
            match context::compose(turn, &Draft::parse(&text)).await {
                Ok(entry) => {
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
        let (answer, answered) = oneshot::channel();
        self.inner.lock().question = Some(answer);
        self.channel.emit("question", json!({}));
        let prompt = Prompt {
            text: chat::note(&question),
            approval: None,
        };
        self.prompt(prompt, answered).await.ok()
    }

    async fn review_plan(
        &self,
        plan: Option<String>,
        approval: Approval,
    ) -> (Answer, Option<String>) {
        {
            let mut inner = self.inner.lock();
            inner.edited_plan = Some(String::new());
            plan.into_iter()
                .for_each(|plan| inner.transcript.write_prose(&plan));
        }
        let answer = self.approve(approval).await;
        let mut inner = self.inner.lock();
        inner.plan_approved |= matches!(answer, Answer::Yes(_));
        (answer, inner.edited_plan.take().filter(|it| !it.is_empty()))
    }
}
