//! Chats as they are seen and used from outside their buffers: from a shell, or from another Neovim.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use vibing_core::chat::error_line;
use vibing_core::chat::mention::Draft;
use vibing_core::options::OnQuit;
use vibing_protocol::{
    Attendance, ChatId, Instance, Progress, Session, SessionsRequest as Request, State, TurnResult,
    Update,
};
use vibing_tools::git;
use vibing_tools::project::Project;
use vibing_tools::workspace::resolve;

use super::{Service, editor};
use crate::chat::{Chat, project_of};
use crate::client::{Caller, Client};
use crate::commands::AutoTitle;
use crate::text::ViewId;
use crate::turn::{self, Remote};
use crate::{Error, Failure, Result, identity, job, store, template};

/// In characters.
const TASK_LENGTH: usize = 60;
/// A chat that takes longer to describe itself is left out of a list.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(2);
/// An editor that takes longer to say where it is counts as being where it started.
const FOLDER_TIMEOUT: Duration = Duration::from_millis(200);

pub async fn handle(
    service: Arc<Service>,
    client: Arc<Client>,
    request: Request,
) -> Result<Value, Failure> {
    let caller = || Caller::new(&client, None);
    Ok(match request {
        Request::List { folder } => {
            let mut sessions = service.sessions().await;
            sessions.retain(|it| folder.iter().all(|folder| is_related(&it.folder, folder)));
            json!(sessions)
        }
        Request::Show { pid, view } => {
            let editor = service.editors.get(service.neovim(pid)?.id);
            editor
                .ok_or("That Neovim cannot be reached.")?
                .call("sessions.show", view.into())
                .await?
        }
        Request::Answer { chat, id, answer } => {
            let answered = service.in_chat(caller()?, &chat, move |chat| {
                let approval = chat.approval.clone().filter(|it| id.is_none_or(|id| id == it.id));
                approval.filter(|it| turn::answer(chat, it.id, answer)).ok_or_else(|| {
                    Error::refused(match chat.info.state {
                        _ if id.is_some() => "That approval is no longer waiting.",
                        State::Waiting => "This chat has a question, and not an approval. `vibing send` answers it.",
                        _ => "This chat is not waiting for an approval.",
                    })
                })
            });
            json!(answered.await?)
        }
        Request::Send {
            chat,
            text,
            read_only,
            attendance,
        } => {
            json!(
                service
                    .send(
                        caller()?,
                        chat,
                        Remote {
                            text,
                            read_only,
                            attendance
                        }
                    )
                    .await?
            )
        }
        Request::Follow { chat } => {
            let follow = |chat: &mut Chat| {
                let outbox = chat.caller.client.outbox.clone();
                let ended = chat.live().map(|it| it.inner.lock().followers.add(outbox));
                Ok(ended.ok_or_else(|| repeat_last_reply(chat)))
            };
            match service.in_chat(caller()?, &chat, follow).await? {
                Ok(ended) => json!(ended.await?),
                Err(last) => json!(last),
            }
        }
        Request::Cancel { chat } => {
            let cancel = |chat: &mut Chat| {
                let ended = chat
                    .live()
                    .map(|it| it.inner.lock().followers.add(crate::Outbox::new(drop)));
                Ok((job::cancel(chat), ended))
            };
            let (was_running, ended) = service.in_chat(caller()?, &chat, cancel).await?;
            futures::future::OptionFuture::from(ended).await;
            was_running.into()
        }
        Request::Review { chat, request } => {
            editor::review(
                service.in_chat(caller()?, &chat, editor::ledger_of).await?,
                request,
            )
            .await?
        }
        Request::Instances {} => json!(service.instances(&client.folder()).await),
        Request::Call { pid, caller, call } => {
            let (host, folder) = (Caller::new(&service.neovim(pid)?, None)?, client.folder());
            if service
                .folder_if_serving(&host.client, &folder)
                .await
                .is_none()
            {
                return Err(
                    "That Neovim has moved to another project, or turned mcp.enabled off.".into(),
                );
            }
            let result = tokio::select! {
                result = service.outside_tools.call(&host, &folder, caller, call) => result?,
                () = client.gone.cancelled() => return Ok(Value::Null),
                () = host.client.gone.cancelled() => return Err("That Neovim has closed.".into()),
            };
            json!(result)
        }
    })
}

/// Tells the caller how the last turn of an idle chat ended.
fn repeat_last_reply(chat: &Chat) -> Option<TurnResult> {
    let document = chat.text.document();
    let reply = document.exchanges().last()?.reply?;
    let note = Progress::Note("This chat is not running. Its last reply:".into());
    for progress in [note, Progress::Step(reply.prose())] {
        chat.caller.client.outbox.send(&Update::Progress(progress));
    }
    let (text, prefix) = (reply.text(), error_line(""));
    Some(TurnResult {
        error: text
            .lines()
            .rev()
            .find_map(|it| it.strip_prefix(&prefix))
            .map(Into::into),
        ..TurnResult::default()
    })
}

/// A live chat, with those who are involved in it.
struct Described {
    session: Session,
    views: Vec<ViewId>,
    /// The client that started its job.
    sender: Option<u64>,
}

fn describe(chat: &Chat) -> Option<Described> {
    let path = chat.file.path.to_string_lossy().into_owned();
    let document = (chat.is_loaded() && !chat.is_unused()).then(|| chat.text.document())?;
    let first = document.exchanges().iter().find_map(|it| it.message);
    let first = first.map(|it| Draft::parse(&it.text()).message);
    let task = chat
        .info
        .title
        .clone()
        .or(first)
        .unwrap_or("(no message yet)".into());
    let task = task.lines().next().unwrap_or_default().chars();
    let id = identity::own_id(chat)
        .ok()
        .flatten()
        .unwrap_or_else(|| ChatId::of(&path));
    let folder = chat.settings().map_or(chat.folder.clone(), |it| it.folder);
    let session = Session {
        id: id.short().into(),
        state: chat.info.state,
        task: task
            .filter(|it| !it.is_control())
            .take(TASK_LENGTH)
            .collect(),
        branch: git::branch(&folder),
        approval: chat.approval.clone(),
        pid: None,
        view: None,
        tmux: None,
        folder,
        path,
    };
    Some(Described {
        session,
        views: chat.text.views(),
        sender: chat.job.as_ref().map(|it| it.client),
    })
}

/// Whether someone in `folder` is in the project of `own`.
fn is_related(own: &Path, folder: &Path) -> bool {
    let (ours, theirs) = (Project::of(own), Project::of(folder));
    ours.main == theirs.main
        || !theirs.work_tree.join(".git").exists() && theirs.main.starts_with(ours.main)
}

impl Service {
    async fn described(&self) -> Vec<Described> {
        let chats = self.chats.all();
        let asked = chats
            .iter()
            .map(|it| tokio::time::timeout(DESCRIBE_TIMEOUT, it.ask(|chat| describe(chat))));
        join_all(asked)
            .await
            .into_iter()
            .filter_map(|it| it.ok()?.ok()?)
            .collect()
    }

    /// Every live chat: first those that wait, then those that run.
    pub(super) async fn sessions(&self) -> Vec<Session> {
        let sessions = self.described().await.into_iter().map(
            |Described {
                 mut session, views, ..
             }| {
                let shown = views
                    .first()
                    .and_then(|it| Some((self.clients.lock().get(&it.client)?.clone(), it.number)));
                if let Some((client, view)) = shown {
                    (session.pid, session.view, session.tmux) =
                        (client.editor().map(|it| it.pid), Some(view), client.pane());
                }
                session
            },
        );
        let mut sessions: Vec<_> = sessions.collect();
        sessions.sort_by_key(|it| {
            (
                it.state != State::Waiting,
                it.state == State::Idle,
                it.pid,
                it.view,
            )
        });
        sessions
    }

    /// The busy chats that `client` shows or started, and that go on when it ends.
    pub(super) async fn left_running_by(&self, client: &Client) -> Vec<Session> {
        let cancels = client
            .app()
            .is_ok_and(|it| it.options.agent.on_quit == OnQuit::Cancel);
        let chats = self.described().await.into_iter().filter(|chat| {
            let (own, others): (Vec<&ViewId>, Vec<_>) =
                chat.views.iter().partition(|it| it.client == client.id);
            let is_involved =
                chat.sender == Some(client.id) || chat.sender.is_some() && !own.is_empty();
            is_involved && !(cancels && others.is_empty())
        });
        chats.map(|it| it.session).collect()
    }

    fn neovim(&self, pid: u32) -> Result<Arc<Client>, Failure> {
        let clients = self.clients.lock();
        let found = clients
            .values()
            .rfind(|it| it.editor().is_some_and(|it| it.pid == pid));
        Ok(found.cloned().ok_or("That Neovim is no longer running.")?)
    }

    /// Where the Neovim `client` is, if it takes MCP clients from `folder`.
    async fn folder_if_serving(&self, client: &Client, folder: &Path) -> Option<PathBuf> {
        client
            .editor()
            .and(client.app().ok().filter(|it| it.options.mcp.enabled))?;
        let editor = self.editors.get(client.id)?;
        let answer =
            tokio::time::timeout(FOLDER_TIMEOUT, editor.call("sessions.folder", Value::Null)).await;
        let answer = answer
            .ok()
            .and_then(|it| Some(PathBuf::from(it.ok()?.as_str()?)));
        Some(answer.unwrap_or(client.folder())).filter(|own| is_related(own, folder))
    }

    async fn instances(&self, folder: &Path) -> Vec<Instance> {
        let chats = self.described().await;
        let clients = self.clients.lock().clone();
        let instances = clients.values().map(async |client| {
            let shown = chats
                .iter()
                .filter(|it| it.views.iter().any(|it| it.client == client.id));
            Some(Instance {
                tasks: shown.map(|it| it.session.task.clone()).collect(),
                pid: client.editor()?.pid,
                folder: self.folder_if_serving(client, folder).await?,
            })
        });
        join_all(instances.collect::<Vec<_>>())
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// The file of the chat that `name` stands for. The caller's project comes before the others,
    /// except for live chats.
    async fn find(&self, caller: &Caller, name: &str) -> Result<PathBuf, Failure> {
        let (app, name) = (&caller.app, name.trim());
        let path = app.places.expand(name, &app.root);
        let is_named = |path: &Path| {
            !name.is_empty() && (path.ends_with(name) || path.file_stem() == Some(name.as_ref()))
        };
        let is_id = |id: &str| !name.is_empty() && id.starts_with(&name.to_lowercase());
        let live = self.sessions().await.into_iter();
        let live = live.filter(|it| {
            is_id(&it.id)
                || is_named(it.path.as_ref())
                || resolve(it.path.as_ref()) == resolve(&path)
        });
        let mut found: Vec<PathBuf> = live.map(|it| it.path.into()).collect();
        if found.is_empty()
            && path.is_file()
            && (name.ends_with(".vibing") || identity::id_in_file(&path).is_some())
        {
            found.push(resolve(&path));
        } else if found.is_empty() {
            let folders = app.places.chat_folders(&app.options.chat, &app.root);
            let files = folders
                .iter()
                .flat_map(std::fs::read_dir)
                .flatten()
                .flatten()
                .map(|it| it.path());
            let may_be_id = name.chars().all(|it| it.is_ascii_hexdigit());
            let has_id = |path: &Path| {
                identity::id_in_file(path).is_some_and(|id| {
                    is_id(id.as_str()) && !identity::is_copy(&app.places.state, &id, path)
                })
            };
            found = tokio::task::block_in_place(|| {
                files
                    .filter(|it| is_named(it) || may_be_id && has_id(it))
                    .collect()
            });
            found.dedup();
            if found.is_empty() && may_be_id && !name.is_empty() {
                // Its client may have had another `chat.save_dir`.
                found = identity::files_by_id(&app.places.state, &name.to_lowercase());
            }
        }
        match found.as_slice() {
            [only] => Ok(only.clone()),
            [] => Err(format!(
                "there is no chat `{name}` here; `vibing sessions` lists the live ones"
            )
            .into()),
            _ => Err(format!("`{name}` fits several chats; give more of the id").into()),
        }
    }

    /// Runs `action` on a chat, which is read from its file if it is not live.
    async fn in_chat<T: Send + 'static>(
        &self,
        caller: Caller,
        name: &str,
        action: impl FnOnce(&mut Chat) -> Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let (path, acting) = (self.find(&caller, name).await?, caller.clone());
        let act = move |chat: &mut Chat| {
            chat.act_for(acting, |chat| store::load(chat).and_then(|()| action(chat)))
        };
        Ok(self
            .chats
            .open(&caller, &path, |handle| handle.ask(act))
            .await??)
    }

    async fn send(
        &self,
        caller: Caller,
        name: Option<String>,
        remote: Remote,
    ) -> Result<TurnResult, Failure> {
        let follows = remote.attendance != Attendance::Detached;
        let start = move |chat: &mut Chat| {
            let live = turn::send_remote(chat, remote)?;
            let started = TurnResult {
                id: live.short_id().into(),
                path: chat.file.path.to_string_lossy().into(),
                ..TurnResult::default()
            };
            let ended = follows.then(|| {
                live.inner
                    .lock()
                    .followers
                    .add(chat.caller.client.outbox.clone())
            });
            Ok((started, ended))
        };
        let (started, ended) = match name {
            Some(name) => self.in_chat(caller, &name, start).await?,
            None => {
                let ((path, session), acting) = (
                    template::new_file(&caller.app, &caller.app.root),
                    caller.clone(),
                );
                let act = move |chat: &mut Chat| {
                    chat.act_for(acting, |chat| {
                        (chat.folder, chat.auto_title) =
                            (chat.caller.app.root.clone(), AutoTitle::Tried);
                        template::fill_in(chat, Some(session));
                        chat.folder = project_of(&chat.file.path).unwrap_or(&chat.folder).into();
                        start(chat)
                    })
                };
                self.chats
                    .open(&caller, &path, |handle| handle.ask(act))
                    .await??
            }
        };
        Ok(match ended {
            Some(ended) => ended.await?,
            None => started,
        })
    }
}
