//! One file that the model has seen.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use vibing_core::digest::Digest;
use vibing_core::merge::{self, Content, Correction};

use crate::ledger::Stamp;
use crate::registry::Context;

/// In bytes. Of a larger file, the model is told only that it has changed.
pub const LARGEST: usize = 1 << 20;
const MOST_CORRECTIONS: usize = 500;

#[derive(Default)]
pub struct Followed {
    /// `None` if the file does not exist.
    digest: Option<Digest>,
    text: Option<Arc<[u8]>>,
    /// The ledger's position when it had that content. Unknown after a restart.
    position: Option<u64>,
    pub seen_at: Option<Instant>,
    /// While the file on disk has this stamp, it has that content.
    pub stamp: Option<Stamp>,
    /// The changes that the ledger does not account for, oldest first.
    pub corrections: Vec<Correction>,
}

/// A change that the model has not been told of.
pub enum Update {
    Deleted,
    /// With the text before and after, if that is known.
    Changed {
        texts: Option<[Arc<[u8]>; 2]>,
        author: Author,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// One of its commands, or a subagent.
    Agent,
    /// The user, a formatter or another chat.
    Other,
    Unknown,
}

/// `None` if the file was written so recently that another write could leave the same stamp.
pub fn settled_stamp(path: &Path) -> Option<Stamp> {
    let is_settled =
        path.metadata().ok()?.modified().ok()?.elapsed().ok()? > Duration::from_millis(100);
    is_settled
        .then(|| rustix::fs::stat(path))?
        .ok()
        .map(|it| Stamp::of(&it))
}

impl Followed {
    pub fn restored(digest: Digest) -> Self {
        Self {
            digest: Some(digest),
            ..Self::default()
        }
    }

    pub fn digest(&self) -> Option<Digest> {
        self.digest.clone()
    }

    pub fn size(&self) -> usize {
        self.text.as_ref().map_or(0, |it| it.len())
    }

    pub fn drop_text(&mut self) {
        self.text = None;
    }

    pub fn set(&mut self, content: Content, position: u64) {
        self.digest = content.map(Digest::of);
        let text = Some(content.unwrap_or_default());
        self.text = text
            .filter(|it| it.len() <= LARGEST && !merge::is_binary(it))
            .map(Arc::from);
        (self.position, self.seen_at) = (Some(position), Some(Instant::now()));
    }

    /// Takes in what the file holds `now`. Blocks.
    pub fn catch_up(&mut self, context: &Context, path: &Path, now: Content) -> Option<Update> {
        let ledger = &context.ledger;
        if now.map(Digest::of) == self.digest {
            if self.position.is_none() {
                self.set(now, ledger.position());
            }
            return None;
        }
        let held = self.text.clone().zip(self.position);
        let seen = held.or_else(|| {
            let digest = self.digest.as_ref()?;
            ledger
                .written(path, digest)
                .or_else(|| ledger.untouched(path, digest, context.workspace.environment()))
        });
        self.set(now, ledger.position());
        let (Some((seen, position)), Some(text)) = (seen, self.text.clone()) else {
            return Some(now.map_or(Update::Deleted, |_| Update::Changed {
                texts: None,
                author: Author::Unknown,
            }));
        };
        // The model hears of rejects in another way, and what its own commands did is no correction.
        let (mut believed, mut expected) = (seen.to_vec(), seen.to_vec());
        for past in ledger.changes_since(path, position) {
            let apply = |text: &mut Vec<u8>| {
                if **text == *past.before {
                    *text = past.after.to_vec();
                } else if let Some(merged) = merge::apply(&past.before, &past.after, text) {
                    *text = merged;
                }
            };
            apply(&mut expected);
            if past.is_reject {
                apply(&mut believed);
            }
        }
        let author = match () {
            () if *expected == *text => Author::Agent,
            // A job's changes reach the ledger only when it ends.
            () if context.shell.has_recording_jobs()
                && context
                    .workspace
                    .editor()
                    .is_none_or(|it| !it.modified().contains_key(path)) =>
            {
                Author::Unknown
            }
            () => Author::Other,
        };
        if author == Author::Other {
            self.corrections
                .extend(Correction::between(path, &expected, &text));
            self.corrections
                .drain(..self.corrections.len().saturating_sub(MOST_CORRECTIONS));
        }
        match now {
            _ if *believed == *text => None,
            None => (author != Author::Agent).then_some(Update::Deleted),
            Some(_) => Some(Update::Changed {
                texts: Some([believed.into(), text]),
                author,
            }),
        }
    }
}
