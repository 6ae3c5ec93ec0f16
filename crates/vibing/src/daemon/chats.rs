//! The open chats, by the id that Lua gave each.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use vibing_agent::App;
use vibing_agent::chat::{Chat, Snapshot};

use super::memory;
use crate::Failure;

/// How many idle chats keep their journals in memory: those that were visited last.
const WARM: usize = 4;

#[derive(Clone)]
struct Open {
    chat: Arc<Mutex<Chat>>,
    visits: TaskTracker,
}

#[derive(Default)]
pub struct Chats {
    open: Mutex<BTreeMap<u64, Open>>,
    /// The latest first.
    warm: Mutex<VecDeque<u64>>,
}

impl Chats {
    /// Must be called in the order of the calls. A snapshot holds only what has changed, so one that
    /// came after its chat's close, and began a new chat, would be saved as the whole text.
    pub fn admit(&self, app: Arc<App>, id: u64) {
        self.open.lock().entry(id).or_insert_with(|| Open {
            chat: Arc::new(Mutex::new(Chat::new(app, id))),
            visits: TaskTracker::new(),
        });
    }

    /// Runs `action` on the chat that `snapshot` describes, off the runtime's own threads. A close
    /// that comes once this has returned waits for it.
    pub fn visit<T, F>(
        &self,
        app: Arc<App>,
        snapshot: Option<Snapshot>,
        action: F,
    ) -> impl Future<Output = Result<T, Failure>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Chat) -> vibing_agent::Result<T> + Send + 'static,
    {
        let visit = snapshot.and_then(|snapshot| {
            let open = self.open.lock();
            let Open { chat, visits } = open.get(&snapshot.id)?.clone();
            let cold = self.touch(snapshot.id).and_then(|id| open.get(&id));
            let visit = visits.spawn_blocking(move || chat.lock().visit(app, snapshot, action));
            if let Some(cold) = cold {
                memory::give_back(vec![cold.chat.clone()]);
            }
            Some(visit)
        });
        async { Ok(visit.ok_or("this request needs an open chat")?.await??) }
    }

    /// Gives the chat that is no longer warm.
    fn touch(&self, id: u64) -> Option<u64> {
        let mut warm = self.warm.lock();
        warm.retain(|&other| other != id);
        warm.push_front(id);
        (warm.len() > WARM).then(|| warm.pop_back())?
    }

    pub fn all(&self) -> Vec<(u64, Arc<Mutex<Chat>>)> {
        let open = self.open.lock();
        open.iter().map(|(id, it)| (*id, it.chat.clone())).collect()
    }

    /// Returns once the chat's turn has ended and its lock is free.
    pub async fn close(&self, id: u64) {
        let Some(Open { chat, visits }) = self.open.lock().remove(&id) else {
            return;
        };
        visits.close();
        visits.wait().await;
        let job = chat.lock().close();
        if let Some(job) = job {
            job.await.ok();
        }
    }
}
