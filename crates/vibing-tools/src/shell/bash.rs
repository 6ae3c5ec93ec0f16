//! The Bash tool.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;
use vibing_core::secrets::Scanner;

use super::job::{FLOOD, Job, State};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};

const USUAL_LIMIT_MS: u64 = 120_000;
const LONGEST_LIMIT_MS: u64 = 600_000;

pub struct Bash;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    command: Option<String>,
    /// In ms: 120000 unless given, 600000 at most.
    timeout: Option<u64>,
    /// Return at once, with a job number.
    run_in_background: Option<bool>,
    /// Instead of command: get this job's new output, waiting up to timeout for its end.
    job: Option<u32>,
    /// With job: end it.
    stop: Option<bool>,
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
             Long output loses its middle. It sees files on disk, not unsaved buffers. Use Read, \
             Edit, Glob and Grep for files.",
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

    async fn prepare<'a>(
        &'a self,
        mut input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        match (
            input.command.take().filter(|line| !line.trim().is_empty()),
            input.job,
        ) {
            (Some(line), _) => Ok(Prepared::new(
                vec![Access::Shell(line.clone())],
                run(line, input, context),
            )),
            (None, Some(job)) => Ok(Prepared::new(Vec::new(), attend(job, input, context))),
            (None, None) => Err(ToolError::new(
                "Give a `command`, or the number of a `job`.",
            )),
        }
    }
}

async fn run(line: String, input: Input, context: &Context) -> Result<ToolResult, ToolError> {
    let (shell, folder) = (&context.shell, context.workspace.root());
    // The command may move or change the secret files, so they are read first.
    let scanner = context.output_scanner(&line).await;
    let job = Job::start(
        &line,
        folder,
        context.workspace.environment(),
        &shell.stopping,
    )
    .map_err(|error| {
        ToolError(format!(
            "Cannot start bash in {}: {error}",
            folder.display()
        ))
    })?;
    if input.run_in_background == Some(true) {
        return Ok(ToolResult::ok(format!(
            "Started as job {}.",
            shell.keep(job)
        )));
    }
    let limit = input.limit(USUAL_LIMIT_MS);
    let (state, output) = wait(&job, limit, &scanner, context).await;
    let note = match state {
        State::Running => Some(format!(
            "Timed out after {limit:?} and was stopped. Raise `timeout`, or use `run_in_background`."
        )),
        State::Ended {
            survivors: true, ..
        } => Some(format!("What it left running is job {}.", shell.keep(job))),
        _ => None,
    };
    Ok(report(&output, state, note, state == State::Running))
}

async fn attend(number: u32, input: Input, context: &Context) -> Result<ToolResult, ToolError> {
    let shell = &context.shell;
    let job = shell
        .job(number)
        .ok_or_else(|| ToolError(format!("There is no job {number}; it may have ended.")))?;
    let stop = input.stop == Some(true);
    let limit = if stop { Duration::ZERO } else { input.limit(0) };
    let scanner = context.output_scanner("").await;
    let (state, output) = wait(&job, limit, &scanner, context).await;
    let running = matches!(
        state,
        State::Running
            | State::Ended {
                survivors: true,
                ..
            }
    );
    if stop || !running {
        shell.stop(number);
    }
    let news = match running {
        true if stop => "was stopped",
        true => "is still running",
        false => "has ended",
    };
    Ok(report(
        &output,
        state,
        Some(format!("Job {number} {news}.")),
        false,
    ))
}

/// Returns the job's state and its new output, in which secrets are masked.
async fn wait(job: &Job, limit: Duration, scanner: &Scanner, context: &Context) -> (State, String) {
    let show = |text: &str| (context.output)(&scanner.mask(text).0);
    let state = job.wait(limit, &show).await;
    (state, scanner.mask_for_model(&job.take_output()).into())
}

fn report(output: &str, state: State, note: Option<String>, timed_out: bool) -> ToolResult {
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
        text if failure.is_some() || timed_out => ToolResult::error(text),
        text => ToolResult::ok(text),
    }
}
