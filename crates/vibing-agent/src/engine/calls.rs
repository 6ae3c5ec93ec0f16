//! Runs the tool calls of one reply: those that change nothing side by side, the others in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream;
use vibing_core::digest::Digest;
use vibing_core::event::{Event, ToolKind};
use vibing_core::history::{Entry, History};
use vibing_core::message::{ToolCall, ToolResult};
use vibing_tools::neovim;
use vibing_tools::registry::Context;

use super::Turn;

const MAX_PARALLEL: usize = 8;
const BROKEN: &str = "This call was not run: its input was cut off at the output limit, or was no valid JSON. Make it again, in smaller pieces if it was long.";
const INTERRUPTED: &str = "Not run, because the user has sent a message.";

/// What came of the calls of one reply.
pub struct Outcome {
    pub all_succeeded: bool,
    pub has_new_errors: bool,
    /// The digest of each call's result, in the order of the calls.
    pub results: Vec<Digest>,
}

pub async fn run(
    turn: &Turn,
    history: &mut History,
    calls: &[ToolCall],
    broken: &[String],
) -> Outcome {
    let (mut all_succeeded, mut has_new_errors, mut digests) = (true, false, Vec::new());
    let side_by_side =
        |a: &ToolCall, b: &ToolCall| turn.tools.is_parallel(a) && turn.tools.is_parallel(b);
    let written: Vec<_> = calls
        .iter()
        .map(|it| {
            turn.tools
                .written_file(it)
                .filter(|_| !broken.contains(&it.id))
        })
        .collect();
    for group in calls.chunk_by(side_by_side) {
        let later = &written[digests.len() + group.len()..];
        turn.context
            .checks
            .expect(later.iter().flatten().cloned().collect());
        for ToolCall { id, .. } in group {
            turn.record(history, Entry::Started { id: id.clone() });
        }
        let run = async |at: usize| {
            let call = &group[at];
            (at, run_one(turn, call, broken.contains(&call.id)).await)
        };
        let running: Vec<_> = (0..group.len()).map(run).collect();
        let mut running = stream::iter(running).buffer_unordered(MAX_PARALLEL);
        let mut results = Results {
            turn,
            history,
            calls: group,
            early: BTreeMap::new(),
        };
        let (mut next, first) = (0, digests.len());
        digests.resize(first + group.len(), Digest::default());
        while let Some((at, result)) = running.next().await {
            all_succeeded &= !result.is_error;
            has_new_errors |= !result.display.new_errors.is_empty();
            digests[first + at] = Digest::of(result.text());
            results.early.insert(at, result);
            while results.early.contains_key(&next) {
                results.record_first();
                next += 1;
            }
        }
    }
    Outcome {
        all_succeeded,
        has_new_errors,
        results: digests,
    }
}

/// Results are shown in the order of their calls. A cancel keeps those that wait for their place.
struct Results<'a> {
    turn: &'a Turn,
    history: &'a mut History,
    calls: &'a [ToolCall],
    early: BTreeMap<usize, ToolResult>,
}

impl Results<'_> {
    fn record_first(&mut self) {
        if let Some((at, result)) = self.early.pop_first() {
            let id = self.calls[at].id.clone();
            self.turn.host.event(Event::ToolFinished {
                id: id.clone(),
                result: result.clone(),
            });
            self.turn.show_errors(&result.display.new_errors);
            if let Some((path, line)) = result
                .display
                .place
                .clone()
                .filter(|_| self.turn.app.options.review.follow)
            {
                tokio::spawn(neovim::follow(self.turn.context.clone(), path, line));
            }
            if result.ran_unconfined {
                self.turn
                    .host
                    .event(Event::Note("That ran outside the sandbox.".into()));
            }
            self.turn.record(self.history, Entry::Result { id, result });
            for warning in self.turn.context.ledger.take_warnings() {
                self.turn.host.event(Event::Note(warning));
            }
        }
    }
}

impl Drop for Results<'_> {
    fn drop(&mut self) {
        (0..self.early.len()).for_each(|_| self.record_first());
    }
}

/// With paths from the working folder. A command stays exactly as it is run.
fn summary(turn: &Turn, call: &ToolCall) -> String {
    let (summary, folder) = (
        turn.tools.summary(call),
        turn.context.workspace.root().display(),
    );
    match ToolKind::of(&call.name) {
        ToolKind::Execute | ToolKind::Search => summary,
        _ if summary == folder.to_string() => ".".into(),
        _ => format!(" {summary}")
            .replace(&format!(" {folder}/"), " ")
            .split_off(1),
    }
}

async fn run_one(turn: &Turn, call: &ToolCall, broken: bool) -> ToolResult {
    let (host, id) = (turn.host.clone(), call.id.clone());
    host.event(Event::tool_started(
        id.clone(),
        call.name.clone(),
        summary(turn, call),
        call.input.clone(),
    ));
    if broken {
        return ToolResult::error(BROKEN);
    } else if host.is_interrupted() {
        return ToolResult::error(INTERRUPTED);
    }
    let context = Context {
        output: Arc::new(move |text| {
            host.event(Event::ToolOutput {
                id: id.clone(),
                text: text.into(),
            })
        }),
        ..turn.context.clone()
    };
    let result = turn.tools.call(&context, call).await;
    if call.name == "Bash" {
        turn.situation.set("sandbox", context.shell.limits());
    }
    if let (false, Some(path)) = (result.is_error, call.input["file_path"].as_str()) {
        turn.situation.visit(&context, path);
    }
    if call.input.get("symbol").is_some() {
        for path in context.reads.followed() {
            turn.situation.visit(&context, &path.to_string_lossy());
        }
    }
    result
}
