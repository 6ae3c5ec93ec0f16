//! What the user reads: approvals, and the answer to "what would this get?".

use std::path::Path;

use vibing_core::options::Action;
use vibing_core::policy::{Access, ShellCall, Site, Verdict, Widening, split_rule};

use crate::address::names_private_host;
use crate::shell::has_any_word;
use crate::user::Approval;
use crate::workspace::{expand, place};

pub fn approval(
    tool: &str,
    accesses: &[Access],
    verdict: Verdict,
    diff: Option<String>,
    site: &Site,
) -> Approval {
    let subjects = accesses.iter().map(|access| match access {
        Access::Read(place) | Access::Secret(place) | Access::Write(place) => {
            site.show(&place.resolved).into_owned()
        }
        Access::Shell(ShellCall { line: text, .. })
        | Access::Script(text)
        | Access::Fetch { url: text, .. }
        | Access::Use { argument: text, .. } => text.clone(),
    });
    let mut subjects: Vec<String> = subjects.collect();
    subjects.dedup();
    let (title, language) = match (accesses.first(), subjects.as_slice()) {
        (Some(Access::Shell(_)), _) => match &verdict.confinement {
            None => ("Run a command outside the sandbox".into(), "sh"),
            Some(it) if it.has_network => ("Run a command with the network".into(), "sh"),
            Some(_) => ("Run a command".into(), "sh"),
        },
        (Some(Access::Script(_)), _) if tool == "Lua" => ("Run Lua in the editor".into(), "lua"),
        (Some(Access::Script(_)), _) => ("Run an Ex command".into(), "vim"),
        (Some(Access::Fetch { .. }), _) => ("Fetch a web page".into(), "text"),
        (Some(Access::Read(_) | Access::Secret(_) | Access::Write(_)), [path]) => {
            (format!("{tool} {path}"), "text")
        }
        (Some(Access::Read(_)), paths) => (format!("Read {} files", paths.len()), "text"),
        (Some(Access::Write(_)), paths) => (format!("Change {} files", paths.len()), "text"),
        _ => (format!("Use {tool}"), "text"),
    };
    let (detail, language) = match diff {
        Some(diff) => (visible(&diff.replace("\r\n", "\n")), "diff"),
        None => (visible(&subjects.join("\n")), language),
    };
    let has_hooks = || {
        site.sandbox
            .as_ref()
            .is_some_and(|it| !it.git_hooks().is_empty())
    };
    let does_more = |access: &Access| match access {
        Access::Shell(call) => {
            !call.reads.is_empty()
                || !call.writes.is_empty()
                || has_any_word(&call.line, &["git"]) && has_hooks()
        }
        _ => false,
    };
    Approval {
        is_plain: !accesses.iter().any(does_more),
        title: visible(&title).replace('\n', " "),
        reason: visible(&verdict.reason).replace('\n', " "),
        detail,
        language,
        grants: verdict.grants,
        is_secret: false,
    }
}

/// Spells out the characters that could make text look like other text.
pub fn visible(text: &str) -> String {
    let hides = |c: char| {
        c.is_control() && !"\n\t".contains(c)
            || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
    };
    let mut shown = String::new();
    for c in text.chars() {
        if hides(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn trust(widenings: &[Widening]) -> Approval {
    let lines: Vec<String> = widenings
        .iter()
        .map(|widening| format!("It {widening}."))
        .collect();
    Approval {
        title: "Trust the permissions in this chat's frontmatter".into(),
        reason: "They go beyond your configuration. If you refuse, the stricter of the two holds."
            .into(),
        detail: visible(&lines.join("\n")),
        language: "text",
        ..Approval::default()
    }
}

/// The call that `text` describes: `Tool(argument)`, a tool's name, or else a command.
pub fn call<'a>(text: &'a str, folder: &Path, home: &Path) -> (&'a str, Access) {
    let is_tool = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
            && (name.starts_with(char::is_uppercase) || name.starts_with("mcp__"))
    };
    let text = text.trim();
    let (tool, argument) = match split_rule(text) {
        Some((tool, argument)) if !tool.contains([' ', '$', '=']) && !argument.is_empty() => {
            (tool, argument)
        }
        _ if is_tool(text) => (text, ""),
        _ => ("Bash", text),
    };
    let path = || place(&expand(argument, folder, home));
    let access = match tool.to_ascii_lowercase().as_str() {
        "read" | "glob" | "grep" | "lsp" | "diagnostics" | "editor" => Access::Read(path()),
        "edit" | "write" => Access::Write(path()),
        "bash" => Access::Shell(argument.into()),
        "ex" | "lua" => Access::Script(argument.into()),
        "webfetch" if !argument.is_empty() => {
            let address = argument.trim_start_matches("domain:");
            let scheme = if address.contains("://") {
                ""
            } else {
                "https://"
            };
            let url = format!("{scheme}{address}");
            let private = url::Url::parse(&url).is_ok_and(|url| names_private_host(&url));
            Access::Fetch { url, private }
        }
        key => Access::Use {
            argument: argument.into(),
            changes: key.starts_with("mcp__"),
        },
    };
    (tool, access)
}

pub fn explanation(
    Verdict {
        action,
        reason,
        grants,
        ..
    }: Verdict,
) -> String {
    match action {
        Action::Allow => format!("Allowed. {reason}"),
        Action::Deny => format!("Refused. {reason}"),
        Action::Ask if grants.is_empty() => format!("Asks. {reason}"),
        Action::Ask => format!(
            "Asks. {reason} You could always allow {}.",
            grants.join(", ")
        ),
    }
}
