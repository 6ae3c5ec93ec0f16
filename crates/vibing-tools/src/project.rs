//! Which project a folder belongs to.

use std::path::{Path, PathBuf};

use crate::git;
use crate::workspace::resolve;

/// A git repository with all its work trees, or outside git a folder. The paths are canonical.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    /// The main work tree. Chats and reports are kept there, and grants and memory go by its path.
    pub main: PathBuf,
    /// The work tree that the folder is in.
    pub work_tree: PathBuf,
}

impl Project {
    /// Starts no git. A repository in the home folder holds dotfiles, and is not a project.
    pub fn of(folder: &Path) -> Self {
        let folder = working_folder(folder);
        let top = git::work_tree(&folder).filter(|top| !holds_home(top));
        Self {
            main: top.map_or(folder.clone(), main_work_tree),
            work_tree: top.unwrap_or(&folder).into(),
        }
    }
}

/// Whether `folder` is the home folder, or lies above it.
pub fn holds_home(folder: &Path) -> bool {
    std::env::home_dir().is_some_and(|home| resolve(&home).starts_with(folder))
}

/// The canonical `folder`. A folder of chats, where 'autochdir' can lead, stands for its project.
pub fn working_folder(folder: &Path) -> PathBuf {
    let folder = resolve(folder);
    let mut above = folder
        .ancestors()
        .take_while(|it| !it.join(".git").exists());
    let owner = above.find(|it| it.ends_with(".vibing"));
    owner.and_then(Path::parent).unwrap_or(&folder).into()
}

fn main_work_tree(top: &Path) -> PathBuf {
    // Git's own note of where a linked work tree is. Without it, any archive could claim to be one.
    let registered = std::fs::read_to_string(git::own_folder(top).join("gitdir"));
    let registered = registered.map(|path| resolve(&git::own_folder(top).join(path.trim_end())));
    let common = resolve(&git::common_folder(top));
    let is_linked = registered.is_ok_and(|path| path == top.join(".git"))
        && resolve(&git::own_folder(top)).parent() == Some(&common.join("worktrees"));
    match common.parent() {
        _ if !is_linked => top.into(),
        Some(main) if common.ends_with(".git") => main.into(),
        // A bare repository has no main work tree.
        _ => common,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn work_trees_and_subfolders_are_one_project_and_an_impostor_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let base = resolve(folder.path());
        let write = |name: &str, text: &str| {
            fs::create_dir_all(base.join(name).parent().unwrap()).unwrap();
            fs::write(base.join(name), text).unwrap();
        };
        write("main/.git/worktrees/side/commondir", "../..\n");
        write("main/.git/worktrees/side/gitdir", "../../../../side/.git\n");
        write("side/.git", "gitdir: ../main/.git/worktrees/side\n");
        write("impostor/.git", "gitdir: ../main/.git/worktrees/side\n");
        write("forged/.git", "gitdir: own\n");
        write("forged/own/commondir", "../../main/.git\n");
        write("forged/own/gitdir", "../.git\n");
        for (folder, main, work_tree) in [
            ("main/src", "main", "main"),
            ("main/.vibing/chat", "main", "main"),
            ("side/src", "main", "side"),
            ("impostor", "impostor", "impostor"),
            ("forged", "forged", "forged"),
            ("plain/.vibing/chat", "plain", "plain"),
        ] {
            let (main, work_tree) = (base.join(main), base.join(work_tree));
            assert_eq!(Project::of(&base.join(folder)), Project { main, work_tree });
        }
    }
}
