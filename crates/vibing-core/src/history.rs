//! The messages that a request carries, kept acceptable to the API by construction.
//!
//! A history is a fold over [`Entry`] values, the same ones live and from the journal, so a chat
//! that is continued after a restart sends the very bytes that it would have sent anyway.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::message::{self, Block, Message, Role, ToolResult, ToolSpec};

const INTERRUPTED: &str = "This call was interrupted. It may have had some or all of its effect, and it will not be run again.";
const NOT_RUN: &str = "This call was not run: the turn was stopped first.";

/// What the model has been told of things that change, such as the date or the mode, by topic.
pub type Told = BTreeMap<String, Digest>;

/// What comes before the messages. Thinking is signed over it and the cache depends on it, so a
/// chat keeps the one that it began with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// The topics that `system` covers.
    pub told: Told,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    /// From the user, or from us on their side.
    Said {
        message: Message,
        #[serde(default, skip_serializing_if = "Told::is_empty")]
        told: Told,
    },
    /// From the model. Its thinking is valid only after the history that `bound` identifies.
    Reply {
        message: Message,
        bound: Digest,
        /// The tokens of that history and this reply.
        #[serde(default)]
        tokens: u64,
    },
    /// A tool call has begun, and must never begin again.
    Started {
        id: String,
    },
    Result {
        id: String,
        result: ToolResult,
    },
    /// A change to all that came before, which holds as long as that is what `at` identifies.
    Rewrite {
        at: Digest,
        rewrite: Rewrite,
    },
    /// An engine's own name for the conversation that `at` identifies, by which it can resume it.
    Session {
        at: Digest,
        id: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewrite {
    Summary(Message),
    WithoutThinking,
    /// Drops the images and documents of the newest message that has any.
    WithoutMedia,
}

impl Entry {
    pub fn said(text: impl Into<String>) -> Self {
        Self::Said {
            message: Message::user(text),
            told: Told::new(),
        }
    }

    /// A reply of which only the visible text is known.
    pub fn visible_reply(text: impl Into<String>) -> Self {
        Self::Reply {
            message: Message::new(Role::Assistant, vec![message::text(text)]),
            bound: Digest::default(),
            tokens: 0,
        }
    }
}

#[derive(Clone, Debug)]
struct OpenCall {
    id: String,
    started: bool,
    result: Option<ToolResult>,
}

#[derive(Clone, Debug)]
pub struct History {
    prefix: std::sync::Arc<Prefix>,
    seed: Digest,
    messages: Vec<Message>,
    /// For each message, the digest of the prefix and of all messages up to it, as they are sent.
    chain: Vec<Digest>,
    /// The digest of all messages that were ever added, whatever has rewritten them since.
    source: Digest,
    open_calls: Vec<OpenCall>,
    told: Told,
    tokens: u64,
    /// Whether the newest reply answered exactly what now comes before it.
    reply_is_bound: bool,
    /// An engine's session, after the [`Self::end`] that it had reached.
    session: Option<(Digest, String)>,
}

impl History {
    pub fn new(prefix: std::sync::Arc<Prefix>) -> Self {
        let sent =
            serde_json::to_vec(&(&prefix.system, &prefix.tools)).expect("JSON values serialise");
        Self {
            seed: Digest::of(sent),
            told: prefix.told.clone(),
            prefix,
            messages: Vec::new(),
            chain: Vec::new(),
            source: Digest::default(),
            open_calls: Vec::new(),
            tokens: 0,
            reply_is_bound: false,
            session: None,
        }
    }

    pub fn prefix(&self) -> &Prefix {
        &self.prefix
    }

    /// Roles alternate, and every call is answered, once the last entry is `Said` or the last
    /// outstanding `Result`.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn told(&self) -> &Told {
        &self.told
    }

    /// How much of the model's window was filled when it last counted. Zero if that is unknown.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// The newest engine session and the messages since, unless what it saw has been changed.
    pub fn session(&self) -> Option<(&str, &[Message])> {
        let (end, id) = self.session.as_ref()?;
        Some((id, self.since(end)?))
    }

    /// Identifies the prefix and the messages, as they are sent.
    pub fn end(&self) -> &Digest {
        self.chain.last().unwrap_or(&self.seed)
    }

    /// The messages after an earlier [`Self::end`]. `None` if the history no longer begins so.
    pub fn since(&self, end: &Digest) -> Option<&[Message]> {
        let at = self.chain.iter().rposition(|it| it == end)?;
        Some(&self.messages[at + 1..])
    }

    /// Identifies all that has been added so far.
    pub fn source(&self) -> &Digest {
        &self.source
    }

    /// The entry for what the model answered to [`Self::messages`].
    pub fn reply(&self, blocks: Vec<Block>, tokens: u64) -> Entry {
        Entry::Reply {
            message: Message::new(Role::Assistant, blocks),
            bound: self.end().clone(),
            tokens,
        }
    }

    pub fn rewrite(&self, rewrite: Rewrite) -> Entry {
        Entry::Rewrite {
            at: self.source.clone(),
            rewrite,
        }
    }

    pub fn has_media(&self) -> bool {
        self.messages
            .iter()
            .any(|it| it.blocks().iter().any(holds_media))
    }

    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Said { message, told } => {
                self.answer_open_calls();
                self.told.extend(told.clone());
                self.add(message);
            }
            Entry::Reply {
                message,
                bound,
                tokens,
            } => self.add_reply(message, bound, *tokens),
            Entry::Started { id } => {
                self.open_calls
                    .iter_mut()
                    .filter(|it| it.id == *id)
                    .for_each(|it| it.started = true);
            }
            Entry::Result { id, result } => {
                if let Some(call) = self.open_calls.iter_mut().find(|it| it.id == *id) {
                    call.result = Some(result.clone());
                }
                if self.open_calls.iter().all(|it| it.result.is_some()) {
                    self.answer_open_calls();
                }
            }
            Entry::Rewrite { at, rewrite } => {
                self.answer_open_calls();
                if *at == self.source {
                    self.apply_rewrite(rewrite);
                }
            }
            Entry::Session { at, id } => {
                if *at == self.source && self.reply_is_bound {
                    self.session = Some((self.end().clone(), id.clone()));
                }
            }
        }
    }

    /// Ends the calls that a cancel or a crash left open.
    pub fn answer_open_calls(&mut self) {
        let calls = std::mem::take(&mut self.open_calls).into_iter();
        let results = calls.map(|call| {
            let missing = || ToolResult::error(if call.started { INTERRUPTED } else { NOT_RUN });
            call.result.unwrap_or_else(missing).into_block(&call.id)
        });
        self.add(&Message::new(Role::User, results.collect()));
    }

    fn add_reply(&mut self, message: &Message, bound: &Digest, tokens: u64) {
        self.answer_open_calls();
        if self.messages.is_empty() {
            self.push(Message::user(
                "(The start of this conversation was removed.)",
            ));
        }
        self.source = self.source.then(message.digest());
        let valid = bound == self.end();
        self.reply_is_bound = valid;
        if valid {
            self.tokens = tokens;
        }
        self.push(if valid {
            message.clone()
        } else {
            without_thinking(message)
        });
        for id in message.call_ids() {
            self.open_calls.push(OpenCall {
                id: id.into(),
                started: false,
                result: None,
            });
        }
    }

    fn add(&mut self, message: &Message) {
        if !message.is_empty() {
            self.source = self.source.then(message.digest());
            self.push(message.clone());
        }
    }

    fn push(&mut self, mut message: Message) {
        if message.is_empty() {
            return;
        }
        if let Some(last) = self.messages.pop_if(|last| last.role() == message.role()) {
            self.chain.pop();
            message = Message::new(last.role(), [last.blocks(), message.blocks()].concat());
        }
        self.chain.push(self.end().then(message.digest()));
        self.messages.push(message);
    }

    fn apply_rewrite(&mut self, rewrite: &Rewrite) {
        let mut messages = std::mem::take(&mut self.messages);
        let stale_from = match rewrite {
            Rewrite::Summary(summary) => {
                (self.told, self.tokens) = (self.prefix.told.clone(), 0);
                messages = vec![summary.clone()];
                0
            }
            Rewrite::WithoutThinking => 0,
            Rewrite::WithoutMedia => {
                let newest = messages
                    .iter()
                    .rposition(|it| it.blocks().iter().any(holds_media));
                newest
                    .inspect(|&at| messages[at] = without_media(&messages[at]))
                    .unwrap_or(messages.len())
            }
        };
        self.chain.clear();
        for (at, message) in messages.into_iter().enumerate() {
            self.push(if at < stale_from {
                message
            } else {
                without_thinking(&message)
            });
        }
    }
}

fn without_thinking(message: &Message) -> Message {
    const THINKING: [&str; 2] = ["thinking", "redacted_thinking"];
    if !THINKING.iter().any(|kind| message.has(kind)) {
        return message.clone();
    }
    let mut blocks = message.blocks();
    blocks.retain(|block| !THINKING.contains(&message::kind(block)));
    Message::new(message.role(), blocks)
}

fn is_media(block: &Block) -> bool {
    matches!(message::kind(block), "image" | "document")
}

fn holds_media(block: &Block) -> bool {
    is_media(block)
        || block["content"]
            .as_array()
            .is_some_and(|it| it.iter().any(is_media))
}

fn without_media(message: &Message) -> Message {
    fn strip(block: &mut Block) {
        if is_media(block) {
            *block = message::text("(An image or document was here. The API refused it.)");
        } else if let Some(inner) = block.get_mut("content").and_then(Block::as_array_mut) {
            inner.iter_mut().for_each(strip);
        }
    }
    let mut blocks = message.blocks();
    blocks.iter_mut().for_each(strip);
    Message::new(message.role(), blocks)
}
