//! Noticing that the user has switched branches under a turn, or has begun a merge or a rebase.

use super::{Gate, Refusal};
use crate::git::Checkout;
use crate::user::{Answer, Approval};

impl Gate {
    /// Call this before a change. It asks if the work tree is no longer the one that the turn began in.
    pub async fn confirm_checkout(&self) -> Result<(), Refusal> {
        let chat = &self.chat;
        let _turn = chat.asking.lock().await;
        let (now, before) = (Checkout::of(&chat.site.root), chat.checkout.lock().clone());
        let name = |it: &Checkout| it.branch.clone().unwrap_or("a detached HEAD".into());
        let reason = match now.operation {
            Some(operation) if before.operation.is_none() => {
                format!("A {operation} has started since this turn began.")
            }
            _ if now.branch != before.branch => format!(
                "This turn began on {}, and the work tree is now on {}.",
                name(&before),
                name(&now)
            ),
            _ => return Ok(()),
        };
        let question = Approval {
            title: "Go on changing files".into(),
            reason: reason.clone(),
            ..Approval::default()
        };
        match chat.user.approve(question).await {
            Answer::Yes(_) => {
                *chat.checkout.lock() = now;
                Ok(())
            }
            Answer::No(why) => Err(Refusal(format!(
                "{reason} The user did not agree to further changes. {why}"
            ))),
        }
    }

    /// Call this after a command of the agent's. If it can switch branches or start a merge, what is
    /// checked out now is its own doing.
    pub fn note_command(&self, line: &str) {
        const PROGRAMS: [&str; 4] = ["git", "gh", "jj", "Git"];
        const MOVES: &str =
            "am bisect branch checkout co edit init merge new pick pull rebase revert stash switch";
        let mut words = line.split(|it: char| !it.is_alphanumeric());
        if words.any(|word| PROGRAMS.contains(&word))
            && words.any(|word| MOVES.split(' ').any(|it| it == word))
        {
            *self.chat.checkout.lock() = Checkout::of(&self.chat.site.root);
        }
    }
}
