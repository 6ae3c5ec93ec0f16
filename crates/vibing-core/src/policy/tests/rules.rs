use super::*;

#[test]
fn by_default_the_project_is_open_and_with_no_sandbox_the_shell_asks() {
    check(
        json!({}),
        &[
            (
                Allow,
                &[
                    "Read(a)",
                    "Lsp(a)",
                    "Edit(src/a)",
                    "Read(.env.example)",
                    "Skill(x)",
                    "Agent(x)",
                    "TodoWrite()",
                    "Edit(.gitignore)",
                ],
            ),
            (
                Ask,
                &[
                    "Read(../q/a)",
                    "Write(/tmp/a)",
                    "Read(.env)",
                    "Read(a/.ENV.local)",
                    "Read(a/tls.key)",
                    "Memory(x)",
                    "WebSearch(x)",
                ],
            ),
            (
                Ask,
                &[
                    "Edit(.git/config)",
                    "Write(.vibing/chat/a)",
                    "Write(a.vibing)",
                    "Edit(.mcp.json)",
                    "WebFetch(a.com)",
                    "mcp__a__b()",
                ],
            ),
            (
                Ask,
                &["make", "cd src", "x=1", "", "'", "Ex(w)", "Lua(print(1))"],
            ),
        ],
    );
    assert!(
        judge(&compile(json!({ "deny": ["Bash"] }), &[]).unwrap(), "ls")
            .reason
            .contains("`/deny -Bash`")
    );
}

#[test]
fn each_mode_settles_what_no_rule_does() {
    let calls = [
        "Read(a)",
        "Edit(a)",
        "Edit(src/a)",
        "Edit(../a)",
        "make",
        "mcp__a__b()",
        "Edit(x)",
    ];
    for (mode, expected) in [
        ("default", [Allow, Ask, Allow, Ask, Ask, Ask, Deny]),
        ("acceptEdits", [Allow, Allow, Allow, Ask, Ask, Ask, Deny]),
        ("plan", [Allow, Deny, Deny, Deny, Deny, Deny, Deny]),
        ("dontAsk", [Allow, Allow, Allow, Deny, Deny, Deny, Deny]),
        (
            "bypassPermissions",
            [Allow, Allow, Allow, Allow, Allow, Allow, Deny],
        ),
    ] {
        let permissions = json!({ "mode": mode, "allow": ["Read", "Edit", "Edit(src/**)"], "deny": ["Write(x)"] });
        let policy = compile(permissions, &[]).unwrap();
        assert_eq!(
            calls.map(|call| judge(&policy, call).action),
            expected,
            "{mode}"
        );
    }
}

#[test]
fn paths_are_gitignore_patterns() {
    let deny = [
        "Read(*.log)",
        "Read(/top)",
        "Read(a/*.rs)",
        "Read(cache/)",
        "Read(/etc/shadow)",
        "Read(~/x)",
        "Read(p)",
    ];
    let allow = [
        "Read",
        "Read(//usr/**)",
        "Read(../lib)",
        "Read(*.md)",
        "Read(src/**)",
        "Read(config/.env*)",
    ];
    check(
        json!({ "allow": allow, "deny": deny }),
        &[
            (
                Allow,
                &[
                    "Read(b/top)",
                    "Read(a/b/c.rs)",
                    "Grep(/usr/include)",
                    "Read(../lib/a)",
                    "Read(config/.env)",
                ],
            ),
            (Ask, &["Read(/opt/a.md)", "Read(src/.env)"]),
            (
                Deny,
                &[
                    "Grep(a/b.log)",
                    "Read(/var/a.log)",
                    "Read(top/a)",
                    "Read(a/b.rs)",
                    "Lsp(b/cache/a)",
                    "Read(/etc/shadow)",
                    "Read(../x/y)",
                ],
            ),
        ],
    );
}

#[test]
fn configured_rules_match_by_path_program_expression_and_domain() {
    let permissions = json!({ "rules": [
        { "tools": ["Read"], "paths": ["*.csv", "!public.csv"], "action": "deny", "message": "Customer data" },
        { "tools": ["Bash"], "commands": ["git", "ls"], "action": "allow" },
        { "tools": ["Bash"], "patterns": ["^git (?=push)"], "action": "deny" },
        { "tools": ["WebFetch"], "domains": ["*.docs.rs", "a.com", "wiki.corp"], "action": "allow" },
        { "tools": ["WebFetch"], "domains": ["bad.docs.rs"], "action": "deny" },
    ] });
    check(
        permissions.clone(),
        &[
            (
                Allow,
                &[
                    "Read(public.csv)",
                    "git status | ls",
                    "WebFetch(x.docs.rs/a)",
                    "WebFetch(www.A.com.)",
                ],
            ),
            (
                Ask,
                &[
                    "make",
                    "WebFetch(b.a.com)",
                    "WebFetch(nota.com)",
                    "WebFetch(a.com@b.com)",
                    "WebFetch(wiki.corp)",
                ],
            ),
            (
                Deny,
                &[
                    "Read(a.csv)",
                    "ls; /usr/bin/git 'push'",
                    "WebFetch(x.bad.docs.rs)",
                ],
            ),
        ],
    );
    let reason = judge(&compile(permissions, &[]).unwrap(), "Read(a.csv)").reason;
    assert_eq!(
        reason,
        "Reading a.csv is denied by permissions.rules[1] (`*.csv, !public.csv`): Customer data."
    );
}

#[test]
fn tool_names_ignore_case_and_take_prefixes() {
    let permissions = json!({ "allow": ["mcp__a", "mcp__b__get*", "StructuredOutput", "Skill(review *)"], "deny": ["task", "WRITE"] });
    check(
        permissions,
        &[
            (
                Allow,
                &["mcp__a__x()", "mcp__b__get_x()", "Skill(review)", "Edit(a)"],
            ),
            (Ask, &["mcp__ab__x()", "mcp__b__set()", "Skill(reviewer)"]),
            (Deny, &["Agent(x)", "Write(a)"]),
        ],
    );
}

#[test]
fn an_invalid_rule_is_an_error_that_names_it() {
    for rule in [
        "",
        "Bash(git",
        "Bash()",
        "Bash(echo 'a)",
        "Read([a)",
        "Read(a/../b)",
        "Read(!a)",
        "Read Write",
        "WebFetch(a.com/b)",
        "*(a)",
    ] {
        assert_eq!(
            compile(json!({ "ask": [rule] }), &[]).unwrap_err().rule,
            rule
        );
    }
    for rule in [
        json!({ "tools": [] }),
        json!({ "tools": ["Bash"], "patterns": ["("] }),
        json!({ "tools": ["Read"], "commands": ["a"] }),
    ] {
        let mut rule = rule;
        rule["action"] = "deny".into();
        assert_eq!(
            compile(json!({ "rules": [rule] }), &[]).unwrap_err().rule,
            "permissions.rules[1]"
        );
    }
}

#[test]
fn a_search_passes_over_whatever_would_not_be_read_unasked() {
    let policy = compile(
        json!({ "ask": ["Grep", "Read(b)"], "deny": ["Read(c)"] }),
        &[],
    )
    .unwrap();
    assert_eq!(
        ["a", "b", "c", ".env"].map(|path| policy.may_read(&place(path))),
        [true, false, false, false]
    );
}
