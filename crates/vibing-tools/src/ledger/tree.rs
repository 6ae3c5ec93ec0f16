//! A snapshot of a project's files, cheap enough to take before and after every command.
//!
//! A file is read only when its stamp has changed since the last snapshot. The first one starts
//! from git's index, if there is one. Ignored files are left out, unless git tracks them.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{RawMode, Stat};
use vibing_core::environment::Environment;

use super::git::{self, Object, Repository};
use crate::workspace::disk;

/// For the copies of one project. Past it, files are only watched.
const ALL_COPIES: u64 = 512 << 20;

/// What tells that a file is unchanged, cut to the 32 bits that git keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub changed: (u32, u32),
    pub modified: (u32, u32),
    pub inode: u32,
    pub size: u32,
}

impl Stamp {
    pub fn of(file: &Stat) -> Self {
        Self {
            changed: (file.st_ctime as u32, file.st_ctime_nsec as u32),
            modified: (file.st_mtime as u32, file.st_mtime_nsec as u32),
            inode: file.st_ino as u32,
            size: file.st_size as u32,
        }
    }

    /// Whether the file could change again without the stamp showing it, as file times are coarse.
    pub fn is_fresh(&self, now: SystemTime) -> bool {
        let (seconds, nanos) = self.changed;
        let grain = Duration::from_millis(if nanos == 0 { 2000 } else { 20 });
        SystemTime::UNIX_EPOCH + Duration::new(seconds.into(), nanos) + grain > now
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Git(Object),
    Copy { offset: u64, length: usize },
    Lost,
}

pub struct Entry {
    pub stamp: Stamp,
    /// The stamp cannot be trusted, so the file must be read again.
    pub fresh: bool,
    pub mode: RawMode,
    pub source: Source,
}

/// Ignore rules, the weakest first.
pub type Rules = Vec<Arc<Gitignore>>;

#[derive(Default)]
pub struct Folder {
    /// While it has this stamp and is under these rules, it need not be listed again.
    pub listed: Option<(Stamp, Rules)>,
    pub files: HashMap<OsString, Entry>,
    /// Those to visit, and whether each is ignored but for what git tracks in it.
    pub folders: Vec<(PathBuf, bool)>,
    pub ignored: HashSet<OsString>,
    /// Its `.gitignore`, which is slow to compile.
    pub rules: Option<(Stamp, Arc<Gitignore>)>,
}

/// A file with no name that holds copies, and so goes when the process does.
pub struct Copies {
    file: LazyLock<Option<File>>,
    length: AtomicU64,
}

impl Copies {
    pub fn add(&self, path: &Path) -> Option<Source> {
        if self.length.load(Relaxed) > ALL_COPIES {
            return None;
        }
        let bytes = disk::read(path).ok()??;
        let length = bytes.len();
        let offset = self.length.fetch_add(length as u64, Relaxed);
        self.file.as_ref()?.write_all_at(&bytes, offset).ok()?;
        Some(Source::Copy { offset, length })
    }

    pub fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.as_ref()?.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }
}

/// What all the snapshots of one project share.
pub struct Project {
    pub root: PathBuf,
    pub repository: Option<Repository>,
    /// The rules from outside the root.
    pub rules: Rules,
    pub copies: Copies,
}

pub struct Tree {
    pub project: Arc<Project>,
    /// An unchanged folder is shared with the snapshot before.
    pub folders: HashMap<OsString, Arc<Folder>>,
}

/// A path, with its entries before and after.
pub type Difference<'a> = (PathBuf, Option<&'a Entry>, Option<&'a Entry>);

impl Tree {
    /// What is known before any file is looked at.
    pub fn seed(root: &Path, environment: &Environment) -> Self {
        let repository = git::repository(root, environment);
        Self {
            folders: repository.as_ref().map(tracked).unwrap_or_default(),
            project: Arc::new(Project {
                root: root.into(),
                rules: repository
                    .iter()
                    .flat_map(|git| outer_rules(git, root))
                    .collect(),
                repository,
                copies: Copies {
                    file: LazyLock::new(|| tempfile::tempfile().ok()),
                    length: AtomicU64::new(0),
                },
            }),
        }
    }

    pub fn folder(&self, path: impl AsRef<OsStr>) -> Option<&Arc<Folder>> {
        self.folders.get(path.as_ref())
    }

    /// Whether so much of the room for copies is taken by old ones that it is time to start again.
    pub fn is_worn(&self) -> bool {
        let files = self
            .folders
            .values()
            .flat_map(|folder| folder.files.values());
        let lengths = files.map(|entry| match entry.source {
            Source::Copy { length, .. } => length as u64,
            _ => 0,
        });
        let used = self.project.copies.length.load(Relaxed);
        used > ALL_COPIES / 2 && lengths.sum::<u64>() < used / 4 * 3
    }

    /// The files that may differ in a `later` snapshot, in order of path.
    pub fn compare<'a>(&'a self, later: &'a Self) -> Vec<Difference<'a>> {
        let mut differences = Vec::new();
        for (folder, name, after, before) in later.files_beside(self) {
            if before.is_none_or(|b| b.stamp != after.stamp || b.source != after.source) {
                differences.push((folder.join(name), before, Some(after)));
            }
        }
        for (folder, name, before, after) in self.files_beside(later) {
            // A folder that cannot be listed has not lost its files.
            if after.is_none() && disk::is_absent(&folder.join(name)) {
                differences.push((folder.join(name), Some(before), None));
            }
        }
        differences.sort_by(|a, b| a.0.cmp(&b.0));
        differences
    }

    /// The files of the folders that are not shared with `other`, each with its entry there.
    fn files_beside<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Path, &'a OsString, &'a Entry, Option<&'a Entry>)> {
        let pairs = self
            .folders
            .iter()
            .map(|(path, own)| (path, own, other.folder(path)));
        let pairs =
            pairs.filter(|(_, own, other)| !other.is_some_and(|other| Arc::ptr_eq(own, other)));
        pairs.flat_map(|(path, own, other)| {
            let beside = move |name| other?.files.get(name);
            let files = own.files.iter();
            files.map(move |(name, entry)| (Path::new(path), name, entry, beside(name)))
        })
    }
}

fn tracked(repository: &Repository) -> HashMap<OsString, Arc<Folder>> {
    let written =
        rustix::fs::stat(&repository.index).map_or((0, 0), |index| Stamp::of(&index).modified);
    let filtered = repository.filtered();
    let mut runs: Vec<(Vec<u8>, Vec<_>)> = Vec::new();
    repository.tracked(|path, object, stamp| {
        let (folder, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        let entry = Entry {
            stamp,
            // As git itself does, distrust what is no older than the index.
            fresh: stamp.modified >= written || filtered.contains(path),
            mode: 0,
            source: Source::Git(object),
        };
        let file = (OsStr::from_bytes(name).to_owned(), entry);
        match runs.last_mut() {
            Some((last, files)) if last == folder => files.push(file),
            _ => runs.push((folder.into(), vec![file])),
        }
    });
    let mut folders = HashMap::<OsString, Folder>::new();
    for (folder, files) in runs {
        let mut path = repository.top.clone();
        path.extend(Path::new(OsStr::from_bytes(&folder)));
        for parent in path.ancestors().skip(1) {
            if folders.contains_key(parent.as_os_str()) {
                break;
            }
            folders.insert(parent.into(), Folder::default());
        }
        folders.entry(path.into()).or_default().files.extend(files);
    }
    folders
        .into_iter()
        .map(|(path, folder)| (path, Arc::new(folder)))
        .collect()
}

fn outer_rules(repository: &Repository, root: &Path) -> Rules {
    let (global, _) = GitignoreBuilder::new(&repository.top).build_global();
    let mut rules = vec![
        Arc::new(global),
        rules_in(&repository.top, &repository.exclude),
    ];
    let above = root.ancestors().skip(1);
    for folder in above.take_while(|folder| folder.starts_with(&repository.top)) {
        rules.insert(2, rules_in(folder, &folder.join(".gitignore")));
    }
    rules
}

pub fn rules_in(folder: &Path, file: &Path) -> Arc<Gitignore> {
    let mut builder = GitignoreBuilder::new(folder);
    // Like git, pass over a missing file and a bad pattern.
    builder.add(file);
    Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
}
