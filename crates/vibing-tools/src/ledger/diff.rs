//! One file's pending changes, laid out for the preview to draw.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use serde::Serialize;
use similar::{Algorithm, DiffTag};
use vibing_core::chat::frontmatter::BOM;
use vibing_core::merge::{self, Region};

use super::head::Repositories;
use super::layers::{Mode, Target};
use super::{Ledger, LedgerError, Selection, plan};
use crate::workspace::Workspace;

const NOTHING: &str = "Nothing to review.";
const CONTEXT: usize = 3;
/// Past these a file is listed, but not drawn.
const MOST_BYTES: usize = 4 << 20;
const MOST_ROWS: usize = 10_000;
/// A longer line is cut, and its words are not compared.
const LONGEST_LINE: usize = 2000;

#[derive(Clone, Debug, Default, Serialize)]
pub struct FileDiff {
    pub hunks: Vec<HunkView>,
    /// Why there are no hunks to draw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    /// What the user should know before rejecting the file.
    pub remarks: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct HunkView {
    /// What to select in order to accept or reject it.
    pub parts: Vec<u64>,
    /// Its first changed line in the present text, from 1.
    pub line: usize,
    pub conflict: bool,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Row {
    /// As in a unified diff.
    pub sign: char,
    /// From 1: in the old text for a removed line, else in the present one. 0 if it is not a line.
    pub number: usize,
    pub text: String,
    /// The byte ranges of the words that differ from the opposite line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub words: Vec<(usize, usize)>,
}

impl Ledger {
    pub async fn diff(
        self: &Arc<Self>,
        workspace: &Workspace,
        path: &Path,
        turn: Option<String>,
    ) -> Result<FileDiff, LedgerError> {
        let Some(target) = self.target(workspace, path, turn).await? else {
            return Ok(FileDiff {
                notice: Some(NOTHING.into()),
                ..FileDiff::default()
            });
        };
        let mut diff = FileDiff {
            remarks: self.remarks(workspace, &target),
            ..FileDiff::default()
        };
        match Texts::of(workspace, &target).await? {
            Ok(texts) if texts.rows() > MOST_ROWS => {
                diff.notice = Some("Too many changes to show.".into());
            }
            Ok(texts) => diff.hunks = texts.hunks(),
            Err(reason) => diff.notice = Some(reason),
        }
        match target.layers.ok().and_then(|it| it.mode) {
            Some(mode) if diff.notice.is_none() => diff.hunks.insert(0, mode_hunk(mode)),
            _ if diff.hunks.is_empty() => drop(diff.notice.get_or_insert(NOTHING.into())),
            _ => {}
        }
        Ok(diff)
    }

    /// The lines of a file as they were before its pending changes, or why they cannot be shown.
    pub async fn original(
        self: &Arc<Self>,
        workspace: &Workspace,
        path: &Path,
        turn: Option<String>,
    ) -> Result<Result<Vec<String>, String>, LedgerError> {
        let Some(target) = self.target(workspace, path, turn).await? else {
            return Ok(Err(NOTHING.into()));
        };
        let lines = |text: &[u8]| text.lines().map(|l| l.to_str_lossy().into()).collect();
        let texts = Texts::of(workspace, &target).await?;
        Ok(texts.map(|texts| lines(&texts.old)))
    }

    async fn target(
        self: &Arc<Self>,
        workspace: &Workspace,
        path: &Path,
        turn: Option<String>,
    ) -> Result<Option<Target>, LedgerError> {
        let selection = Selection {
            path: Some(path.into()),
            parts: None,
            turn,
        };
        let files = self.steps(&self.choose(workspace, &selection).await?.parts);
        Ok(self.read_targets(workspace, files, |it| it).await.pop())
    }

    fn remarks(&self, workspace: &Workspace, target: &Target) -> Vec<String> {
        let log = self.log();
        let command = target
            .steps
            .iter()
            .find_map(|it| log.commands.get(&it.change.command?));
        let during = command.map(|it| format!("Changed while this command ran: {}", it.line));
        let caution = plan::caution(
            target,
            &log,
            &mut Repositories::new(workspace.environment()),
        )
        .filter(|_| target.layers.is_ok());
        let caution = caution.map(|reason| format!("A reject keeps this file: {reason}."));
        during.into_iter().chain(caution).collect()
    }
}

fn mode_hunk(mode: Mode) -> HunkView {
    let row = |sign, mode: u32| Row {
        sign,
        number: 0,
        text: format!("Permissions: {mode:o}"),
        words: Vec::new(),
    };
    HunkView {
        rows: vec![row('-', mode.result), row('+', mode.present)],
        parts: mode.parts,
        line: 1,
        conflict: false,
    }
}

struct Texts {
    old: Vec<u8>,
    new: Vec<u8>,
    regions: Vec<Region>,
}

impl Texts {
    /// The inner error says why the file cannot be shown.
    async fn of(
        workspace: &Workspace,
        target: &Target,
    ) -> Result<Result<Self, String>, LedgerError> {
        let layers = match &target.layers {
            Ok(layers) => layers,
            Err(problem) => return Ok(Err(format!("Cannot be restored: {problem}."))),
        };
        let undone = layers.shown();
        let [old, new] = [&undone.result, &undone.present].map(|t| t.as_deref().unwrap_or(&[]));
        let sizes = format!("{} → {} bytes", old.len(), new.len());
        if undone.is_binary() {
            return Ok(Err(format!("Binary file, {sizes}.")));
        }
        if old.len().max(new.len()) > MOST_BYTES {
            return Ok(Err(format!("Too large to show, {sizes}.")));
        }
        let decode = async |text| {
            let text = workspace.decode(&layers.document, text).await?;
            let text = text.strip_prefix(BOM).unwrap_or(&text);
            Ok::<_, LedgerError>(text.to_vec())
        };
        Ok(Ok(Texts {
            old: decode(old).await?,
            new: decode(new).await?,
            regions: undone.regions.clone(),
        }))
    }

    fn rows(&self) -> usize {
        let hunks = self.regions.iter().map(|region| &region.hunk);
        hunks.map(|hunk| hunk.old.len() + hunk.new.len()).sum()
    }

    fn hunks(&self) -> Vec<HunkView> {
        let (old, new) = (merge::lines(&self.old), merge::lines(&self.new));
        let mut drawn = 0;
        let views = self.regions.iter().enumerate().map(|(index, region)| {
            let Region {
                hunk,
                parts,
                conflict,
            } = region.clone();
            let next = self.regions.get(index + 1);
            let next = next.map_or(new.len(), |next| next.hunk.new.start);
            let above = hunk.new.start.saturating_sub(CONTEXT).max(drawn)..hunk.new.start;
            // Lines between two close hunks are shared out, so that each has some of its own.
            let gap = next.saturating_sub(hunk.new.end);
            let share = if next == new.len() {
                gap
            } else {
                gap.div_ceil(2)
            };
            drawn = hunk.new.end + share.min(CONTEXT);
            let mut removed = rows('-', &old, hunk.old);
            let mut added = rows('+', &new, hunk.new.clone());
            for (removed, added) in removed.iter_mut().zip(&mut added) {
                compare_words(removed, added);
            }
            let below = rows(' ', &new, hunk.new.end..drawn);
            HunkView {
                parts,
                line: hunk.new.start + 1,
                conflict,
                rows: [rows(' ', &new, above), removed, added, below].concat(),
            }
        });
        views.collect()
    }
}

fn rows(sign: char, lines: &[&[u8]], range: Range<usize>) -> Vec<Row> {
    let numbered = lines
        .get(range.clone())
        .unwrap_or_default()
        .iter()
        .zip(range);
    let rows = numbered.map(|(line, index)| {
        let line = line.trim_end_with(|last| matches!(last, '\r' | '\n'));
        let mut text = line[..line.len().min(LONGEST_LINE)]
            .to_str_lossy()
            .into_owned();
        if line.len() > LONGEST_LINE {
            text.push('…');
        }
        Row {
            sign,
            number: index + 1,
            text,
            words: Vec::new(),
        }
    });
    rows.collect()
}

/// Marks the words that differ, unless the lines have little in common.
fn compare_words(old: &mut Row, new: &mut Row) {
    if old.text.len().max(new.text.len()) > LONGEST_LINE {
        return;
    }
    let (old_words, new_words) = (words(&old.text), words(&new.text));
    let operations = similar::capture_diff_slices(Algorithm::Myers, &old_words, &new_words);
    if similar::diff_ratio(&operations, old_words.len(), new_words.len()) < 0.5 {
        return;
    }
    let (mut old_at, mut new_at) = (0, 0);
    for operation in operations {
        let sides = [
            (
                &old_words[operation.old_range()],
                &mut old_at,
                &mut old.words,
            ),
            (
                &new_words[operation.new_range()],
                &mut new_at,
                &mut new.words,
            ),
        ];
        for (words, at, marked) in sides {
            let start = *at;
            *at += words.iter().map(|word| word.len()).sum::<usize>();
            if operation.tag() != DiffTag::Equal && *at > start {
                marked.push((start, *at));
            }
        }
    }
}

/// Identifiers, and every other character by itself.
fn words(text: &str) -> Vec<&str> {
    let joins = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut rest = text;
    let words = std::iter::from_fn(|| {
        let first = rest.chars().next()?;
        let length = rest.find(|c| !joins(c)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        rest = after;
        Some(word)
    });
    words.collect()
}
