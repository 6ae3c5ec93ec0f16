//! All that the commands print goes through here. It may come from a model, a chat or a cloned
//! project, and a terminal would act on the control codes in it.

use std::io::{self, Write};

/// These make a terminal show the text after them in another order.
const REORDERING: std::ops::RangeInclusive<char> = '\u{202a}'..='\u{202e}';

/// Prints to stdout at once. A reader that has gone, as `head` does, is not an error.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout();
    let written = stdout.write_all(printable(text).as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints a line to stderr.
pub fn note(text: &str) {
    writeln!(io::stderr(), "{}", printable(text)).ok();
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
