//! Secrets that their context gives away: a variable's name, a command's option, an HTTP header.

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::names::{Meaning, is_secret_path, is_secret_variable, meaning};
use super::{is_placeholder, is_random, pattern};

/// A name that may be a secret's, and what separates it from its value.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i) (?: pass | pw | secret | token | key | credential | auth | session | sig | salt )
                [\w-]* ["'\]]* (?: [\ \t]* (?: := | => | [:=] ) [\ \t]* | \ is\ | \ + )"#,
    )
});

/// Places where any value is a secret. The one group that matches is the value.
static POSITION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i: \bauthorization["']?:\ *["']?(?:basic|token|bearer|bot) ) \ + ([\w.~+/=-]{8,})
         | (?i: \bbearer ) \ + ([\w.~+/=-]*[0-9][\w.~+/=-]{10,})
         | (?i: \bcookie: ) \ * [\w.-]+= ([^\r\n"'`\ ]{6,} (?: \ [\w.-]+=[^\r\n"'`\ ]+ )*)
         | \b(?: mysql\w* | mariadb ) (?: \ [^\r\n|;&]*? )? \ -p ("[^"\r\n]+" | '[^'\r\n]+' | [^\s`]+)
         | \b(?: sshpass | (?:docker|podman|az)\ login | mongo\w* ) (?: \ [^\r\n|;&]*? )? \ -p \ * ([^\s`]+)
         | \bredis-cli (?: \ [^\r\n|;&]*? )? \ -a \ + ([^\s`]+)
         | \b(?: curl | wget | http ) (?: \ [^\r\n|;&]*? )? \ (?:-u|--user) [\ =]* ["']? [^\s:]+ : ([^\s"'`]+)
         | (?i: \bidentified\ by | \bwith\ (?:encrypted\ )?password ) \ + '([^'\r\n]+)'
         | \blogin\ +\S+\s+password\ + (\S+)
         | (?i: <password> ) ([^<\r\n]+) <
         | (?u: パスワード\ *[:：=は]\ *「? ) ([!-~]{4,})"#,
    )
});

/// Other ways to give a name a value: Markdown, a typed constant, PHP, Docker, Kubernetes, and a
/// command's `set`. The two groups that match are the name and the value.
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"( [\w-]{0,40} (?i: pass | secret | token | key ) [\w-]{0,40} )";
    let forms = [
        r"\*\* NAME :? \*\* :? \ + `? ([^\s`]+)",
        r"\| \ * NAME \ * \| \ * `? ([^\s`|]+) `? \ * \|",
        r#"\b(?: const | let | va[lr] | static ) \ + NAME \ *:\ * [&\w'\ ]{3,20} = \ * " ([^"\r\n]+)"#,
        r#"\bdefine\( \ * ["'] NAME ["'], \ * ["'] ([^"'\r\n]+)"#,
        r"\b(?: ENV | set ) \ + NAME \ + ([^\s`=]+)",
        r#"\bname: \ * NAME \r?\n \ * value: \ * ["']? ([^\s"']+)"#,
    ];
    pattern(&forms.join("|").replace("NAME", name))
});

/// A tool call in a chat file, and its result. The groups are the call's subject and the result.
static TOOL_RESULT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\ (?:Read|Bash)\(([^\n]*)\)\r?\n\ \ (?u:⎿)\ \ ([^\n]+(?:\n\ {5}[^\n]*)*)")
});

/// Words that follow a secret's name in code and prose, and are not its value.
const ORDINARY_VALUES: [&str; 26] = [
    "dev",
    "test",
    "foo",
    "bar",
    "true",
    "false",
    "null",
    "none",
    "undefined",
    "required",
    "optional",
    "empty",
    "missing",
    "invalid",
    "incorrect",
    "expired",
    "hidden",
    "boolean",
    "number",
    "bytes",
    "text",
    "flag",
    "option",
    "argument",
    "unknown",
    "changed",
];

pub(super) fn find(text: &[u8], found: &mut Vec<Range<usize>>) {
    found.extend(NAME.find_iter(text).filter_map(|name| {
        let assignment = Assignment::at(text, name.range())?;
        assignment.is_secret().then_some(assignment.value_range)
    }));
    let values = POSITION.captures_iter(text);
    let values = values.filter_map(|groups| groups.iter().skip(1).flatten().next());
    let values = values.filter(|value| !is_placeholder(value.as_bytes().trim_with(|c| c == '"')));
    found.extend(values.map(|value| value.range()));
    found.extend(LABELLED.captures_iter(text).filter_map(|groups| {
        let mut groups = groups.iter().skip(1).flatten();
        let (name, value) = (groups.next()?.as_bytes(), groups.next()?);
        let is_secret = is_secret_variable(&name.to_str_lossy()) && is_random(value.as_bytes(), 6);
        (is_secret && !is_placeholder(value.as_bytes())).then(|| value.range())
    }));
    found.extend(saved_secret_files(text));
}

/// Version 0.2.0 saved the start of every file that was read in the chat, secret files included.
fn saved_secret_files(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    TOOL_RESULT.captures_iter(text).filter_map(|call| {
        let (subject, result) = (call.get(1)?.as_bytes().to_str_lossy(), call.get(2)?);
        let is_ours = ["✗", super::NOT_SAVED].map(|it| result.as_bytes().starts_with_str(it));
        let names_secret = subject.split([' ', '"', '\'']).any(is_secret_path);
        (names_secret && !is_ours.contains(&true)).then(|| result.range())
    })
}

/// A name and the value that follows it.
struct Assignment<'a> {
    name: &'a [u8],
    separator: &'a [u8],
    value: &'a [u8],
    value_range: Range<usize>,
    quoted: bool,
    /// Whether the value goes on as code does, with a call, an index or a type's parameters.
    is_expression: bool,
}

impl<'a> Assignment<'a> {
    const LONGEST_NAME: usize = 80;
    const LONGEST_VALUE: usize = 4096;

    /// `found` runs from a word inside the name to the start of the value.
    fn at(text: &'a [u8], found: Range<usize>) -> Option<Self> {
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let before = text[..found.start].iter().rev().take(Self::LONGEST_NAME);
        let name_start = found.start - before.take_while(in_name).count();
        let name_end = found.start + text[found.clone()].iter().take_while(in_name).count();
        let rest = &text[found.end..text.len().min(found.end + Self::LONGEST_VALUE)];
        let quote = rest.first().filter(|first| b"\"'`".contains(first));
        let start = found.end + usize::from(quote.is_some());
        let rest = &rest[start - found.end..];
        let ends_value = |byte: &u8| match quote {
            Some(quote) => byte == quote || b"\r\n".contains(byte),
            None => !byte.is_ascii_graphic() || b"\"'`,;&()<>[]{}".contains(byte),
        };
        let length = rest.iter().position(ends_value).unwrap_or(rest.len());
        let value = match quote {
            Some(_) => &rest[..length],
            None => rest[..length].trim_end_with(|last| last == '.'),
        };
        Some(Self {
            name: &text[name_start..name_end],
            separator: text[name_end..found.end].trim_start_with(|c| "\"']".contains(c)),
            value_range: start..start + value.len(),
            quoted: quote.is_some_and(|quote| *quote != b'`' && rest.get(length) == Some(quote)),
            is_expression: quote.is_none()
                && rest.get(length).is_some_and(|it| b"(<[".contains(it)),
            value: Some(value).filter(|value| value.len() >= 3)?,
        })
    }

    fn is_secret(&self) -> bool {
        let Some(meaning) = meaning(&self.name.to_str_lossy()) else {
            return false;
        };
        let is_option = self.name.starts_with(b"--") && !self.name.starts_with(b"---");
        let is_prose = self.separator.trim_ascii().is_empty() && !is_option;
        if is_prose || self.is_expression || self.is_ordinary() {
            return false;
        }
        let is_variable = self.separator == b"=" && !self.name.iter().any(u8::is_ascii_lowercase);
        let is_literal = is_option || is_variable;
        match meaning {
            _ if self.separator == b" is " => {
                meaning <= Meaning::Token && is_random(self.value, 6) && !self.is_attribute()
            }
            _ if is_literal && meaning <= Meaning::Token => true,
            _ if !self.quoted && self.is_attribute() => false,
            Meaning::Password if self.quoted || is_random(self.value, 4) => true,
            // `password = entered` is code, and `password: entered` is configuration.
            Meaning::Password => !self.separator.starts_with(b" ") && !self.is_name_of_secret(),
            Meaning::Secret => self.quoted || is_random(self.value, 6),
            Meaning::Token => is_random(self.value, 6),
            Meaning::Vague => is_random(self.value, 16),
        }
    }

    fn is_ordinary(&self) -> bool {
        let value = self.value;
        let is_path = ["/", "./", "~/"].iter().any(|it| value.starts_with_str(it));
        let is_word = |word: &&str| value.eq_ignore_ascii_case(word.as_bytes());
        let is_variable = value.contains(&b'_')
            && (value.iter()).all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
        let is_message =
            value.contains(&b' ') && value.to_ascii_lowercase().contains_str("password");
        is_placeholder(value)
            || is_message
            || is_variable
            || is_path && !is_random(value, 32)
            || !self.quoted && b"-=:".contains(&value[0])
            || ORDINARY_VALUES.iter().any(is_word)
    }

    /// As `config.secret` or `Secret::new`.
    fn is_attribute(&self) -> bool {
        let is_identifier = |part: &[u8]| {
            part.len() < 30 && part.iter().filter(|byte| byte.is_ascii_digit()).count() < 3
        };
        let in_path = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.:".contains(byte);
        let mut parts = self.value.split(|byte| b".:".contains(byte));
        self.value.find_byteset(".:").is_some()
            && self.value.iter().all(in_path)
            && parts.all(is_identifier)
    }

    /// Whether the value is another variable or a type, as in `password: new_password` or `: String`.
    fn is_name_of_secret(&self) -> bool {
        let lower = self.value.to_ascii_lowercase();
        let words = ["pass", "pwd", "secret", "str"];
        lower.len() < 4 || words.iter().any(|word| lower.contains_str(word))
    }
}
