//! A ledger's log: a file of JSON lines that only grows, and the state that they add up to.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use vibing_core::digest::Digest;

use super::LedgerError;
use super::contents::Contents;
use super::record::{Change, Command, Record, Rejection, Root, Side, State};
use crate::private;

const VERSION: u32 = 2;
pub const FILE: &str = "log.jsonl";

/// The log, replayed. Its paths are absolute, except for those of buffers with no file.
#[derive(Default)]
pub struct Log {
    pub folder: PathBuf,
    /// The work tree that the ledger is used in now.
    root: Option<Root>,
    /// The latest root in the file, and where that is now.
    stored_root: Option<(Root, PathBuf)>,
    /// How much of the file is replayed. Anything beyond is torn, or another server's.
    length: u64,
    version: u32,
    damaged: bool,
    pub contents: Contents,
    /// The changes to each file, oldest first.
    pub by_path: HashMap<PathBuf, Vec<Arc<Change>>>,
    pub changes: Vec<Arc<Change>>,
    pub commands: HashMap<u64, Command>,
    states: HashMap<u64, State>,
    pub rejections: Vec<Rejection>,
    /// The parts of each accept, with the number of rejections that came before it.
    pub accepts: Vec<(usize, Vec<u64>)>,
    pub notes: Vec<String>,
}

impl Log {
    pub fn at(folder: PathBuf) -> Self {
        Self {
            contents: Contents::at(&folder),
            folder,
            ..Self::default()
        }
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    pub fn root(&self) -> Option<&Root> {
        self.root.as_ref()
    }

    pub fn set_root(&mut self, root: Root) {
        if self.root.as_ref() != Some(&root) {
            self.root = Some(root);
            self.forget();
        }
    }

    /// Drops what was replayed, so that the file is read again.
    pub fn forget(&mut self) {
        *self = Self {
            root: self.root.take(),
            ..Self::at(std::mem::take(&mut self.folder))
        };
    }

    /// Takes in what was written since the last look.
    pub fn catch_up(&mut self) {
        if fs::metadata(self.file()).map_or(0, |file| file.len()) == self.length {
            return;
        }
        self.forget();
        let bytes = fs::read(self.file()).unwrap_or_else(|error| {
            self.damaged = error.kind() != ErrorKind::NotFound;
            Vec::new()
        });
        for line in bytes.lines_with_terminator() {
            if !line.ends_with(b"\n") {
                // A crash tears a record, but nothing else starts like one.
                self.damaged |= !matches!(line[0], b'{' | b'"');
                break;
            }
            self.length += line.len() as u64;
            match serde_json::from_slice(line) {
                Ok(record) => self.replay(record),
                Err(_) => self.damaged = true,
            }
        }
    }

    /// Fails unless the whole log is understood. Nothing is reviewed on less.
    pub fn check(&self) -> Result<(), LedgerError> {
        if self.version > VERSION {
            Err(LedgerError::Newer(self.file()))
        } else if self.damaged {
            Err(LedgerError::Damaged(self.file()))
        } else {
            Ok(())
        }
    }

    /// Starts afresh, leaving the old log beside the new.
    pub fn set_aside(&mut self) -> io::Result<()> {
        fs::rename(self.file(), self.file().with_extension("damaged"))?;
        self.forget();
        Ok(())
    }

    fn replay(&mut self, mut record: Record) {
        if let Some((_, root)) = &self.stored_root {
            for path in record.paths() {
                if let Ok(relative) = path.strip_prefix(".") {
                    *path = root.join(relative);
                }
            }
        }
        match record {
            Record::Version(version) => self.version = version,
            Record::Root(stored) => {
                let path = self
                    .root
                    .as_ref()
                    .map_or(stored.path.clone(), |it| stored.find(it));
                self.stored_root = Some((stored, path));
            }
            Record::Stored(stored) => self.contents.insert(stored),
            Record::Command(command) => drop(self.commands.insert(command.id, command)),
            Record::Change(change) => {
                let earlier = self.by_path.entry(change.path.clone()).or_default();
                earlier.push(change.clone());
                self.changes.push(change);
            }
            Record::Settle { parts, state } => self.settle(&parts, state),
            Record::Accept(parts) => {
                self.settle(&parts, State::Accepted);
                self.accepts.push((self.rejections.len(), parts));
            }
            Record::Unaccept => {
                let (_, mut parts) = self.accepts.pop().unwrap_or_default();
                parts.retain(|part| self.state(*part) == State::Accepted);
                self.settle(&parts, State::Pending);
            }
            Record::Rejecting(rejection) => self.rejections.push(rejection),
            Record::Reject(rejection) => {
                self.settle(&rejection.parts, State::Rejected);
                self.rejections.push(rejection);
            }
            Record::Undo(path) => {
                if let Some(at) = self.rejections.iter().rposition(|it| it.path == path) {
                    let parts = self.rejections.remove(at).parts;
                    self.settle(&parts, State::Pending);
                }
            }
            Record::Note(note) => self.notes.push(note),
            Record::Told => self.notes.clear(),
        }
    }

    fn settle(&mut self, parts: &[u64], state: State) {
        self.states.extend(parts.iter().map(|part| (*part, state)));
    }

    pub fn append(&mut self, records: Vec<Record>) -> io::Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let file = self.lock()?;
        self.write(&file, records)
    }

    /// Opens the log for writing, which keeps other writers out until the file is dropped.
    pub fn lock(&mut self) -> io::Result<Locked> {
        private::create_folder(&self.folder)?;
        let file = private::open(&self.file())?;
        file.lock()?;
        self.catch_up();
        Ok(Locked(file))
    }

    pub fn write(&mut self, Locked(file): &Locked, records: Vec<Record>) -> io::Result<()> {
        let version = (self.version < VERSION).then_some(Record::Version(VERSION));
        let stored = self.stored_root.as_ref().map(|(stored, _)| stored);
        let root = self.root.clone().filter(|it| Some(it) != stored);
        let head = version.into_iter().chain(root.map(Record::Root));
        let mut records: Vec<_> = head.chain(records).collect();
        let mut bytes = Vec::new();
        for record in &mut records {
            for path in record.paths() {
                if let Some(Ok(relative)) = self.root.as_ref().map(|it| path.strip_prefix(&it.path))
                {
                    *path = Path::new(".").join(relative);
                }
            }
            serde_json::to_writer(&mut bytes, record)?;
            bytes.push(b'\n');
        }
        file.set_len(self.length)?;
        if let Err(error) = file.write_all_at(&bytes, self.length) {
            return file.set_len(self.length).and(Err(error));
        }
        self.length += bytes.len() as u64;
        for record in records {
            self.replay(record);
        }
        Ok(())
    }

    pub fn state(&self, part: u64) -> State {
        self.states.get(&part).copied().unwrap_or(State::Pending)
    }

    /// The content that a file was last given.
    pub fn latest(&self, path: &Path) -> Option<&Digest> {
        let mut newest_first = self.by_path.get(path)?.iter().rev();
        newest_first.find_map(|change| match &change.after {
            Side::Kept(digest) => Some(digest),
            _ => None,
        })
    }

    /// If the agent's `change` puts a file back as it was before a run of its pending changes, returns
    /// the parts of them all. They leave nothing to review, and must not claim the user's next edit.
    pub fn cancelled_by(&self, change: &Change) -> Option<Vec<u64>> {
        let (mut parts, mut next) = (Vec::from_iter(change.parts()), change);
        let is_exact = change.turn.is_some() && change.after != Side::Lost;
        for earlier in self
            .by_path
            .get(&change.path)
            .filter(|_| is_exact)?
            .iter()
            .rev()
        {
            let is_pending = earlier.turn.is_some()
                && earlier.parts().all(|it| self.state(it) == State::Pending);
            // A commit in between may have accepted the earlier change.
            let is_pending = is_pending && earlier.base == change.base;
            if !is_pending || earlier.after != next.before || earlier.after == Side::Lost {
                break;
            }
            parts.extend(earlier.parts());
            if earlier.before == change.after {
                return Some(parts);
            }
            next = earlier;
        }
        None
    }

    /// Whether the agent put a file's changes in `stash`, and the user has not accepted that.
    pub fn has_stashed(&self, path: &Path, stash: &String) -> bool {
        self.by_path.get(path).into_iter().flatten().any(|change| {
            let command = change.command.and_then(|it| self.commands.get(&it));
            command.is_some_and(|it| it.stashes.contains(stash))
                && !self
                    .accepts
                    .iter()
                    .any(|(_, parts)| parts.contains(&change.first))
        })
    }

    pub fn next_part(&self) -> u64 {
        self.changes.last().map_or(0, |change| change.parts().end)
    }

    /// The agent's parts that have been neither accepted nor rejected, with their changes.
    pub fn pending(&self) -> impl Iterator<Item = (&Change, u64)> {
        let agents = self.changes.iter().filter(|change| change.turn.is_some());
        let parts = agents.flat_map(|change| change.parts().map(move |part| (&**change, part)));
        parts.filter(|(_, part)| self.state(*part) == State::Pending)
    }
}

pub struct Locked(pub File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started shares the file.
        self.0.unlock().ok();
    }
}
