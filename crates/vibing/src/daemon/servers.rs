//! `:VibingMcp`. Every request is answered with the servers' status.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use vibing_agent::approvals::OutsideChat;
use vibing_agent::engine::Settings;

use crate::Failure;
use crate::daemon::{Call, Daemon};

/// How long a start is waited for, so that the answer can say how it went.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// `folder` is the project, unless the request comes through a chat.
    Command { action: Action, folder: PathBuf },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Start,
    Stop,
    Restart,
    Status,
}

pub async fn handle(daemon: Arc<Daemon>, mut call: Call) -> Result<Value, Failure> {
    let Request::Command { action, folder } = call.request()?;
    let app = daemon.app()?;
    let settings = match call.chat {
        None => Settings::configured(&app, &folder),
        chat => {
            daemon
                .chats
                .visit(app.clone(), chat, |chat| chat.settings())
                .await?
        }
    };
    let (servers, root) = (&app.servers, settings.mcp_folder().to_owned());
    match action {
        Action::Start => servers.start(&root),
        Action::Restart => servers.restart(&root),
        Action::Stop => servers.stop(),
        Action::Status => {}
    }
    if matches!(action, Action::Start | Action::Restart) {
        servers
            .trust_project(&root, &OutsideChat(app.approvals.clone()))
            .await;
        servers.tools(&root, PATIENCE).await;
    }
    Ok(json!(servers.status(&root)))
}
