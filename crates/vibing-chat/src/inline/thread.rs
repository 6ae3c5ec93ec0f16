//! One action or question, with its follow-ups.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::task::TaskTracker;
use vibing_agent::engine::{self, Conversation, Settings, Turn};
use vibing_agent::{context, places, tools};
use vibing_core::chat::mention::Draft;
use vibing_core::event::Event;
use vibing_core::history::{Entry, History};
use vibing_core::message::Secrecy;
use vibing_core::options::Mode;
use vibing_core::policy::{Access, Place};
use vibing_core::secrets::{KnownSecrets, Scanner};
use vibing_protocol::{Action, InlineEnding, Task, Update};
use vibing_tools::gate::{Gate, Refusal};
use vibing_tools::neovim::Checks;
use vibing_tools::workspace::Workspace;

use super::host::InlineHost;
use super::put::{self, Put};
use super::queue::Ticket;
use super::record::{Exchange, Record};
use super::review::{self, BranchDiff, Proposals, Propose};
use super::source::Source;
use super::task;
use crate::client::Caller;
use crate::reply::{CANCELLED, Ending};
use crate::{App, Error, Result};

/// How long the end of an action waits for the editor to make a change that has been sent.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(1);

/// These need a chat to show themselves in.
const CHAT_TOOLS: [&str; 3] = ["TodoWrite", "AskUserQuestion", "ExitPlanMode"];
const READ_ONLY: &str = "this is a read-only question; use Propose";

pub struct Thread {
    app: Arc<App>,
    settings: Settings,
    workspace: Workspace,
    conversation: Conversation,
    /// Set once the rules have let it be read.
    source: Option<Arc<Source>>,
    /// Set if the source is secret. It keeps the source's text out of the record.
    secrets: Option<Scanner>,
    history: Option<History>,
    /// What the user first asked.
    words: String,
    record: Record,
}

/// What one turn shares with its tools.
struct Run {
    id: String,
    host: Arc<InlineHost>,
    proposals: Proposals,
    changes: TaskTracker,
    is_placed: Arc<AtomicBool>,
    abort: UnboundedSender<Error>,
}

impl Thread {
    pub fn new(app: &Arc<App>, task: &Task) -> Self {
        let language = app.options.language.as_ref().and_then(|it| it.inline());
        let settings = Settings {
            mode: Mode::Code,
            language: language.map(String::from),
            ..Settings::configured(app, &task.root)
        };
        let conversation = Conversation::new(app, engine::new_id());
        Self {
            app: app.clone(),
            workspace: app.workspace(&settings.folder),
            record: Record::new(
                app,
                conversation.id.clone(),
                task.action,
                settings.folder.clone(),
            ),
            source: None,
            secrets: None,
            history: None,
            words: task::words(task),
            settings,
            conversation,
        }
    }

    /// Also returns whether the record has grown.
    pub async fn run(
        &mut self,
        caller: &Caller,
        task: &Task,
        ticket: &Ticket,
    ) -> (InlineEnding, bool) {
        let time = (&self.app.now()).into();
        let (abort, mut aborted) = unbounded_channel();
        let streams = task.action.is_read_only();
        let run = Run {
            id: engine::new_id(),
            host: Arc::new(InlineHost::new(caller, task.id, streams)),
            proposals: Proposals::default(),
            changes: TaskTracker::new(),
            is_placed: Arc::default(),
            abort,
        };
        let conversation = self.conversation.clone();
        let work = async {
            tokio::select! {
                biased;
                Some(error) = aborted.recv() => Err(error),
                outcome = async { ticket.wait().await; self.converse(task, &run).await } => outcome,
                never = run.host.keep_drawing() => match never {},
            }
        };
        let outcome = conversation.supervise(&ticket.cancel, work).await;
        let cancelled = outcome.is_none();
        let mut error = outcome.and_then(Result::err).map(|it| it.to_string());
        if error.is_none() && !cancelled && *run.host.has_errors.lock() {
            let text =
                "The result has an error, which the model did not fix. u takes it back".into();
            caller.client.outbox.send(&Update::Notice { text });
        }
        let files = self.settle(&run, error.as_mut()).await;
        let (proposals, descriptions): (_, Vec<_>) = run.proposals.lock().drain(..).unzip();
        let (text, usage) = {
            let reply = &mut *run.host.reply.lock();
            reply.transcript.stop();
            for warning in conversation.ledger.take_warnings() {
                reply.apply(&Event::Note(warning));
            }
            for (number, description) in (1..).zip(descriptions) {
                reply
                    .transcript
                    .write_prose(&format!("**{number}.** {description}"));
            }
            let otherwise = if cancelled {
                Ending::Stopped(CANCELLED)
            } else {
                Ending::Done
            };
            let (names, usage) = (places::names(&self.workspace, &files), reply.usage);
            reply.close(
                error.as_deref().map_or(otherwise, Ending::Failed),
                &names,
                &usage,
            );
            run.host.draw(reply);
            (reply.transcript.text().to_owned(), usage)
        };
        let recorded = usage.tokens() > 0 || !files.is_empty();
        if let Some(source) = self.source.as_ref().filter(|_| recorded) {
            let (words, location) = (
                task::words(task),
                source.location(&source.file(&self.workspace)),
            );
            self.record.add(Exchange {
                time,
                message: match task.action {
                    Action::FollowUp => words,
                    _ if source.is_left_out => words,
                    _ => format!("{words}\n\n`{location}`"),
                },
                reply: match &self.secrets {
                    Some(scanner) => scanner.mask(&text).0.into(),
                    None => text.clone(),
                },
            });
        }
        let ending = InlineEnding {
            id: task.id,
            cancelled,
            reply: (!streams).then_some(text),
            spoke: *run.host.spoke.lock(),
            session: self.conversation.id.clone(),
            error,
            files,
            proposals,
        };
        (ending, recorded)
    }

    /// Lets writes end, and after an `error` takes them back, unless only the repair of a result
    /// has failed. Returns the files that stay changed.
    async fn settle(&self, run: &Run, error: Option<&mut String>) -> Vec<PathBuf> {
        let Conversation { ledger, shell, .. } = &self.conversation;
        shell.stop_all();
        run.changes.close();
        tokio::time::timeout(CHANGE_TIMEOUT, run.changes.wait())
            .await
            .ok();
        let changed = ledger.changed_in(&run.id);
        let has_result = run.is_placed.load(Relaxed) && *run.host.has_errors.lock();
        let Some(error) = error.filter(|_| !changed.is_empty() && !has_result) else {
            return changed;
        };
        let turns = std::slice::from_ref(&run.id);
        match ledger.rewind(&self.workspace, turns).await {
            Ok(outcome) if outcome.is_complete() => Vec::new(),
            _ => {
                *error += " Some of its changes remain; see :VibingPreview.";
                changed
            }
        }
    }

    async fn converse(&mut self, task: &Task, run: &Run) -> Result<()> {
        run.host.progress("working");
        let read_only = task.action.is_read_only();
        let source = match &self.source {
            Some(source) => source.clone(),
            None => Arc::new(Source::read(&self.app, task).await?),
        };
        let turn = self.open(task, run, &source).await?;
        self.source = Some(source.clone());
        if task.action == Action::Apply {
            let input = json!({ "text": task.replacement });
            return turn.call(put::REPLACE, input).await.map(drop);
        }
        let draft = Draft::parse(&task.instruction);
        let said = match draft.message.is_empty() {
            true => None,
            false => Some(context::compose(&turn, &draft).await?),
        };
        let shown = match self.history {
            Some(_) => String::new(),
            None if source.is_left_out => {
                let diff = review::opening(&turn, &task.instruction).await?;
                let is_named = !source.name.is_empty()
                    && turn.context.gate.may_read(&source.place(&self.workspace));
                let open = is_named.then(|| {
                    format!(
                        "\n\nThe user has {} open. Read it if they mean that.",
                        source.file(&self.workspace)
                    )
                });
                diff + &open.unwrap_or_default()
            }
            None => source.description(&self.workspace, read_only),
        };
        let history = self.history.get_or_insert_with(|| {
            let prompt = match read_only {
                true => include_str!("ask.md"),
                false => include_str!("act.md"),
            };
            let prefix = turn.situation.prefix_with(prompt, turn.tools.specs());
            let mut history = History::new(Arc::new(prefix));
            turn.record(&mut history, Entry::said(shown));
            history
        });
        let request = task::request(task).map(Entry::said);
        turn.run(history, request.into_iter().chain(said)).await
    }

    async fn open(&mut self, task: &Task, run: &Run, source: &Arc<Source>) -> Result<Turn> {
        let (app, settings, host) = (&self.app, self.settings.clone(), run.host.clone());
        let mut turn =
            tools::open_turn(app, &self.conversation, run.id.clone(), settings, host).await?;
        let (gate, place) = (&turn.context.gate, source.place(&self.workspace));
        if self.source.is_none() && !source.is_left_out {
            self.secrets = authorise(gate, &place, source)
                .await
                .map_err(Error::refused)?;
        }
        turn.situation.visit(&turn.context, &source.name);
        let mut tools = turn.tools.subset(|name| !CHAT_TOOLS.contains(&name));
        if task.action.is_read_only() {
            gate.set_read_only(Some(READ_ONLY.into()));
            tools = tools.for_read_only(gate);
            tools.add(BranchDiff(turn.clone()));
            tools.add(Propose {
                source: source.clone(),
                proposals: run.proposals.clone(),
            });
        } else {
            turn.context.checks = Checks::hasty();
            turn.final_tools = &[put::REPLACE, put::INSERT];
            for &name in turn.final_tools {
                tools.add(Put {
                    name,
                    is_models: task.action != Action::Apply,
                    is_placed: run.is_placed.clone(),
                    app: app.clone(),
                    id: task.id,
                    source: source.clone(),
                    changes: run.changes.clone(),
                    abort: run.abort.clone(),
                });
            }
        }
        Ok(turn.with_tools(tools))
    }

    /// Blocks.
    pub fn save(&self) -> Result<()> {
        self.record.save(&self.app)
    }

    /// Blocks.
    pub fn move_to_chats(&self) -> Result<PathBuf> {
        let source = self.source.as_ref().filter(|_| !self.record.is_empty());
        let source = source.ok_or_else(|| Error::refused("There is no answer to go on from"))?;
        let file = source.file(&self.workspace);
        let opening = match self.secrets {
            _ if source.is_left_out => self.words.clone(),
            Some(_) => format!("{}\n\n`{}`", self.words, source.location(&file)),
            None => source.quoted(&self.words, &file),
        };
        self.record.move_to_chats(&self.app, &opening)
    }
}

/// Authorises showing `source` to the model. If it is secret, this returns a scanner that knows it.
async fn authorise(
    gate: &Gate,
    place: &Place,
    source: &Source,
) -> Result<Option<Scanner>, Refusal> {
    // Selecting text is consent enough to read it from outside the project, but not past a rule.
    if !gate.may_read(place) {
        (gate.authorise("Read", &[Access::Read(place.clone())], || None)).await?;
    }
    let text = source.all_text();
    let secrecy = gate.authorise_text("Read", place, text.as_bytes()).await?;
    let mut known = KnownSecrets::new();
    if gate.site().is_secret(place) {
        known.add_file(text.as_bytes());
    }
    Ok((secrecy == Secrecy::Secret).then(|| Scanner::likely(known)))
}
