//! Finding where the lines of a part are in a text that has changed since.

use std::cell::OnceCell;
use std::ops::Range;

use bstr::ByteSlice;

use super::{Hunk, hunks};

/// How many parts of one change are searched for. Each search reads the whole text.
const MOST_SEARCHES: usize = 200;
/// How many lines of one part are searched for.
const MOST_LINES: usize = 10;

/// Where a part is.
pub enum Place {
    /// The text is as it was before the part.
    Nowhere,
    /// These lines of the text say the same as those of the expected text, which include the part.
    Found {
        expected: Range<usize>,
        present: Range<usize>,
    },
    Conflict(Range<usize>),
}

/// Three versions of a text: before a change, as it is expected to be after it, and as it is.
pub struct Texts<'a> {
    old: &'a [&'a [u8]],
    expected: &'a [&'a [u8]],
    present: &'a [&'a [u8]],
    /// From `expected` to `present`.
    since: Vec<Hunk>,
    /// From `old` to `present`.
    ever: OnceCell<Vec<Hunk>>,
    whole: OnceCell<Option<Formatted>>,
    searches: usize,
    /// Whether a change of indentation changes the meaning.
    keeps_indent: bool,
}

impl<'a> Texts<'a> {
    pub fn new(
        old: &'a [&'a [u8]],
        expected: &'a [&'a [u8]],
        present: &'a [&'a [u8]],
        keeps_indent: bool,
    ) -> Self {
        Self {
            old,
            expected,
            present,
            since: differences(expected, present),
            ever: OnceCell::new(),
            whole: OnceCell::new(),
            searches: 0,
            keeps_indent,
        }
    }

    /// `was` are the part's lines in the old text, and `is` those in the expected one.
    pub fn locate(&mut self, was: &Range<usize>, is: &Range<usize>) -> Place {
        let is_undone = !is_untouched(&self.since, is) && {
            let ever = self
                .ever
                .get_or_init(|| differences(self.old, self.present));
            is_untouched(ever, was)
        };
        let (present, is_touched) = follow(&self.since, is);
        let is_undone = is_undone || is_touched && present.is_empty() && was.is_empty();
        if !is_undone && !is_touched {
            let expected = is.clone();
            return Place::Found { expected, present };
        }
        if !is_undone && let Some(place) = self.formatted(is, &present) {
            return place;
        }
        self.searches += 1;
        let moved = (self.searches <= MOST_SEARCHES).then(|| self.moved(is, is_undone));
        moved.flatten().unwrap_or(if is_undone {
            Place::Nowhere
        } else {
            Place::Conflict(present)
        })
    }

    /// Where each line of a part is now, if lines were only added between them.
    pub fn spread(&self, is: &Range<usize>) -> Option<Vec<usize>> {
        let lines = is
            .clone()
            .map(|line| follow(&self.since, &(line..line + 1)));
        lines
            .map(|(now, is_touched)| (!is_touched).then_some(now.start))
            .collect()
    }

    /// Finds the part if only a formatter has changed the lines around it, which are now `present`.
    fn formatted(&self, is: &Range<usize>, present: &Range<usize>) -> Option<Place> {
        let touching = self
            .since
            .iter()
            .filter(|it| it.old.end > is.start && it.old.start < is.end);
        let expected = touching.fold(is.clone(), |all, it| {
            all.start.min(it.old.start)..all.end.max(it.old.end)
        });
        let near = Formatted::of(self, expected, present.clone());
        let whole = || {
            let [expected, present] = [self.expected, self.present].map(|it| 0..it.len());
            Formatted::of(self, expected, present)
        };
        Some(
            near.as_ref()
                .or_else(|| self.whole.get_or_init(whole).as_ref())?
                .narrow(is),
        )
    }

    /// Finds the part elsewhere, with the lines around it. If it seems undone but one of its lines is
    /// still somewhere, that is a conflict.
    fn moved(&self, is: &Range<usize>, is_undone: bool) -> Option<Place> {
        let context = if is.is_empty() { 2 } else { 1 };
        let start = is.start.saturating_sub(context);
        let block = &self.expected[start..self.expected.len().min(is.end + context)];
        if block.len() > is.len()
            && only_place(self.expected, block).is_some()
            && !self.old.windows(block.len()).any(|it| it == block)
            && let Some(at) = only_place(self.present, block)
        {
            let at = at + (is.start - start);
            return Some(Place::Found {
                expected: is.clone(),
                present: at..at + is.len(),
            });
        }
        let own = self.expected[is.clone()]
            .iter()
            .filter(|it| is_undone && it.trim().len() > 3);
        own.take(MOST_LINES).find_map(|line| {
            only_place(self.expected, &[line]).filter(|_| !self.old.contains(line))?;
            only_place(self.present, &[line]).map(|at| Place::Conflict(at..at + 1))
        })
    }
}

fn only_place(lines: &[&[u8]], block: &[&[u8]]) -> Option<usize> {
    let windows = lines.windows(block.len()).enumerate();
    let mut places = windows.filter(|(_, it)| *it == block).map(|(at, _)| at);
    places.next().filter(|_| places.next().is_none())
}

/// Two runs of lines that differ only in what formatters change.
struct Formatted {
    /// For each run, its first line, and how much has been said at the start of each line.
    expected: (usize, Vec<usize>),
    present: (usize, Vec<usize>),
}

impl Formatted {
    fn of(
        texts: &Texts,
        expected_range: Range<usize>,
        present_range: Range<usize>,
    ) -> Option<Self> {
        let (expected, present) = (
            texts.expected.get(expected_range.clone())?,
            texts.present.get(present_range.clone())?,
        );
        let (said, expected_offsets) = without_format(expected, texts.keeps_indent);
        let (same, present_offsets) = without_format(present, texts.keeps_indent);
        (said == same).then_some(Self {
            expected: (expected_range.start, expected_offsets),
            present: (present_range.start, present_offsets),
        })
    }

    /// The fewest lines around `is` that start and end at the same words in both runs.
    fn narrow(&self, is: &Range<usize>) -> Place {
        let ((base, expected), (present_base, present)) = (&self.expected, &self.present);
        let both = |line: usize| {
            let first = |offsets: &[usize]| offsets.partition_point(|it| *it < expected[line]);
            let after = present.partition_point(|it| *it <= expected[line]);
            // Blank lines have the same offset as the line below them.
            let other = (first(present) + line - first(expected)).min(after.checked_sub(1)?);
            (first(present) < after).then_some((base + line, present_base + other))
        };
        let start = (0..=is.start - base).rev().find_map(both);
        let end = (is.end - base..expected.len()).find_map(both);
        let (start, end) = start.zip(end).expect("the runs start and end alike");
        Place::Found {
            expected: start.0..end.0,
            present: start.1..end.1,
        }
    }
}

/// The text without white space, commas and semicolons outside strings, and with one kind of
/// quotation mark. With it comes its length at the start of each line and at the end.
fn without_format(lines: &[&[u8]], keeps_indent: bool) -> (Vec<u8>, Vec<usize>) {
    let (mut said, mut offsets, mut depth) = (Vec::new(), vec![0], 0);
    for line in lines {
        let (text, mut quote) = (line.trim_ascii(), None);
        if keeps_indent && depth <= 0 && !text.is_empty() {
            said.extend(line.iter().take_while(|it| it.is_ascii_whitespace()));
        }
        for (at, &byte) in text.iter().enumerate() {
            match byte {
                b'"' | b'\'' => {
                    // An apostrophe or a lifetime has no partner.
                    let opens = quote.is_none() && text[at + 1..].contains(&byte);
                    quote = if opens {
                        Some(byte)
                    } else {
                        quote.filter(|it| *it != byte)
                    };
                    said.push(b'"');
                }
                _ if quote.is_some() => said.push(byte),
                b' ' | b'\t' | b',' | b';' => {}
                _ => {
                    depth += i32::from(b"([{".contains(&byte)) - i32::from(b")]}".contains(&byte));
                    said.push(byte);
                }
            }
        }
        offsets.push(said.len());
    }
    (said, offsets)
}

pub fn differ_only_in_format(old: &[&[u8]], new: &[&[u8]], keeps_indent: bool) -> bool {
    without_format(old, keeps_indent).0 == without_format(new, keeps_indent).0
}

/// As [`hunks`], but a line ending that was only added to the last line is no difference: editors
/// do that by themselves.
pub fn differences(old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
    let mut old = old.to_vec();
    if let Some(last) = old.last_mut().filter(|last| !last.ends_with(b"\n")) {
        let same = |line: &&&[u8]| matches!(line.strip_prefix(*last), Some(b"" | b"\n" | b"\r\n"));
        if let Some(line) = new.iter().rfind(same) {
            *last = line;
        }
    }
    hunks(&old, new)
}

/// Where an old line is now, given the last hunk before it.
pub fn shift(before: Option<&Hunk>, line: usize) -> usize {
    before.map_or(line, |hunk| hunk.new.end + (line - hunk.old.end))
}

/// Where old lines are now, and whether a hunk reaches into them. If so the range covers it.
fn follow(hunks: &[Hunk], range: &Range<usize>) -> (Range<usize>, bool) {
    let first = hunks.partition_point(|hunk| hunk.old.end <= range.start);
    let last = hunks.partition_point(|hunk| hunk.old.start < range.end);
    if first >= last {
        let start = shift(hunks[..first].last(), range.start);
        return (start..start + range.len(), false);
    }
    let start = shift(
        hunks[..first].last(),
        range.start.min(hunks[first].old.start),
    );
    let end = shift(hunks[..last].last(), range.end.max(hunks[last - 1].old.end));
    (start..end, true)
}

/// Whether old lines are all still there. A gap is untouched if nothing was put into it.
fn is_untouched(hunks: &[Hunk], range: &Range<usize>) -> bool {
    if !range.is_empty() {
        return !follow(hunks, range).1;
    }
    let next = hunks.partition_point(|hunk| hunk.old.end < range.start);
    hunks.get(next).is_none_or(|hunk| {
        let beside = hunk.old.start == range.start || hunk.old.end == range.start;
        hunk.old.start > range.start || (beside && hunk.new.len() <= hunk.old.len())
    })
}
