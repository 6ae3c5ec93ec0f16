//! Options for windows, keys and looks.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Window {
    /// Where a chat opens.
    pub position: Position,
    /// The width of a split or float: a ratio of the editor, or columns if above 1.
    #[schemars(range(min = 0.05))]
    pub width: f64,
    /// The border of floats, as |nvim_open_win()| takes it.
    pub border: Border,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            position: Position::Current,
            width: 0.4,
            border: Border::Name("rounded".into()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a border's name, or a list of its characters")]
pub enum Border {
    Name(String),
    Characters(Vec<Value>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Position {
    Current,
    Right,
    Left,
    Top,
    Bottom,
    Float,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Preview {
    /// Open the preview by itself after an inline action.
    pub enabled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Review {
    /// Mark pending hunks in their files, and map keys there. See |vibing-hunks|.
    pub in_buffer: bool,
    /// While you are in a chat, show beside it each place that the agent reads or changes.
    pub follow: bool,
}

impl Default for Review {
    fn default() -> Self {
        Self {
            in_buffer: true,
            follow: false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Query {
    /// The side on which the answer to a question opens.
    pub position: Side,
    /// The size of that split: a ratio of the editor, or columns or lines if above 1.
    #[schemars(range(min = 0.05))]
    pub size: f64,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            position: Side::Right,
            size: 0.4,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Right,
    Left,
    Top,
    Bottom,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Keymaps {
    /// Send the draft.
    pub send: String,
    /// Stop the turn.
    pub cancel: String,
    /// Attach a file.
    pub add_context: String,
    /// Show the diff of the file under the cursor.
    pub open_diff: String,
    /// Open the file under the cursor.
    pub open_file: String,
}

impl Default for Keymaps {
    fn default() -> Self {
        Self {
            send: "<CR>".into(),
            cancel: "<C-c>".into(),
            add_context: "<C-a>".into(),
            open_diff: "gd".into(),
            open_file: "gf".into(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Ui {
    /// Wrap long lines at words ("on"), do not wrap ("off"), or leave 'wrap' alone ("nvim").
    pub wrap: Wrap,
    /// How much of a tool's result the chat shows: nothing, a summary, or all.
    pub tool_result_display: ResultDisplay,
    pub gradient: Gradient,
    /// How the terminal tells you of a chat that ends or waits out of sight: by its own notification
    /// if it is known to have one and else by the bell ("auto"), by the bell, or not at all.
    pub alert: Alert,
    /// What starts a tool's line, by tool name: a string, or { default, patterns }. See
    /// |vibing-markers|.
    pub tool_markers: BTreeMap<String, Marker>,
}

impl Default for Ui {
    fn default() -> Self {
        let markers = [("Task", "▶"), ("TaskComplete", "✓"), ("default", "⏺")];
        Self {
            wrap: Wrap::On,
            tool_result_display: ResultDisplay::Compact,
            gradient: Gradient::default(),
            alert: Alert::Auto,
            tool_markers: markers
                .map(|(tool, marker)| (tool.into(), Marker::Fixed(marker.into())))
                .into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Wrap {
    On,
    Off,
    Nvim,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Alert {
    Auto,
    Bell,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResultDisplay {
    None,
    Compact,
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gradient {
    /// Pulse the window bar and line numbers while a turn runs.
    pub enabled: bool,
    /// The colours that it moves between.
    #[schemars(
        length(min = 2),
        inner(regex(
            pattern = "^#[0-9a-fA-F][0-9a-fA-F][0-9a-fA-F][0-9a-fA-F][0-9a-fA-F][0-9a-fA-F]$"
        ))
    )]
    pub colors: Vec<String>,
    /// Milliseconds between its steps.
    #[schemars(range(min = 10))]
    pub interval: u32,
}

impl Default for Gradient {
    fn default() -> Self {
        Self {
            enabled: true,
            colors: vec!["#cc3300".into(), "#fffe00".into()],
            interval: 100,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a string, or { default, patterns }")]
pub enum Marker {
    Fixed(String),
    ByPattern {
        default: Option<String>,
        patterns: Option<MarkerPatterns>,
    },
}

/// Regular expressions with their markers.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum MarkerPatterns {
    /// The first that matches wins.
    Ordered(Vec<Vec<String>>),
    /// The longest that matches wins.
    Table(BTreeMap<String, String>),
}
