//! The records of a ledger's log. `:help vibing-ledger-format` describes them.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vibing_core::digest::Digest;
use vibing_core::merge::Hunk;

use super::contents::Stored;
use super::snapshot::entry::{Stamp, Time, kind, time};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Version(u32),
    /// The paths that start with `./` in later records count from here.
    Root(Root),
    Stored(Stored),
    Command(Command),
    /// Written before the change is made.
    Change(Arc<Change>),
    Settle {
        parts: Vec<u64>,
        state: State,
    },
    /// The user accepted these parts.
    Accept(Vec<u64>),
    /// The latest `Accept` was undone.
    Unaccept,
    /// Written before the file is changed. A `Settle` or an `Undo` follows.
    Rejecting(Rejection),
    /// Version 1 wrote this afterwards, in place of `Rejecting` and `Settle`.
    Reject(Rejection),
    /// The latest rejection in this file was undone.
    Undo(#[serde(with = "any_path")] PathBuf),
    /// Something that the model has yet to be told.
    Note(String),
    Told,
}

impl Record {
    pub fn paths(&mut self) -> Vec<&mut PathBuf> {
        match self {
            Self::Change(change) => {
                let change = Arc::make_mut(change);
                let origin = match &mut change.before {
                    Side::MovedFrom(path) => Some(path),
                    _ => None,
                };
                let others = change
                    .folder
                    .iter_mut()
                    .chain(&mut change.origin)
                    .map(|it| &mut it.0)
                    .chain(origin);
                let private = change.private_folders.iter_mut().map(|it| &mut it.0.0);
                others.chain(private).chain([&mut change.path]).collect()
            }
            Self::Rejecting(it) | Self::Reject(it) => vec![&mut it.path],
            Self::Undo(path) => vec![path],
            _ => Vec::new(),
        }
    }
}

/// The top of a work tree. Its other fields tell whether it has been renamed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    inode: u64,
    /// A new folder often gets the inode of a deleted one.
    #[serde(default)]
    created: Option<Time>,
}

impl Root {
    pub fn at(path: &Path) -> Self {
        let folder = path.metadata().ok();
        Self {
            path: path.into(),
            inode: folder.as_ref().map_or(0, MetadataExt::ino),
            created: folder.and_then(|it| it.created().ok()).map(time),
        }
    }

    pub fn is_same_folder(&self, other: &Self) -> bool {
        (self.inode, self.created) == (other.inode, other.created)
    }

    /// Where this work tree is now, for someone who works in `current`. A chat can have worked in
    /// several. One that has gone is taken to be the current one.
    pub fn find(&self, current: &Self) -> PathBuf {
        if Self::at(&self.path) == *self {
            return self.path.clone();
        }
        let mut linked = crate::git::linked_work_trees(&current.path).into_iter();
        let moved = linked.find(|it| Self::at(it).is_same_folder(self));
        moved.unwrap_or(current.path.clone())
    }
}

/// A shell command, an Ex command or Lua code that changed something.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub id: u64,
    /// The start of its text.
    pub line: String,
    /// HEAD before and after, if it made commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commits: Option<(String, String)>,
    /// The stashes that it made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stashes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// The number of its first part. The others follow.
    pub first: u64,
    /// `None` for what a reject or its undoing wrote.
    pub turn: Option<String>,
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub before: Side,
    pub after: Side,
    pub hunks: Vec<Hunk>,
    /// For a change to an unsaved buffer, what was on disk at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsaved_over: Option<Digest>,
    /// The permissions of a file that was deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
    /// The outermost folder that was made for a new file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<AnyPath>,
    /// The id of the command during which it happened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<u64>,
    /// The commit that was checked out. It is empty before the first commit and outside git.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// When it was recorded, in seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
    /// Why a side is `Lost`, or else why taking the change back could destroy something.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caution: Option<String>,
    /// The file that was moved to this path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<AnyPath>,
    /// The stash or commit that its new lines came from. Without that, they are the only copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied_from: Option<String>,
    /// A commit of the agent's that it left, and that has the old content. The change counts only
    /// once that commit has been dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_in: Option<String>,
    /// The folders that went with a deleted file and that others could not read, with their
    /// permissions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub private_folders: Vec<(AnyPath, u32)>,
}

impl Change {
    pub fn parts(&self) -> Range<u64> {
        self.first..self.first + self.hunks.len().max(1) as u64
    }

    pub fn is_deletion(&self) -> bool {
        self.after == Side::Absent
    }

    pub fn is_creation(&self) -> bool {
        self.before == Side::Absent
    }
}

/// What was at a path on one side of a change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    #[default]
    Absent,
    Kept(Digest),
    /// There was something, of which no copy could be made.
    Lost,
    Link(#[serde(with = "any_path")] PathBuf),
    /// Both sides of a change to the permissions alone.
    Mode(u32),
    /// The old side of a file or folder that has no copy, and was only moved here.
    MovedFrom(#[serde(with = "any_path")] PathBuf),
    /// The new side of such a file. A change to it would change one of these.
    Moved {
        size: u64,
        modified: (i64, u32),
    },
}

impl Side {
    /// The new side of what was only moved. What is in a folder may change.
    pub fn moved(stamp: &Stamp, is_folder: bool) -> Self {
        let Stamp { size, modified, .. } = if is_folder { Stamp::default() } else { *stamp };
        Self::Moved { size, modified }
    }

    /// As [`Self::moved`], for what is at `path` now.
    pub fn moved_at(path: &Path) -> Option<Self> {
        let file = rustix::fs::lstat(path).ok()?;
        Some(Self::moved(&Stamp::of(&file), kind(&file).is_dir()))
    }
}

/// What became of a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// As it is to begin with.
    Pending,
    Accepted,
    Rejected,
    /// A later change of the agent's put the file back. Only a rewind still takes it back.
    Cancelled,
    /// Its write failed.
    Void,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rejection {
    /// Shared by the files of one reject, which are undone together.
    pub round: u64,
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub parts: Vec<u64>,
    /// The parts that rejecting them wrote.
    pub by: Range<u64>,
    /// A rewind passes no judgement on the changes, so the agent may make them again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rewind: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnyPath(#[serde(with = "any_path")] pub PathBuf);

/// Stores a path as a string, or as a list of bytes if it is not UTF-8.
pub mod any_path {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        bstr::BString::deserialize(deserializer).map(|it| OsString::from_vec(it.into()).into())
    }
}
