//! Git's part of a sandbox's layout.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use vibing_core::digest::Digest;
use vibing_core::sandbox::{Area, Layout, View};

use super::{History, Sandbox};
use crate::git::{self, Reader};
use crate::ledger::Stamp;
use crate::private::{self, children};
use crate::project::Project;
use crate::workspace::{expand, resolve};

/// In a git folder, these say which programs git runs, or where it looks for that.
const CONTROLLING: [&str; 6] = [
    "commondir",
    "config",
    "config.worktree",
    "gitdir",
    "hooks",
    "objects/info/alternates",
];

/// The user's settings that name a file or a folder which git needs.
const NAMING: [&str; 4] = [
    "commit.template",
    "core.attributesfile",
    "core.excludesfile",
    "core.hookspath",
];

pub struct Repository<'a> {
    git: Arc<Reader>,
    sandbox: &'a Sandbox,
    /// The top of its work tree.
    top: &'a Path,
    common: PathBuf,
}

impl<'a> Repository<'a> {
    pub fn at(sandbox: &'a Sandbox, top: &'a Path) -> Option<Self> {
        let root = &sandbox.site.root;
        let (git, common) = (sandbox.git(top)?, resolve(&git::common_folder(top)));
        // A `.git` file from an archive could name any other repository of the user's.
        let names_us =
            |it: &git::Setting| resolve(&common.join(OsStr::from_bytes(&it.value))) == top;
        let is_ours = common.starts_with(root)
            || common.starts_with(top)
            || top == root && Project::of(root).main != *root
            || git.setting("core.worktree").is_some_and(names_us);
        is_ours.then_some(Self {
            git,
            sandbox,
            top,
            common,
        })
    }

    /// The files that say what git runs, in the repository, its work trees and its submodules. They
    /// need not exist.
    pub fn controlling_files(&self) -> Vec<PathBuf> {
        let (mut files, mut folders) = (Vec::new(), vec![self.common.clone()]);
        while let Some(folder) = folders.pop() {
            let inner = if folder.join("HEAD").exists() {
                files.extend(CONTROLLING.map(|name| folder.join(name)));
                [
                    children(&folder.join("worktrees")),
                    children(&folder.join("modules")),
                ]
                .concat()
            } else {
                children(&folder)
            };
            folders.extend(
                inner
                    .into_iter()
                    .filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir())),
            );
        }
        files
    }

    /// Git's configuration files, and those that the user's configuration names.
    pub fn settings_files(&self) -> Vec<PathBuf> {
        let (site, settings) = (&self.sandbox.site, self.git.settings());
        let named = settings
            .iter()
            .filter(|it| !it.is_local && NAMING.iter().any(|key| it.key == *key));
        let named = named.map(|it| expand(&it.value.to_str_lossy(), &site.root, &site.home));
        let mut files: Vec<_> = settings.iter().filter_map(|it| it.file.clone()).collect();
        files.dedup();
        files.extend(named);
        files.extend(
            self.controlling_files()
                .into_iter()
                .filter(|it| it.ends_with("config")),
        );
        files
    }

    pub fn add_to(
        &self,
        layout: &mut Layout,
        is_writable: bool,
        history: &History,
        scratch: &Path,
    ) -> io::Result<()> {
        let objects = self.common.join("objects");
        layout.set(&self.common, View::Read(Area::Git));
        // A repository in a folder that is only to be read stays that way.
        if is_writable && self.top.starts_with(&self.sandbox.site.root) {
            layout.open(&self.common);
            for file in self.controlling_files().iter().filter(|it| it.exists()) {
                layout.protect(&resolve(file), Area::Git);
            }
        }
        match history {
            History::Whole => {
                let alternates =
                    fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
                let stores = alternates.lines().map(|it| resolve(&objects.join(it)));
                for store in stores.filter(|it| it.ends_with("objects") && it.join("pack").exists())
                {
                    layout.show(&store, Area::Git);
                }
            }
            History::Filtered(copy) => layout.replace(&resolve(&objects), copy),
            History::Hidden => {
                let empty = scratch.join("no-objects");
                private::create_folder(&empty)?;
                layout.replace(&resolve(&objects), &empty);
            }
        }
        Ok(())
    }

    /// The paths among `paths` that git tracks or would add, or in which it has such files.
    pub fn managed(&self, paths: &[&Path]) -> HashSet<PathBuf> {
        self.holding(
            paths,
            &self.list(&["--cached", "--others", "--exclude-standard"], paths),
        )
    }

    /// The paths among `paths` that are just as git's index has them.
    pub fn checked_out(&self, paths: &[&Path]) -> HashSet<PathBuf> {
        let changed = self.holding(paths, &self.list(&["--modified", "--others"], paths));
        &self.holding(paths, &self.list(&[], paths)) - &changed
    }

    /// The paths that are, or hold, one of the files in a listing.
    fn holding(&self, paths: &[&Path], files: &[u8]) -> HashSet<PathBuf> {
        let root = self.top;
        let files: Vec<_> = files
            .split_str("\0")
            .map(|it| root.join(OsStr::from_bytes(it)))
            .collect();
        let managed = paths
            .iter()
            .filter(|path| files.iter().any(|it| it.starts_with(path)));
        managed.map(|it| it.to_path_buf()).collect()
    }

    /// Runs `git ls-files` on those of `paths` that are in the work tree.
    fn list(&self, options: &[&str], paths: &[&Path]) -> Vec<u8> {
        let inside = paths.iter().filter_map(|it| it.strip_prefix(self.top).ok());
        let inside: Vec<_> = inside
            .filter(|it| !it.starts_with(".git") && *it != Path::new(""))
            .collect();
        if inside.is_empty() {
            return Vec::new();
        }
        let listed = self.git.run_with(|git| {
            git.args(["--literal-pathspecs", "ls-files", "-z"])
                .args(options)
                .arg("--")
                .args(inside)
        });
        listed.unwrap_or_default()
    }

    /// Git would take a tracked file that the layout hides or replaces for a changed one. So commands get a copy of the
    /// index that tells it not to look at those.
    pub fn skip_masked(&self, layout: &mut Layout, scratch: &Path) -> io::Result<()> {
        let paths = layout
            .below(self.top)
            .map(|it| it.0)
            .filter(|it| !it.iter().any(|it| it == ".git"));
        let masked: Vec<_> = paths.filter(|it| !layout.shows(it)).collect();
        let index = resolve(&git::own_folder(self.top).join("index"));
        let Some(status) = rustix::fs::lstat(&index)
            .ok()
            .filter(|_| !masked.is_empty())
        else {
            return Ok(());
        };
        let key = Digest::of(format!("{:?}", (Stamp::of(&status), &masked)));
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
            let tracked = self.list(&[], &masked);
            if tracked.is_empty() {
                private::open(&not_needed)?;
            } else {
                fs::copy(&index, &copy)?;
                // Git compares the times of files with that of the index.
                private::open(&copy)?.set_modified(index.metadata()?.modified()?)?;
                let input = git::file_with(&tracked)?;
                let arguments = [
                    "update-index",
                    "--no-split-index",
                    "--assume-unchanged",
                    "-z",
                    "--stdin",
                ];
                // This fails on a conflict, and the copy is then no worse than the index.
                self.git
                    .run_with(|git| {
                        git.env("GIT_INDEX_FILE", &copy)
                            .args(arguments)
                            .stdin(input)
                    })
                    .ok();
            }
        }
        if copy.exists() {
            layout.replace(&index, &copy);
        }
        Ok(())
    }
}
