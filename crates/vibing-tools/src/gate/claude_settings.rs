//! Claude Code's settings files: the user's, the project's and the project's local one.

use std::path::{Path, PathBuf};

use vibing_core::environment::Environment;
use vibing_core::policy::{ImportedRules, Site};

use crate::project::Project;
use crate::workspace::disk;

/// Each file, with the folder that its relative paths count from if that is not the project's root.
pub fn files<'a>(site: &'a Site, environment: &Environment) -> Vec<(PathBuf, Option<&'a Path>)> {
    let configured = environment.get("CLAUDE_CONFIG_DIR");
    let user = configured.map_or_else(|| site.home.join(".claude"), PathBuf::from);
    let mut files = vec![(user.join("settings.json"), None)];
    // Git does not track the local file, so a linked work tree has no copy of it.
    let main = Project::of(&site.root).main;
    if main != site.root {
        files.push((main.join(".claude/settings.local.json"), None));
    }
    let folders = site.folder.ancestors();
    for folder in folders.take_while(|it| it.starts_with(&site.root)) {
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
            let path = folder.join(name);
            if path != files[0].0 {
                files.push((path, Some(folder).filter(|it| *it != site.root)));
            }
        }
    }
    files
}

pub fn rules(site: &Site, environment: &Environment) -> ImportedRules {
    let mut rules = ImportedRules::default();
    for (path, base) in files(site, environment) {
        match disk::read(&path) {
            Ok(json) => rules.add_file(
                &site.show(&path),
                &disk::as_utf8(&json.unwrap_or_default()),
                base,
            ),
            Err(error) => {
                (rules.problems).push(format!("Cannot read {}: {error}.", site.show(&path)))
            }
        }
    }
    rules
}
