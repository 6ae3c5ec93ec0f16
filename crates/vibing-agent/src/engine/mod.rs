//! Running a turn: from a history that ends with the user, to the model's last word.

mod backend;
mod budget;
mod calls;
mod choice;
pub(crate) mod cli;
mod compact;
mod runaway;
mod settings;
mod steps;
mod tally;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use vibing_core::event::Event;
use vibing_core::history::{Entry, History};
use vibing_core::message::{Block, Message, ToolCall, text_of};
use vibing_core::options::Mode;
use vibing_core::usage::Usage;
use vibing_llm::{Progress, Provider, Request};
use vibing_tools::editor::Viewers;
use vibing_tools::gate::Gate;
use vibing_tools::ledger::Ledger;
use vibing_tools::neovim::Checks;
use vibing_tools::reads::Reads;
use vibing_tools::registry::{Context, Registry};
use vibing_tools::shell::{self, Shell};
use vibing_tools::user::{Answer, Approval, User};
use vibing_tools::workspace::Workspace;

pub use budget::{Spent, spent_today};
pub use choice::{Choice, name};
pub use cli::account as cli_account;
pub use settings::Settings;

use crate::context::{self, Situation};
use crate::{App, Error, Result};
use backend::{Api, Engine};
use budget::Meter;
use cli::{CachedProcess, Cli, Question};
use settings::read_only_reason;
pub(crate) use tally::Tally;

/// How long the end of a turn waits for a write that has begun, so that it can name the file.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// How many of the new errors of one check the user is shown.
const MOST_SHOWN_ERRORS: usize = 5;

/// Whoever a turn runs for: a chat, an inline action or a parent agent.
#[async_trait]
pub trait Host: User {
    /// Must not block. An [`Event::Entry`] is stored before this returns.
    fn event(&self, event: Event);

    /// What the user has said since the last step.
    async fn steering(&self, _turn: &Turn) -> Option<Entry> {
        None
    }

    /// Whether the user has answered an approval with a message, which the model has yet to read.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Shows `question` and waits for the user's words. `None` if they cannot be asked.
    async fn question(&self, _question: String) -> Option<String> {
        None
    }

    /// Shows a plan, and waits for the answer and for the plan as the user left it, if they changed
    /// it. A yes ends plan mode.
    async fn review_plan(
        &self,
        _plan: Option<String>,
        approval: Approval,
    ) -> (Answer, Option<String>) {
        (self.approve(approval).await, None)
    }
}

/// What lasts from one turn of a conversation to the next.
#[derive(Clone)]
pub struct Conversation {
    /// Names its journal, ledger and grants. Safe as a file name.
    pub id: String,
    pub ledger: Arc<Ledger>,
    pub shell: Arc<Shell>,
    pub reads: Reads,
    checks: Checks,
    /// The editors that show it.
    pub viewers: Viewers,
    process: CachedProcess,
}

impl Conversation {
    pub fn new(app: &App, id: String) -> Self {
        Self {
            ledger: Arc::new(Ledger::open(&app.places.state, &id)),
            shell: Arc::default(),
            reads: Reads::default(),
            checks: Checks::default(),
            viewers: Viewers::default(),
            process: CachedProcess::default(),
            id,
        }
    }

    /// Runs a turn's `work` until it ends or is cancelled, which gives `None`. A write that has begun
    /// is then given time to reach the ledger.
    pub async fn supervise(
        &self,
        cancel: &CancellationToken,
        work: impl Future<Output = Result<()>>,
    ) -> Option<Result<()>> {
        let outcome = cancel.run_until_cancelled(work).await;
        if outcome.is_none() {
            self.shell.stop_all();
        }
        self.shell.end_records();
        tokio::time::timeout(WRITE_TIMEOUT, self.ledger.idle())
            .await
            .ok();
        outcome
    }
}

/// A fresh id for a turn or a conversation.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// All that a turn runs with.
#[derive(Clone)]
pub struct Turn {
    pub app: Arc<App>,
    pub settings: Settings,
    pub provider: Arc<Provider>,
    pub tools: Registry,
    pub context: Context,
    pub situation: Arc<Situation>,
    pub host: Arc<dyn Host>,
    /// A step that calls only these tools, with success, ends the turn. The first that brings a new
    /// error is followed by one more.
    pub final_tools: &'static [&'static str],
    pub max_steps: Option<usize>,
    /// False for a subagent, which must not use up what is told only once, such as a reject.
    pub is_main: bool,
    pub(crate) engine: Arc<dyn Engine>,
    meter: Arc<Meter>,
}

impl Turn {
    pub(crate) async fn without_tools(
        app: &Arc<App>,
        conversation: &Conversation,
        id: String,
        settings: Settings,
        host: Arc<dyn Host>,
    ) -> Result<Self> {
        let provider = app.providers.get(&settings.provider)?;
        let choice = Choice::of(app, &provider)?;
        (settings.confirm_provider(app, &conversation.id, host.as_ref())).await?;
        let engine: Arc<dyn Engine> = match choice {
            Choice::Api => provider.authenticate().await.map(|()| Arc::new(Api))?,
            Choice::Cli(program) => Arc::new(Cli {
                program,
                cached: conversation.process.clone(),
            }),
        };
        let gate = Gate::open(settings.gate_setup(app, &conversation.id, host.clone())).await?;
        gate.set_read_only(read_only_reason(settings.mode));
        for problem in gate.problems() {
            if app.reported.lock().insert(problem.clone()) {
                host.event(Event::Note(problem.clone()));
            }
        }
        let told = host.clone();
        let on_waiting = move |waiting| {
            let status = if waiting {
                "Waiting for the editor…"
            } else {
                ""
            };
            told.event(Event::Status(status.into()));
        };
        let editor = app
            .editor
            .as_ref()
            .map(|it| it.for_turn(conversation.viewers.clone(), on_waiting));
        let context = Context {
            workspace: Arc::new(Workspace::new(
                &settings.folder,
                editor,
                app.environment.clone(),
            )),
            gate: Arc::new(gate),
            ledger: conversation.ledger.clone(),
            reads: conversation.reads.clone(),
            checks: conversation.checks.clone(),
            shell: conversation.shell.clone(),
            turn: id,
            output: Arc::new(|_| {}),
        };
        Ok(Self {
            situation: Arc::new(Situation::gather(
                app,
                &settings,
                &context,
                &conversation.id,
            )?),
            tools: Registry::default(),
            final_tools: &[],
            max_steps: None,
            is_main: true,
            meter: Arc::new(Meter::new(app)),
            app: app.clone(),
            settings,
            provider,
            engine,
            context,
            host,
        })
    }

    /// The same turn, with the same budget, and other tools.
    pub fn with_tools(&self, tools: Registry) -> Self {
        Self {
            tools,
            ..self.clone()
        }
    }

    /// A history with no messages yet, for this turn's prompt and tools.
    pub fn new_history(&self) -> History {
        History::new(Arc::new(self.situation.prefix(self.tools.specs())))
    }

    /// Adds to `history`, and has the host store that.
    pub fn record(&self, history: &mut History, entry: Entry) {
        history.apply(&entry);
        self.host.event(Event::Entry(entry));
    }

    fn show_errors(&self, errors: &[String]) {
        let shown = errors
            .iter()
            .take(MOST_SHOWN_ERRORS)
            .filter_map(|it| it.lines().next().map(String::from));
        let more = errors
            .len()
            .checked_sub(MOST_SHOWN_ERRORS + 1)
            .map(|it| format!("… and {} more", it + 1));
        if !errors.is_empty() {
            self.host
                .event(Event::Note(Vec::from_iter(shown.chain(more)).join("\n")));
        }
    }

    /// Tells the model of the topics that differ from what it was last told.
    fn record_news(&self, history: &mut History) {
        if let Some(entry) = self.situation.news(history.told()) {
            self.record(history, entry);
        }
    }

    /// Tells the model what has changed since it was last told.
    pub async fn brief(&self, history: &mut History) {
        let rejected = self
            .is_main
            .then(|| self.context.ledger.take_note())
            .flatten();
        let rejected = rejected.as_deref().map(context::rejects);
        self.record_news(history);
        for entry in rejected
            .into_iter()
            .chain(context::lost_edits(&self.context))
        {
            self.record(history, entry);
        }
        let late = self.context.checks.late(&self.context).await;
        self.show_errors(late.as_ref().map_or(&[], |it| &it.new_errors));
        let jobs = if self.is_main {
            shell::ended_jobs(&self.context).await
        } else {
            None
        };
        let news = [
            (
                "changed files",
                vibing_tools::reads::news(&self.context).await,
            ),
            ("check", late.map(|it| it.text)),
            ("jobs", jobs),
        ];
        for (subject, text) in news {
            if let Some(text) = text {
                self.record(history, context::once(subject, &text));
            }
        }
    }

    /// Calls a tool for the user, through the gate like the model's own calls.
    pub async fn call(&self, name: &str, input: Value) -> Result<Vec<Block>> {
        let call = ToolCall {
            id: String::new(),
            name: name.into(),
            input,
        };
        let result = self.tools.call(&self.context, &call).await;
        match result.is_error {
            true => Err(Error::refused(result.text())),
            false => Ok(result.content),
        }
    }

    /// Adds what was `said` to the history, and runs until the model has finished. Dropping the
    /// future cancels the turn.
    pub async fn run(
        &self,
        history: &mut History,
        said: impl IntoIterator<Item = Entry>,
    ) -> Result<()> {
        self.brief(history).await;
        for entry in said {
            self.record(history, entry);
        }
        let outcome = steps::run(self, history).await;
        // A job may have created a protected file since the last command.
        shell::review(&self.context).await;
        // Work that a tool ends is seldom taken up again, and many can be done in a minute.
        if !self.final_tools.is_empty() {
            self.engine.release();
        }
        outcome
    }

    /// Replaces `history` with a summary of it.
    pub async fn compact(&self, history: &mut History, focus: &str) -> Result<()> {
        compact::run(self, history, focus).await
    }

    /// Takes effect at the next tool call, and the model hears of it at the next step.
    pub fn set_mode(&self, mode: Mode) {
        self.context.gate.set_read_only(read_only_reason(mode));
        self.situation.set_mode(mode);
    }

    /// Counts a request against the budget, and tells the host.
    pub fn account(&self, usage: Usage, context: Option<f64>) {
        self.meter.count(&usage);
        budget::note_spending(&self.app, &usage);
        self.host.event(Event::Usage { usage, context });
    }
}

/// One request with no tools and no history, for titles, summaries and reports.
#[derive(Clone, Copy, Debug)]
pub struct SideRequest<'a> {
    pub provider: &'a str,
    /// `None` for the provider's cheapest.
    pub model: Option<&'a str>,
    pub system: &'a str,
    pub prompt: &'a str,
}

impl SideRequest<'_> {
    pub async fn run(self, app: &App) -> Result<(String, Usage)> {
        let provider = app.providers.get(self.provider)?;
        let Self { system, prompt, .. } = self;
        let model = self.model.unwrap_or(provider.cheapest_model());
        let request = Request {
            model,
            system,
            messages: &[Message::user(prompt)],
            ..Request::default()
        };
        let mut tally = Tally::new(&provider, &request, |usage| {
            budget::note_spending(app, &usage)
        });
        let mut report = |progress: Progress| tally.observe(&progress);
        let mut reply = match Choice::of(app, &provider)? {
            Choice::Api => provider.send(&request, &mut report).await?,
            Choice::Cli(program) => {
                let question = Question {
                    model,
                    system,
                    prompt,
                    searches: false,
                };
                question.ask(app, &program, &mut report).await?
            }
        };
        reply.usage = tally.finish(reply.usage);
        budget::note_spending(app, &reply.usage);
        let text = text_of(&reply.blocks);
        if text.trim().is_empty() {
            return Err(Error::refused("The model gave no answer."));
        }
        Ok((text.trim().into(), reply.usage))
    }
}
