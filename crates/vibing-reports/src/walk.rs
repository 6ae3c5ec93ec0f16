//! Finding and reading the chats under some folders, on all cores.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use vibing_core::chat::ends_lines_with_cr;
use vibing_core::chat::frontmatter::Frontmatter;

/// Large, and never holding a chat.
const PASSED_OVER: [&str; 2] = [".git", "node_modules"];

/// What could be read, and a sentence for each thing that could not.
#[derive(Debug)]
pub struct Found<T> {
    pub items: Vec<T>,
    pub problems: Vec<String>,
}

/// Gives `visit` the path and text of each chat under `folders`, once however many ways lead to
/// it. A folder that does not exist holds none. The order of the results is not fixed.
pub fn chats<T: Send>(
    folders: &[PathBuf],
    visit: impl Fn(&Path, &[u8]) -> Option<T> + Sync,
) -> Found<T> {
    let (items, problems) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let seen = Mutex::new(HashSet::new());
    let read = |path: &Path, text: &mut Vec<u8>| -> io::Result<()> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if seen.lock().insert((metadata.dev(), metadata.ino())) {
            text.clear();
            text.reserve(metadata.len() as usize + 1);
            // Through `take`, the file is not asked for its size a second time.
            file.by_ref().take(u64::MAX).read_to_end(text)?;
            if ends_lines_with_cr(text) {
                *text = text.replace("\r", "\n");
            }
            if let Some(item) = visit(path, text).filter(|_| is_chat(path, text)) {
                items.lock().push(item);
            }
        }
        Ok(())
    };
    let mut folders = folders.iter().filter(|it| it.try_exists().unwrap_or(true));
    if let Some(first) = folders.next() {
        let mut walk = WalkBuilder::new(first);
        for folder in folders {
            walk.add(folder);
        }
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(may_lead_to_chat);
        walk.build_parallel().run(|| {
            let (mut text, read, problems) = (Vec::new(), &read, &problems);
            Box::new(move |entry| {
                let problem = match entry {
                    Ok(entry) if entry.file_type().is_some_and(|it| it.is_file()) => {
                        let failure = read(entry.path(), &mut text).err();
                        failure.map(|error| format!("{}: {error}", entry.path().display()))
                    }
                    Ok(_) => None,
                    Err(error) => (!is_stray_link(&error)).then(|| error.to_string()),
                };
                if let Some(problem) = problem {
                    problems.lock().push(problem);
                }
                WalkState::Continue
            })
        });
    }
    let mut problems = problems.into_inner();
    problems.sort();
    problems.dedup();
    Found {
        items: items.into_inner(),
        problems,
    }
}

/// Source trees are full of links to nothing. Only one that is named like a chat is a loss.
fn is_stray_link(error: &ignore::Error) -> bool {
    let kind = error.io_error().map(io::Error::kind);
    kind == Some(io::ErrorKind::NotFound)
        && matches!(error, ignore::Error::WithPath { path, .. } if !has_extension(path, "vibing"))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    (path.extension()).is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

/// A Markdown file is opened only where a chat could be: a source tree holds thousands of others.
fn may_lead_to_chat(entry: &DirEntry) -> bool {
    let (path, name) = (entry.path(), entry.file_name());
    if entry.file_type().is_some_and(|it| it.is_dir()) {
        return !PASSED_OVER.iter().any(|it| name == *it);
    }
    has_extension(path, "vibing")
        || has_extension(path, "md")
            && (entry.depth() == 1
                || name.as_encoded_bytes().starts_with(b"chat")
                || in_chat_folder(path))
}

fn in_chat_folder(path: &Path) -> bool {
    (path.parent()).is_some_and(|it| it.ends_with(".vibing/chat") || it.ends_with("vibing/chats"))
}

fn is_chat(path: &Path, text: &[u8]) -> bool {
    has_extension(path, "vibing")
        || in_chat_folder(path)
        || Frontmatter::parse(text).is_ok_and(|it| it.marker == Some(true))
}
