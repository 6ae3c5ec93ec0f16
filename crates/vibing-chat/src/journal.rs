//! The journal: what the Markdown does not hold, appended as a turn runs. One JSON record a line.
//!
//! Its file lock is the chat's: whoever holds it may run a turn and save, and the system releases it
//! when they die.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vibing_agent::places;
use vibing_core::digest::Digest;
use vibing_core::history::{Entry, History, Prefix};
use vibing_core::usage::Usage;
use vibing_protocol::ChatId;
use vibing_tools::reads::ReadEntries;

use crate::{Error, Result};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Version(u32),
    Prefix(Arc<Prefix>),
    /// A message was sent. The records that follow belong to it.
    Sent(Sent),
    /// The reply's text is cut to `keep` bytes, and `text` is added.
    Shown {
        keep: usize,
        text: String,
    },
    Entry(Entry),
    Calling(Calling),
    /// The user sent this during the turn. It waits until it is `Sent` or `Returned`.
    Queued(String),
    /// The queued messages went back to the draft.
    Returned,
    Reads(ReadEntries),
    Usage(Usage),
    /// The reply is complete, and says what has this digest.
    Ended(Digest),
    /// Nothing came of the message, and it went back to the draft.
    Withdrawn,
    /// The chat's file has all that is above.
    Filed,
}

impl Record {
    fn is_part_of_exchange(&self) -> bool {
        use Record::{Calling, Ended, Entry, Sent, Shown, Withdrawn};
        matches!(
            self,
            Sent(_) | Shown { .. } | Entry(_) | Calling(_) | Ended(_) | Withdrawn
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    /// What the ledger files changes under. A message that steers a turn shares its id.
    pub turn: String,
    /// The number of the exchange that stood above it in the chat.
    pub after: Option<usize>,
    /// The chat's file, to tell it from copies.
    pub path: PathBuf,
    pub time: String,
    /// As it was typed. A folded journal has it only until the chat's file does.
    pub text: String,
    /// Of what the section says.
    pub digest: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calling {
    pub id: String,
    pub name: String,
    pub summary: String,
}

/// The exact form of a message and of its reply.
#[derive(Debug)]
pub struct Exchange {
    pub sent: Sent,
    pub entries: Vec<Entry>,
    pub reply: Option<Digest>,
    /// Whether the entries are not to be replayed.
    pub void: bool,
    /// Kept until the file has it.
    pub unsaved: Option<Unsaved>,
}

#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    pub shown: String,
    /// How much of `shown` the entries account for.
    pub recorded: usize,
    pub calling: Vec<Calling>,
    pub withdrawn: bool,
}

impl Exchange {
    /// The entries of the message, and those of the reply.
    pub fn halves(&self) -> (&[Entry], &[Entry]) {
        let reply = self
            .entries
            .iter()
            .position(|it| matches!(it, Entry::Reply { .. }));
        self.entries.split_at(reply.unwrap_or(self.entries.len()))
    }

    fn fold(&mut self, record: Record) {
        let unsaved = self.unsaved.get_or_insert_default();
        match record {
            Record::Shown { keep, text } => {
                unsaved
                    .shown
                    .truncate(unsaved.shown.floor_char_boundary(keep));
                unsaved.shown += &text;
            }
            Record::Entry(entry) => {
                if let Entry::Result { id, .. } = &entry {
                    unsaved.calling.retain(|it| it.id != *id);
                }
                unsaved.recorded = unsaved.shown.len();
                self.entries.push(entry);
            }
            Record::Calling(calling) => unsaved.calling.push(calling),
            Record::Ended(digest) => self.reply = Some(digest),
            Record::Withdrawn => (self.void, unsaved.withdrawn) = (true, true),
            _ => {}
        }
    }
}

/// How far the last replay came. The journal drops what a new record would make untrue.
#[derive(Debug, Default)]
pub struct Replayed {
    /// Of the lines that were matched, if any were.
    pub text: Option<Digest>,
    pub matched: Vec<Matched>,
    /// The history of the first so many of those.
    pub folded: Option<(usize, History)>,
}

/// An exchange of the Markdown, with the number of the record that it came from.
#[derive(Debug)]
pub struct Matched {
    pub number: Option<usize>,
    pub message: Half,
    pub reply: Half,
}

/// What a section is sent as.
#[derive(Debug)]
pub enum Half {
    Exact,
    Visible(Option<Entry>),
}

impl Replayed {
    pub fn last_number(&self) -> Option<usize> {
        self.matched.iter().rev().find_map(|it| it.number)
    }
}

impl Half {
    pub fn entries<'a>(&'a self, exact: &'a [Entry]) -> &'a [Entry] {
        match self {
            Self::Exact => exact,
            Self::Visible(entry) => entry.as_slice(),
        }
    }
}

/// The records, folded.
#[derive(Debug, Default)]
pub struct Journal {
    path: PathBuf,
    locked: Option<File>,
    read_to: u64,
    pub prefix: Option<Arc<Prefix>>,
    pub exchanges: Vec<Exchange>,
    /// Rewrites and sessions, which belong to a state of the history and not to a section.
    pub marks: HashMap<Digest, Vec<Entry>>,
    pub replayed: Replayed,
    pub queued: Vec<String>,
    pub reads: ReadEntries,
    pub usage: Usage,
    /// What the user should hear of: damage, or a failed write.
    pub notice: Option<String>,
    /// Whether to read the file again would give something else, or repeat a notice.
    differs: bool,
    /// Whether a record of the last exchange could not be written. The file then gets no more of
    /// that exchange, since one with a gap and an end would be replayed as if it were exact.
    has_gap: bool,
}

impl Journal {
    /// Touches nothing yet.
    pub fn at(state: &Path, conversation: &str) -> Self {
        Self {
            path: state.join(format!("journal/{conversation}.jsonl")),
            ..Self::default()
        }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Copies the journal for another chat, if there is one.
    pub fn copy_to(&self, other: &ChatId) -> Result<()> {
        let copy = self.path.with_file_name(format!("{other}.jsonl"));
        let copied = self.exists().then(|| std::fs::copy(&self.path, copy));
        copied
            .transpose()
            .map(drop)
            .map_err(Error::file("copy", &self.path))
    }

    /// The file that the last message was sent from. It needs no lock.
    pub fn last_path(&self) -> Option<PathBuf> {
        let records = std::fs::read(&self.path).ok()?;
        let mut sent = records
            .rsplit(|it| *it == b'\n')
            .filter(|it| it.starts_with(b"{\"sent\""));
        match serde_json::from_slice(sent.next()?) {
            Ok(Record::Sent(sent)) => Some(sent.path),
            _ => None,
        }
    }

    /// Whether it is gone.
    pub fn remove_if_idle_since(self, time: jiff::Timestamp) -> bool {
        let written = self.path.metadata().and_then(|it| it.modified());
        !self.exists()
            || written.is_ok_and(|it| jiff::Timestamp::try_from(it).is_ok_and(|it| it <= time))
                && std::fs::remove_file(self.path).is_ok()
    }

    /// Takes the chat's lock, and reads what others have added. False if another holds it.
    pub fn lock(&mut self) -> Result<bool> {
        if self.locked.is_some() {
            return Ok(true);
        }
        let path = self.path.clone();
        let file = places::open_log(&path).map_err(Error::file("open", &path))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(false),
            locked => locked
                .map_err(io::Error::from)
                .map_err(Error::file("lock", &path))?,
        }
        self.catch_up(&file).map_err(Error::file("read", &path))?;
        self.locked = Some(file);
        Ok(true)
    }

    pub fn unlock(&mut self) {
        // Closing is not enough while a child that is being started shares the file.
        self.locked.take().map(|file| file.unlock());
    }

    /// Frees all but `usage` until the next lock, which reads it again.
    pub fn release(&mut self) {
        if self.locked.is_none() && !self.differs {
            self.usage = self.reset().usage;
        }
    }

    /// Returns the previous value.
    fn reset(&mut self) -> Self {
        let old = std::mem::take(self);
        self.path.clone_from(&old.path);
        old
    }

    fn catch_up(&mut self, file: &File) -> io::Result<()> {
        if self.read_to == 0 && !self.differs || file.metadata()?.len() < self.read_to {
            self.reset();
        }
        let mut reader = BufReader::with_capacity(1 << 16, file);
        reader.seek(SeekFrom::Start(self.read_to))?;
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line)? > 0 {
            if !line.ends_with(b"\n") {
                self.notice =
                    Some("The journal's last record was half-written, and is dropped.".into());
                return file.set_len(self.read_to);
            }
            // Another server may have written of any state of the chat.
            self.replayed = Replayed::default();
            match serde_json::from_slice(&line) {
                Ok(Record::Version(version)) if version > VERSION => {
                    return Err(io::Error::other("a newer vibing.nvim wrote it"));
                }
                Ok(record) => self.fold(record),
                Err(error) => {
                    self.differs = true;
                    self.notice = Some(format!(
                        "A damaged record of the journal is passed over ({error})."
                    ));
                    if let Some(exchange) = self.exchanges.last_mut() {
                        exchange.void = true;
                    }
                }
            }
            self.read_to += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    /// A failure does not stop the turn, whose text still reaches the buffer; it leaves a notice.
    pub fn append(&mut self, record: Record) {
        self.has_gap &= !matches!(record, Record::Sent(_));
        let is_skipped = self.has_gap && record.is_part_of_exchange();
        if !is_skipped && let Err(error) = self.write(&record) {
            self.has_gap |= record.is_part_of_exchange();
            self.differs = true;
            self.notice = Some(Error::file("write", &self.path)(error).to_string());
        }
        self.fold(record);
    }

    fn write(&mut self, record: &Record) -> io::Result<()> {
        let file = self
            .locked
            .as_mut()
            .ok_or_else(|| io::Error::other("it is not locked"))?;
        let mut lines = Vec::new();
        let version = (self.read_to == 0).then_some(Record::Version(VERSION));
        for record in version.iter().chain([record]) {
            serde_json::to_writer(&mut lines, record)?;
            lines.push(b'\n');
        }
        file.write_all(&lines)
            .or_else(|error| file.set_len(self.read_to).and(Err(error)))?;
        self.read_to += lines.len() as u64;
        Ok(())
    }

    /// Stops trying to restore what the file lacks, while the chat's text has it.
    pub fn forget_unsaved(&mut self) {
        self.differs = true;
        self.fold(Record::Filed);
    }

    fn fold(&mut self, record: Record) {
        match record {
            Record::Version(_) => {}
            Record::Prefix(prefix) => (self.prefix, self.replayed.folded) = (Some(prefix), None),
            Record::Sent(sent) => {
                // Those before it could not be sent, and wait to be returned.
                if let Some(at) = self.queued.iter().position(|it| *it == sent.text) {
                    self.queued.remove(at);
                }
                let unsaved = Some(Unsaved::default());
                self.exchanges.push(Exchange {
                    sent,
                    entries: Vec::new(),
                    reply: None,
                    void: false,
                    unsaved,
                });
            }
            Record::Entry(
                ref mark @ (Entry::Rewrite { ref at, .. } | Entry::Session { ref at, .. }),
            ) => {
                // A session is named only after a new reply, but `/compact` adds nothing first.
                if matches!(mark, Entry::Rewrite { .. }) {
                    self.replayed.folded = None;
                }
                self.marks.entry(at.clone()).or_default().push(mark.clone());
            }
            Record::Queued(text) => self.queued.push(text),
            Record::Returned => self.queued.clear(),
            Record::Reads(reads) => self.reads.extend(reads),
            Record::Usage(usage) => self.usage += usage,
            Record::Filed => {
                let unsaved = self
                    .exchanges
                    .iter_mut()
                    .rev()
                    .take_while(|it| it.unsaved.is_some());
                unsaved.for_each(|it| (it.unsaved, it.sent.text) = (None, String::new()));
            }
            record => {
                if let Some(exchange) = self.exchanges.last_mut() {
                    exchange.fold(record);
                }
            }
        }
    }
}
