//! Which files git already holds byte for byte, so that they need no copy.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use bstr::ByteSlice;

use super::entry::{Source, Stamp};
use crate::git::{self, GitError, Reader};

/// The attributes that make git change line endings, which also changes a file's size.
const LINE_ENDINGS: &str = "!text !eol !crlf";
/// The attributes that can change a file in any way.
const FILTERS: &str = "!filter !ident !working-tree-encoding";

/// The tracked files, by their path from the top of the work tree.
pub struct Index {
    /// The object that is equal to each file, if there is one.
    files: HashMap<Box<[u8]>, Option<Object>>,
    folders: HashSet<Box<[u8]>>,
    read_at: SystemTime,
}

struct Object {
    name: Box<str>,
    /// Present if the object is equal to the file only when their sizes are.
    size: Option<u64>,
}

impl Index {
    pub fn read(root: &Path, git: &Reader) -> Result<Self, GitError> {
        let read_at = SystemTime::now();
        let written = || {
            std::fs::metadata(git::own_folder(root).join("index"))
                .and_then(|it| it.modified())
                .ok()
        };
        let before = written();
        let strict = ["-c", "core.trustctime=true", "-c", "core.checkStat=default"];
        let compare = ["diff-files", "-z", "--name-only", "--ignore-submodules"];
        let mut index = Self {
            files: HashMap::new(),
            folders: HashSet::new(),
            read_at,
        };
        // Comparing takes git as long as all the rest.
        let (changed, converted) = std::thread::scope(|scope| {
            let changed = scope.spawn(|| git.run(strict.iter().chain(&compare)));
            let converted = git
                .run(["ls-files", "-z", "-v", "--stage"])
                .and_then(|listing| {
                    index
                        .files
                        .reserve(memchr::memchr_iter(0, &listing).count());
                    for line in listing.split_str("\0") {
                        index.add(line);
                    }
                    with_any(git, &format!("{LINE_ENDINGS} {FILTERS}"))
                });
            (changed.join(), converted)
        });
        let changed = changed.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let converted = converted?;
        if written() != before {
            return Err(GitError::Failed(
                "the index changed while it was read".into(),
            ));
        }
        for path in changed.split_str("\0") {
            index.files.insert(path.into(), None);
        }
        if !converted.is_empty() {
            for path in with_any(git, FILTERS)? {
                index.files.insert(path, None);
            }
        }
        let mut settings = git.settings().iter();
        let converts_all = settings.any(|it| it.key == "core.autocrlf" && it.value != "false");
        let mut doubtful: Vec<_> = (index.files.iter_mut())
            .filter(|(path, _)| converts_all || converted.contains(*path))
            .filter_map(|(_, object)| object.as_mut())
            .collect();
        let names: Vec<_> = doubtful.iter().map(|it| it.name.as_bytes()).collect();
        let sizes = git.object_sizes(&names)?;
        for (object, size) in doubtful.iter_mut().zip(sizes) {
            object.size = Some(size.unwrap_or(u64::MAX));
        }
        Ok(index)
    }

    /// A line is `TAG MODE OBJECT STAGE<tab>PATH`. Git compares only the files with the tag `H`.
    fn add(&mut self, line: &[u8]) -> Option<()> {
        let (about, path) = line.split_once_str("\t")?;
        let object = Object {
            name: about.split_str(" ").nth(2)?.to_str().ok()?.into(),
            size: None,
        };
        let is_clean = about.starts_with(b"H 100") && about.ends_with(b" 0");
        self.files.insert(path.into(), is_clean.then_some(object));
        let mut rest = path;
        while let Some((folder, _)) = rest.rsplit_once_str("/")
            && !self.folders.contains(folder)
        {
            self.folders.insert(folder.into());
            rest = folder;
        }
        Some(())
    }

    /// Whether git tracks this file, or something in this folder.
    pub fn tracks(&self, relative: &Path) -> bool {
        let path = OsStr::as_bytes(relative.as_os_str());
        self.files.contains_key(path) || self.folders.contains(path)
    }

    /// The object that holds the content of a file that now has `stamp`.
    pub fn source(&self, relative: &Path, stamp: &Stamp) -> Option<Source> {
        let object = self.files.get(relative.as_os_str().as_bytes())?.as_ref()?;
        let is_equal =
            !stamp.is_fresh(self.read_at) && object.size.is_none_or(|it| it == stamp.size);
        is_equal.then(|| Source::Git(object.name.clone()))
    }
}

/// The tracked files for which at least one of the attributes is specified.
fn with_any(git: &Reader, unspecified: &str) -> Result<HashSet<Box<[u8]>>, GitError> {
    let others = format!(":(top,exclude,attr:{unspecified})");
    let paths = git.run(["ls-files", "-z", ":/", &others])?;
    let paths = paths.split_str("\0").filter(|it| !it.is_empty());
    Ok(paths.map(Box::from).collect())
}
