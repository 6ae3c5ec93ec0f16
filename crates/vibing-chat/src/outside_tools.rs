//! The tool calls of MCP clients, which run under the rules of the Neovim that they use.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use vibing_agent::engine::{self, Conversation, Settings};
use vibing_core::digest::Digest;
use vibing_core::message::{ToolCall, ToolResult};
use vibing_tools::gate::Gate;
use vibing_tools::neovim::Checks;
use vibing_tools::reads::Reads;
use vibing_tools::registry::{Context, Registry};
use vibing_tools::{files, neovim};

use crate::approvals::OutsideChat;
use crate::client::Caller;
use crate::{App, Failure};

/// What a client gets of a running Neovim.
pub fn tools() -> Registry {
    let mut tools = files::tools();
    tools.extend(neovim::tools());
    tools
}

#[derive(Default)]
pub struct OutsideTools {
    tools: OnceLock<Registry>,
    /// By client, so that one's reading does not let another overwrite.
    reads: Mutex<HashMap<String, (Reads, Checks)>>,
    /// All the clients of a project share a ledger, which is found again after a restart.
    projects: Mutex<HashMap<String, Conversation>>,
}

impl OutsideTools {
    fn project(&self, app: &App, root: &Path) -> Conversation {
        let id = format!("mcp-{}", Digest::of(root.as_os_str().as_encoded_bytes()));
        let mut projects = self.projects.lock();
        let project = projects.entry(id.clone());
        project
            .or_insert_with(|| Conversation::new(app, id))
            .clone()
    }

    /// Runs a call from `folder` in the Neovim `host`. `caller` stands for one run of an MCP client.
    pub async fn call(
        &self,
        host: &Caller,
        folder: &Path,
        caller: String,
        call: ToolCall,
    ) -> Result<ToolResult, Failure> {
        let app = &host.app;
        let editor = app.editor.clone().ok_or("That Neovim cannot be reached.")?;
        let settings = Settings::configured(app, folder);
        let project = self.project(app, &settings.root);
        if !self.reads.lock().contains_key(&caller) {
            editor.call("sessions.connected", Value::Null).await?;
        }
        let user = Arc::new(OutsideChat(host.client.clone()));
        let grants = Digest::of(&caller).to_string();
        let (reads, checks) = self.reads.lock().entry(caller).or_default().clone();
        let context = Context {
            workspace: Arc::new(app.workspace(&settings.folder)),
            gate: Arc::new(Gate::unasked(settings.gate_setup(app, &grants, user))?),
            reads,
            checks,
            ledger: project.ledger,
            shell: project.shell,
            turn: engine::new_id(),
            output: Arc::new(|_| {}),
        };
        let result = self.tools.get_or_init(tools).call(&context, &call).await;
        let changed = context.ledger.changed_in(&context.turn);
        if !changed.is_empty() {
            let files: Vec<_> = changed.iter().map(|it| it.to_string_lossy()).collect();
            let news = json!({ "ledger": project.id, "files": files });
            editor.call("sessions.changed", news).await.ok();
        }
        Ok(result)
    }
}
