//! The order of the actions that may change something, and the way to stop any task.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Queue {
    /// The lowest id is the one that runs.
    in_line: watch::Sender<BTreeSet<u64>>,
    cancels: Mutex<HashMap<u64, CancellationToken>>,
}

/// A task's place. Dropping it lets the next one run.
pub struct Ticket {
    queue: Arc<Queue>,
    id: u64,
    pub cancel: CancellationToken,
}

impl Queue {
    /// A task that is not `in_line` waits for none, and none waits for it.
    pub fn join(self: &Arc<Self>, id: u64, in_line: bool) -> Ticket {
        let cancel = CancellationToken::new();
        self.cancels.lock().insert(id, cancel.clone());
        self.in_line
            .send_if_modified(|line| in_line && line.insert(id));
        Ticket {
            queue: self.clone(),
            id,
            cancel,
        }
    }

    /// The last first, so that none gets its turn in between.
    pub fn cancel(&self, ids: &BTreeSet<u64>) {
        let cancels = self.cancels.lock();
        let chosen = ids.iter().rev().filter_map(|id| cancels.get(id));
        chosen.for_each(CancellationToken::cancel);
    }
}

impl Ticket {
    pub async fn wait(&self) {
        let may_run =
            |line: &BTreeSet<u64>| line.first() == Some(&self.id) || !line.contains(&self.id);
        self.queue.in_line.subscribe().wait_for(may_run).await.ok();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.queue.cancels.lock().remove(&self.id);
        self.queue
            .in_line
            .send_if_modified(|line| line.remove(&self.id));
    }
}
