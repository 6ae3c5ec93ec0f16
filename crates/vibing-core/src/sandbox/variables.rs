//! The environment of a confined command.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::environment::Environment;
use crate::secrets::{KnownSecrets, Scanner, is_secret_variable};

/// These lead to programs outside the sandbox, which cannot be reached.
const OUTSIDE: [&str; 7] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "DOCKER_HOST",
    "GPG_AGENT_INFO",
    "SSH_AUTH_SOCK",
    "TMUX",
    "WAYLAND_DISPLAY",
];

/// These parts of a name are too common in code to mask its values, but a variable that has one holds
/// a credential.
const CREDENTIALS: [&str; 9] = [
    "_AUTH_",
    "_BW_SESSION_",
    "_CONNECTION_STRING_",
    "_COOKIE_",
    "_DSN_",
    "_OP_SESSION_",
    "_PAT_",
    "_SK_",
    "_WEBHOOK_",
];

/// Variables that name a cache, and its folder among the sandbox's own caches.
const CACHES: [(&str, &str); 7] = [
    ("CCACHE_DIR", "ccache"),
    ("GOCACHE", "go-build"),
    ("PIP_CACHE_DIR", "pip"),
    ("SCCACHE_DIR", "sccache"),
    ("UV_CACHE_DIR", "uv"),
    ("XDG_STATE_HOME", "state"),
    ("npm_config_cache", "npm"),
];

/// Without these, a package manager that finds no network tries again for a minute or more.
const OFFLINE: [(&str, &str); 3] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("PIP_RETRIES", "0"),
    ("npm_config_fetch_retries", "0"),
];

/// The sandbox's own folders, by the paths at which commands find them.
pub struct OwnFolders {
    pub temporary: PathBuf,
    pub cache: PathBuf,
}

/// How a confined command's variables differ from the client's.
#[derive(Debug, Default)]
pub struct Variables {
    /// The names of those that are left out because they look like secrets.
    pub secret: Vec<String>,
    /// A variable with no value is removed.
    pub changes: Vec<(OsString, Option<OsString>)>,
}

impl Variables {
    pub fn new(environment: &Environment, own: &OwnFolders, has_network: bool) -> Self {
        let mut variables = Self::default();
        let scanner = Scanner::likely(KnownSecrets::new());
        for (original, value) in environment.inherited() {
            let name = original.to_string_lossy();
            let is_proxy = name.to_ascii_lowercase().ends_with("_proxy");
            let value = value.as_encoded_bytes();
            let words = format!("_{}_", name.to_ascii_uppercase());
            let has_secret_name =
                is_secret_variable(&name) || CREDENTIALS.iter().any(|it| words.contains(it));
            // Git refuses to run if one of these is missing.
            let has_secret_name = has_secret_name && !name.starts_with("GIT_CONFIG_KEY_");
            let is_secret = !is_proxy && (has_secret_name || !scanner.find(value).is_empty());
            if is_secret && name.starts_with("GIT_CONFIG_VALUE_") {
                variables.set(original, "");
            } else if is_secret || is_proxy && !has_network || OUTSIDE.contains(&&*name) {
                variables.changes.push((original.into(), None));
            }
            variables.secret.extend(is_secret.then(|| name.into()));
        }
        // Git's upkeep would take the work trees that it cannot see for deleted ones.
        let count = environment
            .text("GIT_CONFIG_COUNT")
            .and_then(|it| it.parse().ok())
            .unwrap_or(0);
        for (index, (key, value)) in
            (count..).zip([("gc.auto", "0"), ("maintenance.auto", "false")])
        {
            variables.set(format!("GIT_CONFIG_KEY_{index}"), key);
            variables.set(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        variables.set("GIT_CONFIG_COUNT", (count + 2usize).to_string());
        for name in ["TMPDIR", "XDG_RUNTIME_DIR"] {
            variables.set(name, &own.temporary);
        }
        variables.set("XDG_CACHE_HOME", &own.cache);
        for (name, folder) in CACHES {
            variables.set(name, own.cache.join(folder));
        }
        if environment
            .text("CARGO_TARGET_DIR")
            .is_some_and(|it| it.starts_with('/'))
        {
            variables.set("CARGO_TARGET_DIR", own.cache.join("cargo-target"));
        }
        for (name, value) in OFFLINE.into_iter().filter(|_| !has_network) {
            variables.set(name, value);
        }
        variables
    }

    fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.changes.push((name.into(), Some(value.into())));
    }
}
