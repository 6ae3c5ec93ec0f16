//! Secrets that their own form gives away: private keys, and the tokens of well-known services.

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::{Confidence, is_placeholder, is_random, pattern};

/// Every alternative starts with a literal, which keeps the search as fast as a plain text search.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:
            sk-(?: (?:ant|proj|or|svcacct|admin)-[\w-]{20,} | [A-Za-z0-9]{32,} )
          | [sr]k_live_[A-Za-z0-9]{16,} | whsec_[A-Za-z0-9]{24,}
          | gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{22,} | glpat-[\w-]{20,}
          | (?:xox[abeprs]|xapp)-[0-9][A-Za-z0-9-]{10,}
          | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{35} | GOCSPX-[\w-]{24,} | ya29\.[\w-]{40,}
          | (?:npm|hf|ntn|gsk|shpat|dop_v1)_[A-Za-z0-9]{30,} | xai-[A-Za-z0-9]{40,}
          | (?:pypi-AgE|ATATT|hvs\.)[\w=-]{40,} | dckr_pat_[\w-]{24,}
          | SG\.[\w-]{22}\.[\w-]{43} | AGE-SECRET-KEY-1[A-Z0-9]{50,}
          | hooks\.slack\.com/[a-z]+/[\w/-]{20,}
          | discord(?:app)?\.com/api/(?:v[0-9]+/)?webhooks/[0-9]+/[\w-]{20,}
        )",
    )
});

/// Forms that tests and documentation also use, and tokens that a shortened line has cut off.
static LIKELY_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:
            sk-[\w-]*[0-9][\w-]{16,} | [sr]k_test_[A-Za-z0-9]{16,} | secret_[A-Za-z0-9]{30,}
          | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*
          | (?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|AKIA|AIza|eyJ)[\w-]{6,}\.\.\.
        )",
    )
});

/// A name that is only ever given to one kind of key. The group is the key.
static NAMED_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?: aws_secret_access_key | AWS_SECRET_ACCESS_KEY | AccountKey | _authToken | client-key-data )
           ["']? \ * [:=] \ * ["']? ([\w+/=-]{32,})"#,
    )
});

/// The groups are the user, the password and the host.
static USER_IN_URL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"://([^\s/:@"']*)(?::([^\s/"']+))?@([\w.-]*)"#));

static KEY_MARKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"-----(?:BEGIN|END)[A-Z0-9\ ]*PRIVATE\ KEY[A-Z\ ]*----- | Private-Lines:\ [0-9]+")
});

/// The group is a run of Base64. An escaped line break before it is not part of it.
static BASE64: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\\[nr])*([A-Za-z0-9/][A-Za-z0-9+/]*=*)"));

const LONGEST_KEY: usize = 32 << 10;
/// The most that may stand between two lines of a key: a PEM header, or a listing's path and number.
const LONGEST_GAP: usize = 200;

pub(super) fn find(text: &[u8], confidence: Confidence, found: &mut Vec<Range<usize>>) {
    let likely = confidence == Confidence::Likely;
    let mut tokens: Vec<_> = TOKEN.find_iter(text).collect();
    tokens.extend(NAMED_KEY.captures_iter(text).filter_map(|it| it.get(1)));
    if likely {
        tokens.extend(LIKELY_TOKEN.find_iter(text));
    }
    tokens.extend(USER_IN_URL.captures_iter(text).filter_map(|url| {
        let host = url.get(3)?.as_bytes();
        let is_remote = host.contains(&b'.') && host != b"127.0.0.1" && !is_placeholder(host);
        match url.get(2) {
            Some(password) if likely => Some(password),
            Some(password) => Some(password).filter(|it| is_remote && is_random(it.as_bytes(), 16)),
            None => url
                .get(1)
                .filter(|it| likely && is_random(it.as_bytes(), 16)),
        }
    }));
    tokens.retain(|token| !is_placeholder(token.as_bytes()));
    found.extend(tokens.iter().map(|token| token.range()));
    found.extend(private_keys(text));
}

pub fn holds_private_key(text: &[u8]) -> bool {
    private_keys(text).next().is_some()
}

/// The Base64 after a key's first line, or before its last line: output that was cut may have only
/// one of the two. Code that merely names those lines has no Base64 there.
fn private_keys(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut previous_end = 0;
    KEY_MARKER.find_iter(text).filter_map(move |marker| {
        let after_previous = std::mem::replace(&mut previous_end, marker.end());
        if marker.as_bytes().starts_with(b"-----END") {
            let start = after_previous.max(marker.start().saturating_sub(LONGEST_KEY));
            key_before(text, start..marker.start())
        } else {
            key_after(text, marker.end())
        }
    })
}

fn key_after(text: &[u8], start: usize) -> Option<Range<usize>> {
    let rest = &text[start..text.len().min(start + LONGEST_KEY)];
    let body = start..start + rest.find("-----").unwrap_or(rest.len());
    let mut key: Option<Range<usize>> = None;
    for (index, word) in base64_words(text, body).enumerate() {
        let reached = key.as_ref().map_or(start, |key| key.end);
        if word.start - reached > LONGEST_GAP {
            break;
        }
        let between = text[reached..word.start].replace("\\r", "");
        let is_next_line = between.replace("\\n", "\n").trim_ascii().is_empty();
        let is_short_key = index == 0 && is_next_line && word.len() >= 8;
        if is_key_line(text, &word) || is_short_key && ends_line(text, &word) {
            key = Some(key.map_or(word.start, |key| key.start)..word.end);
        }
    }
    key.filter(|key| !is_placeholder(&text[key.clone()]) || key.len() > LONGEST_GAP)
}

fn key_before(text: &[u8], body: Range<usize>) -> Option<Range<usize>> {
    let words: Vec<_> = base64_words(text, body.clone()).collect();
    let (mut start, mut reached) = (None, body.end);
    for word in words.iter().rev() {
        if reached - word.end > LONGEST_GAP || text[word.end..reached].contains_str("-----") {
            break;
        }
        if is_key_line(text, word) {
            (start, reached) = (Some(word.start), word.start);
        }
    }
    // A key's last line is usually a short one.
    Some(start?..words.last()?.end)
}

fn base64_words(text: &[u8], within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let words = BASE64.captures_iter(&text[within.clone()]);
    let words = words.filter_map(|it| it.get(1));
    words.map(move |word| within.start + word.start()..within.start + word.end())
}

fn is_key_line(text: &[u8], word: &Range<usize>) -> bool {
    word.len() >= 48 || is_random(&text[word.clone()], 20) && ends_line(text, word)
}

/// Whether the word ends a line or a string, unlike a function's name or a shortened example.
fn ends_line(text: &[u8], word: &Range<usize>) -> bool {
    text.get(word.end)
        .is_none_or(|next| b"\r\n\\\"'`-".contains(next))
}
