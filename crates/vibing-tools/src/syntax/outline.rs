//! The definitions of one file.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::Mutex;
use vibing_core::digest::Digest;

use super::language::{Language, Role};
use super::symbols;
use crate::output::shown;

/// In bytes.
const LONGEST_HEADER: usize = 80;
const MOST_CACHED: usize = 64;

/// The latest used last. A search, a read and a check often need the same file.
static CACHE: Mutex<VecDeque<(Digest, Outline)>> = Mutex::new(VecDeque::new());

/// A definition. Its lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// The names around it, and then its own.
    pub path: Vec<String>,
    pub(super) role: Role,
    pub(super) depth: usize,
    pub is_local: bool,
    /// With the comments above it.
    pub first: usize,
    /// The line of its name.
    pub line: usize,
    /// The last line before its body.
    pub header_end: usize,
    pub last: usize,
}

impl Symbol {
    /// A definition of which only the lines are known.
    pub fn unnamed(first: usize, last: usize) -> Self {
        Self {
            path: Vec::new(),
            role: Role::Function,
            depth: 0,
            is_local: false,
            first,
            line: first,
            header_end: first,
            last,
        }
    }

    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// As `Shelf.count`.
    pub fn full_name(&self) -> String {
        self.path.join(".")
    }

    pub fn kind(&self) -> &'static str {
        match self.role {
            Role::Function => "function",
            Role::Value if self.depth > 0 => "member",
            Role::Value => "value",
            _ => "type or module",
        }
    }

    pub fn is_function(&self) -> bool {
        self.role == Role::Function
    }

    /// How well `wanted` names it, where 0 is best. Leading parts of `wanted` may name its module,
    /// which is a part of `file`.
    pub fn rank(&self, wanted: &[&str], file: &Path) -> Option<u8> {
        let pairs = self.path.iter().rev().zip(wanted.iter().rev());
        let shared = pairs.take_while(|(own, wanted)| own == *wanted).count();
        let is_module = |part: &&str| {
            matches!(*part, "crate" | "self" | "super")
                || file
                    .iter()
                    .filter_map(|it| Path::new(it).file_stem()?.to_str())
                    .any(|it| it.replace('-', "_") == *part)
        };
        let leading = &wanted[..wanted.len() - shared];
        // A package can export a name under a path that no file has.
        let may_be_module = |part: &&str| !part.starts_with(char::is_uppercase);
        let rank = u8::from(self.is_local || self.role == Role::Extension);
        match () {
            () if shared == 0 => None,
            () if leading.iter().all(is_module) => Some(rank),
            () => leading.iter().all(may_be_module).then_some(rank + 2),
        }
    }
}

/// Splits `Shelf.count`, `Shelf::count` or `(*Shelf).count()`. Type parameters are dropped.
pub fn name_parts(name: &str) -> Vec<&str> {
    let parts = name.split(['.', ':', '#']).filter_map(|part| {
        let part = part
            .trim_start_matches(['(', '*', '&', ' '])
            .split(['<', '[', '(', ')'])
            .next()?;
        part.split_whitespace().next_back()
    });
    parts.collect()
}

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct Outline(Arc<[Symbol]>);

impl Outline {
    /// It is empty if the file cannot be parsed.
    pub fn of(path: &Path, text: &[u8]) -> Self {
        if Language::of(path).is_none_or(|it| !it.has_symbols()) || text.len() > super::LARGEST {
            return Self::default();
        }
        let key = Digest::of(text).then(&Digest::of(path.as_os_str().as_encoded_bytes()));
        if let Some((_, known)) = CACHE.lock().iter().find(|it| it.0 == key) {
            return known.clone();
        }
        let Some((language, tree)) = super::parse(path, text) else {
            return Self::default();
        };
        let outline = Self(symbols::collect(language, &tree, text).into());
        let mut cache = CACHE.lock();
        if cache.len() == MOST_CACHED {
            cache.pop_front();
        }
        cache.push_back((key, outline.clone()));
        outline
    }

    pub fn symbols(&self) -> &[Symbol] {
        &self.0
    }

    /// The outline of what is defined inside `outer`.
    pub fn members(&self, outer: &Symbol) -> Self {
        let is_inside =
            |it: &&Symbol| it.depth > outer.depth && (outer.first..=outer.last).contains(&it.line);
        Self(self.0.iter().filter(is_inside).cloned().collect())
    }

    /// The symbols that hold a line, the innermost first.
    pub fn around(&self, line: usize) -> impl Iterator<Item = &Symbol> {
        self.0
            .iter()
            .rev()
            .filter(move |it| (it.first..=it.last).contains(&line))
    }

    /// The innermost function or type that holds a line, or else a value of several lines.
    pub fn enclosing(&self, line: usize) -> Option<&Symbol> {
        let mut around = self.around(line);
        around.find(|it| it.role != Role::Value || it.depth == 0 && it.line < it.last)
    }

    /// `FIRST-LAST header` for each definition, indented by depth. Locals and fields are left out. If
    /// that is more than `room` bytes, the lines have only names, and then only the outer ones stay.
    pub fn listing(&self, text: &[u8], room: usize) -> Vec<String> {
        let lines: Vec<_> = text.lines().collect();
        let describe = |it: &Symbol, has_header: bool| {
            let header = lines.get(it.line - 1).filter(|_| has_header);
            let header = header.map(|line| shown(line.trim_ascii(), 4 * LONGEST_HEADER));
            let header = header
                .as_deref()
                .unwrap_or(it.name())
                .trim_end_matches(['{', ':', ' ']);
            let last = if it.last > it.first {
                format!("-{}", it.last)
            } else {
                String::new()
            };
            let header = &header[..header.floor_char_boundary(LONGEST_HEADER)];
            format!("{}{}{last} {header}", " ".repeat(it.depth), it.first)
        };
        let mut listing = Vec::new();
        for (has_header, deepest) in [(true, usize::MAX), (false, usize::MAX), (false, 0)] {
            let is_listed = |it: &&Symbol| {
                !it.is_local && it.depth <= deepest && (it.role != Role::Value || it.depth == 0)
            };
            listing = self
                .0
                .iter()
                .filter(is_listed)
                .map(|it| describe(it, has_header))
                .collect();
            if listing.iter().map(|it| it.len() + 1).sum::<usize>() <= room {
                break;
            }
        }
        listing
    }
}
