//! The lines that give a chat its structure: headers and code fences.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};

use crate::message::Role;

pub const DRAFT_HEADER: &str = "## User <!-- unsent -->";

pub fn user_header(time: Time) -> String {
    format!("## User <!-- {time} -->")
}

/// When a message was sent, to the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time {
    clock: DateTime,
    /// The original wrote none, and meant local time.
    offset: Option<Offset>,
}

impl Time {
    pub fn parse(text: &str) -> Option<Self> {
        let parsed = jiff::fmt::strtime::parse("%F %T %:z", text)
            .or_else(|_| jiff::fmt::strtime::parse("%F %T", text))
            .ok()?;
        Some(Self {
            clock: parsed.to_datetime().ok()?,
            offset: parsed.offset(),
        })
    }

    pub fn timestamp(self, local: &TimeZone) -> Option<Timestamp> {
        match self.offset {
            Some(offset) => offset.to_timestamp(self.clock).ok(),
            None => local.to_timestamp(self.clock).ok(),
        }
    }
}

impl From<&ZonedDateTime> for Time {
    fn from(now: &ZonedDateTime) -> Self {
        let clock = now.datetime();
        Self {
            clock: clock.with().subsec_nanosecond(0).build().unwrap_or(clock),
            offset: Some(now.offset()),
        }
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.clock.strftime("%F %T"))?;
        let Some(offset) = self.offset else {
            return Ok(());
        };
        let sign = if offset.is_negative() { '-' } else { '+' };
        let minutes = offset.seconds().abs() / 60;
        write!(f, " {sign}{:02}:{:02}", minutes / 60, minutes % 60)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    None,
    Unsent,
    Sent(Time),
}

impl Stamp {
    pub fn time(self) -> Option<Time> {
        match self {
            Self::Sent(time) => Some(time),
            Self::None | Self::Unsent => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub role: Role,
    pub stamp: Stamp,
}

impl Header {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let title = std::str::from_utf8(line.strip_prefix(b"## ")?).ok()?.trim();
        let (first, rest) = title.split_once(' ').unwrap_or((title, ""));
        let Some(role) = role_named(first) else {
            let (time, last) = title.rsplit_once(' ')?;
            return Some(Self {
                role: role_named(last)?,
                stamp: Stamp::Sent(Time::parse(time)?),
            });
        };
        let comment = rest.trim().strip_prefix("<!--");
        let stamp = match comment.and_then(|it| it.strip_suffix("-->")).map(str::trim) {
            Some(word) if word.eq_ignore_ascii_case("unsent") => Stamp::Unsent,
            Some(time) => Stamp::Sent(Time::parse(time)?),
            None if rest.is_empty() => Stamp::None,
            None if role == Role::Assistant && is_name_tag(rest) => Stamp::None,
            None => return None,
        };
        Some(Self { role, stamp })
    }
}

fn role_named(word: &str) -> Option<Role> {
    let roles = [("user", Role::User), ("assistant", Role::Assistant)];
    let found = roles
        .iter()
        .find(|(name, _)| word.eq_ignore_ascii_case(name));
    found.map(|&(_, role)| role)
}

/// For two days the original wrote `## Assistant <Alpha>`.
fn is_name_tag(text: &str) -> bool {
    let name = text.strip_prefix('<').and_then(|it| it.strip_suffix('>'));
    name.is_some_and(|name| name.chars().all(char::is_alphanumeric))
}

/// Follows code fences, line by line, by CommonMark's rules for the top level.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fence(Option<(u8, usize)>);

impl Fence {
    pub fn is_open(self) -> bool {
        self.0.is_some()
    }

    /// The line that would close the open fence.
    pub fn closer(self) -> Option<String> {
        self.0
            .map(|(mark, length)| char::from(mark).to_string().repeat(length))
    }

    pub fn feed(&mut self, line: &[u8]) {
        let indent = line
            .iter()
            .take(4)
            .take_while(|&&byte| byte == b' ')
            .count();
        let Some(&mark @ (b'`' | b'~')) = line.get(indent).filter(|_| indent < 4) else {
            return;
        };
        let length = line[indent..]
            .iter()
            .take_while(|&&byte| byte == mark)
            .count();
        let info = line[indent + length..].trim_ascii();
        match self.0 {
            None if length >= 3 && !(mark == b'`' && info.contains(&b'`')) => {
                self.0 = Some((mark, length));
            }
            Some(open) if open.0 == mark && length >= open.1 && info.is_empty() => self.0 = None,
            _ => {}
        }
    }
}
