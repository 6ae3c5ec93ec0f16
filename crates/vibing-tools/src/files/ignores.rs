//! Which files a walk leaves out because git ignores them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;
use vibing_core::environment::Environment;

use crate::git::{self, Reader};
use crate::project::holds_home;

/// A walk of `top`, which is in or outside the project `root`. It leaves out `.git`, chats, and what
/// the ignore files of the repository name. Those above the repository do not count, nor do those of a
/// repository in the home folder, which usually ignore everything but a few dotfiles.
pub fn walker(top: &Path, root: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(top);
    walk.hidden(false).require_git(false).parents(false);
    // Chats would answer every search with the model's own words.
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".vibing");

    let repository = git::work_tree(top).filter(|it| !holds_home(it));
    let boundary = repository.unwrap_or(if holds_home(root) { top } else { root });
    let above = top.ancestors().skip(1);
    let above = above.take_while(|folder| folder.starts_with(boundary));
    // From the strongest to the weakest.
    let mut files: Vec<_> = above
        .flat_map(|folder| [".ignore", ".gitignore"].map(|name| (folder, folder.join(name))))
        .collect();
    files.extend(repository.map(|it| (it, git::common_folder(it).join("info/exclude"))));
    files.retain(|(_, file)| file.is_file());

    // Whoever asks for an ignored folder by name wants to see what is in it.
    let ignores_top = files.iter().find_map(|(folder, file)| {
        let mut rules = GitignoreBuilder::new(folder);
        rules.add(file);
        let rules = rules.build().ok().filter(|_| top != *folder)?;
        let verdict = rules.matched_path_or_any_parents(top, true);
        (!verdict.is_none()).then_some(verdict.is_ignore())
    });
    if ignores_top != Some(true) {
        for (folder, file) in files.iter().rev() {
            walk.current_dir(folder).add_ignore(file);
        }
    }
    walk.current_dir(boundary);
    walk
}

/// The files under `folder` that git tracks although an ignore rule names them. A walk skips them.
pub(super) fn tracked_but_ignored(folder: &Path, environment: &Environment) -> Vec<PathBuf> {
    let listing = [
        "ls-files",
        "-z",
        "--cached",
        "--ignored",
        "--exclude-standard",
    ];
    let names = (git::work_tree(folder).filter(|top| !holds_home(top)))
        .and_then(|_| Reader::open(folder, environment).ok()?.run(listing).ok());
    let names = names.unwrap_or_default();
    let paths = names
        .split_str("\0")
        .map(|it| folder.join(OsStr::from_bytes(it)));
    let is_chat = |path: &Path| path.iter().any(|part| part == ".vibing");
    paths
        .filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_file()) && !is_chat(path))
        .collect()
}
