use super::*;

#[test]
fn a_suggested_grant_is_sensible_and_settles_its_call() {
    let permissions = json!({ "mode": "default", "ask": ["Bash", "Bash(git push:*)"] });
    let policy = compile(permissions.clone(), &[]).unwrap();
    for (call, expected) in [
        ("cargo test --all", "Bash(cargo test:*)"),
        (
            "cd src && timeout 9 cargo test 2>&1 | tail -5",
            "Bash(cargo test:*) Bash(tail:*)",
        ),
        ("npm run build -- x", "Bash(npm run build:*)"),
        ("python3 -m pytest a", "Bash(python3 -m pytest:*)"),
        ("rm -r 'a b'", "Bash(rm -r 'a b')"),
        ("sudo ls /root", "Bash(sudo ls /root)"),
        ("CC=clang make all", "Bash(CC=clang make all)"),
        ("git push origin main", "Bash(git push origin main)"),
        ("Edit(src/[id]/a.rs)", "Edit(./src/\\[id\\]/**)"),
        ("Edit(a.rs)", "Edit(./a.rs)"),
        ("Read(.env)", "Read(./.env)"),
        ("Read(/usr/include/a.h)", "Read(//usr/include/**)"),
        ("Read(../notes)", "Read(~/notes)"),
        ("WebFetch(docs.rs/a)", "WebFetch(domain:docs.rs)"),
        ("WebFetch(wiki.corp)", "WebFetch(private:wiki.corp:443)"),
        ("Memory(save)", "Memory"),
        ("Ex(w)", "Ex"),
        ("rm *.o", ""),
        ("ls && $x", ""),
        ("Edit(.git/config)", ""),
    ] {
        let grants = judge(&policy, call).grants;
        assert_eq!(grants.join(" "), expected);
        let after = judge(&compile(permissions.clone(), &grants).unwrap(), call);
        assert_eq!(
            after.action == Allow,
            !grants.is_empty(),
            "{call}: {after:?}"
        );
    }
}

#[test]
fn no_grant_overrides_a_deny_or_opens_a_protected_file() {
    let grants = [
        "Edit(./**)".into(),
        "Edit(./.git/config)".into(),
        "Bash(git:*)".into(),
    ];
    let policy = compile(
        json!({ "ask": ["Bash(git push:*)"], "deny": ["Write(.env)"] }),
        &grants,
    )
    .unwrap();
    let actions = ["Edit(.env)", "Edit(.git/config)", "git push", "git log"]
        .map(|call| judge(&policy, call).action);
    assert_eq!(actions, [Deny, Ask, Ask, Allow]);
}

#[test]
fn adding_a_rule_clears_its_way_or_says_what_is_in_it() {
    for (permissions, action, rule, ask, deny, note) in [
        (
            json!({ "deny": ["Bash"] }),
            Ask,
            "bash",
            "bash",
            "",
            "Removed bash from the deny",
        ),
        (
            json!({ "deny": ["Bash"] }),
            Allow,
            "Bash(git:*)",
            "",
            "",
            "other commands now run in the sandbox",
        ),
        (
            json!({ "allow": [], "deny": ["Bash"] }),
            Allow,
            "Bash(git:*)",
            "Bash",
            "",
            "overrides Bash(git:*)",
        ),
        (
            json!({ "ask": ["Bash"] }),
            Allow,
            "Bash(git:*)",
            "",
            "",
            "other commands now run in the sandbox",
        ),
        (
            json!({ "deny": ["Bash(git:*)"] }),
            Allow,
            "Bash(git log:*)",
            "",
            "Bash(git:*)",
            "`/deny -Bash(git:*)`",
        ),
        (
            json!({ "deny": ["Bash(rm:*)"] }),
            Allow,
            "Bash",
            "",
            "Bash(rm:*)",
            "stays in the deny list",
        ),
    ] {
        let mut lists = lists(permissions);
        let notes = lists.add(action, rule).unwrap().join(" ");
        assert!(
            notes.contains(note) && lists.list(action).contains(&rule.into()),
            "{notes}"
        );
        assert_eq!(
            (lists.ask.join(" "), lists.deny.join(" ")),
            (ask.into(), deny.into())
        );
    }
}

#[test]
fn undoing_every_widening_lets_nothing_through_that_the_configuration_does_not() {
    let rules = [
        "*",
        "Read",
        "Edit",
        "Write",
        "Grep",
        "Bash",
        "Bash(git:*)",
        "Bash(git push:*)",
        "Bash(git a && b)",
        "Read(.env)",
        "Edit(src/**)",
        "Read(//**)",
        "Ex",
        "Unconfined",
        "Unconfined(git:*)",
        "mcp__*",
        "Agent",
    ];
    let calls = [
        "Read(a)",
        "Grep(a)",
        "Read(.env)",
        "Read(/a)",
        "Edit(a)",
        "Write(src/a)",
        "git push",
        "git log",
        "ls > a",
        "git a && b",
        "Ex(w)",
        "mcp__a__b()",
        "Agent(a)",
    ];

    let mut rng = fastrand::Rng::with_seed(5);
    let mut random = || {
        let mut list = |most| {
            (0..rng.usize(..most))
                .map(|_| rng.choice(rules).unwrap().to_owned())
                .collect()
        };
        Lists {
            allow: list(5),
            ask: list(3),
            deny: list(2),
            mode: rng.choice(PermissionMode::ALL).unwrap(),
        }
    };
    let policy = |lists: &Lists| {
        let site = Site {
            root: "/home/me/p".into(),
            ..Site::default()
        };
        Policy::new(lists, &[], &Default::default(), &[], site, &lookup).unwrap()
    };
    for _ in 0..500 {
        let (configured, mut declared) = (random(), random());
        for widening in declared.widenings(&configured) {
            declared.undo(&widening, &configured);
        }
        let (ours, theirs) = (policy(&configured), policy(&declared));
        for call in calls {
            let (ours, theirs) = (judge(&ours, call).action, judge(&theirs, call).action);
            assert!(
                theirs != Allow || ours == Allow,
                "{call}: {ours} under {configured:?}, {theirs} under {declared:?}"
            );
        }
    }
}
