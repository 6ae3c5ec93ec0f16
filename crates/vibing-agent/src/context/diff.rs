//! What has changed in the work tree, for `@diff` and `BranchDiff`.

use std::path::Path;

use vibing_core::merge;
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
pub(crate) async fn diff(turn: &Turn, base: &[&str], under: &str) -> Result<String> {
    let (context, under) = (turn.context.clone(), under.to_owned());
    let base: Vec<String> = base.iter().map(|&it| it.into()).collect();
    let diff = Reader::with(
        turn.context.workspace.root(),
        &turn.app.environment,
        move |git| {
            let mut diff = Diff {
                git,
                context: &context,
                under: &under,
                withheld: Vec::new(),
                unshown: Vec::new(),
            };
            let text = diff.tracked(base)? + &diff.untracked()?;
            Ok(text
                + &note("may not be read without asking", &diff.withheld)
                + &note("new, and binary or too large", &diff.unshown))
        },
    );
    diff.await.map_err(Error::refused)
}

struct Diff<'a> {
    git: &'a Reader,
    context: &'a Context,
    under: &'a str,
    withheld: Vec<String>,
    unshown: Vec<String>,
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
        let readable = self.readable(&names);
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
        let Context {
            gate, workspace, ..
        } = self.context;
        let names = (self.git).text(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let (mut text, mut room) = (String::new(), NEW_FILES_BYTES);
        for name in self.readable(&names) {
            let place = workspace.place(&format!("./{name}"));
            match text_within(&place.spelled, room) {
                Some(content) => {
                    room = room.saturating_sub(content.len() as u64 + 100);
                    let scanner = gate.scanner_for(&place, &content);
                    let content = scanner.mask_bytes(&content, MODEL_MASK).0;
                    text += &format!("diff --git a/{name} b/{name}\nnew file\n");
                    text += &merge::unified(name, None, Some(&content));
                }
                None => self.unshown.push(name.into()),
            }
        }
        Ok(text)
    }

    /// Those of `names` that may be read. Each name ends with a NUL.
    fn readable<'a>(&mut self, names: &'a str) -> Vec<&'a str> {
        let Context {
            gate, workspace, ..
        } = self.context;
        let names = names
            .split_terminator('\0')
            .filter(|name| name.starts_with(self.under));
        let (readable, withheld): (Vec<_>, Vec<_>) =
            names.partition(|name| gate.may_read(&workspace.place(&format!("./{name}"))));
        self.withheld.extend(withheld.into_iter().map(String::from));
        readable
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
        _ if names.is_empty() => return String::new(),
        0 => String::new(),
        more => format!(", and {more} more"),
    };
    let named = names[..names.len().min(MOST_NAMED)].join(", ");
    format!("[Changed but not shown ({why}): {named}{more}]\n")
}
