//! Where things are kept, and how private files are made.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use vibing_core::environment::Environment;
use vibing_core::options::{Chat, SaveLocation};
use vibing_tools::ledger::announce;
use vibing_tools::private;
use vibing_tools::project::Project;
use vibing_tools::workspace::{Workspace, expand};

#[derive(Clone, Debug)]
pub struct Places {
    pub home: PathBuf,
    /// Holds `config.yaml`.
    pub config: PathBuf,
    /// Journals, ledgers, grants and the log. Never inside a project.
    pub state: PathBuf,
    /// What users may want to read themselves: chats outside projects, and memory.
    pub data: PathBuf,
}

impl Places {
    /// `editor_data` is Neovim's `stdpath("data")`.
    pub fn new(environment: &Environment, editor_data: Option<PathBuf>) -> Self {
        let home = environment.get("HOME").map(PathBuf::from);
        let home = home.or_else(std::env::home_dir).unwrap_or_default();
        let xdg = |name: &str, fallback: &str| {
            let set = environment.get(name).map(PathBuf::from);
            set.filter(|it| it.is_absolute())
                .unwrap_or_else(|| home.join(fallback))
        };
        let data = editor_data.unwrap_or_else(|| xdg("XDG_DATA_HOME", ".local/share").join("nvim"));
        Self {
            config: xdg("XDG_CONFIG_HOME", ".config").join("vibing"),
            state: xdg("XDG_STATE_HOME", ".local/state").join("vibing"),
            data: data.join("vibing"),
            home,
        }
    }

    /// For a command that runs in a shell.
    pub fn of_process() -> Self {
        Self::new(&std::env::vars_os().collect(), None)
    }

    /// A path from options or a command: it may start with `~`, or be relative to `root`.
    pub fn expand(&self, path: &str, root: &Path) -> PathBuf {
        expand(path, root, &self.home)
    }

    /// Where the new chats of `folder`'s project go.
    pub fn chat_folder(&self, options: &Chat, folder: &Path) -> PathBuf {
        let main = Project::of(folder).main;
        match (options.save_location_type, &options.save_dir) {
            (SaveLocation::Project, _) => main.join(".vibing/chat"),
            (SaveLocation::Custom, Some(custom)) => self.expand(custom, &main),
            _ => self.data.join("chats"),
        }
    }

    /// Every folder that may hold chats of `folder`'s project. Version 0.2.0 saved them under the
    /// folder that Neovim was started in, so those from `folder` upwards are among them.
    pub fn chat_folders(&self, options: &Chat, folder: &Path) -> Vec<PathBuf> {
        let Project { main, work_tree } = Project::of(folder);
        let above = folder.ancestors();
        let above = above.take_while(|it| it.starts_with(&work_tree) && *it != main);
        let mut folders = vec![self.data.join("chats")];
        for base in above.chain([main.as_path()]) {
            folders.push(base.join(".vibing/chat"));
            folders.extend(options.save_dir.iter().map(|it| self.expand(it, base)));
        }
        folders
    }
}

/// The files as the user is shown them.
pub fn names(workspace: &Workspace, files: &[PathBuf]) -> Vec<String> {
    files.iter().map(|it| workspace.name(it)).collect()
}

/// Opens a private file for reading and appending, creating it and its folder if need be.
pub fn open_log(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), private::create_folder)?;
    OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
}

/// Replaces a file whole or not at all. A link stays a link, and a new file is private.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_file_if(path, bytes, || true).map(drop)
}

/// Syncing the new bytes takes time, so `still_wanted` is asked last. Returns its answer.
pub fn replace_file_if(
    path: &Path,
    bytes: &[u8],
    still_wanted: impl FnOnce() -> bool,
) -> io::Result<bool> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().unwrap_or(Path::new("."));
    private::create_folder(folder)?;
    let mut new = tempfile::Builder::new()
        .prefix(".vibing-")
        .tempfile_in(folder)?;
    new.write_all(bytes)?;
    if let Ok(old) = fs::metadata(&path) {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_data()?;
    let wanted = still_wanted();
    if wanted {
        announce(&path, || new.persist(&path))?;
    }
    Ok(wanted)
}

/// A text file as people save it: with or without a byte order mark, and with any line ends.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    Ok(String::from_utf8_lossy(&bytes)
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_line_ends_read_as_newlines() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}a\r\nb\rc\n").unwrap();
        assert_eq!(read_text(file.path()).unwrap(), "a\nb\nc\n");
    }
}
