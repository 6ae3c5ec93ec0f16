//! What a parser can tell about a source file: its definitions, and where its syntax is broken.
//!
//! The parsers are built in, so this needs no editor and no language server. All of it blocks.

mod language;
mod outline;
mod symbols;
#[cfg(test)]
mod tests;

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use tree_sitter::{ParseOptions, ParseState, Parser, Tree};

pub use language::{Language, share_symbols};
pub use outline::{Outline, Symbol, name_parts};

/// In bytes. Larger files are usually generated.
pub const LARGEST: usize = 2 << 20;
/// Recovering from errors can take a parser very long.
const TIMEOUT: Duration = Duration::from_secs(2);

fn parse(path: &Path, text: &[u8]) -> Option<(&'static Language, Tree)> {
    let language = Language::of(path).filter(|_| text.len() <= LARGEST)?;
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    let began = Instant::now();
    let mut in_time = |_: &ParseState| {
        if began.elapsed() < TIMEOUT {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let options = ParseOptions::new().progress_callback(&mut in_time);
    let mut rest = |at: usize, _| text.get(at..).unwrap_or_default();
    Some((
        language,
        parser.parse_with_options(&mut rest, None, Some(options))?,
    ))
}

/// The line, from 1, and a description of each syntax error. `None` if the file cannot be parsed.
/// A description quotes nothing of the text.
pub fn errors(path: &Path, text: &[u8]) -> Option<Vec<(usize, String)>> {
    let (_, tree) = parse(path, text)?;
    let (mut errors, mut nodes) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = nodes.pop() {
        let line = node.start_position().row + 1;
        if node.is_missing() {
            errors.push((line, format!("syntax error: `{}` is missing", node.kind())));
        } else if node.is_error() {
            errors.push((line, "syntax error, on this line or after it".into()));
        } else if node.has_error() {
            let known = nodes.len();
            nodes.extend(node.children(&mut node.walk()).filter(|it| it.has_error()));
            // A missing token that the grammar hides, such as a line's end, has no node.
            errors.extend(
                (nodes.len() == known)
                    .then(|| (line, "syntax error, on this line or after it".into())),
            );
        }
    }
    errors.sort();
    Some(errors)
}
