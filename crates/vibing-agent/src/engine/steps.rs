//! The loop of both engines: request, run the calls, and again, until the model is done.

use vibing_core::event::Event;
use vibing_core::history::{Entry, History, Rewrite};
use vibing_core::message::ToolCall;
use vibing_llm::{ErrorKind, Progress, Reply, Request, Stop};

use super::runaway::Watchdog;
use super::{Tally, Turn, calls, compact};
use crate::{Error, Result};

/// How often in a row a reply may be cut off, broken or paused before the turn gives up.
const MAX_SETBACKS: usize = 3;
/// How many of the newest messages with images may lose them, one request each.
const MAX_MEDIA_DROPS: usize = 4;
/// The share of the window at which history is compacted, leaving room for a step.
const NEARLY_FULL: f64 = 0.85;

const GO_ON: &str = "Your reply reached the output limit. Continue exactly where it stopped.";

pub async fn run(turn: &Turn, history: &mut History) -> Result<()> {
    let window = turn.provider.model(&turn.settings.model).context_window;
    let share = |tokens: u64| tokens as f64 / window as f64;
    let (mut setbacks, mut max_tokens, mut paused) = (0, None, false);
    let mut has_repaired = false;
    let mut watchdog = Watchdog::default();
    for _ in 0..turn.max_steps.unwrap_or(usize::MAX) {
        turn.meter.check(turn.host.as_ref()).await?;
        watchdog.check(turn.host.as_ref()).await?;
        if !paused {
            if share(history.tokens()) > NEARLY_FULL {
                compact::run(turn, history, "").await?;
            }
            turn.brief(history).await;
            while let Some(entry) = turn.host.steering(turn).await {
                turn.record_news(history);
                turn.record(history, entry);
            }
        }
        let Reply {
            blocks,
            stop,
            broken_calls,
            usage,
        } = request(turn, history, max_tokens).await?;
        turn.account(usage, Some(share(usage.tokens())));
        let calls: Vec<_> = blocks.iter().filter_map(ToolCall::from_block).collect();
        let empty = blocks.is_empty();
        if !empty {
            turn.record(history, history.reply(blocks, usage.tokens()));
            turn.engine.replied(turn, history);
        }
        let outcome = calls::run(turn, history, &calls, &broken_calls).await;
        watchdog.note(&calls, &outcome.results);
        let is_final = |call: &ToolCall| turn.final_tools.contains(&call.name.as_str());
        paused = stop == Stop::Pause;
        match stop {
            Stop::Done if empty => {
                turn.host
                    .event(Event::Note("The model had nothing more to say.".into()));
                return Ok(());
            }
            Stop::Done => return Ok(()),
            Stop::ToolUse if outcome.all_succeeded && calls.iter().all(is_final) => {
                if !outcome.has_new_errors || std::mem::replace(&mut has_repaired, true) {
                    return Ok(());
                }
            }
            Stop::ToolUse if broken_calls.is_empty() => {
                setbacks = 0;
                continue;
            }
            Stop::Refusal(reason) => {
                turn.host.event(Event::Discard);
                return Err(Error::refused(format!("The model refused: {reason}")));
            }
            Stop::Invalid => turn.host.event(Event::Discard),
            Stop::MaxTokens | Stop::ContextFull => {
                if stop == Stop::ContextFull {
                    compact::run(turn, history, "").await?;
                }
                if calls.is_empty() && !empty {
                    turn.record(history, Entry::said(GO_ON));
                }
                max_tokens = Some(u64::MAX);
            }
            Stop::ToolUse | Stop::Pause => {}
        }
        setbacks += 1;
        if setbacks > MAX_SETBACKS {
            return Err(Error::refused(format!(
                "Stopped: {setbacks} replies in a row were cut off or broken. Ask for smaller steps."
            )));
        }
    }
    Err(Error::refused("Stopped at the limit of steps."))
}

/// One reply, repairing the history where the server says what is wrong with it.
async fn request(turn: &Turn, history: &mut History, max_tokens: Option<u64>) -> Result<Reply> {
    let (mut unsigned, mut compacted, mut media_drops) = (false, false, 0);
    loop {
        let error = match send(turn, history, max_tokens).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        turn.host.event(Event::Discard);
        let Error::Model(error) = error else {
            return Err(error);
        };
        let (rewrite, note) = match error.kind() {
            ErrorKind::Signature if !unsigned => {
                unsigned = true;
                (
                    Rewrite::WithoutThinking,
                    "The API refused the earlier thinking, so it is left out.",
                )
            }
            ErrorKind::Media if media_drops < MAX_MEDIA_DROPS && history.has_media() => {
                media_drops += 1;
                (
                    Rewrite::WithoutMedia,
                    "The API refused an image or document, so it is left out.",
                )
            }
            ErrorKind::TooLong if !compacted && history.messages().len() > 1 => {
                compacted = true;
                compact::run(turn, history, "").await?;
                turn.brief(history).await;
                continue;
            }
            _ => return Err(error.into()),
        };
        turn.host.event(Event::Note(note.into()));
        turn.record(history, history.rewrite(rewrite));
    }
}

async fn send(turn: &Turn, history: &History, max_tokens: Option<u64>) -> Result<Reply> {
    let request = Request {
        model: &turn.settings.model,
        effort: turn.settings.effort.as_deref(),
        system: &history.prefix().system,
        tools: &history.prefix().tools,
        messages: history.messages(),
        max_tokens,
        ..Request::default()
    };
    let mut tally = Tally::new(&turn.provider, &request, |usage| turn.account(usage, None));
    let mut report = |progress: Progress| {
        tally.observe(&progress);
        turn.host.event(match progress {
            Progress::Started(_) | Progress::ToolInput(_) => return,
            Progress::Text(text) => Event::Text(text.into()),
            Progress::Thinking(text) => Event::Thinking(text.into()),
            Progress::ToolCall(name) => Event::Status(format!("Preparing {name}…")),
            Progress::Retry {
                wait,
                attempt,
                of,
                reason,
            } => {
                turn.host.event(Event::Discard);
                let reason = format!(
                    "{}. Attempt {attempt} of {} failed.",
                    reason.trim_end_matches('.'),
                    of + 1
                );
                Event::Retry { reason, wait }
            }
        });
    };
    let mut reply = turn
        .engine
        .send(turn, history, &request, &mut report)
        .await?;
    reply.usage = tally.finish(reply.usage);
    Ok(reply)
}
