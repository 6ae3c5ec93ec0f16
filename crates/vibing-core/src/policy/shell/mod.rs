//! What a shell line would run and which files it names, as far as its text can tell.
//!
//! Whatever is not understood sets [`Line::doubt`], and is then searched roughly, so that a deny
//! rule still finds what it can.

mod git;
mod harmless;
mod scraps;
mod syntax;
mod word;
mod wrappers;

use std::collections::HashSet;
use std::rc::Rc;

pub(super) use git::{Git, GitEffect};
pub(super) use scraps::Scraps;
pub(super) use word::Word;

/// Longer lines are not parsed.
const LONGEST: usize = 256 << 10;
/// How deep `sh -c` and `$(…)` may nest, and how many wrappers may stand before a program.
const DEEPEST: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Line {
    pub commands: Vec<Command>,
    /// The files of `<`.
    pub reads: Vec<Word>,
    /// The files of `>` and its kin.
    pub writes: Vec<Word>,
    /// Every word that might be a file.
    pub named: Vec<Word>,
    /// The words that `rm`, `tee` and the like would change.
    pub changed: Vec<Word>,
    /// The targets of `cd`.
    pub folders: Vec<Word>,
    /// Why the above may not be all.
    pub doubt: Option<&'static str>,
    home: String,
    depth: usize,
}

/// A simple command, or one that a wrapper such as `sudo` would run.
#[derive(Debug)]
pub(super) struct Command {
    /// All the words, those of its wrappers included.
    pub written: Rc<[Word]>,
    /// Where its own words start.
    pub start: usize,
    /// Its own words, unquoted and joined.
    pub text: String,
    /// `text`, with the program's name for its path.
    pub plain: String,
    pub program: String,
    pub role: Role,
    /// Whether it is, or is run by, a wrapper that changes what a command does.
    pub guarded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Needs a rule that allows it.
    Runs,
    /// Needs none: a wrapper that only passes a command on, or a mere guess.
    Passes,
    /// `cd`, which needs none inside the project.
    Moves,
}

impl Command {
    pub fn words(&self) -> &[Word] {
        &self.written[self.start..]
    }
}

pub(super) fn program_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Line {
    pub fn parse(text: &str, home: &str) -> Self {
        let mut line = Self {
            home: home.to_owned(),
            ..Self::default()
        };
        line.add_script(text);
        if line.doubt.is_some() {
            // A word with blanks may be a script, with one layer of quotes already taken off.
            let scripts = line.named.iter().filter(|word| word.text.contains(' '));
            let scripts: Vec<&str> = scripts.map(|word| word.text.as_str()).collect();
            line.add_guesses(&format!("{text}\n{}", scripts.join("\n")));
        }
        line
    }

    /// For text in another language, which may hold commands and paths.
    pub fn guess(text: &str, home: &str) -> Self {
        let mut line = Self {
            home: home.to_owned(),
            ..Self::default()
        };
        line.add_guesses(text);
        line
    }

    fn doubt(&mut self, why: &'static str) {
        self.doubt.get_or_insert(why);
    }

    fn add_script(&mut self, text: &str) {
        if text.len() > LONGEST {
            return self.doubt("it is too long");
        }
        if self.depth == DEEPEST {
            return self.doubt("it is nested too deeply");
        }
        self.depth += 1;
        syntax::read(self, text);
        self.depth -= 1;
    }

    /// Takes whatever stands between two marks of punctuation for a command, both with quotes and `=`
    /// as such marks and without them, and whatever follows `>` for a file that is changed.
    fn add_guesses(&mut self, text: &str) {
        let first = self.commands.len();
        let joined = text.replace("\\\n", "").replace('\\', "");
        let mut seen = HashSet::new();
        for text in [
            joined.replace(['"', '\''], ""),
            joined.replace('"', ""),
            joined,
        ] {
            let is_mark = |c| ";&|(){},`\n!\"'<>".contains(c);
            for after in text.split('>').skip(1) {
                let before_mark = after.split(is_mark).next().unwrap_or_default();
                let target = before_mark.split_whitespace().next();
                (self.changed).extend(target.map(|word| Word::guess(word, &self.home)));
            }
            let pieces = text.split(is_mark);
            for piece in pieces.flat_map(|piece| piece.split('=').chain([piece])) {
                if !seen.insert(piece.trim().to_owned()) {
                    continue;
                }
                let words = piece.split_whitespace();
                let words: Vec<_> = words.map(|word| Word::guess(word, &self.home)).collect();
                // No script is parsed at this depth: its words are among the guesses already.
                let depth = std::mem::replace(&mut self.depth, DEEPEST);
                self.add_command(words);
                self.depth = depth;
            }
        }
        for command in &mut self.commands[first..] {
            command.role = Role::Passes;
        }
    }
}
