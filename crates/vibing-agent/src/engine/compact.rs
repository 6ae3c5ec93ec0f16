//! Replaces a history with a summary of it.
//!
//! The history goes to the model as plain text, so any provider can do it, in as many pieces as it
//! takes for each request to fit.

use vibing_core::event::Event;
use vibing_core::history::{History, Rewrite};
use vibing_core::message::{self, Block, Message, Role};
use vibing_llm::ErrorKind;
use vibing_tools::output::cap;

use super::{SideRequest, Turn};
use crate::{Error, Result};

const SYSTEM: &str = include_str!("compact.md");
/// Of each tool input and result, this much is shown to the summariser.
const TOOL_BYTES: usize = 4000;
const SMALLEST_PIECE: usize = 2000;
/// A token is rarely shorter than this, so a piece of this many bytes a token fits the window.
const BYTES_PER_TOKEN: u64 = 2;

pub async fn run(turn: &Turn, history: &mut History, focus: &str) -> Result<()> {
    turn.host
        .event(Event::Status("Compacting the conversation…".into()));
    history.answer_open_calls();
    let mut messages = history.messages();
    // A message that has had no answer yet stays word for word.
    let mut unanswered = Vec::new();
    if let Some(last) = messages.last().filter(|last| last.role() == Role::User) {
        unanswered = last.blocks();
        unanswered.retain(|it| message::kind(it) != "tool_result");
        if !last.has("tool_result") {
            messages = &messages[..messages.len() - 1];
        }
    }
    if messages.is_empty() {
        return Err(Error::refused("There is nothing to compact yet."));
    }
    let summary = summarise(turn, &steps(messages), focus).await?;
    let opening = format!(
        "The conversation so far grew too long, and this summary stands in for it. Carry on from where it ends.\n\n<summary>\n{summary}\n</summary>"
    );
    let blocks = [message::text(opening)]
        .into_iter()
        .chain(unanswered)
        .collect();
    turn.host.event(Event::Note(
        "Compacted: the model now sees a summary of all before this.".into(),
    ));
    turn.record(
        history,
        history.rewrite(Rewrite::Summary(Message::new(Role::User, blocks))),
    );
    Ok(())
}

async fn summarise(turn: &Turn, mut steps: &[String], focus: &str) -> Result<String> {
    let window = turn.provider.model(&turn.settings.model).context_window;
    let mut room = usize::try_from(window * BYTES_PER_TOKEN).unwrap_or(usize::MAX);
    let mut summary = String::new();
    while !steps.is_empty() {
        let mut size = 0;
        let fitting = steps.iter().take_while(|step| {
            size += step.len();
            size <= room
        });
        let (piece, rest) = steps.split_at(fitting.count().max(1));
        let piece = cap(piece.concat(), room);
        let prompt = format!(
            "<earlier_summary>\n{summary}\n</earlier_summary>\n<conversation>\n{piece}</conversation>\n<focus>{focus}</focus>"
        );
        let request = SideRequest {
            provider: &turn.settings.provider,
            model: Some(&turn.settings.model),
            system: SYSTEM,
            prompt: &prompt,
        };
        match request.run(&turn.app).await {
            Ok((text, usage)) => {
                turn.host.event(Event::Usage {
                    usage,
                    context: None,
                });
                turn.meter.count(&usage);
                (summary, steps) = (text, rest);
            }
            Err(Error::Model(error))
                if error.kind() == ErrorKind::TooLong && piece.len() > SMALLEST_PIECE =>
            {
                room = piece.len() / 2;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(summary)
}

/// The messages as text, with each call and its result in the same string.
fn steps(messages: &[Message]) -> Vec<String> {
    let answers = |_: &Message, next: &Message| next.has("tool_result");
    let step = |messages: &[Message]| {
        let blocks = messages
            .iter()
            .flat_map(|it| it.blocks().into_iter().map(|block| (it.role(), block)));
        blocks
            .filter_map(|(role, block)| describe(role, &block))
            .map(|text| text + "\n\n")
            .collect()
    };
    messages.chunk_by(answers).map(step).collect()
}

fn describe(role: Role, block: &Block) -> Option<String> {
    Some(match message::kind(block) {
        "text" => format!("[{role:?}] {}", block["text"].as_str()?),
        "tool_use" => format!(
            "[Call {}] {}",
            block["name"].as_str()?,
            cap(block["input"].to_string(), TOOL_BYTES)
        ),
        "tool_result" => format!(
            "[Result] {}",
            cap(message::text_of(block["content"].as_array()?), TOOL_BYTES)
        ),
        kind @ ("image" | "document") => format!("[{kind}]"),
        _ => return None,
    })
}
