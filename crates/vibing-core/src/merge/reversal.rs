//! Taking changes back out of a text.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use super::locate::{Place, Texts, differ_only_in_format, differences, shift};
use super::{Content, Hunk, is_binary, is_whole, line_ending, lines};

/// What is to become of a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Keep,
    /// Take it back. The number is the caller's name for it.
    Revert(u64),
    /// It was taken back earlier.
    Reverted,
}

impl Fate {
    fn part(self) -> Option<u64> {
        match self {
            Self::Revert(part) => Some(part),
            _ => None,
        }
    }
}

/// Lines to replace in the result.
struct Edit<'a> {
    range: Range<usize>,
    with: Vec<&'a [u8]>,
    parts: Vec<u64>,
    conflict: bool,
}

/// Lines that taking parts back would replace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// `new` counts in the present text, and `old` in the result.
    pub hunk: Hunk,
    pub parts: Vec<u64>,
    /// Someone else has changed these lines since, and that would be lost.
    pub conflict: bool,
}

/// A text from which changes are being taken back, newest first.
pub struct Reversal<'a> {
    present: Content<'a>,
    result: Vec<&'a [u8]>,
    exists: bool,
    regions: Vec<Region>,
    buried: Vec<u64>,
    keeps_indent: bool,
}

impl<'a> Reversal<'a> {
    pub fn of(present: Content<'a>) -> Self {
        Self {
            present,
            result: lines(present.unwrap_or_default()),
            exists: present.is_some(),
            regions: Vec::new(),
            buried: Vec::new(),
            keeps_indent: false,
        }
    }

    /// Says which file the text is in. In some languages, a change of indentation is an edit.
    pub fn in_file(self, path: &Path) -> Self {
        Self {
            keeps_indent: super::is_indent_significant(path),
            ..self
        }
    }

    /// Takes back some of the [`parts`](super::parts) of one change, and returns those that conflict.
    /// A part that someone has already undone is skipped.
    pub fn revert(
        &mut self,
        before: Content<'a>,
        after: Content<'a>,
        parts: &[(Hunk, Fate)],
    ) -> Vec<u64> {
        let old = lines(before.unwrap_or_default());
        let new = lines(after.unwrap_or_default());
        let is_whole = !self.exists || is_whole(before, after);
        let mut edits = if is_whole {
            self.whole_edit([before, after], [&old, &new], parts)
        } else {
            self.edits(&old, &new, parts)
        };
        edits.sort_by_key(|it| it.range.start);
        let own: HashSet<_> = parts.iter().filter_map(|(_, fate)| fate.part()).collect();
        let (mut limit, mut conflicts) = (self.result.len(), Vec::new());
        for mut edit in edits.into_iter().rev() {
            // One conflict can cover several parts.
            edit.conflict |= edit.range.end > limit;
            edit.range = edit.range.start.min(limit)..edit.range.end.min(limit);
            limit = edit.range.start;
            conflicts.extend(edit.parts.iter().filter(|_| edit.conflict));
            let (start, end) = (edit.range.start, edit.range.end);
            let covers = |it: &&mut Region| {
                let Range {
                    start: top,
                    end: bottom,
                } = it.hunk.old;
                let overlaps =
                    top < end && start < bottom || (top..=bottom).contains(&start) && start == end;
                (is_whole || overlaps) && it.parts.iter().any(|part| !own.contains(part))
            };
            match edit
                .conflict
                .then(|| self.regions.iter_mut().find(covers))
                .flatten()
            {
                Some(region) => {
                    region.parts.extend(&edit.parts);
                    self.buried.extend(edit.parts);
                }
                None => {
                    self.exists = before.is_some();
                    self.replace(edit);
                }
            }
        }
        conflicts
    }

    fn whole_edit(
        &self,
        [before, after]: [Content; 2],
        [old, new]: [&[&'a [u8]]; 2],
        parts: &[(Hunk, Fate)],
    ) -> Vec<Edit<'a>> {
        let equals = |content: Content, lines: &[&[u8]]| {
            self.exists == content.is_some() && differences(lines, &self.result).is_empty()
        };
        let parts = parts.iter().filter_map(|(_, fate)| fate.part());
        let (parts, is_intact) = (Vec::from_iter(parts), equals(after, new));
        if parts.is_empty() || !is_intact && equals(before, old) {
            return Vec::new();
        }
        let is_text = self.exists && after.is_some_and(|it| !is_binary(it));
        let edit = Edit {
            range: 0..self.result.len(),
            with: old.to_vec(),
            parts,
            conflict: !(is_intact
                || is_text && differ_only_in_format(new, &self.result, self.keeps_indent)),
        };
        vec![edit]
    }

    fn edits(&self, old: &[&'a [u8]], new: &[&'a [u8]], parts: &[(Hunk, Fate)]) -> Vec<Edit<'a>> {
        // What the text would be by now, had nobody else touched it.
        let mut expected = Vec::with_capacity(new.len());
        let (mut wanted, mut copied) = (Vec::new(), 0);
        for (hunk, fate) in parts {
            expected.extend(&new[copied..hunk.new.start]);
            let start = expected.len();
            expected.extend(match fate {
                Fate::Reverted => &old[hunk.old.clone()],
                _ => &new[hunk.new.clone()],
            });
            wanted.extend(fate.part().map(|it| (it, &hunk.old, start..expected.len())));
            copied = hunk.new.end;
        }
        expected.extend(&new[copied..]);

        let mut texts = Texts::new(old, &expected, &self.result, self.keeps_indent);
        // `tail` are the expected lines that the last edit ends with.
        let (mut edits, mut tail) = (Vec::<Edit>::new(), 0..0);
        for (part, was, is) in wanted {
            let (around, range, conflict) = match texts.locate(was, &is) {
                Place::Nowhere => continue,
                Place::Found { expected, present } => (expected, present, false),
                Place::Conflict(present) => {
                    // A part that replaced line for line can be taken back around added lines.
                    if let Some(rows) = texts
                        .spread(&is)
                        .filter(|it| !it.is_empty() && it.len() == was.len())
                    {
                        let mut with = self.result[present.clone()].to_vec();
                        for (row, line) in rows.into_iter().zip(&old[was.clone()]) {
                            with[row - present.start] = line;
                        }
                        let (range, parts) = (present, vec![part]);
                        edits.push(Edit {
                            range,
                            with,
                            parts,
                            conflict: false,
                        });
                        tail = is.end..is.end;
                        continue;
                    }
                    (is.clone(), present, true)
                }
            };
            let mut edit = Edit {
                range,
                with: expected[around.start..is.start].to_vec(),
                parts: vec![part],
                conflict,
            };
            // A formatter can have joined the lines of two parts.
            if let Some(last) =
                edits.pop_if(|it| !it.conflict && !conflict && around.start < tail.end)
            {
                let kept = &last.with[..last.with.len() - tail.len()];
                edit.with = [kept, &expected[tail.start..is.start]].concat();
                edit.range = last.range.start..last.range.end.max(edit.range.end);
                edit.parts.extend(last.parts);
                tail = is.end..around.end.max(tail.end);
            } else {
                tail = is.end..around.end;
            }
            edit.with
                .extend(old[was.clone()].iter().chain(&expected[tail.clone()]));
            edits.push(edit);
        }
        edits
    }

    /// Changes the result, and joins the regions that the edit touches into one.
    fn replace(&mut self, edit: Edit<'a>) {
        let Edit {
            range,
            with,
            mut parts,
            mut conflict,
        } = edit;
        let regions = &mut self.regions;
        let first = regions.partition_point(|region| region.hunk.old.end < range.start);
        let last = regions.partition_point(|region| region.hunk.old.start <= range.end);
        let mut old = range.clone();
        for region in &mut regions[first..last] {
            old = old.start.min(region.hunk.old.start)..old.end.max(region.hunk.old.end);
            parts.append(&mut region.parts);
            conflict |= region.conflict;
        }
        let in_present = |before: &[Region], line| shift(before.last().map(|r| &r.hunk), line);
        let new = in_present(&regions[..first], old.start)..in_present(&regions[..last], old.end);
        let moved = |line: usize| line + with.len() - range.len();
        for Region { hunk, .. } in &mut regions[last..] {
            hunk.old = moved(hunk.old.start)..moved(hunk.old.end);
        }
        old.end = moved(old.end);
        let hunk = Hunk { old, new };
        regions.splice(
            first..last,
            [Region {
                hunk,
                parts,
                conflict,
            }],
        );
        self.result.splice(range, with);
    }

    /// The parts that the text has, whole or in conflict.
    pub fn found(&self) -> impl Iterator<Item = u64> {
        self.regions.iter().flat_map(|it| it.parts.iter().copied())
    }

    /// The parts that conflict with text which a newer part had replaced. They are not taken back,
    /// since that text is the user's and would then never be seen.
    pub fn buried(&self) -> &[u64] {
        &self.buried
    }

    /// In order, less those where the parts cancel out.
    pub fn regions(&self) -> Vec<Region> {
        let present = lines(self.present.unwrap_or_default());
        let matters = |Region { hunk, .. }: &&Region| {
            self.exists != self.present.is_some()
                || self.result[hunk.old.clone()] != present[hunk.new.clone()]
        };
        self.regions.iter().filter(matters).cloned().collect()
    }

    /// The text with every region replaced, conflicts too.
    pub fn result(&self) -> Option<Vec<u8>> {
        let ending = line_ending(self.present.unwrap_or_default());
        let mut bytes = Vec::new();
        for line in &self.result {
            // What was the last line may no longer be.
            if bytes.last().is_some_and(|last| *last != b'\n') {
                bytes.extend(ending.as_bytes());
            }
            bytes.extend(*line);
        }
        self.exists.then_some(bytes)
    }
}
