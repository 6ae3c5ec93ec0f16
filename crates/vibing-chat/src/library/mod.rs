//! Past chats and what is typed into new ones: the list, completion, and chats that leave or arrive.

mod complete;
mod export;
mod files;
mod list;
mod transfer;

use std::path::Path;

use serde_json::{Value, json};
use vibing_agent::engine::Settings;
use vibing_agent::places;
use vibing_protocol::LibraryRequest as Request;
use vibing_tools::secrets;

use crate::chat::project_of;
use crate::{App, Error, Failure, commands, copies, trash};

#[derive(Default)]
pub struct Library {
    files: files::Indexes,
    chats: list::Known,
}

impl Library {
    /// `settings` are those of the chat that the request is about, and `text` is its text, if the
    /// request needs that. This blocks.
    pub fn answer(
        &self,
        app: &App,
        request: Request,
        settings: &Settings,
        text: &[u8],
    ) -> Result<Value, Failure> {
        let (runtime, known, zone) = (
            tokio::runtime::Handle::current(),
            &self.chats,
            &app.time_zone,
        );
        let folders = |root: &Path| app.places.chat_folders(&app.options.chat, root);
        let scanner = || {
            secrets::scanner(
                &settings.folder,
                &app.environment,
                &String::from_utf8_lossy(text),
            )
        };
        Ok(match request {
            Request::List { root, words } if words.trim().is_empty() => {
                json!(list::all(known, zone, &folders(&root)))
            }
            Request::List { root, words } => {
                json!(list::matching(known, zone, &folders(&root), &words))
            }
            Request::Trash {} => json!(list::deleted(&app.places.state, zone)),
            Request::Restore { path } => json!(trash::restore(app, &path)?),
            Request::Neighbour { root, path, step } => {
                let folders = folders(project_of(&path).unwrap_or(&root));
                json!(list::neighbour(known, zone, &folders, &path, step))
            }
            Request::Complete { asker, cursor } => {
                let source = complete::Source {
                    settings,
                    skills: &asker.skills,
                    files: &self.files,
                    app,
                };
                json!(source.complete(&cursor))
            }
            Request::Commands { asker } => json!(commands::all_commands(
                &asker.skills,
                &complete::extensions(app, settings)
            )),
            Request::Files { name, most, .. } => {
                // The names kept for completion may lack a file that the agent has just made.
                let index = files::Index::walk(&settings.folder);
                let files = index.files().filter(|it| {
                    name.as_ref()
                        .is_none_or(|name| Path::new(it).ends_with(name))
                });
                let mut files: Vec<_> = files.collect();
                files.sort_by_key(|it| (it.matches('/').count(), *it));
                files.truncate(most);
                json!({ "folder": settings.folder.to_string_lossy(), "files": files })
            }
            Request::Warm { .. } => {
                self.files.of(&settings.folder);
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
                let (bytes, masked) = export::by_extension(app, &path, text, &scanner())?;
                places::replace_file(&path, &bytes).map_err(Error::file("write", &path))?;
                json!({ "masked": masked })
            }
            Request::Load { root, source } => {
                let bytes = runtime.block_on(transfer::read(app, &source))?;
                json!(copies::import(
                    app,
                    &root,
                    &export::as_markdown(bytes, (&app.now()).into())?
                )?)
            }
            Request::Outgoing {} => json!(transfer::outgoing(app, text, &scanner())?),
            Request::Share { text, url } => {
                json!(runtime.block_on(transfer::post(app, &url, text))?)
            }
        })
    }
}
