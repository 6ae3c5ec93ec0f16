//! Working out the layout for one command, from its confinement and from what is on disk.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use vibing_core::digest::Digest;
use vibing_core::policy::{Confinement, GitAccess, Policy};
use vibing_core::sandbox::{Area, Layout, OwnFolders, Variables, View};

use super::repository::Repository;
use super::secrecy::without_secrets;
use super::survey::{Mark, survey};
use super::{Enclosure, History, Rules, Sandbox};
use crate::ledger::{Uncovered, is_rebuilt};
use crate::private;
use crate::workspace::{disk, resolve};

const SYSTEM: &str = "/Applications /Library /System /bin /etc /gnu /home/linuxbrew /lib /lib32 /lib64 /nix \
    /opt /private/var/db/timezone /private/var/select /run/current-system /sbin /snap /sys /usr \
    /var/cache/fontconfig /var/lib/ca-certificates";

/// Only root can read these, and people do work as root in containers.
const SYSTEM_SECRETS: &str = "/Library/Keychains /etc/gshadow /etc/gshadow- /etc/letsencrypt /etc/pki/tls/private \
    /etc/shadow /etc/shadow- /etc/ssh /etc/ssl/private /etc/wireguard";

/// How a command is to run.
pub struct Plan {
    pub layout: Layout,
    pub variables: Variables,
    pub folder: PathBuf,
    pub hides_history: bool,
    /// The paths whose edit would ask. They need not exist.
    pub protected: BTreeSet<PathBuf>,
}

struct Planner<'a> {
    sandbox: &'a Sandbox,
    policy: &'a Policy,
    confinement: &'a Confinement,
    scratch: &'a Path,
    layout: Layout,
}

impl Plan {
    /// Does the slow part of a first plan, whose results are remembered. Blocks.
    pub fn look_ahead(sandbox: &Sandbox, rules: &Rules) {
        let root = &sandbox.site.root;
        let marks = survey(root, rules, |it| is_rebuilt(it, root));
        protected_paths(sandbox, &rules.policy, &marks);
        sandbox.toolchains();
    }

    /// Blocks.
    pub fn new(
        sandbox: &Sandbox,
        rules: &Rules,
        enclosure: &Enclosure,
        confinement: &Confinement,
        uncovered: &Uncovered,
        history: &History,
    ) -> io::Result<Self> {
        let site = &sandbox.site;
        let mut planner = Planner {
            sandbox,
            policy: &rules.policy,
            confinement,
            scratch: enclosure.folder(),
            layout: Layout::default(),
        };
        let own = planner.add_machine(enclosure)?;
        let further = planner.add_project(uncovered);
        let repository = Repository::of(sandbox);
        if let Some(repository) = &repository {
            let is_writable = confinement.git >= GitAccess::Write;
            repository.add_to(&mut planner.layout, is_writable, history, planner.scratch)?;
        }

        let tops = further
            .iter()
            .filter(|it| it.is_dir() && !it.starts_with(&site.root));
        let mut marks = survey(&site.root, rules, |it| uncovered.rebuilt.contains(it));
        marks.extend(tops.flat_map(|it| survey(it, rules, |_| false)));
        let mut protected = protected_paths(sandbox, &rules.policy, &marks);
        marks.retain(|(_, mark)| *mark != Mark::Protected);
        marks.extend(
            protected
                .iter()
                .filter(|it| it.exists())
                .map(|it| (it.clone(), Mark::Protected)),
        );
        if let Some(repository) = repository
            .as_ref()
            .filter(|_| confinement.git >= GitAccess::Manage)
        {
            let managed =
                repository.managed(&Vec::from_iter(marks.iter().map(|it| it.0.as_path())));
            marks.retain(|(path, _)| !managed.contains(path));
        }
        planner.add_marks(&mut marks)?;
        let of_git = repository.iter().flat_map(Repository::settings_files);
        for file in sandbox.toolchains().settings.iter().cloned().chain(of_git) {
            planner.add_settings(&file)?;
        }
        planner.hide_private_folders();

        let mut layout = planner.layout;
        layout.has_network = confinement.has_network;
        layout.simplify();
        if let Some(repository) = &repository {
            protected.extend(repository.controlling_files());
            let masked = layout.below(&site.root).map(|it| it.0.to_owned());
            let masked: Vec<_> = masked.filter(|it| !layout.shows(it)).collect();
            let masked = Vec::from_iter(masked.iter().map(PathBuf::as_path));
            if confinement.git < GitAccess::Write {
                repository.skip_masked(&mut layout, &masked, enclosure.folder())?;
            }
        }
        Ok(Self {
            variables: Variables::new(&sandbox.environment, &own, confinement.has_network),
            folder: site.folder.clone(),
            hides_history: *history != History::Whole,
            layout,
            protected,
        })
    }
}

/// The paths whose edit would ask: those among `marks`, and those that are known by their place.
pub fn protected_paths(
    sandbox: &Sandbox,
    policy: &Policy,
    marks: &[(PathBuf, Mark)],
) -> BTreeSet<PathBuf> {
    let site = &sandbox.site;
    let autorun = site.autorun.iter().flat_map(|it| it.listed());
    let mut listed: Vec<_> = autorun.chain(site.protected.iter().cloned()).collect();
    let writable: Vec<_> = sandbox
        .writes
        .iter()
        .map(|it| resolve(it))
        .chain([site.root.clone()])
        .collect();
    listed.retain(|path| {
        writable.iter().any(|it| path.starts_with(it) && path != it) && !policy.may_change(path)
    });
    let marked = marks.iter().filter(|it| it.1 == Mark::Protected);
    marked.map(|it| it.0.clone()).chain(listed).collect()
}

pub fn show_system(layout: &mut Layout) {
    for folder in SYSTEM.split(' ') {
        show(layout, folder.as_ref(), Area::Shared);
    }
}

/// Shows a path that may have links in it, under both of its names. Returns the canonical one.
fn show(layout: &mut Layout, path: &Path, area: Area) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    layout.show(&real, area);
    link(layout, path, &real);
    Some(real)
}

fn link(layout: &mut Layout, path: &Path, real: &Path) {
    if path != real && !layout.shows(path) && !path.iter().any(|it| it == "..") {
        layout.set(path, View::Link(real.into()));
    }
}

impl Planner<'_> {
    /// Adds the system, an empty home folder, the toolchains and the sandbox's own folders.
    fn add_machine(&mut self, enclosure: &Enclosure) -> io::Result<OwnFolders> {
        let (site, toolchains, layout) = (
            &self.sandbox.site,
            self.sandbox.toolchains(),
            &mut self.layout,
        );
        show_system(layout);
        if self.confinement.has_network {
            show(layout, "/etc/resolv.conf".as_ref(), Area::Shared);
        }
        let project = self.sandbox.project_folder();
        let mut own = OwnFolders {
            temporary: enclosure.temporary(),
            cache: project.join("cache"),
        };
        private::create_folder(&own.cache)?;
        File::open(project)?.set_modified(SystemTime::now())?;
        for path in ["/tmp", "/var/tmp"] {
            layout.set(path.as_ref(), View::Own(own.temporary.clone()));
        }
        layout.set(&toolchains.cache, View::Own(own.cache.clone()));
        if site.home.parent().is_some() && site.home != Path::new("/tmp") {
            layout.set(&site.home, View::Hidden { is_folder: true });
            link(
                layout,
                self.sandbox
                    .environment
                    .get("HOME")
                    .unwrap_or(site.home.as_ref())
                    .as_ref(),
                &site.home,
            );
        }
        if cfg!(target_os = "linux") {
            (own.temporary, own.cache) = ("/tmp".into(), toolchains.cache.clone());
        }
        for folder in &toolchains.folders {
            if !self.policy.has_rule_hiding(&resolve(folder)) {
                show(layout, folder, Area::Shared);
            }
        }
        let readable = SYSTEM_SECRETS.split(' ').map(PathBuf::from);
        let readable =
            readable.filter(|_| rustix::process::geteuid().is_root() || cfg!(target_os = "macos"));
        let named = self.policy.hidden_outside().into_iter();
        for path in readable
            .chain(toolchains.credentials.iter().cloned())
            .chain(named)
        {
            if let Ok(real) = path.canonicalize() {
                layout.hide(&real, real.is_dir());
            }
        }
        Ok(own)
    }

    /// Adds the work tree, and the further paths of the options and of this command, which it returns.
    fn add_project(&mut self, uncovered: &Uncovered) -> Vec<PathBuf> {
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
        let reads = add([&sandbox.reads, &confinement.reads]);
        let writes = add([&sandbox.writes, &confinement.writes]);
        layout.set(root, View::Read(Area::Project));
        if !may_write {
            return [reads, writes].concat();
        }
        let is_opened = |path: &Path| {
            writes
                .iter()
                .any(|it| root.starts_with(it) && path.starts_with(it))
        };
        if policy.may_change_in(root)
            || confinement.git >= GitAccess::Manage
            || is_opened(root)
            || policy.is_opened(root)
        {
            layout.open(root);
        }
        for path in &uncovered.data {
            let is_empty = path.read_dir().is_ok_and(|mut it| it.next().is_none());
            let is_named = writes
                .iter()
                .any(|it| path.starts_with(it) && (path == it || !root.starts_with(it)));
            if !is_empty && !is_named && !policy.is_opened(path) && path.exists() {
                layout.protect(path, Area::Unrestorable);
            }
        }
        // A command can replace an opened folder's name with a link.
        let mut opened = policy.opened_paths();
        opened.retain(|path| path.canonicalize().is_ok_and(|real| real == *path));
        for path in writes.iter().chain(&opened) {
            layout.open(path);
        }
        [reads, writes].concat()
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
            let copy = self.scratch.join(format!("settings-{}", Digest::of(&kept)));
            if !copy.exists() {
                fs::write(&copy, kept)?;
            }
            self.layout.replace(file, &copy);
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
