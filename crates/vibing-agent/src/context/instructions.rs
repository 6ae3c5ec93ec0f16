//! CLAUDE.md and its kin, with their imports.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use serde::Deserialize;
use vibing_core::chat::frontmatter;
use vibing_core::secrets::Scanner;
use vibing_tools::registry::Context;

use super::extensions::{Words, markdown_files};
use crate::engine::Settings;
use crate::places;

const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_IMPORT_DEPTH: usize = 4;
const MAX_FILE_BYTES: u64 = 256 * 1024;

#[derive(Default)]
pub struct Loaded {
    pub text: String,
    pub files: Vec<PathBuf>,
    pub problems: Vec<String>,
}

pub struct Instructions {
    home: PathBuf,
    root: PathBuf,
    /// The names to look for in each folder.
    names: &'static [&'static str],
    /// The files of `.claude/rules/` that wait for a matching path.
    scoped: Vec<(PathBuf, ignore::gitignore::Gitignore)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RuleHead {
    paths: Option<Words>,
}

impl Instructions {
    pub fn new(home: &Path, settings: &Settings) -> Self {
        let in_folder = |name: &&str| settings.folder.join(name).is_file();
        let has_claude_file = CLAUDE_FILES.iter().any(in_folder);
        Self {
            home: home.into(),
            root: settings.root.clone(),
            names: if has_claude_file {
                &CLAUDE_FILES
            } else {
                &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"]
            },
            scoped: Vec::new(),
        }
    }

    pub fn may_load(&self, context: &Context, path: &Path) -> bool {
        self.may_reach(context, path, path)
    }

    /// Whether `path` may be read on the word of the file `source`, links followed. A project may
    /// be someone else's. The folders around it are the user's own.
    fn may_reach(&self, context: &Context, source: &Path, path: &Path) -> bool {
        let (gate, place) = (&context.gate, || {
            context.workspace.place(&path.to_string_lossy())
        });
        // In a chat that was started in the home folder, the root holds the user's own files too.
        let is_own = source.starts_with(self.home.join(".claude"))
            || source
                .parent()
                .is_some_and(|folder| self.home.starts_with(folder));
        is_own || !source.starts_with(&self.root) || gate.may_quote(&place())
    }

    /// What applies from the start: the user's own file, then each folder's down to `folder`.
    pub fn load(&mut self, context: &Context, settings: &Settings) -> Loaded {
        let mut folders: Vec<_> = settings.folder.ancestors().collect();
        folders.reverse();
        let mut files = vec![self.home.join(".claude/CLAUDE.md")];
        files.extend(
            folders
                .iter()
                .flat_map(|folder| self.names.iter().map(|name| folder.join(name))),
        );
        let bases = settings.config_folders();
        let rules = bases.iter().flat_map(|base| {
            let files = markdown_files(&base.join(".claude/rules"));
            files.into_iter().map(move |rule| (base, rule))
        });
        for (base, rule) in rules {
            let text = places::read_text(&rule).unwrap_or_default();
            let Ok((RuleHead { paths: Some(paths) }, _)) = frontmatter::split(text.as_bytes())
            else {
                files.push(rule);
                continue;
            };
            let mut globs = GitignoreBuilder::new(base);
            paths
                .list()
                .iter()
                .for_each(|glob| drop(globs.add_line(None, glob)));
            self.scoped.extend(globs.build().map(|globs| (rule, globs)));
        }
        files.extend(bases.iter().map(|it| it.join(".vibing/system-prompt.md")));
        let mut loaded = Loaded::default();
        files
            .iter()
            .for_each(|file| self.read(context, file, &mut Vec::new(), &mut loaded));
        loaded
    }

    /// What applies once `file` is touched, given the folders that had not been entered before.
    pub fn for_file(
        &self,
        context: &Context,
        file: &Path,
        new_folders: &[&Path],
    ) -> Vec<(String, String)> {
        if !file.starts_with(&self.root) {
            return Vec::new();
        }
        let in_folders = new_folders
            .iter()
            .flat_map(|folder| self.names.iter().map(|name| folder.join(name)));
        let matching = self
            .scoped
            .iter()
            .filter(|(_, globs)| file.starts_with(globs.path()))
            .filter(|(_, globs)| globs.matched_path_or_any_parents(file, false).is_ignore());
        let texts = in_folders
            .chain(matching.map(|(rule, _)| rule.clone()))
            .map(|source| {
                let mut loaded = Loaded::default();
                self.read(context, &source, &mut Vec::new(), &mut loaded);
                (context.workspace.name(&source), loaded.text)
            });
        texts.filter(|(_, text)| !text.is_empty()).collect()
    }

    /// `importers` are the files through which `path` was reached, outermost first.
    fn read(
        &self,
        context: &Context,
        path: &Path,
        importers: &mut Vec<PathBuf>,
        loaded: &mut Loaded,
    ) {
        let Some((resolved, size)) = path
            .metadata()
            .ok()
            .filter(|it| it.is_file())
            .and_then(|it| Some((path.canonicalize().ok()?, it.len())))
        else {
            return;
        };
        let name = context.workspace.name(path);
        let barred = |source: &PathBuf| !self.may_reach(context, source, path);
        if importers.contains(&resolved) {
            let chain: Vec<_> = importers
                .iter()
                .map(|it| context.workspace.name(it))
                .collect();
            return loaded.problems.push(format!(
                "Imports go round in a cycle: {} → {name}",
                chain.join(" → ")
            ));
        } else if loaded.files.contains(&resolved) || importers.len() > MAX_IMPORT_DEPTH {
            return;
        } else if !self.may_load(context, path) || importers.iter().any(barred) {
            return tracing::info!(name, "instructions passed over, as they may not be read");
        } else if size > MAX_FILE_BYTES {
            return loaded.problems.push(format!(
                "{name} is larger than {} KB",
                MAX_FILE_BYTES / 1024
            ));
        }
        let text = match places::read_text(path) {
            Ok(text) if text.trim().is_empty() => return,
            Ok(text) => text,
            Err(error) => return loaded.problems.push(format!("Cannot read {name}: {error}")),
        };
        // An instruction file is written for the model. One that it imports may not have been.
        let shown = if importers.is_empty() {
            text.as_str().into()
        } else {
            Scanner::certain().mask_for_model(&text)
        };
        loaded.text += &format!("Instructions from {name}:\n\n{}\n\n", shown.trim());
        loaded.files.push(resolved.clone());
        importers.push(resolved);
        for import in imports(&text) {
            let target = match import.strip_prefix("~/") {
                Some(rest) => self.home.join(rest),
                None => path.with_file_name(import),
            };
            self.read(context, &target, importers, loaded);
        }
        importers.pop();
    }
}

/// The words that start with `@`, outside code. Those that name no file are just words.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let prose = text
        .split("```")
        .step_by(2)
        .flat_map(|it| it.lines())
        .flat_map(|it| it.split('`').step_by(2));
    let words = prose.flat_map(str::split_whitespace);
    words
        .filter_map(|word| word.strip_prefix('@'))
        .map(|it| it.trim_end_matches(['.', ',', ';', ':', ')']))
}
