//! Where a provider's key comes from.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::sync::Mutex;
use vibing_core::environment::Environment;

use crate::Error;

/// Long enough to type a passphrase.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);
const SUBSCRIPTION_PREFIX: &str = "sk-ant-oat";
const SUBSCRIPTION_ONLY: &str = "a Claude subscription token works only in the `claude` program";

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Key {
    pub secret: String,
    /// A gateway's token, which goes only in `Authorization`.
    pub bearer: bool,
}

pub enum Credentials {
    NotNeeded,
    /// With a line that says how to supply them.
    Missing(String),
    Variable {
        name: String,
        key: Key,
    },
    Command(KeyCommand),
}

pub struct KeyCommand {
    program: String,
    arguments: Vec<String>,
    environment: Environment,
    folder: PathBuf,
    /// Locked while the command runs, so that parallel chats ask for a passphrase once.
    cached: Mutex<Option<Key>>,
}

/// A variable that may hold a key.
pub struct Variable<'a> {
    pub name: &'a str,
    pub value: Option<String>,
    pub bearer: bool,
}

impl Credentials {
    /// The first of `variables` that is set, else `command`. That is `None` for a provider that
    /// has no such option, and empty if the option is not set.
    pub fn find(
        variables: Vec<Variable>,
        command: Option<&[String]>,
        environment: &Environment,
        folder: &Path,
    ) -> Self {
        let Some(first) = variables.first() else {
            return Self::NotNeeded;
        };
        let or_command = command.map_or("", |_| " or agent.api_key_cmd");
        let advice = format!("set {}{or_command}", first.name);
        let mut problem = "no API key";
        for variable in variables {
            match variable.value {
                Some(secret) if secret.starts_with(SUBSCRIPTION_PREFIX) => {
                    problem = SUBSCRIPTION_ONLY;
                }
                Some(secret) => {
                    let (name, bearer) = (variable.name.into(), variable.bearer);
                    let key = Key { secret, bearer };
                    return Self::Variable { name, key };
                }
                None => {}
            }
        }
        match command {
            Some([program, arguments @ ..]) => Self::Command(KeyCommand {
                program: program.clone(),
                arguments: arguments.into(),
                environment: environment.clone(),
                folder: folder.into(),
                cached: Mutex::default(),
            }),
            _ => Self::Missing(format!("{problem}; {advice}")),
        }
    }

    pub fn source(&self) -> Option<&str> {
        match self {
            Self::NotNeeded => Some("no key needed"),
            Self::Missing(_) => None,
            Self::Variable { name, .. } => Some(name),
            Self::Command(_) => Some("agent.api_key_cmd"),
        }
    }

    pub async fn key(&self) -> Result<Option<Key>, Error> {
        match self {
            Self::NotNeeded => Ok(None),
            Self::Missing(line) => Err(Error::credentials(line)),
            Self::Variable { key, .. } => Ok(Some(key.clone())),
            Self::Command(command) => {
                let mut cached = command.cached.lock().await;
                if cached.is_none() {
                    *cached = Some(command.run().await.map_err(|problem| {
                        let program = &command.program;
                        Error::credentials(format!("agent.api_key_cmd: `{program}` {problem}"))
                    })?);
                }
                Ok(cached.clone())
            }
        }
    }

    /// Makes the next request run the command again.
    pub async fn forget(&self) {
        if let Self::Command(command) = self {
            *command.cached.lock().await = None;
        }
    }
}

impl KeyCommand {
    /// The key is the first line, as password managers print notes below it.
    async fn run(&self) -> Result<Key, String> {
        let mut command = Command::new(&self.program);
        command.env_clear().envs(self.environment.inherited());
        command.args(&self.arguments).current_dir(&self.folder);
        let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(COMMAND_TIMEOUT, running)
            .await
            .map_err(|_| format!("did not end within {COMMAND_TIMEOUT:?}"))?
            .map_err(|error| format!("could not start: {error}"))?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let secret = printed.trim().lines().next().unwrap_or_default().trim();
        if !output.status.success() {
            let mut complaint = String::from_utf8_lossy(&output.stderr).into_owned();
            if !secret.is_empty() {
                complaint = complaint.replace(secret, "[hidden]");
            }
            return Err(format!("failed ({}) {complaint}", output.status));
        }
        match secret {
            "" => Err("printed no key".into()),
            _ if secret.starts_with(SUBSCRIPTION_PREFIX) => {
                Err(format!("printed no API key: {SUBSCRIPTION_ONLY}"))
            }
            _ => Ok(Key {
                secret: secret.into(),
                bearer: false,
            }),
        }
    }
}
