//! Secrets whose text is known, because it is in a secret file or an environment variable. They are
//! found wherever they are printed, whatever they look like.

use std::ops::Range;

use bstr::ByteSlice;

use super::names::is_secret_variable;
use super::{is_placeholder, is_random};

/// Each one costs a pass over the text.
const MOST_KNOWN: usize = 1000;
/// A shorter value would also match ordinary text, so it is only found after its name.
const SHORTEST_VALUE: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct KnownSecrets(Vec<Known>);

#[derive(Clone, Debug)]
struct Known {
    text: Vec<u8>,
    /// The part of `text` that is secret. The rest is its name.
    secret: Range<usize>,
}

impl KnownSecrets {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Learns the value of a variable, if its name or its look says that it is a secret.
    pub fn add_variable(&mut self, name: &str, value: &[u8]) {
        // A development password is often a word that the project uses everywhere: `postgres`.
        let is_word = value.len() < 12 && value.iter().all(u8::is_ascii_lowercase);
        if is_secret_variable(name) && value.len() >= SHORTEST_VALUE && !is_word {
            self.add(value, 0..value.len());
        }
    }

    /// Learns the lines of a secret file. A setting such as `HOST=localhost` is found only as a
    /// whole, so that `localhost` is not masked everywhere.
    pub fn add_file(&mut self, content: &[u8]) {
        for line in content.lines().map(<[u8]>::trim_ascii) {
            if line.starts_with(b"#") || line.starts_with(b"-----") {
                continue;
            }
            let line = line.strip_prefix(b"export ").unwrap_or(line);
            let separator = line.trim_end_with(|it| it == '=').find_byteset("=:");
            let Some(separator) = separator else {
                if line.len() >= SHORTEST_VALUE && !line.starts_with(b"[") {
                    self.add(line, 0..line.len());
                }
                continue;
            };
            let is_padding = |it: char| it.is_whitespace() || "\"',".contains(it);
            let name = line[..separator].trim_with(is_padding);
            let rest = line[separator + 1..].trim_start_with(is_padding);
            let value = without_comment(rest).trim_end_with(is_padding);
            let start = line.len() - rest.len();
            let is_setting = value.len() < 3 || matches!(value, b"true" | b"false");
            if is_setting || is_placeholder(value) {
                continue;
            }
            self.add(&line[..start + value.len()], start..start + value.len());
            if is_generated(value) {
                self.add(value, 0..value.len());
            } else {
                self.add_variable(&name.to_str_lossy(), value);
            }
        }
    }

    fn add(&mut self, text: &[u8], secret: Range<usize>) {
        if self.0.len() < MOST_KNOWN {
            let text = text.into();
            self.0.push(Known { text, secret });
        }
    }

    pub(super) fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        for known in &self.0 {
            let starts = text.find_iter(&known.text);
            found.extend(starts.map(|at| at + known.secret.start..at + known.secret.end));
        }
    }
}

fn without_comment(value: &[u8]) -> &[u8] {
    let starts = [" #", "\t#"].into_iter().filter_map(|it| value.find(it));
    &value[..starts.min().unwrap_or(value.len())]
}

/// Whether a value looks like a key, and not like a name with a version in it: `postgres:16-alpine`.
fn is_generated(value: &[u8]) -> bool {
    let mut runs = value.split(|byte| !byte.is_ascii_alphanumeric());
    value.len() >= 16 && value.find_byteset("/. ").is_none() && runs.any(|run| is_random(run, 10))
}
