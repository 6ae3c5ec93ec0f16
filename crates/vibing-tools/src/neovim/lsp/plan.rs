//! A server's `WorkspaceEdit`, worked out in full before any file is touched, and then made through
//! the gate and the ledger.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use vibing_core::merge::{self, Excerpt};
use vibing_core::message::{ToolResult, counted};
use vibing_core::policy::{Access, Place};

use super::server;
use super::text::{Encoding, Text, TextEdit};
use crate::neovim::{Change, listing, trust};
use crate::registry::{Context, ToolError};
use crate::workspace::{Document, FileError};

const MOST_SUMMARISED: usize = 9;
const MOST_NAMED: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkspaceEdit {
    changes: Option<BTreeMap<String, Vec<TextEdit>>>,
    document_changes: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(
    tag = "kind",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum Step {
    /// The protocol gives this one no `kind`.
    Edit {
        uri: String,
        edits: Vec<TextEdit>,
    },
    Create {
        uri: String,
        options: Option<Options>,
    },
    Rename {
        old_uri: String,
        new_uri: String,
        options: Option<Options>,
    },
    Delete {
        uri: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    overwrite: bool,
    ignore_if_exists: bool,
}

struct File {
    place: Place,
    document: Document,
    /// Decoded. `None` if there is no such file.
    before: Option<Vec<u8>>,
    after: Option<Text>,
    /// All the text that the edits bring.
    added: String,
    /// Whether an edit replaces something other than the name that is being changed.
    unchecked: bool,
}

impl File {
    fn after(&self) -> Option<&[u8]> {
        self.after.as_ref().map(Text::bytes)
    }

    /// Takes its text away, to be deleted or moved. Through a link that would hit the target, and a
    /// moved file would lose its encoding or its mode.
    fn remove(&mut self) -> Result<Option<Text>, ToolError> {
        let path = &self.place.spelled;
        let encoded = (self.document.buffer.iter()).any(|it| it.encoding.is_some());
        let runs = path.metadata().is_ok_and(|it| it.mode() & 0o111 != 0);
        if path.is_symlink() || encoded || runs {
            return Err(ToolError(format!(
                "Nothing was changed: the edit moves or deletes {}, which is a link, is executable or is not UTF-8",
                path.display()
            )));
        }
        Ok(self.after.take())
    }

    /// Whether a file may be put here.
    fn has_room(&self, options: Option<Options>) -> Result<bool, ToolError> {
        let options = options.unwrap_or_default();
        let free = self.after.is_none() || options.overwrite;
        if !free && !options.ignore_if_exists {
            let path = self.place.resolved.display();
            return Err(ToolError(format!(
                "Nothing was changed: {path} exists already"
            )));
        }
        Ok(free)
    }
}

pub struct Plan<'a> {
    context: &'a Context,
    files: BTreeMap<PathBuf, File>,
}

impl<'a> Plan<'a> {
    /// `old_name` is what the edits of a rename are expected to replace.
    pub async fn new(
        context: &'a Context,
        edits: Vec<Value>,
        encoding: Encoding,
        old_name: Option<&[u8]>,
    ) -> Result<Self, ToolError> {
        let mut plan = Self {
            context,
            files: BTreeMap::new(),
        };
        for edit in edits {
            let unreadable = |error| format!("The language server's edit cannot be read: {error}");
            for step in steps(edit).map_err(|error| ToolError(unreadable(error)))? {
                plan.take(step, encoding, old_name).await?;
            }
        }
        (plan.files).retain(|_, file| file.before.as_deref() != file.after());
        Ok(plan)
    }

    async fn take(
        &mut self,
        step: Step,
        encoding: Encoding,
        old_name: Option<&[u8]>,
    ) -> Result<(), ToolError> {
        let unfit = |uri: &str, why| {
            ToolError(format!(
                "Nothing was changed: the server's edit of {uri} {why}"
            ))
        };
        let missing = |uri: &str| unfit(uri, "is for a file that does not exist");
        match step {
            Step::Edit { uri, edits } => {
                let file = self.file(&uri).await?;
                let text = file.after.take().ok_or_else(|| missing(&uri))?;
                if !text.bytes().contains(&b'\n') && text.bytes().contains(&b'\r') {
                    return Err(unfit(&uri, "is for a file whose lines end in CR alone"));
                }
                for edit in &edits {
                    file.unchecked |= Some(text.slice(edit.range, encoding)) != old_name;
                    file.added += &edit.new_text;
                }
                let edited = text.edited(&edits, encoding);
                file.after = Some(edited.ok_or_else(|| unfit(&uri, "overlaps itself"))?);
            }
            Step::Create { uri, options } => {
                let file = self.file(&uri).await?;
                if file.has_room(options)? {
                    file.after = Some(Text::new(Vec::new()));
                }
            }
            Step::Rename {
                old_uri,
                new_uri,
                options,
            } => {
                if self.file(&new_uri).await?.has_room(options)? {
                    let text = self.file(&old_uri).await?.remove()?;
                    self.file(&new_uri).await?.after = Some(text.ok_or_else(|| missing(&old_uri))?);
                }
            }
            Step::Delete { uri } => drop(self.file(&uri).await?.remove()?),
        }
        Ok(())
    }

    async fn file(&mut self, uri: &str) -> Result<&mut File, ToolError> {
        let path = server::path_of(uri)
            .ok_or_else(|| ToolError(format!("Nothing was changed: {uri} is no file")))?;
        let place = self.context.workspace.place(&path.to_string_lossy());
        Ok(match self.files.entry(place.resolved.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let (document, text) = server::read(self.context, &place.resolved).await?;
                let after = document.content().map(|_| text);
                new.insert(File {
                    before: after.as_ref().map(|text| text.bytes().into()),
                    added: String::new(),
                    unchecked: false,
                    after,
                    place,
                    document,
                })
            }
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The files that the server has not been sent, and whose edits cannot be checked. Fails if one
    /// that it has been sent has changed since `versions` were taken.
    pub fn doubtful(&self, versions: &HashMap<i64, i64>) -> Result<Vec<PathBuf>, ToolError> {
        let mut doubtful = Vec::new();
        for (path, file) in &self.files {
            let buffer = file.document.buffer.as_ref();
            let version = |it| versions.get(&self.context.workspace.editor()?.number_of(it)?);
            match buffer.and_then(|it| Some(*version(it)? == it.tick)) {
                Some(false) => return Err(self.overtaken(file)),
                None if file.unchecked && file.before.is_some() => doubtful.push(path.clone()),
                _ => {}
            }
        }
        Ok(doubtful)
    }

    fn name(&self, file: &File) -> String {
        self.context.workspace.name(&file.place.resolved)
    }

    fn overtaken(&self, file: &File) -> ToolError {
        let name = self.name(file);
        ToolError(format!(
            "Nothing was changed: {name} was edited meanwhile. Try again."
        ))
    }

    pub async fn apply(self) -> Result<ToolResult, ToolError> {
        let (context, workspace) = (self.context, &self.context.workspace);
        self.authorise().await?;
        let mut contents = Vec::new();
        for file in self.files.values() {
            contents.push(self.content(file).await?);
        }
        let changes = self
            .files
            .values()
            .zip(&contents)
            .map(|(File { document, .. }, content)| Change {
                path: &document.path,
                before: document.content(),
                after: content.as_deref(),
            });
        let changes: Vec<_> = changes.collect();
        context.checks.before(context, &changes).await;
        let mut lines = Vec::new();
        for (file, content) in self.files.values().zip(&contents) {
            let document = &file.document;
            let write = (context.ledger).write(workspace, &context.turn, document, content.clone());
            let unsaved = write.await.map_err(|error| {
                let done = lines.join(", ");
                ToolError(format!(
                    "The change stopped partway: {error}. Made so far: {done}"
                ))
            })?;
            context.note_written(&document.path, document.content(), content.as_deref());
            let fate = match (&file.before, &file.after) {
                _ if unsaved => " (in the user's unsaved buffer; the file on disk differs)",
                (None, _) => " (created)",
                (_, None) => " (deleted)",
                _ => "",
            };
            lines.push(self.name(file) + fate);
        }
        let report = match lines.as_slice() {
            [only] => format!("Changed {only}"),
            _ => format!(
                "Changed {} files:\n{}",
                lines.len(),
                listing(lines, MOST_NAMED)
            ),
        };
        context.checks.after(context, &changes).await;
        let result = ToolResult::ok(report).with_summary(self.summary());
        Ok(match changes.first() {
            Some(it) => result.at(
                it.path,
                Excerpt::of(it.before.unwrap_or_default(), it.after.unwrap_or_default()).line,
            ),
            None => result,
        })
    }

    /// The counts, and then the changed lines of one file, or else the counts of each.
    fn summary(&self) -> String {
        let (mut total, mut lines) = (Excerpt::default(), Vec::new());
        for file in self.files.values() {
            let texts = [file.before.as_deref(), file.after()].map(Option::unwrap_or_default);
            let excerpt = Excerpt::of(texts[0], texts[1]);
            (total.added, total.removed) =
                (total.added + excerpt.added, total.removed + excerpt.removed);
            if self.files.len() > 1
                || texts
                    .iter()
                    .any(|it| self.context.gate.is_secret(&file.place, it))
            {
                lines.push(format!("{} {}", self.name(file), excerpt.counts()));
            } else {
                lines.extend(excerpt.lines);
            }
        }
        let files = counted(self.files.len(), "file");
        format!(
            "{} in {files}\n{}",
            total.counts(),
            listing(lines, MOST_SUMMARISED)
        )
    }

    async fn authorise(&self) -> Result<(), ToolError> {
        let mut accesses = Vec::new();
        for File { place, before, .. } in self.files.values() {
            accesses.push(Access::Write(place.clone()));
            if before.is_some() && !self.context.gate.may_quote(place) {
                accesses.push(Access::Read(place.clone()));
            }
        }
        trust::before_change(self.context, "Lsp", &accesses).await;
        let diff =
            |file: &File| merge::unified(&self.name(file), file.before.as_deref(), file.after());
        let preview = || Some(self.files.values().map(diff).collect());
        let mut caution = None;
        for file in self.files.values() {
            let found =
                self.context
                    .caution(&file.document.path, file.document.content(), file.after());
            caution = caution.or(found.await);
        }
        let gate = &self.context.gate;
        gate.authorise_with(caution.as_deref(), "Lsp", &accesses, preview)
            .await?;
        Ok(())
    }

    /// What to write, once all that can be known beforehand says that the write will succeed.
    async fn content(&self, file: &File) -> Result<Option<Vec<u8>>, ToolError> {
        let workspace = &self.context.workspace;
        let now = workspace.load(&file.document.path).await?;
        let on_disk = now.path.metadata().ok().filter(|_| now.unsaved().is_none());
        if now.content() != file.document.content() {
            return Err(self.overtaken(file));
        } else if now.buffer.as_ref().is_some_and(|it| !it.modifiable) {
            return Err(FileError::Unmodifiable(self.name(file)).into());
        } else if on_disk.is_some_and(|it| it.permissions().readonly()) {
            let name = self.name(file);
            return Err(ToolError(format!(
                "Nothing was changed: {name} is read-only"
            )));
        }
        let Some(text) = file.after() else {
            return Ok(None);
        };
        Ok(Some(
            workspace.encode(&now, text.into(), &file.added).await?,
        ))
    }
}

fn steps(edit: Value) -> serde_json::Result<Vec<Step>> {
    let edit: WorkspaceEdit = serde_json::from_value(edit)?;
    let Some(changes) = edit.document_changes else {
        let changes = edit.changes.into_iter().flatten();
        return Ok(changes
            .map(|(uri, edits)| Step::Edit { uri, edits })
            .collect());
    };
    let step = |change: Value| match change.get("textDocument") {
        Some(document) => {
            json!({ "kind": "edit", "uri": document["uri"], "edits": change["edits"] })
        }
        None => change,
    };
    changes
        .into_iter()
        .map(step)
        .map(serde_json::from_value)
        .collect()
}
