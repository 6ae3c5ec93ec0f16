//! The one place that runs git.
//!
//! A project that came as an archive brings its own `.git/config`, which can name programs for git to
//! run. So git is started in one of two ways: to read, which runs none of those programs, or to do
//! something that the user asked for, which keeps them. Neither passes on an API key.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use bstr::{BString, ByteSlice};
use vibing_core::environment::Environment;

use crate::project::holds_home;
use crate::shell::child;
use crate::workspace::{blocking, expand};

/// The only variables that a reading git inherits. Those that end in `_` are prefixes.
const INHERITED: [&str; 14] = [
    "DEVELOPER_DIR",
    "GIT_CEILING_DIRECTORIES",
    "GIT_CONFIG_",
    "GIT_DIR",
    "GIT_EXEC_PATH",
    "GIT_WORK_TREE",
    "HOME",
    "HTTPS_PROXY",
    "LANG",
    "LC_",
    "SSH_AUTH_SOCK",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "https_proxy",
];

/// Options that keep `git diff` from running a program, in this repository or in a submodule.
pub const PLAIN_DIFF: [&str; 6] = [
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
    "--no-renames",
    "--ignore-submodules=dirty",
    "--submodule=short",
];

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}")]
    Start(#[from] io::Error),
    #[error("git: {0}")]
    Failed(String),
}

/// One entry of git's configuration.
#[derive(Clone, Debug)]
pub struct Setting {
    pub key: BString,
    pub value: BString,
    /// The file that it is in, if it is in one.
    pub file: Option<PathBuf>,
    /// Whether it comes from the repository, and not from the user or the system.
    pub is_local: bool,
}

impl Setting {
    /// `NAME`, if the key is `section.NAME.something`.
    fn subsection(&self, section: &str) -> Option<&[u8]> {
        let rest = self.key.strip_prefix(section.as_bytes())?;
        Some(rest.strip_prefix(b".")?.rsplit_once_str(".")?.0)
    }

    /// Whether it could make a fetch run a program. A partial clone fetches while it is read.
    fn redirects_fetch(&self) -> bool {
        let endings = [
            "sshcommand",
            "gitproxy",
            "askpass",
            "uploadpack",
            "helper",
            "vcs",
        ];
        self.key.starts_with(b"protocol.") || endings.iter().any(|it| self.key.ends_with_str(it))
    }
}

/// Reads a repository without running anything that the repository names. Its methods block.
#[derive(Clone, Debug)]
pub struct Reader {
    folder: PathBuf,
    program: PathBuf,
    path: OsString,
    environment: Environment,
    settings: Vec<Setting>,
}

impl Reader {
    /// Reads the configuration that applies in `folder`.
    pub fn open(folder: &Path, environment: &Environment) -> Result<Self, GitError> {
        // A repository may lie inside the project, as a submodule does.
        let tops = folder
            .ancestors()
            .filter(|it| it.join(".git").exists() && !holds_home(it));
        Self::open_within(folder, tops.last().unwrap_or(folder), environment)
    }

    /// The same, for a folder of the project at `project`.
    pub fn open_within(
        folder: &Path,
        project: &Path,
        environment: &Environment,
    ) -> Result<Self, GitError> {
        let top = work_tree(folder).unwrap_or(folder);
        let path = child::path_outside(project, environment);
        let mut reader = Self {
            folder: folder.into(),
            program: child::locate("git".as_ref(), Some(&path)),
            path,
            environment: environment.clone(),
            settings: Vec::new(),
        };
        let listing = reader.run(["config", "--list", "-z", "--show-scope", "--show-origin"])?;
        let fields: Vec<_> = listing.split_str("\0").collect();
        let entries = fields.as_chunks::<3>().0.iter();
        // Our own overrides have this scope.
        let entries = entries.filter(|[scope, ..]| *scope != b"command");
        let settings = entries.map(|&[scope, origin, entry]| {
            let (key, value) = entry.split_once_str("\n").unwrap_or((entry, b""));
            Setting {
                key: key.into(),
                value: value.into(),
                file: (origin.strip_prefix(b"file:")).map(|it| top.join(OsStr::from_bytes(it))),
                is_local: matches!(scope, b"local" | b"worktree"),
            }
        });
        reader.settings = settings.collect();
        Ok(reader)
    }

    /// Runs `work` on a reader for `folder`, off the async threads.
    pub async fn with<T: Send + 'static>(
        folder: &Path,
        environment: &Environment,
        work: impl FnOnce(&Self) -> Result<T, GitError> + Send + 'static,
    ) -> Result<T, GitError> {
        let (folder, environment) = (folder.to_owned(), environment.clone());
        blocking(move || work(&Self::open(&folder, &environment)?)).await
    }

    pub fn settings(&self) -> &[Setting] {
        &self.settings
    }

    /// The names of the filters that the repository itself defines. They are never run.
    pub fn local_filters(&self) -> Vec<&[u8]> {
        let mut names: Vec<_> = self.local("filter").collect();
        names.dedup();
        names
    }

    /// The tracked files that only a filter of the repository's own could make from what git holds.
    /// We run no such filter. The paths count from the top of the work tree.
    pub fn filtered(&self) -> HashSet<Vec<u8>> {
        if self.local_filters().is_empty() {
            return HashSet::new();
        }
        let listing = [
            "ls-files",
            "-z",
            "--full-name",
            ":/",
            ":(top,exclude,attr:!filter)",
        ];
        let paths = self.run(listing).unwrap_or_default();
        paths.split_str("\0").map(Vec::from).collect()
    }

    fn local(&self, section: &str) -> impl Iterator<Item = &[u8]> {
        let local = self.settings.iter().filter(|it| it.is_local);
        local.filter_map(move |it| it.subsection(section))
    }

    /// Returns what git printed.
    pub fn run<S: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = S>,
    ) -> Result<Vec<u8>, GitError> {
        self.run_with(|git| git.args(arguments))
    }

    pub fn run_with_input(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, GitError> {
        let input = file_with(input)?;
        self.run_with(|git| git.args(arguments).stdin(input))
    }

    /// Runs the command that `complete` makes, and returns what it printed.
    pub fn run_with(
        &self,
        complete: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Vec<u8>, GitError> {
        stdout_of(complete(&mut self.command()).output()?)
    }

    /// The last value of `key`, which is in lower case.
    pub fn setting(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|it| it.key == key)
    }

    /// The folder of the hooks that the user has written, for the work tree at `top`.
    pub fn hooks_folder(&self, top: &Path, home: &Path) -> PathBuf {
        let mut folder = match self.setting("core.hookspath") {
            Some(path) => expand(&path.value.to_str_lossy(), top, home),
            None => common_folder(top).join("hooks"),
        };
        // Husky keeps its own stubs in `.husky/_`, and those run the user's hooks in `.husky`.
        if folder.ends_with("_") {
            folder.pop();
        }
        folder
    }

    /// The tracked files that differ from HEAD, by their path from the top of the work tree.
    pub fn dirty_files(&self) -> Result<HashSet<Vec<u8>>, GitError> {
        let names =
            self.run([&["diff"], &PLAIN_DIFF[..], &["--name-only", "-z", "HEAD"]].concat())?;
        Ok(names.split_str("\0").map(Vec::from).collect())
    }

    /// The content of each object, or `None` where git has no such blob. A name can be `COMMIT:PATH`.
    pub fn objects(&self, names: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Vec<u8>>>, GitError> {
        let output = self.batch("--batch=%(objecttype) %(objectsize)", names)?;
        let mut rest = &output[..];
        let mut next = || {
            let header;
            (header, rest) = rest.split_once_str("\n")?;
            let (kind, size) = header.rsplit_once_str(" ")?;
            let size: usize = size.to_str().ok()?.parse().ok()?;
            let content = rest.get(..size)?;
            rest = rest.get(size + 1..)?;
            (kind == b"blob").then(|| content.to_vec())
        };
        Ok(names.iter().map(|_| next()).collect())
    }

    /// The size of each object, or `None` where git has no such blob.
    pub fn object_sizes(&self, names: &[&[u8]]) -> Result<Vec<Option<u64>>, GitError> {
        let output = self.batch("--batch-check=%(objecttype) %(objectsize)", names)?;
        let sizes = output
            .lines()
            .map(|it| it.strip_prefix(b"blob ")?.to_str().ok()?.parse().ok());
        Ok(sizes.collect())
    }

    /// Runs `git cat-file`, which takes one name a line. A name that has a newline matches nothing.
    fn batch(&self, format: &str, names: &[impl AsRef<[u8]>]) -> Result<Vec<u8>, GitError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let lines = names.iter().map(|it| it.as_ref().replace("\n", "//"));
        let input = bstr::join("\n", lines);
        self.run_with_input(&["cat-file", "--buffer", format], &input)
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String, GitError> {
        Ok(self.run(arguments)?.to_str_lossy().into())
    }

    pub fn diff(&self, arguments: &[&str]) -> Result<String, GitError> {
        self.text(&[&["diff"], &PLAIN_DIFF[..], arguments].concat())
    }

    /// A shell script in which `$0` runs git, just as this reader does.
    pub fn script(&self, script: &str) -> Command {
        let mut shell = self.start("/bin/sh".as_ref());
        shell
            .args(["-c", script])
            .arg(&self.program)
            .process_group(0);
        shell
    }

    fn command(&self) -> Command {
        let mut git = self.start(&self.program);
        git.arg("--no-optional-locks");
        git
    }

    fn start(&self, program: &Path) -> Command {
        let inherited = self.environment.all().filter(|(name, _)| {
            let name = name.to_string_lossy();
            (INHERITED.iter()).any(|it| *it == name || it.ends_with('_') && name.starts_with(it))
        });
        let mut git = Command::new(program);
        git.env_clear().envs(inherited).env("PATH", &self.path);
        git.env("GIT_TERMINAL_PROMPT", "0");
        // A filter's name can hold `=`, so these cannot be given with `-c`.
        let overrides = self.overrides();
        let own = self.environment.text("GIT_CONFIG_COUNT");
        let first = own.and_then(|count| count.parse().ok()).unwrap_or(0);
        git.env("GIT_CONFIG_COUNT", (first + overrides.len()).to_string());
        for (index, (key, value)) in (first..).zip(&overrides) {
            git.env(format!("GIT_CONFIG_KEY_{index}"), OsStr::from_bytes(key));
            git.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        if (self.settings.iter()).any(|it| it.is_local && it.redirects_fetch()) {
            git.env("GIT_ALLOW_PROTOCOL", "");
        }
        git.current_dir(&self.folder).stdin(Stdio::null());
        git
    }

    fn overrides(&self) -> Vec<(Vec<u8>, &'static str)> {
        let mut overrides = vec![
            ("core.fsmonitor".into(), ""),
            ("log.showSignature".into(), "false"),
            ("core.hooksPath".into(), "/dev/null"),
        ];
        let key = |section: &str, name: &[u8], key: &str| {
            bstr::join(".", [section.as_bytes(), name, key.as_bytes()])
        };
        for name in self.local_filters() {
            let keys = ["clean", "smudge", "process", "required"];
            overrides.extend(keys.map(|it| (key("filter", name, it), "")));
        }
        let hooks = self.local("hook");
        overrides.extend(hooks.map(|name| (key("hook", name, "enabled"), "false")));
        overrides
    }
}

/// Runs a command that the user asked for, such as a clone or a commit, with their filters and
/// hooks.
pub async fn run_for_user(
    folder: &Path,
    arguments: &[&str],
    environment: &Environment,
) -> Result<String, GitError> {
    let mut git = child::command("git", environment);
    git.args(arguments).current_dir(folder);
    git.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
    let output = stdout_of(git.kill_on_drop(true).output().await?)?;
    Ok(output.to_str_lossy().into())
}

/// A temporary file to read `content` from.
pub fn file_with(content: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(content).and_then(|()| file.rewind())?;
    Ok(file)
}

fn stdout_of(output: Output) -> Result<Vec<u8>, GitError> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    let complaint = output.stderr.to_str_lossy();
    let lines = complaint.lines().take_while(|it| !it.starts_with("usage:"));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    Err(GitError::Failed(words.join(" ")))
}

/// The top of the work tree that holds `folder`. It starts no git.
pub fn work_tree(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|it| it.join(".git").exists())
}

/// The folder that holds what all work trees of a repository share. It starts no git.
pub fn common_folder(work_tree: &Path) -> PathBuf {
    let own = own_folder(work_tree);
    let common = std::fs::read_to_string(own.join("commondir")).unwrap_or_default();
    own.join(common.trim())
}

/// The work trees that were added to a repository. It starts no git.
pub fn linked_work_trees(work_tree: &Path) -> Vec<PathBuf> {
    let entries = common_folder(work_tree).join("worktrees").read_dir();
    let tops = entries.into_iter().flatten().flatten().filter_map(|entry| {
        let link = std::fs::read_to_string(entry.path().join("gitdir")).ok()?;
        entry
            .path()
            .join(link.trim_end())
            .parent()?
            .canonicalize()
            .ok()
    });
    tops.collect()
}

pub(crate) fn own_folder(work_tree: &Path) -> PathBuf {
    let link = std::fs::read_to_string(work_tree.join(".git")).unwrap_or_default();
    work_tree.join(link.trim().strip_prefix("gitdir: ").unwrap_or(".git"))
}

/// The branch that is checked out in `folder`. It starts no git.
pub fn branch(folder: &Path) -> Option<String> {
    let head = std::fs::read_to_string(own_folder(work_tree(folder)?).join("HEAD")).ok()?;
    let branch = head.trim().strip_prefix("ref: refs/heads/")?;
    // A repository that keeps its references in tables has only this placeholder there.
    (branch != ".invalid").then(|| branch.into())
}

/// What is checked out in a work tree, and what git is in the middle of there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkout {
    pub branch: Option<String>,
    pub operation: Option<&'static str>,
}

impl Checkout {
    /// Starts no git.
    pub fn of(folder: &Path) -> Self {
        let markers = [
            ("MERGE_HEAD", "merge"),
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
        ];
        let own = work_tree(folder).map(own_folder);
        let is_there = |name| own.as_ref().is_some_and(|it| it.join(name).exists());
        Self {
            branch: branch(folder),
            operation: markers.into_iter().find(|it| is_there(it.0)).map(|it| it.1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_placeholder_of_a_reftable_is_not_a_branch() {
        let top = tempfile::tempdir().unwrap();
        std::fs::create_dir(top.path().join(".git")).unwrap();
        for (name, expected) in [("main", Some("main")), (".invalid", None)] {
            let head = format!("ref: refs/heads/{name}\n");
            std::fs::write(top.path().join(".git/HEAD"), head).unwrap();
            assert_eq!(branch(top.path()).as_deref(), expected);
        }
    }
}
