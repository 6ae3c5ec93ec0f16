//! A scratch home and project, and turns whose events the test supplies.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use vibing_agent::engine::Host;
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{Document, Redraw, Section, Time};
use vibing_core::digest::Digest;
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_core::message::{Message, Role, ToolResult};
use vibing_protocol::Hello;

use crate::actor::Chats;
use crate::chat::Chat;
use crate::client::{Caller, Client, Outbox};
use crate::journal::{Journal, Record};
use crate::message::{Outgoing, ROWS_FROM_REPLY};
use crate::turn::{Live, Origin};
use crate::{replay, store};

pub const NEW_CHAT: &str =
    "---\nvibing.nvim: true\n---\n\n# Vibing Chat\n\n---\n\n## User <!-- unsent -->\n\n\n";

pub struct Fixture {
    /// The file of the chat that `open` reads. It starts as [`NEW_CHAT`].
    pub path: PathBuf,
    caller: Caller,
    runtime: Runtime,
    _folder: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let path = root.join("project/.vibing/chat/chat.vibing");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, NEW_CHAT).unwrap();
        let client = Arc::new(Client::new(1, Outbox::new(drop), false, Arc::default()));
        client.set_environment([("HOME", root.join("home"))].into_iter().collect());
        client.set_hello(Hello {
            options: json!({}),
            folder: root.join("project"),
            ..Hello::default()
        });
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        let caller = {
            let _runtime = runtime.enter();
            Caller::new(&client, None).unwrap()
        };
        Self {
            path,
            caller,
            runtime,
            _folder: folder,
        }
    }

    pub fn state(&self) -> &Path {
        &self.caller.app.places.state
    }

    /// Reads the chat as a server that has just started would.
    pub fn open(&self) -> Chat {
        self.open_at(&self.path)
    }

    pub fn open_at(&self, path: &Path) -> Chat {
        let mut chat = self.unloaded(path);
        store::load(&mut chat).unwrap();
        chat
    }

    /// A chat that has no file yet.
    pub fn unsaved(&self, text: &[u8]) -> Chat {
        let mut chat = self.unloaded(&self.path);
        chat.text.load(text.into());
        chat.folder.clone_from(&self.caller.app.root);
        chat
    }

    /// The test owns the chat. Its handle leads to a thread that ends at once, so messages are dropped.
    fn unloaded(&self, path: &Path) -> Chat {
        let _runtime = self.runtime.enter();
        let handle = Arc::new(Chats::default()).open(&self.caller, path, Clone::clone);
        handle.tell(|_| {});
        Chat::new(self.caller.clone(), handle, path.into())
    }

    pub fn read(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    /// Changes the file as another program would. Its length must change, because its time may not.
    pub fn replace(&self, old: &str, new: &str) {
        let text = self.read();
        assert!(text.contains(old), "no {old:?} in {text}");
        assert_ne!(old.len(), new.len());
        fs::write(&self.path, text.replacen(old, new, 1)).unwrap();
    }

    /// Adds a whole turn for each message to the file.
    pub fn converse(&self, messages: &[&str]) {
        let mut chat = self.open();
        for message in messages {
            converse(&mut chat, message);
        }
    }
}

/// A turn under way. Its events go through the real host, and so into the journal.
pub struct Turn(pub Arc<Live>);

impl Turn {
    /// Sends `message` from the draft, and does not save. Each message is a second after the last.
    pub fn start(chat: &mut Chat, message: &str) -> Self {
        let records = store::claim(chat).unwrap();
        set_draft(chat, message);
        let mut journal = records.journal.lock();
        let second = journal.exchanges.len();
        let outgoing = Outgoing {
            time: Time::parse(&format!("2025-01-02 03:04:{second:02} +00:00")).unwrap(),
            text: message.into(),
        };
        let document = chat.text.document();
        replay::match_up(chat.text.bytes(), &document.exchanges(), &mut journal);
        let sent = outgoing.record(
            "turn",
            journal.replayed.last_number(),
            chat.file.path.clone(),
        );
        journal.append(Record::Sent(sent.clone()));
        drop(journal);
        let edits = outgoing.stamp(document.draft().unwrap());
        chat.text.edit(edits);
        let row = chat.text.past_rows() - ROWS_FROM_REPLY;
        let live = Live::new(chat, Origin::Draft, records, sent, row);
        live.event(Event::Entry(Entry::said(exact(message))));
        Self(live)
    }

    pub fn stream(&self, text: &str) {
        self.0.event(Event::Text(text.into()));
        self.0.store(&mut self.0.inner.lock(), None);
    }

    /// The model asks for a command, which then starts.
    pub fn call_tool(&self, id: &str, command: &str) {
        let input = json!({ "command": command });
        let block = json!({ "type": "tool_use", "id": id, "name": "Bash", "input": input });
        self.0.event(Event::Entry(Entry::Reply {
            message: Message::new(Role::Assistant, vec![block]),
            bound: Digest::default(),
            tokens: 0,
        }));
        self.0.event(Event::tool_started(
            id.into(),
            "Bash".into(),
            command.into(),
            input,
        ));
        self.0.event(Event::Entry(Entry::Started { id: id.into() }));
    }

    pub fn finish_tool(&self, id: &str, output: &str) {
        let result = ToolResult::ok(output);
        self.0.event(Event::ToolFinished {
            id: id.into(),
            result: result.clone(),
        });
        self.0.event(Event::Entry(Entry::Result {
            id: id.into(),
            result,
        }));
    }

    /// Streams a last block of text, and ends the reply in the journal.
    pub fn end(&self, text: &str) {
        self.stream(text);
        self.0
            .event(Event::Entry(Entry::visible_reply(exact(text))));
        self.0.end_reply(&mut self.0.inner.lock());
    }

    /// Puts the reply so far in the chat's text. Call it at most once.
    pub fn draw(&self, chat: &mut Chat) {
        let text = self.0.inner.lock().reply.transcript.text().into();
        chat.text.draw(&Redraw {
            drop: String::new(),
            text,
        });
    }

    /// Drops all that the server had in memory, and saves nothing.
    pub fn kill(self, chat: Chat) {
        unlock(&chat);
    }
}

/// Runs a turn whose reply is "Re: `message`", and saves it.
pub fn converse(chat: &mut Chat, message: &str) {
    let turn = Turn::start(chat, message);
    turn.end(&format!("Re: {message}"));
    turn.draw(chat);
    store::save_turns(chat).unwrap();
    unlock(chat);
}

/// What the journal has for `text`. It differs from the Markdown, so tests can tell which was sent.
pub fn exact(text: &str) -> String {
    format!("[{text}]")
}

pub fn set_draft(chat: &mut Chat, message: &str) {
    chat.text.set_draft(&Draft::parse(message));
}

pub fn unlock(chat: &Chat) {
    chat.records.as_ref().unwrap().journal.lock().unlock();
}

/// What each section above the draft says.
pub fn spoken(text: impl AsRef<[u8]>) -> Vec<String> {
    Document::parse(text.as_ref())
        .past()
        .iter()
        .map(Section::spoken)
        .collect()
}

pub fn draft(text: impl AsRef<[u8]>) -> String {
    Document::parse(text.as_ref()).draft().unwrap().text()
}

/// The entries that the next send would start with, each as a short text.
pub fn replayed(chat: &mut Chat) -> Vec<String> {
    let records = store::claim(chat).unwrap();
    let journal: &mut Journal = &mut records.journal.lock();
    replay::match_up(
        chat.text.bytes(),
        &chat.text.document().exchanges(),
        journal,
    );
    journal.unlock();
    let entries = journal.replayed.matched.iter().flat_map(|matched| {
        let halves = matched.number.map(|it| journal.exchanges[it].halves());
        let (message, reply) = halves.unwrap_or_default();
        [
            matched.message.entries(message),
            matched.reply.entries(reply),
        ]
        .concat()
    });
    entries.map(|entry| describe(&entry)).collect()
}

pub fn describe(entry: &Entry) -> String {
    match entry {
        Entry::Said { message, .. } | Entry::Reply { message, .. } => {
            match message.call_ids().next() {
                Some(id) => format!("call {id}"),
                None => message.text(),
            }
        }
        Entry::Started { id } => format!("started {id}"),
        Entry::Result { id, .. } => format!("result {id}"),
        other => format!("{other:?}"),
    }
}
