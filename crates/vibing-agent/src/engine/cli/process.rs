//! A child that speaks JSON Lines.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use vibing_tools::shell::child::Group;

use super::wire::Line;

/// How long the exit status is waited for, once the output has ended.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Dropping it ends the child.
pub struct Process {
    input: UnboundedSender<String>,
    output: Split<BufReader<ChildStdout>>,
    complaints: File,
    exit: JoinHandle<io::Result<ExitStatus>>,
    _group: Group,
}

impl Process {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let complaints = tempfile::tempfile()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut child, group) = Group::spawn(command.stderr(complaints.try_clone()?))?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (input, lines) = unbounded_channel();
        Ok(Self {
            input,
            output: BufReader::new(stdout).split(b'\n'),
            complaints,
            exit: tokio::spawn(feed(child, stdin, lines)),
            _group: group,
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.exit.is_finished()
    }

    /// A child that has ended is noticed by the next read.
    pub fn write(&self, line: &Value) {
        self.input.send(format!("{line}\n")).ok();
    }

    /// The next line that makes sense, or how the child ended.
    pub async fn read(&mut self) -> Result<Line, String> {
        while let Ok(Some(bytes)) = self.output.next_segment().await {
            match serde_json::from_slice(&bytes) {
                Ok(line) => return Ok(line),
                Err(error) => tracing::warn!(%error, "passing over a line from claude"),
            }
        }
        let status = match tokio::time::timeout(EXIT_TIMEOUT, &mut self.exit).await {
            Ok(Ok(Ok(status))) => format!(" ({status})"),
            _ => String::new(),
        };
        let mut said = Vec::new();
        let complaints = &mut self.complaints;
        (complaints
            .rewind()
            .and_then(|()| complaints.read_to_end(&mut said)))
        .ok();
        let said = String::from_utf8_lossy(&said);
        Err(match said.trim().lines().last() {
            Some(last) => format!("the program ended{status}: {last}"),
            None => format!("the program ended{status}; send again to go on"),
        })
    }
}

/// The input stays open until the child has ended. Were it closed first, the child would fail the
/// calls that it waits for, and spend a request on telling the model.
async fn feed(
    mut child: Child,
    mut stdin: ChildStdin,
    mut lines: UnboundedReceiver<String>,
) -> io::Result<ExitStatus> {
    loop {
        tokio::select! {
            status = child.wait() => return status,
            Some(line) = lines.recv() => drop(stdin.write_all(line.as_bytes()).await),
        }
    }
}
