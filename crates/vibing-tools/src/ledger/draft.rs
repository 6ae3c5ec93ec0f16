//! Changes on their way into the ledger.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use vibing_core::digest::Digest;
use vibing_core::merge::{self, Content};

use super::contents::{Base, Cache, Writer};
use super::log::Log;
use super::record::{AnyPath, Change, Record, Side, State};
use super::snapshot::entry::time;
use super::upkeep;
use crate::workspace::Document;

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Absent,
    File(Arc<[u8]>),
    Link(PathBuf),
    /// Something of which there is no copy, with the reason.
    Lost(String),
}

impl Node {
    pub fn of(content: Content) -> Self {
        content.map_or(Self::Absent, |bytes| Self::File(bytes.into()))
    }

    pub fn content(&self) -> Content<'_> {
        match self {
            Self::File(bytes) => Some(bytes),
            _ => None,
        }
    }
}

/// A change, with its contents in hand.
pub struct Draft {
    pub change: Change,
    /// If these are present, they decide the change's sides and hunks.
    pub nodes: Option<(Node, Node)>,
}

impl Draft {
    pub fn new(path: &Path, before: Node, after: Node) -> Self {
        Self {
            change: Change {
                path: path.into(),
                ..Change::default()
            },
            nodes: Some((before, after)),
        }
    }

    /// For a change that has no contents.
    pub fn between(path: &Path, before: Side, after: Side) -> Self {
        let change = Change {
            path: path.into(),
            before,
            after,
            ..Change::default()
        };
        Self {
            change,
            nodes: None,
        }
    }

    /// For giving a document new content: its buffer if that is unsaved, else its file.
    pub fn of_document(document: &Document, content: Content) -> Self {
        let path = &document.path;
        let mut draft = Self::new(path, Node::of(document.content()), Node::of(content));
        let change = &mut draft.change;
        if document.unsaved().is_some() {
            change.unsaved_over = Some(digest_of(document.disk.as_deref()));
        } else if content.is_none() {
            change.mode = permissions(path);
        } else if document.disk.is_none() {
            change.folder = missing_folder(path);
        }
        draft
    }
}

pub fn digest_of(content: Content) -> Digest {
    content.map(Digest::of).unwrap_or_default()
}

pub fn permissions(path: &Path) -> Option<u32> {
    use std::os::unix::fs::MetadataExt;
    fs::metadata(path).ok().map(|file| file.mode() & 0o7777)
}

/// The outermost folder that must be made before `path` can be.
pub fn missing_folder(path: &Path) -> Option<AnyPath> {
    let missing = path.ancestors().skip(1).take_while(|it| !it.is_dir());
    missing.last().map(|it| AnyPath(it.into()))
}

/// Stores the drafts and syncs them to disk, or on failure stores none. `more` is given the parts of
/// each, and returns records to store with them. Those parts are also the result.
pub fn record(
    log: &mut Log,
    drafts: Vec<Draft>,
    more: impl FnOnce(&[Range<u64>]) -> Vec<Record>,
) -> io::Result<Vec<Range<u64>>> {
    let file = log.lock()?;
    let mut writer = Writer::open(&log.contents)?;
    let is_agents = drafts.iter().any(|it| it.change.turn.is_some());
    let (now, _) = time(SystemTime::now());
    let write = || {
        let (mut changes, mut parts, mut first) = (Vec::new(), Vec::new(), log.next_part());
        for draft in drafts {
            let change = Change {
                first,
                time: draft.change.turn.as_ref().map(|_| now),
                ..store(log, &mut writer, draft)?
            };
            first = change.parts().end;
            parts.push(change.parts());
            let (cancelled, state) = (log.cancelled_by(&change), State::Cancelled);
            changes.push(Record::Change(change.into()));
            changes.extend(cancelled.map(|parts| Record::Settle { parts, state }));
        }
        let stored = writer.finish()?.into_iter().map(Record::Stored);
        log.write(&file, stored.chain(changes).chain(more(&parts)).collect())?;
        Ok(parts)
    };
    let parts: io::Result<_> = write();
    if parts.is_err() {
        writer.discard();
        log.forget();
        return parts;
    }
    file.0.sync_data()?;
    if let Some(root) = log.root().filter(|_| is_agents) {
        upkeep::note_change(&log.folder, root);
    }
    parts
}

fn store(log: &mut Log, writer: &mut Writer, draft: Draft) -> io::Result<Change> {
    let Draft { mut change, nodes } = draft;
    let Some((before, after)) = nodes else {
        return Ok(change);
    };
    [change.before, change.after] = [&before, &after].map(|node| match node {
        Node::Absent => Side::Absent,
        Node::File(bytes) => Side::Kept(Digest::of(bytes)),
        Node::Link(target) => Side::Link(target.clone()),
        Node::Lost(_) => Side::Lost,
    });
    if let Node::Lost(reason) = &before {
        change.caution = Some(reason.clone());
    } else if let Node::Lost(reason) = &after {
        change.caution = Some(format!("it may have changed since, and {reason}"));
    }
    change.hunks = merge::parts(before.content(), after.content());
    let mut base = None;
    if let (Side::Kept(digest), Some(bytes)) = (&change.before, before.content()) {
        // The user has often made a small edit since the last change.
        let last = log.latest(&change.path).cloned();
        let last = last.as_ref().filter(|_| !log.contents.has(digest));
        let last = last.and_then(|it| Some((it, log.contents.get(it, &mut Cache::new())?)));
        let hunks = last
            .as_ref()
            .map(|it| merge::parts(Some(&it.1), Some(bytes)));
        let earlier = last.as_ref().zip(hunks.as_ref());
        let earlier = earlier.map(|((digest, bytes), hunks)| Base {
            digest,
            bytes,
            hunks,
        });
        writer.put(&mut log.contents, digest, bytes, earlier)?;
        base = Some(Base {
            digest,
            bytes,
            hunks: &change.hunks,
        });
    }
    if let (Side::Kept(digest), Some(bytes)) = (&change.after, after.content()) {
        writer.put(&mut log.contents, digest, bytes, base)?;
    }
    Ok(change)
}
