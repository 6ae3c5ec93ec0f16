//! The tools that need the agent itself: its model, its user or its notes.

mod agent;
mod memory;
mod plan;
mod question;
mod search;
mod skill;
mod todo;

use std::time::Duration;

use vibing_core::event::Event;
use vibing_tools::registry::Registry;
use vibing_tools::{files, neovim, shell, web};

pub use agent::exists as agent_exists;

use crate::context::memory::Notes;
use crate::engine::Turn;

/// How long a send waits for MCP servers that are still starting.
const SERVER_PATIENCE: Duration = Duration::from_secs(3);

/// Every tool of a chat. A tool that the rules deny is offered all the same: the rules can change
/// in mid-chat, and the tools must not.
pub async fn all(turn: &Turn, conversation: &str) -> Registry {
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
    tools.extend(servers.tools(root, SERVER_PATIENCE).await);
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
