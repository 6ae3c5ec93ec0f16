//! Confining commands: with bubblewrap on Linux, and with `sandbox-exec` on macOS.
//!
//! The policy says whether a command is confined, and what more it gets. A [`Plan`] adds what is on
//! disk at that moment, and an [`Enclosure`] starts the command. No sandbox is used before a probe has
//! shown that it confines.

mod enclosure;
#[cfg(target_os = "linux")]
mod filters;
mod held;
pub mod helper;
mod history;
mod machine;
mod masked;
mod obstacle;
mod plan;
mod probe;
mod repository;
mod secrecy;
mod sight;
mod survey;
mod toolchains;
mod watch;

use std::collections::HashMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bstr::ByteSlice;
use parking_lot::Mutex;
use vibing_core::digest::Digest;
use vibing_core::environment::Environment;
use vibing_core::options;
use vibing_core::policy::{SandboxFacts, Site};

pub(crate) use enclosure::{Enclosure, Launch};
pub(crate) use held::Held;
pub(crate) use helper::Report;
pub(crate) use history::History;
pub(crate) use obstacle::git_obstacle;
pub(crate) use plan::Plan;
pub(crate) use sight::Sight;
pub(crate) use survey::Rules;
pub(crate) use watch::{Running, note_authorised};

use crate::git::Reader;
use crate::private;
use crate::project::Project;
use crate::shell::child;
use crate::workspace::{expand, resolve};
use toolchains::Toolchains;

/// How long the caches of a project are kept after its last command.
const CACHES_KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

/// The sandbox of one turn. It looks at the machine only when it is first asked about it.
#[derive(Debug)]
pub struct Sandbox {
    is_enabled: bool,
    /// The further folders of the options.
    reads: Vec<PathBuf>,
    writes: Vec<PathBuf>,
    site: Site,
    environment: Environment,
    program: OnceLock<Result<PathBuf, String>>,
    toolchains: OnceLock<Toolchains>,
    /// By the top of each work tree.
    gits: Mutex<HashMap<PathBuf, Option<Arc<Reader>>>>,
    history_has_hidden_files: AtomicBool,
    is_commit_approved: AtomicBool,
}

impl Sandbox {
    pub fn new(options: &options::Sandbox, site: Site, environment: Environment) -> Self {
        let paths = |paths: &[String]| {
            let paths = paths.iter().filter(|it| !it.trim().is_empty());
            paths.map(|it| expand(it, &site.root, &site.home)).collect()
        };
        Self {
            is_enabled: options.enabled,
            reads: paths(&options.read),
            writes: paths(&options.write),
            site,
            environment,
            program: OnceLock::new(),
            toolchains: OnceLock::new(),
            gits: Mutex::default(),
            history_has_hidden_files: AtomicBool::new(false),
            is_commit_approved: AtomicBool::new(false),
        }
    }

    pub(crate) fn set_commit_approved(&self, is_approved: bool) {
        self.is_commit_approved.store(is_approved, Relaxed);
    }

    /// The program that confines commands, once it has passed the probe, or else why there is none.
    pub fn program(&self) -> Result<&Path, &str> {
        let find = || {
            if !self.is_enabled {
                return Err("the option sandbox.enabled is false".into());
            }
            // In the sandbox, root has no more rights than any other user.
            let is_others = || self.site.root.metadata().is_ok_and(|it| it.uid() != 0);
            if cfg!(target_os = "linux") && rustix::process::geteuid().is_root() && is_others() {
                return Err("you are root, and the project belongs to another user".into());
            }
            let path = child::path_outside(&self.site.root, &self.environment);
            let program = if cfg!(target_os = "macos") {
                "/usr/bin/sandbox-exec".into()
            } else {
                child::locate("bwrap".as_ref(), Some(&path))
            };
            probe::check(self, &program).map(|()| program)
        };
        self.program
            .get_or_init(find)
            .as_deref()
            .map_err(String::as_str)
    }

    fn toolchains(&self) -> &Toolchains {
        (self.toolchains).get_or_init(|| Toolchains::find(&self.site, &self.environment))
    }

    fn git(&self, top: &Path) -> Option<Arc<Reader>> {
        top.join(".git").exists().then(|| {
            let open = || {
                Reader::open_within(top, &self.site.root, &self.environment)
                    .ok()
                    .map(Arc::new)
            };
            self.gits
                .lock()
                .entry(top.into())
                .or_insert_with(open)
                .clone()
        })?
    }

    /// Has the configuration of the repository at `top` read again.
    fn forget_git(&self, top: &Path) {
        self.gits.lock().remove(top);
    }

    /// The folder for what the sandbox keeps about this project between chats.
    fn project_folder(&self) -> PathBuf {
        let main = Project::of(&self.site.root).main;
        let key = Digest::of(main.as_os_str().as_encoded_bytes());
        self.site.state.join("sandbox/projects").join(key.as_str())
    }
}

impl SandboxFacts for Sandbox {
    fn problem(&self) -> Option<String> {
        self.program().err().map(Into::into)
    }

    fn is_dependency(&self, path: &Path) -> bool {
        self.toolchains().holds(path) || self.reads.iter().any(|it| path.starts_with(resolve(it)))
    }

    fn git_hooks(&self) -> Vec<String> {
        let Some(git) = self.git(&self.site.root) else {
            return Vec::new();
        };
        let folder = git.hooks_folder(&self.site.root, &self.site.home);
        // Husky runs its hooks with `sh`.
        let runs = |hook: &PathBuf| {
            folder.join("_").exists()
                || hook
                    .metadata()
                    .is_ok_and(|it| it.permissions().mode() & 0o111 != 0)
        };
        let files = private::children(&folder).into_iter().filter(runs);
        let files = files.filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
        let configured = git.settings().iter();
        let configured =
            configured.filter(|it| it.key.starts_with(b"hook.") && it.key.ends_with(b".event"));
        let mut names: Vec<_> = files
            .chain(configured.map(|it| it.value.to_string()))
            .collect();
        names.sort();
        names.dedup();
        names
    }

    fn signs_commits(&self) -> bool {
        let git = self.git(&self.site.root);
        let signs = git.as_ref().and_then(|git| git.setting("commit.gpgsign"));
        signs.is_some_and(|it| {
            !["false", "no", "off", "0"].contains(&&*it.value.to_str_lossy().to_lowercase())
        })
    }

    fn history_has_hidden_files(&self) -> bool {
        self.history_has_hidden_files.load(Relaxed)
    }

    fn is_commit_approved(&self) -> bool {
        self.is_commit_approved.load(Relaxed)
    }
}

/// Removes the temporary folders of servers that were killed, and the caches of idle projects. Blocks.
pub fn prune(state: &Path) {
    let is_idle = |folder: &PathBuf| {
        let used = folder.metadata().and_then(|it| it.modified());
        used.is_ok_and(|it| it.elapsed().is_ok_and(|it| it > CACHES_KEPT_FOR))
    };
    let projects = private::children(&state.join("sandbox/projects"));
    let abandoned = private::abandoned(&state.join(enclosure::FOLDERS));
    for folder in projects.into_iter().filter(is_idle).chain(abandoned) {
        if let Err(error) = private::remove_folder(&folder) {
            tracing::warn!(?folder, %error, "cannot remove a folder that is no longer needed");
        }
    }
}
