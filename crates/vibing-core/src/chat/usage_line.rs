//! The note that ends a turn with its tokens and cost. Lists and reports read the cost back.

use super::prose::NOTE;
use crate::usage::Usage;

/// `context` is the share of the model's window that the last request filled.
pub fn format(turn: &Usage, chat: &Usage, context: Option<f64>) -> String {
    let cached = 100 * turn.cache_read / turn.prompt().max(1);
    let (input, output) = (tokens(turn.prompt()), tokens(turn.output));
    let mut line = format!(
        "{input} in ({cached}% cached) · {output} out · {}",
        cost(turn)
    );
    if chat.dollars > turn.dollars {
        line += &format!(" (chat {})", cost(chat));
    }
    if let Some(share) = context {
        line += &format!(" · context {:.0}%", share * 100.0);
    }
    line
}

pub fn tokens(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub fn cost(usage: &Usage) -> String {
    match (usage.unpriced, usage.dollars > 0.0) {
        (false, _) => dollars(usage.dollars),
        (true, true) => format!("{} + unknown", dollars(usage.dollars)),
        (true, false) => "cost unknown".into(),
    }
}

pub fn dollars(amount: f64) -> String {
    let decimals = if amount > 0.0 && amount < 0.1 { 4 } else { 2 };
    format!("${amount:.decimals$}")
}

/// Dollars, as a usage line gives them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spent {
    pub turn: f64,
    /// This turn and those before it.
    pub chat: f64,
}

/// Reads the last usage line in `text`.
pub fn last(text: &str) -> Option<Spent> {
    let is_usage = |line: &&str| line.starts_with(NOTE) && line.contains("% cached) · ");
    let line = text.lines().rev().find(is_usage)?;
    let amount = |text: &str| {
        text.split_once('$')?
            .1
            .split([' ', ')'])
            .next()?
            .parse()
            .ok()
    };
    let (turn, chat) = line.split_once("(chat ").unwrap_or((line, line));
    Some(Spent {
        turn: amount(turn).unwrap_or(0.0),
        chat: amount(chat)?,
    })
}
