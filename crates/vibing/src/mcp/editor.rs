//! The tools of the MCP server that need a running Neovim, and the choice among several.

use std::path::PathBuf;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use vibing_agent::engine;
use vibing_core::message::{ToolCall, ToolResult, ToolSpec};
use vibing_protocol::{Instance, SessionsRequest};

use crate::Failure;
use crate::client::Connection;

const CHOOSER: &str = "Instances";

pub struct EditorTools {
    pub specs: Vec<ToolSpec>,
    folder: PathBuf,
    /// Identifies this run of `vibing mcp`.
    caller: String,
    /// The Neovim in use, until a call to it fails.
    chosen: Mutex<Option<u32>>,
}

#[derive(Deserialize)]
struct Choice {
    pid: Option<u32>,
}

impl EditorTools {
    pub fn new(folder: PathBuf) -> Self {
        let mut specs = vibing_chat::outside_tools().specs();
        specs.push(ToolSpec {
            name: CHOOSER.into(),
            description: "List the Neovims that run in this project. With a pid, the other tools use that one from now on.".into(),
            input_schema: json!({ "type": "object", "properties": { "pid": { "type": "integer" } } }),
        });
        Self {
            specs,
            folder,
            caller: engine::new_id(),
            chosen: Mutex::default(),
        }
    }

    pub async fn call(&self, call: ToolCall) -> Result<ToolResult, Failure> {
        if call.name == CHOOSER {
            return self.choose(serde_json::from_value(call.input)?).await;
        }
        let chosen = *self.chosen.lock();
        let pid = match chosen {
            Some(pid) => pid,
            None => self.only().await?,
        };
        let request = SessionsRequest::Call {
            pid,
            caller: self.caller.clone(),
            call,
        };
        let outcome = async {
            let connection = Connection::if_running().await?;
            connection
                .ok_or("That Neovim is no longer running.")?
                .ask(request)
                .await
        };
        let outcome: Result<_, Failure> = outcome.await;
        outcome.map_err(|error| {
            *self.chosen.lock() = None;
            format!("Neovim {pid}: {error} The next call looks for a Neovim again.").into()
        })
    }

    async fn only(&self) -> Result<u32, Failure> {
        match self.available().await?.as_slice() {
            [only] => Ok(*self.chosen.lock().insert(only.pid)),
            all => Err(format!(
                "Several Neovims run in this project. Choose one with {CHOOSER}:\n{}",
                self.listing(all)
            )
            .into()),
        }
    }

    async fn choose(&self, choice: Choice) -> Result<ToolResult, Failure> {
        let all = self.available().await?;
        match choice.pid {
            Some(pid) if all.iter().all(|it| it.pid != pid) => {
                return Err(format!("{pid} is none of these:\n{}", self.listing(&all)).into());
            }
            Some(pid) => *self.chosen.lock() = Some(pid),
            None => {}
        }
        Ok(ToolResult::ok(self.listing(&all)))
    }

    /// Never empty.
    async fn available(&self) -> Result<Vec<Instance>, Failure> {
        let all: Vec<Instance> = match Connection::if_running().await? {
            Some(mut connection) => connection.ask(SessionsRequest::Instances {}).await?,
            None => Vec::new(),
        };
        if all.is_empty() {
            let folder = self.folder.display();
            return Err(format!(
                "No Neovim with vibing.nvim's option mcp.enabled is running in {folder}."
            )
            .into());
        }
        Ok(all)
    }

    fn listing(&self, instances: &[Instance]) -> String {
        let chosen = *self.chosen.lock();
        let lines = instances.iter().map(|it| {
            let mark = if chosen == Some(it.pid) {
                " (in use)"
            } else {
                ""
            };
            let chats = it.tasks.iter().map(|task| format!("; chat: {task}"));
            let chats: String = chats.collect();
            format!("pid {}{mark}: {}{chats}", it.pid, it.folder.display())
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
