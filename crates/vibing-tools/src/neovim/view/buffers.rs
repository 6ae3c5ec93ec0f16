//! Listing, reading and writing buffers, each under the rule for what it holds.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use vibing_core::digest::Digest;
use vibing_core::merge;
use vibing_core::message::{Secrecy, ToolResult};
use vibing_core::policy::Access;
use vibing_core::secrets::{self, is_secret_path};

use crate::neovim::{PROMPTLY, call, listing, lsp};
use crate::output::numbered;
use crate::registry::{Context, Prepared, ToolError};
use crate::workspace::UNNAMED;

const MOST_LISTED: usize = 300;
/// How much of a terminal's end is read, unless a line is given.
const TERMINAL_LINES: usize = 200;

#[derive(Deserialize)]
struct Buffer {
    number: i64,
    name: String,
    /// What the workspace calls it.
    path: PathBuf,
    /// Its 'buftype'.
    kind: String,
    filetype: String,
    modified: bool,
    /// 0 unless it is loaded.
    lines: usize,
}

impl Buffer {
    fn is_file(&self) -> bool {
        self.name.starts_with('/') && matches!(self.kind.as_str(), "" | "help" | "nowrite")
    }

    fn is_unnamed(&self) -> bool {
        self.name.is_empty() && self.kind.is_empty()
    }

    fn title(&self, context: &Context) -> String {
        match self.name.as_str() {
            "" if self.kind.is_empty() => UNNAMED.into(),
            "" => format!("[{}]", self.kind),
            // A terminal is named after its command line.
            name if self.kind == "terminal" => secrets::mask(name).0,
            name => context.workspace.name(name.as_ref()),
        }
    }

    /// A plugin's buffer may show any file, as a diff or a preview does, so no rule for paths can
    /// vouch for it.
    fn reading(&self, context: &Context) -> Vec<Access> {
        let read = |path| Access::Read(context.workspace.place(path));
        if self.is_file() {
            return vec![read(&self.name)];
        } else if self.is_unnamed() || self.kind == "terminal" {
            return vec![read(".")];
        }
        let plugins = Access::Use {
            argument: format!("read buffer {}", self.title(context)),
            changes: false,
        };
        let file_name = Path::new(&self.name).file_name().and_then(|it| it.to_str());
        vec![plugins, read(file_name.unwrap_or("."))]
    }

    /// Returns `text`, which is from this buffer, as the model may see it. A terminal's is masked, as
    /// all output of programs is. Any other could be written back, so it asks if it holds a secret.
    async fn reveal(
        &self,
        context: &Context,
        text: String,
    ) -> Result<(String, Secrecy), ToolError> {
        if self.kind == "terminal" {
            let scanner = context
                .output_scanner(&format!("{text}\n{}", self.name))
                .await;
            return Ok((scanner.mask_rows(&text), Secrecy::Masked));
        }
        let file_name = Path::new(&self.name).file_name().and_then(|it| it.to_str());
        let name = match file_name {
            _ if self.is_file() => &self.name,
            Some(name) if is_secret_path(name) => name,
            _ => UNNAMED,
        };
        let (gate, place) = (&context.gate, context.workspace.place(name));
        let secrecy = gate.authorise_text("Read", &place, text.as_bytes()).await?;
        Ok((text, secrecy))
    }

    async fn numbered(context: &Context, number: u32) -> Result<Self, ToolError> {
        call(context, "inventory.buffer", json!(number), PROMPTLY).await
    }
}

/// Loads a buffer that the user has listed and not loaded, as the agent loads any other file.
pub async fn load(context: &Context, number: u32) -> Result<i64, ToolError> {
    match Buffer::numbered(context, number).await? {
        buffer if buffer.lines == 0 && buffer.is_file() => lsp::load(context, &buffer.path).await,
        buffer => Ok(buffer.number),
    }
}

pub async fn list(context: &Context) -> Result<ToolResult, ToolError> {
    let buffers: Vec<Buffer> = call(context, "inventory.buffers", json!({}), PROMPTLY).await?;
    let lines = buffers.iter().map(|buffer| {
        let size = match buffer.lines {
            0 => "not loaded".into(),
            1 => "1 line".into(),
            lines => format!("{lines} lines"),
        };
        let unsaved = if buffer.modified { "unsaved" } else { "" };
        let facts = [&buffer.kind, &buffer.filetype, &size, unsaved];
        let facts: Vec<_> = facts.into_iter().filter(|it| !it.is_empty()).collect();
        format!(
            "{} {} ({})",
            buffer.number,
            buffer.title(context),
            facts.join(", ")
        )
    });
    Ok(ToolResult::ok(listing(lines.collect(), MOST_LISTED)))
}

#[derive(Deserialize)]
struct Window {
    id: i64,
    tab: usize,
    buffer: Buffer,
    size: [usize; 2],
    cursor: [usize; 2],
    /// The first and last line in view.
    view: [usize; 2],
    roles: Vec<String>,
}

pub async fn windows(context: &Context) -> Result<ToolResult, ToolError> {
    let windows: Vec<Window> = call(context, "inventory.windows", json!({}), PROMPTLY).await?;
    let lines = windows.iter().map(|it| {
        let ([width, height], [line, column], [top, bottom]) = (it.size, it.cursor, it.view);
        let roles: String = it.roles.iter().map(|role| format!(", {role}")).collect();
        format!(
            "tab {} window {}: buffer {} {}, cursor {line}:{column}, lines {top}-{bottom}, {width}x{height}{roles}",
            it.tab,
            it.id,
            it.buffer.number,
            it.buffer.title(context),
        )
    });
    Ok(ToolResult::ok(listing(lines.collect(), MOST_LISTED)))
}

#[derive(Deserialize)]
struct Selection {
    buffer: Buffer,
    lines: [usize; 2],
    active: bool,
    text: String,
}

pub async fn selection(context: &Context) -> Result<Prepared<'_>, ToolError> {
    let found: Selection = call(context, "inventory.selection", json!({}), PROMPTLY).await?;
    let (title, [first, last]) = (found.buffer.title(context), found.lines);
    let which = if found.active {
        "Selected"
    } else {
        "Last selected"
    };
    Ok(Prepared::new(found.buffer.reading(context), async move {
        let (text, secrecy) = found.buffer.reveal(context, found.text).await?;
        let report = format!("{which} in {title}, lines {first}-{last}:\n{text}");
        Ok(ToolResult::ok(report).with(secrecy))
    }))
}

pub async fn read(
    context: &Context,
    number: u32,
    line: Option<u32>,
) -> Result<Prepared<'_>, ToolError> {
    let buffer = Buffer::numbered(context, number).await?;
    Ok(Prepared::new(buffer.reading(context), async move {
        let request = json!({ "buf": number, "name": buffer.name });
        let text = call(context, "inventory.text", request, PROMPTLY).await?;
        let (mut text, secrecy) = buffer.reveal(context, text).await?;
        context.reads.note_digest(&buffer.path, Digest::of(&text));
        let mut first = line.map(|it| it as usize);
        if buffer.kind == "terminal" {
            text.truncate(text.trim_end().len());
            first = first.or(Some(
                (text.lines().count() + 1).saturating_sub(TERMINAL_LINES),
            ));
        }
        let text = text.trim_start_matches('\u{feff}');
        Ok(ToolResult::ok(numbered(text.as_bytes(), first, None)).with(secrecy))
    }))
}

/// Judged as a change to a file in the working folder, and recorded like one.
pub async fn write(
    context: &Context,
    number: Option<u32>,
    mut text: String,
) -> Result<Prepared<'_>, ToolError> {
    let workspace = &context.workspace;
    let mut known = None;
    if let Some(number) = number {
        let buffer = Buffer::numbered(context, number).await?;
        if !buffer.is_unnamed() {
            return Err(ToolError(format!(
                "Buffer {number} is not an unnamed buffer. Change a file with Edit or Write."
            )));
        }
        let document = workspace.load(&buffer.path).await?;
        let content = document.content().unwrap_or_default();
        if !content.is_empty() && context.reads.digest(&buffer.path) != Some(Digest::of(content)) {
            return Err(ToolError(format!(
                "Buffer {number} holds text that you have not read; read it first"
            )));
        }
        known = Some((buffer.number, document));
    }
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    let before = known
        .as_ref()
        .and_then(|(_, it)| it.content().map(Vec::from));
    let after = text.clone();
    let preview = move || {
        Some(merge::unified(
            UNNAMED,
            before.as_deref(),
            Some(after.as_bytes()),
        ))
    };
    let run = async move {
        let (number, document) = match known {
            Some(known) => known,
            None => {
                let new: Buffer = call(context, "inventory.create", json!({}), PROMPTLY).await?;
                (new.number, workspace.load(&new.path).await?)
            }
        };
        let content = Some(text.clone().into_bytes());
        (context.ledger)
            .write(workspace, &context.turn, &document, content)
            .await?;
        context.reads.note_digest(&document.path, Digest::of(&text));
        Ok(ToolResult::ok(format!("Wrote buffer {number}.")))
    };
    Ok(Prepared::new(vec![Access::Write(workspace.place(UNNAMED))], run).preview(preview))
}
