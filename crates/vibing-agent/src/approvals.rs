//! The approvals that wait for the user, from every chat and action.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::oneshot;
use vibing_core::chat;
use vibing_tools::user::{Answer, Approval, User};

use crate::outbox::Outbox;

/// Starts each line of the command or diff in an approval.
const DETAIL: &str = "│ ";

struct Waiting {
    chat: Option<u64>,
    approval: Approval,
    answer: oneshot::Sender<Answer>,
}

pub struct Approvals {
    outbox: Outbox,
    last_id: AtomicU64,
    waiting: Mutex<BTreeMap<u64, Waiting>>,
}

impl Approvals {
    pub fn new(outbox: Outbox) -> Self {
        Self {
            outbox,
            last_id: AtomicU64::new(0),
            waiting: Mutex::default(),
        }
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    /// Tells the editor of an approval. Dropping the result withdraws it.
    pub fn open(&self, chat: Option<u64>, approval: &Approval) -> Pending<'_> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (answer, answered) = oneshot::channel();
        self.waiting.lock().insert(
            id,
            Waiting {
                chat,
                approval: approval.clone(),
                answer,
            },
        );
        let asked = json!({
            "id": id,
            "chat": chat,
            "title": approval.title,
            "text": render(approval, chat.is_some()),
            "secret": approval.is_secret,
            "lasting": !approval.grants.is_empty(),
        });
        self.outbox.emit("approval.asked", asked);
        Pending {
            approvals: self,
            id,
            answered,
        }
    }

    /// Whether the approval was still waiting.
    pub fn answer(&self, id: u64, answer: Answer) -> bool {
        let waiting = self.waiting.lock().remove(&id);
        waiting.is_some_and(|it| it.answer.send(answer).is_ok())
    }

    /// The oldest approval that `chat` waits for, and its id.
    pub fn oldest(&self, chat: u64) -> Option<(u64, Approval)> {
        let waiting = self.waiting.lock();
        let found = waiting.iter().find(|(_, it)| it.chat == Some(chat));
        found.map(|(&id, it)| (id, it.approval.clone()))
    }
}

/// An approval that waits for its answer.
pub struct Pending<'a> {
    approvals: &'a Approvals,
    pub id: u64,
    answered: oneshot::Receiver<Answer>,
}

impl Pending<'_> {
    pub async fn answer(mut self) -> Answer {
        (&mut self.answered)
            .await
            .unwrap_or(Answer::No(String::new()))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.approvals.waiting.lock().remove(&self.id);
        self.approvals
            .outbox
            .emit("approval.ended", json!({ "id": self.id }));
    }
}

/// The user, for work that has no chat to ask in.
pub struct OutsideChat(pub Arc<Approvals>);

#[async_trait]
impl User for OutsideChat {
    async fn approve(&self, approval: Approval) -> Answer {
        self.0.open(None, &approval).answer().await
    }
}

/// The approval as notes, which are never part of a conversation, even if they get saved.
pub fn render(approval: &Approval, in_chat: bool) -> String {
    let mut lines = vec![format!("Approve? {}", approval.title)];
    lines.extend(
        approval
            .detail
            .lines()
            .map(|line| format!("{DETAIL}{line}")),
    );
    lines.extend(approval.reason.lines().map(String::from));
    let lasting = !approval.grants.is_empty();
    if lasting {
        lines.push(format!("Always allow: {}", approval.grants.join(", ")));
    }
    let keys = match (in_chat, lasting) {
        (true, true) => "[gy] once  [gY] this chat  [gP] this project  [gn] no",
        (true, false) => "[gy] yes  [gn] no",
        (false, true) => "[:VibingApprove] once  [:VibingApprove project]  [:VibingDeny] no",
        (false, false) => "[:VibingApprove] yes  [:VibingDeny] no",
    };
    lines.push(keys.into());
    chat::note(&lines.join("\n"))
}

/// The approval as it stands in a chat's buffer, which may be saved at any time. A secret's lines are
/// left empty there, and the editor draws their text over them.
pub fn render_for_buffer(approval: &Approval) -> String {
    let mut approval = approval.clone();
    if approval.is_secret {
        approval.detail = "\n".repeat(approval.detail.lines().count());
    }
    render(&approval, true)
}

/// The lines of the command or diff in a rendered approval.
pub fn detail_lines(rendered: &str) -> Vec<&str> {
    let marked = rendered.lines().filter_map(|line| {
        let note = line.trim_start_matches(['◇', ' ']);
        match note.strip_prefix(DETAIL.trim_end()) {
            Some(detail) => Some(detail.strip_prefix(' ').unwrap_or(detail)),
            // The user has added a line of their own.
            None => (note.len() == line.len() && !line.is_empty()).then_some(line),
        }
    });
    marked.map(str::trim_end).collect()
}
