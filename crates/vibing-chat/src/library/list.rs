//! The list of chats. Only the two ends of each file are read, on all cores.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::num::NonZero;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bstr::ByteSlice;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;
use serde::Serialize;
use vibing_core::chat::frontmatter::{self, Frontmatter};
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{Document, Time, usage_line};
use vibing_reports::search;

use crate::chat::project_of;
use crate::trash;

/// How much is read at each end of a file. A summary and the frontmatter fit.
const END_BYTES: u64 = 8 << 10;
const TITLE_CHARACTERS: usize = 60;
const KEYS: [&str; 5] = ["title", "pinned", "tags", "project", "vibing.nvim"];

#[derive(Serialize)]
pub struct Listing {
    chats: Vec<Row>,
    /// A sentence for each thing that could not be read.
    problems: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    path: String,
    label: String,
    /// The line of the turn that a search found, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    row: Option<usize>,
}

struct Summary {
    path: PathBuf,
    title: String,
    pinned: bool,
    tags: Vec<String>,
    project: Option<String>,
    /// Of the last message, else of the last change.
    time: Timestamp,
    changed: SystemTime,
    length: u64,
    cost: Option<f64>,
}

/// The files that have been read, so that a later list reads only those that have changed.
#[derive(Default)]
pub struct Known(Mutex<HashMap<OsString, Arc<Summary>>>);

impl Known {
    fn summary(&self, path: &Path, zone: &TimeZone) -> io::Result<Option<Arc<Summary>>> {
        let metadata = path.metadata()?;
        let state = (metadata.modified()?, metadata.len());
        let known = self.0.lock().get(path.as_os_str()).cloned();
        if let Some(known) = known.filter(|it| (it.changed, it.length) == state) {
            return Ok(Some(known));
        }
        let read = Summary::read(path, &metadata, zone)?.map(Arc::new);
        Ok(read.inspect(|it| drop(self.0.lock().insert(path.into(), it.clone()))))
    }
}

/// The chats in `folders`: the pinned ones first, then the latest.
pub fn all(known: &Known, zone: &TimeZone, folders: &[PathBuf]) -> Listing {
    let (mut chats, problems) = read_folders(known, zone, folders);
    chats.sort_by_key(|it| !it.pinned);
    let chats = chats.iter().map(|it| it.row(zone)).collect();
    Listing { chats, problems }
}

pub fn matching(known: &Known, zone: &TimeZone, folders: &[PathBuf], words: &str) -> Listing {
    let found = search::search(folders, words);
    let paths: Vec<_> = found.items.iter().map(|it| it.path.clone()).collect();
    let read = read_files(known, zone, &paths).into_iter().zip(found.items);
    let mut hits: Vec<_> = read
        .filter_map(|(summary, hit)| Some((summary.ok()??, hit)))
        .collect();
    hits.sort_by_key(|(summary, _)| !summary.pinned);
    let chats = hits.into_iter().map(|(summary, hit)| {
        let mut row = summary.row(zone);
        row.label += &format!(" │ {}", hit.excerpt);
        row.row = Some(hit.row);
        row
    });
    Listing {
        chats: chats.collect(),
        problems: found.problems,
    }
}

/// What is in the trash, the last that was deleted first.
pub fn deleted(state: &Path, zone: &TimeZone) -> Listing {
    trash::expire(state);
    let mut deleted = trash::list(state);
    deleted.sort_by_key(|(_, origin)| Reverse(origin.deleted_at));
    let chats = deleted.into_iter().filter_map(|(text, origin)| {
        let mut summary = Summary::read(&text, &text.metadata().ok()?, zone).ok()??;
        summary.project = summary.project.or(project_of(&origin.path).map(name_of));
        Some(summary.row(zone))
    });
    Listing {
        chats: chats.collect(),
        problems: Vec::new(),
    }
}

/// A chat that is not in the list, such as a new one, counts as the newest.
pub fn neighbour(
    known: &Known,
    zone: &TimeZone,
    folders: &[PathBuf],
    path: &Path,
    step: isize,
) -> Option<String> {
    let (chats, _) = read_folders(known, zone, folders);
    let own = path.canonicalize().ok();
    let is_own = |it: &Arc<Summary>| {
        it.path.file_name() == path.file_name() && it.path.canonicalize().ok() == own
    };
    let place = chats.iter().position(is_own).map_or(-1, |it| it as isize);
    let found = chats.get(usize::try_from(place - step).ok()?)?;
    Some(found.path.to_string_lossy().into())
}

/// The latest first.
fn read_folders(
    known: &Known,
    zone: &TimeZone,
    folders: &[PathBuf],
) -> (Vec<Arc<Summary>>, Vec<String>) {
    let (mut paths, mut problems, mut seen) = (Vec::new(), Vec::new(), Vec::new());
    for folder in folders {
        let Ok(real) = folder.canonicalize() else {
            continue;
        };
        match fs::read_dir(folder) {
            _ if seen.contains(&real) => {}
            Ok(entries) => paths.extend(entries.flatten().map(|it| it.path())),
            Err(error) => problems.push(format!("{}: {error}", folder.display())),
        }
        seen.push(real);
    }
    paths.retain(|path| has_extension(path, "vibing") || has_extension(path, "md"));
    let mut chats = Vec::new();
    for (summary, path) in read_files(known, zone, &paths).into_iter().zip(&paths) {
        match summary {
            Ok(summary) => chats.extend(summary),
            Err(error) => problems.push(format!("{}: {error}", name_of(path))),
        }
    }
    chats.sort_by(|a, b| {
        (b.time, b.changed, b.path.as_os_str()).cmp(&(a.time, a.changed, a.path.as_os_str()))
    });
    (chats, problems)
}

fn read_files(
    known: &Known,
    zone: &TimeZone,
    paths: &[PathBuf],
) -> Vec<io::Result<Option<Arc<Summary>>>> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let mut summaries: Vec<_> = paths.iter().map(|_| Ok(None)).collect();
    let share = paths.len().div_ceil(cores).max(64);
    std::thread::scope(|scope| {
        for (paths, summaries) in paths.chunks(share).zip(summaries.chunks_mut(share)) {
            scope.spawn(move || {
                for (path, summary) in paths.iter().zip(summaries) {
                    *summary = known.summary(path, zone);
                }
            });
        }
    });
    summaries
}

impl Summary {
    /// `None` for a Markdown file that is no chat. Broken frontmatter only costs its own keys.
    fn read(path: &Path, metadata: &Metadata, zone: &TimeZone) -> io::Result<Option<Self>> {
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        let (file, length) = (File::open(path)?, metadata.len());
        let read = |offset: u64| {
            let mut bytes = vec![0; length.min(END_BYTES) as usize];
            file.read_exact_at(&mut bytes, offset).map(|()| bytes)
        };
        let head = read(0)?;
        let tail = (length > END_BYTES).then(|| read(length - END_BYTES));
        let tail = tail.transpose()?;
        let tail = tail.as_ref().unwrap_or(&head).to_str_lossy();
        let labels = labels(&head, has_extension(path, "md"));
        if has_extension(path, "md") && labels.marker != Some(true) {
            return Ok(None);
        }
        let sent = tail
            .rmatch_indices("\n## User <!-- ")
            .find_map(|(at, start)| {
                Time::parse(tail[at + start.len()..].split_once(" -->")?.0)?.timestamp(zone)
            });
        let changed = metadata.modified()?;
        let title = labels.title.or_else(|| first_words(&head));
        let project = labels.project.as_deref().map(Path::new);
        Ok(Some(Self {
            path: path.into(),
            title: title.unwrap_or_else(|| name_of(path)),
            pinned: labels.pinned == Some(true),
            tags: labels.tags.unwrap_or_default(),
            project: project.or(project_of(path)).map(name_of),
            time: sent.unwrap_or_else(|| changed.try_into().unwrap_or_default()),
            changed,
            length,
            cost: usage_line::last(&tail).map(|it| it.chat),
        }))
    }

    fn row(&self, zone: &TimeZone) -> Row {
        let pin = if self.pinned { "★ " } else { "" };
        let mut label = String::from(pin);
        label.extend(self.title.chars().take(TITLE_CHARACTERS));
        label.extend(self.tags.iter().flat_map(|tag| [" #", tag]));
        let date = zone.to_datetime(self.time).strftime("%F %R").to_string();
        let details = [
            self.project.clone(),
            Some(date),
            self.cost.map(usage_line::dollars),
        ];
        label.extend(details.iter().flatten().flat_map(|it| [" · ", it]));
        Row {
            path: self.path.to_string_lossy().into(),
            label: label.replace(char::is_control, " "),
            row: None,
        }
    }
}

/// The keys that the list shows. YAML is most of the work, so the parser gets no other lines.
fn labels(head: &[u8], with_marker: bool) -> Frontmatter {
    let keys = &KEYS[..KEYS.len() - usize::from(!with_marker)];
    let rows = frontmatter::rows(head).ok().flatten().unwrap_or_default();
    let (mut yaml, mut wanted) = (Vec::new(), false);
    for line in head.lines_with_terminator().take(rows.end).skip(rows.start) {
        if line[0].is_ascii_alphabetic() {
            wanted = keys.iter().any(|key| line.starts_with(key.as_bytes()));
        }
        if wanted {
            yaml.extend_from_slice(line);
        }
    }
    if yaml.is_empty() {
        return Frontmatter::default();
    }
    Frontmatter::parse(&[b"---\n", &yaml[..], b"---\n"].concat()).unwrap_or_default()
}

fn first_words(head: &[u8]) -> Option<String> {
    let message = Draft::parse(&Document::parse(head).sections.first()?.text()).message;
    message.lines().next().map(|line| line.trim().into())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

fn name_of(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}
