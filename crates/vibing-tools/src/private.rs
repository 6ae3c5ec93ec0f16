//! Files and folders in the state folder, which only the user can read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file for reading and writing, and creates it if need be.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options.open(path)
}

/// A new folder that is locked for as long as this process uses it. Dropping this removes it.
pub struct LockedFolder {
    pub id: u64,
    pub path: PathBuf,
    _lock: File,
}

impl LockedFolder {
    pub fn create(parent: &Path) -> io::Result<Self> {
        create_folder(parent)?;
        // Until the folder is locked, `abandoned` must not see it.
        let _creating = lock(parent, FlockOperation::LockShared)?;
        let id = fastrand::u64(..);
        let path = parent.join(format!("{id:016x}"));
        create_folder(&path)?;
        let _lock = lock(&path, FlockOperation::LockExclusive)?;
        Ok(Self { id, path, _lock })
    }
}

impl Drop for LockedFolder {
    fn drop(&mut self) {
        remove_folder(&self.path).ok();
    }
}

/// Removes a folder in which a program may have left read-only folders, as Go does.
pub fn remove_folder(path: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) {
        if folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::set_permissions(folder, Permissions::from_mode(0o700)).ok();
            children(folder).iter().for_each(|it| unlock(it));
        }
    }
    // The second try is also for a file that a Neovim has added meanwhile.
    fs::remove_dir_all(path).or_else(|_| {
        unlock(path);
        fs::remove_dir_all(path)
    })
}

/// The [`LockedFolder`]s in `parent` whose process has died.
pub fn abandoned(parent: &Path) -> Vec<PathBuf> {
    let Ok(_listing) = lock(parent, FlockOperation::LockExclusive) else {
        return Vec::new();
    };
    let folders = children(parent).into_iter();
    let is_free = |it: &PathBuf| lock(it, FlockOperation::NonBlockingLockShared).is_ok();
    folders.filter(is_free).collect()
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|it| it.path()).collect()
}

pub fn lock(folder: &Path, operation: FlockOperation) -> io::Result<File> {
    let file = File::open(folder)?;
    flock(&file, operation)?;
    Ok(file)
}
