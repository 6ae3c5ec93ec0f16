//! `vibing ask`: one turn with no editor.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use vibing_agent::engine::{self, Conversation, Host, Settings, Turn};
use vibing_agent::{App, context};
use vibing_core::chat::mention::Draft;
use vibing_core::event::Event;
use vibing_core::history::Entry;
use vibing_core::usage::Usage;
use vibing_tools::user::{Absent, Answer, Approval, User};

use crate::{Failure, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The message. It may mention files, as in @file:src/main.rs
    #[arg(required = true)]
    prompt: Vec<String>,
    /// Print one JSON object at the end: text, tool_calls, files, usage
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let draft = Draft::parse(&arguments.prompt.join(" "));
    if draft.message.is_empty() {
        return Err("the prompt is empty".into());
    }
    let app = App::headless(Value::Null)?;
    let conversation = Conversation::new(&app, engine::new_id());
    let host = Arc::new(Terminal {
        json: arguments.json,
        live: io::stdout().is_terminal(),
        heard: Mutex::default(),
    });
    let settings = Settings::configured(&app, &app.root);
    let turn = Turn::open(
        &app,
        &conversation,
        conversation.id.clone(),
        settings,
        host.clone(),
    )
    .await?;
    let mut history = turn.new_history();
    let said = context::compose(&turn, &draft).await?;
    turn.brief(&mut history);
    turn.record(&mut history, said);
    let outcome = tokio::select! {
        outcome = turn.run(&mut history) => outcome.map_err(Failure::from),
        _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
    };
    conversation.ledger.idle().await;
    if arguments.json {
        let changed = conversation.ledger.changed_in(&conversation.id);
        let files: Vec<_> = changed
            .iter()
            .map(|path| turn.context.workspace.name(path))
            .collect();
        let heard = host.heard.lock();
        let error = outcome.as_ref().err().map(Failure::to_string);
        let report = json!({ "text": heard.replies.join("\n\n"), "tool_calls": heard.calls, "files": files, "usage": heard.usage, "error": error });
        terminal::print(&format!("{report}\n"))?;
    }
    outcome
}

/// The reply goes to stdout, and all else to stderr.
struct Terminal {
    json: bool,
    /// A pipe gets each reply only once it is whole, since a retry cannot take text back.
    live: bool,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    replies: Vec<String>,
    calls: Vec<Value>,
    usage: Usage,
}

impl Terminal {
    fn print(&self, text: &str) {
        if !self.json {
            terminal::print(text).ok();
        }
    }
}

#[async_trait]
impl User for Terminal {
    async fn approve(&self, approval: Approval) -> Answer {
        Absent.approve(approval).await
    }

    fn is_present(&self) -> bool {
        false
    }
}

impl Host for Terminal {
    fn event(&self, event: Event) {
        let mut heard = self.heard.lock();
        match event {
            Event::Text(text) if self.live => self.print(&text),
            Event::Entry(Entry::Reply { message, .. }) => {
                let text = message.text();
                if !text.is_empty() {
                    self.print(&format!("{}\n", if self.live { "" } else { &text }));
                    heard.replies.push(text);
                }
            }
            Event::ToolStarted { name, summary, .. } => {
                terminal::note(&format!("⏺ {name}({summary})"));
                heard
                    .calls
                    .push(json!({ "name": name, "summary": summary }));
            }
            Event::ToolFinished { result, .. } if result.is_error => {
                terminal::note(&format!("  ✗ {}", result.text()))
            }
            Event::Retry { reason: text, .. } | Event::Note(text) => terminal::note(&text),
            Event::Usage { usage, .. } => heard.usage += usage,
            _ => {}
        }
    }
}
