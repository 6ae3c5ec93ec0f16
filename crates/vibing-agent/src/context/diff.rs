//! What has changed in the work tree, for `@diff` and `BranchDiff`.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use vibing_core::merge;
use vibing_core::policy::Place;
use vibing_core::secrets::MODEL_MASK;
use vibing_tools::git::{GitError, Reader};
use vibing_tools::registry::Context;

use crate::engine::Turn;
use crate::{Error, Result};

/// New files are shown until they add up to this many bytes. The others are only named.
const NEW_FILES_BYTES: u64 = 256 << 10;
const MOST_NAMED: usize = 100;

/// A unified diff of the work tree against `base`, with the files that git does not track yet. It
/// covers the files whose names start with `under`, and says which of them it leaves out.
pub async fn diff(turn: &Turn, base: &[&str], under: &str) -> Result<String> {
    let (context, top) = (turn.context.clone(), &turn.settings.root);
    let folder = turn.settings.folder.strip_prefix(top);
    let under = match folder.map(|it| it.join(under)) {
        Ok(path) if !under.is_empty() => path.to_string_lossy().into(),
        _ => under.to_owned(),
    };
    let base: Vec<String> = base.iter().map(|&it| it.into()).collect();
    let unsaved = match context.workspace.editor() {
        Some(editor) => editor
            .unsaved(|path| path.starts_with(top))
            .await
            .map_err(Error::refused)?,
        None => Vec::new(),
    };
    let unsaved = unsaved
        .iter()
        .filter_map(|(path, _)| path.strip_prefix(top).ok());
    let unsaved: String = unsaved.map(|it| format!("{}\0", it.display())).collect();
    let diff = Reader::with(top, &turn.app.environment, move |git| {
        let mut diff = Diff {
            git,
            context: &context,
            under: &under,
            left_out: BTreeMap::new(),
        };
        let mut text = diff.tracked(base)? + &diff.untracked()?;
        diff.leave_out("edits that are not saved yet", &unsaved);
        diff.submodules();
        text.extend(diff.left_out.iter().map(|(why, names)| note(why, names)));
        Ok(text)
    });
    let diff = diff.await.map_err(Error::refused)?;
    if diff.is_empty() || turn.settings.folder == *top {
        return Ok(diff);
    }
    Ok(format!("[Paths count from {}]\n{diff}", top.display()))
}

struct Diff<'a> {
    git: &'a Reader,
    context: &'a Context,
    under: &'a str,
    /// The changed files that are only named, by the reason for that.
    left_out: BTreeMap<&'static str, Vec<String>>,
}

impl Diff<'_> {
    fn tracked(&mut self, mut base: Vec<String>) -> Result<String, GitError> {
        self.git.text(&["rev-parse", "--git-dir"])?;
        if base == ["HEAD"] && self.git.text(&["rev-parse", "--verify", "HEAD"]).is_err() {
            // Nothing is committed yet, so everything is compared with the empty tree.
            let empty = self.git.text(&["hash-object", "-t", "tree", "/dev/null"])?;
            base = vec![empty.trim().into()];
        }
        let base: Vec<_> = base
            .iter()
            .map(String::as_str)
            .chain(["--relative"])
            .collect();
        let names = self
            .git
            .diff(&[&base[..], &["--name-only", "-z", "--"]].concat())?;
        let filtered = self.git.filtered();
        let (encoded, readable): (Vec<_>, Vec<_>) = (self.readable(&names).into_iter())
            .partition(|name| filtered.contains(name.as_bytes()));
        self.leave_out(
            "git stores them through a filter, so they may be unchanged",
            &encoded.join("\0"),
        );
        let staged = self.git.diff(&["--cached", "--name-only", "-z"])?;
        let listed: HashSet<_> = names.split('\0').collect();
        let staged: Vec<_> = staged
            .split('\0')
            .filter(|it| !listed.contains(it))
            .collect();
        self.leave_out("staged, and changed back since", &staged.join("\0"));
        let mut text = String::new();
        // A command line has a limit.
        for names in readable.chunks(500) {
            let paths: Vec<_> = names
                .iter()
                .map(|name| format!(":(literal){name}"))
                .collect();
            let paths = paths.iter().map(String::as_str);
            let arguments: Vec<_> = base.iter().copied().chain(["--"]).chain(paths).collect();
            text += &self.masked(&self.git.diff(&arguments)?);
        }
        Ok(text)
    }

    /// Masks each file's part of a diff as a search of that file would be masked.
    fn masked(&self, diff: &str) -> String {
        let Context {
            gate, workspace, ..
        } = self.context;
        let parts = diff.split_inclusive("\ndiff --git ").map(|part| {
            let header = part.lines().next().unwrap_or_default();
            let place = workspace.place(header.rsplit([' ', '/']).next().unwrap_or_default());
            gate.scanner_for(&place, b"").mask_for_model(part)
        });
        parts.collect()
    }

    fn untracked(&mut self) -> Result<String, GitError> {
        let names = (self.git).text(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let (mut text, mut room) = (String::new(), NEW_FILES_BYTES);
        for name in self.readable(&names) {
            let place = self.place(name);
            match text_within(&place.spelled, room) {
                Some(content) => {
                    room = room.saturating_sub(content.len() as u64 + 100);
                    let scanner = self.context.gate.scanner_for(&place, &content);
                    let content = scanner.mask_bytes(&content, MODEL_MASK).0;
                    text += &format!("diff --git a/{name} b/{name}\nnew file\n");
                    text += &merge::unified(name, None, Some(&content));
                }
                None => self.leave_out("new, and binary or too large", name),
            }
        }
        Ok(text)
    }

    /// Git would run a submodule's filters to look into it, so each gets a reader of its own.
    fn submodules(&mut self) {
        let listing = [
            "config",
            "-z",
            "-f",
            ".gitmodules",
            "--get-regexp",
            r"\.path$",
        ];
        let listing = self.git.text(&listing).unwrap_or_default();
        for (_, name) in listing.split('\0').filter_map(|it| it.split_once('\n')) {
            let folder = self.place(name).resolved;
            let git = Reader::open(&folder, self.context.workspace.environment());
            let status = ["status", "--porcelain", "--ignore-submodules=dirty"];
            let changes = git.and_then(|git| git.text(&status)).unwrap_or_default();
            if folder.join(".git").exists() && !changes.is_empty() {
                self.leave_out("submodules", name);
            }
        }
    }

    fn place(&self, name: &str) -> Place {
        let path = self.context.gate.site().root.join(name);
        self.context.workspace.place(&path.to_string_lossy())
    }

    /// Those of `names` that may be read. The names are separated by NULs.
    fn readable<'a>(&mut self, names: &'a str) -> Vec<&'a str> {
        let names = names
            .split_terminator('\0')
            .filter(|it| it.starts_with(self.under));
        let (readable, withheld): (Vec<_>, Vec<_>) =
            names.partition(|name| self.context.gate.may_read(&self.place(name)));
        self.leave_out("may not be read without asking", &withheld.join("\0"));
        readable
    }

    /// The names are separated by NULs.
    fn leave_out(&mut self, why: &'static str, names: &str) {
        let names = names.split('\0');
        for name in names.filter(|it| !it.is_empty() && it.starts_with(self.under)) {
            self.left_out.entry(why).or_default().push(name.into());
        }
    }
}

/// The content of a regular text file that has fewer than `room` bytes.
fn text_within(path: &Path, room: u64) -> Option<Vec<u8>> {
    let file = path.symlink_metadata().ok()?;
    let content = (file.is_file() && file.len() < room).then(|| std::fs::read(path));
    content?.ok().filter(|content| !merge::is_binary(content))
}

fn note(why: &str, names: &[String]) -> String {
    let more = match names.len().saturating_sub(MOST_NAMED) {
        0 => String::new(),
        more => format!(", and {more} more"),
    };
    let named = names[..names.len().min(MOST_NAMED)].join(", ");
    format!("[Changed but not shown ({why}): {named}{more}]\n")
}
