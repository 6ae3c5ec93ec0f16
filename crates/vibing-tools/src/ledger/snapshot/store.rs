//! A snapshot on disk, from which a command can be undone after the server was killed.
//!
//! `copies` holds the content of files, end to end. `entries` lists every change to the snapshot.
//! Both only grow, so an earlier state of the snapshot is a length of `entries`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::BStr;

use super::entry::{Difference, Entry, NoCopy, Source};
use crate::private::{self, LockedFolder};
use crate::workspace::disk;

pub const LARGEST_COPY: u64 = 32 << 20;
/// Files above this size share [`ROOM_FOR_LARGE`], so that data cannot crowd out source files.
const LARGE: u64 = 1 << 20;
const ROOM_FOR_LARGE: u64 = 512 << 20;
const ROOM_FOR_SMALL: u64 = 1 << 30;
/// How much space the copies of files that have changed since may take.
const MOST_WASTE: u64 = 128 << 20;

const COPIES: &str = "copies";
const ENTRIES: &str = "entries";

pub struct Store {
    folder: LockedFolder,
    pub copies: Arc<File>,
    copies_length: u64,
    /// The size of the small and of the large copies that are still current.
    in_use: [u64; 2],
    entries: File,
    entries_length: u64,
    unwritten: Vec<u8>,
    is_synced: bool,
    /// Why the last copy could not be written.
    pub failure: Option<io::Error>,
}

impl Store {
    pub fn create(state: &Path) -> io::Result<Self> {
        let folder = LockedFolder::create(&state.join("snapshots"))?;
        Ok(Self {
            copies: Arc::new(private::open(&folder.path.join(COPIES))?),
            entries: private::open(&folder.path.join(ENTRIES))?,
            folder,
            copies_length: 0,
            in_use: [0; 2],
            entries_length: 0,
            unwritten: Vec::new(),
            is_synced: true,
            failure: None,
        })
    }

    pub fn folder(&self) -> &Path {
        &self.folder.path
    }

    pub fn copy(&mut self, path: &Path, size: u64) -> Result<Source, NoCopy> {
        let room = [ROOM_FOR_SMALL, ROOM_FOR_LARGE][usize::from(size > LARGE)];
        if size > LARGEST_COPY {
            return Err(NoCopy::TooLarge);
        } else if *self.used(size) + size > room {
            return Err(NoCopy::NoRoom);
        } else if self.failure.is_some() {
            return Err(NoCopy::NotStored);
        }
        let bytes = disk::read(path).ok().flatten().ok_or(NoCopy::Unreadable)?;
        let (offset, length) = (self.copies_length, bytes.len() as u64);
        if let Err(error) = self.copies.write_all_at(&bytes, offset) {
            self.failure = Some(error);
            self.copies.set_len(offset).ok();
            return Err(NoCopy::NotStored);
        }
        self.copies_length += length;
        *self.used(length) += length;
        self.is_synced = false;
        Ok(Source::Copy { offset, length })
    }

    fn used(&mut self, size: u64) -> &mut u64 {
        &mut self.in_use[usize::from(size > LARGE)]
    }

    /// Call this when an entry is replaced or removed.
    pub fn release(&mut self, entry: &Entry) {
        if let Source::Copy { length, .. } = entry.source {
            *self.used(length) -= length;
        }
    }

    /// Whether so much of it is out of date that it is time to start again.
    pub fn is_wasteful(&self) -> bool {
        let in_use: u64 = self.in_use.iter().sum();
        self.copies_length + self.entries_length - in_use > MOST_WASTE.max(in_use)
    }

    pub fn note(&mut self, Difference { path, new, .. }: &Difference) {
        let record = (BStr::new(path.as_os_str().as_bytes()), new);
        postcard::to_extend(&record, &mut self.unwritten).expect("a vector takes any bytes");
    }

    /// Puts the snapshot on disk, links it into `folder`, and returns the length of its entries.
    pub fn save_to(&mut self, folder: &Path) -> io::Result<u64> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        if !self.unwritten.is_empty() || !self.is_synced {
            (self.entries).write_all_at(&self.unwritten, self.entries_length)?;
            self.copies.sync_data()?;
            self.entries.sync_data()?;
            self.entries_length += std::mem::take(&mut self.unwritten).len() as u64;
            self.is_synced = true;
        }
        for name in [COPIES, ENTRIES] {
            fs::hard_link(self.folder.path.join(name), folder.join(name))?;
        }
        Ok(self.entries_length)
    }
}

/// Reads what [`Store::save_to`] left in `folder`: the entries, and the file of copies.
pub fn load(folder: &Path, length: u64) -> io::Result<(BTreeMap<PathBuf, Entry>, File)> {
    let mut bytes = vec![0; length as usize];
    File::open(folder.join(ENTRIES))?.read_exact_at(&mut bytes, 0)?;
    let (mut rest, mut entries) = (&bytes[..], BTreeMap::new());
    while !rest.is_empty() {
        let record: (&[u8], Option<Entry>);
        (record, rest) = postcard::take_from_bytes(rest).map_err(io::Error::other)?;
        let path = PathBuf::from(OsStr::from_bytes(record.0));
        match record.1 {
            Some(entry) => entries.insert(path, entry),
            None => entries.remove(&path),
        };
    }
    Ok((entries, File::open(folder.join(COPIES))?))
}
