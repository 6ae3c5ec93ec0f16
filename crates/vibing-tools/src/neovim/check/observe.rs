//! Getting from the language servers what they make of some files, as those are now.
//!
//! A server that can be asked for diagnostics is asked. Of any other, only what it has published about
//! the present text counts. Many of those stay silent when they have nothing new to say, which cannot
//! be told from being slow.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::diagnostic::{Diagnostic, ERROR, WARNING};
use crate::neovim::trust;
use crate::registry::Context;

const POLL: Duration = Duration::from_millis(20);
/// Loading a file can run many plugins.
const EDITOR_TIMEOUT: Duration = Duration::from_secs(5);
/// What a server gets for its answers once the time is up.
const LAST_CHANCE: Duration = Duration::from_millis(300);
// These are in milliseconds, on the editor's clock.
/// How long a silent server is waited for.
const SILENCE: u64 = 2000;
/// A server may start further work, such as `cargo check`, or publish in several batches.
const QUIET: u64 = 300;
/// A server that is starting pauses between its stages.
const QUIET_AT_START: u64 = 800;
const STARTING: u64 = 30_000;

/// The answer of `checks.status`.
#[derive(Deserialize)]
struct Status {
    now: u64,
    /// Whether a file was loaded so recently that its server may yet attach.
    is_attaching: bool,
    held: Vec<String>,
    servers: Vec<Server>,
}

#[derive(Deserialize)]
struct Server {
    id: i64,
    name: String,
    /// What it is at work on, which may be starting.
    work: Option<String>,
    started_at: u64,
    /// When it last reported progress or published.
    active_at: u64,
    /// Its latest warning or error for the user, with the time.
    complaint: Option<(u64, String)>,
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    path: PathBuf,
    buf: i64,
    uri: String,
    tick: i64,
    pull: Option<Pull>,
    attached_at: u64,
    /// When the server last published about the text that it has now.
    heard_at: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pull {
    Standard,
    /// The servers that wrap tsserver publish only changes, but pass requests on to it.
    Tsserver,
}

#[derive(Deserialize)]
struct Published {
    #[serde(flatten)]
    diagnostic: Diagnostic,
    heard_at: u64,
}

/// By server and file.
type Pulled = HashMap<(i64, PathBuf), Vec<Diagnostic>>;

/// What to find out, and how long to wait for it.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub paths: &'a BTreeSet<PathBuf>,
    /// The time of a change. What was published before it is left out.
    pub since: Option<u64>,
    pub limit: Duration,
    /// Work that is known to outlast the limit, and so is not waited for.
    pub slow_work: &'a [String],
}

#[derive(Default)]
pub struct Observation {
    /// The editor's time at the end.
    pub now: u64,
    /// Whether a server has been kept from starting.
    pub is_held: bool,
    pub servers: Vec<Answer>,
    /// These may be about any file.
    pub diagnostics: Vec<Diagnostic>,
    /// Changes whenever one of the files does.
    pub ticks: BTreeSet<(i64, i64)>,
}

/// How far one server has got.
pub struct Answer {
    pub name: String,
    pub work: Option<String>,
    /// What it has told the user is wrong since the change.
    pub complaint: Option<String>,
    pub answered: BTreeSet<PathBuf>,
    pub silent: BTreeSet<PathBuf>,
}

impl Observation {
    pub fn has_answer_for(&self, path: &Path) -> bool {
        self.servers
            .iter()
            .any(|it| it.answered.contains(path) && it.work.is_none())
    }

    pub fn serves(&self, path: &Path) -> bool {
        self.servers
            .iter()
            .any(|it| it.answered.contains(path) || it.silent.contains(path))
    }
}

/// `None` if the editor is suspended or at a prompt, or stays busy for long.
pub async fn call<T: DeserializeOwned>(
    context: &Context,
    operation: &str,
    arguments: Value,
) -> Option<T> {
    context.workspace.editor().filter(|it| it.is_answering())?;
    crate::neovim::call(context, operation, arguments, EDITOR_TIMEOUT)
        .await
        .ok()
}

/// Loads a file out of sight, if a server might attach to it.
pub async fn open(context: &Context, path: &Path) -> Option<bool> {
    call(
        context,
        "checks.open",
        json!({ "path": path.to_str()?, "hold": trust::hold(context) }),
    )
    .await
}

/// Waits until tsserver has loaded a file's project. Until then, a second tsserver answers in its place,
/// from the open files alone and with no sign of that.
pub async fn await_project(context: &Context, path: &Path) -> Option<()> {
    let request = json!({ "paths": [path.to_str()?], "untold": [] });
    let status: Status = call(context, "checks.status", request).await?;
    for server in &status.servers {
        for file in server
            .files
            .iter()
            .filter(|it| matches!(it.pull, Some(Pull::Tsserver)))
        {
            pull(context, server, file).await;
        }
    }
    Some(())
}

impl Question<'_> {
    /// `None` if no editor answers. The files must have been opened.
    pub async fn ask(self, context: &Context) -> Option<Observation> {
        let deadline = Instant::now() + self.limit;
        let mut status = self
            .wait(context, deadline, |_, server, now| {
                now - server.started_at > STARTING
                    || now - server.active_at >= QUIET_AT_START
                    || self.since.is_some()
            })
            .await?;
        if trust::before_start(context, &status.held)
            .await
            .unwrap_or(false)
        {
            return Box::pin(self.ask(context)).await;
        }
        let mut pulled = Pulled::new();
        self.pull_missing(context, &status, deadline, &mut pulled)
            .await;
        let is_answered = |pulled: &Pulled, server: &Server, file: &File| {
            pulled.contains_key(&(server.id, file.path.clone()))
                || file
                    .heard_at
                    .is_some_and(|at| at >= self.since.unwrap_or(0))
        };
        if !status.servers.is_empty() {
            status = self
                .wait(context, deadline, |began, server, now| {
                    let is_done = |file: &File| {
                        let start = if self.since.is_some() {
                            began.max(server.active_at)
                        } else {
                            file.attached_at
                        };
                        is_answered(&pulled, server, file)
                            || file.pull.is_some()
                            || now - start >= SILENCE
                    };
                    let is_quiet =
                        self.since.is_none() || now - began.max(server.active_at) >= QUIET;
                    is_quiet && server.files.iter().all(is_done)
                })
                .await?;
            if Instant::now() < deadline {
                // A server that takes in a new file can answer the questions under way with nothing.
                pulled.retain(|_, _| self.since.is_none());
                self.pull_missing(context, &status, deadline, &mut pulled)
                    .await;
            }
        }
        let has_pulled =
            |server: &Server, file: &File| pulled.contains_key(&(server.id, file.path.clone()));
        let is_answered = |server: &Server, file: &File| is_answered(&pulled, server, file);
        let mut observation = Observation {
            now: status.now,
            is_held: !status.held.is_empty(),
            ..Observation::default()
        };
        for server in status.servers {
            let published: Vec<Published> =
                call(context, "checks.published", json!(server.id)).await?;
            let is_current = |it: &Published| {
                let file = server
                    .files
                    .iter()
                    .find(|file| file.path == it.diagnostic.path);
                let is_replaced = file.is_some_and(|file| {
                    matches!(file.pull, Some(Pull::Tsserver)) && has_pulled(&server, file)
                });
                !is_replaced && self.since.is_none_or(|since| it.heard_at >= since)
            };
            observation.diagnostics.extend(
                published
                    .into_iter()
                    .filter(is_current)
                    .map(|it| it.diagnostic),
            );
            observation
                .ticks
                .extend(server.files.iter().map(|it| (it.buf, it.tick)));
            let paths = |wanted| {
                server
                    .files
                    .iter()
                    .filter(|it| is_answered(&server, it) == wanted)
                    .map(|it| it.path.clone())
                    .collect()
            };
            let (answered, silent) = (paths(true), paths(false));
            let is_late = server
                .files
                .iter()
                .any(|it| it.pull.is_some() && !is_answered(&server, it));
            observation.servers.push(Answer {
                name: server.name,
                complaint: server
                    .complaint
                    .filter(|it| self.since.is_some_and(|since| it.0 >= since))
                    .map(|it| it.1),
                work: server
                    .work
                    .or(is_late.then(|| "it has not answered yet".into())),
                answered,
                silent,
            });
        }
        observation
            .diagnostics
            .extend(pulled.into_values().flatten());
        observation.diagnostics.sort();
        observation.diagnostics.dedup();
        Some(observation)
    }

    /// Asks each server that is ready about the files that it has not answered for.
    async fn pull_missing(
        &self,
        context: &Context,
        status: &Status,
        deadline: Instant,
        pulled: &mut Pulled,
    ) {
        let limit = deadline
            .saturating_duration_since(Instant::now())
            .max(LAST_CHANCE);
        let ready = status.servers.iter().filter(|it| {
            it.work
                .as_ref()
                .is_none_or(|it| self.slow_work.contains(it))
        });
        let files = ready.flat_map(|server| server.files.iter().map(move |file| (server, file)));
        let pulls = files
            .filter(|(server, file)| !pulled.contains_key(&(server.id, file.path.clone())))
            .map(async |(server, file)| {
                let found = tokio::time::timeout(limit, pull(context, server, file))
                    .await
                    .ok()??;
                Some(((server.id, file.path.clone()), found))
            });
        pulled.extend(
            join_all(pulls.collect::<Vec<_>>())
                .await
                .into_iter()
                .flatten(),
        );
    }

    /// Waits until no server is at work, and `is_done` holds for each. That is given the editor's time
    /// when the wait began, the server, and the time now.
    async fn wait(
        &self,
        context: &Context,
        deadline: Instant,
        is_done: impl Fn(u64, &Server, u64) -> bool,
    ) -> Option<Status> {
        let paths: Vec<_> = self.paths.iter().filter_map(|it| it.to_str()).collect();
        let (request, mut began) = (
            json!({ "paths": paths, "untold": trust::refused_ids(context) }),
            None,
        );
        loop {
            let status: Status = call(context, "checks.status", request.clone()).await?;
            let began = *began.get_or_insert(status.now);
            let is_ready = |server: &Server| match &server.work {
                Some(work) => self.slow_work.contains(work),
                None => is_done(began, server, status.now),
            };
            if !status.is_attaching && status.servers.iter().all(is_ready)
                || Instant::now() >= deadline
            {
                return Some(status);
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

async fn pull(context: &Context, server: &Server, file: &File) -> Option<Vec<Diagnostic>> {
    let ask = async |method: &str, params: Value| {
        let request = json!({ "id": server.id, "buf": file.buf, "method": method, "params": params.to_string() });
        // A server cancels a request when a file changes under it.
        for _ in 0..4 {
            let reply = context
                .workspace
                .editor()?
                .try_call("lsp.request", request.clone())
                .await?;
            if reply["problem"].is_null() {
                return serde_json::from_str::<Value>(reply["result"].as_str()?).ok();
            }
            reply["code"]
                .as_i64()
                .filter(|it| crate::neovim::lsp::TRANSIENT.contains(it))?;
            tokio::time::sleep(5 * POLL).await;
        }
        None
    };
    let diagnostic = |severity, line: Option<u64>, message: &Value| {
        Some(Diagnostic {
            severity,
            path: file.path.clone(),
            line: line? as usize,
            message: message.as_str().or(message["value"].as_str())?.into(),
            skips_through: None,
        })
    };
    match file.pull? {
        Pull::Standard => {
            let report = ask(
                "textDocument/diagnostic",
                json!({ "textDocument": { "uri": file.uri } }),
            )
            .await?;
            let items = report["items"].as_array()?.iter().filter_map(|it| {
                let severity = it["severity"].as_u64().map_or(ERROR, |it| it as usize);
                let line = |end: &str| it["range"][end]["line"].as_u64().map(|it| it + 1);
                let skips_through = match it["code"].as_str() {
                    Some("unlinked-file") => Some(usize::MAX),
                    Some("inactive-code") => line("end").map(|it| it as usize),
                    _ => None,
                };
                Some(Diagnostic {
                    skips_through,
                    ..diagnostic(severity, line("start"), &it["message"])?
                })
            });
            Some(items.collect())
        }
        Pull::Tsserver => {
            let (mut all, path) = (
                Vec::new(),
                url::Url::parse(&file.uri).ok()?.to_file_path().ok()?,
            );
            for command in ["syntacticDiagnosticsSync", "semanticDiagnosticsSync"] {
                let arguments = json!([command, { "file": path.to_str()? }]);
                let params =
                    json!({ "command": "typescript.tsserverRequest", "arguments": arguments });
                all.extend(
                    ask("workspace/executeCommand", params).await?["body"]
                        .as_array()?
                        .iter()
                        .filter_map(|it| {
                            let severity = if it["category"] == "error" {
                                ERROR
                            } else {
                                WARNING
                            };
                            diagnostic(severity, it["start"]["line"].as_u64(), &it["text"])
                        }),
                );
            }
            Some(all)
        }
    }
}
