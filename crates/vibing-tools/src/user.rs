//! Asking the user, from inside a running turn.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

/// Something that waits for a yes or a no: a tool call, trust in a file, going over budget.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Approval {
    /// One line that says what is wanted, such as "Run a command" or "Edit src/a.rs".
    pub title: String,
    /// Why it has to be asked: the rule, or the built-in reason.
    pub reason: String,
    /// Whether the title and the detail say all that a yes would allow, so that a chat need not show
    /// the reason.
    pub is_plain: bool,
    /// The command, diff or settings to be judged.
    pub detail: String,
    /// The language of `detail`, as a code fence would name it.
    pub language: &'static str,
    /// The rules that "always allow" would grant. If there are none, the answer cannot be remembered.
    pub grants: Vec<String>,
    /// Whether `detail` is the text of a secret file, which is shown and must not be saved.
    pub is_secret: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Once,
    Chat,
    Project,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Yes(Scope),
    /// With the reason for the model, which may be empty.
    No(String),
}

#[async_trait]
pub trait User: Send + Sync {
    /// Waits for the answer. Dropping the future withdraws the approval.
    async fn approve(&self, approval: Approval) -> Answer;

    /// Whether a no is a person's, and so worth remembering.
    fn is_present(&self) -> bool {
        true
    }
}

/// The user of a run with no editor, who cannot be asked.
pub struct Absent;

#[async_trait]
impl User for Absent {
    async fn approve(&self, _: Approval) -> Answer {
        Answer::No("this needs approval, and nobody is here to give it".into())
    }

    fn is_present(&self) -> bool {
        false
    }
}
