//! Git's part of a sandbox's layout.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use vibing_core::sandbox::{Area, Layout, View};

use super::{History, Sandbox};
use crate::git::{self, Reader};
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

/// What `git init` and `git clone` write, without the name of a remote or a branch.
const USUAL_SETTINGS: &str = "branch.merge branch.remote core.bare core.filemode core.ignorecase \
    core.logallrefupdates core.precomposeunicode core.repositoryformatversion core.symlinks \
    extensions.objectformat extensions.refstorage remote.fetch remote.url user.email user.name";

pub struct Repository<'a> {
    pub git: Arc<Reader>,
    sandbox: &'a Sandbox,
    /// The top of its work tree.
    pub top: &'a Path,
    pub common: PathBuf,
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
            let own = resolve(&git::own_folder(self.top));
            for other in children(&self.common.join("worktrees"))
                .iter()
                .filter(|it| **it != own)
            {
                layout.protect(&resolve(other), Area::Git);
            }
        }
        // Without these files, git takes the other work trees for deleted.
        for link in git::linked_work_trees(self.top)
            .iter()
            .map(|it| it.join(".git"))
        {
            if link.symlink_metadata().is_ok_and(|it| it.is_file()) {
                layout.show(&link, Area::Git);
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
    pub fn list(&self, options: &[&str], paths: &[&Path]) -> Vec<u8> {
        self.run_on(&[&["ls-files", "-z"], options].concat(), paths)
    }

    /// The names of the files among `paths` that differ between `versions`, as `git diff` takes them.
    pub fn differences(&self, versions: &[&str], paths: &[&Path]) -> Vec<u8> {
        self.run_on(
            &[
                &["diff", "--name-only", "-z"],
                &git::PLAIN_DIFF[..],
                versions,
            ]
            .concat(),
            paths,
        )
    }

    fn run_on(&self, arguments: &[&str], paths: &[&Path]) -> Vec<u8> {
        let inside = paths.iter().filter_map(|it| it.strip_prefix(self.top).ok());
        let inside: Vec<_> = inside
            .filter(|it| !it.starts_with(".git") && *it != Path::new(""))
            .collect();
        if inside.is_empty() {
            return Vec::new();
        }
        let printed = self.git.run_with(|git| {
            git.arg("--literal-pathspecs")
                .args(arguments)
                .arg("--")
                .args(inside)
        });
        printed.unwrap_or_default()
    }

    /// Whether nothing in it would make git run a program, or read another repository.
    pub fn is_harmless(&self) -> bool {
        let is_usual = |setting: &&git::Setting| {
            let mut parts = setting.key.split_str(".");
            let (section, name) = (
                parts.next().unwrap_or_default(),
                parts.last().unwrap_or_default(),
            );
            let key = format!("{}.{}", section.as_bstr(), name.as_bstr());
            USUAL_SETTINGS.split(' ').any(|it| it == key)
        };
        let is_sample = |hook: &PathBuf| hook.extension() == Some("sample".as_ref());
        let mut local = self.git.settings().iter().filter(|it| it.is_local);
        local.all(|it| is_usual(&it))
            && children(&self.common.join("hooks")).iter().all(is_sample)
            && !self.common.join("objects/info/alternates").exists()
            && !self.common.join("modules").exists()
    }
}
