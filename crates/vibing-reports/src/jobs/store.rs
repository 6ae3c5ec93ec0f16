//! Putting a report in a folder, where it replaces nothing.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::report::is_same_report;
use vibing_agent::{App, unversioned};

use super::failed;

/// Where the editor saves reports.
pub fn folder(app: &App, root: &Path) -> Result<PathBuf, String> {
    if let Some(folder) = &app.options.daily_summary.save_dir {
        return Ok(app.places.expand(folder, root));
    }
    let chats = app.places.chat_folder(&app.options.chat, root);
    let folder = match chats.ends_with("chat") {
        true => chats.with_file_name("daily"),
        false => chats.join("daily"),
    };
    unversioned::prepare_folder(app, &folder).map_err(failed("create", &folder))?;
    Ok(folder)
}

/// Saves `text` as `NAME.md`, or as `NAME_2.md` and so on if that holds something else.
pub fn save(folder: &Path, name: &str, text: &str) -> Result<PathBuf, String> {
    vibing_tools::private::create_folder(folder).map_err(failed("create", folder))?;
    let names = (2..).map(|number| format!("{name}_{number}.md"));
    let names = [format!("{name}.md")].into_iter().chain(names);
    create(names.map(|it| folder.join(it)), text.as_bytes(), |old| {
        is_same_report(old, text)
    })
}

/// Writes a private file at the first of `paths` that is free, unless one before it will do.
pub fn create(
    paths: impl Iterator<Item = PathBuf>,
    bytes: &[u8],
    will_do: impl Fn(&str) -> bool,
) -> Result<PathBuf, String> {
    for path in paths {
        let written = match OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)
        {
            Ok(mut file) => file
                .write_all(bytes)
                .inspect_err(|_| drop(fs::remove_file(&path))),
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            Err(_) if path.is_file() && fs::read_to_string(&path).is_ok_and(|it| will_do(&it)) => {
                Ok(())
            }
            Err(_) => continue,
        };
        written.map_err(failed("write", &path))?;
        return Ok(path);
    }
    Err("no name is free for the file".into())
}
