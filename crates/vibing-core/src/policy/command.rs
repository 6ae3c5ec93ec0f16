//! The pattern in `Bash(…)`, matched against one simple command.

use super::pattern::wildcard;
use super::shell::{Command, Scraps, Word, program_name};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct CommandPattern {
    words: Vec<String>,
    /// Whether further words may follow.
    open: bool,
    /// The words, joined, if `*` stands among them.
    wild: Option<String>,
    /// As it was written, without a closing `:*`.
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    No,
    /// It depends on a word that is known only when the command runs.
    Perhaps,
    Yes,
}

impl CommandPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let prefix = text.strip_suffix(":*").or(text.strip_suffix(" *"));
        let text = prefix.unwrap_or(text).trim();
        let words = shlex::split(text).ok_or("a quote is not closed")?;
        if words.is_empty() {
            return Err("it names no command".into());
        }
        Ok(Self {
            wild: text.contains('*').then(|| words.join(" ")),
            words,
            open: prefix.is_some(),
            text: text.to_owned(),
        })
    }

    pub fn is_exact(&self) -> bool {
        !self.open && self.wild.is_none()
    }

    /// In lower case, if the pattern can match only commands that start with that program.
    pub fn program(&self) -> Option<String> {
        (self.open && self.wild.is_none())
            .then(|| program_name(&self.words[0]).to_ascii_lowercase())
    }

    pub fn covers(&self, other: &Self) -> bool {
        self == other || self.open && self.wild.is_none() && other.words.starts_with(&self.words)
    }

    /// Whether the pattern is this whole line, operators and all.
    pub fn is_line(&self, line: &str) -> bool {
        self.is_exact() && self.text == line.trim()
    }

    /// Whether the pattern could mean this whole line, as `curl * | sh` does.
    pub fn resembles_line(&self, line: &str) -> bool {
        self.is_line(line) || self.wild.is_some() && self.matches_text(line.trim())
    }

    /// Whether all of the pattern's words stand somewhere in a line.
    pub fn is_among(&self, line: &Scraps) -> bool {
        let arguments = self.words[1..].iter().map(String::as_str);
        Scraps::of(arguments.chain([program_name(&self.words[0])])).are_among(line)
    }

    /// Whether the pattern names the command, either by its own words or by spelling out its
    /// wrappers too: `sudo apt:*` names both commands of `sudo apt update`, `sudo:*` only the first.
    pub fn allows(&self, command: &Command) -> bool {
        self.names(command.words(), &command.text)
            || command.start > 0
                && self.words.len() > command.start
                && self.wild.is_none()
                && self.names(&command.written, "")
    }

    fn names(&self, words: &[Word], text: &str) -> bool {
        if self.wild.is_some() {
            return self.matches_text(text);
        }
        (words.len() == self.words.len() || self.open && words.len() > self.words.len())
            && (self.words.iter().zip(words)).all(|(ours, word)| word.known && *ours == word.text)
    }

    fn matches_text(&self, text: &str) -> bool {
        self.wild.as_ref().is_some_and(|wild| {
            let mut ends = text.match_indices(' ').map(|(end, _)| end);
            wildcard(wild, text) || self.open && ends.any(|end| wildcard(wild, &text[..end]))
        })
    }

    /// Whether the command could be what the pattern means: by any path to the program, with its
    /// options in any order or grouping, and with other options before a subcommand.
    pub fn resembles(&self, command: &Command) -> Likeness {
        if self.wild.is_some() {
            let found = self.matches_text(&command.text) || self.matches_text(&command.plain);
            return if found { Likeness::Yes } else { Likeness::No };
        }
        if !program_name(&self.words[0]).eq_ignore_ascii_case(&command.program) {
            return Likeness::No;
        }
        let given = &command.words()[1..];
        let (options, operands): (Vec<&str>, Vec<&str>) =
            (self.words[1..].iter().map(String::as_str)).partition(|word| word.starts_with('-'));
        let leading = self.leads(&operands, given);
        if options.iter().all(|option| has_option(given, option)) {
            leading
        } else if given.iter().any(Word::may_be_anything) {
            leading.min(Likeness::Perhaps)
        } else {
            Likeness::No
        }
    }

    /// Whether `operands` are the first of those `given`. A word after an option may be its value.
    fn leads(&self, mut operands: &[&str], given: &[Word]) -> Likeness {
        let mut after_option = false;
        let mut unsure = false;
        for word in given {
            let is_option = word.text.starts_with('-');
            match operands {
                [] if self.open => break,
                [next, rest @ ..] if *next == word.text => operands = rest,
                _ if is_option => {}
                _ if after_option => unsure |= !word.is_fixed(),
                _ if unsure || !word.is_fixed() => return Likeness::Perhaps,
                _ => return Likeness::No,
            }
            after_option = is_option;
        }
        match operands {
            [] => Likeness::Yes,
            _ if unsure => Likeness::Perhaps,
            _ => Likeness::No,
        }
    }
}

fn has_option(given: &[Word], option: &str) -> bool {
    fn letters(word: &str) -> Option<&str> {
        word.strip_prefix('-').filter(|rest| !rest.starts_with('-'))
    }
    let mut given = given.iter().map(|word| word.text.as_str());
    match letters(option) {
        Some(wanted) => (wanted.chars())
            .all(|letter| (given.clone().filter_map(letters)).any(|group| group.contains(letter))),
        None => given.any(|word| word == option || word.split('=').next() == Some(option)),
    }
}
