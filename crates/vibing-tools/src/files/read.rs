//! The Read tool.

use std::io;

use async_trait::async_trait;
use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::chat::frontmatter::BOM;
use vibing_core::merge;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::{Access, Hiding, Place};

use super::{large, missing};
use crate::output::{Page, media, numbered};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::workspace::{FileError, blocking};

const MOST_LISTED: usize = 500;
const NOT_UTF8: &str = "[Not UTF-8: leave the bytes shown as \u{fffd} out of any edit.]\n";

pub struct Read;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines; default 2000
    limit: Option<usize>,
}

#[async_trait]
impl Tool for Read {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Read",
            "Read a text file as numbered lines, view an image or PDF, or list a folder. You get the \
             editor's unsaved text if there is any. In every tool, a path is absolute or relative to the \
             working folder.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        input.file_path.clone()
    }

    fn is_parallel(&self, _: &Input) -> bool {
        true
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let workspace = &context.workspace;
        let found = workspace.find(&input.file_path);
        let place = found.unwrap_or_else(|| workspace.place(&input.file_path));
        let accesses = vec![Access::Read(place.clone())];
        Ok(Prepared::new(accesses, async move {
            if place.resolved.is_dir() {
                return list(context, place, Page::new(input.offset, input.limit)).await;
            }
            match read_large(context, &place, &input).await? {
                Some(result) => Ok(result),
                None => read(context, &place, &input).await,
            }
        }))
    }
}

async fn read(context: &Context, place: &Place, input: &Input) -> Result<ToolResult, ToolError> {
    let (workspace, path) = (&context.workspace, &place.resolved);
    let document = workspace.load(path).await?;
    let name = workspace.name(path);
    let Some(content) = document.content() else {
        return Err(missing::error(context, path).await);
    };
    if let Some(kind) = media::kind(content) {
        context.reads.note(path, content);
        let content = content.to_vec();
        let block = blocking(move || media::block(kind, &content)).await;
        let block = block.map_err(|why| ToolError(format!("Cannot show {name}: {why}")))?;
        return Ok(ToolResult::blocks(vec![block]));
    }
    let text = workspace.decode(&document, content).await?;
    if merge::is_binary(&text) {
        context.reads.note(path, content);
        let size = content.len();
        return Err(ToolError(format!(
            "{name} is a binary file of {size} bytes"
        )));
    }
    let secrecy = context.gate.authorise_text("Read", place, &text).await?;
    context.reads.note(path, content);
    let mut listing = numbered(
        text.strip_prefix(BOM).unwrap_or(&text),
        input.offset,
        input.limit,
    );
    if listing.contains('\u{fffd}') && !text.is_utf8() {
        listing += NOT_UTF8;
    }
    if document.unsaved().is_some() {
        listing += "[This is the editor's unsaved text; the file on disk differs.]\n";
    }
    if *path != workspace.place(&input.file_path).resolved {
        listing += &format!("[The file's exact name is {name}, with a special space.]\n");
    }
    Ok(ToolResult::ok(listing).with(secrecy))
}

/// Returns `None` unless it is a large text file that no editor has loaded.
async fn read_large(
    context: &Context,
    place: &Place,
    input: &Input,
) -> Result<Option<ToolResult>, ToolError> {
    let (workspace, path) = (&context.workspace, place.resolved.clone());
    if !large::is_large(&path) {
        return Ok(None);
    } else if let Some(editor) = workspace.editor()
        && editor.buffer(&path).await?.is_some()
    {
        return Ok(None);
    }
    let (name, page) = (workspace.name(&path), Page::new(input.offset, input.limit));
    let excerpt = blocking(move || large::read(&path, page)).await;
    let Some(mut excerpt) = excerpt.map_err(|source| FileError::Read { path: name, source })?
    else {
        return Ok(None);
    };
    let secrecy = context
        .gate
        .authorise_text("Read", place, &excerpt.surroundings)
        .await?;
    if let Some(digest) = excerpt.digest {
        context.reads.note_digest(&place.resolved, digest);
    }
    if excerpt.listing.contains('\u{fffd}') {
        excerpt.listing += NOT_UTF8;
    }
    Ok(Some(ToolResult::ok(excerpt.listing).with(secrecy)))
}

/// The names in a folder, without those that a rule keeps from the model. A folder's ends in `/`.
async fn list(context: &Context, place: Place, page: Page) -> Result<ToolResult, ToolError> {
    let (gate, name) = (
        context.gate.clone(),
        context.workspace.name(&place.resolved),
    );
    let names = blocking(move || {
        let policy = gate.policy().map_err(io::Error::other)?;
        let hiding = policy.hiding();
        let mut names = Vec::new();
        for entry in place.resolved.read_dir()? {
            let path = entry?.path();
            let is_hidden =
                hiding(&path) == Some(Hiding::Rule) && !gate.may_read_in(&Place::at(&path), &place);
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            names.extend(
                (!is_hidden).then(|| format!("{name}{}", if path.is_dir() { "/" } else { "" })),
            );
        }
        names.sort();
        Ok(names)
    });
    let names = names
        .await
        .map_err(|source| FileError::Read { path: name, source })?;
    let shown = names
        .iter()
        .skip(page.first - 1)
        .take(page.lines.min(MOST_LISTED));
    let mut lines: Vec<_> = shown.cloned().collect();
    match (names.len(), page.first + lines.len()) {
        (0, _) => lines.push("[The folder is empty.]".into()),
        (total, _) if lines.is_empty() => lines.push(format!("[The folder has {total} entries.]")),
        (total, next) if next <= total => {
            lines.push(format!("[{total} entries in all; go on at offset {next}.]"))
        }
        _ => {}
    }
    Ok(ToolResult::ok(lines.join("\n")))
}
