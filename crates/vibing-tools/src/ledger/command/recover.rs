//! Recording the commands that a server did not live to see the end of.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::attribute::Evidence;
use super::history::History;
use super::{HEARTBEAT, START, Start, add_written, is_chat, others};
use crate::ledger::record::Root;
use crate::ledger::snapshot::entry::{Difference, Entry, time};
use crate::ledger::snapshot::{self, store};
use crate::ledger::{Ledger, upkeep};
use crate::private;
use crate::workspace::{Workspace, disk};

/// How long a command can go on after its server has died.
const GRACE: Duration = Duration::from_millis(1100);
const PREFIX: &str = "unfinished-";

/// Moves the folders of the commands whose server has died into their ledgers.
pub fn hand_over_abandoned(state: &Path) {
    for folder in private::abandoned(&state.join("commands")) {
        hand_over(state, &folder);
    }
}

pub(super) fn hand_over(state: &Path, folder: &Path) {
    let moved = match read_start(folder) {
        Ok(start) => {
            let ledger = upkeep::folder(state, &start.ledger);
            let target = ledger.join(format!("{PREFIX}{:x}", start.id));
            let moved = private::create_folder(&ledger).and_then(|()| fs::rename(folder, target));
            moved.inspect(|()| upkeep::note_change(&ledger, &Root::at(&start.root)))
        }
        // The command never began.
        Err(_) => fs::remove_dir_all(folder),
    };
    if let Err(error) = moved {
        tracing::warn!(?folder, %error, "cannot hand an unfinished command to its ledger");
    }
}

/// The folders of the commands that are not yet in a ledger's log.
pub fn unfinished(ledger: &Path) -> Vec<PathBuf> {
    let mut folders = private::children(ledger);
    folders.retain(|it| {
        it.file_name()
            .is_some_and(|it| it.to_string_lossy().starts_with(PREFIX))
    });
    folders
}

fn read_start(folder: &Path) -> io::Result<Start> {
    Ok(serde_json::from_slice(&fs::read(folder.join(START))?)?)
}

impl Ledger {
    /// Records the commands that a killed server or a full disk kept out of the log. Blocks.
    pub fn recover(&self, workspace: &Workspace) -> io::Result<()> {
        static RECOVERING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let top = self.work_in(workspace);
        let _recovering = RECOVERING.lock();
        hand_over_abandoned(&self.state);
        for folder in unfinished(&upkeep::folder(&self.state, &self.id)) {
            self.recover_one(&folder, workspace, &top)?;
            fs::remove_dir_all(&folder)?;
        }
        Ok(())
    }

    /// A file that was written after the command must have ended is someone else's work.
    fn recover_one(&self, folder: &Path, workspace: &Workspace, top: &Path) -> io::Result<()> {
        let (mut start, environment) = (read_start(folder)?, workspace.environment());
        if self.log().commands.contains_key(&start.id) {
            return Ok(());
        }
        let until = fs::metadata(folder.join(START))?.modified()? + HEARTBEAT + GRACE;
        let (old, old_copies) = store::load(folder, start.entries)?;
        let old_root = start.root.clone();
        if !old_root.exists() {
            start.root = top.into();
        }
        let old = old.into_iter().filter_map(|(path, entry)| {
            Some((start.root.join(path.strip_prefix(&old_root).ok()?), entry))
        });
        let mut old: BTreeMap<_, _> = old.collect();
        let folders = old.keys().flat_map(|it| it.ancestors().skip(1));
        let folders: HashSet<_> = folders.chain([&*start.root]).map(PathBuf::from).collect();
        let ignored = old.iter().filter(|(_, it)| it.is_ignored_folder());
        let ignored: HashSet<_> = ignored.map(|(path, _)| path.clone()).collect();

        let mut tree = snapshot::scan(&self.state, &start.root, environment)?;
        tree.store.failure.take().map_or(Ok(()), Err)?;
        let mut written = others::written(folder, Some(until));
        let mut differences = Vec::new();
        for (path, new) in tree.entries() {
            let old = old.remove(&path);
            let is_same = old
                .as_ref()
                .is_some_and(|it| it.stamp == new.stamp && !it.is_fresh);
            // Nothing has noted the saves of chats since the command was handed over.
            let is_late = new.stamp.changed > time(until) || is_chat(&path);
            if let Some(file) = written.get_mut(&path).filter(|_| is_late) {
                file.present = None;
            } else if is_same || is_late || path.ancestors().any(|it| ignored.contains(it)) {
                continue;
            }
            let made = path
                .ancestors()
                .skip(1)
                .take_while(|it| !folders.contains(*it));
            differences.push(Difference {
                new_folder: made.last().map(Into::into),
                new: Some(new.clone()),
                old,
                path,
                ..Difference::default()
            });
        }
        let is_gone = |path: &Path, old: &Entry| {
            disk::is_absent(path) && !(old.is_ignored_folder() && path.is_dir())
        };
        let deleted = old.into_iter().filter(|(path, old)| is_gone(path, old));
        differences.extend(deleted.map(|(path, old)| Difference {
            path,
            old: Some(old),
            new: None,
            ..Difference::default()
        }));
        add_written(&mut differences, &written, &tree);
        let evidence = Evidence {
            start: &start,
            environment,
            differences,
            copies: [&old_copies, &tree.store.copies],
            written,
            history: &History::since(&start, self, environment),
        };
        self.record_command(evidence).map(drop)
    }
}
