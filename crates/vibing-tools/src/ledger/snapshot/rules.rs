//! What git ignores.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::git;

pub const FILE: &str = ".gitignore";

pub struct Rules {
    /// The repository's `info/exclude`, then the user's global file.
    outer: Vec<Gitignore>,
    by_folder: HashMap<PathBuf, Gitignore>,
}

impl Rules {
    pub fn new(root: &Path) -> Self {
        let exclude = git::common_folder(root).join("info/exclude");
        let (global, _) = GitignoreBuilder::new(root).build_global();
        Self {
            outer: vec![parse(root, &exclude), global],
            by_folder: HashMap::new(),
        }
    }

    /// Reads the folder's own file, or reads it again.
    pub fn read(&mut self, folder: &Path) {
        let file = folder.join(FILE);
        if file.is_file() {
            self.by_folder.insert(folder.into(), parse(folder, &file));
        } else {
            self.by_folder.remove(folder);
        }
    }

    /// A folder also counts as ignored if its own file ignores all that is in it, as in a cache.
    pub fn ignore(&self, folder: &Path) -> bool {
        let own = self.by_folder.get(folder);
        let hides_all = own.is_some_and(|it| {
            it.num_whitelists() == 0 && it.matched(folder.join("any name"), false).is_ignore()
        });
        hides_all || self.matches(folder, true)
    }

    /// Reads the rules of the folders from `root` down to the file, unless they have been read.
    pub fn ignore_file(&mut self, root: &Path, file: &Path) -> bool {
        for folder in file
            .ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(root))
        {
            if !self.by_folder.contains_key(folder) {
                self.read(folder);
            }
        }
        file.starts_with(root) && self.matches(file, false)
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let above = path.ancestors().skip(1);
        let rules = above.filter_map(|it| self.by_folder.get(it));
        let mut verdicts = rules
            .chain(&self.outer)
            .map(|it| it.matched(path, is_folder));
        verdicts
            .find(|it| !it.is_none())
            .is_some_and(|it| it.is_ignore())
    }
}

fn parse(folder: &Path, file: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    // Like git, skip a missing file and a bad pattern.
    builder.add(file);
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
