//! Reading some lines of a text file that is too large to load.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use bstr::ByteSlice;
use vibing_core::chat::frontmatter::BOM;
use vibing_core::digest::Digest;
use vibing_core::merge;

use crate::output::{OUTPUT_LIMIT, Page, media};
use crate::workspace::disk;

/// Smaller files are loaded whole.
const LARGE: u64 = 8 << 20;
/// This much on either side of the page is searched for secrets too, since a page can start or end
/// in the middle of a private key.
const MARGIN: u64 = 16 << 10;

pub struct Excerpt {
    pub listing: String,
    /// The page's text, and some around it.
    pub surroundings: Vec<u8>,
    /// Of the whole file, unless it is too large to edit.
    pub digest: Option<Digest>,
}

pub fn is_large(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|it| it.is_file() && it.len() > LARGE)
}

/// Returns `None` unless the file is plain text. Blocks.
pub fn read(path: &Path, page: Page) -> io::Result<Option<Excerpt>> {
    let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
    let (size, start) = (file.get_ref().metadata()?.len(), file.fill_buf()?);
    if media::kind(start).is_some() || merge::is_binary(start) {
        return Ok(None);
    }
    let mut skipped = 0;
    while skipped + 1 < page.first && file.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    let from = file.stream_position()?;
    let before = from.min(MARGIN);
    file.seek_relative(-(before as i64))?;
    let mut surroundings = Vec::new();
    (&mut file)
        .take(before + OUTPUT_LIMIT as u64 + MARGIN)
        .read_to_end(&mut surroundings)?;

    let text = surroundings.get(before as usize..).unwrap_or_default();
    let lines = text
        .strip_prefix(BOM)
        .unwrap_or(text)
        .lines_with_terminator();
    // A line that the excerpt cuts short is for the next page, unless it is the first.
    let reaches_end = from + text.len() as u64 >= size;
    let whole = lines
        .clone()
        .enumerate()
        .filter(|(at, line)| *at == 0 || reaches_end || line.ends_with(b"\n"));
    let (mut listing, next) = page.numbered(whole.map(|it| it.1));
    let shown = next - page.first;
    if shown == 0 {
        listing = format!("[The file ends at line {skipped}.]\n");
    } else if !reaches_end || shown < lines.clone().count() {
        listing += &format!(
            "[The file has {} MB; go on at offset {next}.]\n",
            size >> 20
        );
    }
    let length: usize = lines.take(shown).map(<[u8]>::len).sum();
    surroundings.truncate(length + (before + MARGIN) as usize);
    let digest = || file.rewind().and_then(|()| Digest::of_reader(file));
    Ok(Some(Excerpt {
        listing,
        surroundings,
        digest: (size <= disk::LARGEST).then(digest).transpose()?,
    }))
}
