//! The words of a line with no regard for its syntax: the last way to tell whether a line that
//! cannot be judged has anything to do with a rule.

use std::collections::HashSet;

use super::Line;

/// In lower case, with each group of short options taken apart.
#[derive(Debug, Default)]
pub(in crate::policy) struct Scraps(HashSet<String>);

impl Scraps {
    /// Quotes and backslashes may join words or part them, so `text` is read both ways.
    pub fn of_line(text: &str, line: &Line) -> Self {
        let joined = text.replace("\\\n", "").replace(['\\', '"', '\''], "");
        let parted = text.replace("\\n", " ").replace(":-", " ");
        let words = line.named.iter().map(|word| word.text.as_str());
        Self::of(words.chain([&*joined, &*parted]))
    }

    pub fn of<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let parts = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
        let mut scraps = HashSet::new();
        for word in texts.flat_map(|text| text.split(parts)) {
            match word.strip_prefix('-').filter(|it| !it.starts_with('-')) {
                Some(letters) => scraps.extend(letters.chars().map(|it| format!("-{it}"))),
                None => scraps.extend((!word.is_empty()).then(|| word.to_lowercase())),
            }
        }
        Self(scraps)
    }

    pub fn are_among(&self, others: &Self) -> bool {
        !self.0.is_empty() && self.0.is_subset(&others.0)
    }
}
