//! Keeping the files that commands may not read out of git's history too.
//!
//! One object of a pack cannot be hidden. So if the history has such files, commands get a copy of the
//! object store without them. Every git command then works, unless it needs one of those files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bstr::ByteSlice;
use bstr::io::BufReadExt;
use parking_lot::Mutex;
use rustix::fs::FlockOperation;
use serde::{Deserialize, Serialize};
use vibing_core::digest::Digest;
use vibing_core::policy::Policy;
use vibing_core::secrets::is_plain_source;

use super::secrecy::{self, READ_BYTES, Secrecy};
use super::{Rules, Sandbox};
use crate::git::{self, GitError, Reader};
use crate::ledger::Stamp;
use crate::private::{self, children};
use crate::workspace::{joined, resolve};

/// A larger store is not copied.
const LARGEST_STORE: u64 = 2 << 30;
/// Each update adds a pack and its index. Past this many files, the copy is made again.
const MOST_PACK_FILES: usize = 400;

/// Of a path that is unlikely to be a key, only this many of the newest versions are read. Most such
/// paths are folders, which have a version for each commit.
const MOST_VERSIONS: u8 = 4;

/// What commands see of git's objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum History {
    Whole,
    /// The folder of the copy.
    Filtered(PathBuf),
    Hidden,
}

/// The result of a check, and the stamps of the repository for which it holds.
type Checked = Arc<Mutex<Option<(Vec<Option<Stamp>>, History)>>>;

/// By the folder in which a check keeps its state, and by work tree.
static CHECKED: Mutex<BTreeMap<(PathBuf, PathBuf), Checked>> = Mutex::new(BTreeMap::new());

impl History {
    /// Checks the repository of the work tree `root`. That starts at once, and goes on if the future
    /// is dropped.
    pub fn check(
        sandbox: &Arc<Sandbox>,
        rules: &Rules,
        root: &Path,
    ) -> impl Future<Output = Self> + use<> {
        let (sandbox, policy, root) = (sandbox.clone(), rules.policy.clone(), root.to_owned());
        joined(tokio::task::spawn_blocking(move || {
            let history = Self::of(&sandbox, &policy, &root);
            if root == sandbox.site.root {
                sandbox
                    .history_has_hidden_files
                    .store(history != Self::Whole, Relaxed);
            }
            history
        }))
    }

    fn of(sandbox: &Sandbox, policy: &Policy, root: &Path) -> Self {
        if !root.join(".git").exists() {
            return Self::Whole;
        }
        let key = Digest::of(format!(
            "{:?}",
            (resolve(&git::common_folder(root)), policy.file_rules())
        ));
        let folder = sandbox.project_folder().join(format!("history-{key}"));
        let checked = CHECKED
            .lock()
            .entry((folder.clone(), root.into()))
            .or_default()
            .clone();
        let mut checked = checked.lock();
        let stamps = stamps(root);
        if let Some((_, history)) = checked
            .as_ref()
            .filter(|it| it.0 == stamps && folder.exists())
        {
            return history.clone();
        }
        let update = |git| {
            Check {
                git,
                root,
                policy,
                folder: &folder,
            }
            .update()
        };
        match sandbox.git(root).as_deref().map(update) {
            Some(Ok(history)) => checked.insert((stamps, history)).1.clone(),
            failure => {
                tracing::warn!(?failure, "cannot check git's history for secrets");
                Self::Hidden
            }
        }
    }
}

/// These change whenever an object is added, or a commit is checked out.
fn stamps(root: &Path) -> Vec<Option<Stamp>> {
    let (common, own) = (git::common_folder(root), git::own_folder(root));
    let mut paths = children(&common.join("objects"));
    paths.extend([
        own.join("index"),
        own.join("HEAD"),
        common.join("refs/heads"),
        common.join("refs/tags"),
    ]);
    paths
        .iter()
        .map(|it| Some(Stamp::of(&rustix::fs::lstat(it).ok()?)))
        .collect()
}

/// What earlier checks have found.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// These commits have been checked, with all that they lead to.
    tips: Vec<String>,
    hidden: BTreeSet<String>,
}

struct Check<'a> {
    git: &'a Reader,
    root: &'a Path,
    policy: &'a Policy,
    folder: &'a Path,
}

impl Check<'_> {
    fn update(&self) -> Result<History, GitError> {
        let (copy, file) = (
            self.folder.join("objects"),
            self.folder.join("progress-1.json"),
        );
        private::create_folder(&copy.join("pack"))?;
        let _lock = private::lock(self.folder, FlockOperation::LockExclusive)?;
        let saved = fs::read(&file)
            .ok()
            .and_then(|it| serde_json::from_slice(&it).ok());
        let Progress {
            tips: mut checked,
            mut hidden,
        } = saved.unwrap_or_default();
        let packs = children(&copy.join("pack"));
        if packs.len() > MOST_PACK_FILES {
            packs.iter().try_for_each(fs::remove_file)?;
            checked.clear();
        }
        let tips = self
            .git
            .text(&["rev-list", "--no-walk=unsorted", "--all", "--reflog"])?;
        let mut listing = self.list(&checked)?;
        hidden.extend(self.hidden_blobs(&mut listing)?);
        let history = if hidden.is_empty() {
            History::Whole
        } else if self.is_too_large() {
            History::Hidden
        } else {
            let is_first = children(&copy.join("pack")).is_empty();
            if is_first && !checked.is_empty() {
                listing = self.list(&[])?;
            }
            self.add_to_copy(&copy, &mut listing, &hidden, is_first)?;
            History::Filtered(copy)
        };
        let tips = tips.lines().map(Into::into).collect();
        fs::write(
            file,
            serde_json::to_vec(&Progress { tips, hidden }).map_err(io::Error::from)?,
        )?;
        Ok(history)
    }

    /// A file that lists each object that `checked` does not lead to, with one of its paths.
    fn list(&self, checked: &[String]) -> Result<File, GitError> {
        let known: String = checked.iter().map(|it| format!("^{it}\n")).collect();
        let (input, listing) = (
            git::file_with(known.as_bytes())?,
            tempfile::tempfile_in(self.folder)?,
        );
        let output = listing.try_clone()?;
        let arguments = "rev-list --objects --missing=allow-any --ignore-missing --all --reflog --indexed-objects --stdin";
        self.git
            .run_with(|git| git.args(arguments.split(' ')).stdin(input).stdout(output))?;
        Ok(listing)
    }

    fn hidden_blobs(&self, listing: &mut File) -> Result<Vec<String>, GitError> {
        let (judge, has_rules) = (
            secrecy::by_path(self.policy, self.root),
            self.policy.hides_files(),
        );
        let (mut suspects, mut versions) = (Vec::new(), HashMap::<PathBuf, u8>::new());
        each_object(listing, |object, path| {
            let is_plain = !has_rules && str::from_utf8(path).is_ok_and(is_plain_source);
            let path =
                (!path.is_empty() && !is_plain).then(|| self.root.join(OsStr::from_bytes(path)));
            if let Some((secrecy, path)) = path.and_then(|it| judge(&it).zip(Some(it))) {
                let count = versions.entry(path.clone()).or_default();
                *count = count.saturating_add(1);
                if secrecy != Secrecy::UnlikelyKey || *count <= MOST_VERSIONS {
                    suspects.push((object.to_str_lossy().into_owned(), path, secrecy));
                }
            }
            Ok(())
        })?;
        // A folder has no content to hide, and all empty files are one object.
        let names: Vec<_> = suspects.iter().map(|it| it.0.as_bytes()).collect();
        let sizes = self.git.object_sizes(&names)?;
        let files = suspects
            .iter()
            .zip(sizes)
            .filter_map(|(it, size)| Some((it, size.filter(|it| *it > 0)?)));
        let (small, unread): (Vec<_>, Vec<_>) =
            files.partition(|(it, size)| it.2 != Secrecy::Secret && *size <= READ_BYTES);
        let mut hidden = Vec::new();
        let mut settle = |(object, path, secrecy): &(String, PathBuf, Secrecy),
                          content: Option<&[u8]>| {
            hidden.extend(
                secrecy
                    .is_confirmed(self.policy, path, content)
                    .then(|| object.clone()),
            );
        };
        for (suspect, _) in unread {
            settle(suspect, None);
        }
        for batch in small.chunks(500) {
            let names: Vec<_> = batch.iter().map(|it| &it.0.0).collect();
            for ((suspect, _), content) in batch.iter().zip(self.git.objects(&names)?) {
                settle(suspect, content.as_deref());
            }
        }
        Ok(hidden)
    }

    fn is_too_large(&self) -> bool {
        let packs = children(&git::common_folder(self.root).join("objects/pack"));
        packs
            .iter()
            .filter_map(|it| Some(it.metadata().ok()?.len()))
            .sum::<u64>()
            > LARGEST_STORE
    }

    fn add_to_copy(
        &self,
        copy: &Path,
        listing: &mut File,
        hidden: &BTreeSet<String>,
        is_first: bool,
    ) -> Result<(), GitError> {
        let mut wanted = BufWriter::new(tempfile::tempfile_in(self.folder)?);
        each_object(listing, |object, _| {
            let object = object.to_str_lossy();
            if hidden.contains(&*object) {
                Ok(())
            } else {
                writeln!(wanted, "{object}")
            }
        })?;
        let mut wanted = wanted.into_inner().map_err(io::Error::from)?;
        wanted.rewind()?;
        if !is_first {
            let found = self.git.run_with(|git| {
                git.env("GIT_OBJECT_DIRECTORY", copy)
                    .env("GIT_ALLOW_PROTOCOL", "")
                    .env("GIT_NO_LAZY_FETCH", "1");
                git.args(["cat-file", "--batch-check=x", "--buffer"])
                    .stdin(wanted)
            })?;
            let missing: Vec<_> = found
                .split_str("\n")
                .filter_map(|it| it.strip_suffix(b" missing"))
                .collect();
            if missing.is_empty() {
                return Ok(());
            }
            wanted = git::file_with(&[bstr::join("\n", missing), b"\n".into()].concat())?;
        }
        // With no window, git reuses the deltas that it has, and looks for no new ones. The real store
        // is only an alternate here, so that git's temporary files do not go into it.
        let real = git::common_folder(self.root).join("objects");
        self.git.run_with(|git| {
            git.env("GIT_OBJECT_DIRECTORY", copy)
                .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("{real:?}"));
            git.args(["pack-objects", "-q", "--window=0", "--delta-base-offset"]);
            git.arg(copy.join("pack/pack")).stdin(wanted)
        })?;
        Ok(())
    }
}

/// Calls `visit` with the name and the path of each object in a listing.
fn each_object(
    listing: &mut File,
    mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    listing.rewind()?;
    BufReader::new(listing).for_byte_line(|line| {
        let (object, path) = line.split_at(line.find_byte(b' ').unwrap_or(line.len()));
        visit(object, path.get(1..).unwrap_or_default()).map(|()| true)
    })
}
