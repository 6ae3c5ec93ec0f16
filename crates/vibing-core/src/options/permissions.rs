//! The `permissions` and `sandbox` options, as they were written. `policy` compiles and applies them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Permissions {
    /// What happens to a call that no list settles. See |vibing-permission-modes|.
    pub mode: PermissionMode,
    /// Calls that go ahead. An empty list allows every tool, and keeps commands in the sandbox.
    #[schemars(extend("default" = Permissions::DEFAULT_ALLOW))]
    pub allow: Option<Vec<String>>,
    /// Calls that ask first.
    pub ask: Vec<String>,
    /// Calls that are refused, in every mode.
    pub deny: Vec<String>,
    /// Rules by path, program, regular expression or domain. See |vibing-rules|.
    pub rules: Vec<Rule>,
}

impl Permissions {
    pub const DEFAULT_ALLOW: [&str; 6] = ["Read", "Edit", "Write", "Glob", "Grep", "Skill"];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sandbox {
    /// Run commands in the sandbox, with no question. If false, they ask. See |vibing-sandbox|.
    pub enabled: bool,
    /// Further folders that commands can read. A path may start with `~`, or count from the top of
    /// the work tree.
    pub read: Vec<String>,
    /// Further folders that commands can change. A reject may not be able to undo that.
    pub write: Vec<String>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            enabled: true,
            read: Vec::new(),
            write: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    Default,
    #[default]
    AcceptEdits,
    BypassPermissions,
    Plan,
    DontAsk,
}

impl PermissionMode {
    pub const ALL: [Self; 5] = [
        Self::Default,
        Self::AcceptEdits,
        Self::Plan,
        Self::DontAsk,
        Self::BypassPermissions,
    ];

    /// Whether this mode lets nothing happen that `other` would not.
    pub fn is_within(self, other: Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::Plan, _)
                    | (_, Self::BypassPermissions)
                    | (Self::Default | Self::DontAsk, Self::AcceptEdits)
            )
    }
}

impl fmt::Display for PermissionMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub tools: Vec<String>,
    #[serde(default)]
    pub paths: Vec<String>,
    #[serde(default)]
    pub commands: Vec<String>,
    #[serde(default)]
    pub patterns: Vec<String>,
    #[serde(default)]
    pub domains: Vec<String>,
    pub action: Action,
    pub message: Option<String>,
}

// Ordered from the most lenient to the strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
