//! The git commands of a commit. The user has asked for it, so they run with the repository's filters
//! and hooks.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;

use bstr::{BString, ByteSlice};
use vibing_core::environment::Environment;

use crate::git::file_with;
use crate::shell::child;

pub const FILE: u32 = 0o100_644;
pub const PROGRAM: u32 = 0o100_755;
pub const LINK: u32 = 0o120_000;

/// A file in a tree or in the index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub mode: u32,
    pub id: String,
}

/// By path from the top of the work tree.
pub type Entries = HashMap<BString, Entry>;

/// A failure is what git and its hooks printed.
pub type Outcome<T> = Result<T, String>;

#[derive(Clone)]
pub struct Git {
    pub top: PathBuf,
    pub environment: Environment,
    /// In place of the user's.
    pub index: Option<PathBuf>,
}

impl Git {
    pub async fn run(&self, arguments: &[impl AsRef<[u8]>], input: &[u8]) -> Outcome<Vec<u8>> {
        let cannot = |error| format!("cannot run git: {error}");
        let mut git = child::command("git", &self.environment);
        git.args(arguments.iter().map(|it| OsStr::from_bytes(it.as_ref())))
            .current_dir(&self.top);
        git.envs(self.index.iter().map(|it| ("GIT_INDEX_FILE", it)))
            .env("GIT_TERMINAL_PROMPT", "0");
        let output = git
            .stdin(Stdio::from(file_with(input).map_err(cannot)?))
            .output()
            .await
            .map_err(cannot)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let printed = [output.stdout, output.stderr].concat();
        let printed = anstream::adapter::strip_str(printed.to_str_lossy().trim()).to_string();
        Err(if printed.is_empty() {
            format!("git or one of its hooks failed ({})", output.status)
        } else {
            printed
        })
    }

    pub async fn text(&self, arguments: &[&str]) -> Outcome<String> {
        Ok(self.run(arguments, b"").await?.trim().to_str_lossy().into())
    }

    /// `None` before the first commit.
    pub async fn head(&self) -> Option<String> {
        self.text(&["rev-parse", "--verify", "-q", "HEAD"])
            .await
            .ok()
    }

    pub async fn tree(&self, commit: Option<&str>) -> Outcome<Entries> {
        match commit {
            Some(commit) => Ok(entries(
                &self
                    .run(&["ls-tree", "-rz", "--full-tree", commit], b"")
                    .await?,
                2,
            )),
            None => Ok(Entries::new()),
        }
    }

    pub async fn staged(&self) -> Outcome<Entries> {
        Ok(entries(&self.run(&["ls-files", "-sz"], b"").await?, 1))
    }

    /// As a checkout would write it at `name`.
    pub async fn content(&self, name: &[u8], entry: &Entry) -> Outcome<Vec<u8>> {
        let path = [b"--path=", name].concat();
        self.run(
            &[
                b"cat-file".as_slice(),
                b"--filters",
                &path,
                entry.id.as_bytes(),
            ],
            b"",
        )
        .await
    }

    /// Stores `content` as `git add` would at `name`.
    pub async fn store(&self, name: &[u8], mode: u32, content: &[u8]) -> Outcome<Entry> {
        let how = if mode == LINK {
            b"--no-filters".to_vec()
        } else {
            [b"--path=", name].concat()
        };
        let id = self
            .run(
                &[b"hash-object".as_slice(), b"-w", b"--stdin", &how],
                content,
            )
            .await?;
        Ok(Entry {
            mode,
            id: id.trim().to_str_lossy().into(),
        })
    }

    /// Stores a commit of the index, and returns its id. No branch moves.
    pub async fn commit_index(&self, parent: Option<&str>, message: &str) -> Outcome<String> {
        let tree = self.text(&["write-tree"]).await?;
        let signs = self
            .text(&["config", "--type=bool", "commit.gpgSign"])
            .await;
        let mut arguments = vec!["commit-tree", &tree];
        arguments.extend(parent.into_iter().flat_map(|it| ["-p", it]));
        arguments.extend(signs.is_ok_and(|it| it == "true").then_some("-S"));
        let id = self.run(&arguments, message.as_bytes()).await?;
        Ok(id.trim().to_str_lossy().into())
    }

    /// Sets entries of the index. Those that are `None` are removed, before any is added.
    pub async fn stage(&self, changes: &[(BString, Option<Entry>)]) -> Outcome<()> {
        let (added, removed): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.1.is_some());
        let names: Vec<u8> = removed
            .iter()
            .flat_map(|it| [it.0.as_slice(), b"\0"].concat())
            .collect();
        self.run(&["update-index", "--force-remove", "-z", "--stdin"], &names)
            .await?;
        let lines = added.into_iter().filter_map(|(name, entry)| {
            let Entry { mode, id } = entry.as_ref()?;
            Some([format!("{mode:o} {id}\t").as_bytes(), name, b"\0"].concat())
        });
        self.run(
            &["update-index", "-z", "--index-info"],
            &lines.collect::<Vec<_>>().concat(),
        )
        .await
        .map(drop)
    }
}

/// Each record has a mode, further fields, a tab and a path. The object's id is the field `id_at`.
fn entries(listing: &[u8], id_at: usize) -> Entries {
    let entries = listing.split_str("\0").filter_map(|record| {
        let (about, name) = record.split_once_str("\t")?;
        let fields: Vec<_> = about.to_str().ok()?.split(' ').collect();
        let mode = u32::from_str_radix(fields[0], 8).ok()?;
        Some((
            name.into(),
            Entry {
                mode,
                id: (*fields.get(id_at)?).into(),
            },
        ))
    });
    entries.collect()
}
