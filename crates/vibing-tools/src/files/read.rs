//! The Read tool.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use async_trait::async_trait;
use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use vibing_core::chat::frontmatter::BOM;
use vibing_core::digest::Digest;
use vibing_core::merge;
use vibing_core::message::{Secrecy, ToolResult, ToolSpec, counted};
use vibing_core::policy::{Access, Hiding, Place};

use super::{large, missing, symbol};
use crate::output::{Page, listing, media, numbered, pdf};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::syntax::Outline;
use crate::workspace::{FileError, blocking};

const MOST_LISTED: usize = 500;
const MOST_SYMBOLS: usize = 20;
/// In bytes. The first Read of a longer file gives an overview.
const LONG: usize = 20_000;
const OUTLINE_ROOM: usize = 4000;
const DEFINITIONS_ROOM: usize = 12_000;
/// In lines.
const SHORT_PAGE: usize = 40;
const NOT_UTF8: &str = "[Not UTF-8: leave the bytes shown as \u{fffd} out of any edit.]\n";

pub struct Read;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    file_path: Option<String>,
    /// As count or Shelf.count, or several with commas. Needs no file_path
    symbol: Option<String>,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Of a PDF, as 1-5
    #[schemars(with = "Option<String>")]
    pages: Option<Value>,
}

impl Input {
    fn symbol(&self) -> Option<&str> {
        self.symbol.as_deref().filter(|it| !it.trim().is_empty())
    }

    /// One page may come as a number.
    fn pages(&self) -> Option<String> {
        let pages = self.pages.as_ref()?;
        Some(
            pages
                .as_str()
                .map_or_else(|| pages.to_string(), String::from),
        )
        .filter(|it| !it.is_empty())
    }
}

#[async_trait]
impl Tool for Read {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Read",
            "Read a file as numbered lines, an image, a PDF or a folder. Or give `symbol` to find and \
             read a function or type anywhere in the project, with no search. A long file first \
             gives an outline. In every tool, a path is absolute or relative to the working folder.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        let words = [input.file_path.as_deref(), input.symbol()]
            .into_iter()
            .flatten();
        words.collect::<Vec<_>>().join(" ")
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
        let place = match (input.file_path.as_deref(), input.symbol()) {
            (None, None) => {
                return Err(ToolError::new(
                    "Invalid input: give a `file_path` or a `symbol`",
                ));
            }
            (None | Some(""), Some(_)) => context.whole_project(),
            (Some(path), _) => workspace
                .find(path)
                .unwrap_or_else(|| workspace.place(path)),
        };
        let accesses = vec![Access::Read(place.clone())];
        Ok(Prepared::new(accesses, async move {
            if let Some(names) = input.symbol() {
                return read_symbols(context, &place, names).await;
            } else if place.resolved.is_dir() {
                return list(context, place, Page::new(input.offset, input.limit)).await;
            }
            match read_large(context, &place, &input).await? {
                Some(result) => Ok(result),
                None => read(context, &place, &input).await,
            }
        }))
    }
}

async fn read_symbols(
    context: &Context,
    place: &Place,
    names: &str,
) -> Result<ToolResult, ToolError> {
    if context.workspace.is_missing(&place.resolved).await {
        return Err(missing::error(context, &place.resolved).await);
    }
    let names: Vec<_> = names
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .take(MOST_SYMBOLS)
        .collect();
    let (mut reports, mut found) = (Vec::new(), Vec::new());
    for (name, search) in names
        .iter()
        .zip(symbol::find_each(context, place, &names).await?)
    {
        reports.push(
            search
                .report(context, name, DEFINITIONS_ROOM)
                .await
                .unwrap_or_else(|error| error.0),
        );
        found.extend(search.definitions);
    }
    let result = match found.as_slice() {
        [] => ToolResult::error(reports.join("\n")),
        [first, rest @ ..] => {
            let more = if rest.is_empty() {
                String::new()
            } else {
                format!(", and {} more", rest.len())
            };
            let summary = format!(
                "{}:{}-{}{more}",
                context.workspace.name(&first.path),
                first.symbol.first,
                first.symbol.last
            );
            ToolResult::ok(reports.join("\n"))
                .with_summary(summary)
                .at(&first.path, first.symbol.line)
        }
    };
    let is_secret = context.gate.site().is_secret(place);
    Ok(result.with(if is_secret {
        Secrecy::Secret
    } else {
        Secrecy::Masked
    }))
}

async fn read(context: &Context, place: &Place, input: &Input) -> Result<ToolResult, ToolError> {
    let (workspace, path) = (&context.workspace, &place.resolved);
    let document = workspace.load(path).await?;
    let name = workspace.name(path);
    let Some(content) = document.content() else {
        return Err(missing::error(context, path).await);
    };
    if let Some(kind) = media::kind(content) {
        context.reads.note_digest(path, Digest::of(content));
        let (content, pages) = (content.to_vec(), input.pages());
        let result = blocking(move || show_media(kind, &content, pages)).await;
        return result.map_err(|why| ToolError(format!("Cannot show {name}: {why}")));
    }
    let text = workspace.decode(&document, content).await?;
    if merge::is_binary(&text) {
        context.reads.note_digest(path, Digest::of(content));
        let size = content.len();
        return Err(ToolError(format!(
            "{name} is a binary file of {size} bytes"
        )));
    }
    let secrecy = context.gate.authorise_text("Read", place, &text).await?;
    let text = text.strip_prefix(BOM).unwrap_or(&text);
    let is_whole = input.offset.is_none() && input.limit.is_none();
    let wants_overview = is_whole && text.len() > LONG && context.reads.is_first_overview(path);
    let overview = if wants_overview {
        let (path, text) = (path.clone(), text.to_vec());
        blocking(move || overview(&path, &text)).await
    } else {
        None
    };
    let (total, first) = (text.lines().count(), input.offset.unwrap_or(1).max(1));
    let mut summary = counted(total, "line");
    let mut listing = if let Some(overview) = overview {
        summary = format!("An outline of {summary}");
        context.glimpse(path, content);
        overview
    } else {
        context.note_read(path, content);
        let listing = numbered(text, input.offset, input.limit);
        let shown = listing.lines().filter(|it| !it.starts_with('[')).count();
        if shown == 0 && total > 0 {
            summary = format!("Nothing: it has {summary}");
        } else if shown < total {
            summary = format!("Lines {first}-{} of {total}", first + shown - 1);
        }
        listing
    };
    if listing.contains('\u{fffd}') && !text.is_utf8() {
        listing += NOT_UTF8;
    }
    if document.unsaved().is_some() {
        listing += "[This is the editor's unsaved text; the file on disk differs.]\n";
    }
    if *path
        != workspace
            .place(input.file_path.as_deref().unwrap_or_default())
            .resolved
    {
        listing += &format!("[The file's exact name is {name}, with a special space.]\n");
    }
    Ok(ToolResult::ok(listing)
        .with(secrecy)
        .with_summary(summary)
        .at(path, first))
}

/// Blocks.
fn show_media(
    kind: media::Kind,
    content: &[u8],
    pages: Option<String>,
) -> Result<ToolResult, String> {
    let (content, about) = match (kind, pages) {
        (media::Kind::Pdf, Some(pages)) => {
            pdf::pages(content, &pages).map(|(pdf, about)| (pdf.into(), Some(about)))?
        }
        _ => (Cow::Borrowed(content), None),
    };
    let summary = about
        .clone()
        .unwrap_or_else(|| format!("{} KB", content.len().div_ceil(1024)));
    Ok(ToolResult::blocks(vec![media::block(kind, &content)?])
        .with_notes(about)
        .with_summary(summary))
}

/// The start of a long file, and an outline of it. `None` if it has no outline to speak of. Blocks.
fn overview(path: &Path, text: &[u8]) -> Option<String> {
    let outline = Outline::of(path, text).listing(text, OUTLINE_ROOM);
    (outline.len() > 2).then(|| {
        let (start, _) = Page::new(None, Some(SHORT_PAGE)).numbered(text.lines_with_terminator());
        let (total, outline) = (text.lines().count(), listing(outline, MOST_LISTED));
        format!(
            "{start}[{total} lines in all. Read on by symbol or by offset and limit, or Read again for the whole file. Its outline:]\n{outline}\n"
        )
    })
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
    let shown = excerpt
        .listing
        .lines()
        .filter(|it| !it.starts_with('['))
        .count();
    Ok(Some(
        ToolResult::ok(excerpt.listing)
            .with(secrecy)
            .with_summary(counted(shown, "line")),
    ))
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
    Ok(ToolResult::ok(lines.join("\n")).with_summary(counted(names.len(), "name")))
}
