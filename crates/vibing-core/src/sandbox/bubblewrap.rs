//! A layout as arguments for `bwrap`, on Linux.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::{Layout, View};

/// Root has no capabilities either, since it could undo the mounts with them. The program runs as
/// process 1, so that it decides when the rest ends.
const ISOLATION: [&str; 7] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--as-pid-1",
    "--new-session",
    "--cap-drop",
    "ALL",
];

/// The arguments up to the program, for a command that starts in `folder`. The caller chooses the
/// network namespace.
pub fn arguments(layout: &Layout, folder: &Path) -> Vec<OsString> {
    let mut arguments = Arguments(ISOLATION.map(Into::into).into());
    arguments.add("--proc", &["/proc".as_ref()]);
    arguments.add("--dev", &["/dev".as_ref()]);
    let mut empty = BTreeSet::from([Path::new("/")]);
    for (path, view) in layout.entries() {
        // A mount point in a folder that commands can change could be swapped for a link.
        if let Some((own, View::Own(_))) = layout.entry_above(path)
            && let Some(outermost) = path.ancestors().skip(1).find(|it| it.parent() == Some(own))
            && empty.insert(outermost)
        {
            arguments.add("--tmpfs", &[outermost]);
        }
        match view {
            View::Read(_) => arguments.add("--ro-bind", &[path, path]),
            View::Write => arguments.bind_writable(path, layout),
            View::Hidden { is_folder: true } => {
                arguments.add("--tmpfs", &[path]);
                empty.insert(path);
            }
            View::Hidden { .. } => arguments.add("--ro-bind", &["/dev/null".as_ref(), path]),
            View::Copy(copy) => arguments.add("--ro-bind", &[copy, path]),
            View::Own(own) => arguments.add("--bind", &[own, path]),
            View::Link(target) => arguments.add("--symlink", &[target, path]),
        }
    }
    for path in empty {
        arguments.add("--remount-ro", &[path]);
    }
    arguments.add("--chdir", &[folder]);
    arguments.0
}

struct Arguments(Vec<OsString>);

impl Arguments {
    fn add(&mut self, option: &str, paths: &[&Path]) {
        self.0.push(option.into());
        self.0.extend(paths.iter().map(Into::into));
    }

    /// Renaming a folder above a hidden or read-only file would free that file for the next command.
    /// The kernel does not rename a mount point, even one that another mount covers. So those folders
    /// get mounts, which are then covered: files can still be moved in and out of them.
    fn bind_writable(&mut self, top: &Path, layout: &Layout) {
        self.add("--bind", &[top, top]);
        let pinned: BTreeSet<_> = layout.folders_above_entries(top).collect();
        for folder in pinned.iter().rev() {
            self.add("--tmpfs", &[folder]);
        }
        if !pinned.is_empty() {
            self.add("--bind", &[top, top]);
        }
    }
}
