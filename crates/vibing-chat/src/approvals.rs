//! How an approval is shown, and the approvals that wait in a client outside any chat.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use vibing_core::chat;
use vibing_protocol::Update;
use vibing_tools::user::{Absent, Answer, Approval, User};

use crate::client::{Client, Outbox};

/// Starts each line of the command or diff in an approval.
const DETAIL: &str = "│ ";

pub struct Approvals {
    outbox: Outbox,
    waiting: Mutex<BTreeMap<u64, oneshot::Sender<Answer>>>,
}

impl Approvals {
    pub fn new(outbox: Outbox) -> Self {
        Self {
            outbox,
            waiting: Mutex::default(),
        }
    }

    /// Returns whether the approval was still waiting.
    pub fn answer(&self, id: u64, answer: Answer) -> bool {
        let waiting = self.waiting.lock().remove(&id);
        waiting.is_some_and(|it| it.send(answer).is_ok())
    }

    /// Dropping the future withdraws the approval.
    async fn ask(&self, approval: &Approval) -> Answer {
        struct Asked<'a>(&'a Approvals, u64);
        impl Drop for Asked<'_> {
            fn drop(&mut self) {
                self.0.waiting.lock().remove(&self.1);
                self.0.outbox.send(&Update::ApprovalEnded { id: self.1 });
            }
        }
        let (approval, (answer, answered)) = (numbered(approval, false), oneshot::channel());
        let _asked = Asked(self, approval.id);
        self.waiting.lock().insert(approval.id, answer);
        self.outbox.send(&Update::ApprovalAsked(approval));
        answered.await.unwrap_or(Answer::No(String::new()))
    }
}

/// The user, for work that has no chat to ask in.
pub struct OutsideChat(pub Arc<Client>);

#[async_trait]
impl User for OutsideChat {
    async fn approve(&self, approval: Approval) -> Answer {
        let asked = self
            .0
            .gone
            .run_until_cancelled(self.0.approvals.ask(&approval));
        match asked.await {
            Some(answer) => answer,
            None => Absent.approve(approval).await,
        }
    }

    fn is_present(&self) -> bool {
        !self.0.gone.is_cancelled()
    }
}

/// The approval as clients get it, with an id that no other has.
pub fn numbered(approval: &Approval, in_chat: bool) -> vibing_protocol::Approval {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    vibing_protocol::Approval {
        id: LAST_ID.fetch_add(1, Ordering::Relaxed) + 1,
        title: approval.title.clone(),
        detail: approval.detail.clone(),
        reason: approval.reason.clone(),
        explanation: explanation(approval),
        text: render(approval, in_chat),
        secret: approval.is_secret,
        lasting: !approval.grants.is_empty(),
    }
}

/// Why it is asked, and the rules that "always allow" would grant.
fn explanation(approval: &Approval) -> String {
    let grants = (!approval.grants.is_empty())
        .then(|| format!("\nAlways allow: {}", approval.grants.join(", ")));
    format!("{}{}", approval.reason, grants.unwrap_or_default())
}

/// The approval as notes, which are never part of a conversation, even if they get saved.
fn render(approval: &Approval, in_chat: bool) -> String {
    let mut lines = vec![format!("Approve? {}", approval.title)];
    lines.extend(
        approval
            .detail
            .lines()
            .map(|line| format!("{DETAIL}{line}")),
    );
    let (lasting, is_brief) = (!approval.grants.is_empty(), in_chat && approval.is_plain);
    if !is_brief {
        lines.extend(explanation(approval).lines().map(String::from));
    }
    let keys = match (in_chat, lasting) {
        (true, true) => "[gy] yes  [gn] no  [gY] in this chat  [gP] in this project",
        (true, false) => "[gy] yes  [gn] no",
        (false, true) => "[:VibingApprove] once  [:VibingApprove project]  [:VibingDeny] no",
        (false, false) => "[:VibingApprove] yes  [:VibingDeny] no",
    };
    lines.push(format!("{keys}{}", if is_brief { "  [K] why" } else { "" }));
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
