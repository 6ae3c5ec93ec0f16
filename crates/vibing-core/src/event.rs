//! The one stream of turn events. An engine emits them; whoever draws or stores knows no engine.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::history::Entry;
use crate::message::ToolResult;
use crate::usage::Usage;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Text(String),
    Thinking(String),
    /// The text and thinking since the last [`Event::Entry`] came to nothing, and are taken back.
    Discard,
    /// What the turn is waiting for, until the next event.
    Status(String),
    /// The request failed, and is sent again after `wait`.
    Retry {
        reason: String,
        wait: Duration,
    },
    ToolStarted {
        id: String,
        name: String,
        summary: String,
        input: Value,
        kind: ToolKind,
    },
    ToolOutput {
        id: String,
        text: String,
    },
    ToolFinished {
        id: String,
        result: ToolResult,
    },
    /// Something for the user alone.
    Note(String),
    /// One request's usage, and the share of the model's window that it filled, if that is the
    /// chat's own and is known.
    Usage {
        usage: Usage,
        context: Option<f64>,
    },
    /// The history has grown by this.
    Entry(Entry),
}

/// What a tool does, for those who show or count calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolKind {
    Read,
    Search,
    Edit,
    Execute,
    Fetch,
    Other,
}

impl ToolKind {
    pub fn of(name: &str) -> Self {
        match name {
            "Read" | "Diagnostics" => Self::Read,
            "Glob" | "Grep" => Self::Search,
            "Edit" | "Write" | "ReplaceSelection" | "InsertAfter" => Self::Edit,
            "Bash" | "Ex" | "Lua" => Self::Execute,
            "WebFetch" | "WebSearch" => Self::Fetch,
            _ => Self::Other,
        }
    }
}

impl Event {
    pub fn tool_started(id: String, name: String, summary: String, input: Value) -> Self {
        let kind = ToolKind::of(&name);
        Self::ToolStarted {
            id,
            name,
            summary,
            input,
            kind,
        }
    }
}
