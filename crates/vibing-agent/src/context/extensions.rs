//! The commands, skills and agents in `.claude/`, of the project and of the user.
//!
//! They are prompts. What they say of permissions can only narrow: `allowed-tools` and
//! `permissionMode` grant nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use vibing_core::chat::frontmatter;

use crate::engine::Settings;
use crate::{Error, Result, places};

const MAX_FOLDER_DEPTH: usize = 4;
const MAX_DESCRIPTION: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A skill or a command: they differ only in where they are kept.
    Skill,
    Agent,
}

/// A list, or words with commas between them.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Words {
    List(Vec<String>),
    Text(String),
}

impl Words {
    pub fn list(&self) -> Vec<&str> {
        match self {
            Self::List(words) => words.iter().map(String::as_str).collect(),
            Self::Text(text) if text.contains('{') => vec![text],
            Self::Text(text) => text.split(',').map(str::trim).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Head {
    name: Option<String>,
    description: Option<String>,
    pub argument_hint: Option<String>,
    disable_model_invocation: bool,
    user_invocable: Option<bool>,
    pub model: Option<String>,
    pub tools: Option<Words>,
    #[serde(rename = "disallowedTools")]
    pub disallowed_tools: Option<Words>,
    #[serde(rename = "permissionMode")]
    pub permission_mode: Option<String>,
    #[serde(rename = "maxTurns")]
    pub max_turns: Option<usize>,
    pub skills: Option<Words>,
}

#[derive(Clone, Debug)]
pub struct Extension {
    pub name: String,
    pub path: PathBuf,
    pub head: Head,
    pub body: String,
}

impl Extension {
    fn read(path: &Path, name: String) -> Result<Self, String> {
        let broken = |problem: &dyn ToString| {
            format!("{} is broken: {}", path.display(), problem.to_string())
        };
        let text = places::read_text(path).map_err(|error| broken(&error))?;
        let text = quote_free_text(&text);
        let (head, body) =
            frontmatter::split::<Head>(text.as_bytes()).map_err(|error| broken(&error))?;
        Ok(Self {
            name: head.name.clone().unwrap_or(name),
            path: path.into(),
            body: String::from_utf8_lossy(body).trim().into(),
            head,
        })
    }

    /// On one line. Without one of its own, the first line of the body.
    pub fn description(&self) -> String {
        let text = self
            .head
            .description
            .as_deref()
            .or(self.body.lines().next())
            .unwrap_or_default();
        text.split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(MAX_DESCRIPTION)
            .collect()
    }

    pub fn is_for_user(&self) -> bool {
        self.head.user_invocable != Some(false)
    }

    pub fn is_for_model(&self) -> bool {
        !self.head.disable_model_invocation
    }

    /// The body with `$ARGUMENTS`, and `$0` and so on for each word, filled in.
    pub fn expand(&self, arguments: &str) -> String {
        let words: Vec<_> = arguments.split_whitespace().collect();
        let mut pieces = self.body.split('$');
        let mut text = String::from(pieces.next().unwrap_or_default());
        let mut used = false;
        for piece in pieces {
            let digits = piece.len()
                - piece
                    .trim_start_matches(|it: char| it.is_ascii_digit())
                    .len();
            let word = piece[..digits]
                .parse()
                .ok()
                .and_then(|at: usize| words.get(at));
            let filled = match piece.strip_prefix("ARGUMENTS") {
                Some(rest) => Some((arguments, rest)),
                None => word.map(|&word| (word, &piece[digits..])),
            };
            used |= filled.is_some();
            let (value, rest) = filled.unwrap_or(("$", piece));
            text.extend([value, rest]);
        }
        if !used && !arguments.is_empty() {
            text += &format!("\n\nArguments: {arguments}");
        }
        if self.path.ends_with("SKILL.md") {
            text += &format!(
                "\n\n(This skill's own files are in {}.)",
                self.path.with_file_name("").display()
            );
        }
        text
    }
}

/// These two keys hold free text in such files, as in `argument-hint: [file] [reason]`, which is
/// no YAML until it is quoted.
fn quote_free_text(text: &str) -> String {
    let head = frontmatter::rows(text.as_bytes())
        .ok()
        .flatten()
        .unwrap_or_default();
    let lines: Vec<_> = text.split('\n').collect();
    let quoted = lines.iter().enumerate().map(|(row, &line)| {
        let one_line = head.contains(&row) && !lines[row + 1].starts_with(' ');
        match line.split_once(": ").filter(|_| one_line) {
            Some((key @ "argument-hint", value)) if !value.starts_with(['"', '\'']) => {
                format!("{key}: {}", serde_json::Value::from(value))
            }
            Some((key @ "description", value)) if value.starts_with(char::is_alphanumeric) => {
                format!("{key}: {}", serde_json::Value::from(value))
            }
            _ => line.into(),
        }
    });
    quoted.collect::<Vec<_>>().join("\n")
}

#[derive(Clone, Debug, Default)]
pub struct Extensions(BTreeMap<(Kind, String), Result<Extension, String>>);

impl Extensions {
    /// The nearest to the working folder wins, and a skill over a command of the same name.
    pub fn find(home: &Path, settings: &Settings, may_load: &dyn Fn(&Path) -> bool) -> Self {
        let mut found = Self::default();
        for (kind, folder) in [
            (Kind::Skill, "commands"),
            (Kind::Skill, "skills"),
            (Kind::Agent, "agents"),
        ] {
            let bases = [home].into_iter().chain(settings.config_folders());
            for base in bases.map(|it| it.join(".claude").join(folder)) {
                let files = match folder {
                    "skills" => entries(&base)
                        .iter()
                        .map(|it| it.join("SKILL.md"))
                        .filter(|it| it.is_file())
                        .collect(),
                    _ => markdown_files(&base),
                };
                for path in files.into_iter().filter(|path| may_load(path)) {
                    let named = if folder == "skills" {
                        path.with_file_name("")
                    } else {
                        path.with_extension("")
                    };
                    let name = named
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .into_owned();
                    let read = Extension::read(&path, name.clone());
                    let name = read.as_ref().map_or(name, |it| it.name.clone());
                    found.0.insert((kind, name.to_lowercase()), read);
                }
            }
        }
        found
    }

    pub fn get(&self, kind: Kind, name: &str) -> Result<Option<&Extension>> {
        let found = self.0.get(&(kind, name.to_lowercase()));
        found
            .map(|read| read.as_ref().map_err(Error::refused))
            .transpose()
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Extension> {
        self.0
            .iter()
            .filter(move |((of, _), _)| *of == kind)
            .filter_map(|(_, read)| read.as_ref().ok())
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = String> {
        self.0
            .values()
            .filter_map(|read| read.as_ref().err().cloned())
    }

    /// The list from which the model chooses. Empty if there is nothing on it.
    pub(super) fn catalogue(&self, kind: Kind, heading: &str) -> String {
        let offered = self.all(kind).filter(|it| it.is_for_model());
        let lines: String = offered
            .map(|it| format!("\n- {}: {}", it.name, it.description()))
            .collect();
        if lines.is_empty() {
            lines
        } else {
            format!("{heading}{lines}")
        }
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
        .collect();
    paths.sort();
    paths
}

pub(super) fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut level = entries(folder);
    for _ in 0..MAX_FOLDER_DEPTH {
        let is_markdown = |path: &&PathBuf| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("md"))
                && path.is_file()
        };
        files.extend(level.iter().filter(is_markdown).cloned());
        level = level
            .iter()
            .filter(|it| it.is_dir())
            .flat_map(|it| entries(it))
            .collect();
    }
    files
}
