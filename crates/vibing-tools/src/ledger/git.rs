//! What git already holds, so that clean tracked files need no copy. Nothing here writes to `.git`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vibing_core::environment::Environment;

use super::tree::Stamp;
use crate::git::Reader;

pub struct Repository {
    pub top: PathBuf,
    pub index: PathBuf,
    pub exclude: PathBuf,
    /// The bytes in an object's name.
    name_length: usize,
    git: Reader,
}

/// An object's name, in the first bytes.
pub type Object = [u8; 32];

pub fn repository(root: &Path, environment: &Environment) -> Option<Repository> {
    let git = Reader::open(root, environment).ok()?;
    let about = ["rev-parse", "--show-object-format", "--show-toplevel"];
    let paths = ["--git-path", "index", "--git-path", "info/exclude"];
    let facts = git.run(about.into_iter().chain(paths)).ok()?;
    let mut facts = facts.lines();
    let name_length = if facts.next()? == b"sha256" { 32 } else { 20 };
    let mut paths = facts.map(|path| root.join(OsStr::from_bytes(path)));
    Some(Repository {
        top: paths.next()?,
        index: paths.next()?,
        exclude: paths.next()?,
        name_length,
        git,
    })
}

impl Repository {
    /// Gives each tracked file's path from the top, its object, and its stamp when git last found
    /// it clean. The index is read as gitformat-index(5) has it, because `git ls-files` takes as
    /// long to print the stamps as a whole scan does. It stops at whatever it does not understand,
    /// and the remaining files are copied instead.
    pub fn tracked(&self, mut visit: impl FnMut(&[u8], Object, Stamp)) -> Option<()> {
        let index = std::fs::read(&self.index).ok()?;
        let word = |bytes: &[u8], at: usize| {
            Some(u32::from_be_bytes(*bytes.get(at * 4..)?.first_chunk()?))
        };
        let version =
            word(&index, 1).filter(|v| index.starts_with(b"DIRC") && (2..=4).contains(v))?;
        let (mut rest, mut path) = (index.get(12..)?, Vec::new());
        for _ in 0..word(&index, 2)? {
            let stamp = Stamp {
                changed: (word(rest, 0)?, word(rest, 1)?),
                modified: (word(rest, 2)?, word(rest, 3)?),
                inode: word(rest, 5)?,
                size: word(rest, 9)?,
            };
            let (mut object, flags) = (Object::default(), 40 + self.name_length);
            object[..self.name_length].copy_from_slice(rest.get(40..flags)?);
            let extended = rest.get(flags)? & 0x40 != 0;
            let mut start = flags + if extended { 4 } else { 2 };
            // Version 4 says how much of the last path to drop, and pads nothing.
            let mut dropped = path.len();
            if version == 4 {
                let length = rest
                    .get(start..)?
                    .iter()
                    .position(|byte| byte & 0x80 == 0)?
                    + 1;
                let mut digits = rest[start..start + length]
                    .iter()
                    .map(|byte| usize::from(byte & 0x7f));
                dropped = digits.try_fold(0usize, |n, digit| {
                    n.checked_mul(128)?.checked_add(digit + 1)
                })? - 1;
                start += length;
            }
            let end = start + memchr::memchr(0, rest.get(start..)?)?;
            path.truncate(path.len().checked_sub(dropped)?);
            path.extend(&rest[start..end]);
            visit(&path, object, stamp);
            rest = rest.get((end + 1).next_multiple_of(if version == 4 { 1 } else { 8 })..)?;
        }
        Some(())
    }

    fn name(&self, object: &Object) -> String {
        let bytes = object[..self.name_length].iter();
        bytes.map(|byte| format!("{byte:02x}")).collect()
    }

    /// The content of each `(object, path, size)` as it was in the work tree.
    pub fn contents(&self, wanted: &[(&Object, &Path, u32)]) -> Vec<Option<Vec<u8>>> {
        let names = wanted.iter().map(|(object, ..)| self.name(object) + "\n");
        let batch = self.batch(&names.collect::<String>()).unwrap_or_default();
        let mut rest = &batch[..];
        let contents = wanted.iter().map(|&(object, path, size)| {
            let (header, body) = rest.split_once_str("\n")?;
            rest = body;
            let length: usize = header.rsplit_str(" ").next()?.to_str().ok()?.parse().ok()?;
            rest = body.get(length + 1..)?;
            if length == size as usize {
                return Some(body[..length].to_vec());
            }
            // It was converted on checkout, most often its line endings.
            let (path, name) = (path.strip_prefix(&self.top).ok()?, self.name(object));
            let convert = ["-C".as_ref(), self.top.as_os_str(), "cat-file".as_ref()];
            let options = [
                "--filters".as_ref(),
                "--path".as_ref(),
                path.as_os_str(),
                name.as_ref(),
            ];
            let content = self.git.run(convert.into_iter().chain(options)).ok();
            content.filter(|content| content.len() == size as usize)
        });
        contents.collect()
    }

    fn batch(&self, names: &str) -> Option<Vec<u8>> {
        if names.is_empty() {
            return None;
        }
        let batch = (self.git).run_with_input(&["cat-file", "--batch"], names.as_bytes());
        batch.ok()
    }

    /// These are copied like untracked files.
    pub fn filtered(&self) -> HashSet<Vec<u8>> {
        self.git.filtered()
    }
}
