//! The commands that are safe outside the sandbox, with no rule that allows them.

use super::{Command, Git, Word};
use crate::policy::suggest::listed;

impl Command {
    /// The arguments, if the program is the one on PATH and gets exactly these words.
    fn plain_arguments(&self) -> Option<&[Word]> {
        let (program, arguments) = self.words().split_first()?;
        let is_plain = !self.guarded && program.text == self.program;
        (is_plain && arguments.iter().all(Word::is_fixed)).then_some(arguments)
    }

    /// Whether it only prints its own words, or passes on part of its input. It opens no file.
    pub fn is_filter(&self) -> bool {
        let Some(arguments) = self.plain_arguments() else {
            return false;
        };
        let is_count = |word: &Word| {
            let rest = word.text.trim_start_matches(['-', '+', 'n', 'c', 'l']);
            word.text.starts_with(['-', '+']) && rest.is_empty() || rest.parse::<u32>().is_ok()
        };
        match self.program.as_str() {
            "echo" | "pwd" | "true" => true,
            "cat" => arguments.is_empty(),
            "head" | "tail" | "wc" => arguments.iter().all(is_count),
            _ => false,
        }
    }

    /// Whether it is a filter, or lists names at or below the working folder.
    pub fn is_harmless(&self) -> bool {
        let stays_below = |word: &Word| !word.text.starts_with('/') && !word.text.contains("..");
        let lists = self.plain_arguments().is_some_and(|arguments| {
            listed("ls which", &self.program) && arguments.iter().all(stays_below)
        });
        lists || self.is_filter() || Git::of(self).is_some_and(|git| git.is_summary())
    }
}
