//! Working out what a file would be with some changes taken back. Nothing here writes.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};
use vibing_core::digest::Digest;
use vibing_core::merge::{self, Fate, Hunk, Region, Reversal};

use super::Ledger;
use super::contents::Cache;
use super::draft::{Node, digest_of, permissions};
use super::log::Log;
use super::record::{Change, Side, State};
use crate::editor::Buffer;
use crate::workspace::{Document, Workspace, blocking, disk, resolve};

/// How many files are read in one task, and how many such tasks run at once.
const BATCH: usize = 256;
const TASKS: usize = 4;
const NO_COPY: &str = "no copy was kept";

/// A change, and what is to become of each of its parts.
pub struct Step {
    pub change: Arc<Change>,
    pub fates: Vec<(Hunk, Fate)>,
    /// The parts to take back.
    pub parts: Vec<u64>,
}

pub type Steps = BTreeMap<PathBuf, Vec<Step>>;

/// For each file, the changes that hold any of `parts`, newest first.
pub fn steps(log: &Log, parts: &HashSet<u64>) -> Steps {
    let fate = |part| match log.state(part) {
        _ if parts.contains(&part) => Fate::Revert(part),
        State::Rejected => Fate::Reverted,
        _ => Fate::Keep,
    };
    let mut files = Steps::new();
    for change in log.changes.iter().rev() {
        let parts: Vec<_> = change.parts().filter(|it| parts.contains(it)).collect();
        if !parts.is_empty() {
            let fates = change.hunks.iter().cloned().zip(change.parts().map(fate));
            files.entry(change.path.clone()).or_default().push(Step {
                fates: fates.collect(),
                change: change.clone(),
                parts,
            });
        }
    }
    files
}

/// A text, and what it would be with some steps taken back.
#[derive(Default)]
pub struct Undone {
    pub present: Option<Vec<u8>>,
    pub result: Option<Vec<u8>>,
    pub regions: Vec<Region>,
    /// The parts that are not taken back: the text is as it was before them, or they are buried.
    pub absent: Vec<u64>,
    /// Whether some parts can be judged only once the others are taken back.
    pub has_buried: bool,
}

impl Undone {
    pub fn has_conflict(&self) -> bool {
        self.regions.iter().any(|region| region.conflict)
    }

    pub fn is_binary(&self) -> bool {
        let mut sides = self.present.iter().chain(&self.result);
        sides.any(|side| merge::is_binary(side))
    }

    /// For what is not text. The two sides are descriptions.
    fn described(
        present: Option<Vec<u8>>,
        result: Option<Vec<u8>>,
        parts: Vec<u64>,
        conflict: bool,
    ) -> Self {
        let [old, new] =
            [&result, &present].map(|it| 0..merge::lines(it.as_deref().unwrap_or(&[])).len());
        let hunk = Hunk { old, new };
        let region = (present != result).then_some(Region {
            hunk,
            parts,
            conflict,
        });
        Self {
            regions: Vec::from_iter(region),
            present,
            result,
            ..Self::default()
        }
    }
}

/// What must be done to a path on disk, other than to give it new text.
pub enum Special {
    /// The file is replaced as a whole, as a link is.
    Replace {
        present: Node,
        result: Node,
    },
    MoveTo(PathBuf),
}

/// A change of permissions to take back.
pub struct Mode {
    pub present: u32,
    pub result: u32,
    pub parts: Vec<u64>,
}

/// A file, with some steps taken back in each place where it lives.
pub struct Layers {
    pub document: Document,
    pub disk: Undone,
    /// Present if its buffer is unsaved.
    pub buffer: Option<Undone>,
    pub special: Option<Special>,
    pub mode: Option<Mode>,
    /// The folder that is at the path now, or the file or link that is where one of its folders was.
    pub obstacle: Option<PathBuf>,
}

impl Layers {
    /// The buffer, unless only the disk holds any of the changes.
    pub fn shown(&self) -> &Undone {
        let buffer = self.buffer.as_ref();
        buffer
            .filter(|buffer| !buffer.regions.is_empty())
            .unwrap_or(&self.disk)
    }

    pub fn is_unchanged(&self) -> bool {
        self.shown().regions.is_empty() && self.mode.is_none()
    }

    /// Whether taking the steps back deletes the file.
    pub fn deletes(&self) -> bool {
        let is_move = matches!(self.special, Some(Special::MoveTo(_)));
        self.disk.present.is_some() && self.disk.result.is_none() && !is_move
    }
}

/// A file with changes to take back.
pub struct Target {
    pub path: PathBuf,
    pub steps: Vec<Step>,
    /// The error says why the file cannot be restored.
    pub layers: Result<Layers, String>,
}

impl Ledger {
    /// Reads the files and gives each to `use_target`, off the async threads. The results are in order.
    pub(super) async fn read_targets<T: Send + 'static>(
        self: &Arc<Self>,
        workspace: &Workspace,
        files: Steps,
        use_target: fn(Target) -> T,
    ) -> Vec<T> {
        let editor = workspace.editor();
        let states = futures::future::OptionFuture::from(editor.map(|it| it.states())).await;
        let states = states.unwrap_or_default();
        let mut batches = vec![Vec::new()];
        for (path, steps) in files {
            let is_open = !path.is_absolute() || states.iter().any(|it| it.loaded.contains(&path));
            let buffer = match editor.filter(|_| is_open) {
                Some(editor) => editor.buffer(&path).await.map_err(|it| it.to_string()),
                None => Ok(None),
            };
            match batches.last_mut().filter(|it| it.len() < BATCH) {
                Some(batch) => batch.push((path, steps, buffer)),
                None => batches.push(vec![(path, steps, buffer)]),
            }
        }
        let read = stream::iter(batches).map(|batch| {
            let ledger = self.clone();
            let target = move |(path, steps, buffer): (PathBuf, Vec<Step>, Result<_, _>)| {
                let layers = buffer.and_then(|buffer| ledger.layers(&path, &steps, buffer));
                use_target(Target {
                    path,
                    steps,
                    layers,
                })
            };
            blocking(|| batch.into_iter().map(target).collect::<Vec<_>>())
        });
        read.buffered(TASKS).concat().await
    }

    /// The two sides of each step, in the order of the steps.
    pub(super) fn sides(&self, steps: &[&Step]) -> Result<Vec<(Node, Node)>, String> {
        let mut cache = Cache::new();
        let mut node = |side: &Side| match side {
            Side::Absent => Ok(Node::Absent),
            Side::Link(target) => Ok(Node::Link(target.clone())),
            Side::Kept(digest) => (self.log.lock().contents.get(digest, &mut cache))
                .map(Node::File)
                .ok_or_else(|| String::from("its copy in the ledger is missing or damaged")),
            Side::Lost => Ok(Node::Lost(String::new())),
            _ => Err(format!("it was moved and has changed since, and {NO_COPY}")),
        };
        // Oldest first, since each content is built from the one before.
        let sides = steps
            .iter()
            .rev()
            .map(|Step { change, .. }| Ok((node(&change.before)?, node(&change.after)?)));
        let mut sides = sides.collect::<Result<Vec<_>, String>>()?;
        sides.reverse();
        Ok(sides)
    }

    /// A step whose old content is lost is reported once the file's other steps are taken back.
    fn layers(
        &self,
        path: &Path,
        steps: &[Step],
        buffer: Option<Buffer>,
    ) -> Result<Layers, String> {
        let (lost, kept): (Vec<_>, Vec<_>) =
            steps.iter().partition(|it| it.change.before == Side::Lost);
        let mut layers = self.layers_of_kept(path, kept, buffer)?;
        match lost.first() {
            Some(step) if layers.is_unchanged() => {
                return Err(step.change.caution.clone().unwrap_or(NO_COPY.into()));
            }
            Some(_) => {
                for undone in layers.buffer.iter_mut().chain([&mut layers.disk]) {
                    undone.absent.extend(lost.iter().flat_map(|it| &it.parts));
                    undone.has_buried = true;
                }
            }
            None => {}
        }
        Ok(layers)
    }

    fn layers_of_kept(
        &self,
        path: &Path,
        steps: Vec<&Step>,
        buffer: Option<Buffer>,
    ) -> Result<Layers, String> {
        let (modes, steps): (Vec<_>, Vec<_>) =
            (steps.into_iter()).partition(|it| matches!(it.change.after, Side::Mode(_)));
        let is_move =
            matches!(&steps[..], [step] if matches!(step.change.before, Side::MovedFrom(_)));
        let obstacle = obstacle_at(path).filter(|it| !is_move || it != path);
        let is_on_disk = path.is_absolute() && obstacle.is_none();
        let mut layers = Layers {
            document: Document {
                path: path.into(),
                disk: None,
                buffer,
            },
            disk: Undone::default(),
            buffer: None,
            special: None,
            mode: is_on_disk.then(|| mode(path, &modes)).flatten(),
            obstacle,
        };
        let is_absent = path.is_absolute() && (!is_on_disk || disk::is_absent(path));
        let Some(newest) = steps.first() else {
            return Ok(layers);
        };
        // A chat that is open writes its file again, and is then newer than our copy.
        let is_live_chat = (path.extension() == Some("vibing".as_ref())
            || path.ends_with(".vibing/chat/.gitignore"))
            && newest.change.is_deletion()
            && !is_absent;
        if is_live_chat {
            return Ok(layers);
        } else if is_move && fs::symlink_metadata(path).is_err() {
            layers.disk.absent.clone_from(&newest.parts);
            return Ok(layers);
        }
        if let ([step], Side::MovedFrom(origin)) = (&steps[..], &newest.change.before) {
            layers.obstacle = obstacle_at(origin).filter(|it| it != origin);
            if layers.obstacle.is_none() && fs::symlink_metadata(origin).is_ok() {
                return Err(format!(
                    "it was moved from {}, which exists again",
                    origin.display()
                ));
            }
            layers.disk = moved(path, origin, step);
            layers.special = Some(Special::MoveTo(origin.clone()));
            return Ok(layers);
        }
        let sides = self.sides(&steps)?;
        let link = is_on_disk.then(|| fs::read_link(path).ok()).flatten();
        if is_on_disk && link.is_none() {
            layers.document.disk =
                disk::read(path).map_err(|it| format!("it cannot be read: {it}"))?;
        }
        let is_whole = |(a, b): &(Node, Node)| {
            matches!(
                (a, b),
                (Node::Link(_), _) | (_, Node::Link(_) | Node::Lost(_))
            )
        };
        if link.is_some() || sides.iter().any(is_whole) {
            let present = link.map_or(Node::of(layers.document.disk.as_deref()), Node::Link);
            let result;
            (layers.disk, result) = undo_whole(&present, &steps, sides);
            layers.special = Some(Special::Replace { present, result });
            return Ok(layers);
        }
        let on_disk = layers.document.disk.as_deref();
        layers.disk = undo(on_disk, Some(digest_of(on_disk)), &steps, &sides);
        layers.buffer = (layers.document.unsaved()).map(|it| undo(Some(it), None, &steps, &sides));
        Ok(layers)
    }
}

/// `disk` is the digest of `present`, if that is a file and not a buffer.
pub fn undo(
    present: Option<&[u8]>,
    disk: Option<Digest>,
    steps: &[&Step],
    sides: &[(Node, Node)],
) -> Undone {
    let mut reversal =
        Reversal::of(present).in_file(steps.first().map_or("".as_ref(), |it| &it.change.path));
    for (index, (step, (before, after))) in steps.iter().zip(sides).enumerate() {
        if applies(steps, index, &disk) {
            reversal.revert(before.content(), after.content(), &step.fates);
        }
    }
    let (result, regions) = (reversal.result(), reversal.regions());
    let mut found: HashSet<_> = reversal.found().collect();
    for part in reversal.buried() {
        found.remove(part);
    }
    let parts = steps.iter().flat_map(|it| &it.parts);
    Undone {
        present: present.map(Vec::from),
        absent: parts.filter(|it| !found.contains(it)).copied().collect(),
        has_buried: !reversal.buried().is_empty(),
        result,
        regions,
    }
}

/// Whether a step was made in the buffer, or in the file whose digest is `disk`.
///
/// A reject under an unsaved buffer makes one change to the buffer, and then one to the file. Until
/// the buffer is saved, the file has only the second.
fn applies(steps: &[&Step], index: usize, disk: &Option<Digest>) -> bool {
    let is_second = |at: usize| {
        steps.get(at + 1).is_some_and(|first| {
            let (first, second) = (&first.change, &steps[at].change);
            second.turn.is_none()
                && second.unsaved_over.is_none()
                && first.unsaved_over.is_some()
                && first.parts().end == second.first
        })
    };
    let is_on_disk =
        |at: usize| disk.clone().map(Side::Kept).as_ref() == Some(&steps[at].change.after);
    if is_second(index) {
        is_on_disk(index)
    } else if index > 0 && is_second(index - 1) {
        !is_on_disk(index - 1)
    } else {
        let change = &steps[index].change;
        // Deleting a file leaves its buffer as it is.
        if disk.is_none() {
            !change.is_deletion()
        } else {
            change.unsaved_over != *disk
        }
    }
}

fn undo_whole(present: &Node, steps: &[&Step], sides: Vec<(Node, Node)>) -> (Undone, Node) {
    let (mut result, mut conflict, mut taken) = (present.clone(), false, 0);
    for (before, after) in sides {
        let is_changed_since =
            result != after && result != before && !matches!(after, Node::Lost(_));
        if is_changed_since && taken > 0 {
            break;
        }
        (result, conflict, taken) = (before, conflict || is_changed_since, taken + 1);
    }
    let parts = |steps: &[&Step]| steps.iter().flat_map(|it| it.parts.clone()).collect();
    let [old, new] = [&result, present].map(|node| match node {
        Node::Link(target) => Some(format!("A link to {}\n", target.display()).into()),
        _ => node.content().map(Vec::from),
    });
    let undone = Undone {
        absent: parts(&steps[taken..]),
        has_buried: taken < steps.len(),
        ..Undone::described(new, old, parts(steps), conflict)
    };
    (undone, result)
}

fn moved(path: &Path, origin: &Path, step: &Step) -> Undone {
    let text = format!("Moved here from {}\n", origin.display());
    let conflict = Some(&step.change.after) != Side::moved_at(path).as_ref();
    Undone::described(Some(text.into()), None, step.parts.clone(), conflict)
}

/// Permissions that the user has changed since stay as they are.
fn mode(path: &Path, steps: &[&Step]) -> Option<Mode> {
    let present = steps.first().and_then(|_| permissions(path))?;
    let mut mode = Mode {
        present,
        result: present,
        parts: Vec::new(),
    };
    for Step { change, parts, .. } in steps {
        if let (Side::Mode(before), true) =
            (&change.before, change.after == Side::Mode(mode.result))
        {
            mode.result = *before;
            mode.parts.extend(parts);
        }
    }
    (mode.result != present && !path.is_symlink()).then_some(mode)
}

fn obstacle_at(path: &Path) -> Option<PathBuf> {
    let parent = path.parent().filter(|it| it.is_absolute())?;
    if parent.is_dir() && resolve(parent) == parent {
        let is_folder = fs::symlink_metadata(path).is_ok_and(|it| it.is_dir());
        return is_folder.then(|| path.into());
    }
    let is_not_folder = |it: &&Path| fs::symlink_metadata(it).is_ok_and(|it| !it.is_dir());
    parent
        .ancestors()
        .filter(is_not_folder)
        .last()
        .map(Into::into)
}
