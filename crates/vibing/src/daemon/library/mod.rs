//! Past chats and what is typed into new ones: the list, completion, and chats that leave or arrive.

mod complete;
mod export;
mod files;
mod list;
mod transfer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use vibing_agent::chat::{self, Listed, trash};
use vibing_agent::engine::Settings;
use vibing_agent::{App, Error, places};
use vibing_core::secrets::Scanner;
use vibing_tools::secrets;

use crate::Failure;
use crate::daemon::{Call, Daemon};

#[derive(Default)]
pub struct Library {
    files: files::Indexes,
    chats: list::Known,
}

/// `root` is the editor's working folder, or the chat's project.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    List {
        root: PathBuf,
        words: String,
    },
    Trash {},
    Restore {
        path: PathBuf,
    },
    /// The chat that is `step` places newer than `path`.
    Neighbour {
        root: PathBuf,
        path: PathBuf,
        step: isize,
    },
    Complete {
        asker: Asker,
        cursor: complete::Cursor,
    },
    Commands {
        asker: Asker,
    },
    /// Starts to read the names of the files that completion will offer.
    Warm {
        asker: Asker,
    },
    Save {
        path: PathBuf,
        overwrite: bool,
    },
    Load {
        root: PathBuf,
        source: String,
    },
    /// What a share would post, and where.
    Outgoing {},
    Share {
        text: String,
        url: String,
    },
}

/// A chat that asks without sending its text, since it does so at every key.
#[derive(Deserialize)]
struct Asker {
    chat: u64,
    root: PathBuf,
    #[serde(default)]
    skills: Vec<Listed>,
}

impl Asker {
    fn settings(&self, daemon: &Daemon, app: &App) -> Settings {
        let chat = daemon.chats.all().into_iter().find(|it| it.0 == self.chat);
        let declared = chat.and_then(|(_, chat)| chat.lock().settings().ok());
        declared.unwrap_or_else(|| Settings::configured(app, &self.root))
    }
}

pub async fn handle(daemon: Arc<Daemon>, mut call: Call) -> Result<Value, Failure> {
    let (app, request) = (daemon.app()?, call.request()?);
    let open = match call.chat {
        Some(snapshot) => {
            let root = app.root.clone();
            let copy = |chat: &mut chat::Chat| {
                let folder = chat.settings().map_or(root, |settings| settings.folder);
                let text = chat.text().to_vec();
                Ok(OpenChat { text, folder })
            };
            daemon
                .chats
                .visit(app.clone(), Some(snapshot), copy)
                .await?
        }
        None => OpenChat::default(),
    };
    spawn_blocking(move || answer(&daemon, &app, request, &open)).await?
}

/// The chat that a request came through.
#[derive(Default)]
struct OpenChat {
    text: Vec<u8>,
    folder: PathBuf,
}

impl OpenChat {
    /// Finds the secrets in its text, for a copy that other people may see.
    fn scanner(&self, app: &App) -> Scanner {
        secrets::scanner(
            &self.folder,
            &app.environment,
            &String::from_utf8_lossy(&self.text),
        )
    }
}

fn answer(daemon: &Daemon, app: &App, request: Request, open: &OpenChat) -> Result<Value, Failure> {
    let (runtime, state) = (tokio::runtime::Handle::current(), &app.places.state);
    let known = &daemon.library.chats;
    let folders = |root: &Path| app.places.chat_folders(&app.options.chat, root);
    Ok(match request {
        Request::List { root, words } if words.trim().is_empty() => {
            json!(list::all(known, &folders(&root)))
        }
        Request::List { root, words } => json!(list::matching(known, &folders(&root), &words)),
        Request::Trash {} => json!(list::deleted(state)),
        Request::Restore { path } => json!(trash::restore(app, &path)?),
        Request::Neighbour { root, path, step } => {
            json!(list::neighbour(
                known,
                &folders(chat::project_of(&path).unwrap_or(&root)),
                &path,
                step
            ))
        }
        Request::Complete { asker, cursor } => {
            let source = complete::Source {
                settings: &asker.settings(daemon, app),
                skills: &asker.skills,
                files: &daemon.library.files,
                app,
            };
            json!(source.complete(&cursor))
        }
        Request::Commands { asker } => {
            let extensions = complete::extensions(app, &asker.settings(daemon, app));
            json!(Listed::all(&asker.skills, &extensions))
        }
        Request::Warm { asker } => {
            daemon.library.files.of(&asker.settings(daemon, app).folder);
            Value::Null
        }
        Request::Save { path, overwrite } => {
            if !overwrite && path.symlink_metadata().is_ok() {
                return Err(format!(
                    "{} exists. :VibingChat! save overwrites it.",
                    path.display()
                )
                .into());
            }
            let (bytes, masked) = export::by_extension(&path, &open.text, &open.scanner(app))?;
            places::replace_file(&path, &bytes).map_err(Error::file("write", &path))?;
            json!({ "masked": masked })
        }
        Request::Load { root, source } => {
            let bytes = runtime.block_on(transfer::read(app, &source))?;
            json!(chat::import(app, &root, &export::as_markdown(bytes)?)?)
        }
        Request::Outgoing {} => json!(transfer::outgoing(app, &open.text, &open.scanner(app))?),
        Request::Share { text, url } => json!(runtime.block_on(transfer::post(app, &url, text))?),
    })
}
