//! Starting `bash`, and ending all that it starts.

use std::io::{self, PipeWriter};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use futures::future::{BoxFuture, FutureExt, Shared};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use vibing_core::environment::Environment;

use super::child::{self, Group, KILL_TIME};
use crate::sandbox::{Launch, Report};

/// Nobody is there to page, edit or type a password.
const UNATTENDED: [(&str, &str); 6] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("NO_COLOR", "1"),
    ("TERM", "dumb"),
];

/// Dropping it ends the command and what that has started, within about a second.
pub enum Process {
    Group(Child, Option<Box<Group>>),
    /// In a process namespace, whose first process reports to `control`, and ends the others when
    /// that gets a byte or closes.
    Namespace {
        control: UnixStream,
        exit: Shared<BoxFuture<'static, ExitStatus>>,
    },
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Self::Namespace { control, .. } = self {
            rustix::io::write(control, &[0]).ok();
        }
    }
}

impl Process {
    /// Runs `line` in `folder`, confined if there is a `launch`.
    pub fn start(
        line: &str,
        folder: &Path,
        environment: &Environment,
        launch: Option<Launch>,
        output: PipeWriter,
    ) -> io::Result<Self> {
        let (mut command, control) = match launch {
            Some(launch) => (Command::from(launch.command), launch.control),
            None => (child::command("bash", environment), None),
        };
        command.args(["-c", "--", line]).current_dir(folder);
        // With `CDPATH`, `cd` would lead elsewhere than the policy thinks.
        command
            .envs(UNATTENDED)
            .env("PWD", folder)
            .env_remove("CDPATH");
        command.stderr(output.try_clone()?);
        let Some(control) = control else {
            let (child, group) = Group::spawn(command.stdin(Stdio::null()).stdout(output))?;
            return Ok(Self::Group(child, Some(Box::new(group))));
        };
        control.set_nonblocking(true)?;
        let mut child = command.spawn()?;
        let exit = tokio::spawn(async move { child.wait().await.unwrap_or_default() });
        Ok(Self::Namespace {
            control: UnixStream::from_std(control)?,
            exit: exit.map(Result::unwrap_or_default).boxed().shared(),
        })
    }

    /// Returns a future that ends when all the processes have, once this is dropped.
    pub fn ending(&self) -> BoxFuture<'static, ()> {
        match self {
            Self::Group(_, Some(group)) => group.ending().boxed(),
            Self::Group(_, None) => async {}.boxed(),
            Self::Namespace { exit, .. } => {
                let exit = exit.clone();
                async { drop(tokio::time::timeout(KILL_TIME, exit).await) }.boxed()
            }
        }
    }

    /// Waits for `bash`. Also returns whether something that it started is still running.
    pub async fn wait(&mut self) -> (ExitStatus, bool) {
        match self {
            Self::Group(child, group) => {
                let status = child.wait().await.unwrap_or_default();
                if let Some(ended) = group.take() {
                    *group = ended.survivors().await.map(Box::new);
                }
                (status, group.is_some())
            }
            Self::Namespace { control, exit } => {
                let mut bytes = [0; Report::SIZE];
                if control.read_exact(&mut bytes).await.is_err() {
                    // The sandbox could not be set up, and the output says why.
                    return (exit.await, false);
                }
                let report = Report::decode(bytes);
                (ExitStatus::from_raw(report.status), report.has_survivors)
            }
        }
    }
}
