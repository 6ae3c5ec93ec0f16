//! Working out the layout for one command, from its confinement and from what is on disk.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use vibing_core::digest::Digest;
use vibing_core::policy::{Confinement, GitAccess, PROTECTED_NAMES, Policy};
use vibing_core::sandbox::{Area, Layout, Variables, View};

use super::machine::{self, link, show};
use super::masked::{MarkedIndex, Masked};
use super::repository::Repository;
use super::secrecy::without_secrets;
use super::survey::Mark;
use super::{Enclosure, History, Sandbox, Sight};
use crate::ledger::Uncovered;
use crate::workspace::{disk, resolve};

/// How a command is to run.
#[derive(Default)]
pub struct Plan {
    pub layout: Layout,
    pub variables: Variables,
    pub folder: PathBuf,
    pub hides_history: bool,
    /// The paths whose edit would ask. They need not exist.
    pub protected: BTreeSet<PathBuf>,
    /// If the command can change `.git`, the files there that say what git runs. They need not exist.
    pub controlling: Vec<PathBuf>,
    /// The protected names at the top of the project that do not exist yet.
    pub absent: Vec<PathBuf>,
    pub marked: Vec<Arc<MarkedIndex>>,
    /// For a line that runs git, the hidden files that have changes which git will not see.
    pub left_out: Vec<PathBuf>,
}

struct Planner<'a> {
    sandbox: &'a Sandbox,
    policy: &'a Policy,
    confinement: &'a Confinement,
    scratch: &'a Path,
    layout: Layout,
}

impl Plan {
    /// `histories` has one entry for each of the sight's work trees. Blocks.
    pub fn new(
        sandbox: &Sandbox,
        policy: &Policy,
        enclosure: &Enclosure,
        confinement: &Confinement,
        sight: &Sight,
        histories: &[History],
        runs_git: bool,
    ) -> io::Result<Self> {
        let (scratch, writes_git) = (enclosure.folder(), confinement.git >= GitAccess::Write);
        let mut layout = Layout::default();
        layout.has_network = confinement.has_network;
        let own = machine::add_to(&mut layout, sandbox, policy, enclosure)?;
        let mut planner = Planner {
            sandbox,
            policy,
            confinement,
            scratch,
            layout,
        };
        planner.add_project(&sight.uncovered);

        let (mut marks, mut repositories) = (sight.marks.clone(), Vec::new());
        for (top, history) in sight.work_trees.iter().zip(histories) {
            let Some(repository) = Repository::at(sandbox, top) else {
                continue;
            };
            repository.add_to(&mut planner.layout, writes_git, history, scratch)?;
            repositories.push(repository);
        }
        planner.add_marks(&mut marks)?;
        let of_git = repositories.iter().flat_map(Repository::settings_files);
        for file in BTreeSet::from_iter(sandbox.toolchains().settings.iter().cloned().chain(of_git))
        {
            planner.add_settings(&file)?;
        }
        planner.hide_private_folders();

        let (mut layout, mut controlling) = (planner.layout, Vec::new());
        layout.simplify();
        let (mut marked, mut left_out) = (Vec::new(), Vec::new());
        for repository in &repositories {
            let masked = Masked::in_layout(repository, &layout);
            left_out.extend(runs_git.then(|| masked.changed()).into_iter().flatten());
            masked.exclude(&mut layout, scratch)?;
            if writes_git {
                controlling.extend(repository.controlling_files());
                marked.extend(masked.mark_index()?);
            } else {
                masked.show_marked_index(&mut layout, scratch)?;
            }
        }
        let names = PROTECTED_NAMES
            .iter()
            .filter(|it| ![".git", ".vibing"].contains(it));
        let folders = BTreeSet::from([&sandbox.site.root, &sandbox.site.folder]);
        let absent = names.flat_map(|name| folders.iter().map(move |it| it.join(name)));
        Ok(Self {
            variables: Variables::new(&sandbox.environment, &own, confinement.has_network),
            folder: sandbox.site.folder.clone(),
            hides_history: histories.iter().any(|it| *it != History::Whole),
            protected: sight.protected.clone(),
            controlling,
            absent: absent.filter(|it| it.symlink_metadata().is_err()).collect(),
            marked,
            left_out,
            layout,
        })
    }
}

/// A file in `scratch` that holds `content`.
pub fn stand_in(scratch: &Path, content: &[u8]) -> io::Result<PathBuf> {
    let file = scratch.join(format!("file-{}", Digest::of(content)));
    if !file.exists() {
        fs::write(&file, content)?;
    }
    Ok(file)
}

impl Planner<'_> {
    /// Adds the work tree, and the further paths of the options and of this command.
    fn add_project(&mut self, uncovered: &Uncovered) {
        let Self {
            sandbox,
            policy,
            confinement,
            layout,
            ..
        } = self;
        let (root, may_write) = (&sandbox.site.root, confinement.read_only.is_none());
        let mut add = |paths: [&[PathBuf]; 2]| -> Vec<_> {
            paths
                .concat()
                .iter()
                .filter_map(|it| show(layout, it, Area::Project))
                .collect()
        };
        add([&sandbox.reads, &confinement.reads]);
        let writes = add([&sandbox.writes, &confinement.writes]);
        layout.set(root, View::Read(Area::Project));
        if let Some(spelled) = sandbox.environment.get("PWD").map(Path::new) {
            let real = resolve(spelled);
            if spelled.is_absolute() && real.starts_with(root) {
                link(layout, spelled, &real);
            }
        }
        if !may_write {
            return;
        }
        if policy.may_change_in(root)
            || confinement.git >= GitAccess::OnlyGit && !policy.restricts_all_writes()
            || writes.iter().any(|it| root.starts_with(it))
            || policy.is_opened(root)
        {
            layout.open(root);
        }
        for path in &uncovered.data {
            let is_named = writes
                .iter()
                .any(|it| path.starts_with(it) && (path == it || !root.starts_with(it)));
            if !is_named && !policy.is_opened(path) && path.exists() {
                layout.protect(path, Area::Unrestorable);
            }
        }
        // A command can replace an opened folder's name with a link.
        let mut opened = policy.opened_paths();
        opened.retain(|path| path.canonicalize().is_ok_and(|real| real == *path));
        for path in writes.iter().chain(&opened) {
            layout.open(path);
        }
    }

    fn add_marks(&mut self, marks: &mut [(PathBuf, Mark)]) -> io::Result<()> {
        let Confinement { reads, writes, .. } = self.confinement;
        // What is protected comes first, since it may hold what is hidden.
        marks.sort_by(|a, b| (a.1 != Mark::Protected, &a.0).cmp(&(b.1 != Mark::Protected, &b.0)));
        for (path, mark) in marks.iter() {
            let Ok(real) = path.canonicalize() else {
                continue;
            };
            let is_named = |paths: &[PathBuf]| paths.contains(&real);
            match mark {
                _ if is_named(writes) => {}
                Mark::Protected
                    if real.ends_with(".git")
                        && self.layout.entry_for(&real).is_some_and(|it| it.0 == real) => {}
                Mark::Protected => self.layout.protect(&real, Area::Protected),
                _ if is_named(reads) => {}
                Mark::Settings => self.mask_settings(&real)?,
                Mark::Hidden { is_folder } if *is_folder == real.is_dir() => {
                    self.layout.hide(&real, *is_folder)
                }
                Mark::Hidden { .. } => {}
            }
        }
        // These may lie in a folder that was protected or hidden just now.
        for path in reads.iter().filter(|it| it.is_file()) {
            self.layout.show(path, Area::Project);
        }
        for path in writes.iter().filter(|it| it.exists()) {
            self.layout.open(path);
        }
        Ok(())
    }

    fn add_settings(&mut self, file: &Path) -> io::Result<()> {
        let Ok(real) = file.canonicalize() else {
            return Ok(());
        };
        if self.policy.has_rule_hiding(&real) || self.confinement.reads.contains(&real) {
            return Ok(());
        }
        if !real.starts_with(&self.sandbox.site.root) {
            self.layout.show(&real, Area::Shared);
        }
        link(&mut self.layout, file, &real);
        self.mask_settings(&real)
    }

    /// If a file has secrets, shows a copy without those lines in its place.
    fn mask_settings(&mut self, file: &Path) -> io::Result<()> {
        let text = disk::read(file).ok().flatten().unwrap_or_default();
        if let Some(kept) = without_secrets(&text) {
            self.layout.replace(file, &stand_in(self.scratch, &kept)?);
        }
        Ok(())
    }

    /// Hides the state folder and the folder of the user's sockets, in case a wider folder has shown them.
    fn hide_private_folders(&mut self) {
        let site = &self.sandbox.site;
        let run = self
            .sandbox
            .environment
            .get("XDG_RUNTIME_DIR")
            .map(|it| resolve(it.as_ref()));
        for folder in run
            .iter()
            .chain([&site.state])
            .filter(|it| it.exists() && !site.root.starts_with(it))
        {
            self.layout.hide(folder, true);
        }
    }
}
