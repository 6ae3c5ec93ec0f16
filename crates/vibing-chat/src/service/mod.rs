//! What the server does for its clients. Each request is routed to the module of its area.

mod changes;
mod editor;
mod sessions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future::{self, BoxFuture, FutureExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use vibing_core::options::OnQuit;
use vibing_protocol::{ApprovalRequest, Call, Error, ErrorCode, Request, Session, State};
use vibing_tools::editor::EditorList;

use crate::actor::Chats;
use crate::client::{Caller, Client, Outbox};
use crate::library::Library;
use crate::outside_tools::OutsideTools;
use crate::{job, views};

/// The rest of a request, once all that must keep its order has been done.
pub type Work = BoxFuture<'static, Result<Value, Error>>;

#[derive(Default)]
pub struct Service {
    pub editors: Arc<EditorList>,
    clients: Mutex<BTreeMap<u64, Arc<Client>>>,
    last_client: AtomicU64,
    chats: Arc<Chats>,
    library: Library,
    outside_tools: OutsideTools,
}

impl Service {
    /// `is_command` says whether one of the server's own commands started the client.
    pub fn connect(&self, outbox: Outbox, is_command: bool) -> Arc<Client> {
        let id = self.last_client.fetch_add(1, Relaxed) + 1;
        let client = Arc::new(Client::new(id, outbox, is_command, self.editors.clone()));
        self.clients.lock().insert(id, client.clone());
        client
    }

    /// Its turns go on, unless its options say otherwise. Doing this twice does no harm.
    pub fn disconnect(&self, client: &Client) {
        let on_quit = client
            .editor()
            .and_then(|_| client.app().ok())
            .map(|app| app.options.agent.on_quit);
        client.gone.cancel();
        client.inline.cancel_all();
        client.views.lock().clear();
        self.editors.remove(client.id);
        for chat in self.chats.all() {
            let (id, on_quit) = (client.id, on_quit.unwrap_or(OnQuit::Continue));
            chat.tell(move |chat| views::client_left(chat, id, on_quit));
        }
        self.clients.lock().remove(&client.id);
    }

    pub fn has_clients(&self) -> bool {
        !self.clients.lock().is_empty()
    }

    /// Whether there is no client, and no chat is live.
    pub fn is_idle(&self) -> bool {
        !self.has_clients() && self.chats.all().is_empty()
    }

    /// Interrupts every turn and disconnects every client. The chats then save themselves, and end.
    pub fn stop(&self) {
        self.chats
            .all()
            .iter()
            .for_each(|chat| chat.tell(job::interrupt));
        let clients = self.clients.lock().clone();
        clients.values().for_each(|client| self.disconnect(client));
    }

    /// For a server that is being replaced: whether a turn can still finish here. One that waits with
    /// no view cannot, since new clients go to the new server.
    pub async fn has_work_to_finish(&self) -> bool {
        let can_finish = |it: &Session| {
            it.state == State::Running || it.state == State::Waiting && it.pid.is_some()
        };
        self.sessions().await.iter().any(can_finish)
    }

    /// Must be called in the order of the client's calls. Reports and the requests to the server
    /// itself are left to the caller.
    pub fn handle(
        self: &Arc<Self>,
        client: &Arc<Client>,
        request: Request,
        call: Call,
    ) -> Result<Work, Error> {
        if request.is_only_for_user() && client.is_command() {
            let message = "Only the user can do this, and this process was started by the agent.";
            return Err(Error::new(ErrorCode::Forbidden, message));
        }
        let caller = || Caller::new(client, call.view).map_err(Error::failed);
        Ok(match request {
            Request::Approval(ApprovalRequest::Answer { id, answer }) => {
                done(client.approvals.answer(id, answer))
            }
            Request::Chat(request) => editor::chat(self, caller()?, request, call)?,
            Request::Changes(request) => changes::handle(caller()?, request).boxed(),
            Request::Inline(request) => editor::inline(caller()?, request)?,
            Request::Library(request) => editor::library(self, caller()?, request, call)?,
            Request::Mcp(request) => editor::mcp(self, caller()?, request, call)?,
            Request::Permissions(request) => editor::permissions(self, caller()?, request, call)?,
            Request::Sessions(request) => {
                let work = sessions::handle(self.clone(), client.clone(), request);
                async { work.await.map_err(Error::failed) }.boxed()
            }
            Request::Leave {} => {
                let (service, client) = (self.clone(), client.clone());
                async move {
                    let running = service.left_running_by(&client).await;
                    service.disconnect(&client);
                    Ok(json!(running))
                }
                .boxed()
            }
            _ => {
                return Err(Error::new(
                    ErrorCode::BadRequest,
                    format!("{} is not handled here", call.method),
                ));
            }
        })
    }
}

fn done(result: impl serde::Serialize) -> Work {
    future::ok(json!(result)).boxed()
}
