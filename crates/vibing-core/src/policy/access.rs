//! What a tool call does, which is what it is judged by.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Read(Place),
    /// Reading text in which a secret was found, though the file's name does not say so.
    Secret(Place),
    Write(Place),
    Shell(ShellCall),
    /// Ex commands or Lua, which count as a shell line that cannot be parsed.
    Script(String),
    Fetch {
        url: String,
        /// Whether the host is on this machine or a private network.
        private: bool,
    },
    /// A use of the tool that only its own name and `argument` describe: a skill, an MCP tool.
    Use {
        argument: String,
        changes: bool,
    },
}

/// A command line, and what the model asks for beyond the usual sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShellCall {
    pub line: String,
    pub wants_network: bool,
    pub wants_no_sandbox: bool,
    pub reads: Vec<Place>,
    pub writes: Vec<Place>,
    /// A hidden or read-only file that the line's git commands would have to handle.
    pub git_obstacle: Option<String>,
}

/// What the git commands of a line may do to files, as far as their words say.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct GitWork {
    /// Whether one of them rewrites files, as a checkout, a merge or a stash does.
    pub rewrites_files: bool,
    /// The words that may name a commit whose files they check out, or whose change they apply.
    pub revisions: Vec<String>,
    /// The words that may name a file.
    pub paths: Vec<String>,
    /// The words that may name a folder which they move or remove.
    pub folders: Vec<String>,
}

impl From<&str> for ShellCall {
    fn from(line: &str) -> Self {
        Self {
            line: line.into(),
            ..Self::default()
        }
    }
}

/// A path, both as it was spelled and as it resolves. Both are absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// With `.` and `..` folded away, and links left alone.
    pub spelled: PathBuf,
    /// With links followed, as far as the path exists.
    pub resolved: PathBuf,
}

impl Place {
    /// For a path that has no links in it.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let resolved = path.into();
        Self {
            spelled: resolved.clone(),
            resolved,
        }
    }
}

/// A question to the file system. `folder` is canonical, and is where a relative path starts.
#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    /// The one place that this path names, whether or not it exists.
    Path { folder: &'a Path, path: &'a Path },
    /// The existing places that match `pattern`, a path with shell wildcards.
    Matches { folder: &'a Path, pattern: &'a str },
}

/// The policy's only way to the file system.
pub type Resolver<'a> = &'a dyn Fn(Lookup<'_>) -> Vec<Place>;

impl Access {
    /// Whether it can change anything.
    pub fn changes(&self) -> bool {
        match self {
            Self::Read(_) | Self::Secret(_) | Self::Fetch { .. } => false,
            Self::Write(_) | Self::Shell(_) | Self::Script(_) => true,
            Self::Use { changes, .. } => *changes,
        }
    }
}
