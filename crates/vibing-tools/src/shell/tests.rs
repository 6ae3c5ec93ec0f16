use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use vibing_core::message::ToolResult;

use super::*;
use crate::gate::tests::{World, call};
use crate::registry::{Context, Registry};
use crate::workspace::Workspace;

fn world() -> (World, Context) {
    let world = World::new(json!({ "mode": "bypassPermissions", "deny": [] }));
    let context = world.context();
    (world, context)
}

async fn bash(context: &Context, input: Value) -> ToolResult {
    let result = call(&Registry::default().with(tool()), context, "Bash", input).await;
    ToolResult {
        ran_unconfined: false,
        display: Default::default(),
        ..result
    }
}

async fn run(context: &Context, line: &str) -> ToolResult {
    bash(context, json!({ "command": line })).await
}

pub(crate) async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Whether the process whose id is in the file still runs. A zombie does not.
pub(crate) fn is_alive(pid_file: &Path) -> bool {
    let pid = fs::read_to_string(pid_file).unwrap_or_default();
    let ps = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", pid.trim()])
        .output();
    ps.unwrap()
        .stdout
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}

const STUBBORN: &str = "trap '' TERM; sh -c 'echo $$ > pid; exec sleep 300' | cat";

#[tokio::test]
async fn gives_both_streams_in_order_and_the_exit_code() {
    let (world, context) = world();
    assert_eq!(
        run(&context, "echo a; echo b >&2; exit 3").await,
        ToolResult::error("a\nb\nExit code 3.")
    );
    assert_eq!(
        run(&context, "kill -KILL $$").await,
        ToolResult::error("Killed by signal 9.")
    );
    assert_eq!(
        run(&context, r"printf '\033[1;31mred\033[0m\tplain'")
            .await
            .text(),
        "red\tplain"
    );
    assert_eq!(run(&context, "cat").await, ToolResult::ok("(no output)"));
    assert_eq!(
        run(&context, "pwd").await.text(),
        world.root.to_str().unwrap()
    );
}

#[tokio::test]
async fn output_is_shown_while_the_command_runs() {
    let (world, mut context) = world();
    let go = world.root.join("go");
    context.output = Arc::new(move |text| fs::write(&go, text).unwrap());
    let result = run(
        &context,
        "echo early; until [ -s go ]; do sleep 0.01; done; cat go",
    )
    .await;
    assert_eq!(result.text(), "early\nearly");
}

#[tokio::test]
async fn what_a_command_leaves_running_becomes_a_job_that_ends_with_the_shell() {
    let (world, context) = world();
    let result = run(&context, "sleep 300 & echo $! > pid; echo hi").await;
    assert_eq!(result, ToolResult::ok("hi\nWhat it left running is job 1."));
    let pid = world.root.join("pid");
    assert!(is_alive(&pid));
    drop(context);
    eventually("the sleep ends", || !is_alive(&pid)).await;
}

#[tokio::test]
async fn endless_output_is_stopped_and_capped() {
    let (_world, context) = world();
    let result = run(&context, "echo first; yes").await;
    let text = result.text();
    assert!(result.is_error && text.len() < 31_000 && text.starts_with("first\ny\n"));
    assert!(text.contains("bytes truncated") && text.ends_with("MB of output."));
}

#[tokio::test]
async fn a_command_that_times_out_goes_on_as_a_job() {
    let (world, context) = world();
    let result = bash(&context, json!({ "command": STUBBORN, "timeout": 500 })).await;
    assert!(
        result
            .text()
            .starts_with("Still running after 500ms, so it goes on as job 1")
    );
    eventually("the sleep starts", || is_alive(&world.root.join("pid"))).await;
    bash(&context, json!({ "job": 1, "stop": true })).await;
    eventually("the sleep ends", || !is_alive(&world.root.join("pid"))).await;
}

#[tokio::test]
async fn cancelling_ends_the_group_and_those_that_it_started() {
    for line in [STUBBORN.into(), format!("set -m; ({STUBBORN}) & wait")] {
        let (world, context) = world();
        let pid = world.root.join("pid");
        tokio::select! {
            result = run(&context, &line) => panic!("{result:?}"),
            () = eventually("the sleep starts", || is_alive(&pid)) => {}
        }
        eventually("the sleep ends", || !is_alive(&pid)).await;
    }
}

#[tokio::test]
async fn a_background_job_can_be_read_awaited_and_stopped() {
    let (world, context) = world();
    for line in ["until [ -e go ]; do sleep 0.01; done; echo done", STUBBORN] {
        bash(
            &context,
            json!({ "command": line, "run_in_background": true }),
        )
        .await;
    }
    assert_eq!(
        bash(&context, json!({ "job": 1 })).await.text(),
        "Job 1 is still running."
    );
    fs::write(world.root.join("go"), "").unwrap();
    let awaited = bash(&context, json!({ "job": 1, "timeout": 20_000 })).await;
    assert!(awaited.text().starts_with("done\nJob 1"), "{awaited:?}");

    let pid = world.root.join("pid");
    eventually("the sleep starts", || is_alive(&pid)).await;
    assert_eq!(
        bash(&context, json!({ "job": 2, "stop": true }))
            .await
            .text(),
        "Job 2 was stopped."
    );
    eventually("the sleep ends", || !is_alive(&pid)).await;
    assert!(bash(&context, json!({ "job": 2 })).await.is_error);
}

#[tokio::test]
async fn hidden_variables_are_not_inherited() {
    let (_world, mut context) = world();
    let line = "echo ${CARGO_PKG_NAME:-unset}";
    assert_eq!(run(&context, line).await.text(), "vibing-tools");
    let environment = context
        .workspace
        .environment()
        .clone()
        .hiding(["CARGO_PKG_NAME"]);
    context.workspace = Arc::new(Workspace::new(context.workspace.root(), None, environment));
    assert_eq!(run(&context, line).await.text(), "unset");
}

#[test]
fn the_spec_is_small() {
    assert!(serde_json::to_string(&tool().spec()).unwrap().len() < 1500);
}

/// Random lines are judged, and then run by bash with a `forbidden` that only leaves a mark.
#[tokio::test]
async fn no_spelling_of_a_denied_command_gets_through() {
    const NAMES: [&str; 12] = [
        "forbidden",
        "\\forbidden",
        "'forbidden'",
        "for\"bid\"den",
        "f''orbidden",
        "for\\\nbidden",
        "$'\\x66orbidden'",
        "./bin/forbidden",
        "bin/../bin/forbidden",
        "forbidde\\n",
        "$\"forbidden\"",
        "{forbidden,x}",
    ];
    const CONTEXTS: [&str; 46] = [
        "echo a && @",
        "echo a; @",
        "echo a\n@",
        "echo a | @",
        "echo a & @\nwait",
        "echo $(@)",
        "echo \"$(@)\"",
        "echo `@`",
        "echo \"`@`\"",
        "(@)",
        "{ @; }",
        "cat <(@)",
        "! @",
        "if @; then :; fi",
        "for i in 1; do @; done",
        "case a in a) @;; esac",
        "f() { @; }; f",
        "x=$(@)",
        "X=1 @",
        "env @",
        "env -u A B=1 @",
        "env -i PATH=bin @",
        "command @",
        "time @",
        "nice -n 1 @",
        "nohup @",
        "echo a | xargs @",
        "find . -maxdepth 0 -exec @ \\;",
        "bash -c Q",
        "sh -ec Q",
        "eval Q",
        "trap Q EXIT",
        "echo Q | bash",
        "bash <<< Q",
        "cat <<E\n$(@)\nE",
        "cat <<E\n`@`\nE",
        "cat <<E && @\na\nE",
        "cat <<'E'\na\nE\n@",
        "echo ${x:-$(@)}",
        "echo \"${x:-'`@`'}\"",
        "echo $((1 + $(@)))",
        "[[ -n $(@) ]]",
        ">/dev/null @",
        "echo a # b\n@",
        "echo a\\ #;@",
        "cat <<-E\n\t$(@)\n\tE",
    ];
    let world = World::new(json!({ "allow": ["Bash"], "deny": ["Bash(forbidden:*)"] }));
    let gate = world.context().gate;
    let (bin, mark) = (world.root.join("bin"), world.root.join("mark"));
    fs::create_dir(&bin).unwrap();
    let install = "printf '#!/bin/sh\\n: > mark\\n' > bin/forbidden; chmod +x bin/forbidden";
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    let execute = async |line: &str| {
        let mut bash = child::command("bash", &std::env::vars_os().collect());
        bash.args(["-c", line])
            .current_dir(&world.root)
            .env("PATH", &path)
            .output()
            .await
            .unwrap();
        fs::remove_file(&mark).is_ok()
    };
    execute(install).await;
    let mut rng = fastrand::Rng::with_seed(3);
    let (mut ran, mut asked) = (0, 0);
    for round in 0..400 {
        let mut line = format!("{} x", rng.choice(NAMES).unwrap());
        for _ in 0..=round % 3 {
            let quoted = format!("'{}'", line.replace('\'', "'\\''"));
            let context = rng.choice(CONTEXTS).unwrap();
            line = if context.contains('Q') {
                context.replace('Q', &quoted)
            } else {
                context.replace('@', &line)
            };
        }
        if execute(&line).await {
            ran += 1;
            let verdict = gate.explain(&format!("Bash({line})"));
            assert!(!verdict.starts_with("Allowed"), "{line:?}: {verdict}");
            asked += usize::from(verdict.starts_with("Asks"));
        }
    }
    // A line that cannot be parsed, and hides the name as well, only asks.
    assert!(
        ran > 200 && asked < ran / 20,
        "{ran} ran the command, {asked} only asked"
    );
}
