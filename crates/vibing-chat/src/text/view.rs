//! Views joining and leaving a text, and the changes that they bring.

use vibing_core::chat::{self, LineEdit};
use vibing_protocol::{Edits, Undo, Update};

use super::{Text, count_rows, drafts};
use crate::client::Outbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ViewId {
    pub client: u64,
    /// The client's own number for it.
    pub number: u64,
}

pub(super) struct View {
    outbox: Outbox,
    number: u64,
    /// How many batches of edits it has been sent.
    revision: u64,
    /// Its draft as of its last snapshot and our edits since. It is empty while the view is active.
    pub draft: Vec<u8>,
    /// A later state of the draft, which is only for the file. Edits do not count from it.
    pub typed: Option<Vec<u8>>,
    /// The revision at which we last edited the draft.
    draft_revision: u64,
}

impl View {
    pub fn tell(&self, update: &Update) {
        self.outbox.send_to(self.number, update);
    }

    pub fn push(&mut self, edits: Edits) {
        self.revision += 1;
        self.tell(&Update::Edit(Edits {
            revision: self.revision,
            ..edits
        }));
    }

    pub fn draft_was_edited(&mut self, old: &[u8], new: &[u8]) {
        self.draft_revision = self.revision;
        if let Some(typed) = &mut self.typed {
            *typed = match new.strip_prefix(old).filter(|_| !old.is_empty()) {
                Some(added) => [typed, added].concat(),
                None => drafts::join([new, typed]),
            };
        }
    }
}

impl Text {
    pub fn views(&self) -> Vec<ViewId> {
        self.views.keys().copied().collect()
    }

    /// The view whose draft stands under the past.
    pub fn active(&self) -> Option<ViewId> {
        self.active
    }

    /// Puts a view's draft under the past, or the spare draft if there is no such view.
    pub fn activate(&mut self, id: Option<ViewId>) {
        let id = id.filter(|id| self.views.contains_key(id));
        if id != self.active {
            *self.slot() = self.bytes.split_off(self.past.0);
            self.active = id;
            let draft = std::mem::take(self.slot());
            self.bytes.extend(draft);
        }
    }

    /// Where the active draft is kept while it is not active.
    fn slot(&mut self) -> &mut Vec<u8> {
        let view = self.active.and_then(|id| self.views.get_mut(&id));
        view.map_or(&mut self.spare, |view| &mut view.draft)
    }

    /// Adds a view, and makes it the active one. Its whole `text` becomes the chat's.
    pub fn attach_as_source(&mut self, id: ViewId, outbox: Outbox, text: &[u8]) {
        self.add_view(id, outbox);
        self.take_snapshot(0, text);
        self.take_from_spare();
    }

    /// Adds a view that has `text`, makes it the active one, and sends it the edits that give it the
    /// chat's past. Unless it `owns_draft`, it gets the spare draft.
    pub fn attach(&mut self, id: ViewId, outbox: Outbox, text: &[u8], owns_draft: bool) {
        self.add_view(id, outbox);
        self.tell_active(&Update::Synced { revision: 0 });
        let own = &text[drafts::start(text)..];
        self.bytes
            .extend(if owns_draft { own } else { &self.spare });
        self.take_from_spare();
        if let Some(view) = self.views.get_mut(&id).filter(|_| self.bytes != text) {
            view.push(Edits {
                undo: Some(if owns_draft { Undo::Join } else { Undo::Never }),
                follow: (!owns_draft).then(|| count_rows(text).saturating_sub(1)),
                ..LineEdit::between(text, &self.bytes).into()
            });
            view.draft_revision = view.revision;
        }
    }

    fn add_view(&mut self, id: ViewId, outbox: Outbox) {
        self.activate(None);
        let view = View {
            outbox,
            number: id.number,
            revision: 0,
            draft: Vec::new(),
            typed: None,
            draft_revision: 0,
        };
        self.views.insert(id, view);
        self.activate(Some(id));
    }

    /// The active view has taken over its draft's text, so no other view must get that too.
    fn take_from_spare(&mut self) {
        let draft = &self.bytes[self.past.0..];
        self.spare = drafts::without(&self.spare, draft);
        if drafts::body(&self.spare).is_empty() && !draft.is_empty() {
            self.spare = drafts::blank();
        }
    }

    /// Keeps `text` for the next view that opens the chat.
    pub fn add_to_spare(&mut self, text: &str) {
        let added = [&drafts::blank()[..], text.as_bytes(), b"\n"].concat();
        self.spare = drafts::join([&self.spare[..], &added]);
    }

    /// Tells every view of the file's `stamp`, and whether the file has the `whole` text.
    pub fn tell_saved(&self, stamp: &Option<String>, whole: bool) {
        let (_, all) = self.for_file();
        for (&id, view) in &self.views {
            let synced = if self.active == Some(id) {
                &self.bytes[self.past.0..]
            } else {
                &view.draft
            };
            let others = drafts::without(&all, view.typed.as_deref().unwrap_or(synced));
            let others = String::from_utf8_lossy(drafts::body(&others));
            view.tell(&Update::Saved {
                stamp: stamp.clone(),
                other_drafts: Some(others.into_owned()).filter(|it| !it.is_empty()),
                whole,
            });
        }
    }

    /// Removes a view. Its draft becomes part of the spare one.
    pub fn detach(&mut self, id: ViewId) {
        self.activate(None);
        if let Some(View { draft, typed, .. }) = self.views.remove(&id) {
            let spare = self.bytes.split_off(self.past.0);
            self.bytes
                .extend(drafts::join([&typed.unwrap_or(draft)[..], &spare]));
        }
    }

    /// Takes the active view's lines from the row `from` on. Returns false, and takes nothing, unless
    /// the view had seen all our edits.
    pub fn commit(&mut self, revision: u64, from: usize, text: &[u8]) -> bool {
        let view = self.active.and_then(|id| self.views.get(&id));
        let is_current = view.is_some_and(|view| view.revision == revision);
        if is_current {
            let old = (from < self.past.1).then(|| self.bytes[..self.past.0].to_vec());
            self.take_snapshot(from, text);
            self.needs_save |= old.is_some_and(|old| old != self.bytes[..self.past.0]);
        }
        is_current
    }

    fn take_snapshot(&mut self, from: usize, text: &[u8]) {
        self.change_past(|bytes| {
            bytes.truncate(chat::offset_of_row(bytes, from));
            bytes.extend_from_slice(text);
        });
        let has_draft = self.bytes.len() > self.past.0;
        if has_draft && self.spare.is_empty() {
            self.spare = drafts::blank();
        }
        if let Some(view) = self.active.and_then(|id| self.views.get_mut(&id)) {
            view.typed = None;
            view.tell(&Update::Synced {
                revision: view.revision,
            });
        }
    }

    /// Takes the active view's draft for the file. Returns false if we have edited that draft since
    /// `revision`: it may hold a message that has been sent.
    pub fn set_typed(&mut self, revision: u64, draft: Vec<u8>) -> bool {
        let view = self.active.and_then(|id| self.views.get_mut(&id));
        let view = view.filter(|view| view.draft_revision <= revision);
        // If the user has deleted the draft's header, the view takes the last message for its draft.
        let draft = Some(draft).filter(|it| drafts::start(it) == 0);
        view.map(|view| view.typed = draft.or(view.typed.take()))
            .is_some()
    }
}
