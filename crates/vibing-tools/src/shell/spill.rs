//! Keeping long output in a file, so that the model gets its ends and can search the rest.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::capture::{Capture, TRUNCATED};
use crate::private::{self, LockedFolder};
use crate::registry::Context;
use crate::workspace::blocking;

/// In the state folder. It has a folder for each chat.
pub const OUTPUT_FOLDER: &str = "output";
/// Starts the line that names the file.
pub const NOTE: &str = "[Read and Grep can open";
/// In bytes: how much of a command's output the model gets at once.
const SHOWN: usize = 12_000;
/// How many files a chat keeps. The oldest is removed.
const MOST_KEPT: usize = 20;

/// The files of one chat. Dropping it removes them.
#[derive(Default)]
pub struct Spills {
    folder: Option<LockedFolder>,
    count: usize,
}

impl Spills {
    fn save(&mut self, parent: &Path, text: &str) -> io::Result<PathBuf> {
        let folder = match self.folder.take() {
            Some(folder) => folder,
            None => LockedFolder::create(parent)?,
        };
        let folder = &self.folder.insert(folder).path;
        let file = |number: usize| folder.join(format!("{number}.txt"));
        self.count += 1;
        std::fs::remove_file(file(self.count.saturating_sub(MOST_KEPT))).ok();
        private::open(&file(self.count))?.write_all(text.as_bytes())?;
        Ok(file(self.count))
    }
}

/// `output`, or its two ends and the name of a file that has all of it. It must have been masked.
pub async fn shorten(context: &Context, output: String) -> String {
    if output.len() <= SHOWN {
        return output;
    }
    let context = context.clone();
    blocking(move || {
        let mut ends = Capture::new(SHOWN);
        ends.push(output.as_bytes());
        let (ends, count) = (ends.take(), output.lines().count());
        let lines = if output.contains(TRUNCATED) {
            format!("the {count} lines at its two ends")
        } else {
            format!("all {count} lines")
        };
        let parent = context.gate.site().output.as_ref();
        match parent.map(|it| context.shell.spills.lock().save(it, &output)) {
            Some(Ok(path)) => format!("{}\n{NOTE} {lines}: {}]", ends.trim_end(), path.display()),
            Some(Err(error)) => format!(
                "{}\n[The whole output could not be saved: {error}]",
                ends.trim_end()
            ),
            None => ends,
        }
    })
    .await
}

/// Removes what servers that were killed have left behind. Blocks.
pub fn prune(state: &Path) {
    for chat in private::children(&state.join(OUTPUT_FOLDER)) {
        for folder in private::abandoned(&chat) {
            private::remove_folder(&folder).ok();
        }
        std::fs::remove_dir(chat).ok();
    }
}
