//! A protected file that appeared while a confined command ran. It is moved out of the work tree at
//! once, and goes back if the user agrees.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use vibing_core::options::Action;
use vibing_core::policy::{Access, Place};

use super::watch::note_authorised;
use crate::gate::visible;
use crate::private;
use crate::registry::Context;
use crate::shell::child;
use crate::user::Approval;
use crate::workspace::disk;

/// How much of a folder is shown in its question.
const MOST_FILES: usize = 10;
const MOST_LINES: usize = 60;

/// Dropping this leaves the file where it is held, and tells the user.
pub struct Held<'a> {
    context: &'a Context,
    path: PathBuf,
    /// `None` once it is back.
    aside: Option<PathBuf>,
}

impl<'a> Held<'a> {
    pub fn take(context: &'a Context, path: PathBuf) -> io::Result<Self> {
        let state = &context.gate.site().state;
        let folder = state.join(format!("sandbox/held/{:08x}", fastrand::u32(..)));
        private::create_folder(&folder)?;
        let aside = folder.join(path.file_name().unwrap_or_default());
        move_path(context, &path, &aside)?;
        Ok(Self {
            context,
            path,
            aside: Some(aside),
        })
    }

    /// Moves it back after a yes. Otherwise returns a note for the model.
    pub async fn ask(mut self) -> Option<String> {
        let (gate, aside) = (&self.context.gate, self.aside.clone()?);
        let (name, place) = (
            self.context.workspace.name(&self.path),
            Place::at(&self.path),
        );
        let detail = contents(&aside, &name);
        let question = Approval {
            title: visible(&format!("Keep the new {name}")),
            reason: "It appeared while a command ran, and an edit of it would ask. It has been moved aside. \
                     A yes puts it back, so say yes if you made it yourself.".into(),
            is_plain: false,
        is_secret: gate.is_secret(&place, detail.as_bytes()),
            detail: visible(&detail),
            language: "diff",
            grants: Vec::new(),
        };
        let is_agreed = match gate.verdict("Write", &[Access::Write(place)]).action {
            Action::Allow => true,
            Action::Ask => gate.confirm(question).await,
            Action::Deny => false,
        };
        if is_agreed && self.path.symlink_metadata().is_err() {
            note_authorised(&self.path);
            if move_path(self.context, &aside, &self.path).is_ok() {
                aside.parent().map(std::fs::remove_dir);
                self.aside = None;
            }
        }
        self.note()
    }

    fn note(&self) -> Option<String> {
        let (name, aside) = (
            self.context.workspace.name(&self.path),
            self.aside.as_ref()?.display(),
        );
        Some(format!(
            "The protected {name} appeared while a command ran, and was not approved. It was moved to {aside}."
        ))
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        if let Some(note) = self.note() {
            // Neither its coming nor its going is a change, or a reject would bring it back.
            self.context
                .ledger
                .overlook(&self.context.workspace, &self.path);
            self.context.ledger.warn([note]);
        }
    }
}

/// The text of the files at `aside`, as a diff that adds them under `name`.
fn contents(aside: &Path, name: &str) -> String {
    let mut walk = ignore::WalkBuilder::new(aside);
    walk.standard_filters(false).sort_by_file_name(Ord::cmp);
    // Of a repository, only these can make git run something.
    let is_repository = aside.ends_with(".git");
    walk.filter_entry(move |it| {
        let is_wanted = it.depth() > 1 || it.file_name() == "config" || it.file_name() == "hooks";
        !is_repository || is_wanted && it.path().extension() != Some("sample".as_ref())
    });
    let files = walk
        .build()
        .flatten()
        .filter(|it| it.path_is_symlink() || !it.path().is_dir());
    let mut text = String::new();
    for file in files.take(MOST_FILES) {
        let content = match file.path().read_link() {
            Ok(target) => format!("a link to {}", target.display()).into(),
            Err(_) => disk::read(file.path()).ok().flatten().unwrap_or_default(),
        };
        let content = String::from_utf8(content).unwrap_or("(not text)".into());
        let inside = file.path().strip_prefix(aside).unwrap_or(file.path());
        text += &format!(
            "+++ {}\n",
            Path::new(name)
                .join(inside)
                .components()
                .as_path()
                .display()
        );
        text.extend(
            content
                .lines()
                .take(MOST_LINES)
                .map(|line| format!("+{line}\n")),
        );
        text.extend(content.lines().nth(MOST_LINES).map(|_| "+(and more)\n"));
    }
    text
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
