//! Which files a walk leaves out because git ignores them.

use std::path::Path;

use ignore::WalkBuilder;
use ignore::gitignore::GitignoreBuilder;

use crate::git;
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
