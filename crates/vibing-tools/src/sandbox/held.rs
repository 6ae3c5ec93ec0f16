//! Protected files that a confined command has created.
//!
//! A mount cannot protect a name that does not exist yet. So a new `.envrc` or `.nvim.lua` is moved out
//! of the work tree as soon as it is seen, and goes back only if the user agrees.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use vibing_core::policy::{Access, Confinement, GitAccess, Place};

use super::repository::Repository;
use super::sight::protected_paths;
use super::survey::survey;
use super::{Plan, Rules, Sandbox};
use crate::ledger::Uncovered;
use crate::private;
use crate::registry::Context;
use crate::shell::child;
use crate::workspace::{blocking, disk};

/// The protected paths that exist, each with its target if it is a link.
type Existing = BTreeMap<PathBuf, Option<PathBuf>>;

/// How things stood before the commands that have not been reviewed yet.
#[derive(Default)]
pub struct Watch {
    before: Mutex<Option<Before>>,
    running: Running,
}

/// Each command that can write holds a clone of this for as long as it may be running.
pub type Running = Arc<()>;

#[derive(Clone)]
struct Before {
    existing: Existing,
    uncovered: Arc<Uncovered>,
    /// The paths that the user has agreed to.
    agreed: Vec<PathBuf>,
    git: GitAccess,
    /// Git's own files that the command could create, and that would make git run a program.
    controlling: Vec<PathBuf>,
}

impl Watch {
    /// Call this before a command starts.
    pub fn start(
        &self,
        plan: &Plan,
        confinement: &Confinement,
        uncovered: Uncovered,
    ) -> Option<Running> {
        if confinement.read_only.is_some() {
            return None;
        }
        *self.before.lock() = Some(Before {
            existing: existing(plan.protected.iter().chain(&plan.controlling).cloned()),
            controlling: plan.controlling.clone(),
            uncovered: Arc::new(uncovered),
            agreed: confinement.writes.clone(),
            git: confinement.git,
        });
        Some(self.running.clone())
    }
}

fn existing(paths: impl IntoIterator<Item = PathBuf>) -> Existing {
    let paths = paths.into_iter().filter(|it| it.symlink_metadata().is_ok());
    paths
        .map(|path| (path.clone(), path.read_link().ok()))
        .collect()
}

impl Before {
    /// Returns the outermost protected paths that are new, and remembers the rest. Blocks.
    fn take_new(&mut self, sandbox: &Sandbox, rules: &Rules) -> Vec<PathBuf> {
        let marks = survey(&sandbox.site.root, rules, |it| {
            self.uncovered.rebuilt.contains(it)
        });
        let repository = Repository::at(sandbox, &sandbox.site.root);
        let mut paths = protected_paths(sandbox, &rules.policy, &marks);
        paths.extend(self.controlling.iter().cloned());
        let mut now = existing(paths);
        let mut new: Vec<_> = now
            .iter()
            .filter(|(path, link)| self.existing.get(*path) != Some(link))
            .map(|it| it.0.clone())
            .collect();
        new.dedup_by(|inner, outer| inner.starts_with(outer));
        // Nothing in a read-only folder is a command's work.
        let is_in_protected = |path: &Path| {
            let mut above = path.ancestors().skip(1);
            above.any(|it| {
                self.existing.contains_key(it)
                    && !(it.ends_with(".git") && self.git >= GitAccess::Write)
            })
        };
        // A file that is as git has it comes from a checkout.
        let paths = Vec::from_iter(new.iter().map(PathBuf::as_path));
        let checked_out = repository
            .map(|it| it.checked_out(&paths))
            .unwrap_or_default();
        new.retain(|path| {
            let is_gits = path.ends_with(".git") && self.git >= GitAccess::Write
                || checked_out.contains(path);
            !is_gits && !is_in_protected(path) && !self.agreed.contains(path)
        });
        now.retain(|path, _| !new.iter().any(|it| path.starts_with(it)));
        self.existing = now;
        new
    }
}

/// Moves the new protected files aside, and asks about each. Returns notes for the model.
pub async fn review(context: &Context, watch: &Watch, may_ask: bool) -> Vec<String> {
    let goes_on = Arc::strong_count(&watch.running) > 1;
    let before = watch.before.lock().clone();
    watch.before.lock().take_if(|_| !goes_on);
    let (Some(mut before), Ok(rules)) = (before, Rules::of(&context.gate)) else {
        return Vec::new();
    };
    let sandbox = context.gate.sandbox().clone();
    let (mut before, mut new) = blocking(move || {
        let new = before.take_new(&sandbox, &rules);
        (before, new)
    })
    .await;
    before.existing.extend(existing(
        new.extract_if(.., |it| context.ledger.has_edited(it)),
    ));
    if let Some(editor) = context.workspace.editor().filter(|_| !new.is_empty()) {
        // The user has written these in the meantime.
        let states = editor.states().await;
        let is_users = |path: &mut PathBuf| {
            states
                .iter()
                .flat_map(|it| &it.loaded)
                .any(|it| it.starts_with(&path))
        };
        before
            .existing
            .extend(existing(new.extract_if(.., is_users)));
    }
    // All are moved before the first question, which may wait for long.
    let moved: Vec<_> = new
        .into_iter()
        .map(|path| (move_aside(context, &path), path))
        .collect();
    let mut notes = Vec::new();
    for (aside, path) in moved {
        let name = context.workspace.name(&path);
        notes.push(match aside {
            Ok(aside) if !may_ask => {
                format!("A cancelled command created {name}, which is protected. It was moved to {}.", aside.display())
            }
            Ok(aside) => match ask(context, &aside, &path).await {
                Ok(()) => {
                    before.existing.extend(existing([path]));
                    continue;
                }
                Err(why) => format!("The command created {name}, which is protected. {why} It was moved to {}.", aside.display()),
            },
            Err(error) => format!("The command created {name}, which is protected, and it cannot be moved aside: {error}."),
        });
    }
    context.ledger.warn(notes.clone());
    if let Some(earlier) = watch.before.lock().as_mut() {
        earlier.existing = before.existing;
    }
    notes
}

fn move_aside(context: &Context, path: &Path) -> io::Result<PathBuf> {
    let folder = context
        .gate
        .site()
        .state
        .join(format!("sandbox/held/{:08x}", fastrand::u32(..)));
    private::create_folder(&folder)?;
    let aside = folder.join(path.file_name().unwrap_or_default());
    move_path(context, path, &aside).map(|()| aside)
}

/// Moves it back after a yes. Otherwise returns why not.
async fn ask(context: &Context, aside: &Path, path: &Path) -> Result<(), String> {
    let preview = || {
        let (name, mut text) = (context.workspace.name(path), String::new());
        let walk = ignore::WalkBuilder::new(aside)
            .standard_filters(false)
            .follow_links(false)
            .build();
        for file in walk
            .flatten()
            .filter(|it| !it.file_type().is_some_and(|it| it.is_dir()))
            .take(20)
        {
            let content = match file.path().read_link() {
                Ok(target) => format!("a link to {}", target.display()),
                Err(_) => String::from_utf8_lossy(&disk::read(file.path()).ok()??).into(),
            };
            let inside = file.path().strip_prefix(aside).ok()?;
            text += &format!(
                "+++ {}\n",
                Path::new(&name)
                    .join(inside)
                    .components()
                    .as_path()
                    .display()
            );
            text.extend(content.lines().take(200).map(|line| format!("+{line}\n")));
        }
        Some(text)
    };
    let access = [Access::Write(Place::at(path))];
    context
        .gate
        .authorise("Write", &access, preview)
        .await
        .map_err(|it| it.to_string())?;
    if path.symlink_metadata().is_ok() {
        return Err("Another file has taken its place.".into());
    }
    move_path(context, aside, path)
        .map_err(|error| format!("It cannot be moved back: {error}."))?;
    aside.parent().map(std::fs::remove_dir);
    Ok(())
}

/// The state folder may be on another file system, where only `mv` can move a folder.
fn move_path(context: &Context, from: &Path, to: &Path) -> io::Result<()> {
    let path = child::path_outside(&context.gate.site().root, context.workspace.environment());
    let output = Command::new(child::locate("mv".as_ref(), Some(&path)))
        .arg("-f")
        .args([from, to])
        .env_clear()
        .output()?;
    let complaint = || io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned());
    output.status.success().then_some(()).ok_or_else(complaint)
}
