//! Each live chat runs on a thread of its own, and handles one message at a time. The thread ends
//! when the chat has no view and no work.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use vibing_tools::workspace::resolve;

use crate::chat::Chat;
use crate::client::Caller;
use crate::{Error, Result, identity, job, memory, store};

/// How many idle chats keep their journals in memory: those that were used last.
const WARM: usize = 4;
/// After this long with no message, a chat frees what the disk has too.
const REST: Duration = Duration::from_secs(60);

type Message = Box<dyn FnOnce(&mut Chat) + Send>;

#[derive(Clone)]
pub struct ChatHandle {
    mailbox: mpsc::Sender<Message>,
    /// Canonical. No two live chats have the same.
    path: Arc<Mutex<PathBuf>>,
}

impl ChatHandle {
    /// Does nothing if the chat has ended.
    pub fn tell(&self, message: impl FnOnce(&mut Chat) + Send + 'static) {
        self.mailbox.send(Box::new(message)).ok();
    }

    /// The message is in the mailbox when this returns, so messages keep their order.
    pub fn ask<T, F>(&self, message: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Chat) -> T + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        self.tell(move |chat| drop(answer.send(message(chat))));
        let lost =
            |_| Error::refused("This chat has been closed, or met an internal error. Try again.");
        async move { answered.await.map_err(lost) }
    }

    pub fn set_path(&self, path: &Path) {
        *self.path.lock() = resolve(path);
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.path, &other.path)
    }
}

/// The live chats, the one that was used last first.
#[derive(Default)]
pub struct Chats(Mutex<Vec<ChatHandle>>);

impl Chats {
    /// Calls `send` with the chat whose file is `path`, and starts that chat if it is not live. It
    /// cannot end before it has handled what `send` sends.
    pub fn open<T>(
        self: &Arc<Self>,
        caller: &Caller,
        path: &Path,
        send: impl FnOnce(&ChatHandle) -> T,
    ) -> T {
        let key = resolve(path);
        let mut live = self.0.lock();
        if let Some(handle) = live.iter().find(|it| *it.path.lock() == key) {
            return send(handle);
        }
        let former = identity::former_path(&caller.app.places.state, path);
        if let Some(handle) = live
            .iter()
            .find(|it| Some(&*it.path.lock()) == former.as_ref())
        {
            handle.set_path(path);
            let path = path.to_owned();
            handle.tell(move |chat| store::follow_move(chat, &path));
            return send(handle);
        }
        let (mailbox, messages) = mpsc::channel();
        let handle = ChatHandle {
            mailbox,
            path: Arc::new(key.into()),
        };
        let chat = Chat::new(caller.clone(), handle.clone(), path.into());
        let (chats, runtime) = (self.clone(), tokio::runtime::Handle::current());
        std::thread::spawn(move || {
            let _runtime = runtime.enter();
            chats.run(chat, &messages);
        });
        live.push(handle.clone());
        send(&handle)
    }

    /// Notes that a chat is in use. The one that this pushes out of the warm ones frees memory.
    pub fn touch(&self, handle: &ChatHandle) {
        let mut live = self.0.lock();
        if let Some(at) = live.iter().position(|it| it.is(handle)) {
            live[..=at].rotate_right(1);
            if at >= WARM {
                live[WARM].tell(release);
            }
        }
    }

    pub fn all(&self) -> Vec<ChatHandle> {
        self.0.lock().clone()
    }

    fn run(&self, mut chat: Chat, messages: &Receiver<Message>) {
        let (mut next, mut timeout) = (None, REST);
        loop {
            let message = match next
                .take()
                .map_or_else(|| messages.recv_timeout(timeout), Ok)
            {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => {
                    release(&mut chat);
                    timeout = Duration::MAX;
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return,
            };
            timeout = REST;
            if catch_unwind(AssertUnwindSafe(|| message(&mut chat))).is_err() {
                job::interrupt(&mut chat);
                chat.error("An internal error stopped this. The log has the details.");
            }
            if chat.is_unused() {
                let mut live = self.0.lock();
                next = messages.try_recv().ok();
                if next.is_none() {
                    // Its lock and its background jobs must be gone before it can be started again.
                    let handle = chat.handle.clone();
                    drop(chat);
                    live.retain(|it| !it.is(&handle));
                    return;
                }
            }
        }
    }
}

fn release(chat: &mut Chat) {
    store::release(chat);
    memory::trim();
}
