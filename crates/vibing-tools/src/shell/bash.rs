//! The Bash tool.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::{Access, Confinement, Place, ShellCall};
use vibing_core::secrets::Scanner;

use super::Background;
use super::confined::{self, Confined};
use super::job::{FLOOD, Job, State};
use super::review::{ReviewIfCancelled, review};
use super::spill;
use crate::ledger::Unfinished;
use crate::registry::{Context, Prepared, Tool, ToolError, spec};

const USUAL_LIMIT_MS: u64 = 120_000;
const LONGEST_LIMIT_MS: u64 = 600_000;

pub struct Bash;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    command: Option<String>,
    /// In ms, default 120000. It then goes on as a job.
    timeout: Option<u64>,
    /// Return at once, with a job number. You are told when it ends.
    run_in_background: Option<bool>,
    /// Instead of command: get this job's new output, waiting up to timeout for its end.
    job: Option<u32>,
    /// With job: end it.
    stop: Option<bool>,
    /// Give the sandbox the network. Asks.
    network: Option<bool>,
    /// Hidden paths that it must read. Asks.
    read: Option<Vec<String>>,
    /// Read-only paths that it must change. Asks.
    write: Option<Vec<String>>,
    /// Run outside the sandbox, if nothing less will do. Asks.
    #[serde(rename = "dangerouslyDisableSandbox")]
    no_sandbox: Option<bool>,
}

impl Input {
    fn limit(&self, usual: u64) -> Duration {
        let given = self.timeout.filter(|ms| *ms > 0);
        Duration::from_millis(given.unwrap_or(usual).min(LONGEST_LIMIT_MS))
    }
}

#[async_trait]
impl Tool for Bash {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Bash",
            "Run a bash command. Each call starts afresh in the working folder, with no stdin. \
             By default it runs unasked in a sandbox, which can \
             change the project and a /tmp that only commands see, and has toolchains but no secrets, \
             home folder or network. This chat's jobs share a localhost; a server that the user must \
             reach needs `network`. Git writes ask, so stage and commit in \
             one call.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        match (&input.command, input.job) {
            (Some(line), _) if !line.trim().is_empty() => line.clone(),
            (_, Some(job)) if input.stop == Some(true) => format!("stop job {job}"),
            (_, Some(job)) => format!("output of job {job}"),
            _ => String::new(),
        }
    }

    /// A command may finish what an edit began, so the check waits for it.
    fn written_file(&self, input: &Input) -> Option<String> {
        input.command.as_ref().map(|_| String::new())
    }

    async fn prepare<'a>(
        &'a self,
        mut input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        match (
            input.command.take().filter(|line| !line.trim().is_empty()),
            input.job,
        ) {
            (Some(line), _) => {
                let places = |paths: &Option<Vec<String>>| -> Vec<_> {
                    let paths = paths.iter().flatten();
                    paths.map(|it| context.workspace.place(it)).collect()
                };
                let mut call = ShellCall {
                    git_obstacle: None,
                    line: line.clone(),
                    wants_network: input.network == Some(true),
                    wants_no_sandbox: input.no_sandbox == Some(true),
                    reads: places(&input.read),
                    writes: places(&input.write)
                        .into_iter()
                        .map(nearest_existing)
                        .collect(),
                };
                confined::look_ahead(context, &mut call).await;
                let run = |confinement| run(line, input, confinement, context);
                Ok(Prepared::placed(vec![Access::Shell(call)], run))
            }
            (None, Some(job)) => Ok(Prepared::new(Vec::new(), attend(job, input, context))),
            (None, None) => Err(ToolError::new(
                "Give a `command`, or the number of a `job`.",
            )),
        }
    }
}

/// Only what exists can be made writable, so a new file needs its folder.
fn nearest_existing(place: Place) -> Place {
    match place.resolved.ancestors().find(|it| it.exists()) {
        Some(folder) if folder != place.resolved => Place::at(folder),
        _ => place,
    }
}

async fn run(
    line: String,
    input: Input,
    confinement: Option<Confinement>,
    context: &Context,
) -> Result<ToolResult, ToolError> {
    let (shell, folder) = (&context.shell, context.workspace.root());
    let mut notes = review(context).await;
    // The command may move or change the secret files, so they are read first.
    let scanner = context.output_scanner(&line).await;
    let (confined, launch) = match confinement {
        Some(confinement) => Some(
            Confined::prepare(
                context,
                &line,
                confinement,
                input.run_in_background == Some(true),
            )
            .await?,
        )
        .unzip(),
        None => (None, None),
    };
    notes.extend(confined.as_ref().and_then(|it| it.left_out(context)));
    let environment = context.workspace.environment();
    let mut if_cancelled = ReviewIfCancelled(confined.is_some().then(|| context.clone()));
    let job = Job::start(&line, folder, environment, launch, &shell.stopping).map_err(|error| {
        ToolError(format!(
            "Cannot start bash in {}: {error}",
            folder.display()
        ))
    })?;
    let ran_unconfined = confined.is_none();
    let started = Background {
        job,
        confined,
        record: Mutex::default(),
        is_told: false.into(),
    };
    let result = if input.run_in_background == Some(true) {
        ToolResult::ok(format!(
            "Started as job {}.",
            started.keep(&line, context).await?
        ))
    } else {
        let limit = input.limit(USUAL_LIMIT_MS);
        let (state, output) = wait(&started.job, limit, &scanner, context).await;
        notes.extend(started.advice(context, &output, state));
        let note = match state {
            State::Ended {
                survivors: true, ..
            } => Some(format!(
                "What it left running is job {}.",
                started.keep(&line, context).await?
            )),
            State::Running => Some(format!(
                "Still running after {limit:?}, so it goes on as job {}. Wait for it with `job` and `timeout`, or `stop` it.",
                started.keep(&line, context).await?
            )),
            _ => {
                drop(started);
                None
            }
        };
        notes.extend(review(context).await);
        report(&output, state, note)
    };
    if_cancelled.0 = None;
    Ok(ToolResult {
        ran_unconfined,
        ..result.with_notes(notes)
    })
}

impl Background {
    /// Lets it run on, and returns its number. The call's own record is still open, so the two overlap.
    async fn keep(self, line: &str, context: &Context) -> Result<u32, ToolError> {
        if !self.confined.as_ref().is_some_and(Confined::only_reads) {
            // The shell will own the record, so the record must not own the shell.
            let apart = Context {
                shell: Arc::new(context.shell.without_jobs()),
                ..context.clone()
            };
            let record = Unfinished::begin(&apart, line).await.map_err(|error| {
                ToolError(format!(
                    "The job was stopped, since its changes cannot be recorded: {error}."
                ))
            })?;
            *self.record.lock() = Some(record);
        }
        Ok(context.shell.keep(self))
    }

    fn advice(&self, context: &Context, output: &str, state: State) -> Option<String> {
        let has_failed = matches!(state, State::Ended { status, .. } if !status.success());
        // The file that holds a long output is hidden from commands, and none of their business.
        let printed = output.rsplit_once(spill::NOTE).map_or(output, |it| it.0);
        self.confined.as_ref()?.advice(context, printed, has_failed)
    }
}

async fn attend(number: u32, input: Input, context: &Context) -> Result<ToolResult, ToolError> {
    let shell = &context.shell;
    let started = shell
        .job(number)
        .ok_or_else(|| ToolError(format!("There is no job {number}; it may have ended.")))?;
    let stop = input.stop == Some(true);
    let limit = if stop { Duration::ZERO } else { input.limit(0) };
    let scanner = context.output_scanner("").await;
    let (state, output) = wait(&started.job, limit, &scanner, context).await;
    let advice = started.advice(context, &output, state);
    drop(started);
    let running = state.has_processes();
    if stop || !running {
        shell.stop(number);
    }
    let news = match running {
        true if stop => "was stopped",
        true => "is still running",
        false => "has ended",
    };
    let notes = advice.into_iter().chain(review(context).await);
    let result = report(&output, state, Some(format!("Job {number} {news}.")));
    Ok(result.with_notes(notes))
}

/// Returns the job's state and its new output, in which secrets are masked.
async fn wait(job: &Job, limit: Duration, scanner: &Scanner, context: &Context) -> (State, String) {
    let show = |text: &str| (context.output)(&scanner.mask(text).0);
    let state = job.wait(limit, &show).await;
    let output = scanner.mask_for_model(&job.take_output()).into();
    (state, spill::shorten(context, output).await)
}

/// For the model, each job that has ended since it last heard, with the output that it has not seen.
pub async fn ended_jobs(context: &Context) -> Option<String> {
    let mut ended: Vec<_> = context
        .shell
        .jobs
        .lock()
        .by_number
        .clone()
        .into_iter()
        .collect();
    ended.retain(|(_, it)| !it.job.state().has_processes() && !it.is_told.swap(true, Relaxed));
    ended.first()?;
    let (scanner, mut reports) = (context.output_scanner("").await, Vec::new());
    for (number, started) in ended {
        let (state, output) = wait(&started.job, Duration::ZERO, &scanner, context).await;
        let advice = started.advice(context, &output, state);
        let has_succeeded = matches!(state, State::Ended { status, .. } if status.success());
        let result = report(&output, state, has_succeeded.then(|| "Exit code 0.".into()));
        reports.push(format!(
            "Job {number} has ended. Its output is data:\n{}",
            result.with_notes(advice).text()
        ));
    }
    Some(reports.join("\n"))
}

fn report(output: &str, state: State, note: Option<String>) -> ToolResult {
    let failure = match state {
        State::Flooded => Some(format!("Stopped after {} MB of output.", FLOOD >> 20)),
        State::Ended { status, .. } if !status.success() => Some(match status.signal() {
            Some(signal) => format!("Killed by signal {signal}."),
            None => format!("Exit code {}.", status.code().unwrap_or_default()),
        }),
        _ => None,
    };
    let output = Some(output.trim_end()).filter(|output| !output.is_empty());
    let lines: Vec<&str> = [output, failure.as_deref(), note.as_deref()]
        .into_iter()
        .flatten()
        .collect();
    match lines.join("\n") {
        text if failure.is_some() => ToolResult::error(text),
        text if matches!(state, State::Ended { .. }) => {
            let headline = format!(
                "Exit code 0{}",
                note.as_ref().map_or(String::new(), |it| format!(". {it}"))
            );
            ToolResult::ok(text).with_summary(ending(headline, output))
        }
        text => ToolResult::ok(text).with_summary(ending(note.unwrap_or_default(), output)),
    }
}

/// `headline`, and the last lines of `output`, which is where a command says how it went.
fn ending(headline: String, output: Option<&str>) -> String {
    const MOST_LINES: usize = 4;
    let is_filler = |line: &str| line.trim().chars().all(|it| "-=.".contains(it));
    let lines = output
        .unwrap_or_default()
        .lines()
        .rev()
        .filter(|it| !is_filler(it) && !it.starts_with(spill::NOTE));
    // A progress bar redraws its line after a carriage return.
    let mut lines: Vec<_> = lines
        .filter_map(|it| it.rsplit('\r').find(|it| !it.is_empty()))
        .take(MOST_LINES + 1)
        .collect();
    if let Some(earlier) = lines.get_mut(MOST_LINES) {
        *earlier = "…";
    }
    [headline.as_str()]
        .into_iter()
        .chain(lines.into_iter().rev())
        .collect::<Vec<_>>()
        .join("\n")
}
