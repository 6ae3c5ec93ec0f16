//! Times what stands around a tool call: decisions under 200 rules, the ledger's record of an edit,
//! and the Bash tool against a bare shell. `cargo bench -p vibing-tools`
#![allow(clippy::print_stdout, clippy::unwrap_used)]

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use vibing_core::message::ToolCall;
use vibing_core::options::Permissions;
use vibing_core::policy::{Access, Lists};
use vibing_tools::gate::{Gate, Setup};
use vibing_tools::ledger::Ledger;
use vibing_tools::registry::{Context, Registry};
use vibing_tools::shell;
use vibing_tools::user::Absent;
use vibing_tools::workspace::Workspace;

async fn time(what: &str, mut work: impl AsyncFnMut()) {
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..101 {
        let start = Instant::now();
        work().await;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{what:<52}{:>10.1?}", times[times.len() / 2]);
}

fn many_rules() -> Permissions {
    let each =
        |rule: &'static str, count| (0..count).map(move |n: u32| rule.replace('N', &n.to_string()));
    let allow = each("Bash(toolN run:*)", 50).chain(each("Edit(src/partN/**)", 25));
    let allow = allow.chain(
        [
            "Read",
            "Bash(cargo test:*)",
            "Bash(git:*)",
            "Bash(tail:*)",
            "Bash(true)",
        ]
        .map(String::from),
    );
    let deny = each("Bash(git subN:*)", 40).chain(each("Read(**/secretN/*.json)", 40));
    let rules = each("^dangerN\\b", 20)
        .map(|pattern| json!({ "tools": ["Bash"], "patterns": [pattern], "action": "deny" }));
    serde_json::from_value(json!({
        "allow": Vec::from_iter(allow),
        "ask": Vec::from_iter(each("WebFetch(hostN.example)", 20)),
        "deny": Vec::from_iter(deny),
        "rules": Vec::from_iter(rules),
    }))
    .unwrap()
}

#[tokio::main]
async fn main() {
    let (project, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (root, state) = (project.path(), state.path());
    let open = async |permissions: &Permissions| {
        let setup = Setup {
            sandbox: &Default::default(),
            environment: std::env::vars_os().collect(),
            permissions,
            declared: Lists::configured(permissions),
            chat: "chat",
            root,
            folder: root,
            home: state,
            state_dir: state,
            protected: Vec::new(),
            server_commands: Vec::new(),
            user: Arc::new(Absent),
        };
        Gate::open(setup).await.unwrap()
    };
    let (usual, many) = (Permissions::default(), many_rules());
    time("open, default rules", async || drop(open(&usual).await)).await;
    time("open, 200 rules", async || drop(open(&many).await)).await;

    let (gate, workspace) = (
        open(&many).await,
        Workspace::new(root, None, std::env::vars_os().collect()),
    );
    let file = workspace.place("src/part7/deep/a.rs");
    time("may_read", async || {
        assert!(black_box(gate.may_read(&file)))
    })
    .await;
    let line = |line: &'static str| (line, "Bash", Access::Shell(line.into()));
    for (what, tool, access) in [
        ("a file", "Read", Access::Read(file.clone())),
        ("a file", "Edit", Access::Write(file.clone())),
        line("cargo test"),
        line("git status && cargo test --all 2>&1 | tail -5"),
    ] {
        let accesses = [access];
        time(&format!("{tool} {what}"), async || {
            gate.authorise(tool, &accesses, || None).await.unwrap();
        })
        .await;
    }

    for lines in [1_000, 10_000] {
        let ledger = Ledger::open(state, &lines.to_string());
        let lines_of = (0..lines).map(|n| format!("local value_{n} = compute({n})\n"));
        let (mut text, mut at) = (String::from_iter(lines_of).into_bytes(), 0);
        time(&format!("recording an edit in {lines} lines"), async || {
            let before = text.clone();
            at += 200;
            text[at] = b'#';
            let path = root.join("edited");
            ledger
                .adopt(&workspace, "turn", &path, &before, &text)
                .unwrap();
        })
        .await;
    }

    let context = Context {
        workspace: Arc::new(workspace),
        gate: Arc::new(gate),
        ledger: Arc::new(Ledger::open(state, "chat")),
        reads: Default::default(),
        checks: Default::default(),
        shell: Arc::default(),
        turn: "turn".into(),
        output: Arc::new(|_| ()),
    };
    let tools = Registry::default().with(shell::tool());
    let call = ToolCall {
        id: "call".into(),
        name: "Bash".into(),
        input: json!({ "command": "true" }),
    };
    time("true, through Bash in an empty project", async || {
        assert!(!tools.call(&context, &call).await.is_error)
    })
    .await;
    let bare = || {
        std::process::Command::new("sh")
            .args(["-c", "true"])
            .status()
    };
    time("sh -c true", async || assert!(bare().unwrap().success())).await;
}
