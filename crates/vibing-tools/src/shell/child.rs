//! Child processes that inherit no secret and cannot outlive the server.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::Stdio;

use rustix::process::{Pid, test_kill_process_group};
use tokio::process::{Child, Command};
use vibing_core::environment::Environment;

/// The editor's socket is among them, since whoever has it passes every rule.
const HIDDEN: [&str; 6] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "OPENAI_API_KEY",
    "NVIM",
    "NVIM_LISTEN_ADDRESS",
];

/// Waits inside a process group until its input closes, and then ends the group, along with any
/// that its members have started, as `timeout` does. The kernel closes that input however the
/// server ends. TERM comes first, so that programs can remove their lock files.
const KEEPER: &str = r#"
trap '' HUP INT TERM
read -r _
others=$(ps -A -o pid= -o ppid= -o pgid= | awk -v own="${1:-$$}" '
  { parent[$1] = $2; group[$1] = $3 }
  END {
    ours[own]
    do {
      more = 0
      for (p in parent)
        if (!(group[p] in ours) && group[parent[p]] in ours) { ours[group[p]]; more = 1; print "-" group[p] }
    } while (more)
  }')
kill -s TERM -- $others 0
sleep 1
kill -s KILL -- $others 0
"#;

/// Holds the server's process id in every child, so that the server knows its own commands.
pub const SERVER_PID: &str = "VIBING_SERVER_PID";

/// A command with the client's variables, except for API keys and the editor's socket.
pub fn command(program: impl AsRef<OsStr>, environment: &Environment) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(environment.inherited());
    for name in HIDDEN {
        command.env_remove(name);
    }
    command.env(SERVER_PID, std::process::id().to_string());
    command
}

/// A child and all that it starts. Dropping this ends them, within about a second.
pub struct Group {
    id: i32,
    keeper: Child,
    /// Where the keeper finds `ps` and `awk`.
    path: Option<OsString>,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        // The keeper comes first, so that the child is never without one.
        let path = command
            .as_std()
            .get_envs()
            .find(|(name, _)| *name == "PATH");
        let path = path.and_then(|(_, value)| value.map(OsString::from));
        let mut keeper = keeper(None, path.as_deref())?;
        let id = keeper.id().and_then(|id| id.try_into().ok());
        let id = id.ok_or_else(|| io::Error::other("sh ended at once"))?;
        match command.process_group(id).spawn() {
            Ok(child) => Ok((child, Self { id, keeper, path })),
            Err(error) => keeper.start_kill().and(Err(error)),
        }
    }

    /// For when the child has ended: the group, if anything that it started is still in it.
    pub async fn survivors(mut self) -> Option<Self> {
        self.keeper.start_kill().ok()?;
        self.keeper.wait().await.ok()?;
        test_kill_process_group(Pid::from_raw(self.id)?).ok()?;
        self.keeper = keeper(Some(self.id), self.path.as_deref()).ok()?;
        Some(self)
    }
}

/// Joins `group`, or leads a new one.
fn keeper(group: Option<i32>, path: Option<&OsStr>) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", KEEPER, "vibing-keeper"])
        .args(group.map(|id| id.to_string()))
        .env_clear()
        .envs(path.map(|path| ("PATH", path)))
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(group.unwrap_or(0))
        .spawn()
}
