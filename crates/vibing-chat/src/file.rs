//! A chat's file: its line ends, and whether someone else has written it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vibing_agent::places;
use vibing_core::chat::frontmatter::BOM;
use vibing_protocol::Layout;

use crate::{Error, Result};

pub struct ChatFile {
    pub path: PathBuf,
    /// Identifies the file as we last read or wrote it.
    pub stamp: Option<String>,
    pub layout: Layout,
    /// The draft that we last added to someone else's version of the file.
    pub added_draft: Vec<u8>,
}

impl ChatFile {
    pub fn at(path: PathBuf) -> Self {
        Self {
            path,
            stamp: None,
            layout: Layout {
                eol: true,
                ..Layout::default()
            },
            added_draft: Vec::new(),
        }
    }

    /// Whether the chat has ever been read from a file or saved.
    pub fn exists(&self) -> bool {
        self.stamp.is_some()
    }

    /// Whether someone else has written the file since we last read or wrote it.
    pub fn is_behind(&self) -> bool {
        stamp_of(&self.path).is_some_and(|stamp| Some(stamp) != self.stamp)
    }

    /// Returns the text with a buffer's line ends, and how the file differs from that.
    pub fn read(&self) -> Result<(Vec<u8>, Layout)> {
        let disk = std::fs::read(&self.path).map_err(Error::file("read", &self.path))?;
        let layout = Layout {
            crlf: disk
                .lines_with_terminator()
                .next()
                .is_some_and(|it| it.ends_with(b"\r\n")),
            bom: disk.starts_with(BOM),
            eol: disk.is_empty() || disk.ends_with(b"\n"),
        };
        let mut text = disk
            .strip_prefix(BOM)
            .unwrap_or(&disk)
            .replace("\r\n", "\n");
        text.extend((!layout.eol).then_some(b'\n'));
        Ok((text, layout))
    }

    /// Returns false, and writes nothing, unless the file still has the stamp `expected` or is gone.
    pub fn write(&self, text: &[u8], expected: Option<&str>) -> Result<bool> {
        let Layout { crlf, bom, eol } = self.layout;
        let text = text.strip_suffix(b"\n").filter(|_| !eol).unwrap_or(text);
        let mut bytes = if bom { BOM.to_vec() } else { Vec::new() };
        if crlf {
            text.replace_into("\n", "\r\n", &mut bytes);
        } else {
            bytes.extend_from_slice(text);
        }
        let is_as_expected = || stamp_of(&self.path).is_none_or(|it| Some(&*it) == expected);
        places::replace_file_if(&self.path, &bytes, is_as_expected)
            .map_err(Error::file("save", &self.path))
    }
}

/// Lua computes the same.
pub fn stamp_of(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    Some(format!(
        "{}.{}:{}",
        file.mtime(),
        file.mtime_nsec(),
        file.len()
    ))
}
