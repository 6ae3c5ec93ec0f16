//! The file system, as the policy asks about it.

use std::fs;
use std::path::{Path, PathBuf};

use globset::Glob;
use vibing_core::policy::{Lookup, Place};

use crate::workspace::place;

/// How many matches of one wildcard are judged.
const MOST_MATCHES: usize = 10_000;

pub fn lookup(question: Lookup) -> Vec<Place> {
    match question {
        Lookup::Path { folder, path } => {
            // Most words of a command are plain names, which take only one system call.
            let is_name = path.file_name() == Some(path.as_os_str());
            match folder.join(path) {
                path if is_name && !path.is_symlink() => vec![Place {
                    spelled: path.clone(),
                    resolved: path,
                }],
                path => vec![place(&path)],
            }
        }
        Lookup::Matches { folder, pattern } => {
            let start = if pattern.starts_with('/') {
                Path::new("/")
            } else {
                folder
            };
            let parts = pattern.split('/').filter(|part| !part.is_empty());
            let paths = parts.fold(vec![start.to_owned()], |paths, part| step(&paths, part));
            paths.iter().map(|path| place(path)).collect()
        }
    }
}

/// The entries of `folders` that match one part of a pattern.
fn step(folders: &[PathBuf], part: &str) -> Vec<PathBuf> {
    let is_pattern = part.contains(['*', '?', '[', '{', '\\']);
    let Some(glob) = is_pattern.then(|| Glob::new(part).ok()).flatten() else {
        let paths = folders.iter().map(|folder| folder.join(part));
        return paths
            .filter(|path| path.symlink_metadata().is_ok())
            .collect();
    };
    let glob = glob.compile_matcher();
    // As in the shell, a wildcard passes over a leading dot.
    let hides = part.starts_with(['*', '?', '[']);
    let entries = folders
        .iter()
        .filter_map(|folder| fs::read_dir(folder).ok())
        .flatten()
        .flatten();
    let matching = entries.filter(|entry| {
        let name = entry.file_name();
        !(hides && name.as_encoded_bytes().starts_with(b".")) && glob.is_match(&name)
    });
    matching
        .map(|entry| entry.path())
        .take(MOST_MATCHES)
        .collect()
}
