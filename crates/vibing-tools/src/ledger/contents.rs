//! The contents that a ledger refers to. They lie end to end in one file, and the log says where.
//!
//! A content that is like an earlier one is stored as the bytes that differ.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vibing_core::digest::Digest;
use vibing_core::merge::{self, Hunk};

use crate::private;

const FILE: &str = "contents";
/// After this many differences in a row a content is stored whole, so that reading stays quick.
const MOST_DEPTH: u32 = 100;
/// A smaller content is always stored whole.
const SMALLEST_BASE: usize = 512;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored {
    pub digest: Digest,
    offset: u64,
    length: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    delta: Option<Delta>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Delta {
    base: Digest,
    depth: u32,
    /// Each replaces the bytes `start..end` of the base with the next `length` stored bytes.
    edits: Vec<(usize, usize, usize)>,
}

/// The contents that one task has read, so that it rebuilds each only once.
pub type Cache = HashMap<Digest, Arc<[u8]>>;

/// Where each content is.
#[derive(Default)]
pub struct Contents {
    folder: PathBuf,
    stored: HashMap<Digest, Stored>,
}

impl Contents {
    pub fn at(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            stored: HashMap::new(),
        }
    }

    pub fn insert(&mut self, stored: Stored) {
        self.stored.insert(stored.digest.clone(), stored);
    }

    /// Returns `None` if the content is missing or damaged.
    pub fn get(&self, digest: &Digest, cache: &mut Cache) -> Option<Arc<[u8]>> {
        if !cache.contains_key(digest) {
            let bytes = self.read(digest, cache);
            let bytes = bytes.filter(|it| Digest::of(it) == *digest)?;
            cache.insert(digest.clone(), bytes.into());
        }
        cache.get(digest).cloned()
    }

    fn read(&self, digest: &Digest, cache: &Cache) -> Option<Vec<u8>> {
        if let Some(bytes) = cache.get(digest) {
            return Some(bytes.to_vec());
        }
        let Some(stored) = self.stored.get(digest) else {
            // Version 1 kept each content in a file of its own.
            return fs::read(self.folder.join(digest.as_str())).ok();
        };
        let file = File::open(self.folder.join(FILE)).ok()?;
        let mut own = vec![0; stored.length.min(file.metadata().ok()?.len() as usize)];
        file.read_exact_at(&mut own, stored.offset).ok()?;
        let Some(delta) = &stored.delta else {
            return Some(own);
        };
        // In a damaged log, the bases could form a circle.
        if self.depth(&delta.base) >= delta.depth {
            return None;
        }
        let base = self.read(&delta.base, cache)?;
        let (mut bytes, mut copied, mut rest) = (Vec::with_capacity(base.len()), 0, &own[..]);
        for &(start, end, length) in &delta.edits {
            let new;
            (new, rest) = rest.split_at_checked(length)?;
            bytes.extend_from_slice(base.get(copied..start)?);
            bytes.extend_from_slice(new);
            copied = end;
        }
        bytes.extend_from_slice(base.get(copied..)?);
        Some(bytes)
    }

    fn depth(&self, digest: &Digest) -> u32 {
        let delta = self.stored.get(digest).and_then(|it| it.delta.as_ref());
        delta.map_or(0, |it| it.depth)
    }

    pub fn has(&self, digest: &Digest) -> bool {
        self.stored.contains_key(digest)
    }
}

/// An earlier content, and the lines in which a new one differs from it.
pub struct Base<'a> {
    pub digest: &'a Digest,
    pub bytes: &'a [u8],
    pub hunks: &'a [Hunk],
}

/// Adds contents. Only the holder of the log's lock may have one.
pub struct Writer {
    file: BufWriter<File>,
    start: u64,
    length: u64,
    added: Vec<Stored>,
}

impl Writer {
    pub fn open(contents: &Contents) -> io::Result<Self> {
        let mut file = private::open(&contents.folder.join(FILE))?;
        let length = file.seek(SeekFrom::End(0))?;
        Ok(Self {
            file: BufWriter::with_capacity(1 << 16, file),
            start: length,
            length,
            added: Vec::new(),
        })
    }

    pub fn put(
        &mut self,
        contents: &mut Contents,
        digest: &Digest,
        bytes: &[u8],
        base: Option<Base>,
    ) -> io::Result<()> {
        if contents.has(digest) {
            return Ok(());
        }
        let base = base
            .filter(|it| it.bytes.len() >= SMALLEST_BASE && contents.depth(it.digest) < MOST_DEPTH);
        let delta = base.map(|base| {
            let (edits, own) = differences(&base, bytes);
            let (depth, base) = (contents.depth(base.digest) + 1, base.digest.clone());
            (Delta { base, depth, edits }, own)
        });
        // An edit takes about 20 bytes in the log.
        let delta = delta.filter(|(delta, own)| own.len() + delta.edits.len() * 20 < bytes.len());
        let own = delta.as_ref().map_or(bytes, |(_, own)| own);
        self.file.write_all(own)?;
        let stored = Stored {
            digest: digest.clone(),
            offset: self.length,
            length: own.len(),
            delta: delta.map(|(delta, _)| delta),
        };
        self.length += stored.length as u64;
        contents.insert(stored.clone());
        self.added.push(stored);
        Ok(())
    }

    /// Syncs the new contents to disk, and returns their records.
    pub fn finish(&mut self) -> io::Result<Vec<Stored>> {
        if self.length > self.start {
            self.file.flush()?;
            self.file.get_ref().sync_data()?;
        }
        Ok(std::mem::take(&mut self.added))
    }

    /// Frees the space that was taken, after a failure.
    pub fn discard(self) {
        self.file.into_parts().0.set_len(self.start).ok();
    }
}

/// The edits that turn the base into `new`, and the bytes that they insert.
fn differences(base: &Base, new: &[u8]) -> (Vec<(usize, usize, usize)>, Vec<u8>) {
    let [old_starts, new_starts] = [base.bytes, new].map(|text| {
        let mut starts = vec![0];
        for line in merge::lines(text) {
            starts.push(starts[starts.len() - 1] + line.len());
        }
        starts
    });
    let mut inserted = Vec::new();
    let edits = base.hunks.iter().map(|hunk| {
        let (start, end) = (old_starts[hunk.old.start], old_starts[hunk.old.end]);
        let old = &base.bytes[start..end];
        let new = &new[new_starts[hunk.new.start]..new_starts[hunk.new.end]];
        // A line can be as long as the file.
        let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let ends = old[head..].iter().rev().zip(new[head..].iter().rev());
        let tail = ends.take_while(|(a, b)| a == b).count();
        inserted.extend_from_slice(&new[head..new.len() - tail]);
        (start + head, end - tail, new.len() - tail - head)
    });
    (edits.collect(), inserted)
}
