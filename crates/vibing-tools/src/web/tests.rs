use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use vibing_core::message::ToolResult;

use super::*;
use crate::gate::tests::{World, call};
use crate::registry::Registry;
use crate::user::{Answer, Scope};

struct Site {
    port: u16,
    requested: Arc<Mutex<Vec<String>>>,
}

fn answer(path: &str, port: u16) -> (String, Vec<u8>) {
    let ok = |kind: &str, body: &[u8]| (format!("200 OK\r\ncontent-type: {kind}"), body.to_vec());
    let moved = |to: &str| (format!("302 Found\r\nlocation: {to}"), Vec::new());
    match path {
        "/page" => ok(
            "text/html",
            b"<script>x()</script><h1>Hi</h1><p>&eacute; <a href='/b'>b</a>",
        ),
        "/latin" => ok("text/plain; charset=ISO-8859-1", b"caf\xe9"),
        "/long" => ok("text/plain", "日本語".repeat(10_000).as_bytes()),
        "/huge" => ok("text/plain", &vec![b'x'; 11 << 20]),
        "/deep" => ok(
            "text/html",
            format!("{}bottom", "<div>".repeat(250)).as_bytes(),
        ),
        "/deeper" => ok("text/html", "<div>".repeat(40_000).as_bytes()),
        "/binary" => ok("application/zip", b"PK\0\0"),
        "/moved" => moved("/page"),
        "/away" => moved(&format!("http://localhost:{port}/page")),
        "/file" => moved("file:///nonexistent"),
        "/loop" => moved("/loop"),
        _ => ("404 Not Found".into(), b"no such page".into()),
    }
}

impl Site {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, requested) = (
            listener.local_addr().unwrap().port(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let log = requested.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut lines = BufReader::new(&mut stream).lines();
                let path = lines
                    .next_line()
                    .await
                    .unwrap()
                    .unwrap()
                    .split(' ')
                    .nth(1)
                    .unwrap()
                    .to_owned();
                while lines
                    .next_line()
                    .await
                    .unwrap()
                    .is_some_and(|line| !line.is_empty())
                {}
                let (head, body) = answer(&path, port);
                log.lock().push(path);
                let head = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n", body.len());
                stream
                    .write_all(&[head.into_bytes(), body].concat())
                    .await
                    .ok();
            }
        });
        Self { port, requested }
    }

    async fn fetch(&self, world: &World, path: &str, offset: Value) -> ToolResult {
        let input = json!({ "url": format!("http://127.0.0.1:{}{path}", self.port), "prompt": "?", "offset": offset });
        call(
            &Registry::default().with(tool()),
            &world.context(),
            NAME,
            input,
        )
        .await
    }
}

fn allowing() -> World {
    World::new(json!({ "allow": ["WebFetch(127.0.0.1)"] }))
}

#[tokio::test]
async fn pages_become_text_and_failures_name_their_cause() {
    let (site, world) = (Site::start().await, allowing());
    for (path, is_error, ending) in [
        ("/page", false, "/page\n\n# Hi\n\né [b](/b)"),
        ("/latin", false, "café"),
        ("/deep", false, "bottom"),
        ("/missing", true, "404 Not Found.\n\nno such page"),
        ("/huge", true, "larger than 10 MB."),
        ("/deeper", true, "tags open."),
        ("/binary", true, "(application/zip)."),
        ("/file", true, "is not an http or https address."),
        ("/loop", true, "/loop."),
    ] {
        let result = site.fetch(&world, path, Value::Null).await;
        let text = result.text();
        assert!(
            result.is_error == is_error && text.ends_with(ending),
            "{result:?}"
        );
    }
}

#[tokio::test]
async fn a_long_page_is_read_in_portions_that_add_up() {
    let (site, world) = (Site::start().await, allowing());
    let (mut whole, mut offset) = (String::new(), Some(0));
    while offset.is_some() {
        let text = site.fetch(&world, "/long", offset.into()).await.text();
        let mut parts = text.split("\n\n").skip(1);
        whole += parts.next().unwrap();
        offset = parts.next().map(|note| {
            note.trim_end_matches(']')
                .rsplit(' ')
                .next()
                .unwrap()
                .parse::<usize>()
                .unwrap()
        });
    }
    assert_eq!(whole, "日本語".repeat(10_000));
}

#[tokio::test]
async fn a_private_address_asks_though_the_tool_is_allowed_and_only_once_for_its_redirects() {
    let (site, world) = (
        Site::start().await,
        World::new(json!({ "allow": ["WebFetch"] })),
    );
    assert!(site.fetch(&world, "/moved", Value::Null).await.is_error);
    assert!(site.requested.lock().is_empty());
    world.will_say(Answer::Yes(Scope::Once));
    assert!(
        site.fetch(&world, "/moved", Value::Null)
            .await
            .text()
            .contains("# Hi")
    );
    assert_eq!(world.questions(), 2);
}

#[tokio::test]
async fn domain_rules_hold_across_a_redirect() {
    let site = Site::start().await;
    let world =
        World::new(json!({ "allow": ["WebFetch(127.0.0.1)"], "deny": ["WebFetch(localhost)"] }));
    let result = site.fetch(&world, "/away", Value::Null).await;
    assert!(
        result.text().contains("denied by `WebFetch(localhost)`"),
        "{result:?}"
    );
    assert_eq!(*site.requested.lock(), ["/away"]);

    let world = allowing();
    world.will_say(Answer::Yes(Scope::Once));
    assert!(
        site.fetch(&world, "/away", Value::Null)
            .await
            .text()
            .contains("# Hi")
    );
    assert_eq!(world.questions(), 1);
}

#[tokio::test]
async fn only_the_addresses_that_were_judged_are_connected_to() {
    let site = Site::start().await;
    let url = Url::parse(&format!("http://localhost:{}/page", site.port)).unwrap();
    assert_eq!(
        get(&url, Vec::new(), true, &Environment::default())
            .await
            .unwrap_err()
            .0,
        "Cannot find the host localhost."
    );
    assert!(site.requested.lock().is_empty());
}

#[test]
fn the_spec_is_small() {
    assert!(serde_json::to_string(&tool().spec()).unwrap().len() < 450);
}
