//! Simulated editors and a server change one text in random order. A failure names its seed.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver};

use bstr::ByteSlice;
use fastrand::Rng;
use serde_json::from_value;
use vibing_core::chat::frontmatter::Value;
use vibing_core::chat::{self, LineEdit, Redraw, Time};

use super::{Text, ViewId, count_rows, drafts};
use crate::client::Outbox;
use crate::message::Outgoing;

const START: &str = "---\nvibing.nvim: true\n---\n\n# Vibing Chat\n\n\
    ## User\n\nHello\n\n## Assistant\n\nHi\n\n## User <!-- unsent -->\n\ndraft 0\n";

/// Every line that is put in a draft is unique, so it can be followed from one draft to another.
type Lines = BTreeSet<String>;

/// One buffer. It applies updates only when it is told to, so it can be behind the server.
struct Editor {
    id: ViewId,
    inbox: Receiver<Vec<u8>>,
    text: Vec<u8>,
    revision: u64,
    /// What its draft must hold once it has applied all updates.
    draft: Lines,
    /// The part of that which the server has.
    uploaded: Lines,
}

impl Editor {
    fn receive(&mut self) {
        for line in self.inbox.try_iter() {
            let update: serde_json::Value = serde_json::from_slice(&line).unwrap();
            assert_eq!(update["view"], self.id.number);
            let params = &update["params"];
            if update["event"] == "chat.edit" {
                self.revision += 1;
                for edit in params["edits"].as_array().unwrap() {
                    let edit = LineEdit {
                        first: from_value(edit["first"].clone()).unwrap(),
                        last: from_value(edit["last"].clone()).unwrap(),
                        lines: from_value(edit["lines"].clone()).unwrap(),
                    };
                    assert!(edit.first <= edit.last && edit.last <= count_rows(&self.text));
                    edit.apply(&mut self.text);
                }
            }
            assert_eq!(params["revision"], self.revision);
        }
    }

    /// Its past and its draft.
    fn parts(&self) -> (&[u8], &[u8]) {
        self.text.split_at(drafts::start(&self.text))
    }
}

struct Simulation {
    rng: Rng,
    text: Text,
    editors: Vec<Editor>,
    /// What the draft that no view has must hold.
    spare: Lines,
    /// The reply at the end of the past.
    reply: String,
    counter: u64,
    /// The steps so far, for the message of a failure.
    log: Vec<String>,
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log.join("\n"));
        }
    }
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut text = Text::default();
        text.load(START.into());
        Self {
            rng: Rng::with_seed(seed),
            text,
            editors: Vec::new(),
            spare: ["draft 0".into()].into(),
            reply: "Hi".into(),
            counter: 0,
            log: vec![format!("seed {seed}")],
        }
    }

    fn unique(&mut self, kind: &str) -> String {
        self.counter += 1;
        format!("{kind} {}", self.counter)
    }

    fn past(&self) -> Vec<u8> {
        self.text.for_file().0.into()
    }

    fn step(&mut self) {
        type Step = fn(&mut Simulation, usize);
        const STEPS: [(&str, Step); 14] = [
            ("open", |it, _| it.open()),
            ("stream", |it, _| it.stream()),
            ("stream", |it, _| it.stream()),
            ("edit on the server", |it, _| it.edit_on_server()),
            ("type", Simulation::type_line),
            ("type", Simulation::type_line),
            ("receive", Simulation::check_editor),
            ("upload the draft", Simulation::upload_draft),
            ("commit", Simulation::commit_draft),
            ("edit the past", Simulation::edit_past),
            ("send", Simulation::send),
            ("return a message", Simulation::return_message),
            ("close", Simulation::close),
            ("reconnect", Simulation::reconnect),
        ];
        let count = self.editors.len();
        // The first four need no editor.
        let (name, step) = STEPS[self.rng.usize(..if count == 0 { 4 } else { STEPS.len() })];
        let at = self.rng.usize(..count.max(1));
        self.log.push(format!("{name} (editor {at} of {count})"));
        step(self, at);
        self.check_file();
    }

    /// Opens the file, or an old version of it. The user may have replaced the draft already.
    fn open(&mut self) {
        let (past, draft) = self.text.for_file();
        let mut text = if self.rng.bool() {
            [past, &draft].concat()
        } else {
            START.into()
        };
        if self.rng.bool() {
            let draft = std::mem::take(&mut self.spare);
            return self.attach(text, draft, false);
        }
        let line = self.unique("draft");
        text.truncate(drafts::start(&text));
        text.extend([&drafts::blank(), line.as_bytes(), b"\n"].concat());
        self.attach(text, [line].into(), true);
    }

    fn attach(&mut self, text: Vec<u8>, draft: Lines, owns_draft: bool) {
        self.counter += 1;
        let id = ViewId {
            client: self.rng.u64(..3),
            number: self.counter,
        };
        let (sender, inbox) = mpsc::channel();
        let outbox = Outbox::new(move |line| sender.send(line).unwrap());
        let past = self.past();
        if owns_draft && text[..drafts::start(&text)] == past && self.rng.bool() {
            self.text.attach_as_source(id, outbox, &text);
        } else {
            self.text.attach(id, outbox, &text, owns_draft);
        }
        assert_eq!(self.past().as_bstr(), past.as_bstr());
        let uploaded = draft.clone();
        self.editors.push(Editor {
            id,
            inbox,
            text,
            revision: 0,
            draft,
            uploaded,
        });
        self.check_editor(self.editors.len() - 1);
    }

    /// What the editor had not uploaded goes with it, as when it crashes.
    fn close(&mut self, at: usize) {
        let editor = self.editors.remove(at);
        self.text.detach(editor.id);
        self.spare.extend(editor.uploaded);
    }

    fn reconnect(&mut self, at: usize) {
        self.check_editor(at);
        self.upload_draft(at);
        let editor = self.editors.remove(at);
        self.text.detach(editor.id);
        self.attach(editor.text, editor.draft, true);
    }

    fn type_line(&mut self, at: usize) {
        let (line, gap) = (self.unique("draft"), "\n".repeat(self.rng.usize(1..3)));
        let editor = &mut self.editors[at];
        editor.text.extend(format!("{line}{gap}").bytes());
        editor.draft.insert(line);
    }

    fn upload_draft(&mut self, at: usize) {
        let editor = &mut self.editors[at];
        let draft = editor.parts().1.to_vec();
        let is_complete = editor.draft.iter().eq(&draft_lines(&draft));
        self.text.activate(Some(editor.id));
        assert_eq!(self.text.set_typed(editor.revision, draft), is_complete);
        if is_complete {
            editor.uploaded = editor.draft.clone();
        }
    }

    /// Commits the editor's text, with `edit` made to it. It must be taken unless the editor is behind.
    fn commit(&mut self, at: usize, edit: Option<LineEdit>) {
        let editor = &mut self.editors[at];
        let (mut text, revision) = (editor.text.clone(), editor.revision);
        let first_change = edit
            .as_ref()
            .map_or(count_rows(editor.parts().0), |it| it.first);
        let from = if self.rng.bool() {
            first_change
        } else {
            self.rng.usize(..=first_change)
        };
        if let Some(edit) = edit {
            edit.apply(&mut text);
        }
        editor.receive();
        self.text.activate(Some(editor.id));
        let before = self.text.bytes().to_vec();
        let is_taken = self
            .text
            .commit(revision, from, &text[chat::offset_of_row(&text, from)..]);
        assert_eq!(is_taken, revision == editor.revision);
        let expected = if is_taken { &text } else { &before };
        assert_eq!(self.text.bytes().as_bstr(), expected.as_bstr());
        if is_taken {
            (editor.text, editor.uploaded) = (text, editor.draft.clone());
        }
    }

    fn commit_draft(&mut self, at: usize) {
        self.commit(at, None);
    }

    fn edit_past(&mut self, at: usize) {
        if self.rng.bool() {
            self.check_editor(at);
        }
        let edit = self.past_edit(&self.editors[at].text.clone());
        self.commit(at, Some(edit));
    }

    /// Inserts, replaces or deletes lines in the first message.
    fn past_edit(&mut self, text: &[u8]) -> LineEdit {
        let row_of = |line: &str| text.lines().position(|it| it == line.as_bytes()).unwrap();
        let end = row_of("## Assistant");
        let first = self.rng.usize(row_of("Hello") + 1..=end);
        LineEdit {
            first,
            last: self.rng.usize(first..=end),
            lines: (0..self.rng.usize(..3))
                .map(|_| self.unique("past"))
                .collect(),
        }
    }

    fn send(&mut self, at: usize) {
        self.type_line(at);
        self.check_editor(at);
        self.commit_draft(at);
        let message = outgoing(self.text.typed().unwrap());
        let edits = message.stamp(self.text.document().draft().unwrap());
        self.text.edit(edits);
        self.reply.clear();
        let editor = &mut self.editors[at];
        // An upload that was already on its way must not bring the message back.
        assert!(
            !self
                .text
                .set_typed(editor.revision, editor.parts().1.into())
        );
        (editor.draft, editor.uploaded) = Default::default();
        self.check_editor(at);
        assert!(self.past().contains_str(&message.text));
    }

    /// The server adds to a draft, as it does with queued messages when a turn ends.
    fn return_message(&mut self, at: usize) {
        let line = self.unique("draft");
        let editor = &mut self.editors[at];
        self.text.activate(Some(editor.id));
        self.text.add_to_draft(&line);
        editor.draft.insert(line.clone());
        editor.uploaded.insert(line);
    }

    fn edit_on_server(&mut self) {
        let editor = self.editors.get(self.rng.usize(..=self.editors.len()));
        self.text.activate(editor.map(|it| it.id));
        match self.rng.u8(..3) {
            0 => {
                let title = self.unique("title");
                self.text.set("title", Value::Text(&title)).unwrap();
            }
            1 => {
                let edit = self.past_edit(&self.past());
                self.text.edit([edit]);
            }
            _ => {
                let message = outgoing(self.unique("remote"));
                self.text.edit(message.insert(self.text.past_rows()));
                self.reply.clear();
            }
        }
    }

    fn stream(&mut self) {
        const PIECES: [&str; 5] = ["word", " ", "\n", "\n\n", "日本"];
        let past = self.past();
        let above = past
            .strip_suffix(format!("{}\n\n", self.reply).as_bytes())
            .unwrap();
        let keep = self
            .reply
            .len()
            .saturating_sub(self.rng.usize(..2) * self.rng.usize(..12));
        let redraw = Redraw {
            drop: self.reply.split_off(self.reply.floor_char_boundary(keep)),
            text: (0..self.rng.usize(..4))
                .map(|_| PIECES[self.rng.usize(..PIECES.len())])
                .collect(),
        };
        self.text.draw(&redraw);
        self.reply += &redraw.text;
        let expected = [above, self.reply.as_bytes(), b"\n\n"].concat();
        assert_eq!(self.past().as_bstr(), expected.as_bstr());
    }

    /// Once it has applied its updates, an editor has the server's past, and only its own draft.
    fn check_editor(&mut self, at: usize) {
        self.editors[at].receive();
        let (past, draft) = self.editors[at].parts();
        assert_eq!(past.as_bstr(), self.past().as_bstr());
        assert_eq!(
            draft_lines(draft),
            Vec::from_iter(self.editors[at].draft.clone())
        );
    }

    /// The file has one draft, with every line that the server was given exactly once.
    fn check_file(&self) {
        let (past, draft) = self.text.for_file();
        assert_eq!(self.text.past_rows(), count_rows(past));
        assert_eq!(drafts::start(&[past, &draft].concat()), past.len());
        let uploaded = self.editors.iter().flat_map(|it| &it.uploaded);
        let expected: Lines = uploaded.chain(&self.spare).cloned().collect();
        assert_eq!(draft_lines(&draft), Vec::from_iter(expected));
    }
}

/// The lines of text under a draft's header, sorted.
fn draft_lines(draft: &[u8]) -> Vec<String> {
    let mut lines = draft.to_str().unwrap().lines();
    assert_eq!(lines.next(), Some(chat::DRAFT_HEADER));
    let mut lines: Vec<_> = lines
        .filter(|it| !it.is_empty())
        .map(String::from)
        .collect();
    lines.sort();
    lines
}

fn outgoing(text: String) -> Outgoing {
    Outgoing {
        time: Time::parse("2025-01-02 03:04:05").unwrap(),
        text,
    }
}

#[test]
fn views_share_the_past_and_keep_their_own_drafts() {
    for seed in 0..200 {
        let mut simulation = Simulation::new(seed);
        for _ in 0..60 {
            simulation.step();
        }
        for at in 0..simulation.editors.len() {
            simulation.check_editor(at);
        }
    }
}

#[test]
fn a_redraw_does_not_drop_text_that_the_user_has_changed() {
    let mut text = Text::default();
    text.load(START.into());
    text.draw(&Redraw {
        drop: "Hey".into(),
        text: " there".into(),
    });
    assert_eq!(text.bytes().as_bstr(), START.replace("Hi", "Hi there"));
}
