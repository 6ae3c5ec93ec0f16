//! What a turn waits for the user to answer: approvals and questions.

use std::collections::BTreeMap;

use tokio::sync::oneshot;
use vibing_core::chat::{self, Transcript};
use vibing_protocol::{Approval, Progress};
use vibing_tools::user::Answer;

use crate::approvals;

pub struct Prompt {
    /// As the reply shows it.
    pub text: String,
    pub kind: Kind,
}

pub enum Kind {
    Approval(Approval, oneshot::Sender<Answer>),
    Question(String, oneshot::Sender<String>),
}

/// In the order of asking. Only the first is shown, and can be answered.
#[derive(Default)]
pub struct Prompts {
    waiting: BTreeMap<u64, Prompt>,
    last_key: u64,
}

impl Prompts {
    /// Returns the key that removes it.
    pub fn add(&mut self, prompt: Prompt) -> u64 {
        self.last_key += 1;
        self.waiting.insert(self.last_key, prompt);
        self.last_key
    }

    pub fn remove(&mut self, key: u64) {
        self.waiting.remove(&key);
    }

    pub fn first(&self) -> Option<&Prompt> {
        self.waiting.values().next()
    }

    pub fn approval(&self) -> Option<&Approval> {
        match &self.first()?.kind {
            Kind::Approval(approval, _) => Some(approval),
            Kind::Question(..) => None,
        }
    }

    /// The first one's key, and how those who follow the chat `id` are told of it.
    pub fn progress(&self, id: &str) -> Option<(u64, Progress)> {
        let ((&key, prompt), chat) = (self.waiting.first_key_value()?, id.into());
        Some((
            key,
            match &prompt.kind {
                Kind::Approval(approval, _) => Progress::Approval {
                    chat,
                    approval: approval.clone(),
                },
                Kind::Question(text, _) => Progress::Question {
                    chat,
                    text: text.clone(),
                },
            },
        ))
    }

    /// Refuses the approval that is shown. Returns whether there was one.
    pub fn refuse(&mut self, reason: &str) -> bool {
        let first = self
            .waiting
            .first_entry()
            .filter(|it| matches!(it.get().kind, Kind::Approval(..)));
        let Some(Kind::Approval(_, answer)) = first.map(|it| it.remove().kind) else {
            return false;
        };
        answer.send(Answer::No(reason.into())).is_ok()
    }

    /// Returns whether a question was waiting.
    pub fn answer_question(&mut self, text: &str) -> bool {
        let first = self.waiting.first_entry();
        let first = first.filter(|it| matches!(it.get().kind, Kind::Question(..)));
        match first.map(|it| it.remove().kind) {
            Some(Kind::Question(_, answer)) => answer.send(text.into()).is_ok(),
            _ => false,
        }
    }

    /// Answers the approval `id`, and returns whether it was waiting. `standing` is the reply as it
    /// stands in the chat. A yes to a command or diff that the user has edited there is not a yes to
    /// the original, so it becomes a no that tells the model what they want.
    pub fn answer_approval(
        &mut self,
        id: u64,
        answer: Answer,
        transcript: &mut Transcript,
        standing: &str,
    ) -> bool {
        let is_first = self.approval().is_some_and(|it| it.id == id);
        let prompt = is_first.then(|| self.waiting.pop_first()).flatten();
        let Some((
            _,
            Prompt {
                text,
                kind: Kind::Approval(_, sender),
            },
        )) = prompt
        else {
            return false;
        };
        let call_was_edited = transcript.lacks_a_running_call(standing);
        let shown = transcript.adopt_tail(standing, &chat::note("Approve?"));
        let (asked, edited) = (
            approvals::detail_lines(&text),
            shown.map(approvals::detail_lines).unwrap_or_default(),
        );
        let correction = |text: &str| {
            Answer::No(format!(
                "I edited it before approving, so nothing was done. Make the call again as I wrote it:\n{text}"
            ))
        };
        let answer = match answer {
            Answer::Yes(_) if !asked.is_empty() && edited.is_empty() => {
                Answer::No("I deleted the request.".into())
            }
            Answer::Yes(_) if !asked.is_empty() && edited != asked => {
                correction(&edited.join("\n"))
            }
            Answer::Yes(_) if call_was_edited => {
                let above = &standing[..standing.len() - shown.map_or(0, str::len)];
                let call = above
                    .lines()
                    .rfind(|it| it.starts_with(|c: char| !c.is_whitespace()));
                correction(call.unwrap_or_default())
            }
            answer => answer,
        };
        sender.send(answer).is_ok()
    }
}
