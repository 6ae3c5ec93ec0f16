//! What others write while a command runs, which is therefore not the command's doing.
//!
//! A writer leaves up to three files in the command's folder, named after the time. `.path` names
//! the file, and comes last of those written before the change. `.before` and `.after` hold `+` and
//! the file's content, or `-` if there was no file. Either is missing if it is not known. Neovim
//! does the same for its saves, in `lua/vibing/editor/saves.lua`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::ledger::draft::Node;
use crate::ledger::snapshot::store::LARGEST_COPY;
use crate::private;
use crate::workspace::disk;

/// The folder of each running command, and its work tree.
static RUNNING: Mutex<BTreeMap<PathBuf, PathBuf>> = Mutex::new(BTreeMap::new());

/// While this lives, [`announce`] writes to a command's folder.
pub struct Listener(PathBuf);

impl Listener {
    pub fn start(folder: &Path, root: &Path) -> io::Result<Self> {
        // Neovim looks for this file.
        private::open(&folder.join("root"))?.write_all(root.as_os_str().as_bytes())?;
        RUNNING.lock().insert(folder.into(), root.into());
        Ok(Self(folder.into()))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        RUNNING.lock().remove(&self.0);
    }
}

/// Runs `write`, which changes the file at the canonical `path`, and tells the running commands that
/// the change is not theirs. Blocks.
pub fn announce<T>(path: &Path, write: impl FnOnce() -> T) -> T {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let name = format!("{:016}-{:x}", now.as_micros(), fastrand::u32(..));
    let notes: Vec<_> = (RUNNING.lock().iter())
        .filter(|(_, root)| path.starts_with(root))
        .map(|(folder, _)| folder.join(&name))
        .collect();
    if notes.is_empty() {
        return write();
    }
    let leave = |extension: &str, bytes: Option<Vec<u8>>| {
        for (note, bytes) in notes.iter().zip(bytes.iter().cycle()) {
            // The command may have ended by now.
            let written = private::open(note).and_then(|mut file| file.write_all(bytes));
            (written.and_then(|()| fs::rename(note, note.with_extension(extension)))).ok();
        }
    };
    let side = || match read(path)? {
        Node::File(bytes) => Some([b"+", &bytes[..]].concat()),
        Node::Absent => Some(b"-".into()),
        _ => None,
    };
    leave("before", side());
    leave("path", Some(path.as_os_str().as_bytes().into()));
    let result = write();
    leave("after", side());
    result
}

/// What is at `path` now, unless that is too large or cannot be read.
fn read(path: &Path) -> Option<Node> {
    match fs::symlink_metadata(path) {
        Ok(file) if file.is_symlink() => fs::read_link(path).ok().map(Node::Link),
        Ok(file) if file.len() > LARGEST_COPY => None,
        _ if disk::is_absent(path) => Some(Node::Absent),
        _ => Some(Node::of(disk::read(path).ok()?.as_deref())),
    }
}

/// A file that others have written.
#[derive(Default)]
pub struct Written {
    /// The file before and after each of their writes, where that is known.
    pub writes: Vec<(Option<Node>, Option<Node>)>,
    /// The file after all of them, and after whatever the command did later.
    pub present: Option<Node>,
}

/// Reads the notes in a command's folder, up to the time `until`.
pub fn written(folder: &Path, until: Option<SystemTime>) -> BTreeMap<PathBuf, Written> {
    let list = || {
        let mut files = private::children(folder);
        files.sort();
        files
    };
    let is_in_time = |note: &&PathBuf| {
        let time = note.metadata().and_then(|it| it.modified());
        until.is_none_or(|until| time.is_ok_and(|it| it <= until))
    };
    let side = |file: PathBuf| {
        let bytes = fs::read(file).ok()?;
        Some(Node::of(bytes.strip_prefix(b"+")))
    };
    // A write that begins while the files are read would be taken for the command's.
    for tries_left in (0..5).rev() {
        let (listed, mut files) = (list(), BTreeMap::<PathBuf, Written>::new());
        let notes = listed
            .iter()
            .filter(|it| it.extension() == Some("path".as_ref()));
        for note in notes.filter(is_in_time) {
            let path = OsString::from_vec(fs::read(note).unwrap_or_default());
            let [before, after] = ["before", "after"].map(|it| side(note.with_extension(it)));
            files
                .entry(path.into())
                .or_default()
                .writes
                .push((before, after));
        }
        for (path, file) in &mut files {
            file.present = read(path).filter(|_| tries_left > 0);
        }
        if tries_left == 0 || list() == listed {
            return files;
        }
    }
    unreachable!("the last try returns")
}
