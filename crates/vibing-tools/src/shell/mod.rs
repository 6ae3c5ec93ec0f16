//! Shell commands, and the child processes behind them.

mod bash;
mod capture;
pub mod child;
mod job;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

pub(crate) use capture::Capture;

use crate::registry::Tool;
use job::Job;

/// The Bash tool.
pub fn tool() -> impl Tool {
    bash::Bash
}

/// The commands of one chat. Dropping it ends those in the background.
#[derive(Default)]
pub struct Shell {
    jobs: Mutex<Jobs>,
    stopping: TaskTracker,
}

#[derive(Default)]
struct Jobs {
    started: u32,
    by_number: BTreeMap<u32, Arc<Job>>,
}

impl Shell {
    /// Ends every background command, and says how many there were.
    pub fn stop_all(&self) -> usize {
        std::mem::take(&mut self.jobs.lock().by_number).len()
    }

    /// Waits until the commands that were stopped can no longer write.
    pub async fn wait_until_stopped(&self) {
        self.stopping.close();
        self.stopping.wait().await;
    }

    fn keep(&self, job: Job) -> u32 {
        let mut jobs = self.jobs.lock();
        jobs.started += 1;
        let number = jobs.started;
        jobs.by_number.insert(number, Arc::new(job));
        number
    }

    fn job(&self, number: u32) -> Option<Arc<Job>> {
        self.jobs.lock().by_number.get(&number).cloned()
    }

    fn stop(&self, number: u32) {
        self.jobs.lock().by_number.remove(&number);
    }
}
