//! The files that a command names and the snapshot does not cover: those outside the work tree, and
//! those in ignored folders. If the command may remove files, these are copied first.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::has_any_word;
use crate::ledger::snapshot::Tree;
use crate::ledger::snapshot::entry::{Entry, NoCopy, Source, Stamp, kind, permissions};
use crate::private::children;
use crate::workspace::{Workspace, resolve};

/// A longer command holds data, not names.
const MOST_WORDS: usize = 500;
const MOST_FILES: usize = 2000;
const MOST_BYTES: u64 = 64 << 20;

/// The words of commands and scripts that remove or move files.
const REMOVALS: [&str; 11] = [
    "clean", "delete", "gzip", "move", "mv", "remove", "rename", "rm", "rmtree", "unlink", "xz",
];

/// Ignored folders that a build or an install makes again, so that removing one loses nothing.
const REBUILT: &str = ".angular .astro .build .cache .dart_tool .eggs .gradle .hypothesis .mypy_cache \
    .next .nox .nuxt .nyc_output .parcel-cache .pytest_cache .ruff_cache .stack-work .svelte-kit .tox \
    .turbo .venv .zig-cache __pycache__ _build build coverage dist dist-newstyle htmlcov node_modules \
    obj target venv zig-out";
/// The files that mark such a folder, whatever its name.
const REBUILT_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub path: PathBuf,
    pub entry: Entry,
    /// Whether it is a folder whose files are all listed too.
    pub is_listed: bool,
}

/// Whether `path` is, or lies in, a folder of the work tree that a build makes again.
pub fn is_rebuilt(path: &Path, root: &Path) -> bool {
    let mut inside = path
        .ancestors()
        .take_while(|it| it.starts_with(root) && *it != root);
    let has_name = |folder: &Path| {
        folder.extension() == Some("egg-info".as_ref())
            || REBUILT.split(' ').any(|name| folder.ends_with(name))
    };
    inside.any(has_name) || path != root && REBUILT_MARKS.iter().any(|it| path.join(it).is_file())
}

pub fn named_in(line: &str, workspace: &Workspace, tree: &mut Tree) -> Vec<Named> {
    let mut listing = Listing {
        copies: has_any_word(line, &REMOVALS),
        named: Vec::new(),
        seen: BTreeSet::new(),
        bytes: 0,
        tree,
    };
    let temporary = workspace
        .environment()
        .get("TMPDIR")
        .unwrap_or("/tmp".as_ref());
    let temporary = [temporary.as_ref(), Path::new("/tmp")].map(resolve);
    for path in paths(line, workspace) {
        let is_scratch = path
            .parent()
            .is_some_and(|it| temporary.iter().any(|own| own == it));
        let is_gits = path.iter().any(|it| it == ".git");
        let holds_project = workspace.root().starts_with(&path);
        if !is_scratch && !is_gits && !holds_project && !listing.tree.covers(&path) {
            listing.add(path, true);
        }
    }
    listing.named
}

/// The existing files that the words of `line` may stand for. A word with a wildcard or a variable
/// stands for all that is in its folder.
fn paths(line: &str, workspace: &Workspace) -> BTreeSet<PathBuf> {
    let home = Path::new(workspace.environment().get("HOME").unwrap_or_default());
    let spaced = line.replace([';', '&', '|', '(', ')', '<', '>'], " ");
    let quoted = line.split(['\'', '"']).map(String::from);
    let words = shlex::Shlex::new(&spaced).take(MOST_WORDS);
    let (mut bases, mut paths) = (vec![workspace.root().to_owned()], BTreeSet::new());
    let mut is_base = false;
    for word in words.chain(quoted.take(MOST_WORDS)) {
        let mut prefixes = ["~/", "$HOME/", "${HOME}/"].into_iter();
        let in_home = prefixes.find_map(|it| word.strip_prefix(it));
        let rest = in_home.unwrap_or(&word);
        let open = rest.find(['*', '?', '[', '{', '$']);
        let fixed = open.map_or(rest, |at| rest[..at].rsplit_once('/').map_or("", |it| it.0));
        let starts = in_home.map_or(bases.clone(), |_| vec![home.into()]);
        for path in starts.iter().map(|it| it.join(fixed)) {
            if is_base {
                bases.push(resolve(&path));
            } else if open.is_some() && !fixed.is_empty() {
                paths.extend(children(&resolve(&path)).into_iter().take(MOST_FILES));
            } else if let Some((folder, name)) = path.parent().zip(path.file_name())
                && !fixed.is_empty()
                && path.symlink_metadata().is_ok()
            {
                paths.insert(resolve(folder).join(name));
            }
        }
        is_base = bases.len() < 8 && matches!(word.as_str(), "cd" | "-C");
    }
    paths
}

struct Listing<'a> {
    tree: &'a mut Tree,
    copies: bool,
    named: Vec<Named>,
    seen: BTreeSet<PathBuf>,
    bytes: u64,
}

impl Listing<'_> {
    /// Returns whether all of it is listed.
    fn add(&mut self, path: PathBuf, is_named: bool) -> bool {
        let may_add = (is_named || self.seen.len() < MOST_FILES) && !self.tree.is_in_state(&path);
        let file = rustix::fs::lstat(&path).ok();
        let Some(file) = file.filter(|_| may_add && path.to_str().is_some()) else {
            return false;
        };
        if !self.seen.insert(path.clone()) {
            return true;
        }
        let (stamp, is_folder) = (Stamp::of(&file), kind(&file).is_dir());
        let is_rebuilt = is_rebuilt(&path, self.tree.root());
        let is_listed = is_folder
            && self.copies
            && !is_rebuilt
            && children(&path).into_iter().all(|it| self.add(it, false));
        let source = if is_folder {
            Err(NoCopy::IgnoredFolder)
        } else if let Ok(target) = path.read_link() {
            Ok(Source::Link(
                target.into_os_string().into_encoded_bytes().into(),
            ))
        } else if self.copies && !is_rebuilt && self.bytes + stamp.size <= MOST_BYTES {
            self.bytes += stamp.size;
            self.tree.store.copy(&path, stamp.size)
        } else {
            Err(NoCopy::Outside)
        };
        let entry = Entry {
            stamp,
            is_fresh: false,
            permissions: permissions(&file),
            source: source.unwrap_or_else(Source::Missing),
        };
        // Only this command needs the copy.
        self.tree.store.release(&entry);
        self.named.push(Named {
            path,
            entry,
            is_listed,
        });
        is_listed || !is_folder
    }
}
