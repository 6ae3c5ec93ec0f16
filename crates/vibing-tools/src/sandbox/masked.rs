//! Keeping git away from the files that a layout hides or replaces.
//!
//! Git would take those for changed or deleted, and commit that. So it is told to skip them: the tracked
//! ones through flags in the index, and the others through `info/exclude`.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Weak};

use bstr::ByteSlice;
use parking_lot::Mutex;
use vibing_core::digest::Digest;
use vibing_core::sandbox::Layout;

use super::repository::Repository;
use crate::git;
use crate::ledger::Stamp;
use crate::private::{self, children};
use crate::workspace::{disk, resolve};

/// Clears the flags of the files in its arguments once its input closes, which happens however the
/// server ends. `$0` is git. A command that is being stopped may still have the index locked.
const UNMARK: &str = r#"
trap '' HUP INT TERM
read -r _
clear() {
  flag=$1; shift
  "$0" --literal-pathspecs ls-files -z -- "$@" | "$0" update-index "$flag" -z --stdin
}
for _ in 1 2 3 4 5 6 7 8 9 10; do
  clear --no-skip-worktree "$@" && clear --no-assume-unchanged "$@" && exit
  sleep 1
done
"#;

/// Some commands heed only the first, and a sparse checkout clears the second.
const FLAGS: [&str; 2] = ["--assume-unchanged", "--skip-worktree"];

pub struct Masked<'a> {
    repository: &'a Repository<'a>,
    paths: Vec<PathBuf>,
}

/// The real index has flags of ours until this is dropped.
pub struct MarkedIndex(Child);

/// Each command keeps the flags that others have set too, since it will not set them again.
static MARKED: Mutex<Vec<(PathBuf, Weak<MarkedIndex>)>> = Mutex::new(Vec::new());

impl MarkedIndex {
    /// Unless another command needs the flags, blocks until they are cleared.
    pub fn unmark(self: Arc<Self>) {
        let _marking = MARKED.lock();
        if let Some(mut last) = Arc::into_inner(self) {
            last.0.wait().ok();
        }
    }
}

impl<'a> Masked<'a> {
    pub fn in_layout(repository: &'a Repository, layout: &Layout) -> Self {
        let paths = layout.below(repository.top).map(|it| it.0);
        let paths = paths.filter(|it| !layout.shows(it) && !it.iter().any(|it| it == ".git"));
        Self {
            repository,
            paths: paths.map(Into::into).collect(),
        }
    }

    fn list(&self, options: &[&str]) -> Vec<u8> {
        self.repository.list(
            options,
            &Vec::from_iter(self.paths.iter().map(PathBuf::as_path)),
        )
    }

    /// The files among them that are new or changed, and that git does not ignore.
    pub fn changed(&self) -> Vec<PathBuf> {
        let listing = self.list(&[
            "--modified",
            "--others",
            "--exclude-standard",
            "--deduplicate",
        ]);
        let names = listing.split_str("\0").filter(|it| !it.is_empty());
        names
            .map(|it| self.repository.top.join(OsStr::from_bytes(it)))
            .collect()
    }

    /// Shows an `info/exclude` that has them all.
    pub fn exclude(&self, layout: &mut Layout, scratch: &Path) -> io::Result<()> {
        let file = self.repository.common.join("info/exclude");
        if self.paths.is_empty() || !file.exists() && create(&file).is_err() {
            return Ok(());
        }
        let mut text = disk::read(&file)?.unwrap_or_default();
        for path in self
            .paths
            .iter()
            .filter_map(|it| it.strip_prefix(self.repository.top).ok())
        {
            text.extend(b"\n/");
            for &byte in path.as_os_str().as_bytes() {
                text.extend(b"\\*?[ ".contains(&byte).then_some(b'\\'));
                text.push(if byte == b'\n' { b'?' } else { byte });
            }
        }
        layout.replace(&resolve(&file), &super::plan::stand_in(scratch, &text)?);
        Ok(())
    }

    /// For a command that only reads the repository, shows a copy of the index that has the flags.
    pub fn show_marked_index(&self, layout: &mut Layout, scratch: &Path) -> io::Result<()> {
        let index = resolve(&git::own_folder(self.repository.top).join("index"));
        let Some(status) = rustix::fs::lstat(&index)
            .ok()
            .filter(|_| !self.paths.is_empty())
        else {
            return Ok(());
        };
        let key = Digest::of(format!("{:?}", (Stamp::of(&status), &self.paths)));
        let folder = scratch.join(format!(
            "index-{}",
            Digest::of(index.as_os_str().as_bytes())
        ));
        let (copy, not_needed) = (
            folder.join(key.as_str()),
            folder.join(format!("{key}.none")),
        );
        if !copy.exists() && !not_needed.exists() {
            children(&folder).iter().try_for_each(fs::remove_file)?;
            private::create_folder(&folder)?;
            let files = self.unmarked_files();
            if files.is_empty() {
                private::open(&not_needed)?;
            } else {
                fs::copy(&index, &copy)?;
                // Git compares the times of files with that of the index.
                private::open(&copy)?.set_modified(index.metadata()?.modified()?)?;
                self.mark(&files, &copy)?;
            }
        }
        if copy.exists() {
            layout.replace(&index, &copy);
        }
        Ok(())
    }

    /// For a command that writes the repository, sets the flags in the real index.
    pub fn mark_index(&self) -> io::Result<Vec<Arc<MarkedIndex>>> {
        let (index, mut all) = (
            git::own_folder(self.repository.top).join("index"),
            MARKED.lock(),
        );
        all.retain(|it| it.1.strong_count() > 0);
        let mut kept: Vec<_> = all
            .iter()
            .filter(|it| it.0 == index)
            .filter_map(|it| it.1.upgrade())
            .collect();
        let files = self.unmarked_files();
        if files.is_empty() {
            return Ok(kept);
        }
        // This comes first, so that the flags are never without it.
        let mut unmark = self.repository.git.script(UNMARK);
        unmark.args(files.iter().map(|it| OsStr::from_bytes(it)));
        let marked = MarkedIndex(
            unmark
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?,
        );
        self.mark(&files, &index)?;
        let marked = Arc::new(marked);
        all.push((index, Arc::downgrade(&marked)));
        kept.push(marked);
        Ok(kept)
    }

    /// The tracked files that have no conflict, and no flag of the user's.
    fn unmarked_files(&self) -> Vec<Vec<u8>> {
        let listing = self.list(&["-v"]);
        listing
            .split_str("\0")
            .filter_map(|it| it.strip_prefix(b"H "))
            .map(Vec::from)
            .collect()
    }

    fn mark(&self, files: &[Vec<u8>], index: &Path) -> io::Result<()> {
        for flag in FLAGS {
            let input = git::file_with(&bstr::join("\0", files))?;
            let marked = self.repository.git.run_with(|git| {
                let git = git.env("GIT_INDEX_FILE", index).stdin(input);
                git.args(["update-index", "--no-split-index", flag, "-z", "--stdin"])
            });
            marked.map_err(io::Error::other)?;
        }
        Ok(())
    }
}

fn create(file: &Path) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(file)).and_then(|()| fs::write(file, ""))
}
