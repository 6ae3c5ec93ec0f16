//! The files of a work tree, and bringing that list up to date.
//!
//! Every file counts, except for those in ignored folders that git does not track. A folder stays
//! ignored or not as it was when first seen: a command that edits `.gitignore` has not created the
//! files that this uncovers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::Stat;

use super::entry::{Difference, Entry, NoCopy, Source, Stamp, is_private, kind, permissions};
use super::index::Index;
use super::list::{self, Visit};
use super::rules::{self, Rules};
use super::store::Store;
use super::watch::Watch;

pub const MOST_FILES: usize = 500_000;

pub struct Tree {
    root: PathBuf,
    /// It may lie inside the root.
    state: PathBuf,
    folders: HashMap<PathBuf, Folder>,
    rules: Rules,
    /// What git tracks inside ignored folders.
    forced: HashSet<PathBuf>,
    /// Files to look at even if no change is reported: those with a second name, through which
    /// they can change unnoticed, and those that could not be copied.
    unreported: HashSet<PathBuf>,
    /// The entries of which there is no copy.
    uncopied: HashSet<PathBuf>,
    watch: Option<Watch>,
    pub store: Store,
    pub file_count: usize,
    /// Whether a `.gitignore` has changed since the tree was made.
    pub has_new_rules: bool,
}

#[derive(Default)]
struct Folder {
    files: HashMap<OsString, Entry>,
    folders: HashSet<OsString>,
    /// Only what is in `forced` counts.
    is_ignored: bool,
    permissions: u32,
}

/// The state of one update.
struct Update<'a> {
    index: Option<&'a Index>,
    now: SystemTime,
    next: Vec<Visit>,
    differences: Vec<Difference>,
}

impl Tree {
    pub fn new(root: &Path, state: &Path, store: Store, index: Option<&Index>) -> Self {
        let mut tree = Self {
            root: root.into(),
            state: state.into(),
            folders: HashMap::from([(root.into(), Folder::default())]),
            rules: Rules::new(root),
            forced: HashSet::new(),
            unreported: HashSet::new(),
            uncopied: HashSet::new(),
            watch: Watch::start(store.folder()).ok(),
            store,
            file_count: 0,
            has_new_rules: false,
        };
        tree.rules.read(root);
        tree.visit(vec![tree.whole()], index);
        tree.has_new_rules = false;
        tree
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_in_state(&self, path: &Path) -> bool {
        path.starts_with(&self.state)
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        let folder = self.folders.get(path.parent()?)?;
        folder.files.get(path.file_name()?)
    }

    /// Whether the tree would notice all that is lost if `path` were deleted.
    pub fn covers(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|it| !it.is_ignored_folder()) || self.folders.contains_key(path)
    }

    /// Whether a file at `path` would be part of the tree.
    pub fn would_cover(&self, path: &Path) -> bool {
        let mut above = path.ancestors().zip(path.ancestors().skip(1));
        let nearest = above.find_map(|(child, it)| Some((child, self.folders.get(it)?)));
        nearest.is_some_and(|(child, folder)| {
            (!folder.is_ignored || self.forced.contains(path))
                && !self.get(child).is_some_and(Entry::is_ignored_folder)
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = (PathBuf, &Entry)> {
        self.folders.iter().flat_map(|(path, folder)| {
            let files = folder.files.iter();
            files.map(|(name, entry)| (path.join(name), entry))
        })
    }

    /// The files that have no copy, and the folders whose files are not all looked at.
    pub fn uncovered(&self) -> impl Iterator<Item = &PathBuf> {
        let ignored = self.folders.iter().filter(|(_, folder)| folder.is_ignored);
        self.uncopied.iter().chain(ignored.map(|(path, _)| path))
    }

    /// Returns what has changed since the last call.
    pub fn update(&mut self) -> Vec<Difference> {
        self.store.failure = None;
        let changed = self.watch.as_mut().and_then(Watch::take_changes);
        let Some(mut changed) = changed.filter(|it| !it.contains(&self.root)) else {
            if self.watch.take().is_some() {
                self.watch = Watch::start(self.store.folder()).ok();
            }
            return self.visit(vec![self.whole()], None);
        };
        changed.extend(self.unreported.drain());
        // The order puts each folder before those in it.
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (folder, name) in changed
            .iter()
            .filter_map(|it| it.parent().zip(it.file_name()))
        {
            names.entry(folder).or_default().push(name.into());
        }
        let visits = names.into_iter().map(|(path, names)| Visit {
            path: path.into(),
            names: Some(names),
            new_folder: None,
        });
        self.visit(visits.collect(), None)
    }

    fn whole(&self) -> Visit {
        Visit {
            path: self.root.clone(),
            names: None,
            new_folder: None,
        }
    }

    fn visit(&mut self, visits: Vec<Visit>, index: Option<&Index>) -> Vec<Difference> {
        let mut update = Update {
            index,
            now: SystemTime::now(),
            next: visits,
            differences: Vec::new(),
        };
        while !update.next.is_empty() && self.file_count <= MOST_FILES {
            let visits = std::mem::take(&mut update.next);
            let whole = visits.iter().filter(|it| it.names.is_none());
            let whole: Vec<_> = whole.map(|it| it.path.as_path()).collect();
            if !whole.is_empty() {
                self.watch.take_if(|watch| watch.add(&whole).is_err());
            }
            for (visit, listing) in visits.iter().zip(list::all(&visits)) {
                // A folder that cannot be listed has not lost its files.
                if let Some(listing) = listing {
                    self.take_in(visit, listing, &mut update);
                }
            }
        }
        update.differences
    }

    fn take_in(
        &mut self,
        visit: &Visit,
        mut listing: Vec<(OsString, Option<Stat>)>,
        update: &mut Update,
    ) -> Option<()> {
        let (key, mut folder) = self.folders.remove_entry(&visit.path)?;
        if visit.names.is_none() && folder.files.len() + folder.folders.len() > 0 {
            let listed: HashSet<_> = listing.iter().map(|(name, _)| name).collect();
            let known = folder.files.keys().chain(&folder.folders);
            let gone = known.filter(|name| !listed.contains(name));
            let gone: Vec<_> = gone.map(|name| (name.clone(), None)).collect();
            listing.extend(gone);
        }
        folder
            .files
            .reserve(listing.len().saturating_sub(folder.files.len()));
        // The rules come first, since they decide about the new folders beside them.
        if let Some(at) = listing.iter().position(|(name, _)| name == rules::FILE) {
            listing.swap(0, at);
        }
        for (name, file) in listing {
            let path = visit.path.join(&name);
            if folder.is_ignored && !self.is_forced(&path, update) {
                continue;
            }
            let old = folder.files.get(&name);
            let new = if let Some(inner) = file.filter(|it| kind(it).is_dir()) {
                let is_entered = !old.is_some_and(Entry::is_ignored_folder)
                    && self.enter(&path, visit, &folder, update);
                if let Some(entered) = self.folders.get_mut(&path).filter(|_| is_entered) {
                    entered.permissions = permissions(&inner);
                    folder.folders.insert(name.clone());
                }
                (!is_entered).then(|| Entry::of_ignored_folder(&inner))
            } else {
                if folder.folders.remove(&name) {
                    self.remove_folder(&path, Vec::new(), update);
                }
                file.and_then(|file| self.entry(&path, &file, old, update))
            };
            if old == new.as_ref() {
                continue;
            }
            if name == rules::FILE && old.map(|it| it.stamp) != new.as_ref().map(|it| it.stamp) {
                self.has_new_rules = true;
                self.rules.read(&visit.path);
            }
            let old = match new.clone() {
                Some(new) => folder.files.insert(name, new),
                None => folder.files.remove(&name),
            };
            let new_folder = visit.new_folder.clone();
            self.differ(
                Difference {
                    path,
                    old,
                    new,
                    new_folder,
                    ..Difference::default()
                },
                update,
            );
        }
        self.folders.insert(key, folder);
        Some(())
    }

    fn differ(&mut self, difference: Difference, update: &mut Update) {
        self.file_count += usize::from(difference.new.is_some());
        if let Some(old) = &difference.old {
            self.file_count -= 1;
            self.store.release(old);
            self.uncopied.remove(&difference.path);
        }
        if let Some(Source::Missing(_)) = difference.new.as_ref().map(|it| &it.source) {
            self.uncopied.insert(difference.path.clone());
        }
        self.store.note(&difference);
        // In the first scan, every file is new.
        if update.index.is_none() {
            update.differences.push(difference);
        }
    }

    fn is_forced(&mut self, path: &Path, update: &Update) -> bool {
        if update
            .index
            .is_some_and(|it| it.tracks(self.relative(path)))
        {
            self.forced.insert(path.into());
        }
        self.forced.contains(path)
    }

    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        // This runs for every file, and comparing components takes several times as long.
        let inside = path
            .as_os_str()
            .as_bytes()
            .get(self.root.as_os_str().len() + 1..);
        inside.map_or(path, |it| OsStr::from_bytes(it).as_ref())
    }

    /// Plans a visit to the folder at `path`. Returns false if nothing in it counts.
    fn enter(&mut self, path: &Path, parent: &Visit, holder: &Folder, update: &mut Update) -> bool {
        let name = path.file_name().unwrap_or_default();
        let is_known = holder.folders.contains(name);
        if !is_known {
            self.rules.read(path);
            // A folder in the place of a file must be emptied before that file can come back.
            let always_counts = holder.files.contains_key(name)
                || self.relative(path).iter().any(|it| it == ".vibing");
            let is_ignored = holder.is_ignored
                || path.ends_with(".git")
                || path == self.state
                || !always_counts && self.rules.ignore(path);
            if is_ignored && !self.is_forced(path, update) {
                return false;
            }
            let folder = Folder {
                is_ignored,
                ..Folder::default()
            };
            self.folders.insert(path.into(), folder);
        } else if let Some(watch) = &mut self.watch {
            watch.remove(path);
        }
        let own = (!is_known && update.index.is_none()).then(|| path.into());
        update.next.push(Visit {
            path: path.into(),
            names: None,
            new_folder: parent.new_folder.clone().or(own),
        });
        true
    }

    /// `private` are the [`Difference::private_folders`] above it.
    fn remove_folder(
        &mut self,
        path: &Path,
        mut private: Vec<(PathBuf, u32)>,
        update: &mut Update,
    ) {
        let folder = self.folders.remove(path).unwrap_or_default();
        if let Some(watch) = &mut self.watch {
            watch.remove(path);
        }
        if is_private(folder.permissions) {
            private.push((path.into(), folder.permissions));
        }
        for (name, old) in folder.files {
            let difference = Difference {
                path: path.join(name),
                old: Some(old),
                private_folders: private.clone(),
                ..Difference::default()
            };
            self.differ(difference, update);
        }
        for name in folder.folders {
            self.remove_folder(&path.join(name), private.clone(), update);
        }
    }

    /// Returns `None` for a pipe, a socket or a device.
    fn entry(
        &mut self,
        path: &Path,
        file: &Stat,
        old: Option<&Entry>,
        update: &Update,
    ) -> Option<Entry> {
        let stamp = Stamp::of(file);
        if file.st_nlink > 1 {
            self.unreported.insert(path.into());
        }
        if old.is_some_and(|old| old.stamp == stamp && !old.is_fresh) {
            return old.cloned();
        }
        let source = if kind(file).is_symlink() {
            let target = std::fs::read_link(path).ok()?;
            Source::Link(target.into_os_string().into_vec().into())
        } else if kind(file).is_file() {
            let in_git = update
                .index
                .and_then(|it| it.source(self.relative(path), &stamp));
            let copy = || self.store.copy(path, stamp.size);
            in_git.map_or_else(copy, Ok).unwrap_or_else(Source::Missing)
        } else {
            return None;
        };
        let has_failed = source == Source::Missing(NoCopy::NotStored);
        if has_failed {
            self.unreported.insert(path.into());
        }
        Some(Entry {
            stamp,
            is_fresh: has_failed || stamp.is_fresh(update.now),
            permissions: permissions(file),
            source,
        })
    }
}
