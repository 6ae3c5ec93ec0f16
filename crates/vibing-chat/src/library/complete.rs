//! Completion in a chat: commands and their arguments, mentions, paths, and the frontmatter.

use serde::Serialize;
use vibing_agent::App;
use vibing_agent::context::{Extensions, Kind};
use vibing_agent::engine::Settings;
use vibing_core::chat::mention::Mention;
use vibing_core::options::PermissionMode;
use vibing_protocol::{Cursor, Listed};

use super::files::Indexes;

const MOST_PATHS: usize = 50;
const MODES: [&str; 4] = ["code", "plan", "explore", "auto"];
const TOOLS: [&str; 17] = [
    "Read",
    "Edit",
    "Write",
    "Glob",
    "Grep",
    "Bash",
    "Agent",
    "Skill",
    "Memory",
    "WebFetch",
    "WebSearch",
    "Lsp",
    "Ex",
    "Lua",
    "Network",
    "Unconfined",
    "Writable",
];
const KEYS: [&str; 13] = [
    "title",
    "tags",
    "pinned",
    "mode",
    "model",
    "effort",
    "provider",
    "language",
    "working_dir",
    "permissions_mode",
    "permissions_allow",
    "permissions_ask",
    "permissions_deny",
];
const MENTIONS: [(&str, &str); 8] = [
    ("@file:", "A file, a folder, or some lines"),
    ("@agent:", "Hand the task to an agent"),
    ("@buffer", "The buffer in your code window"),
    ("@selection", "What you last selected there"),
    ("@terminal", "The end of your latest terminal"),
    ("@diagnostics", "The editor's diagnostics"),
    ("@quickfix", "The quickfix list"),
    ("@diff", "The uncommitted changes"),
];

#[derive(Default, Serialize)]
pub struct Completion {
    /// Each item replaces the line from this byte to the cursor.
    start: usize,
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    word: String,
    detail: String,
    kind: &'static str,
}

fn item(kind: &'static str, word: impl Into<String>, detail: impl Into<String>) -> Item {
    Item {
        word: word.into(),
        detail: detail.into(),
        kind,
    }
}

/// The items that start with `typed`, then those that hold it after its sigil.
fn narrowed(mut items: Vec<Item>, typed: &str) -> Vec<Item> {
    let typed = typed.to_lowercase();
    items.retain(|it| {
        it.word
            .to_lowercase()
            .contains(typed.strip_prefix('/').unwrap_or(&typed))
    });
    items.sort_by_key(|it| !it.word.to_lowercase().starts_with(&typed));
    items
}

pub fn extensions(app: &App, settings: &Settings) -> Extensions {
    Extensions::find(&app.places.home, settings, &|_| true)
}

pub struct Source<'a> {
    pub app: &'a App,
    pub settings: &'a Settings,
    pub skills: &'a [Listed],
    pub files: &'a Indexes,
}

impl Source<'_> {
    pub fn complete(&self, cursor: &Cursor) -> Completion {
        let line = &cursor.before;
        let word = line
            .rsplit([' ', '\t', '(', '[', ','])
            .next()
            .unwrap_or_default();
        // Japanese has no space before a mention.
        let mention = word.match_indices('@').map(|(at, _)| word.split_at(at));
        let mention = mention
            .into_iter()
            .find(|(before, _)| !before.ends_with(|it: char| it.is_ascii()));
        let command = line.strip_prefix('/').map(|it| it.split_once(' '));
        let (typed, items) = match (&cursor.frontmatter, mention, command) {
            (Some(above), ..) => (word, self.setting(above, line, word)),
            (None, Some((_, mention)), _) => (mention, self.mentions(mention)),
            (None, None, Some(None)) => (line.as_str(), self.commands(line)),
            (None, None, Some(Some((name, _)))) => {
                let word = word.trim_start_matches('-');
                (word, self.values(&name.to_lowercase(), word, None))
            }
            (None, None, None) => return Completion::default(),
        };
        Completion {
            start: line.len() - typed.len(),
            items,
        }
    }

    fn commands(&self, typed: &str) -> Vec<Item> {
        let all = crate::commands::all_commands(self.skills, &extensions(self.app, self.settings));
        let items = all
            .into_iter()
            .map(|it| item("command", format!("/{}", it.name), it.description));
        narrowed(items.collect(), typed)
    }

    fn mentions(&self, typed: &str) -> Vec<Item> {
        if typed.starts_with("@agent:") {
            let extensions = extensions(self.app, self.settings);
            let agents = extensions.all(Kind::Agent);
            let agents =
                agents.map(|it| item("mention", format!("@agent:{}", it.name), it.description()));
            return narrowed(agents.collect(), typed);
        }
        let query = typed.strip_prefix("@file:").unwrap_or(&typed[1..]);
        let kinds = MENTIONS
            .iter()
            .filter(|(word, _)| word.starts_with(typed) && *word != typed);
        let mut items: Vec<_> = kinds
            .map(|&(word, detail)| item("mention", word, detail))
            .collect();
        // A bare `@` shows what can be mentioned, and not yet the files.
        if typed != "@" {
            items.extend(
                self.paths(query.trim_start_matches('"'), false)
                    .into_iter()
                    .map(|path| Item {
                        word: Mention::File {
                            path: path.word,
                            lines: None,
                        }
                        .to_string(),
                        ..path
                    }),
            );
        }
        items
    }

    fn setting(&self, above: &str, line: &str, typed: &str) -> Vec<Item> {
        let entries = || {
            above
                .lines()
                .chain([line])
                .rev()
                .filter_map(|it| it.split_once(':'))
        };
        if line == typed {
            let unset = KEYS
                .iter()
                .filter(|key| entries().all(|(it, _)| it != **key));
            return narrowed(
                unset
                    .map(|key| item("value", format!("{key}:"), ""))
                    .collect(),
                typed,
            );
        }
        let key = entries().find(|(key, _)| !key.starts_with([' ', '-']));
        let provider = entries().find(|(key, _)| *key == "provider");
        self.values(
            key.map_or("", |it| it.0),
            typed,
            provider.map(|it| it.1.trim()),
        )
    }

    /// What the command or the key `name` takes.
    fn values(&self, name: &str, typed: &str, provider: Option<&str>) -> Vec<Item> {
        let fixed = |words: &[&str]| words.iter().map(|&it| it.into()).collect();
        let providers = &self.app.providers;
        let words: Vec<String> = match name {
            "context" => return self.paths(typed, false),
            "cwd" | "working_dir" => return self.paths(typed, true),
            "mode" => fixed(&MODES),
            "effort" => fixed(&Settings::EFFORTS),
            "pinned" => fixed(&["true", "false"]),
            "provider" => providers.names(),
            "model" => {
                let provider = providers.get(provider.unwrap_or(&self.settings.provider));
                provider.map(|it| it.models().to_vec()).unwrap_or_default()
            }
            "permissions" | "perm" | "permissions_mode" | "permission_mode" => {
                PermissionMode::ALL.map(|it| it.to_string()).into()
            }
            name if ["allow", "ask", "deny"].contains(&name.trim_start_matches("permissions_")) => {
                fixed(&TOOLS)
            }
            _ => Vec::new(),
        };
        narrowed(
            words.into_iter().map(|it| item("value", it, "")).collect(),
            typed,
        )
    }

    /// A path that starts with `/`, `~/`, `./` or `../` is completed a folder at a time, ignored
    /// files included. Any other is looked for in the whole tree.
    fn paths(&self, typed: &str, only_folders: bool) -> Vec<Item> {
        let path = |name: &str| {
            item(
                if name.ends_with('/') {
                    "folder"
                } else {
                    "file"
                },
                name,
                "",
            )
        };
        if !["/", "~/", "./", "../"]
            .iter()
            .any(|it| typed.starts_with(it))
        {
            let index = self.files.of(&self.settings.folder);
            return index
                .find(typed, only_folders, MOST_PATHS)
                .into_iter()
                .map(path)
                .collect();
        }
        let (parent, start) = typed.split_at(typed.rfind('/').map_or(0, |at| at + 1));
        let entries = self
            .app
            .places
            .expand(parent, &self.settings.folder)
            .read_dir();
        let names = entries.into_iter().flatten().flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok();
            let name = name.filter(|it| it.starts_with(start) && !it.contains(char::is_control))?;
            let slash = if entry.path().is_dir() { "/" } else { "" };
            (!only_folders || !slash.is_empty()).then(|| format!("{parent}{name}{slash}"))
        });
        let mut names: Vec<_> = names.collect();
        names.sort();
        names.iter().take(MOST_PATHS).map(|it| path(it)).collect()
    }
}
