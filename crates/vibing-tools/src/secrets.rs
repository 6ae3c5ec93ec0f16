//! Finding the secrets that a program may print: those in the project's secret files, and those in the
//! environment.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use vibing_core::environment::Environment;
use vibing_core::secrets::{KnownSecrets, Scanner, holds_private_key, is_secret_path};

use crate::git;
use crate::workspace::disk;

/// Larger files, such as a Terraform state, are left to the patterns.
const LARGEST_FILE: u64 = 64 << 10;
/// How many words of a command or a terminal are tried as the name of a file.
const MOST_WORDS: usize = 2000;

/// A scanner for text that was made in `folder`: a program's output, a chat, a report. It also knows
/// the secret files that `mentions` names, which is the command, or else the text itself. It blocks.
pub fn scanner(folder: &Path, environment: &Environment, mentions: &str) -> Scanner {
    let mut known = KnownSecrets::new();
    for (name, value) in environment.all() {
        known.add_variable(&name.to_string_lossy(), value.as_encoded_bytes());
    }
    let folders: BTreeSet<_> = [folder].into_iter().chain(git::work_tree(folder)).collect();
    let mut files: BTreeSet<_> = folders.into_iter().flat_map(files_in).collect();
    let words = mentions.rsplit(|it: char| it.is_whitespace() || "\"'`=:;|&<>()".contains(it));
    let words: BTreeSet<_> = words.filter(|it| !it.is_empty()).take(MOST_WORDS).collect();
    files.extend(words.into_iter().map(|word| {
        let in_home = word.strip_prefix("~/").zip(std::env::home_dir());
        in_home.map_or_else(|| folder.join(word), |(rest, home)| home.join(rest))
    }));
    for path in files {
        let is_small = fs::metadata(&path).is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE);
        let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy();
        // A history is a list of commands, most of which are harmless and will be seen again.
        if is_small
            && !name.ends_with("_history")
            && let Ok(Some(content)) = disk::read(&path)
        {
            let is_key_file = content.starts_with(b"-----") && holds_private_key(&content);
            if is_key_file || is_secret_path(&name) {
                known.add_file(&content);
            }
        }
    }
    Scanner::likely(known)
}

/// The files directly in `folder` whose names say that they hold secrets, ignored by git or not.
pub(crate) fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let secret = entries.filter(|entry| is_secret_path(&entry.file_name().to_string_lossy()));
    secret
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
}
