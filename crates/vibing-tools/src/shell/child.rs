//! Child processes that inherit no secret and cannot outlive the server.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use bstr::ByteSlice;
use rustix::fs::Access;
use rustix::process::{Pid, test_kill_process_group};
use tokio::process::{Child, Command};
use vibing_core::environment::Environment;

use crate::project::holds_home;
use crate::workspace::resolve;

const SYSTEM_PATH: &str = "/usr/bin:/bin";

/// The editor's socket is among them, since whoever has it passes every rule.
const HIDDEN: [&str; 6] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "OPENAI_API_KEY",
    "NVIM",
    "NVIM_LISTEN_ADDRESS",
];

/// Waits inside a process group until its input closes, and then ends the group. It also ends the
/// groups that the command has started in our session, as `timeout` does: those whose parent is
/// ours, and those that have the variable `$1`. The kernel closes the input however the server ends.
/// TERM comes first, so that programs can remove their lock files.
const KEEPER: &str = r#"
trap '' HUP INT TERM
read -r _
marked=$(grep -lsxz "$1" /proc/[0-9]*/environ | tr -d '\n')
others=$(ps -A -o pid= -o ppid= -o pgid= -o sess= | awk -v self=$$ -v marked="$marked" '
  { parent[$1] = $2; group[$1] = $3; session[$1] = $4 }
  END {
    ours[group[self]]
    do {
      more = 0
      for (p in parent) {
        is_marked = index(marked, "/" p "/") && session[p] == session[self]
        if (!(group[p] in ours) && (is_marked || group[parent[p]] in ours)) {
          ours[group[p]]; more = 1; print "-" group[p]
        }
      }
    } while (more)
  }')
kill -s TERM -- $others 0
sleep 1
kill -s KILL -- $others 0
"#;

/// By when the keeper has killed what is left.
pub const KILL_TIME: Duration = Duration::from_millis(1500);

/// Has the same value in a command and in all that the command starts.
const GROUP: &str = "VIBING_GROUP";

/// Holds the server's process id in every child, so that the server knows its own commands.
pub const SERVER_PID: &str = "VIBING_SERVER_PID";

/// Finds a program in the client's PATH. Given a bare name and a PATH that is not its own, the standard
/// library forks the whole server to do that.
pub fn locate(program: &OsStr, path: Option<&OsStr>) -> PathBuf {
    let is_name = !program.as_encoded_bytes().contains(&b'/');
    let path = path.filter(|_| is_name);
    let folders = path.into_iter().flat_map(std::env::split_paths);
    let mut files = folders
        .take_while(|it| it.is_absolute())
        .map(|it| it.join(program));
    let found = files.find(|it| it.is_file() && rustix::fs::access(it, Access::EXEC_OK).is_ok());
    found.unwrap_or(program.into())
}

/// The client's PATH without the folders of the project at `top`, such as `.venv/bin`. A confined
/// command can write those, so the server must not run its own programs from them.
pub fn path_outside(top: &Path, environment: &Environment) -> OsString {
    let folders = std::env::split_paths(environment.get("PATH").unwrap_or(SYSTEM_PATH.as_ref()));
    let is_project = !holds_home(top);
    let outside =
        folders.filter(|it| it.is_absolute() && !(is_project && resolve(it).starts_with(top)));
    std::env::join_paths(outside).unwrap_or_default()
}

/// A command with the client's variables, except for API keys and the editor's socket.
pub fn command(program: impl AsRef<OsStr>, environment: &Environment) -> Command {
    let mut command = Command::new(locate(program.as_ref(), environment.get("PATH")));
    command.arg0(program);
    command.env_clear().envs(environment.inherited());
    for name in HIDDEN {
        command.env_remove(name);
    }
    command.env(SERVER_PID, std::process::id().to_string());
    command
}

/// A child and all that it starts. Dropping this ends them, within about a second.
pub struct Group {
    id: Pid,
    keeper: Child,
    /// [`GROUP`] and its value, as they stand in a process's environment.
    marker: String,
    /// Where the keeper finds `ps` and `awk`, after the system's folders.
    path: Option<OsString>,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let mut variables = command.as_std().get_envs();
        let path = variables.find(|(name, _)| *name == "PATH");
        let path = path.and_then(|(_, value)| value.map(OsString::from));
        let value = format!("{:x}", fastrand::u64(..));
        let marker = format!("{GROUP}={value}");
        // The keeper comes first, so that the child is never without one.
        let mut keeper = keeper(None, &marker, path.as_deref())?;
        let id = keeper
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let id = id.ok_or_else(|| io::Error::other("sh ended at once"))?;
        command.env(GROUP, value).process_group(id.as_raw_pid());
        match command.spawn() {
            Ok(child) => Ok((
                child,
                Self {
                    id,
                    keeper,
                    marker,
                    path,
                },
            )),
            Err(error) => keeper.start_kill().and(Err(error)),
        }
    }

    /// Returns a future that ends when the child and what it started have, once the group is dropped.
    pub fn ending(&self) -> impl Future<Output = ()> + Send + use<> {
        let (marker, id) = (self.marker.clone(), self.id);
        let gone = async move {
            // Only Linux can tell sooner.
            while !cfg!(target_os = "linux") || is_in_session(&marker, id) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        async {
            tokio::time::timeout(KILL_TIME, gone)
                .await
                .unwrap_or_default()
        }
    }

    /// For when the child has ended. Returns the group if anything that it started still runs.
    pub async fn survivors(mut self) -> Option<Self> {
        self.keeper.start_kill().ok()?;
        self.keeper.wait().await.ok()?;
        let group = test_kill_process_group(self.id).is_ok().then_some(self.id);
        if group.is_none() && !is_in_session(&self.marker, self.id) {
            return None;
        }
        self.keeper = keeper(group, &self.marker, self.path.as_deref()).ok()?;
        Some(self)
    }
}

/// Whether a process in our session has `variable`. One that has left the session is a daemon, such
/// as an SSH agent, which is meant to stay. Only processes from `first` on are looked at.
fn is_in_session(variable: &str, first: Pid) -> bool {
    let read = |file: String| std::fs::read(format!("/proc/{file}")).unwrap_or_default();
    let session = |process: &str| {
        let stat = read(format!("{process}/stat"));
        let (_, fields) = stat.rsplit_once_str(") ")?;
        fields.split_str(" ").nth(3).map(<[u8]>::to_vec)
    };
    let last = read("sys/kernel/ns_last_pid".into());
    let last = last.to_str_lossy().trim().parse().unwrap_or(i32::MAX);
    // Process ids start again from the lowest when they run out.
    let is_newer = |id: i32| last < first.as_raw_pid() || id > first.as_raw_pid();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let names = entries.filter_map(|it| it.file_name().into_string().ok());
    names.filter(|it| it.parse().is_ok_and(is_newer)).any(|it| {
        let variables = read(format!("{it}/environ"));
        variables
            .split_str("\0")
            .any(|it| it == variable.as_bytes())
            && session(&it) == session("self")
    })
}

/// Joins `group`, or leads a new one.
fn keeper(group: Option<Pid>, marker: &str, path: Option<&OsStr>) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", KEEPER, "vibing-keeper", marker])
        .env_clear()
        .env(
            "PATH",
            [SYSTEM_PATH.as_ref(), path.unwrap_or("/".as_ref())].join(":".as_ref()),
        )
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(Pid::as_raw(group))
        .spawn()
}
