//! The error for a file that does not exist, with the files that the model may have meant.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use vibing_core::policy::Place;

use super::walker;
use crate::registry::{Context, ToolError};
use crate::workspace::{FileError, blocking};

const MOST_SEARCHED: usize = 50_000;
const MOST_SUGGESTED: usize = 3;
/// How alike two names in one folder must be, from 0 to 1.
const LIKENESS: f32 = 0.75;

pub async fn error(context: &Context, path: &Path) -> ToolError {
    let missing = FileError::Missing(context.workspace.name(path));
    let (gate, wanted) = (context.gate.clone(), path.to_owned());
    let found = blocking(move || {
        let site = gate.site();
        let mut files = if site.is_project() {
            similar_files(&wanted, &site.root)
        } else {
            Vec::new()
        };
        files.retain(|it| gate.may_quote(&Place::at(it)));
        files
    });
    let found = found.await;
    let names: Vec<_> = found
        .iter()
        .take(MOST_SUGGESTED)
        .map(|it| context.workspace.name(it))
        .collect();
    if names.is_empty() {
        return missing.into();
    }
    ToolError(format!("{missing}. Did you mean {}?", names.join(" or ")))
}

/// The files of the same name anywhere, and of a like name in the same folder. The likeliest come first.
fn similar_files(wanted: &Path, root: &Path) -> Vec<PathBuf> {
    let name_of = |path: &Path| {
        path.file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase()
    };
    let name = name_of(wanted);
    let is_similar = |path: &PathBuf| {
        let is_like = || {
            path.file_stem() == wanted.file_stem()
                || similar::TextDiff::from_chars(&name, name_of(path)).ratio() >= LIKENESS
        };
        name_of(path) == name || path.parent() == wanted.parent() && is_like()
    };
    let entries = walker(root, root).build().flatten().take(MOST_SEARCHED);
    let files = entries.filter(|it| it.file_type().is_some_and(|it| it.is_file()));
    let mut files: Vec<_> = files
        .map(ignore::DirEntry::into_path)
        .filter(is_similar)
        .collect();
    let shared = |path: &Path| {
        path.iter()
            .filter(|part| wanted.iter().any(|it| it == *part))
            .count()
    };
    files.sort_by_cached_key(|path| (Reverse(shared(path)), path.clone()));
    files
}
