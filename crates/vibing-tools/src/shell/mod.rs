//! Shell commands, and the child processes behind them.

mod bash;
mod capture;
pub mod child;
mod confined;
mod job;
mod process;
mod review;
mod spill;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod unsaved;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

pub use bash::ended_jobs;
pub(crate) use capture::Capture;
pub use review::review;
pub(crate) use spill::OUTPUT_FOLDER;
pub use spill::prune;

use crate::ledger::Unfinished;
use crate::registry::Tool;
use crate::sandbox::Enclosure;
use job::Job;

/// The Bash tool.
pub fn tool() -> impl Tool {
    bash::Bash
}

/// A rough test of what a command line or a script does.
pub(crate) fn has_any_word(line: &str, wanted: &[&str]) -> bool {
    let mut words = line.split(|it: char| !it.is_alphanumeric());
    words.any(|it| wanted.contains(&it))
}

/// The commands of one chat. Dropping it ends those in the background.
#[derive(Default)]
pub struct Shell {
    jobs: Mutex<Jobs>,
    stopping: TaskTracker,
    /// What has to follow the end of a command, before its changes are recorded.
    settling: TaskTracker,
    /// The files that commands have changed under a buffer with unsaved changes.
    overtaken: Mutex<Vec<PathBuf>>,
    /// What the last confined command could not read or change in the project.
    limits: Mutex<String>,
    /// Whether a command has been asked for.
    has_started: AtomicBool,
    /// Made when the first command is confined.
    enclosure: OnceCell<Arc<Enclosure>>,
    /// The unsaved files that the user did not want saved.
    left_unsaved: Mutex<HashSet<PathBuf>>,
    spills: Mutex<spill::Spills>,
}

#[derive(Default)]
struct Jobs {
    started: u32,
    by_number: BTreeMap<u32, Arc<Background>>,
}

/// A job, and the sandbox that it runs in, if any.
struct Background {
    job: Job,
    confined: Option<confined::Confined>,
    /// Records what the job changes until its turn ends. After that, it is the user who is at work.
    record: Mutex<Option<Unfinished>>,
    /// Whether the model knows that it has ended.
    is_told: AtomicBool,
}

impl Shell {
    /// Ends every background command, and says how many there were.
    pub fn stop_all(&self) -> usize {
        std::mem::take(&mut self.jobs.lock().by_number).len()
    }

    /// Whether a job may have changed files, which the ledger does not know yet.
    pub(crate) fn has_recording_jobs(&self) -> bool {
        self.jobs
            .lock()
            .by_number
            .values()
            .any(|it| it.record.lock().is_some())
    }

    /// Call this when a turn ends. The ledger has the jobs' changes once it is idle.
    pub fn end_records(&self) {
        for job in self.jobs.lock().by_number.values() {
            job.record.lock().take();
        }
    }

    /// Waits until the commands that were stopped can no longer write.
    pub async fn wait_until_stopped(&self) {
        self.stopping.close();
        self.stopping.wait().await;
    }

    /// Also waits for what has to follow their end.
    pub(crate) async fn wait_until_settled(&self) {
        self.wait_until_stopped().await;
        self.settling.close();
        self.settling.wait().await;
    }

    pub(crate) fn note_overtaken(&self, paths: impl Iterator<Item = PathBuf>) {
        self.overtaken.lock().extend(paths);
    }

    /// For the model, what the sandbox keeps from commands in this project. It may be empty.
    pub fn limits(&self) -> String {
        self.limits.lock().clone()
    }

    /// A shell that only waits for what this one stops.
    fn without_jobs(&self) -> Self {
        Self {
            stopping: self.stopping.clone(),
            settling: self.settling.clone(),
            ..Self::default()
        }
    }

    fn keep(&self, job: Background) -> u32 {
        let mut jobs = self.jobs.lock();
        jobs.started += 1;
        let number = jobs.started;
        jobs.by_number.insert(number, Arc::new(job));
        number
    }

    fn job(&self, number: u32) -> Option<Arc<Background>> {
        self.jobs.lock().by_number.get(&number).cloned()
    }

    fn stop(&self, number: u32) {
        self.jobs.lock().by_number.remove(&number);
    }
}
