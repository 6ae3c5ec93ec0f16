//! The files that ask first with no rule that says so.

use std::path::Path;

use super::access::Place;
use crate::secrets::is_secret_path;

/// Files and folders that make programs run, or that hold the agent's rights and history.
pub const PROTECTED_NAMES: [&str; 23] = [
    ".git",
    ".gitconfig",
    ".vibing",
    ".claude",
    ".claude.json",
    ".mcp.json",
    ".nvim.lua",
    ".nvimrc",
    ".exrc",
    ".lazy.lua",
    ".neoconf.json",
    ".vscode",
    ".envrc",
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".zlogin",
    ".bash_login",
    ".bash_aliases",
    ".vimrc",
];

pub(super) fn is_secret(place: &Place, root: &Path) -> bool {
    // A process's environment holds the keys that children are not given.
    place.resolved.starts_with("/proc") && place.resolved.ends_with("environ")
        || spellings(place, root).any(|path| is_secret_path(&path))
}

/// Whether a file is a chat, or configures git, a shell or an agent. People keep tokens in these.
pub(super) fn may_hold_tokens(place: &Place, root: &Path) -> bool {
    spellings(place, root).any(|path| {
        let (folders, name) = path.rsplit_once('/').unwrap_or(("", &path));
        PROTECTED_NAMES.contains(&name)
            || name.ends_with(".vibing")
            || folders.split('/').any(|it| it == ".git") && name.starts_with("config")
            || folders.ends_with(".claude") && name.ends_with(".json")
    })
}

pub(super) fn is_protected(place: &Place, root: &Path) -> bool {
    spellings(place, root).any(|path| {
        path.ends_with(".vibing") || path.split('/').any(|part| PROTECTED_NAMES.contains(&part))
    })
}

/// Whether a file or folder of this name is protected wherever it is.
pub fn is_protected_name(name: &str) -> bool {
    let mut names = PROTECTED_NAMES.iter();
    name.starts_with('.') && names.any(|it| it.eq_ignore_ascii_case(name))
        || name.ends_with(".vibing")
}

/// Both spellings in lower case, without the project's own folder, whatever that is called.
fn spellings(place: &Place, root: &Path) -> impl Iterator<Item = String> {
    let differs = place.spelled.as_os_str() != place.resolved.as_os_str();
    let paths = std::iter::once(&place.resolved).chain(differs.then_some(&place.spelled));
    paths.map(move |path| {
        let path = path.strip_prefix(root).unwrap_or(path);
        path.to_string_lossy().to_lowercase()
    })
}
