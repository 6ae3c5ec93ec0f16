//! Reading and writing whole files, keeping all about them but their content.

use std::borrow::Cow;
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use rustix::fs::OFlags;
use tempfile::NamedTempFile;

use crate::editor::Content;

pub const LARGEST: u64 = 256 << 20;

/// `None` if there is no such file. Never waits on a pipe or a device.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let metadata = match fs::metadata(path) {
        Err(error) if is_absence(&error) => return Ok(None),
        metadata => metadata?,
    };
    if metadata.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is a pipe, a socket or a device"));
    }
    if metadata.len() > LARGEST {
        return Err(io::Error::other("it is over 256 MB"));
    }
    let flags = OFlags::NONBLOCK.bits() as i32;
    let mut file = File::options().read(true).custom_flags(flags).open(path)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}

/// Decodes text that starts with a UTF-16 byte order mark. Any other is returned as it is.
pub fn as_utf8(bytes: &[u8]) -> Cow<'_, [u8]> {
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) if encoding != UTF_8 => {
            encoding.decode(bytes).0.as_bytes().to_vec().into()
        }
        _ => bytes.into(),
    }
}

fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Creates, replaces or removes a file. After an error it holds what it held before.
pub fn write(path: &Path, content: Content) -> io::Result<()> {
    let Some(content) = content else {
        return fs::remove_file(path);
    };
    let metadata = match fs::metadata(path) {
        Err(error) if is_absence(&error) => return create(path, content, None),
        metadata => metadata?,
    };
    // Root could open it all the same.
    if metadata.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let file = OpenOptions::new().read(true).write(true).open(path)?;
    match stand_in(path, &metadata) {
        Some(mut new) => {
            new.as_file_mut().write_all(content)?;
            // Otherwise a power cut could leave the name with no content.
            new.as_file().sync_data()?;
            new.persist(path)?;
            Ok(())
        }
        None => overwrite(file, content),
    }
}

/// Creates a file that never has wider `permissions` than those given, nor than the umask allows.
pub fn create(path: &Path, content: &[u8], permissions: Option<u32>) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut options = File::options();
    options.write(true).create_new(true);
    let mut file = options.mode(permissions.unwrap_or(0o666)).open(path)?;
    let written = file.write_all(content);
    written.or_else(|error| fs::remove_file(path).and(Err(error)))
}

/// An empty file that can take the place of `path` in one step, if nothing would be lost by that:
/// no link, no owner, no attribute.
fn stand_in(path: &Path, old: &Metadata) -> Option<NamedTempFile> {
    let attributes = rustix::fs::listxattr(path, &mut [0u8; 0][..]).unwrap_or(0);
    if path.is_symlink() || old.nlink() > 1 || attributes > 0 {
        return None;
    }
    let file = NamedTempFile::with_prefix_in(".vibing-", path.parent()?).ok()?;
    let new = file.as_file().metadata().ok()?;
    file.as_file().set_permissions(old.permissions()).ok()?;
    ((new.uid(), new.gid()) == (old.uid(), old.gid())).then_some(file)
}

fn overwrite(mut file: File, content: &[u8]) -> io::Result<()> {
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    // The part that needs new space goes first, so that a full disk stops us before any old byte
    // is touched.
    let (head, tail) = content.split_at(old.len().min(content.len()));
    if let Err(error) = file.write_all_at(tail, head.len() as u64) {
        return file.set_len(old.len() as u64).and(Err(error));
    }
    if let Err(error) = file.write_all_at(head, 0) {
        file.set_len(old.len() as u64)?;
        return file.write_all_at(&old, 0).and(Err(error));
    }
    file.set_len(content.len() as u64)?;
    file.sync_data()
}

/// Whether there is surely no file at `path`.
pub fn is_absent(path: &Path) -> bool {
    fs::symlink_metadata(path).map_or_else(|error| is_absence(&error), |found| found.is_dir())
}
