use std::fs;

use serde_json::{Value, json};
use vibing_core::message::ToolResult;

use super::*;
use crate::gate::tests::{World, call};
use crate::shell::tests::{eventually, is_alive};
use crate::user::{Answer, Scope};

const TIMEOUT: Duration = Duration::from_secs(20);

fn scripted(manner: &str) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/mcp/scripted.sh");
    json!({ "command": "bash", "args": [script, manner], "env": { "GIVEN": "${CARGO_PKG_NAME}" } })
}

fn start(options: Value) -> (World, Servers) {
    let world = World::new(json!({ "allow": ["mcp__*"] }));
    let environment = Environment::from_iter(std::env::vars_os()).hiding(["CARGO_PKG_NAME"]);
    let servers = Servers::new(
        &serde_json::from_value(options).unwrap(),
        environment,
        &world.state,
    );
    (world, servers)
}

async fn use_tool(world: &World, tools: &Registry, name: &str) -> ToolResult {
    call(tools, &world.context(), name, json!({})).await
}

fn states(world: &World, servers: &Servers) -> Vec<State> {
    servers
        .status(&world.root)
        .iter()
        .map(|status| status.state)
        .collect()
}

#[tokio::test]
async fn odd_names_are_routed_and_bad_schemas_are_left_out() {
    let (world, servers) = start(json!({ "servers": { "s": scripted("plain") } }));
    let tools = servers.tools(&world.root, TIMEOUT).await;
    let specs = tools.specs();
    assert_eq!(specs.len(), 8, "{:?}", servers.status(&world.root));
    for (spec, name) in specs.iter().zip(["a.b", "a_b", &"0".repeat(200)]) {
        assert_eq!(
            use_tool(&world, &tools, &spec.name).await,
            ToolResult::ok(name)
        );
    }
    let problems = &servers.status(&world.root)[0].problems;
    assert!(
        problems.len() == 2 && problems[0].contains("\"list\" is left out"),
        "{problems:?}"
    );
}

#[tokio::test]
async fn broken_servers_hold_up_nothing() {
    let (world, servers) = start(json!({ "servers": {
        "a": scripted("mute"),
        "b": scripted("broken"),
        "c": { "command": "no-such-program" },
        "d": scripted("noisy"),
    } }));
    servers.warm(&world.root);
    let expected = [State::Starting, State::Failed, State::Failed, State::Ready];
    eventually("they settle", || states(&world, &servers) == expected).await;
    let status = servers.status(&world.root);
    assert_eq!(
        status[1].problems,
        ["it ended with exit status: 1, saying: no module named mcp"]
    );
    assert!(status[2].problems[0].starts_with("cannot run no-such-program"));
    assert!(servers.news(&world.root)[0].starts_with("MCP server b: it ended"));
    assert!(servers.news(&world.root).is_empty());
    let tools = servers.tools(&world.root, Duration::ZERO).await;
    assert_eq!(
        use_tool(&world, &tools, "mcp__d__a_b").await,
        ToolResult::ok("a_b")
    );

    drop((servers, tools));
    for pid in ["mute.pid", "noisy.pid"] {
        eventually("the server ends", || !is_alive(&world.root.join(pid))).await;
    }
}

#[tokio::test]
async fn a_call_that_hangs_or_crashes_is_an_error_and_the_next_one_works() {
    let (world, servers) = start(json!({ "servers": { "s": scripted("plain") }, "timeout": 2 }));
    let tools = servers.tools(&world.root, TIMEOUT).await;
    for (name, why) in [
        ("mcp__s__hang", "it did not answer within 2s (mcp.timeout)"),
        (
            "mcp__s__crash",
            "it ended with exit status: 3, saying: out of memory",
        ),
    ] {
        assert_eq!(
            use_tool(&world, &tools, name).await,
            ToolResult::error(format!("The MCP server s failed: {why}"))
        );
        assert_eq!(
            use_tool(&world, &tools, "mcp__s__a_b").await,
            ToolResult::ok("a_b")
        );
    }
    assert!(world.root.join("cancelled").exists());
}

#[tokio::test]
async fn media_are_typed_by_their_content() {
    let (world, servers) = start(json!({ "servers": { "s": scripted("plain") } }));
    let tools = servers.tools(&world.root, TIMEOUT).await;
    let result = use_tool(&world, &tools, "mcp__s__media").await;
    assert_eq!(
        result.text(),
        "<svg/>\n[image/png left out: it is not text, an image or a PDF]"
    );
    assert_eq!(result.content[1]["source"]["media_type"], "image/png");
}

#[tokio::test]
async fn servers_stop_start_and_change_their_tools() {
    let (world, servers) = start(json!({ "servers": { "s": scripted("plain") } }));
    let (root, pid) = (&world.root, world.root.join("plain.pid"));
    assert_eq!(states(&world, &servers), [State::Stopped]);
    let tools = servers.tools(root, TIMEOUT).await;
    use_tool(&world, &tools, "mcp__s__grow").await;
    eventually("the new tool is listed", || {
        servers.status(root)[0].tools == 9
    })
    .await;

    servers.stop();
    eventually("the server ends", || !is_alive(&pid)).await;
    assert!(servers.tools(root, TIMEOUT).await.specs().is_empty());
    assert!(
        use_tool(&world, &tools, "mcp__s__a_b")
            .await
            .text()
            .ends_with("the user stopped it")
    );
    servers.restart(root);
    assert_eq!(
        use_tool(&world, &tools, "mcp__s__a_b").await,
        ToolResult::ok("a_b")
    );
}

#[tokio::test]
async fn a_project_s_servers_run_only_while_that_content_is_trusted() {
    let (world, servers) = start(json!({}));
    let root = &world.root;
    let write = |manner| {
        let json = format!("{:#}", json!({ "mcpServers": { "s": scripted(manner) } }));
        fs::write(
            root.join(FILE),
            format!("\u{feff}{}", json.replace('\n', "\r\n")),
        )
        .unwrap();
    };
    let turn = async || {
        servers.trust_project(root, &*world.user).await;
        servers.tools(root, TIMEOUT).await
    };
    write("plain");
    for _ in 0..2 {
        assert!(turn().await.specs().is_empty());
    }
    assert_eq!(
        (states(&world, &servers), world.questions()),
        (vec![State::Untrusted], 1)
    );
    assert!(!root.join("plain.pid").exists());

    world.will_say(Answer::Yes(Scope::Once));
    servers.start(root);
    let tools = turn().await;
    assert_eq!(
        use_tool(&world, &tools, "mcp__s__env").await.text(),
        "vibing-tools unset unset unset"
    );

    write("other");
    assert!(turn().await.specs().is_empty());
    assert_eq!(world.questions(), 3);
    eventually("the server ends", || !is_alive(&root.join("plain.pid"))).await;

    fs::write(root.join(FILE), "{\n,").unwrap();
    assert!(servers.status(root)[0].problems[0].contains("line 2"));
}
