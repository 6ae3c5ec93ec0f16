//! Output of any length, in bounded memory.

use std::collections::VecDeque;

/// Ends the line that stands for what was cut.
pub const TRUNCATED: &str = "bytes truncated …]";

/// The start and the end of what was written since it was last taken.
pub struct Capture {
    /// The size of each end.
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: usize,
}

impl Capture {
    pub fn new(limit: usize) -> Self {
        Self {
            half: limit / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
        }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len();
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail
            .extend(&rest[rest.len().saturating_sub(self.half)..]);
        self.tail.drain(..self.tail.len().saturating_sub(self.half));
    }

    /// Empties it, but for the start of a character whose end is still to come.
    pub fn take(&mut self) -> String {
        let Self {
            mut head,
            tail,
            total,
            ..
        } = std::mem::replace(self, Self::new(self.half * 2));
        if total > head.len() + tail.len() {
            let mut tail = Vec::from(tail);
            head.truncate(whole(&head));
            head.truncate(head.len() - partial_line(head.iter().rev()));
            tail.drain(..partial_line(tail.iter()));
            tail.drain(..tail.iter().take_while(|byte| *byte & 0xC0 == 0x80).count());
            let cut = total - head.len() - tail.len();
            head.extend(format!("\n[… {cut} {TRUNCATED}\n").bytes().chain(tail));
        } else {
            head.extend(tail);
        }
        let (text, begun) = head.split_at(whole(&head));
        self.push(begun);
        // Many programs colour their output whatever the environment says.
        anstream::adapter::strip_str(&String::from_utf8_lossy(text)).to_string()
    }
}

/// How many bytes next to a cut belong to a line that was cut in two. They are dropped, because half
/// of a secret cannot be recognised and masked. A very long line is kept.
fn partial_line<'a>(from_cut: impl Iterator<Item = &'a u8>) -> usize {
    const LONGEST: usize = 2000;
    (from_cut.take(LONGEST).position(|byte| *byte == b'\n')).unwrap_or(0)
}

/// The length of `bytes` without an unfinished character at the end.
fn whole(bytes: &[u8]) -> usize {
    let last = bytes
        .utf8_chunks()
        .last()
        .map_or(&[][..], |chunk| chunk.invalid());
    let unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    bytes.len() - if unfinished { last.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_both_ends_and_whole_characters_however_the_bytes_arrive() {
        let mut rng = fastrand::Rng::with_seed(1);
        for offset in 0..4 {
            let text = format!("<{}{}>", "x".repeat(offset), "😀".repeat(5000));
            let (mut capped, mut streamed) = (Capture::new(100), Capture::new(1000));
            let mut joined = String::new();
            for chunk in text.as_bytes().chunks(rng.usize(1..200)) {
                capped.push(chunk);
                streamed.push(chunk);
                joined += &streamed.take();
            }
            assert_eq!(joined, text);
            let capped = capped.take();
            assert!(
                capped.starts_with('<') && capped.ends_with("😀>"),
                "{capped}"
            );
            assert!(capped.contains("bytes truncated") && !capped.contains('\u{fffd}'));
            assert!(capped.len() < 150);
        }
    }
}
