//! Where a chat works, and which files there need special care.

use std::borrow::Cow;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::access::Place;
use super::builtin;

/// The paths are canonical.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The top of the work tree, or outside git the working folder.
    pub root: PathBuf,
    /// The working folder, which is `root` or lies under it.
    pub folder: PathBuf,
    pub home: PathBuf,
    /// Holds the journals and ledgers of all projects, with the text of secret files.
    pub state: PathBuf,
    /// The part of `state` that holds the long output of this chat's commands, with secrets masked.
    pub output: Option<PathBuf>,
    /// Further folders in which every change asks: chats, grants, configuration.
    pub protected: Vec<PathBuf>,
    pub autorun: Option<Arc<dyn AutorunFiles>>,
    pub sandbox: Option<Arc<dyn SandboxFacts>>,
}

/// Why a file would later run by itself, so that changing it is as good as running a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Autorun {
    GitHook,
    /// A hook or an MCP server names it.
    Script,
    /// A start-up file is a link to it.
    StartupFile,
    /// It is part of Neovim's configuration. A rule with a path can allow changes to these.
    EditorConfig,
    /// A language server that the user does not trust with the project builds with it.
    BuildFile,
}

/// Finding these files takes I/O, which the policy leaves to its caller.
pub trait AutorunFiles: Debug + Send + Sync {
    fn kind_of(&self, place: &Place) -> Option<Autorun>;

    /// Those that can be listed, which are all but the build files. They need not exist.
    fn listed(&self) -> Vec<PathBuf>;
}

/// What the policy has to know about the machine and the repository to place a command.
pub trait SandboxFacts: Debug + Send + Sync {
    /// Why commands cannot be confined, as part of a sentence.
    fn problem(&self) -> Option<String>;

    /// Whether a path is in a toolchain or a package cache.
    fn is_dependency(&self, path: &Path) -> bool;

    /// The names of the git hooks that are installed.
    fn git_hooks(&self) -> Vec<String>;

    fn signs_commits(&self) -> bool;

    /// Whether git's history is known to hold a file that commands may not read.
    fn history_has_hidden_files(&self) -> bool;

    /// Whether the user has agreed to staging in this turn, and its commit is still to come.
    fn is_commit_approved(&self) -> bool;
}

impl Site {
    /// Relative inside the project, else absolute.
    pub fn show<'a>(&self, path: &'a Path) -> Cow<'a, str> {
        match path.strip_prefix(&self.root) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            inside => inside.unwrap_or(path).to_string_lossy(),
        }
    }

    /// The home folder and the folders above it are never a project.
    pub fn is_project(&self) -> bool {
        !self.home.starts_with(&self.root)
    }

    /// Whether a file belongs to the project.
    pub fn holds(&self, place: &Place) -> bool {
        self.is_project() && place.resolved.starts_with(&self.root)
    }

    /// Whether a file belongs to a toolchain or a package cache.
    pub fn is_dependency(&self, place: &Place) -> bool {
        (self.sandbox.as_ref()).is_some_and(|it| it.is_dependency(&place.resolved))
    }

    pub fn is_output(&self, place: &Place) -> bool {
        self.output
            .as_ref()
            .is_some_and(|it| place.resolved.starts_with(it))
    }

    /// Whether a file's name or place says that it holds secrets.
    pub fn is_secret(&self, place: &Place) -> bool {
        let is_state =
            place.resolved.starts_with(&self.state) && !self.root.starts_with(&self.state);
        is_state && !self.is_output(place) || builtin::is_secret(place, &self.root)
    }

    /// Whether a file is of a kind in which a likely secret should be taken for a real one.
    pub fn may_hold_tokens(&self, place: &Place) -> bool {
        builtin::may_hold_tokens(place, &self.root)
    }

    /// Why a file that the project does not hold needs a rule of its own.
    pub(super) fn why_outside(&self) -> &'static str {
        if self.is_project() {
            "it is outside the project"
        } else {
            "this chat was started in the home folder or above it, which is not a project"
        }
    }
}
