//! The files that later run by themselves: git's hooks, the scripts that hooks and MCP servers name,
//! and whatever a start-up file is a link to.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use ignore::WalkBuilder;
use serde_json::Value;
use vibing_core::environment::Environment;
use vibing_core::policy::{Autorun, AutorunFiles, PROTECTED_NAMES, Place, Site};

use super::claude_settings;
use super::scripts::{scripts_run_by, sourced_by, text_of};
use super::servers::ServerTrust;
use crate::git::Reader;
use crate::workspace::{expand, resolve};

/// In the home folder, beside [`PROTECTED_NAMES`].
const IN_HOME: [&str; 9] = [
    ".claude/hooks",
    ".claude/settings.json",
    ".ssh/config",
    ".ssh/rc",
    ".tmux.conf",
    ".vim",
    ".wezterm.lua",
    ".xprofile",
    "Library/LaunchAgents",
];
const IN_CONFIG: [&str; 11] = [
    "autostart",
    "direnv",
    "fish",
    "git",
    "hypr",
    "nushell",
    "systemd/user",
    "tmux",
    "vibing",
    "wezterm",
    "zsh",
];

/// Hook managers, and the files from which they take the commands to run.
const HOOK_MANAGERS: [(&str, &[&str]); 3] = [
    ("pre_commit", &[".pre-commit-config.yaml"]),
    (
        "lefthook",
        &[
            "lefthook.yml",
            ".lefthook.yml",
            "lefthook-local.yml",
            ".lefthook",
        ],
    ),
    (
        "lint-staged",
        &[
            ".lintstagedrc",
            ".lintstagedrc.json",
            ".lintstagedrc.js",
            "lint-staged.config.js",
        ],
    ),
];

/// The keys of Claude Code's settings that hold commands.
const CLAUDE_COMMAND_KEYS: [&str; 7] = [
    "hooks",
    "statusLine",
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "otelHeadersHelper",
    "fileSuggestion",
];

/// Limits on the search for links in one configuration folder.
const DEEPEST_LINK: usize = 5;
const MOST_ENTRIES: usize = 5000;

/// Looks for the files when a change is first judged, so a turn that only reads does not pay for it.
#[derive(Debug)]
pub struct Finder {
    site: Site,
    environment: Environment,
    /// The command lines of the MCP servers that may run.
    server_commands: Vec<String>,
    servers: Arc<ServerTrust>,
    found: OnceLock<Vec<(PathBuf, Autorun)>>,
}

impl Finder {
    pub fn new(
        site: Site,
        environment: Environment,
        server_commands: Vec<String>,
        servers: Arc<ServerTrust>,
    ) -> Self {
        Self {
            site,
            environment,
            server_commands,
            servers,
            found: OnceLock::new(),
        }
    }

    /// Canonical paths of files and folders. The kinds that no rule can allow come first.
    fn find(&self) -> Vec<(PathBuf, Autorun)> {
        let Site {
            root, folder, home, ..
        } = &self.site;
        let (hooks, mut commands) = git_hooks(root, home, &self.environment);
        commands.extend(claude_hook_commands(&self.site, &self.environment));
        commands.extend(self.server_commands.iter().cloned());
        let folders = [
            &[root.clone(), folder.clone()],
            &hooks[..hooks.len().min(1)],
        ]
        .concat();
        let scripts = scripts_run_by(commands, &folders, home);

        let variable = |name| self.environment.get(name);
        let config = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Into::into);
        // These three hold data, and are too large to search. Changes to them ask by their names.
        let names = PROTECTED_NAMES.iter();
        let names = names.filter(|name| ![".git", ".claude", ".vibing"].contains(name));
        let startup = (names.flat_map(|name| [home.join(name), root.join(name)]))
            .chain(IN_HOME.map(|name| home.join(name)))
            .chain(IN_CONFIG.map(|name| config.join(name)))
            .chain(variable("ZDOTDIR").map(|it| Path::new(&it).join(".zshrc")))
            .chain([
                root.join(".claude/settings.json"),
                root.join(".claude/hooks"),
            ]);
        let mut startup: Vec<_> = startup.collect();
        let texts = startup.iter().filter_map(|file| text_of(file));
        let sourced: Vec<_> = texts.flat_map(|text| sourced_by(&text, home)).collect();
        startup.extend(sourced);
        let editor = config.join(variable("NVIM_APPNAME").unwrap_or("nvim".as_ref()));

        let mut found = Vec::new();
        let mut add = |kind, paths: Vec<PathBuf>| {
            // Someone who works in such a folder must be able to allow changes to it.
            let kind_of = |path: &PathBuf| {
                if root.starts_with(path) {
                    Autorun::EditorConfig
                } else {
                    kind
                }
            };
            found.extend(paths.into_iter().map(|path| (kind_of(&path), path)));
        };
        add(
            Autorun::GitHook,
            hooks.iter().flat_map(|it| with_link_targets(it)).collect(),
        );
        add(Autorun::Script, scripts);
        add(
            Autorun::StartupFile,
            startup
                .iter()
                .flat_map(|it| with_link_targets(it))
                .collect(),
        );
        add(Autorun::EditorConfig, with_link_targets(&editor));
        found.sort_by_key(|(kind, _)| *kind == Autorun::EditorConfig);
        found.into_iter().map(|(kind, path)| (path, kind)).collect()
    }
}

impl AutorunFiles for Finder {
    fn kind_of(&self, place: &Place) -> Option<Autorun> {
        if self.servers.is_refused_build_file(place) {
            return Some(Autorun::BuildFile);
        }
        let mut found = self.found.get_or_init(|| self.find()).iter();
        let (_, kind) = found.find(|(path, _)| place.resolved.starts_with(path))?;
        Some(*kind)
    }

    fn listed(&self) -> Vec<PathBuf> {
        let found = self.found.get_or_init(|| self.find()).iter();
        found.map(|(path, _)| path.clone()).collect()
    }
}

/// Where `path` leads, and where the links inside it lead.
fn with_link_targets(path: &Path) -> Vec<PathBuf> {
    let mut targets = vec![resolve(path)];
    if path.is_dir() {
        let mut walk = WalkBuilder::new(path);
        walk.standard_filters(false).max_depth(Some(DEEPEST_LINK));
        walk.filter_entry(|entry| entry.file_name() != ".git");
        let entries = walk.build().flatten().take(MOST_ENTRIES);
        let links = entries.filter(|entry| entry.path_is_symlink());
        targets.extend(links.map(|link| resolve(link.path())));
    }
    targets
}

/// The hooks folder and the other files that tell git what to run, and the commands in them.
fn git_hooks(top: &Path, home: &Path, environment: &Environment) -> (Vec<PathBuf>, Vec<String>) {
    let git = top
        .join(".git")
        .exists()
        .then(|| Reader::open(top, environment).ok());
    let Some(git) = git.flatten() else {
        return Default::default();
    };
    let settings = git.settings();
    let folder = git.hooks_folder(top, home);
    let hooks = fs::read_dir(&folder).into_iter().flatten().flatten();
    let hooks = hooks.filter(|hook| !hook.file_name().to_string_lossy().ends_with(".sample"));
    let mut commands: Vec<_> = hooks.filter_map(|hook| text_of(&hook.path())).collect();
    let in_use = |name: &str| commands.iter().any(|it| it.contains(name));
    let managers = HOOK_MANAGERS.iter().filter(|(name, _)| in_use(name));
    let managed = managers
        .flat_map(|(_, files)| *files)
        .map(|it| top.join(it));
    let managed: Vec<_> = managed.collect();
    commands.extend(managed.iter().filter_map(|file| text_of(file)));
    let sections = ["core.", "filter.", "diff.", "merge.", "hook."];
    let programs =
        (settings.iter()).filter(|it| sections.iter().any(|s| it.key.starts_with_str(s)));
    commands.extend(programs.map(|it| it.value.to_string()));
    let mut files = [vec![folder], managed].concat();
    files.extend(settings.iter().filter_map(|it| it.file.clone()));
    // Git ignores an included file that does not exist, and so does not list it above.
    let includes = (settings.iter())
        .filter(|it| it.key.starts_with_str("include") && it.key.ends_with_str(".path"));
    files.extend(includes.filter_map(|it| {
        Some(expand(
            &it.value.to_str_lossy(),
            it.file.as_ref()?.parent()?,
            home,
        ))
    }));
    files.dedup();
    (files, commands)
}

fn claude_hook_commands(site: &Site, environment: &Environment) -> Vec<String> {
    fn strings(value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text.clone()],
            Value::Array(items) => items.iter().flat_map(strings).collect(),
            Value::Object(fields) => fields.values().flat_map(strings).collect(),
            _ => Vec::new(),
        }
    }
    let files = claude_settings::files(site, environment).into_iter();
    let texts = files.filter_map(|(path, _)| text_of(&path));
    let settings =
        texts.filter_map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')).ok());
    let commands = |it: Value| CLAUDE_COMMAND_KEYS.map(|key| strings(&it[key])).concat();
    settings.flat_map(commands).collect()
}
