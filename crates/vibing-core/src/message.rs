//! The conversation, in the shape of the Messages API. Other providers translate from it.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::digest::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

/// A content block. It stays raw JSON, because the API wants its own blocks back unchanged.
pub type Block = Value;

/// One message. It is immutable and cheap to clone, and is held as the JSON that requests carry,
/// with the few facts that each request needs to know of it.
#[derive(Clone, Debug)]
pub struct Message(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    role: Role,
    json: Box<RawValue>,
    digest: Digest,
    kinds: Box<[Box<str>]>,
    call_ids: Box<[Box<str>]>,
    /// A dialect, and the message in it.
    translation: OnceLock<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct Fields {
    role: Role,
    content: Vec<Block>,
}

impl Message {
    pub fn new(role: Role, content: Vec<Block>) -> Self {
        let kinds = content.iter().map(|block| kind(block).into()).collect();
        let calls = content.iter().filter(|block| kind(block) == "tool_use");
        let ids = calls.filter_map(|call| Some(call["id"].as_str()?.into()));
        let call_ids = ids.collect();
        let json = to_raw_value(&Fields { role, content }).expect("JSON values serialise");
        Self(Arc::new(Inner {
            role,
            digest: Digest::of(json.get()),
            json,
            kinds,
            call_ids,
            translation: OnceLock::new(),
        }))
    }

    pub fn user(content: impl Into<String>) -> Self {
        Self::new(Role::User, vec![text(content)])
    }

    pub fn role(&self) -> Role {
        self.0.role
    }

    pub fn is_empty(&self) -> bool {
        self.0.kinds.is_empty()
    }

    /// Whether it has a block of this [`kind`].
    pub fn has(&self, kind: &str) -> bool {
        self.0.kinds.iter().any(|it| **it == *kind)
    }

    pub fn call_ids(&self) -> impl Iterator<Item = &str> {
        self.0.call_ids.iter().map(|id| &**id)
    }

    /// Parsed anew at each call. There are none if they nest deeper than JSON can be read, which
    /// no reply that was taken in does.
    pub fn blocks(&self) -> Vec<Block> {
        serde_json::from_str(self.json()).map_or(Vec::new(), |it: Fields| it.content)
    }

    /// `{"role":…,"content":[…]}`, ready to be spliced into a request.
    pub fn json(&self) -> &str {
        self.0.json.get()
    }

    /// What `translate` makes of it. That is kept for the first `dialect`, as every step sends it.
    pub fn translated(&self, dialect: &str, translate: impl Fn() -> String) -> Cow<'_, str> {
        let first = || (dialect.into(), translate());
        match self.0.translation.get_or_init(first) {
            (kept, translation) if kept == dialect => translation.into(),
            _ => translate().into(),
        }
    }

    pub fn digest(&self) -> &Digest {
        &self.0.digest
    }

    pub fn text(&self) -> String {
        text_of(&self.blocks())
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Fields::deserialize(deserializer).map(|it| Self::new(it.role, it.content))
    }
}

/// The `type` of a block.
pub fn kind(block: &Block) -> &str {
    block["type"].as_str().unwrap_or_default()
}

pub fn text(text: impl Into<String>) -> Block {
    let mut block = json!({ "type": "text" });
    block["text"] = Value::String(text.into());
    block
}

/// The text blocks among `blocks`, joined.
pub fn text_of(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter(|block| kind(block) == "text");
    texts.filter_map(|block| block["text"].as_str()).collect()
}

/// A tool as the model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub input_schema: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
}

impl ToolCall {
    pub fn from_block(block: &Block) -> Option<Self> {
        (kind(block) == "tool_use").then(|| Self::deserialize(block).ok())?
    }
}

/// What a tool call gave: text, image and document blocks. Never blank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub content: Vec<Block>,
    pub is_error: bool,
    /// Only matters while the call is being handled, so it is not stored.
    #[serde(skip)]
    pub secrecy: Secrecy,
    /// Whether it is the output of a command that ran outside the sandbox. Only the user is told.
    #[serde(skip)]
    pub ran_unconfined: bool,
    #[serde(skip)]
    pub display: Display,
}

/// What the user is shown of a result. The model never gets it, and it is not stored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Display {
    /// Stands for the content in a chat. If it has several lines, the first sums them up.
    pub summary: Option<String>,
    /// The file and the line that the call was about.
    pub place: Option<(PathBuf, usize)>,
    /// Whether the model has caused an error that is still there, if that was checked.
    pub has_errors: Option<bool>,
    /// The errors that a check found after this call's change, which the content lists too.
    pub new_errors: Vec<String>,
}

/// As `1 line` or `2 lines`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 {
        ""
    } else if noun.ends_with("ch") {
        "es"
    } else {
        "s"
    };
    format!("{count} {noun}{ending}")
}

/// What is done about the secrets in a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Secrecy {
    /// Keys and tokens are masked before the model sees it.
    #[default]
    Masked,
    /// It is sent as it is: the user wrote it, or it was checked and holds no secret.
    Verbatim,
    /// The user has let the model see a secret. It is sent as it is, and never saved in the chat.
    Secret,
}

impl ToolResult {
    pub fn ok(content: impl Into<String>) -> Self {
        let content: String = content.into();
        let blank = content.trim().is_empty();
        Self::blocks(vec![text(if blank {
            "(no output)".into()
        } else {
            content
        })])
    }

    pub fn blocks(content: Vec<Block>) -> Self {
        Self {
            content,
            is_error: false,
            secrecy: Secrecy::default(),
            ran_unconfined: false,
            display: Display::default(),
        }
    }

    pub fn with(self, secrecy: Secrecy) -> Self {
        Self { secrecy, ..self }
    }

    pub fn with_summary(mut self, summary: impl Into<String>) -> Self {
        self.display.summary = Some(summary.into());
        self
    }

    pub fn at(mut self, path: impl Into<PathBuf>, line: usize) -> Self {
        self.display.place = Some((path.into(), line));
        self
    }

    /// Adds remarks of ours, each in brackets on a line of its own.
    pub fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        (self.content).extend(notes.into_iter().map(|note| text(format!("\n[{note}]"))));
        self
    }

    pub fn error(content: impl Into<String>) -> Self {
        Self {
            is_error: true,
            ..Self::ok(content)
        }
    }

    pub fn text(&self) -> String {
        text_of(&self.content)
    }

    /// The block that answers the call `id`.
    pub fn into_block(self, id: &str) -> Block {
        let mut block = json!({ "type": "tool_result", "tool_use_id": id });
        block["content"] = Value::Array(self.content);
        if self.is_error {
            block["is_error"] = Value::Bool(true);
        }
        block
    }
}
