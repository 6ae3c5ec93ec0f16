//! The file system as a confined command sees it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

/// Each entry is a mount on Linux, and the time to make them grows with the square of their number.
const MOST_ENTRIES: usize = 400;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    Read(Area),
    Write,
    /// A file cannot be opened, and a folder is empty and read-only.
    Hidden {
        is_folder: bool,
    },
    /// This other file or folder is shown in its place, read-only.
    Copy(PathBuf),
    /// This folder of the sandbox's own is shown in its place, and can be changed.
    Own(PathBuf),
    /// It is a symbolic link to this path.
    Link(PathBuf),
}

/// Why a path is read-only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// The system, a toolchain or a package cache.
    Shared,
    /// The work tree when edits ask, or another folder that is only to be read.
    Project,
    Git,
    /// An edit of it would ask.
    Protected,
    /// A reject could not restore it.
    Unrestorable,
}

pub type Entry<'a> = (&'a Path, &'a View);

/// The view of a path is that of the nearest entry at or above it. With none, it does not exist.
/// Paths are canonical, except for those of links. Add what widens first, and then what narrows.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    entries: BTreeMap<PathBuf, View>,
    pub has_network: bool,
}

impl Layout {
    /// Each folder comes before what is in it.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        self.entries
            .iter()
            .map(|(path, view)| (path.as_path(), view))
    }

    /// The entry that decides about `path`.
    pub fn entry_for(&self, path: &Path) -> Option<Entry<'_>> {
        let (path, view) = path
            .ancestors()
            .find_map(|it| self.entries.get_key_value(it))?;
        Some((path, view))
    }

    /// The entry that would decide about `path` if it had none of its own.
    pub fn entry_above(&self, path: &Path) -> Option<Entry<'_>> {
        self.entry_for(path.parent()?)
    }

    /// Whether a command sees the real file.
    pub fn shows(&self, path: &Path) -> bool {
        matches!(self.entry_for(path), Some((_, View::Read(_) | View::Write)))
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(self.entry_for(path), Some((_, View::Write)))
    }

    /// The entries that lie inside `folder`.
    pub fn below(&self, folder: &Path) -> impl Iterator<Item = Entry<'_>> {
        let after = self
            .entries
            .range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        let entries = after.map(|(path, view)| (path.as_path(), view));
        entries.take_while(move |(path, _)| path.starts_with(folder))
    }

    /// The folders between the entry `top` and the entries that are directly beneath it. One folder
    /// may come several times.
    pub fn folders_above_entries(&self, top: &Path) -> impl Iterator<Item = &Path> {
        let is_beneath = move |path: &&Path| self.entry_above(path).is_some_and(|it| it.0 == top);
        let paths = self.below(top).map(|it| it.0).filter(is_beneath);
        paths.flat_map(move |path| path.ancestors().skip(1).take_while(move |it| *it != top))
    }

    pub fn set(&mut self, path: &Path, view: View) {
        self.entries.insert(path.into(), view);
    }

    /// Sets the view of `path` and of all that is in it.
    fn cover(&mut self, path: &Path, view: View) {
        let inner: Vec<_> = self.below(path).map(|it| it.0.to_owned()).collect();
        for path in inner {
            self.entries.remove(&path);
        }
        self.set(path, view);
    }

    /// Makes `path` readable, unless it is.
    pub fn show(&mut self, path: &Path, area: Area) {
        if !self.shows(path) {
            self.set(path, View::Read(area));
        }
    }

    /// Makes `path` writable, unless it is.
    pub fn open(&mut self, path: &Path) {
        if !self.is_writable(path) {
            self.set(path, View::Write);
        }
    }

    /// Makes `path` read-only, if it is writable.
    pub fn protect(&mut self, path: &Path, area: Area) {
        if self.is_writable(path) {
            self.set(path, View::Read(area));
        }
    }

    /// Hides `path` and all that is in it, if it is shown.
    pub fn hide(&mut self, path: &Path, is_folder: bool) {
        if self.shows(path) {
            self.cover(path, View::Hidden { is_folder });
        }
    }

    /// Shows `copy` in place of `path`, if that is shown.
    pub fn replace(&mut self, path: &Path, copy: &Path) {
        if self.shows(path) {
            self.cover(path, View::Copy(copy.into()));
        }
    }

    /// Drops the entries that have no effect. While there are too many, the folder that holds the
    /// most is hidden or protected as a whole.
    pub fn simplify(&mut self) {
        let is_needless = |(path, view): &Entry| match (view, self.entry_above(path)) {
            // A link directly in one of our own folders would stay there.
            (View::Link(_), Some((own, View::Own(_)))) => path.parent() == Some(own),
            (View::Link(_), Some((_, above))) => !matches!(above, View::Hidden { .. }),
            (View::Read(area), Some((_, View::Read(above)))) => area == above,
            (View::Write, Some((_, View::Write))) | (_, Some((_, View::Link(_)))) => true,
            _ => false,
        };
        let needless: Vec<_> = self
            .entries()
            .filter(is_needless)
            .map(|it| it.0.to_owned())
            .collect();
        for path in needless {
            self.entries.remove(&path);
        }
        while self.entries.len() > MOST_ENTRIES && self.merge_fullest_folder().is_some() {}
    }

    fn merge_fullest_folder(&mut self) -> Option<()> {
        let mut counts = BTreeMap::<&Path, usize>::new();
        for (path, _) in self.entries() {
            let above = self.entry_above(path).filter(|(it, _)| self.shows(it));
            let folders = path.ancestors().skip(1);
            for folder in folders.take_while(|it| above.is_some_and(|(top, _)| it.starts_with(top)))
            {
                *counts.entry(folder).or_default() += 1;
            }
        }
        // The deepest folder that holds enough to matter, so that as little as possible is lost.
        let share = counts.values().max()? / 50;
        let large = counts
            .into_iter()
            .filter(|(_, count)| *count >= share.max(2));
        let folder = large
            .max_by_key(|(path, count)| (path.iter().count(), *count))?
            .0
            .to_owned();
        let hides = self.below(&folder).any(|(path, _)| !self.shows(path));
        let view = if hides {
            View::Hidden { is_folder: true }
        } else {
            View::Read(Area::Unrestorable)
        };
        self.cover(&folder, view);
        Some(())
    }
}
