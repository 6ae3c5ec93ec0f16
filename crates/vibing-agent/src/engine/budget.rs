//! Money: what a turn and a day have cost, and the pause at a cap.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use vibing_core::chat::usage_line::dollars;
use vibing_core::usage::Usage;
use vibing_tools::user::{Answer, Approval, User};

use crate::{App, Error, Result, places};

/// One line for each request, so that every Neovim can add to it.
fn todays_file(app: &App) -> PathBuf {
    let today = app.now().date();
    app.places.state.join("spending").join(today.to_string())
}

/// Dollars that count toward a budget.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub known: f64,
    /// For models whose price is not known.
    pub assumed: f64,
}

impl Spent {
    pub fn total(self) -> f64 {
        self.known + self.assumed
    }
}

pub fn note_spending(app: &App, usage: &Usage) {
    let mut lines = format!("{}\n", usage.dollars);
    if usage.assumed > 0.0 {
        lines += &format!("~{}\n", usage.assumed);
    }
    let noted =
        places::open_log(&todays_file(app)).and_then(|mut file| file.write_all(lines.as_bytes()));
    if let Err(error) = noted {
        tracing::warn!(%error, "cannot note today's spending");
    }
}

/// What all requests have cost today, by the local clock.
pub fn spent_today(app: &App) -> Spent {
    let text = places::read_text(&todays_file(app)).unwrap_or_default();
    let sum = |mark: &str| {
        let amounts = text
            .lines()
            .filter_map(|line| line.strip_prefix(mark)?.parse::<f64>().ok());
        amounts.fold(0.0, |sum, it| sum + it)
    };
    Spent {
        known: sum(""),
        assumed: sum("~"),
    }
}

/// Shared by a turn and its subagents.
pub struct Meter {
    app: Arc<App>,
    spent: Mutex<Spent>,
    /// What had been spent, in the turn and the day, when the user last said to go on. Whoever holds
    /// it may ask.
    allowed_from: tokio::sync::Mutex<[f64; 2]>,
}

impl Meter {
    pub fn new(app: &Arc<App>) -> Self {
        Self {
            app: app.clone(),
            spent: Mutex::default(),
            allowed_from: tokio::sync::Mutex::default(),
        }
    }

    pub fn count(&self, usage: &Usage) {
        let mut spent = self.spent.lock();
        spent.known += usage.dollars;
        spent.assumed += usage.assumed;
    }

    /// At a cap, asks whether to spend as much again.
    pub async fn check(&self, user: &(impl User + ?Sized)) -> Result<()> {
        let budget = &self.app.options.agent.budget;
        let mut allowed_from = self.allowed_from.lock().await;
        let turn = budget
            .turn
            .map(|cap| ("This turn", "turn", cap, *self.spent.lock()));
        let day = budget
            .day
            .map(|cap| ("Today", "day", cap, spent_today(&self.app)));
        for (limit, from) in [turn, day].into_iter().zip(allowed_from.iter_mut()) {
            let Some((subject, option, cap, spent)) =
                limit.filter(|&(_, _, cap, spent)| spent.total() - *from >= cap)
            else {
                continue;
            };
            let (cost, cap) = (dollars(spent.total()), dollars(cap));
            let reason = if spent.assumed > 0.0 {
                format!(
                    "{subject} may have cost {cost}, and agent.budget.{option} is {cap}. A model \
                     whose price is unknown is counted at the highest known price."
                )
            } else {
                format!("{subject} has cost {cost}, and agent.budget.{option} is {cap}.")
            };
            let approval = Approval {
                title: "Go on past the budget".into(),
                reason: reason.clone(),
                ..Approval::default()
            };
            match user.approve(approval).await {
                Answer::Yes(_) => *from = spent.total(),
                Answer::No(_) => {
                    return Err(Error::refused(format!("Stopped at the budget. {reason}")));
                }
            }
        }
        Ok(())
    }
}
