//! What the server tells its clients, and the replies that have a shape of their own.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vibing_core::chat::{LineEdit, Redraw};
use vibing_core::event::ToolKind;
use vibing_core::options::Mode;
use vibing_core::usage::Usage;

/// An update as it travels.
#[derive(Debug, Serialize)]
pub struct Addressed<'a> {
    /// The view that an update of the area `chat` is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<u64>,
    #[serde(flatten)]
    pub update: &'a Update,
}

#[derive(Debug, Serialize)]
#[serde(tag = "event", content = "params")]
pub enum Update {
    /// The view's snapshot has been taken over. Later edits count from it.
    #[serde(rename = "chat.synced")]
    Synced { revision: u64 },
    #[serde(rename = "chat.edit")]
    Edit(Edits),
    /// The reply that is being written has its header on this row.
    #[serde(rename = "chat.reply")]
    ReplyAt { row: usize },
    #[serde(rename = "chat.info")]
    Info(Info),
    #[serde(rename = "chat.name")]
    Name { path: String },
    /// `whole` says whether the file now has the chat's text, and not only the draft.
    #[serde(rename = "chat.saved")]
    Saved {
        stamp: Option<String>,
        whole: bool,
        /// What the file's draft has besides the view's own.
        other_drafts: Option<String>,
    },
    /// Shown above the draft until the next send.
    #[serde(rename = "chat.note")]
    Note { text: String },
    /// The approval at the end of the reply, if there is one.
    #[serde(rename = "chat.approval")]
    ChatApproval { approval: Option<Approval> },
    #[serde(rename = "chat.question")]
    Question {},
    /// A turn has changed these files.
    #[serde(rename = "chat.changed")]
    Changed { files: Vec<String> },
    /// The running turn has changed a file, so the pending hunks may differ.
    #[serde(rename = "chat.edited")]
    Edited {},
    /// The turn has ended by itself.
    #[serde(rename = "chat.ended")]
    Ended { has_failed: bool },
    /// The user is to pick the argument of a slash command.
    #[serde(rename = "chat.pick")]
    Pick {
        command: String,
        current: String,
        choices: Vec<String>,
    },
    #[serde(rename = "chat.permissions")]
    OpenPermissions {},
    #[serde(rename = "chat.skill")]
    RunSkill {
        name: String,
        arguments: String,
        typed: String,
    },
    #[serde(rename = "chat.new")]
    OpenNewChat {},
    #[serde(rename = "chat.forked")]
    Forked { path: String },
    #[serde(rename = "chat.deleted")]
    Deleted { days: i64 },
    #[serde(rename = "approval.asked")]
    ApprovalAsked(Approval),
    #[serde(rename = "approval.ended")]
    ApprovalEnded { id: u64 },
    #[serde(rename = "inline.progress")]
    InlineProgress { id: u64, text: String },
    #[serde(rename = "inline.text")]
    InlineText {
        id: u64,
        #[serde(flatten)]
        redraw: Redraw,
    },
    #[serde(rename = "inline.usage")]
    InlineUsage {
        id: u64,
        tokens: u64,
        cost: f64,
        unpriced: bool,
    },
    #[serde(rename = "inline.ended")]
    InlineEnded(InlineEnding),
    #[serde(rename = "report.progress")]
    ReportProgress { text: String },
    #[serde(rename = "turn.progress")]
    Progress(Progress),
    /// A chat that no view shows has ended its turn, or waits.
    #[serde(rename = "alert")]
    Alert { text: String },
    /// A message for the user that belongs to no view.
    #[serde(rename = "notice")]
    Notice { text: String },
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Edits {
    /// Each applies to the result of the one before it.
    pub edits: Vec<LineEdit>,
    /// The view's revision once they are made.
    pub revision: u64,
    /// If it is not set, they are an undo step of their own.
    pub undo: Option<Undo>,
    /// Cursors from this row on go to the end.
    pub follow: Option<usize>,
    /// Whether they continue the reply that is being written.
    pub streamed: bool,
}

impl<T: IntoIterator<Item = LineEdit>> From<T> for Edits {
    fn from(edits: T) -> Self {
        Self {
            edits: edits.into_iter().collect(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Undo {
    Join,
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Idle,
    Running,
    Waiting,
}

/// For `status()` and the window bar.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Info {
    pub state: State,
    pub tokens: u64,
    pub cost: f64,
    /// Whether some of the cost is unknown.
    pub unpriced: bool,
    pub title: Option<String>,
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub engine: Option<String>,
    /// When the running turn began, in seconds since 1970.
    pub since: Option<i64>,
}

impl Info {
    pub fn set_usage(&mut self, usage: &Usage) {
        (self.tokens, self.cost, self.unpriced) = (usage.tokens(), usage.dollars, usage.unpriced);
    }
}

/// A question that waits for a yes or a no.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: u64,
    pub title: String,
    /// The command or diff.
    pub detail: String,
    pub reason: String,
    /// The reason, and the rules that "always allow" would grant.
    #[serde(default)]
    pub explanation: String,
    /// As a chat shows it.
    pub text: String,
    /// Whether `detail` must stay out of buffers that are saved.
    pub secret: bool,
    /// Whether a yes can be remembered.
    pub lasting: bool,
}

/// A live chat: one that is open in a Neovim, or has a turn.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    /// The start of the chat's id.
    pub id: String,
    pub path: String,
    /// Where it works.
    pub folder: PathBuf,
    pub state: State,
    /// Its title, or else the start of its first message.
    pub task: String,
    pub branch: Option<String>,
    pub approval: Option<Approval>,
    /// The process of a Neovim that shows it, and that Neovim's number for it.
    pub pid: Option<u32>,
    pub view: Option<u64>,
    pub tmux: Option<Pane>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pane {
    pub server: String,
    pub pane: String,
}

/// A Neovim that takes MCP clients.
#[derive(Debug, Serialize, Deserialize)]
pub struct Instance {
    pub pid: u32,
    pub folder: PathBuf,
    /// The tasks of its chats.
    pub tasks: Vec<String>,
}

/// What those who follow a turn are told of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// A piece of the reply. A retry may repeat it.
    Text(String),
    /// All the text of a step, once that is final.
    Step(String),
    Call {
        name: String,
        kind: ToolKind,
        summary: String,
        input: Value,
    },
    /// A call has failed, with this message.
    CallFailed(String),
    Note(String),
    Approval {
        chat: String,
        approval: Approval,
    },
    Question {
        chat: String,
        text: String,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TurnResult {
    /// The start of the chat's id.
    pub id: String,
    pub path: String,
    /// Why the turn failed, or that it was cancelled.
    pub error: Option<String>,
    pub files: Vec<String>,
    pub usage: Usage,
}

/// How an inline action or a question has ended.
#[derive(Debug, Default, Serialize)]
pub struct InlineEnding {
    pub id: u64,
    pub error: Option<String>,
    pub cancelled: bool,
    /// The reply, unless it has been streamed.
    pub reply: Option<String>,
    /// Whether the model said anything.
    pub spoke: bool,
    pub files: Vec<PathBuf>,
    pub proposals: Vec<Proposal>,
    /// Names the ledger.
    pub session: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// Leave it out for the buffer that you were shown
    pub file_path: Option<String>,
    /// From 1. It is corrected to where old_string is
    #[serde(default)]
    pub line: usize,
    /// What is wrong, or what the change does, in a sentence
    pub message: String,
    #[serde(default)]
    pub severity: Severity,
    /// The exact text that it is about, without line numbers
    pub old_string: Option<String>,
    /// For a change: what replaces old_string
    pub new_string: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    #[default]
    Warning,
    Info,
}
