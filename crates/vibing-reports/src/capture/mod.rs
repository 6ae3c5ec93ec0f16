//! Taking in Claude Code's sessions. Each becomes a chat file, so that whatever reads, searches or
//! opens chats does the same for it.

pub mod hooks;
mod transcript;

use std::path::Path;

use bstr::ByteSlice;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use vibing_core::chat::frontmatter::{self, Value};
use vibing_core::chat::{self, Document, Time, usage_line};
use vibing_core::message::Role;
use vibing_core::usage::Usage;

pub use transcript::Session;

/// Under a message, since a session can move from branch to branch.
pub(crate) const BRANCH_NOTE: &str = "◇ on branch ";

/// Claude Code cuts the name of a project's folder here, and adds a hash.
const LONGEST_FOLDER_NAME: usize = 200;

/// Whether `name`, in Claude Code's `projects/`, holds the sessions that were run in `project`.
pub fn is_folder_of(name: &str, project: &Path) -> bool {
    let path = project.to_string_lossy();
    let slug = path.encode_utf16().map(|unit| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii_alphanumeric)
            .unwrap_or(b'-')
    });
    slug.take(LONGEST_FOLDER_NAME)
        .eq(name.bytes().take(LONGEST_FOLDER_NAME))
}

/// A message and all that follows it, up to the next.
struct Passage {
    /// `None` for a draft.
    stamp: Option<Time>,
    at: Option<Timestamp>,
    text: Vec<u8>,
}

impl Session {
    /// The session as a chat. Whatever `earlier`, the last copy, has beyond the transcript stays:
    /// a transcript can be cut short, and the user can go on in the copy.
    pub fn chat(&self, earlier: &[u8], zone: &TimeZone) -> Vec<u8> {
        let (head, mut kept) = passages(earlier, zone);
        let mut all = Vec::new();
        let mut total = Usage::default();
        for exchange in &self.exchanges {
            total += exchange.usage();
            let time = Time::from(&exchange.time.to_zoned_datetime(zone.clone()));
            let at = time.timestamp(zone);
            let old = kept.iter().position(|it| it.at == at);
            let old = old.map(|index| kept.remove(index));
            // Reports cite a turn by its stamp, so that stays as it is in another time zone.
            let time = old.as_ref().and_then(|it| it.stamp).unwrap_or(time);
            let new = Passage {
                stamp: Some(time),
                at,
                text: exchange.text(time, &total).into(),
            };
            all.push(
                old.filter(|old| old.text.len() > new.text.len())
                    .unwrap_or(new),
            );
        }
        all.append(&mut kept);
        all.sort_by_key(|it| (it.at.is_none(), it.at));
        let mut text = if head.is_empty() {
            self.head().into()
        } else {
            head.to_vec()
        };
        for passage in all {
            text.extend(b"\n\n");
            text.extend(passage.text);
        }
        text.push(b'\n');
        text
    }

    fn head(&self) -> String {
        let frontmatter = frontmatter::of_chat(&[
            ("source", Value::Text("claude-code")),
            ("claude_session", Value::Text(&self.id)),
            ("project", Value::optional(self.project.as_deref())),
            ("capture_version", Value::Number(1)),
        ]);
        format!("{frontmatter}\n{}", chat::TITLE)
    }
}

impl transcript::Exchange {
    fn text(&self, time: Time, total: &Usage) -> String {
        let branch = self
            .branch
            .iter()
            .map(|it| format!("{BRANCH_NOTE}{it}\n\n"));
        let message = branch.collect::<String>() + &chat::escaped(&self.prompt);
        let usage = chat::note(&usage_line::format(&self.usage(), total, None));
        let (asked, answered) = (chat::user_header(time), chat::reply_header(&message, time));
        let mut parts = vec![&*asked, &message, &answered, self.reply.text().trim_end()];
        parts.extend((self.usage().tokens() > 0).then_some(&*usage));
        parts.retain(|it| !it.is_empty());
        parts.join("\n\n")
    }
}

/// What stands before a chat's first message, and the passages from there on.
fn passages<'a>(text: &'a [u8], zone: &TimeZone) -> (&'a [u8], Vec<Passage>) {
    let lines: Vec<_> = text.lines_with_terminator().collect();
    let document = Document::parse(text);
    let messages = document.sections.iter().filter(|it| it.role == Role::User);
    let mut end = lines.len();
    let mut passages = Vec::new();
    for message in messages.rev() {
        let stamp = message.stamp.time();
        passages.push(Passage {
            stamp,
            at: stamp.and_then(|time| time.timestamp(zone)),
            text: lines[message.row..end].concat().trim_ascii_end().into(),
        });
        end = message.row;
    }
    passages.reverse();
    (
        text[..chat::offset_of_row(text, end)].trim_ascii_end(),
        passages,
    )
}

#[cfg(test)]
mod tests;
