//! An error or a warning, and telling new ones from old.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use vibing_core::merge::Hunk;
use vibing_core::secrets::Scanner;

use crate::output::cap;
use crate::registry::Context;

/// In bytes.
const LONGEST_MESSAGE: usize = 600;
const SEVERITIES: [&str; 4] = ["error", "warning", "info", "hint"];
pub const ERROR: usize = 1;
pub const WARNING: usize = 2;

/// In the order of a listing.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub severity: usize,
    /// Canonical.
    pub path: PathBuf,
    pub line: usize,
    pub message: String,
    /// Set if it says that the server passes over the code from `line` to this one, as rust-analyzer
    /// does for a file that is in no module.
    #[serde(skip)]
    pub skips_through: Option<usize>,
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.severity == ERROR
    }

    pub fn describe(&self, context: &Context) -> String {
        let severity = SEVERITIES[self.severity.clamp(1, SEVERITIES.len()) - 1];
        let message = Scanner::certain().mask_for_model(self.message.trim());
        let message = cap(message.replace('\n', "\n  "), LONGEST_MESSAGE);
        format!(
            "{}:{}: {severity}: {message}",
            context.workspace.name(&self.path),
            self.line
        )
    }

    /// What stays the same when lines move.
    fn key(&self) -> (PathBuf, usize, String) {
        (self.path.clone(), self.severity, self.message.clone())
    }
}

/// Drops those of `known` in a file that are not among `now` where the file's change has left their line.
/// So an error that is fixed in one place does not cover the same error in another.
pub fn drop_fixed(known: &mut Vec<Diagnostic>, now: &[Diagnostic], path: &Path, hunks: &[Hunk]) {
    known.retain(|old| {
        let row = old.line.saturating_sub(1);
        let rows = match hunks.iter().rfind(|it| it.old.start <= row) {
            Some(hunk) if hunk.old.contains(&row) => hunk.new.start..=hunk.new.end,
            Some(hunk) => row - hunk.old.end + hunk.new.end..=row - hunk.old.end + hunk.new.end,
            None => row..=row,
        };
        old.path != path
            || now
                .iter()
                .any(|it| it.key() == old.key() && rows.contains(&it.line.saturating_sub(1)))
    });
}

/// Splits `now` into those that `known` does not have, and those that it has.
pub fn split(mut now: Vec<Diagnostic>, known: &[Diagnostic]) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    let mut lines: HashMap<_, Vec<usize>> = HashMap::new();
    for it in known {
        lines.entry(it.key()).or_default().push(it.line);
    }
    let mut old = Vec::new();
    // Of several with the same words, those that have not moved are surely the old ones.
    for unmoved in [true, false] {
        old.extend(now.extract_if(.., |it| {
            let lines = lines.entry(it.key()).or_default();
            let at = lines.iter().position(|line| !unmoved || *line == it.line);
            at.map(|at| lines.swap_remove(at)).is_some()
        }));
    }
    (now, old)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagnostic_that_has_only_moved_is_not_new() {
        let all = |entries: &[(usize, &str)]| -> Vec<_> {
            let one = |&(line, message): &(usize, &str)| Diagnostic {
                severity: ERROR,
                line,
                path: "a".into(),
                message: message.into(),
                skips_through: None,
            };
            entries.iter().map(one).collect()
        };
        let now = all(&[(2, "same"), (5, "same"), (12, "moved")]);
        let (new, old) = split(now.clone(), &all(&[(5, "same"), (9, "moved")]));
        assert_eq!((&new[..], &old[..]), now.split_at(1));
    }
}
