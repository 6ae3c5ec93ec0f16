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

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Range, Tree};

pub use language::{Language, share_symbols};
pub use outline::{Outline, Symbol, name_parts};

/// In bytes. Larger files are usually generated.
pub const LARGEST: usize = 2 << 20;
/// Recovering from errors can take a parser very long.
const TIMEOUT: Duration = Duration::from_secs(10);

fn parse(path: &Path, text: &[u8]) -> Option<(&'static Language, Tree)> {
    let language = Language::of(path).filter(|_| text.len() <= LARGEST)?;
    Some((language, parse_within(language, text, &[])?))
}

/// With no `ranges`, all of `text` is parsed.
fn parse_within(language: &Language, text: &[u8], ranges: &[Range]) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&(language.grammar)()).ok()?;
    parser.set_included_ranges(ranges).ok()?;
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
    parser.parse_with_options(&mut rest, None, Some(options))
}

/// The line, from 1, and a description of each syntax error. `None` if the file cannot be parsed.
/// A description quotes nothing of the text.
pub fn errors(path: &Path, text: &[u8]) -> Option<Vec<(usize, String)>> {
    // These take comments and trailing commas.
    let is_lax = |it: &str| {
        [
            "tsconfig",
            "jsconfig",
            ".vscode/",
            "devcontainer",
            "rc.json",
        ]
        .iter()
        .any(|name| it.contains(name))
    };
    if path
        .to_str()
        .is_some_and(|it| it.ends_with(".json") && is_lax(it))
    {
        return None;
    }
    let (language, tree) = parse(path, text)?;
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
    if errors.is_empty() && language.is_python() {
        errors.extend(
            misindented(tree.root_node(), text)
                .into_iter()
                .map(|it| (it, "syntax error: wrong indentation".into())),
        );
    }
    errors.sort();
    Some(errors)
}

/// The grammar of Python accepts an empty block, and statements of one block that do not line up.
fn misindented(root: Node, text: &[u8]) -> Vec<usize> {
    let (mut lines, mut nodes) = (Vec::new(), vec![root]);
    while let Some(node) = nodes.pop() {
        let children: Vec<_> = node
            .named_children(&mut node.walk())
            .filter(|it| !it.is_extra())
            .collect();
        if matches!(node.kind(), "block" | "module") {
            let indent =
                |it: &Node| &text[it.start_byte() - it.start_position().column..it.start_byte()];
            let mut starts = children
                .iter()
                .filter(|it| indent(it).trim_ascii().is_empty())
                .peekable();
            let usual = starts
                .peek()
                .filter(|_| node != root)
                .map_or(0, |it| it.start_position().column);
            let odd = starts.find(|it| it.start_position().column != usual);
            let wrong = odd.or((children.is_empty() && node != root).then_some(&node));
            lines.extend(wrong.map(|it| it.start_position().row + 1));
        }
        nodes.extend(children);
    }
    lines
}
