//! The options. These types are the one schema: `lua/vibing/schema.lua`, which `setup()` validates
//! against, and the options in `:help vibing` are generated from them, doc comments included.

mod permissions;
mod ui;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use permissions::{Action, PermissionMode, Permissions, Rule, Sandbox};
pub use ui::{
    Gradient, Keymaps, Marker, MarkerPatterns, Position, Preview, ResultDisplay, Ui, Window,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    pub agent: Agent,
    /// Model servers by name, beside the presets. An entry with a preset's name changes it.
    pub providers: BTreeMap<String, Provider>,
    pub chat: Chat,
    pub permissions: Permissions,
    pub sandbox: Sandbox,
    pub preview: Preview,
    pub review: ui::Review,
    pub query: ui::Query,
    pub keymaps: Keymaps,
    pub ui: Ui,
    /// The language of replies and reports: a code such as "ja", or { default, chat, inline }.
    pub language: Option<Language>,
    pub mcp: Mcp,
    pub remote: Remote,
    pub daily_summary: DailySummary,
    /// The settings of each target of :VibingPublish. Secrets are given by the name of an
    /// environment variable.
    pub publish: BTreeMap<String, BTreeMap<String, Value>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("config.yaml: {0}")]
    Yaml(String),
    #[error("option {}: {}", .0.path(), .0.inner())]
    Value(#[from] serde_path_to_error::Error<serde_json::Error>),
}

impl Options {
    /// The defaults, under the text of `config.yaml`, under what `setup()` was given.
    pub fn layered(yaml: &str, setup: Value) -> Result<Self, Error> {
        let mut merged = parse(yaml)?;
        overlay(&mut merged, setup);
        Ok(serde_path_to_error::deserialize(merged)?)
    }

    /// The keys in the text of `config.yaml` that these options, made from it, took no notice of.
    pub fn unknown_keys(&self, yaml: &str) -> Vec<String> {
        keys_beyond(&parse(yaml).unwrap_or_default(), &serde_json::json!(self))
    }
}

fn parse(yaml: &str) -> Result<Value, Error> {
    let file: Option<Value> = serde_saphyr::from_str(yaml)
        .map_err(|error| Error::Yaml(error.without_snippet().to_string()))?;
    Ok(file.unwrap_or_else(|| Value::Object(Default::default())))
}

fn keys_beyond(given: &Value, known: &Value) -> Vec<String> {
    let (Value::Object(given), Value::Object(known)) = (given, known) else {
        return Vec::new();
    };
    let beyond = given.iter().flat_map(|(key, value)| match known.get(key) {
        Some(known) => {
            let inner = keys_beyond(value, known).into_iter();
            inner.map(|it| format!("{key}.{it}")).collect()
        }
        None => vec![key.clone()],
    });
    beyond.collect()
}

/// Tables merge key by key. Anything else, a list included, replaces what is beneath.
fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (base, top) => *base = top,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Agent {
    /// The mode of a new chat.
    pub default_mode: Mode,
    /// The model of a new chat: sonnet, opus, haiku, fable or any model id.
    pub default_model: String,
    /// Steer the model to this editor's language servers, ahead of text search.
    pub prioritize_vibing_lsp: bool,
    /// What runs a turn: our own loop ("api"), your `claude` program ("claude-cli"), or the first
    /// of those that can.
    pub engine: Engine,
    /// The provider of a new chat.
    pub default_provider: String,
    /// A command that prints the Anthropic API key, such as { "pass", "show", "anthropic" }.
    pub api_key_cmd: Option<Vec<String>>,
    /// How often a failed request is sent again.
    pub retries: u32,
    /// Seconds of silence before a stream is retried.
    #[schemars(range(min = 0.1, max = 86400))]
    pub idle_timeout: f64,
    pub budget: Budget,
    /// What happens to a running turn when the last Neovim that shows it ends.
    pub on_quit: OnQuit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnQuit {
    Continue,
    Cancel,
}

impl Default for Agent {
    fn default() -> Self {
        Self {
            default_mode: Mode::Code,
            default_model: "sonnet".into(),
            prioritize_vibing_lsp: true,
            engine: Engine::Auto,
            default_provider: "anthropic".into(),
            api_key_cmd: None,
            retries: 4,
            idle_timeout: 120.0,
            budget: Budget::default(),
            on_quit: OnQuit::Continue,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Code,
    Plan,
    Explore,
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    Auto,
    Api,
    ClaudeCli,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// Dollars that one turn may spend before it pauses and asks.
    #[schemars(range(min = 0))]
    pub turn: Option<f64>,
    /// Dollars that all chats may spend in a day before a turn pauses and asks.
    #[schemars(range(min = 0))]
    pub day: Option<f64>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            turn: Some(5.0),
            day: None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Provider {
    pub api: Option<Api>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub models: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Openai,
    Anthropic,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Chat {
    pub window: Window,
    /// Tell the model where you are: the open files, the cursor, the selection, the branch and the
    /// running language servers.
    pub auto_context: bool,
    /// Where a new entry joins the context list.
    pub context_position: ContextPosition,
    /// Where new chats are saved: .vibing/chat/ in the project, vibing/chats/ in stdpath("data"),
    /// or `chat.save_dir`.
    pub save_location_type: SaveLocation,
    /// The folder for "custom". Unset, it is the "user" folder.
    pub save_dir: Option<String>,
    /// After the first turn, have the provider's cheapest model give the chat a title.
    pub auto_title: bool,
    /// Where `:VibingChat share` posts a chat. The answer must be the address of the paste.
    pub share_url: String,
}

impl Default for Chat {
    fn default() -> Self {
        Self {
            window: Window::default(),
            auto_context: true,
            context_position: ContextPosition::Append,
            save_location_type: SaveLocation::Project,
            save_dir: None,
            auto_title: true,
            share_url: "https://paste.rs/".into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ContextPosition {
    Append,
    Prepend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SaveLocation {
    Project,
    User,
    Custom,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a language code, or { default, chat, inline }")]
pub enum Language {
    All(String),
    Each {
        default: Option<String>,
        chat: Option<String>,
        inline: Option<String>,
    },
}

impl Language {
    pub fn general(&self) -> Option<&str> {
        match self {
            Self::All(code) => Some(code),
            Self::Each { default, .. } => default.as_deref(),
        }
    }

    pub fn chat(&self) -> Option<&str> {
        match self {
            Self::Each {
                chat: Some(code), ..
            } => Some(code),
            _ => self.general(),
        }
    }

    pub fn inline(&self) -> Option<&str> {
        match self {
            Self::Each {
                inline: Some(code), ..
            } => Some(code),
            _ => self.general(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Mcp {
    /// Let outside clients reach this Neovim through `vibing mcp`.
    pub enabled: bool,
    /// With `mcp.enabled`, add `vibing mcp` to the servers in ~/.claude.json.
    pub auto_configure_claude_json: bool,
    /// Outside MCP servers by name: { command, args, env } or { url, headers }.
    pub servers: BTreeMap<String, McpServer>,
    /// Seconds that one call to an outside server may take.
    #[schemars(range(min = 0.1, max = 86400))]
    pub timeout: f64,
}

impl Default for Mcp {
    fn default() -> Self {
        Self {
            enabled: false,
            auto_configure_claude_json: false,
            servers: BTreeMap::new(),
            timeout: 60.0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct McpServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remote {
    /// The Neovim socket that the server calls back.
    pub socket_path: Option<String>,
    /// Without `remote.socket_path`, use this Neovim's own socket. If false, tools see only the disk.
    pub auto_detect: bool,
}

impl Default for Remote {
    fn default() -> Self {
        Self {
            socket_path: None,
            auto_detect: true,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DailySummary {
    /// Where reports are saved. Unset: daily/ beside a chat/ folder, else inside the chat folder.
    pub save_dir: Option<String>,
    /// The folders that :VibingDailySummaryAll searches, recursively. Unset: the project, user and
    /// custom chat folders.
    pub search_dirs: Option<Vec<String>>,
}
