//! Notes that outlast a turn: one Markdown file for each project, which the user may edit.
//!
//! A line holds for good, unless it ends in `<!-- until DATE -->` or `<!-- chat ID -->`.

use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use vibing_core::digest::Digest;
use vibing_tools::output::cap;

use crate::places::{self, Places};
use crate::{Error, Result};

/// Of a longer file, the model is told both ends.
const MAX_RECALLED_BYTES: usize = 16 * 1024;

pub enum Span {
    Chat,
    Days(u16),
    Always,
}

pub struct Notes {
    pub path: PathBuf,
    conversation: String,
    today: Date,
}

fn file_of(places: &Places, project: &Path) -> PathBuf {
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let digest = Digest::of(project.as_os_str().as_encoded_bytes());
    (places.data).join(format!("memory/{name}-{}.md", &digest.as_str()[..8]))
}

/// Version 0.2.0 kept notes for each folder that Neovim was started in. This adds those of `folder`
/// to its project's.
pub fn migrate(places: &Places, folder: &Path, project: &Path) -> std::io::Result<()> {
    let old = file_of(places, folder);
    if !old.exists() {
        return Ok(());
    }
    let notes = [b"\n", &std::fs::read(&old)?[..]].concat();
    places::open_log(&file_of(places, project))?.write_all(&notes)?;
    std::fs::remove_file(old)
}

impl Notes {
    pub fn of(places: &Places, project: &Path, conversation: &str, today: Date) -> Self {
        Self {
            path: file_of(places, project),
            conversation: conversation.into(),
            today,
        }
    }

    /// The notes that hold in this chat today.
    pub fn recall(&self) -> String {
        let text = places::read_text(&self.path).unwrap_or_default();
        let lines: Vec<_> = text.lines().filter_map(|line| self.holding(line)).collect();
        match lines.join("\n").trim() {
            "" => String::new(),
            notes => format!("Your notes:\n{}", cap(notes.into(), MAX_RECALLED_BYTES)),
        }
    }

    /// The line without its comment, if it holds.
    fn holding<'a>(&self, line: &'a str) -> Option<&'a str> {
        let comment = line
            .trim_end()
            .strip_suffix("-->")
            .and_then(|it| it.rsplit_once("<!--"));
        let Some((note, (kind, value))) =
            comment.and_then(|(note, it)| Some((note, it.trim().split_once(' ')?)))
        else {
            return Some(line);
        };
        let holds = match kind {
            "until" => value.parse().map_or(true, |last: Date| self.today <= last),
            "chat" => value == self.conversation,
            _ => true,
        };
        holds.then_some(note.trim_end())
    }

    pub fn save(&self, note: &str, span: Span) -> Result<()> {
        let comment = match span {
            Span::Chat => format!(" <!-- chat {} -->", self.conversation),
            Span::Days(days) => format!(
                " <!-- until {} -->",
                self.today.saturating_add(jiff::Span::new().days(days))
            ),
            Span::Always => String::new(),
        };
        let note = note.split_whitespace().collect::<Vec<_>>().join(" ");
        let append = || {
            let mut file = places::open_log(&self.path)?;
            let gap = match std::fs::read(&self.path)?.last() {
                None | Some(b'\n') => "",
                Some(_) => "\n",
            };
            file.write_all(format!("{gap}- {note}{comment}\n").as_bytes())
        };
        append().map_err(Error::file("write", &self.path))
    }

    /// Removes the one note that holds `words`.
    pub fn forget(&self, words: &str) -> Result<()> {
        let bytes = std::fs::read(&self.path).unwrap_or_default();
        let matches = |line: &&[u8]| {
            self.holding(&String::from_utf8_lossy(line))
                .is_some_and(|it| it.contains(words))
        };
        let (found, kept): (Vec<_>, Vec<_>) =
            bytes.split_inclusive(|&it| it == b'\n').partition(matches);
        if found.len() != 1 {
            return Err(Error::refused(format!(
                "{} notes hold those words; exactly one must.",
                found.len()
            )));
        }
        places::replace_file(&self.path, &kept.concat()).map_err(Error::file("write", &self.path))
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn the_notes_of_a_subfolder_move_to_its_project() {
        let data = tempfile::tempdir().unwrap();
        let places = Places {
            data: data.path().into(),
            ..Places::of_process()
        };
        let notes = |folder: &str| Notes::of(&places, folder.as_ref(), "", date(2027, 1, 1));
        notes("/top").save("Upper.", Span::Always).unwrap();
        notes("/top/pkg").save("Lower.", Span::Always).unwrap();
        for _ in 0..2 {
            migrate(&places, "/top/pkg".as_ref(), "/top".as_ref()).unwrap();
        }
        assert_eq!(notes("/top").recall(), "Your notes:\n- Upper.\n\n- Lower.");
    }

    /// What a release has stored must open in every later one, so this is never regenerated.
    #[test]
    fn notes_of_version_1_are_found_and_hold_as_they_did() {
        let stored = include_bytes!("../../../../tests/fixtures/memory/v1/shelf-0ffeacf0.md");
        let data = tempfile::tempdir().unwrap();
        places::replace_file(&data.path().join("memory/shelf-0ffeacf0.md"), stored).unwrap();
        let places = Places {
            data: data.path().into(),
            ..Places::of_process()
        };
        let recall = |session: &str, today| {
            Notes::of(
                &places,
                "/tmp/shelf".as_ref(),
                Digest::of(session).as_str(),
                today,
            )
            .recall()
        };
        assert_eq!(
            recall("0b6f1c0e-5a0d-4f0e-9d55-2f3f6f3c8a11", date(2027, 1, 9)),
            "Your notes:\n- Tests run with `just test`.\n- The old importer is off limits.\n- The staging server is down."
        );
        assert_eq!(
            recall("another chat", date(2027, 1, 10)),
            "Your notes:\n- Tests run with `just test`."
        );
    }
}
