//! Pausing a turn that goes on for very long, or goes round in a circle. A local model costs nothing,
//! so the budget would never stop it.

use std::hash::{DefaultHasher, Hash, Hasher};

use vibing_core::digest::Digest;
use vibing_core::message::ToolCall;
use vibing_tools::user::{Answer, Approval, User};

use crate::{Error, Result};

const MOST_STEPS: usize = 200;
const MOST_REPEATS: usize = 12;

#[derive(Default)]
pub struct Watchdog {
    steps: usize,
    /// Identifies the last step's calls and results.
    last: Option<u64>,
    repeats: usize,
    last_tool: String,
}

impl Watchdog {
    /// Notes a step that made `calls`, with the digest of each one's result.
    pub fn note(&mut self, calls: &[ToolCall], results: &[Digest]) {
        let mut hasher = DefaultHasher::new();
        for (call, result) in calls.iter().zip(results) {
            (&call.name, &call.input, result).hash(&mut hasher);
        }
        let step = Some(hasher.finish());
        let is_repeat = std::mem::replace(&mut self.last, step) == step && !calls.is_empty();
        self.repeats = if is_repeat { self.repeats + 1 } else { 1 };
        self.last_tool = calls.first().map(|it| it.name.clone()).unwrap_or_default();
        self.steps += 1;
    }

    /// At a limit, asks whether to go on for as long again.
    pub async fn check(&mut self, user: &(impl User + ?Sized)) -> Result<()> {
        let reason = if self.repeats >= MOST_REPEATS {
            self.repeats = 0;
            format!(
                "The same {} call gave the same result {MOST_REPEATS} times in a row.",
                self.last_tool
            )
        } else if self.steps > 0 && self.steps.is_multiple_of(MOST_STEPS) {
            format!("This turn has taken {} steps.", self.steps)
        } else {
            return Ok(());
        };
        let approval = Approval {
            title: "Let this turn go on".into(),
            reason: reason.clone(),
            ..Approval::default()
        };
        match user.approve(approval).await {
            Answer::Yes(_) => Ok(()),
            Answer::No(_) => Err(Error::refused(format!("Stopped. {reason}"))),
        }
    }
}
