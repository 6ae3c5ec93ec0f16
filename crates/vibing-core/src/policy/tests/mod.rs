mod lines;
mod lists;
mod placement;
mod rules;

use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::*;
use crate::options::Action::{Allow, Ask, Deny};
use crate::options::{Action, PermissionMode, Permissions};

/// A file system without links, in which only `.env` exists.
fn lookup(question: Lookup) -> Vec<Place> {
    match question {
        Lookup::Path { folder, path } => vec![place(folder.join(path))],
        Lookup::Matches {
            pattern: "/home/me/p/.env",
            ..
        } => vec![place(".env")],
        Lookup::Matches { .. } => Vec::new(),
    }
}

fn place(path: impl AsRef<Path>) -> Place {
    let mut folded = PathBuf::new();
    for part in Path::new("/home/me/p").join(path).components() {
        if part == Component::ParentDir {
            folded.pop();
        } else {
            folded.push(part);
        }
    }
    Place {
        spelled: folded.clone(),
        resolved: folded,
    }
}

fn lists(permissions: Value) -> Lists {
    Lists::configured(&serde_json::from_value(permissions).unwrap())
}

fn compile(permissions: Value, grants: &[String]) -> Result<Policy, RuleError> {
    let permissions: Permissions = serde_json::from_value(permissions).unwrap();
    let site = Site {
        root: "/home/me/p".into(),
        home: "/home/me".into(),
        ..Site::default()
    };
    Policy::new(
        &Lists::configured(&permissions),
        &permissions.rules,
        &Default::default(),
        grants,
        site,
        &lookup,
    )
}

/// `call` is `Tool(argument)` or a command.
fn judge(policy: &Policy, call: &str) -> Verdict {
    let named = split_rule(call).filter(|(tool, _)| {
        tool.starts_with(char::is_uppercase) && !tool.contains('=') || tool.starts_with("mcp__")
    });
    let (tool, argument) = named.unwrap_or(("Bash", call));
    let access = match tool {
        "Read" | "Grep" | "Lsp" => Access::Read(place(argument)),
        "Edit" | "Write" => Access::Write(place(argument)),
        "Bash" => Access::Shell(argument.into()),
        "Ex" | "Lua" => Access::Script(argument.into()),
        "WebFetch" => Access::Fetch {
            url: format!("https://{argument}"),
            private: argument.contains("wiki"),
        },
        _ => Access::Use {
            argument: argument.into(),
            changes: tool.starts_with("mcp__"),
        },
    };
    policy.decide(tool, &[access], Path::new("/home/me/p"), None, &lookup)
}

#[track_caller]
fn check(permissions: Value, expected: &[(Action, &[&str])]) {
    let policy = compile(permissions, &[]).unwrap();
    let mut wrong = Vec::new();
    for (action, calls) in expected {
        let verdicts = calls.iter().map(|call| (call, judge(&policy, call)));
        wrong.extend(verdicts.filter(|(_, verdict)| verdict.action != *action));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn scraps_of_syntax_never_panic_as_a_rule_or_as_a_command_and_never_lift_a_deny() {
    const SCRAPS: &str = "Bash Read Edit WebFetch mcp__ ( ) ( ) * ** :* : domain: / // ~ . .. [ ] { } , ! \\ \" ' ` $ $( < > << & && | ; # = - 日 😀 rm git env sh -c \n \t";
    let scraps: Vec<_> = SCRAPS.split(' ').chain([" "; 6]).collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..2000 {
        let mut text = || -> String {
            (0..random.usize(0..9))
                .map(|_| *random.choice(&scraps).unwrap())
                .collect()
        };
        let tool = ["", "Bash", "Read", "Edit", "WebFetch"][text().len() % 5];
        let rule = if tool.is_empty() {
            text()
        } else {
            format!("{tool}({})", text())
        };
        let line = format!("rm x\n{}", text());
        if let Ok(policy) = compile(json!({ "allow": [rule], "deny": ["Bash(rm:*)"] }), &[]) {
            let verdict = judge(&policy, &line);
            assert_eq!(verdict.action, Deny, "{rule:?} let {line:?} through");
        }
    }
}
