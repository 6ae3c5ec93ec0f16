//! Deleted chats. Each is a folder in the state folder, with its text and a note of where it was.
//! Its journal and grants stay until it expires, so a restored chat goes on as it was.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use vibing_agent::{engine, places, unversioned};
use vibing_tools::gate::Grants;
use vibing_tools::ledger::announce;

use crate::journal::Journal;
use crate::{App, Error, Result, copies};

pub const KEPT_DAYS: i64 = 30;
const VERSION: u32 = 1;
const TEXT: &str = "chat.vibing";
const ORIGIN: &str = "origin.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Origin {
    version: u32,
    pub path: PathBuf,
    root: PathBuf,
    pub conversation: Option<String>,
    pub deleted_at: Timestamp,
}

impl Origin {
    fn beside(text: &Path) -> Option<Self> {
        let origin: Self =
            serde_json::from_slice(&fs::read(text.with_file_name(ORIGIN)).ok()?).ok()?;
        (origin.version <= VERSION).then_some(origin)
    }
}

/// Removes the file at `path`, once `text` is safe.
pub fn put(
    state: &Path,
    path: &Path,
    text: &[u8],
    root: &Path,
    conversation: Option<String>,
) -> Result<()> {
    expire(state);
    let folder = state.join("trash").join(engine::new_id());
    let origin = Origin {
        version: VERSION,
        path: path.into(),
        root: root.into(),
        conversation,
        deleted_at: Timestamp::now(),
    };
    let origin = serde_json::to_vec(&origin).map_err(Error::refused)?;
    places::replace_file(&folder.join(TEXT), text)
        .and_then(|()| places::replace_file(&folder.join(ORIGIN), &origin))
        .and_then(|()| match announce(path, || fs::remove_file(path)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        })
        .inspect_err(|_| drop(fs::remove_dir_all(&folder)))
        .map_err(Error::file("delete", path))
}

/// The file that holds each deleted chat, and where that was.
pub fn list(state: &Path) -> Vec<(PathBuf, Origin)> {
    let folders = fs::read_dir(state.join("trash")).into_iter().flatten();
    let texts = folders.flatten().map(|it| it.path().join(TEXT));
    texts
        .filter_map(|text| Origin::beside(&text).map(|origin| (text, origin)))
        .collect()
}

/// Puts back the chat that [`list`] gave as `text`, and says where. It overwrites nothing.
pub fn restore(app: &App, text: &Path) -> Result<PathBuf> {
    let state = &app.places.state;
    let found = list(state).into_iter().find(|(it, _)| it == text);
    let (_, origin) =
        found.ok_or_else(|| Error::refused("This chat is no longer in the trash."))?;
    let path = copies::free_path(&origin.path, "".as_ref());
    unversioned::prepare_for_chat(&path, app, &origin.root)
        .and_then(|()| fs::read(text))
        .and_then(|bytes| places::replace_file(&path, &bytes))
        .and_then(|()| fs::remove_dir_all(text.with_file_name("")))
        .map_err(Error::file("restore", &path))?;
    Ok(path)
}

/// Removes what has been in the trash for [`KEPT_DAYS`]. A journal that has grown since belongs to
/// a copy that is still in use, and stays.
pub fn expire(state: &Path) {
    let limit = Timestamp::now() - SignedDuration::from_hours(24 * KEPT_DAYS);
    for (text, origin) in list(state)
        .into_iter()
        .filter(|(_, it)| it.deleted_at < limit)
    {
        if let Some(id) = &origin.conversation
            && Journal::at(state, id).remove_if_idle_since(origin.deleted_at)
            && let Err(error) = Grants::new(state, &origin.root).forget(id)
        {
            tracing::warn!(%error, "the grants of a deleted chat were not removed");
        }
        if let Err(error) = fs::remove_dir_all(text.with_file_name("")) {
            tracing::warn!(?text, %error, "a deleted chat was not removed");
        }
    }
}
