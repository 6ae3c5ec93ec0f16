//! The files that a command names and the snapshot does not cover: those outside the work tree, and
//! those in ignored folders. No copy of them is kept, but it matters if they disappear.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::ledger::snapshot::Tree;
use crate::ledger::snapshot::entry::{Stamp, kind};
use crate::workspace::{Workspace, resolve};

/// A longer command holds data, not names.
const MOST_WORDS: usize = 500;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub permissions: u32,
    pub is_file: bool,
}

pub fn named_in(line: &str, workspace: &Workspace, tree: &Tree) -> Vec<Named> {
    let environment = workspace.environment();
    let home = Path::new(environment.get("HOME").unwrap_or_default());
    let temporary = Path::new(environment.get("TMPDIR").unwrap_or("/tmp".as_ref()));
    let temporary = [temporary, Path::new("/tmp")].map(resolve);
    let spaced = line.replace([';', '&', '|', '(', ')', '<', '>'], " ");
    let words = shlex::Shlex::new(&spaced).take(MOST_WORDS);
    let named = words.filter_map(|word| {
        let mut prefixes = ["~/", "$HOME/", "${HOME}/"].into_iter();
        let in_home = prefixes.find_map(|it| word.strip_prefix(it));
        let path = in_home.map_or_else(|| workspace.root().join(&word), |rest| home.join(rest));
        let file = rustix::fs::lstat(&path).ok()?;
        let folder = resolve(path.parent()?);
        let path = folder.join(path.file_name()?);
        let is_passing = temporary.contains(&folder) || folder.iter().any(|it| it == ".git");
        (!tree.covers(&path) && !is_passing && path.to_str().is_some()).then(|| Named {
            path,
            stamp: Stamp::of(&file),
            permissions: (file.st_mode & 0o7777) as _,
            is_file: kind(&file).is_file(),
        })
    });
    let mut named: Vec<_> = named.collect();
    named.sort_by(|a, b| a.path.cmp(&b.path));
    named.dedup_by(|a, b| a.path == b.path);
    named
}
