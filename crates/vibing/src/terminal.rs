//! All that the commands print goes through here. It may come from a model, a chat or a cloned
//! project, and a terminal would act on the control codes in it.

use std::io::{self, IsTerminal, Write};

/// These make a terminal show the text after them in another order.
const REORDERING: std::ops::RangeInclusive<char> = '\u{202a}'..='\u{202e}';

/// The numbers are ANSI codes.
#[derive(Clone, Copy)]
pub enum Style {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Cyan = 36,
}

/// Prints to stdout at once.
pub fn print(text: &str) -> io::Result<()> {
    write_stdout(&printable(text))
}

/// Prints a unified diff: in colour to a terminal, and unchanged to a pipe, so that it applies.
pub fn print_diff(diff: &str) -> io::Result<()> {
    if !io::stdout().is_terminal() {
        return write_stdout(diff);
    }
    let lines = diff.lines().map(|line| {
        let styles = [
            ("+++ ", Style::Bold),
            ("--- ", Style::Bold),
            ("diff ", Style::Bold),
            ("+", Style::Green),
            ("-", Style::Red),
            ("@@", Style::Cyan),
        ];
        let style = styles.iter().find(|(start, _)| line.starts_with(start));
        styled(style.map(|it| it.1), line) + "\n"
    });
    write_stdout(&lines.collect::<String>())
}

/// Prints a line to stderr.
pub fn note(text: &str) {
    writeln!(io::stderr(), "{}", printable(text)).ok();
}

pub fn styled_note(style: Style, text: &str) {
    let style = io::stderr().is_terminal().then_some(style);
    writeln!(io::stderr(), "{}", styled(style, text)).ok();
}

fn styled(style: Option<Style>, text: &str) -> String {
    match style.filter(|_| std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty())) {
        Some(style) => format!("\x1b[{}m{}\x1b[0m", style as u8, printable(text)),
        None => printable(text),
    }
}

/// A reader that has gone, as `head` does, is not an error.
fn write_stdout(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Spells out control characters as JSON does, so JSON stays valid.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\r' => {}
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() || REORDERING.contains(&character) => {
                shown += &format!("\\u{:04x}", u32::from(character))
            }
            _ => shown.push(character),
        }
    }
    shown
}
