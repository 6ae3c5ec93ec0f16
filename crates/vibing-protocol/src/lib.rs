//! The messages between the server and its clients. Each is one line of JSON.
//!
//! A client sends [`Call`]s. The server answers each with one [`Reply`], and sends [`Update`]s of its
//! own. The updates that a call causes arrive before its reply.
//!
//! `lua/vibing/protocol.lua` is generated from the types here.

mod request;
mod update;

use std::fmt;

use bstr::BString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vibing_core::digest::Digest;

pub use request::*;
pub use update::*;

/// A client of another version is refused. The number after `+` counts changes to the protocol.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+3");

/// The longest line that either side reads, in bytes.
pub const LONGEST_LINE: usize = 256 << 20;

/// The one id of a chat. Its journal, ledger and grants are stored under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChatId(Digest);

impl ChatId {
    /// `session_id` comes from the chat's frontmatter, and may hold anything.
    pub fn of(session_id: &str) -> Self {
        Self(Digest::of(session_id))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// What people are shown, and type.
    pub fn short(&self) -> &str {
        &self.as_str()[..8]
    }
}

impl fmt::Display for ChatId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A request as it travels. Only `snapshot` and `text` may hold bytes that are not UTF-8.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    /// `AREA.NAME`, or one word for a request to the server itself.
    pub method: String,
    #[serde(default)]
    pub params: Value,
    /// The client's number for the buffer that the request is about.
    pub view: Option<u64>,
    #[serde(skip_serializing)]
    pub snapshot: Option<Snapshot>,
    /// An environment, a draft or a whole chat, as the request says.
    pub text: Option<BString>,
}

impl Call {
    pub fn new(id: u64, request: &Request) -> Self {
        let (mut method, mut params) = (Vec::new(), json!(request));
        for _ in 0..if request.has_area() { 2 } else { 1 } {
            let only = params
                .as_object_mut()
                .and_then(|it| std::mem::take(it).into_iter().next());
            let (name, inner) = only.unwrap_or_default();
            method.push(name);
            params = inner;
        }
        Self {
            id,
            method: method.join("."),
            params,
            ..Self::default()
        }
    }

    /// Takes the request out of `method` and `params`.
    pub fn request(&mut self) -> Result<Request, Error> {
        let names = self.method.rsplit('.');
        let nested = names.fold(self.params.take(), |inner, name| json!({ name: inner }));
        serde_json::from_value(nested).map_err(|error| Error {
            code: ErrorCode::BadRequest,
            message: format!("{}: {error}", self.method),
        })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    pub id: u64,
    #[serde(default)]
    pub result: Value,
    #[serde(flatten)]
    pub error: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: ErrorCode,
    /// One line for the user.
    #[serde(rename = "error")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    /// The request was understood, and could not be carried out.
    Failed,
    BadRequest,
    /// The chat has changed since the revision that the request names. Send it again.
    Stale,
    /// The server does not know the view. Send the request again, with the whole text.
    NotAttached,
    /// Only the user may ask this, and the client was started by one of the agent's commands.
    Forbidden,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl ToString) -> Self {
        let message = message.to_string();
        Self { code, message }
    }

    pub fn failed(message: impl ToString) -> Self {
        Self::new(ErrorCode::Failed, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_survives_the_trip() {
        let cancel = Request::Sessions(SessionsRequest::Cancel {
            chat: "5c1e".into(),
        });
        for (request, method) in [(Request::Stop {}, "stop"), (cancel, "sessions.cancel")] {
            let line = serde_json::to_string(&Call::new(7, &request)).unwrap();
            let mut call: Call = serde_json::from_str(&line).unwrap();
            assert_eq!(call.method, method);
            assert_eq!(json!(call.request().unwrap()), json!(request));
        }
    }

    #[test]
    fn an_unknown_method_is_named_and_text_may_hold_any_bytes() {
        let line = b"{\"id\":1,\"method\":\"chat.nope\",\"params\":{},\"text\":\"caf\xe9\"}";
        let mut call: Call = serde_json::from_slice(line).unwrap();
        assert_eq!(call.text.take().unwrap(), b"caf\xe9"[..]);
        assert!(
            call.request()
                .unwrap_err()
                .message
                .starts_with("chat.nope: ")
        );
    }
}
