//! What the `/permissions` menu shows, and withdrawing grants. Rules change by slash commands.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use vibing_agent::Error;
use vibing_core::options::PermissionMode;
use vibing_tools::gate::Grant;

use crate::Failure;
use crate::daemon::{Call, Daemon};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Overview {},
    Withdraw(Grant),
    Distrust { subject: String },
}

pub async fn handle(daemon: Arc<Daemon>, mut call: Call) -> Result<Value, Failure> {
    let (request, app) = (call.request()?, daemon.app()?);
    let visit = daemon.chats.visit(app.clone(), call.chat, move |chat| {
        let settings = chat.settings()?;
        let grants = app.grants(&settings.root);
        let id = chat.conversation()?.map(|it| it.id).unwrap_or_default();
        match request {
            Request::Overview {} => {}
            Request::Withdraw(grant) => grants.withdraw(&id, &grant).map_err(Error::refused)?,
            Request::Distrust { subject } => {
                grants.distrust(&subject).map_err(Error::refused)?;
                app.servers.warm(settings.mcp_folder());
            }
        }
        Ok(json!({
            "lists": settings.lists,
            "modes": PermissionMode::ALL,
            "grants": grants.list(&id),
            "trusted": grants.trusted(),
            "refused": grants.refused(),
        }))
    });
    visit.await
}
