//! What a client can ask.

use std::collections::BTreeSet;
use std::path::PathBuf;

use bstr::BString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use vibing_core::message::{Role, ToolCall};
use vibing_tools::gate::Grant;
use vibing_tools::ledger;
use vibing_tools::user::Answer;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Comes first. The call's `text` is the client's environment.
    Hello(Hello),
    /// The client's environment has changed to the call's `text`.
    Environment {},
    Ping {},
    /// The client is about to end. The reply lists the turns that go on without it.
    Leave {},
    /// Ends the server and its turns.
    Stop {},
    /// Asks the server to end once no turn runs. Every later version must be able to send this.
    Retire {},
    Chat(ChatRequest),
    Changes(ChangesRequest),
    Approval(ApprovalRequest),
    Inline(InlineRequest),
    Library(LibraryRequest),
    Mcp(McpRequest),
    Permissions(PermissionsRequest),
    Report(ReportRequest),
    Sessions(SessionsRequest),
}

impl Request {
    pub(crate) fn has_area(&self) -> bool {
        !matches!(
            self,
            Self::Hello(_)
                | Self::Environment {}
                | Self::Ping {}
                | Self::Leave {}
                | Self::Stop {}
                | Self::Retire {}
        )
    }

    /// Whether it answers for the user, changes rules, or settles changes that wait for review.
    pub fn is_only_for_user(&self) -> bool {
        use SessionsRequest::{Answer, Review};
        match self {
            Self::Chat(_)
            | Self::Approval(_)
            | Self::Permissions(_)
            | Self::Mcp(_)
            | Self::Changes(_)
            | Self::Inline(_) => true,
            Self::Sessions(Review {
                request: ledger::Request::Patch,
                ..
            }) => false,
            Self::Sessions(Answer { .. } | Review { .. }) => true,
            _ => false,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hello {
    pub version: String,
    /// What was given to `setup()`.
    pub options: Value,
    pub folder: PathBuf,
    pub editor: Option<EditorHello>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EditorHello {
    pub pid: u32,
    /// Where it takes msgpack-RPC.
    pub socket: PathBuf,
    /// Its `stdpath("data")`.
    pub data: PathBuf,
}

/// A view's text. The chat takes over the changes in it before the request is carried out.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct Snapshot {
    /// The revision that the changes were made on. Without one, the view attaches.
    pub revision: Option<u64>,
    /// Empty for a new chat.
    pub path: PathBuf,
    /// The editor's working folder when the chat was opened.
    pub folder: PathBuf,
    /// Identifies the file as the view last knew it.
    pub stamp: Option<String>,
    pub layout: Layout,
    /// `text` replaces the view's lines from this one on.
    pub from: usize,
    #[schemars(with = "String")]
    pub text: BString,
    /// Whether the user has changed something above the draft.
    pub edited_past: bool,
    /// Whether the draft is this view's own, and not only what the file had.
    pub owns_draft: bool,
    /// What an earlier server last said that the file's draft has from other views.
    #[serde(default)]
    pub other_drafts: Option<String>,
}

/// How a file differs from its buffer's lines.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub struct Layout {
    pub crlf: bool,
    pub bom: bool,
    pub eol: bool,
}

/// About the chat in the call's `view`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChatRequest {
    /// Only hands over the snapshot.
    Open {},
    /// With a command, runs that and leaves the draft alone.
    Send {
        command: Option<String>,
        /// The Lua skills that there are just now.
        #[serde(default)]
        skills: Vec<Listed>,
    },
    /// The Lua skill that was `typed` has run.
    EndSkill {
        typed: String,
        contribution: Option<Contribution>,
    },
    DeleteTurn {
        row: usize,
    },
    Fork {},
    NameFile {},
    Cancel {},
    Answer {
        id: u64,
        answer: Answer,
    },
    Rewind {
        row: usize,
    },
    /// Follows the view's own `:write`, and saves what only the chat has, such as other views' drafts.
    Write {},
    /// Saves the call's `text`, which is the draft with its header, as of `revision`.
    Draft {
        revision: u64,
    },
    Review(ledger::Request),
    Close {},
}

/// A slash command, for lists and completion.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listed {
    pub name: String,
    pub arguments: String,
    pub description: String,
}

/// What a Lua skill adds to the conversation.
#[derive(Debug, Serialize, Deserialize)]
pub struct Contribution {
    pub content: String,
    pub role: Role,
    pub request: bool,
}

/// About an approval that has no chat.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalRequest {
    Answer { id: u64, answer: Answer },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InlineRequest {
    Start(Task),
    Cancel {
        ids: BTreeSet<u64>,
    },
    Forget {
        id: u64,
    },
    Continue {
        id: u64,
    },
    Quote {
        id: u64,
        root: PathBuf,
        question: String,
    },
}

/// About the changes of a chat, an inline action or MCP clients. These need only what is on disk, so
/// they work after the server that made the changes has ended.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangesRequest {
    /// Whose change is the latest, in the work tree of `root` and among the client's own chats and
    /// the ledger `also`. The reply is null, or has its `ledger`, its `root`, and its `view` if any.
    Latest { root: PathBuf, also: Option<String> },
    Review {
        ledger: String,
        root: PathBuf,
        request: ledger::Request,
    },
    /// The pending hunks in a file, for each of `owners` in turn. Those that have failed have none.
    Hunks { owners: Vec<Owner>, path: PathBuf },
    /// The file after `path` that has hunks of `owners`, and the line of its first. If `backward`, the
    /// file before, and its last. It wraps around, and is null if there is none.
    NextFile {
        owners: Vec<Owner>,
        path: PathBuf,
        backward: bool,
    },
    /// Has a model write the message for a commit of the owner's changes.
    DraftCommit { owner: Owner },
    /// The id of the turn that has this row of the view's chat. It is null in the draft.
    TurnAt { view: u64, row: usize },
    /// The input and the whole result of the tool call that has this row.
    CallAt { view: u64, row: usize },
}

/// Whose changes a request is about: a view's chat, or a ledger and its work tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Owner {
    View { view: u64 },
    Ledger { ledger: String, root: PathBuf },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// The editor's number for the target. It grows with each task; a follow-up repeats it.
    pub id: u64,
    pub action: Action,
    #[serde(default)]
    pub instruction: String,
    /// For [`Action::Apply`], what takes the target's place.
    #[serde(default)]
    pub replacement: String,
    pub root: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Fix,
    Feat,
    Refactor,
    Test,
    /// Only the user's instruction.
    Free,
    /// A change that was proposed earlier. No model is asked.
    Apply,
    Explain,
    Query,
    Review,
    FollowUp,
}

impl Action {
    pub fn is_read_only(self) -> bool {
        matches!(
            self,
            Self::Explain | Self::Query | Self::Review | Self::FollowUp
        )
    }
}

/// `root` is the editor's working folder, or the chat's.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LibraryRequest {
    List {
        root: PathBuf,
        words: String,
    },
    Trash {},
    Restore {
        path: PathBuf,
    },
    /// The chat that is `step` places newer than `path`.
    Neighbour {
        root: PathBuf,
        path: PathBuf,
        step: isize,
    },
    Complete {
        asker: Asker,
        cursor: Cursor,
    },
    Commands {
        asker: Asker,
    },
    /// The chat's working folder, and the first files under it. With a `name`, only those that end so.
    Files {
        asker: Asker,
        name: Option<String>,
        most: usize,
    },
    /// Starts to read the names of the files that completion will offer.
    Warm {
        asker: Asker,
    },
    /// Writes a copy of the call's `text`.
    Save {
        path: PathBuf,
        overwrite: bool,
    },
    Load {
        root: PathBuf,
        source: String,
    },
    /// What a share of the call's `text` would post, and where.
    Outgoing {},
    Share {
        text: String,
        url: String,
    },
}

/// A view that asks without sending its text, since it does so at every key.
#[derive(Debug, Serialize, Deserialize)]
pub struct Asker {
    pub view: u64,
    pub root: PathBuf,
    #[serde(default)]
    pub skills: Vec<Listed>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cursor {
    /// The line, up to the cursor.
    pub before: String,
    /// In the frontmatter, its lines above this one.
    pub frontmatter: Option<String>,
}

/// `:VibingMcp`. The reply is the status of the MCP servers.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpRequest {
    /// `folder` counts unless the call has a view.
    Command { action: McpAction, folder: PathBuf },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpAction {
    Start,
    Stop,
    Restart,
    Status,
}

/// For the `/permissions` menu of the call's view. The reply is always the overview.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PermissionsRequest {
    Overview {},
    Withdraw(Grant),
    Distrust { subject: String },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportRequest {
    /// `words` are the arguments of `vibing report`. A client numbers its reports from 1.
    Write {
        number: u64,
        root: PathBuf,
        words: Vec<String>,
    },
    /// Stops this report and all before it.
    Cancel { number: u64 },
    Follow {
        text: String,
        row: usize,
        column: usize,
    },
    Publish {
        root: PathBuf,
        target: String,
        text: String,
        file: PathBuf,
    },
}

/// About chats that the client need not have open. A `chat` is an id, the start of one, a file's
/// name or its path.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionsRequest {
    /// The live chats of the folder's project, or with no folder of all projects.
    List { folder: Option<PathBuf> },
    /// Has the Neovim with this process id show one of its views.
    Show { pid: u32, view: u64 },
    /// Answers the chat's approval, if it is still `id`. The reply is that approval.
    Answer {
        chat: String,
        id: Option<u64>,
        answer: Answer,
    },
    /// Starts a turn, in a new chat if none is named. The reply is a [`TurnResult`](crate::TurnResult).
    Send {
        chat: Option<String>,
        text: String,
        read_only: bool,
        attendance: Attendance,
    },
    /// Sends the progress of the chat's turn, from its start. The reply is a `TurnResult`, or null if
    /// the chat has had no turn. If none runs, the last reply is sent.
    Follow { chat: String },
    /// The reply says whether anything was running.
    Cancel { chat: String },
    Review {
        chat: String,
        request: ledger::Request,
    },
    /// The Neovims that take MCP clients from the caller's folder.
    Instances {},
    /// A tool call of an MCP client, in the Neovim with this process id. `caller` is one run of
    /// `vibing mcp`.
    Call {
        pid: u32,
        caller: String,
        call: ToolCall,
    },
}

/// What the sender of a message does while its turn runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attendance {
    /// It gets the progress, and the reply at the end. Approvals wait for the user.
    Follows,
    /// The same, but whatever would ask is refused, and the turn stops if the sender leaves.
    Unattended,
    /// It gets the reply at once.
    Detached,
}
