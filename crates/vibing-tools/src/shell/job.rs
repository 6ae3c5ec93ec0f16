//! One running command, and whatever it leaves running.

use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use vibing_core::environment::Environment;

use super::capture::Capture;
use super::process::Process;
use crate::sandbox::Launch;

/// How much unread output is held. Beyond that, the middle is lost.
const KEPT: usize = 8 << 20;
/// How much the user sees in one update, and how often.
const SHOWN: usize = 8_000;
const UPDATE: Duration = Duration::from_millis(50);
/// A command that writes this much unread is taken to be stuck in a loop.
pub const FLOOD: usize = 256 << 20;
/// More than a pipe holds.
const PIPE: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Ended {
        status: ExitStatus,
        /// Whether something that it started is still running.
        survivors: bool,
    },
    Flooded,
}

impl State {
    pub fn has_processes(self) -> bool {
        matches!(
            self,
            Self::Running
                | Self::Ended {
                    survivors: true,
                    ..
                }
        )
    }
}

/// Dropping it ends the command's whole process group.
pub struct Job {
    output: Arc<Mutex<Output>>,
    state: watch::Receiver<State>,
    _task: AbortOnDropHandle<()>,
    ending: Mutex<Option<BoxFuture<'static, ()>>>,
    stopping: TaskTracker,
}

impl Drop for Job {
    fn drop(&mut self) {
        let has_ended = matches!(
            *self.state.borrow(),
            State::Ended {
                survivors: false,
                ..
            }
        );
        let ending = self.ending.lock().take().filter(|_| !has_ended);
        if let (Some(ending), Ok(runtime)) = (ending, Handle::try_current()) {
            self.stopping.spawn_on(ending, &runtime);
        }
    }
}

struct Output {
    kept: Capture,
    shown: Capture,
}

impl Job {
    /// Once the job is dropped, `stopping` waits for its processes to end.
    pub fn start(
        line: &str,
        folder: &Path,
        environment: &Environment,
        launch: Option<Launch>,
        stopping: &TaskTracker,
    ) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let pipe = Receiver::from_owned_fd(reader.into())?;
        let process = Process::start(line, folder, environment, launch, writer)?;
        let output = Arc::new(Mutex::new(Output {
            kept: Capture::new(KEPT),
            shown: Capture::new(SHOWN),
        }));
        let (report, state) = watch::channel(State::Running);
        let pump = Pump {
            pipe,
            output: output.clone(),
            buffer: vec![0; 64 << 10],
        };
        let ending = Mutex::new(Some(process.ending()));
        let task = tokio::spawn(pump.run(process, report));
        Ok(Self {
            output,
            state,
            _task: AbortOnDropHandle::new(task),
            ending,
            stopping: stopping.clone(),
        })
    }

    /// Waits for the command to end, for no longer than `limit`, and passes its output to `show`.
    pub async fn wait(&self, limit: Duration, show: &(dyn Fn(&str) + Sync)) -> State {
        let mut state = self.state.clone();
        let mut ended = std::pin::pin!(tokio::time::timeout(limit, async {
            drop(state.wait_for(|state| *state != State::Running).await);
        }));
        loop {
            let done = tokio::time::timeout(UPDATE, &mut ended).await.is_ok();
            let text = self.output.lock().shown.take();
            if !text.is_empty() {
                show(&text);
            }
            if done {
                return *self.state.borrow();
            }
        }
    }

    pub fn state(&self) -> State {
        *self.state.borrow()
    }

    /// The output since this was last called.
    pub fn take_output(&self) -> String {
        self.output.lock().kept.take()
    }
}

struct Pump {
    pipe: Receiver,
    output: Arc<Mutex<Output>>,
    buffer: Vec<u8>,
}

impl Pump {
    async fn run(mut self, mut process: Process, report: watch::Sender<State>) {
        let (status, survivors) = tokio::select! {
            ended = process.wait() => ended,
            () = self.until_flooded() => {
                report.send_replace(State::Flooded);
                return;
            }
        };
        self.drain();
        report.send_replace(State::Ended { status, survivors });
        if survivors {
            self.until_flooded().await;
            report.send_replace(State::Flooded);
        }
    }

    async fn until_flooded(&mut self) {
        while let Ok(count @ 1..) = self.pipe.read(&mut self.buffer).await {
            if self.keep(count) > FLOOD {
                return;
            }
        }
        std::future::pending().await
    }

    /// Takes what the pipe holds now. A survivor may keep it open, or keep filling it.
    fn drain(&mut self) {
        let mut taken = 0;
        while taken < PIPE
            && let Ok(count @ 1..) = rustix::io::read(&self.pipe, &mut self.buffer[..])
        {
            self.keep(count);
            taken += count;
        }
    }

    /// Returns the amount that is unread.
    fn keep(&self, count: usize) -> usize {
        let mut output = self.output.lock();
        output.shown.push(&self.buffer[..count]);
        output.kept.push(&self.buffer[..count]);
        output.kept.total()
    }
}
