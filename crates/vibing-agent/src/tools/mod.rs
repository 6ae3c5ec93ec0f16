//! The tools that need the agent itself: its model, its user or its notes.

mod agent;
mod memory;
mod plan;
mod question;
mod search;
mod skill;
mod todo;

use std::sync::Arc;
use std::time::Duration;

use vibing_core::event::Event;
use vibing_tools::registry::Registry;
use vibing_tools::{files, neovim, shell, web};

pub(crate) use agent::exists as agent_exists;

use crate::context::memory::Notes;
use crate::engine::{Conversation, Host, Settings, Turn};
use crate::{App, Result};

/// How long a send waits for MCP servers that are still starting.
const SERVER_TIMEOUT: Duration = Duration::from_secs(3);

/// Opens a turn with every tool. It checks the credentials and the rules, reads the project's
/// instructions, and may ask the user for trust. The ledger records the turn's changes under `id`.
pub async fn open_turn(
    app: &Arc<App>,
    conversation: &Conversation,
    id: String,
    settings: Settings,
    host: Arc<dyn Host>,
) -> Result<Turn> {
    let turn = Turn::without_tools(app, conversation, id, settings, host).await?;
    let tools = all(&turn, &conversation.id).await;
    Ok(turn.with_tools(tools))
}

/// Every tool of a chat. A tool that the rules deny is offered all the same: the rules can change
/// in mid-chat, and the tools must not.
async fn all(turn: &Turn, conversation: &str) -> Registry {
    let mut tools = files::tools().with(shell::tool()).with(web::tool());
    if turn.app.editor.is_some() {
        tools.extend(neovim::tools());
    }
    tools.add(skill::Skill(turn.situation.clone()));
    if turn.provider.is_claude() {
        tools.add(search::WebSearch(turn.clone()));
    }
    let (servers, root) = (&turn.app.servers, turn.settings.mcp_folder());
    servers.trust_project(root, turn.host.as_ref()).await;
    tools.extend(servers.tools(root, SERVER_TIMEOUT).await);
    for note in servers.news(root) {
        turn.host.event(Event::Note(note));
    }
    // A subagent gets those so far.
    tools.add(agent::Agent(turn.with_tools(tools.clone())));
    tools.add(todo::TodoWrite);
    tools.add(question::AskUserQuestion(turn.host.clone()));
    tools.add(plan::ExitPlanMode(turn.clone()));
    tools.add(memory::Memory(Notes::of(
        &turn.app.places,
        &turn.settings.project,
        conversation,
        turn.app.now().date(),
    )));
    tools
}
