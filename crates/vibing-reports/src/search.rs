//! Finding the chats, and in each the turn, that speak of some words.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};
use reqwest::Url;
use serde::Serialize;
use vibing_core::chat::frontmatter::{self, Frontmatter};
use vibing_core::chat::{Document, offset_of_row};
use vibing_core::message::Role;
use vibing_core::secrets::{MASK, Scanner};
use vibing_tools::secrets::Scanners;

use crate::activity::{self, Scope};
use crate::walk::{self, Found};

const EXCERPT_CHARACTERS: usize = 120;
const LONGEST_WORD: usize = 1000;
const BEFORE_MATCH: usize = 30;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hit {
    pub path: PathBuf,
    /// The header of the matching turn, counted from 0.
    pub row: usize,
    /// The line that the excerpt is from, counted from 0.
    pub excerpt_row: usize,
    pub excerpt: String,
    /// When the turn was sent, as the chat says it.
    pub time: Option<String>,
}

/// In the form that Neovim's quickfix list reads.
impl std::fmt::Display for Hit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}: ", self.path.display(), self.row + 1)?;
        if let Some(time) = self.time.as_ref().and_then(|it| it.get(..16)) {
            write!(f, "[{time}] ")?;
        }
        f.write_str(&self.excerpt)
    }
}

/// Words to look for, in any letter case.
#[derive(Debug, Default)]
pub struct Words(Vec<Regex>);

impl Words {
    /// Past `LONGEST_WORD`, the rest of a word is not compared.
    pub fn new(words: &str) -> Self {
        let patterns = words.split_whitespace().flat_map(|word| {
            let word = regex::escape(&word[..word.floor_char_boundary(LONGEST_WORD)]);
            RegexBuilder::new(&word).case_insensitive(true).build()
        });
        Self(patterns.collect())
    }

    /// The chat, parsed, if it holds all the words. Of its frontmatter, only title and tags count.
    pub(crate) fn chat_with<'a>(&self, text: &'a [u8]) -> Option<Document<'a>> {
        // Most chats are ruled out by one pass over their bytes.
        let may_hold = self.0.iter().all(|word| word.is_match(text));
        let document = may_hold.then(|| Document::parse(text))?;
        let is_said = |word: &Regex| document.sections.iter().any(|it| word.is_match(it.body));
        let unsaid: Vec<_> = self.0.iter().filter(|word| !is_said(word)).collect();
        if unsaid.is_empty() {
            return Some(document);
        }
        let Frontmatter { title, tags, .. } = Frontmatter::parse(text).ok()?;
        let labels: Vec<_> = title.into_iter().chain(tags.unwrap_or_default()).collect();
        let is_label = |word: &Regex| labels.iter().any(|it| word.is_match(it.as_bytes()));
        unsaid.into_iter().all(is_label).then_some(document)
    }
}

/// The chats under `folders` that hold all of `words`, the latest hit first. It blocks, so give it
/// a thread.
pub fn search(folders: &[PathBuf], words: &str) -> Found<Hit> {
    let scope = Scope {
        folders: folders.into(),
        ..Scope::default()
    };
    search_in(&scope, words)
}

pub fn search_in(scope: &Scope, words: &str) -> Found<Hit> {
    let (words, scanners) = (Words::new(words), Scanners::new(scope.environment.clone()));
    let mut found = walk::chats(&scope.folders, |path, text| {
        let document = words.chat_with(text)?;
        // YAML is slow to parse, and a chat that is kept in its project does not name one.
        let head = &text[..frontmatter::rows(text)
            .ok()
            .flatten()
            .map_or(0, |it| offset_of_row(text, it.end))];
        let frontmatter = head
            .contains_str("project")
            .then(|| Frontmatter::parse(text).ok());
        let frontmatter = frontmatter.flatten().unwrap_or_default();
        let scanner = scope
            .holds(path, &frontmatter)
            .then(|| scanners.of(activity::project(path, &frontmatter)))?;
        best_turn(path, &document, &words.0, &scanner)
    });
    (found.items).sort_by(|a, b| (&b.time, &b.path).cmp(&(&a.time, &a.path)));
    found
}

/// The words of a `vibing://search?words=…` address.
pub fn words_in_uri(uri: &str) -> Option<String> {
    let url = Url::parse(uri)
        .ok()
        .filter(|_| uri.starts_with("vibing://search?"))?;
    let (_, words) = url.query_pairs().find(|(name, _)| name == "words")?;
    Some(words.into())
}

/// The first of the turns that hold the most words.
fn best_turn(path: &Path, document: &Document, words: &[Regex], scanner: &Scanner) -> Option<Hit> {
    let sections = &document.sections;
    let misses = |text: &[u8]| Reverse(words.iter().filter(|it| it.is_match(text)).count());
    let (at, section) = sections
        .iter()
        .enumerate()
        .min_by_key(|(_, it)| misses(it.body))?;
    let lines = section
        .rows()
        .filter(|(_, line)| !line.trim_ascii().is_empty());
    let (excerpt_row, line) = lines.min_by_key(|(_, line)| misses(line))?;
    let asked = sections[..=at].iter().rfind(|it| it.role == Role::User);
    let turn = asked.unwrap_or(section);
    // The section is masked before the line is cut, or half of a secret could be shown.
    let masked = scanner.mask_bytes(section.body, MASK).0;
    let line = masked
        .lines()
        .nth(excerpt_row - section.row - 1)
        .unwrap_or(line);
    let start = words
        .iter()
        .filter_map(|it| it.find(line))
        .map(|it| it.start())
        .min();
    Some(Hit {
        path: path.into(),
        row: turn.row,
        excerpt_row,
        excerpt: excerpt(line, start.unwrap_or(0)),
        time: turn.stamp.time().map(|time| time.to_string()),
    })
}

fn excerpt(line: &[u8], match_start: usize) -> String {
    let skipped = line[..match_start]
        .chars()
        .count()
        .saturating_sub(BEFORE_MATCH);
    let mut rest = line
        .chars()
        .skip(skipped)
        .map(|it| if it.is_control() { ' ' } else { it });
    let shown: String = rest.by_ref().take(EXCERPT_CHARACTERS).collect();
    let dots = |cut| if cut { "…" } else { "" };
    format!(
        "{}{}{}",
        dots(skipped > 0),
        shown.trim(),
        dots(rest.next().is_some())
    )
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const CHAT: &str = "---\nvibing.nvim: true\nmodel: sonnet\ntitle: Uploads\n---\n\n\
        ## User <!-- 2026-03-09 10:00:00 +00:00 -->\n\nAdd a retry\n\n## Assistant\n\nDone.\n\n\
        ## User <!-- 2026-03-09 11:00:00 +00:00 -->\n\nWhy?\n\n## Assistant\n\nA RETRY needs Backoff.\n";

    #[test]
    fn a_hit_is_the_turn_that_holds_the_most_words() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.vibing"), CHAT).unwrap();
        let hits = |words| search(&[folder.path().into()], words).items;
        let [hit] = &hits("retry backoff")[..] else {
            panic!()
        };
        assert_eq!((hit.row, hit.excerpt_row), (14, 20));
        assert_eq!(hit.excerpt, "A RETRY needs Backoff.");
        assert_eq!(hits("uploads").len(), 1);
        assert_eq!(hits("sonnet"), []);
        assert_eq!(hits("retry .*"), []);
    }

    #[test]
    fn a_chat_is_found_once_and_a_link_loop_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let (top, inner) = (folder.path(), folder.path().join("inner"));
        fs::create_dir(&inner).unwrap();
        fs::write(inner.join("chat-a.md"), CHAT).unwrap();
        fs::write(inner.join("notes.md"), "## User\n\nretry\n").unwrap();
        std::os::unix::fs::symlink(top, inner.join("loop")).unwrap();
        std::os::unix::fs::symlink("nowhere", inner.join("stray")).unwrap();
        let found = search(&[top.into(), inner, top.join("missing")], "retry");
        assert_eq!(found.items.len(), 1);
        assert!(!found.problems.is_empty());
        assert!(
            found.problems.iter().all(|it| it.contains("loop")),
            "{:?}",
            found.problems
        );
    }
}
