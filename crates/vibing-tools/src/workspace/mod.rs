//! The one way to files: a canonical path, a loaded buffer before the disk, bytes and not text.

pub(crate) mod disk;
mod place;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use vibing_core::environment::Environment;
use vibing_core::policy::Place;

pub(crate) use place::place;
pub use place::{expand, resolve};

use crate::editor::{Buffer, Content, EditorError, Editors};
use crate::ledger::announce;

/// What a buffer with no file is called, and judged as.
pub const UNNAMED: &str = "[No Name]";

/// The model reads these, so they name the way out.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{0} does not exist")]
    Missing(String),
    #[error("{0} has not been read; read it first")]
    Unread(String),
    #[error("{0} changed since it was read; read it again")]
    Stale(String),
    #[error("{0} is open in a buffer that is not modifiable")]
    Unmodifiable(String),
    #[error("{path} is encoded as {encoding}, which cannot hold this text")]
    Unencodable { path: String, encoding: String },
    #[error(
        "{0} is not UTF-8, so only ASCII can be written to it, unless the user opens it in the editor"
    )]
    UnknownEncoding(String),
    #[error("cannot read {path}: {source}")]
    Read { path: String, source: io::Error },
    #[error("cannot write {path}: {source}")]
    Write { path: String, source: io::Error },
    #[error(transparent)]
    Editor(#[from] EditorError),
}

/// A file and its buffer, at one moment. Either may be absent.
#[derive(Clone, Debug)]
pub struct Document {
    pub path: PathBuf,
    pub disk: Option<Vec<u8>>,
    pub buffer: Option<Buffer>,
}

impl Document {
    pub fn unsaved(&self) -> Content<'_> {
        self.buffer.as_ref()?.unsaved.as_deref()
    }

    /// What the user takes the file to hold.
    pub fn content(&self) -> Content<'_> {
        self.unsaved().or(self.disk.as_deref())
    }

    /// Its buffer and that buffer's encoding, unless it is UTF-8.
    fn encoding(&self) -> Option<(&Buffer, &str)> {
        let buffer = self.buffer.as_ref()?;
        Some((buffer, buffer.encoding.as_deref()?))
    }
}

#[derive(Clone)]
pub struct Workspace {
    root: PathBuf,
    editor: Option<Editors>,
    environment: Environment,
}

impl Workspace {
    /// `root` is the folder that relative paths start from.
    pub fn new(root: impl AsRef<Path>, editor: Option<Editors>, environment: Environment) -> Self {
        let root = resolve(root.as_ref());
        Self {
            root,
            editor,
            environment,
        }
    }

    /// Canonical.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The variables of the client that the work is for.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    pub fn editor(&self) -> Option<&Editors> {
        self.editor.as_ref()
    }

    /// Where a path leads. It may be relative, start with `~/`, or not exist.
    pub fn place(&self, path: &str) -> Place {
        place(&expand(
            path,
            &self.root,
            &std::env::home_dir().unwrap_or_default(),
        ))
    }

    /// The existing file that `path` names, also if it has another kind of space in its name, as a
    /// screenshot's name has on macOS, or accents that are composed in another way.
    pub fn find(&self, path: &str) -> Option<Place> {
        let wanted = self.place(path);
        if wanted.resolved.exists() {
            return Some(wanted);
        }
        let plain = |name: &OsStr| {
            let name = name.to_string_lossy().replace(char::is_whitespace, " ");
            name.nfc().collect::<String>()
        };
        let name = plain(wanted.spelled.file_name()?);
        let name = Some(name).filter(|it| it.contains(' ') || !it.is_ascii())?;
        let mut entries = wanted.spelled.parent()?.read_dir().ok()?.flatten();
        Some(place(
            &entries.find(|it| plain(&it.file_name()) == name)?.path(),
        ))
    }

    /// A path as people read it: relative, if it is inside the root.
    pub fn name(&self, path: &Path) -> String {
        match path.strip_prefix(&self.root) {
            // The editor's name for a buffer with no file.
            _ if path.to_string_lossy().starts_with("buffer:") => UNNAMED.into(),
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            inside => inside.unwrap_or(path).to_string_lossy().into_owned(),
        }
    }

    /// `path` is canonical, or the editor's name for a buffer with no file. The caller has
    /// authorised it.
    pub async fn load(&self, path: &Path) -> Result<Document, FileError> {
        let buffer = match &self.editor {
            Some(editor) => editor.buffer(path).await?,
            None => None,
        };
        let path = path.to_owned();
        let disk = if path.is_absolute() {
            let file = path.clone();
            blocking(move || disk::read(&file)).await
        } else {
            Ok(None)
        };
        let disk = disk.map_err(|source| FileError::Read {
            path: self.name(&path),
            source,
        })?;
        Ok(Document { path, disk, buffer })
    }

    /// Whether there is no such file or folder, on disk or in a buffer.
    pub async fn is_missing(&self, path: &Path) -> bool {
        !path.exists() && self.load(path).await.is_ok_and(|it| it.content().is_none())
    }

    /// What many files hold, for quoting: their unsaved text, else their bytes on disk. It asks the
    /// editor only once, and leaves out those that cannot be read. The caller has authorised them.
    pub async fn texts(&self, paths: Vec<PathBuf>) -> Result<HashMap<PathBuf, Vec<u8>>, FileError> {
        let mut unsaved: HashMap<_, _> = match &self.editor {
            _ if paths.is_empty() => return Ok(HashMap::new()),
            Some(editor) => editor
                .unsaved(|path| paths.iter().any(|it| it == path))
                .await?
                .into_iter()
                .collect(),
            None => HashMap::new(),
        };
        let read = move |path: PathBuf| {
            let text = unsaved.remove(&path).or_else(|| disk::read(&path).ok()?);
            Some((path, text?))
        };
        Ok(blocking(|| paths.into_iter().filter_map(read).collect()).await)
    }

    /// Some content of a document as UTF-8, if the editor knows its encoding, else as it is.
    pub async fn decode<'a>(
        &self,
        document: &Document,
        content: &'a [u8],
    ) -> Result<Cow<'a, [u8]>, FileError> {
        let Some((editor, (buffer, encoding))) = self.editor().zip(document.encoding()) else {
            return Ok(content.into());
        };
        let text = editor.convert(buffer, content, encoding, "utf-8").await?;
        Ok(text.map_or(content.into(), Cow::Owned))
    }

    /// The reverse of [`Workspace::decode`]. `added` is the part of `text` that is new, which must
    /// not bring a second encoding into the file.
    pub async fn encode(
        &self,
        document: &Document,
        text: Vec<u8>,
        added: &str,
    ) -> Result<Vec<u8>, FileError> {
        let path = self.name(&document.path);
        if let Some((editor, (buffer, encoding))) = self.editor().zip(document.encoding()) {
            let encoding = encoding.to_owned();
            let content = editor.convert(buffer, &text, "utf-8", &encoding).await?;
            return content.ok_or(FileError::Unencodable { path, encoding });
        }
        if added.is_ascii() || str::from_utf8(document.content().unwrap_or_default()).is_ok() {
            Ok(text)
        } else {
            Err(FileError::UnknownEncoding(path))
        }
    }

    /// Gives a document new content: in its buffer alone if that is unsaved, else on disk too.
    /// Only the ledger calls this, so that nothing changes unrecorded.
    pub(crate) async fn store(
        &self,
        document: &Document,
        content: Content<'_>,
    ) -> Result<(), FileError> {
        let buffer = document.buffer.as_ref();
        if let Some((editor, buffer)) = self.editor().zip(buffer) {
            if !buffer.modifiable {
                return Err(FileError::Unmodifiable(self.name(&document.path)));
            } else if buffer.unsaved.is_some() {
                return Ok(editor.replace(buffer, content.unwrap_or_default()).await?);
            }
        }
        self.store_on_disk(&document.path, content).await?;
        if let Some(editor) = self.editor() {
            (editor.refresh(&document.path, buffer, document.disk.as_deref(), content)).await;
            if let Some((old, new)) = buffer.and(document.disk.as_deref()).zip(content) {
                editor.catch_up_typing(&document.path, old, new).await;
            }
        }
        Ok(())
    }

    pub(crate) async fn store_on_disk(
        &self,
        path: &Path,
        content: Content<'_>,
    ) -> Result<(), FileError> {
        let (file, content) = (path.to_owned(), content.map(<[u8]>::to_vec));
        let written =
            blocking(move || announce(&file, || disk::write(&file, content.as_deref()))).await;
        written.map_err(|source| FileError::Write {
            path: self.name(path),
            source,
        })
    }
}

/// Runs file work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// What a task gave. Its panic becomes the caller's.
pub(crate) async fn joined<T>(task: tokio::task::JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller as well.
        Err(Err(_)) => std::future::pending().await,
    }
}
