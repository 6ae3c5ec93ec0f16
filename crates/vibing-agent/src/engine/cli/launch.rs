//! The arguments and the environment that make the program a plain way to the model.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;
use vibing_core::environment::Environment;
use vibing_tools::shell::child;

use super::wire::SERVER;
use crate::{App, Error, Result};

const STATUS_TIMEOUT: Duration = Duration::from_secs(4);

/// It reads no settings of the project, and runs no hook, command or server of anyone's. The user's
/// own settings are read, since they may say how it signs in.
const ARGUMENTS: [&str; 10] = [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--permission-mode=default",
    "--permission-prompt-tool=stdio",
    "--setting-sources=user",
    "--strict-mcp-config",
    "--disable-slash-commands",
];

const VARIABLES: [(&str, &str); 12] = [
    // Tells `vibing capture` that this work is counted already.
    ("VIBING_ENGINE", "1"),
    // Instructions, memory and mentioned files come from us, and through the gate.
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1"),
    // The history is ours to shorten, and a reply is heard only as a stream.
    ("DISABLE_AUTO_COMPACT", "1"),
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
    // Every tool is in view, a call takes as long as the user does, and results are capped already.
    ("ENABLE_TOOL_SEARCH", "false"),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", "0"),
    ("MCP_TOOL_TIMEOUT", "1000000000"),
    ("MAX_MCP_OUTPUT_TOKENS", "1000000"),
];

/// What a process keeps for life.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub program: PathBuf,
    pub folder: PathBuf,
    /// A process that holds one client's credentials must not serve another's turn.
    pub environment: Environment,
    pub model: String,
    pub effort: Option<String>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Conversation,
    SideRequest,
    Search,
}

impl Launch {
    /// `resume` is a stored session and a message in it. That is copied up to the message, so any
    /// number of chats can go on from it.
    pub fn command(&self, app: &App, session: &str, resume: Option<(&str, &str)>) -> Command {
        let mut command = program(app, &self.program);
        command.current_dir(&self.folder).args(ARGUMENTS);
        // Given as settings too, since the user's own would otherwise win over the environment.
        let settings = json!({ "disableAllHooks": true, "env": BTreeMap::from(VARIABLES) });
        command
            .envs(VARIABLES)
            .arg(format!("--settings={settings}"));
        command.env(
            "CLAUDE_CODE_MAX_RETRIES",
            app.options.agent.retries.to_string(),
        );
        let (own_tools, allowed) = match self.purpose {
            Purpose::Search => ("WebSearch", "WebSearch".into()),
            _ => ("", format!("mcp__{SERVER}")),
        };
        let (resumed, message) = resume.unzip();
        for (option, value) in [
            ("tools", Some(own_tools)),
            ("allowedTools", Some(&allowed)),
            ("session-id", Some(session)),
            ("model", Some(&*self.model).filter(|it| !it.is_empty())),
            ("effort", self.effort.as_deref()),
            ("resume", resumed),
            ("resume-session-at", message),
        ] {
            command.args(value.map(|value| format!("--{option}={value}")));
        }
        command.args(resume.map(|_| "--fork-session"));
        if self.purpose != Purpose::Conversation {
            command.arg("--no-session-persistence");
        }
        command
    }
}

/// The program inherits its own means of signing in, and no other secret.
///
/// An API key would silently outrank the login that this engine is chosen for, so it is withheld,
/// unless it comes with an address: then the login would go to that address in its place.
fn program(app: &App, path: &Path) -> Command {
    let mut command = child::command(path, &app.environment);
    let has_address = app.environment.get("ANTHROPIC_BASE_URL").is_some();
    let own = [
        "CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_CUSTOM_HEADERS",
    ];
    let key = has_address.then_some("ANTHROPIC_API_KEY");
    for name in own.into_iter().chain(key) {
        command.envs(app.environment.get(name).map(|value| (name, value)));
    }
    command
}

/// What the program says that it signs in with. `None` if it is signed out.
pub async fn account(app: &App, path: &Path) -> Result<Option<String>> {
    let mut command = program(app, path);
    command.args(["--setting-sources=user", "auth", "status", "--json"]);
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let unknown = || Error::refused(format!("`{} auth status` gave no answer", path.display()));
    let output = tokio::time::timeout(STATUS_TIMEOUT, running).await;
    let output = output
        .map_err(|_| unknown())?
        .map_err(Error::file("run", path))?;
    let status: Value = serde_json::from_slice(&output.stdout).map_err(|_| unknown())?;
    Ok((status["loggedIn"] == true).then(|| credential(&status).unwrap_or("its login".into())))
}

/// Names the credential in what the program tells of its account. That never holds the secret.
pub fn credential(account: &Value) -> Option<String> {
    let field = |name: &str| {
        let value = account[name].as_str();
        value.filter(|it| !matches!(*it, "" | "none" | "firstParty"))
    };
    let cloud = field("apiProvider").map(|it| format!("your {it} credentials"));
    cloud
        .or_else(|| field("apiKeySource").map(|it| format!("the API key from {it}")))
        .or_else(|| field("subscriptionType").map(|it| format!("your subscription ({it})")))
        .or_else(|| field("tokenSource").map(|it| format!("the token from {it}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::credential;

    #[test]
    fn a_key_is_named_ahead_of_the_subscription_that_it_outranks() {
        let mut account = json!({ "apiProvider": "firstParty", "tokenSource": "none" });
        assert_eq!(credential(&account), None);
        account["subscriptionType"] = "max".into();
        assert_eq!(credential(&account).unwrap(), "your subscription (max)");
        account["apiKeySource"] = "apiKeyHelper".into();
        assert_eq!(
            credential(&account).unwrap(),
            "the API key from apiKeyHelper"
        );
    }
}
