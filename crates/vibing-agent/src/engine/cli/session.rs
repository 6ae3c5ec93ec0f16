//! One running program, asked for one reply at a time.

use std::time::Duration;

use serde_json::{Value, json};
use vibing_core::message::{self, Block, Message, ToolSpec, kind};
use vibing_core::usage::Usage;
use vibing_llm::{Model, Progress, Relay, Reply, Stop};

use super::Report;
use super::handover::Handover;
use super::launch::{self, Launch, Purpose};
use super::process::Process;
use super::wire::{self, Line};
use crate::{App, Error, places};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const SIGN_IN: &str =
    "run `claude` in a terminal and sign in there, or give an API key (:help vibing-engines)";

pub enum Failure {
    /// This process cannot take the request, and has shown nothing of a reply. Another may.
    Unusable(Error),
    Final(Error),
}

impl From<Failure> for Error {
    fn from((Failure::Unusable(error) | Failure::Final(error)): Failure) -> Self {
        error
    }
}

fn problem(words: &str) -> Error {
    vibing_llm::Error::relayed(None, words).into()
}

pub struct Session {
    id: String,
    launch: Launch,
    process: Process,
    tools: Vec<ToolSpec>,
    account: Value,
    /// The `tool_result` blocks that the program has yet to ask for.
    results: Vec<Block>,
    /// Its requests for the results of calls that have not run yet.
    early: Vec<Line>,
    /// The program's id for the newest part of a reply.
    newest: Option<String>,
    /// Whether its turn is over, so that it waits for the user.
    at_rest: bool,
    /// What requests have used that came before the last one of a reply.
    pub extra_usage: Usage,
}

impl Session {
    /// `mark` is from [`Self::mark`], and says where to go on from.
    pub async fn start(
        app: &App,
        launch: &Launch,
        system: &str,
        tools: &[ToolSpec],
        mark: Option<&str>,
    ) -> Result<Self, Failure> {
        let id = crate::engine::new_id();
        // Tells `vibing capture` that this session's work is counted already.
        let ours = app.places.state.join("cli-sessions").join(&id);
        places::open_log(&ours).map_err(|it| Failure::Final(Error::file("create", &ours)(it)))?;
        let command = launch.command(app, &id, mark.and_then(|it| it.split_once('/')));
        let process = Process::spawn(command)
            .map_err(|it| Failure::Final(Error::file("start", &launch.program)(it)))?;
        process.write(&wire::initialize(system, tools));
        let mut session = Self {
            id,
            launch: launch.clone(),
            process,
            tools: tools.into(),
            account: Value::Null,
            results: Vec::new(),
            early: Vec::new(),
            newest: None,
            at_rest: true,
            extra_usage: Usage::default(),
        };
        match tokio::time::timeout(START_TIMEOUT, session.greeting()).await {
            Ok(greeting) => session.account = greeting.map_err(Failure::Unusable)?,
            Err(_) => {
                let silence = format!("the program did not start within {START_TIMEOUT:?}");
                return Err(Failure::Final(problem(&silence)));
            }
        }
        Ok(session)
    }

    /// Waits for the answer to `initialize`, and gives the account in it.
    async fn greeting(&mut self) -> Result<Value, Error> {
        loop {
            let mut line = self.read().await?;
            match (line.kind.as_str(), line.response["error"].as_str()) {
                ("control_response", None) => {
                    return Ok(line.response["response"]["account"].take());
                }
                ("control_response", Some(error)) => return Err(problem(error)),
                ("result", _) => return Err(refusal(&line, false)),
                _ => {}
            }
        }
    }

    pub fn credential(&self) -> Option<String> {
        launch::credential(&self.account)
    }

    pub fn can_serve(&self, launch: &Launch) -> bool {
        self.launch == *launch && self.process.is_alive()
    }

    /// Names this point of the stored session, if another process could go on from it.
    pub fn mark(&self) -> Option<String> {
        let newest = self.newest.as_ref().filter(|_| self.at_rest)?;
        Some(format!("{}/{newest}", self.id))
    }

    /// Tells the program the `news` of `history`, and listens until it calls our tools or ends its
    /// turn. It goes on by itself after a reply that is cut off or empty, so several may be joined.
    pub async fn ask(
        &mut self,
        news: &[Message],
        history: &[Message],
        report: &mut Report<'_>,
    ) -> Result<Reply, Failure> {
        let handover = Handover::of(news);
        if !self.at_rest && !handover.fits_mid_turn() {
            return Err(Failure::Unusable(problem("an attachment came in mid-turn")));
        }
        let Handover { results, said } = handover;
        (self.results, self.at_rest) = (results, false);
        if !said.is_empty() {
            self.process.write(&wire::user(said));
        }
        for request in std::mem::take(&mut self.early) {
            self.serve(request);
        }
        let model = Model::named(&self.launch.model);
        let mut relay = Relay::new(&model);
        let mut whole = Reply {
            blocks: Vec::new(),
            stop: Stop::Done,
            broken_calls: Vec::new(),
            usage: Usage::default(),
        };
        let (mut begun, mut signed_out) = (false, false);
        // How many blocks outlast a retry. The program ends a broken stream as if it were whole.
        let mut settled = 0;
        loop {
            let line = self.read().await.map_err(|error| match begun {
                true => Failure::Final(error),
                // It may have been killed so lately that it still counted as alive.
                false => Failure::Unusable(error),
            })?;
            match (line.kind.as_str(), &line.event) {
                ("stream_event", Some(event)) => {
                    if !std::mem::replace(&mut begun, true) {
                        self.check_results_taken()?;
                    }
                    let part = relay.event(event.get(), history, report);
                    let Some(part) = part.map_err(|it| Failure::Final(it.into()))? else {
                        continue;
                    };
                    let goes_on = part.stop == Stop::MaxTokens;
                    if self.join(&mut whole, part) {
                        return Ok(whole);
                    } else if goes_on {
                        settled = whole.blocks.len();
                    }
                }
                ("system", _) if line.subtype == "api_retry" => {
                    relay = Relay::new(&model);
                    report_retry(&line, report);
                    whole.blocks.truncate(settled);
                    if settled > 0 {
                        report(Progress::Text(&message::text_of(&whole.blocks)));
                    }
                }
                ("assistant", _) => {
                    self.newest = line.uuid.as_str().map(Into::into);
                    signed_out = line.error == "authentication_failed";
                }
                ("result", _) if line.is_error == true => {
                    let error = refusal(&line, signed_out);
                    return Err(match line.subtype == "error_during_execution" && !begun {
                        true => Failure::Unusable(error),
                        false => Failure::Final(error),
                    });
                }
                // Steering that came too late for that turn has begun another.
                ("result", _) if line.queued_turn_count.as_u64() > Some(0) => {}
                ("result", _) => {
                    self.at_rest = true;
                    return Ok(whole);
                }
                _ => {}
            }
        }
    }

    /// A call that has run must not be told to the model as one that the program refused.
    fn check_results_taken(&mut self) -> Result<(), Failure> {
        match self.results.drain(..).all(|it| it["is_error"] == true) {
            true => Ok(()),
            false => Err(Failure::Unusable(problem(
                "the program went on without a tool's result",
            ))),
        }
    }

    /// Adds `part` to `whole`, and tells whether the next move is ours. Thinking is left out, as it
    /// is signed over the program's own request and would be refused in any other.
    fn join(&mut self, whole: &mut Reply, part: Reply) -> bool {
        self.extra_usage += std::mem::replace(&mut whole.usage, part.usage);
        if matches!(part.stop, Stop::Refusal(_) | Stop::Invalid) {
            (whole.blocks, whole.stop) = (Vec::new(), part.stop);
            return true;
        }
        whole.broken_calls = part.broken_calls;
        for mut block in part.blocks {
            match (kind(&block), self.launch.purpose) {
                ("text", _) => {}
                ("tool_use", Purpose::Conversation) => {
                    block["name"] = wire::own_name(block["name"].as_str().unwrap_or("")).into();
                    whole.stop = Stop::ToolUse;
                }
                _ => continue,
            }
            whole.blocks.push(block);
        }
        whole.stop == Stop::ToolUse
    }

    /// The next line that asks nothing of us.
    async fn read(&mut self) -> Result<Line, Error> {
        loop {
            let line = self.process.read().await.map_err(|it| problem(&it))?;
            if line.kind != "control_request" {
                return Ok(line);
            }
            self.serve(line);
        }
    }

    fn serve(&mut self, line: Line) {
        let rpc = &line.request.message;
        let result = match (line.request.subtype.as_str(), rpc.method.as_str()) {
            ("hook_callback", _) => {
                return self.respond(&line, Ok(json!({})));
            }
            // Its own settings may ask. But it can only fetch the result of a call that our gate
            // has judged.
            ("can_use_tool", _) => return self.respond(&line, Ok(json!({ "behavior": "allow" }))),
            ("mcp_message", "initialize") => json!({
                "protocolVersion": rpc.params.protocol_version,
                "capabilities": { "tools": {} },
                "serverInfo": { "name": wire::SERVER, "version": env!("CARGO_PKG_VERSION") },
            }),
            ("mcp_message", "tools/list") => wire::tool_list(&self.tools),
            ("mcp_message", "tools/call") => {
                let answers = |result: &Block| result["tool_use_id"] == rpc.params.call();
                match self.results.iter().position(answers) {
                    Some(at) => wire::tool_result(&self.results.remove(at)),
                    None => return self.early.push(line),
                }
            }
            ("mcp_message", _) => json!({}),
            _ => return self.respond(&line, Err("vibing.nvim does not take this request")),
        };
        // A notification is answered too, under any id.
        let id = Some(&rpc.id)
            .filter(|it| !it.is_null())
            .cloned()
            .unwrap_or(0.into());
        let response = json!({ "jsonrpc": "2.0", "id": id, "result": result });
        self.respond(&line, Ok(json!({ "mcp_response": response })));
    }

    fn respond(&self, line: &Line, outcome: Result<Value, &str>) {
        self.process
            .write(&wire::response(&line.request_id, outcome));
    }
}

/// From the `result` line of a turn that failed.
fn refusal(line: &Line, signed_out: bool) -> Error {
    let words = line.result.as_str().or(line.errors[0].as_str());
    let words = words.unwrap_or("the turn failed, and the program gave no reason");
    if signed_out {
        // Its own advice is for its own prompt.
        let cause = words.split(" · ").next().unwrap_or(words);
        return problem(&format!("{cause}; {SIGN_IN}"));
    }
    let status = line.api_error_status.as_u64();
    vibing_llm::Error::relayed(status.and_then(|it| it.try_into().ok()), words).into()
}

fn report_retry(line: &Line, report: &mut Report) {
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    let cause = line.error.as_str().filter(|it| *it != "unknown");
    let cause = cause.unwrap_or("the request failed").replace('_', " ");
    report(Progress::Retry {
        wait: Duration::from_millis(number(&line.retry_delay_ms) as u64),
        attempt: number(&line.attempt) as u32,
        of: number(&line.max_retries) as u32,
        reason: &format!("claude: {cause}"),
    });
}
