//! The requests of an editor: about its views, its inline actions, the library and MCP servers.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use vibing_agent::engine::Settings;
use vibing_core::options::PermissionMode;
use vibing_protocol::{
    Call, ChatRequest, Error, InlineRequest, LibraryRequest, McpAction, McpRequest,
    PermissionsRequest, Snapshot,
};
use vibing_tools::ledger::{self, Ledger};
use vibing_tools::workspace::Workspace;

use super::{Service, Work, done};
use crate::actor::ChatHandle;
use crate::approvals::OutsideChat;
use crate::chat::Chat;
use crate::client::Caller;
use crate::{identity, inline, template, views};

/// How long the start of an MCP server is waited for, so that the reply can say how it went.
const MCP_START_TIMEOUT: Duration = Duration::from_secs(10);

/// Has the chat of the caller's view take `snapshot`, and then run `action`.
fn in_view<T: Send + 'static>(
    service: &Service,
    caller: Caller,
    snapshot: Option<Snapshot>,
    action: impl FnOnce(&mut Chat) -> Result<T, Error> + Send + 'static,
) -> Result<BoxFuture<'static, Result<T, Error>>, Error> {
    let view = caller.view.ok_or_else(views::not_attached)?;
    let (path, new_session) = match snapshot.as_ref().filter(|it| it.revision.is_none()) {
        Some(it) if it.path.as_os_str().is_empty() => {
            Some(template::new_file(&caller.app, &it.folder)).unzip()
        }
        attaching => (attaching.map(|it| it.path.clone()), None),
    };
    let acting = caller.clone();
    let send = |handle: &ChatHandle| {
        let answer = handle.ask(move |chat| {
            chat.act_for(acting, |chat| {
                views::receive(chat, snapshot, new_session).and_then(|()| action(chat))
            })
        });
        (handle.clone(), answer)
    };
    let mut views = caller.client.views.lock();
    let (handle, answer) = match path {
        Some(path) => service.chats.open(&caller, &path, send),
        None => send(views.get(&view).ok_or_else(views::not_attached)?),
    };
    service.chats.touch(&handle);
    views.insert(view, handle);
    Ok(async {
        answer.await.map_err(|error| Error {
            message: error.to_string(),
            ..views::not_attached()
        })?
    }
    .boxed())
}

/// The ledger of a chat, and the files that it is about.
pub(super) fn ledger_of(chat: &mut Chat) -> crate::Result<(Arc<Ledger>, Workspace)> {
    let no_record = || crate::Error::refused("No changes are on record for this chat.");
    let records = identity::known(chat)?.ok_or_else(no_record)?;
    Ok((records.conversation.ledger, chat.workspace()?))
}

pub(super) async fn review(
    (ledger, workspace): (Arc<Ledger>, Workspace),
    request: ledger::Request,
) -> Result<Value, Error> {
    ledger
        .answer(&workspace, request)
        .await
        .map_err(Error::failed)
}

pub fn chat(
    service: &Service,
    caller: Caller,
    request: ChatRequest,
    call: Call,
) -> Result<Work, Error> {
    let (client, is_closing) = (
        caller.client.clone(),
        matches!(request, ChatRequest::Close {}),
    );
    if let ChatRequest::Review(request) = request {
        let found = in_view(service, caller, call.snapshot, |chat| {
            ledger_of(chat).map_err(Error::failed)
        })?;
        return Ok(async { review(found.await?, request).await }.boxed());
    }
    let handle =
        move |chat: &mut Chat| views::handle(chat, request, call.text).map(|()| Value::Null);
    let work = in_view(service, caller, call.snapshot, handle);
    if let (Some(view), true) = (call.view, is_closing) {
        client.views.lock().remove(&view);
    }
    work
}

pub fn inline(caller: Caller, request: InlineRequest) -> Result<Work, Error> {
    let Caller { client, app, .. } = caller.clone();
    Ok(match request {
        InlineRequest::Start(task) => done(
            client
                .inline
                .start(caller, task)
                .map_err(Error::failed)
                .map(|()| Value::Null)?,
        ),
        InlineRequest::Cancel { ids } => {
            client.inline.cancel(&ids);
            done(())
        }
        InlineRequest::Forget { id } => {
            client.inline.forget(id);
            done(())
        }
        InlineRequest::Continue { id } => async move {
            Ok(json!(
                client
                    .inline
                    .continue_as_chat(id)
                    .await
                    .map_err(Error::failed)?
            ))
        }
        .boxed(),
        InlineRequest::Quote { id, root, question } => async move {
            Ok(json!(
                inline::quote(&app, id, &root, &question)
                    .await
                    .map_err(Error::failed)?
            ))
        }
        .boxed(),
    })
}

pub fn library(
    service: &Arc<Service>,
    caller: Caller,
    request: LibraryRequest,
    call: Call,
) -> Result<Work, Error> {
    let (service, app) = (service.clone(), caller.app.clone());
    let (declared, folder) = match &request {
        LibraryRequest::Complete { asker, .. }
        | LibraryRequest::Commands { asker }
        | LibraryRequest::Files { asker, .. }
        | LibraryRequest::Warm { asker }
            if call.snapshot.is_none() =>
        {
            let chat = caller.client.views.lock().get(&asker.view).cloned();
            let asked = chat.map(|it| {
                it.ask(|chat| chat.settings().ok())
                    .map(|it| Ok(it.ok().flatten()))
            });
            (asked.map(FutureExt::boxed), asker.root.clone())
        }
        _ if call.view.is_some() => (
            Some(in_view(&service, caller, call.snapshot, |chat| {
                Ok(chat.settings().ok())
            })?),
            app.root.clone(),
        ),
        _ => (None, app.root.clone()),
    };
    Ok(async move {
        let declared = futures::future::OptionFuture::from(declared)
            .await
            .transpose()?
            .flatten();
        let answer = spawn_blocking(move || {
            let settings = declared.unwrap_or_else(|| Settings::configured(&app, &folder));
            service
                .library
                .answer(&app, request, &settings, &call.text.unwrap_or_default())
        });
        answer.await.map_err(Error::failed)?.map_err(Error::failed)
    }
    .boxed())
}

pub fn mcp(
    service: &Service,
    caller: Caller,
    request: McpRequest,
    call: Call,
) -> Result<Work, Error> {
    let (McpRequest::Command { action, folder }, Caller { client, app, view }) =
        (request, caller.clone());
    let settings = match view {
        Some(_) => in_view(service, caller, call.snapshot, |chat| {
            chat.settings().map_err(Error::failed)
        })?,
        None => futures::future::ok(Settings::configured(&app, &folder)).boxed(),
    };
    Ok(async move {
        let settings = settings.await?;
        let (servers, root) = (&app.servers, settings.mcp_folder());
        match action {
            McpAction::Start => servers.start(root),
            McpAction::Restart => servers.restart(root),
            McpAction::Stop => servers.stop(),
            McpAction::Status => {}
        }
        if matches!(action, McpAction::Start | McpAction::Restart) {
            servers.trust_project(root, &OutsideChat(client)).await;
            servers.tools(root, MCP_START_TIMEOUT).await;
        }
        Ok(json!(servers.status(root)))
    }
    .boxed())
}

pub fn permissions(
    service: &Service,
    caller: Caller,
    request: PermissionsRequest,
    call: Call,
) -> Result<Work, Error> {
    in_view(service, caller, call.snapshot, |chat| {
        let (app, settings) = (
            chat.caller.app.clone(),
            chat.settings().map_err(Error::failed)?,
        );
        let records = identity::known(chat).map_err(Error::failed)?;
        let (grants, id) = (
            app.grants(&settings.root),
            records.map(|it| it.conversation.id).unwrap_or_default(),
        );
        match request {
            PermissionsRequest::Overview {} => {}
            PermissionsRequest::Withdraw(grant) => {
                grants.withdraw(&id, &grant).map_err(Error::failed)?
            }
            PermissionsRequest::Distrust { subject } => {
                grants.distrust(&subject).map_err(Error::failed)?;
                app.servers.warm(settings.mcp_folder());
            }
        }
        Ok(json!({
            "lists": settings.lists,
            "modes": PermissionMode::ALL,
            "grants": grants.list(&id),
            "trusted": grants.trusted(),
            "refused": grants.refused(),
        }))
    })
}
