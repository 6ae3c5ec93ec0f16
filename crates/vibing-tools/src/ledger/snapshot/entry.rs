//! What a snapshot knows about one file.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};

/// Seconds and nanoseconds since 1970.
pub type Time = (i64, u32);

/// A file whose stamp is the same has not changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub changed: Time,
    pub modified: Time,
    pub inode: u64,
    pub size: u64,
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub fn of(file: &Stat) -> Self {
        Self {
            changed: (file.st_ctime as i64, file.st_ctime_nsec as u32),
            modified: (file.st_mtime as i64, file.st_mtime_nsec as u32),
            inode: file.st_ino as u64,
            size: file.st_size as u64,
        }
    }

    /// Whether the file could change again without the stamp showing it, as file times are coarse.
    pub fn is_fresh(&self, now: SystemTime) -> bool {
        let grain = Duration::from_millis(if self.changed.1 == 0 { 2000 } else { 20 });
        self.changed > time(now - grain)
    }
}

pub fn time(time: SystemTime) -> Time {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    let since = since.unwrap_or_default();
    (since.as_secs() as i64, since.subsec_nanos())
}

/// Where a file's content can be found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// The name of a git object.
    Git(Box<str>),
    Copy {
        offset: u64,
        length: u64,
    },
    /// The file is a symbolic link with this target.
    Link(Box<[u8]>),
    Missing(NoCopy),
}

/// Why there is no copy of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NoCopy {
    #[error("no copy was kept, as it is over 32 MB")]
    TooLarge,
    #[error("no copy was kept, as the files that git does not have exceed the space for copies")]
    NoRoom,
    #[error("no copy was kept, as it could not be read")]
    Unreadable,
    #[error("no copy was kept, as the state folder could not be written")]
    NotStored,
    #[error("no copy was kept, as it is a folder that git does not track")]
    IgnoredFolder,
    #[error("no copy was kept, as it is outside the project or in an ignored folder")]
    Outside,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub stamp: Stamp,
    /// The stamp cannot be trusted, so the file must be read again.
    pub is_fresh: bool,
    pub permissions: u32,
    pub source: Source,
}

impl Entry {
    /// Stands for a folder that the snapshot does not look into.
    pub fn of_ignored_folder(folder: &Stat) -> Self {
        Self {
            stamp: Stamp {
                inode: Stamp::of(folder).inode,
                ..Stamp::default()
            },
            is_fresh: false,
            permissions: 0,
            source: Source::Missing(NoCopy::IgnoredFolder),
        }
    }

    pub fn is_ignored_folder(&self) -> bool {
        self.source == Source::Missing(NoCopy::IgnoredFolder)
    }
}

#[allow(clippy::unnecessary_cast, reason = "the type differs between systems")]
pub fn permissions(file: &Stat) -> u32 {
    file.st_mode as u32 & 0o7777
}

/// Whether other users are kept out of a folder with these permissions.
pub fn is_private(permissions: u32) -> bool {
    permissions & 0o005 == 0
}

pub fn kind(file: &Stat) -> FileType {
    FileType::from_raw_mode(file.st_mode)
}

/// A file that may have changed.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// The outermost folder above it that is new as well.
    pub new_folder: Option<PathBuf>,
    /// The folders above it that have gone too and that others could not read, with their permissions.
    pub private_folders: Vec<(PathBuf, u32)>,
}
