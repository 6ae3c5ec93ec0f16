//! Which journal, ledger and grants are a chat's own.
//!
//! They go by the `session_id` in its frontmatter, which a copy of the file has too. So the state
//! folder notes which file owns each id, and a copy gets a new id when it is first used.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::Mutex;
use vibing_agent::engine::{self, Conversation};
use vibing_agent::places;
use vibing_core::chat::frontmatter::{Frontmatter, Value};
use vibing_protocol::ChatId;
use vibing_tools::workspace::resolve;

use crate::Result;
use crate::chat::Chat;
use crate::journal::Journal;

/// How much of a file is read to find its frontmatter.
const HEAD_BYTES: u64 = 16 << 10;

/// What is stored for a chat beside its file.
#[derive(Clone)]
pub struct Records {
    pub conversation: Conversation,
    pub journal: Arc<Mutex<Journal>>,
}

fn declared_id(frontmatter: Frontmatter) -> Option<ChatId> {
    let session = frontmatter.session_id.filter(|it| !it.trim().is_empty());
    session.as_deref().map(ChatId::of)
}

/// The id in the frontmatter of the file at `path`, which may be a copy.
pub fn id_in_file(path: &Path) -> Option<ChatId> {
    let mut head = Vec::new();
    File::open(path)
        .ok()?
        .take(HEAD_BYTES)
        .read_to_end(&mut head)
        .ok()?;
    declared_id(Frontmatter::parse(&head.replace("\r\n", "\n")).ok()?)
}

fn owner_file(state: &Path, id: &str) -> PathBuf {
    state.join("owners").join(id)
}

/// The file that a chat was last used from.
pub fn owner(state: &Path, id: &str) -> Option<PathBuf> {
    match fs::read(owner_file(state, id)) {
        Ok(path) => Some(std::ffi::OsStr::from_bytes(&path).into()),
        // Version 0.2.0 kept no such note.
        Err(_) => Journal::at(state, id).last_path(),
    }
}

/// Whether another file owns `id`, and still has it. A chat that was only moved keeps its id.
pub fn is_copy(state: &Path, id: &ChatId, path: &Path) -> bool {
    let other = owner(state, id.as_str()).filter(|owner| resolve(owner) != resolve(path));
    other.is_some_and(|other| id_in_file(&other).as_ref() == Some(id))
}

/// Where the chat at `path` was last used from, if it has been moved from there.
pub fn former_path(state: &Path, path: &Path) -> Option<PathBuf> {
    owner(state, id_in_file(path)?.as_str()).filter(|it| !it.exists())
}

/// The file of the chat whose id starts with `prefix`, for each such chat that has been used.
pub fn files_by_id(state: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(state.join("owners"))
        .into_iter()
        .flatten()
        .flatten();
    let ids = entries.filter_map(|it| it.file_name().into_string().ok());
    let has_id = |id: String| {
        owner(state, &id).filter(|it| id_in_file(it).is_some_and(|it| it.as_str() == id))
    };
    ids.filter(|it| it.starts_with(prefix))
        .filter_map(has_id)
        .collect()
}

/// Notes that the file at `path` owns `id`. If that fails, the journal still says so.
pub fn set_owner(state: &Path, id: &ChatId, path: &Path) {
    let (file, path) = (owner_file(state, id.as_str()), resolve(path));
    let bytes = path.as_os_str().as_bytes();
    if fs::read(&file).ok().as_deref() != Some(bytes) {
        let written = places::open_log(&file).and_then(|_| fs::write(&file, bytes));
        if let Err(error) = written {
            tracing::warn!(%error, "cannot note which file a chat is in");
        }
    }
}

/// The chat's id, unless it has none yet or is a copy.
pub fn own_id(chat: &Chat) -> Result<Option<ChatId>> {
    let known = chat.records.as_ref().map(|it| it.conversation.id.as_str());
    let is_own = |id: &ChatId| {
        known == Some(id.as_str()) || !is_copy(&chat.caller.app.places.state, id, &chat.file.path)
    };
    Ok(declared_id(chat.text.frontmatter()?).filter(is_own))
}

/// The chat's records, if it has an id of its own. They do not change while a job runs.
pub fn known(chat: &mut Chat) -> Result<Option<Records>> {
    if chat.job.is_none() {
        chat.records = own_id(chat)?.map(|id| records_of(chat, &id));
    }
    Ok(chat.records.clone())
}

/// The chat's records. A chat that has no id of its own is given one, and a copy takes the journal
/// along, so that its history stays exact.
pub fn ensure(chat: &mut Chat) -> Result<Records> {
    let state = chat.caller.app.places.state.clone();
    let original = declared_id(chat.text.frontmatter()?);
    if let Some(records) = known(chat)? {
        if let Some(id) = original.filter(|id| id.as_str() == records.conversation.id) {
            set_owner(&state, &id, &chat.file.path);
        }
        return Ok(records);
    }
    let session = engine::new_id();
    let id = ChatId::of(&session);
    if let Some(original) = original {
        Journal::at(&state, original.as_str()).copy_to(&id)?;
    }
    chat.text.set("session_id", Value::Text(&session))?;
    set_owner(&state, &id, &chat.file.path);
    let records = records_of(chat, &id);
    Ok(chat.records.insert(records).clone())
}

fn records_of(chat: &Chat, id: &ChatId) -> Records {
    let app = &chat.caller.app;
    let known = chat
        .records
        .clone()
        .filter(|it| it.conversation.id == id.as_str());
    known.unwrap_or_else(|| Records {
        conversation: Conversation::new(app, id.to_string()),
        journal: Arc::new(Mutex::new(Journal::at(&app.places.state, id.as_str()))),
    })
}
