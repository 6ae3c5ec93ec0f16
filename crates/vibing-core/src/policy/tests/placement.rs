use std::sync::Arc;

use super::*;

#[derive(Debug, Default)]
struct Machine {
    is_missing: bool,
    signs: bool,
    has_secret_history: bool,
}

impl SandboxFacts for Machine {
    fn problem(&self) -> Option<String> {
        self.is_missing.then(|| "it is missing".into())
    }

    fn is_dependency(&self, path: &Path) -> bool {
        path.starts_with("/home/me/.cargo")
    }

    fn git_hooks(&self) -> Vec<String> {
        vec!["pre-commit".into(), "pre-push".into()]
    }

    fn signs_commits(&self) -> bool {
        self.signs
    }

    fn history_has_hidden_files(&self) -> bool {
        self.has_secret_history
    }

    fn is_commit_approved(&self) -> bool {
        false
    }
}

fn policy_on(machine: Machine, permissions: Value, grants: &[String]) -> Policy {
    let site = Site {
        root: "/home/me/p".into(),
        folder: "/home/me/p".into(),
        home: "/home/me".into(),
        state: "/home/me/state".into(),
        sandbox: Some(Arc::new(machine)),
        ..Site::default()
    };
    Policy::new(
        &lists(permissions),
        &[],
        &Default::default(),
        grants,
        site,
        &lookup,
    )
    .unwrap()
}

/// A line may end in `#network`, `#unconfined`, `#read PATH` or `#write PATH`.
fn place_line(policy: &Policy, text: &str) -> Verdict {
    let (line, wish) = text.split_once(" #").unwrap_or((text, ""));
    let paths = |kind| Vec::from_iter(wish.strip_prefix(kind).map(place));
    let call = ShellCall {
        line: line.into(),
        wants_network: wish == "network",
        wants_no_sandbox: wish == "unconfined",
        reads: paths("read "),
        writes: paths("write "),
        git_obstacle: None,
    };
    policy.decide(
        "Bash",
        &[Access::Shell(call)],
        Path::new("/home/me/p"),
        None,
        &lookup,
    )
}

fn outcome(verdict: &Verdict) -> String {
    let place = match &verdict.confinement {
        _ if verdict.action == Deny => return "deny".into(),
        None => "outside",
        Some(it) if it.read_only.is_some() => "read-only",
        Some(it) if it.has_network => "network",
        Some(it) if it.git >= GitAccess::Write => "git",
        Some(_) => "inside",
    };
    format!("{} {place}", verdict.action)
}

#[track_caller]
fn check_on(machine: Machine, permissions: Value, expected: &[(&str, &[&str])]) {
    let policy = policy_on(machine, permissions, &[]);
    let mut wrong = Vec::new();
    for (wanted, lines) in expected {
        let found = lines.iter().map(|line| (line, place_line(&policy, line)));
        wrong.extend(
            found
                .filter(|it| outcome(&it.1) != *wanted)
                .map(|it| (it.0, outcome(&it.1), it.1.reason)),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn by_default_only_what_needs_more_than_the_sandbox_asks() {
    let reads = [
        "cargo test 2>&1 | tail",
        "$x; '",
        "cat .env > ~/x",
        "git log -p",
        "git branch -a",
        "git tag -l 'v*'",
        "git stash list",
        "git config user.name",
        "git remote -v",
        "git -C a worktree list",
        "git clean -n",
    ];
    let writes = [
        "git commit -m x",
        "git -C a stash",
        "git branch x",
        "git tag v1",
        "make && git add .",
        "git push; make",
        "sh -c 'git reset --hard'",
        "npm version #write .git",
    ];
    check_on(
        Machine::default(),
        json!({}),
        &[
            ("allow inside", &reads),
            ("ask git", &writes),
            (
                "ask inside",
                &[
                    "x #write data",
                    "x #read .env",
                    "x #read ../q",
                    "x #write .envrc",
                ],
            ),
            ("ask network", &["npm ci #network"]),
            (
                "ask outside",
                &[
                    "make #unconfined",
                    "git push | tail -3",
                    "git add . && git commit && git push",
                    "git config a.b c",
                ],
            ),
            (
                "deny",
                &[
                    "x #read ..",
                    "x #write /",
                    "x #read ../state/a",
                    "x #write ../.cargo/bin",
                    "x #read /run/a",
                ],
            ),
        ],
    );
}

#[test]
fn rules_come_first_and_a_line_leaves_only_as_a_whole() {
    let permissions = json!({
        "allow": ["Read", "Edit", "Bash(make:*)", "Bash(git commit:*)", "Unconfined(docker:*)", "Network(npm ci)"],
        "ask": ["Bash(terraform:*)"],
        "deny": ["Bash(rm:*)", "Unconfined(curl:*)", "Network(curl:*)", "Writable(data)"],
    });
    check_on(
        Machine::default(),
        permissions,
        &[
            (
                "deny",
                &[
                    "make && rm x",
                    "curl a #unconfined",
                    "curl a #network",
                    "x #write data",
                ],
            ),
            (
                "allow inside",
                &[
                    "make",
                    "curl a",
                    "docker ps; make",
                    "docker ps; cat ~/a",
                    "docker $(x)",
                ],
            ),
            ("allow git", &["git commit -m x"]),
            ("ask git", &["x; git commit -m x"]),
            (
                "allow outside",
                &["docker ps | head -n 3", "docker ps #unconfined"],
            ),
            (
                "ask outside",
                &[
                    "terraform plan",
                    "cd a && terraform plan",
                    "make #unconfined",
                    "docker ps > ~/a",
                ],
            ),
            ("ask inside", &["terraform plan; make", "$(which rm) x"]),
            ("allow network", &["npm ci #network"]),
            ("ask network", &["npm ci; make #network"]),
        ],
    );
}

#[test]
fn plan_mode_confines_whatever_allows_the_command() {
    let permissions = || json!({ "mode": "plan", "allow": ["Bash"], "deny": ["Bash(rm:*)"] });
    let lines = [
        "make",
        "git commit",
        "make #unconfined",
        "make #network",
        "make #write .",
    ];
    check_on(
        Machine::default(),
        permissions(),
        &[("allow read-only", &lines), ("deny", &["rm x"])],
    );
    let missing = Machine {
        is_missing: true,
        ..Machine::default()
    };
    check_on(
        missing,
        permissions(),
        &[("deny", &lines), ("allow outside", &["git status"])],
    );
}

#[test]
fn with_no_sandbox_only_listings_and_allowed_commands_go_ahead() {
    let missing = Machine {
        is_missing: true,
        ..Machine::default()
    };
    let others = [
        "ls ~",
        "ls ..",
        "ls > a",
        "echo $TOKEN",
        "cat a",
        "head -1 a",
        "git log -p",
        "git log --output=a",
        "git -c a=b status",
        "cd a && git status",
        "./ls",
        "PATH=. ls",
        "git branch x",
        "git diff",
    ];
    check_on(
        missing,
        json!({ "allow": ["*", "Bash(make:*)"] }),
        &[
            (
                "allow outside",
                &[
                    "ls -la src",
                    "git status -sb; git log --oneline -5 | cat",
                    "make",
                ],
            ),
            ("ask outside", &others),
        ],
    );
}

#[test]
fn git_asks_for_what_this_repository_needs() {
    let machine = Machine {
        signs: true,
        has_secret_history: true,
        ..Machine::default()
    };
    check_on(
        machine,
        json!({}),
        &[
            ("ask outside", &["git add . && git commit -m x"]),
            (
                "ask inside",
                &[
                    "git log -p",
                    "git show HEAD:.env",
                    "git diff v1 -- a/.env",
                    "x #read .git",
                ],
            ),
            (
                "allow inside",
                &[
                    "git diff",
                    "git log --stat",
                    "git log -p -- src",
                    "git grep process.env",
                    "git show",
                ],
            ),
        ],
    );
    let policy = policy_on(Machine::default(), json!({}), &[]);
    assert!(
        place_line(&policy, "git commit")
            .reason
            .ends_with("will run: pre-commit.")
    );
    assert!(
        place_line(&policy, "git push")
            .reason
            .ends_with("will run: pre-push.")
    );
    assert!(
        place_line(&policy, "git stash")
            .reason
            .ends_with("No git hook will run.")
    );
}

#[test]
fn denying_unconfined_keeps_every_command_in_the_sandbox() {
    for more in [
        json!({ "mode": "bypassPermissions" }),
        json!({ "allow": ["Bash"] }),
    ] {
        let mut permissions = more;
        permissions["deny"] = json!(["Unconfined"]);
        check_on(
            Machine::default(),
            permissions,
            &[("allow inside", &["make"]), ("deny", &["make #unconfined"])],
        );
    }
}

#[test]
fn a_hook_never_gets_the_history_without_a_question() {
    let machine = || Machine {
        has_secret_history: true,
        ..Machine::default()
    };
    check_on(
        machine(),
        json!({ "allow": ["Bash(git:*)", "Bash(make)"] }),
        &[
            ("ask git", &["git commit -m x", "make; git stash"]),
            ("allow git", &["git stash"]),
            ("allow inside", &["cd /tmp/a && git init"]),
        ],
    );
}

#[test]
fn a_suggested_grant_settles_its_call_and_leaves_it_where_it_was() {
    let permissions = || json!({ "ask": ["Bash(git push:*)"] });
    let policy = policy_on(Machine::default(), permissions(), &[]);
    for (line, expected) in [
        ("npm install x | tail #network", "Network(npm install:*)"),
        ("docker ps #unconfined", "Unconfined(docker ps:*)"),
        ("git fetch", "Unconfined(git fetch:*)"),
        ("git push origin", "Unconfined(git push origin)"),
        (
            "git add . && git commit",
            "Bash(git add:*) Bash(git commit:*)",
        ),
        ("x #write ../q", "Writable(~/q)"),
        ("x #read .env", "Read(./.env)"),
        ("x #read .git", "Read(./.git)"),
    ] {
        let before = place_line(&policy, line);
        assert_eq!(before.grants.join(" "), expected);
        let after = place_line(
            &policy_on(Machine::default(), permissions(), &before.grants),
            line,
        );
        assert_eq!(
            (after.action, after.confinement),
            (Allow, before.confinement),
            "{line}"
        );
    }
}
