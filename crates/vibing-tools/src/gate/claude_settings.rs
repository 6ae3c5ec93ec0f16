//! Claude Code's settings files: the user's, the project's and the project's local one.

use std::path::{Path, PathBuf};

use vibing_core::policy::{ImportedRules, Site};

use crate::git;
use crate::workspace::disk;

/// Each file, with the folder that its relative paths count from if that is not the project's root.
pub fn files(site: &Site) -> Vec<(PathBuf, Option<&Path>)> {
    let configured = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|it| !it.is_empty());
    let user = configured.map_or_else(|| site.home.join(".claude"), PathBuf::from);
    let mut files = vec![(user.join("settings.json"), None)];
    // Neovim may have been started in a subfolder of the repository.
    let top = git::work_tree(&site.root).filter(|top| !site.home.starts_with(top));
    let folders = site.root.ancestors();
    for folder in folders.take_while(|it| it.starts_with(top.unwrap_or(&site.root))) {
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
            let path = folder.join(name);
            if path != files[0].0 {
                files.push((path, Some(folder).filter(|it| *it != site.root)));
            }
        }
    }
    files
}

pub fn rules(site: &Site) -> ImportedRules {
    let mut rules = ImportedRules::default();
    for (path, base) in files(site) {
        match disk::read(&path) {
            Ok(json) => rules.add_file(&site.show(&path), &json.unwrap_or_default(), base),
            Err(error) => {
                (rules.problems).push(format!("Cannot read {}: {error}.", site.show(&path)))
            }
        }
    }
    rules
}
