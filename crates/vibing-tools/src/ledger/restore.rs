//! Carrying out a reject in one file.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::announce;
use super::draft::{Draft, Node, missing_folder, permissions};
use super::layers::{Layers, Special, Step};
use super::record::{AnyPath, Side};
use super::snapshot::entry::is_private;
use crate::workspace::{Document, FileError, Workspace, blocking, disk};

/// Under an unsaved buffer, the disk may hold the change too. If it conflicts there, the user's next
/// save settles it.
fn writes_disk(layers: &Layers) -> bool {
    let is_left = layers
        .buffer
        .as_ref()
        .is_some_and(|it| !it.regions.is_empty())
        && layers.disk.has_conflict();
    !layers.disk.regions.is_empty() && !is_left
}

/// The text that an unsaved buffer gets. A buffer can be emptied, but not deleted.
fn buffer_text(layers: &Layers) -> Option<&[u8]> {
    let buffer = layers.buffer.as_ref().filter(|it| !it.regions.is_empty())?;
    Some(buffer.result.as_deref().unwrap_or_default())
}

fn file_of(document: &Document) -> Document {
    Document {
        buffer: document.buffer.clone().filter(|it| it.unsaved.is_none()),
        ..document.clone()
    }
}

/// The changes that [`write`] will make, from which it can be undone.
pub fn drafts(layers: &Layers, steps: &[Step]) -> Vec<Draft> {
    let (document, path) = (&layers.document, &layers.document.path);
    let mut drafts = Vec::new();
    drafts.extend(buffer_text(layers).map(|text| Draft::of_document(document, Some(text))));
    drafts.extend(writes_disk(layers).then(|| match &layers.special {
        None => Draft::of_document(&file_of(document), layers.disk.result.as_deref()),
        Some(Special::Replace { present, result }) => {
            let mut draft = Draft::new(path, present.clone(), result.clone());
            draft.change.mode = present.content().and_then(|_| permissions(path));
            draft.change.folder = missing_folder(path);
            draft
        }
        Some(Special::MoveTo(origin)) => {
            let moved = Side::moved_at(path).unwrap_or(Side::Lost);
            let mut draft = Draft::between(origin, Side::MovedFrom(path.clone()), moved);
            draft.change.folder = missing_folder(origin);
            draft
        }
    }));
    let made = steps.iter().rev().find_map(|it| it.change.folder.as_ref());
    if let Some((draft, AnyPath(top))) = drafts.last_mut().zip(made).filter(|_| layers.deletes()) {
        let folders = path
            .ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(top));
        let modes = folders.filter_map(|it| Some((AnyPath(it.into()), permissions(it)?)));
        draft.change.private_folders = modes.filter(|(_, mode)| is_private(*mode)).collect();
    }
    let mode = layers.mode.as_ref();
    drafts
        .extend(mode.map(|it| Draft::between(path, Side::Mode(it.present), Side::Mode(it.result))));
    drafts
}

/// Fails if the file has changed since it was read.
pub async fn write(
    workspace: &Workspace,
    layers: &Layers,
    steps: &[Step],
) -> Result<(), FileError> {
    let (document, name) = (&layers.document, workspace.name(&layers.document.path));
    if let Some(text) = buffer_text(layers) {
        workspace.store(document, Some(text)).await?;
    }
    if document.buffer.as_ref().is_some_and(|it| !it.modifiable) {
        return Err(FileError::Unmodifiable(name));
    }
    let work = OnDisk::of(layers, steps);
    let is_done = blocking(move || announce(&work.path.clone(), || work.run())).await;
    let path = name.clone();
    if !is_done.map_err(|source| FileError::Write { path, source })? {
        return Err(FileError::Stale(name));
    }
    let Some((editor, buffer)) = workspace.editor().zip(document.buffer.as_ref()) else {
        return Ok(());
    };
    let is_written = writes_disk(layers) && layers.special.is_none();
    if is_written && buffer.unsaved.is_none() {
        let (before, after) = (document.disk.as_deref(), layers.disk.result.as_deref());
        editor
            .refresh(&document.path, Some(buffer), before, after)
            .await;
    } else if is_written
        && buffer.is_current
        && (buffer_text(layers).is_some() || is_in_buffer(layers))
    {
        // Otherwise the file has something that the buffer lacks, and Neovim must ask before a save.
        editor.acknowledge(buffer).await?;
    }
    Ok(())
}

/// Whether the unsaved buffer already has what the file gets, as after the user's `u`.
fn is_in_buffer(layers: &Layers) -> bool {
    match (
        &layers.disk.present,
        &layers.disk.result,
        layers.document.unsaved(),
    ) {
        (Some(before), Some(after), Some(text)) => {
            vibing_core::merge::apply(before, after, text).is_some_and(|it| it == text)
        }
        _ => false,
    }
}

/// What is done to a path on disk.
struct OnDisk {
    path: PathBuf,
    action: Action,
    permissions: Option<u32>,
    /// The outermost folder to remove with the file, if that leaves it empty.
    folder: Option<PathBuf>,
    private_folders: Vec<(AnyPath, u32)>,
}

enum Action {
    Keep,
    Replace { present: Node, result: Node },
    MoveTo(PathBuf),
}

impl OnDisk {
    fn of(layers: &Layers, steps: &[Step]) -> Self {
        let action = match &layers.special {
            _ if !writes_disk(layers) => Action::Keep,
            Some(Special::MoveTo(origin)) => Action::MoveTo(origin.clone()),
            Some(Special::Replace { present, result }) => Action::Replace {
                present: present.clone(),
                result: result.clone(),
            },
            None => Action::Replace {
                present: Node::of(layers.disk.present.as_deref()),
                result: Node::of(layers.disk.result.as_deref()),
            },
        };
        let oldest_first = || steps.iter().rev().map(|step| &step.change);
        let is_back = matches!(
            &action,
            Action::Replace {
                result: Node::File(_),
                ..
            }
        );
        let old = oldest_first().find_map(|it| it.mode).filter(|_| is_back);
        let earlier = oldest_first().next().and_then(|it| match it.before {
            Side::Mode(mode) => old.and(Some(mode)),
            _ => None,
        });
        Self {
            path: layers.document.path.clone(),
            permissions: (layers
                .mode
                .as_ref()
                .filter(|_| !layers.deletes())
                .map(|it| it.result))
            .or(earlier)
            .or(old),
            folder: oldest_first()
                .find_map(|it| it.folder.clone())
                .map(|it| it.0),
            private_folders: oldest_first()
                .filter(|_| is_back)
                .flat_map(|it| it.private_folders.clone())
                .collect(),
            action,
        }
    }

    /// Returns false, and does nothing, if the file has changed since it was read.
    fn run(self) -> io::Result<bool> {
        let path = &self.path;
        let create_parent = |path: &Path| path.parent().map_or(Ok(()), fs::create_dir_all);
        match &self.action {
            Action::Keep => {}
            Action::MoveTo(origin) => {
                create_parent(origin).and_then(|()| fs::rename(path, origin))?
            }
            Action::Replace { present, result } => {
                if fs::symlink_metadata(path).is_ok_and(|it| it.is_dir()) {
                    remove_empty_folders(path)?;
                }
                let found = match fs::read_link(path) {
                    Ok(target) => Node::Link(target),
                    Err(_) => Node::of(disk::read(path)?.as_deref()),
                };
                if found != *present {
                    // Another name of the same file may have been restored already.
                    return Ok(found == *result);
                }
                if !matches!(
                    (present, result),
                    (Node::Absent, _) | (Node::File(_), Node::File(_))
                ) {
                    fs::remove_file(path)?;
                }
                for (AnyPath(folder), mode) in &self.private_folders {
                    fs::create_dir_all(folder)?;
                    fs::set_permissions(folder, Permissions::from_mode(mode | 0o700))?;
                }
                match result {
                    Node::Link(target) => {
                        create_parent(path).and_then(|()| symlink(target, path))?
                    }
                    Node::File(bytes) if present.content().is_some() => {
                        disk::write(path, Some(bytes))?
                    }
                    Node::File(bytes) => disk::create(path, bytes, self.permissions)?,
                    Node::Absent | Node::Lost(_) => {}
                }
            }
        }
        if let Some(mode) = self.permissions {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        if let Some(top) = &self.folder {
            let mut made = path
                .ancestors()
                .skip(1)
                .take_while(|it| it.starts_with(top));
            made.all(|folder| fs::remove_dir(folder).is_ok());
        }
        Ok(true)
    }
}

/// Fails if there is any file in the folder.
fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_type()?.is_dir() {
            remove_empty_folders(&entry.path())?;
        }
    }
    fs::remove_dir(folder)
}
