//! Providers against the scripted server, and against canned bytes where a script cannot say it.
#![cfg(test)]

mod claude;
mod compatible;
mod credentials;
mod failures;
mod network;
mod streams;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use vibing_core::message::{Message, Role, ToolResult, ToolSpec};
use vibing_core::options::Options;
use vibing_llm::{Error, Progress, Provider, Providers, Reply, Request};
use vibing_testkit::Server;

const KEY: &str = "CANARY2";
/// One provider of each API.
const BOTH: [&str; 2] = ["anthropic", "openai"];

fn providers(options: Value, variables: &[(&str, &str)]) -> Providers {
    let options: Options = serde_json::from_value(options).unwrap();
    Providers::new(&options, &variables.iter().copied().collect(), "/".as_ref())
}

/// The provider `name`, moved to `url`. "compatible" is an Anthropic-compatible server.
fn provider_at(url: &str, name: &str, agent: Value) -> Arc<Provider> {
    let mut entry = json!({ "base_url": url, "api_key_env": "KEY" });
    if name == "compatible" {
        entry["api"] = "anthropic".into();
        entry["models"] = json!(["smol"]);
    }
    let options = json!({ "agent": agent, "providers": { name: entry } });
    providers(options, &[("KEY", KEY)]).get(name).unwrap()
}

fn scripted(steps: Value) -> Server {
    let server = Server::start().unwrap();
    server.add(steps).unwrap();
    server
}

fn tools() -> Vec<ToolSpec> {
    let spec = |name: &str| ToolSpec {
        name: name.into(),
        description: format!("{name} a file."),
        input_schema: json!({ "type": "object", "properties": {} }),
    };
    vec![spec("Read"), spec("Write")]
}

/// A conversation, and what a user would see of its last request.
struct Chat {
    provider: Arc<Provider>,
    messages: Vec<Message>,
    text: String,
    thinking: String,
    calls: Vec<String>,
    retries: Vec<(Duration, String)>,
}

impl Chat {
    fn with(provider: Arc<Provider>) -> Self {
        Self {
            provider,
            messages: vec![Message::user("hi")],
            text: String::new(),
            thinking: String::new(),
            calls: Vec::new(),
            retries: Vec::new(),
        }
    }

    fn on(server: &Server, name: &str) -> Self {
        Self::with(provider_at(&server.url(), name, json!({})))
    }

    async fn send(&mut self, changes: Request<'_>) -> Result<Reply, Error> {
        let request = Request {
            system: "Be brief.",
            tools: &tools(),
            messages: &self.messages,
            ..changes
        };
        self.text.clear();
        let mut report = |progress: Progress| match progress {
            Progress::Text(text) => self.text += text,
            Progress::Thinking(text) => self.thinking += text,
            Progress::ToolCall(name) => self.calls.push(name.into()),
            Progress::Started(_) | Progress::ToolInput(_) => {}
            Progress::Retry { wait, reason, .. } => {
                self.text.clear();
                self.retries.push((wait, reason.into()));
            }
        };
        self.provider.send(&request, &mut report).await
    }

    /// Sends, then adds the reply and the answer to it to the history.
    async fn step(&mut self) -> Reply {
        let reply = self.send(Request::default()).await.unwrap();
        let said = Message::new(Role::Assistant, reply.blocks.clone());
        let results = said.call_ids();
        let results = results.map(|id| ToolResult::ok("done").into_block(id));
        let answer = match results.collect::<Vec<_>>() {
            results if results.is_empty() => Message::user("go on"),
            results => Message::new(Role::User, results),
        };
        self.messages
            .extend((!reply.blocks.is_empty()).then_some(said));
        self.messages.push(answer);
        reply
    }

    /// Sends, expecting one line that holds `cause` and not the key.
    async fn fail(&mut self, cause: &str) -> Error {
        let error = self.send(Request::default()).await.unwrap_err();
        let line = error.to_string();
        assert!(line.contains(cause), "{line}");
        assert!(!line.contains('\n') && line.len() < 600, "{line}");
        assert!(!format!("{error:?}").contains(KEY), "{line}");
        error
    }
}

fn last_body(server: &Server) -> Value {
    server.requests().last().unwrap().body.clone()
}

/// Reads each request, and lets `answer` write to the socket, which is then closed.
fn raw_server(answer: impl Fn(&str, &mut TcpStream) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let mut reader = BufReader::new(&socket);
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            reader.read_exact(&mut body).unwrap();
            answer(&head[0], &mut socket);
        }
    });
    url
}

/// A chat with a server that always answers with these bytes.
fn canned(name: &str, status: u16, content_type: &str, body: &str) -> Chat {
    let response = format!("HTTP/1.1 {status} X\r\ncontent-type: {content_type}\r\n\r\n{body}");
    let url = raw_server(move |_, socket| socket.write_all(response.as_bytes()).unwrap());
    Chat::with(provider_at(&url, name, json!({ "retries": 0 })))
}

async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waiting)
        .await
        .unwrap();
}
