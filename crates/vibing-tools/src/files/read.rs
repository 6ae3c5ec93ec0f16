//! The Read tool.

use async_trait::async_trait;
use bstr::ByteSlice;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::chat::frontmatter::BOM;
use vibing_core::merge;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;

use crate::output::{media, numbered};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::workspace::{FileError, blocking};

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
            "Read a text file as numbered lines, or view an image or PDF. You get the editor's \
             unsaved text if there is any. In every tool, a path is absolute or relative to the \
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
        let path = place.resolved.clone();
        Ok(Prepared::new(
            vec![Access::Read(place.clone())],
            async move {
                let document = workspace.load(&path).await?;
                let name = workspace.name(&path);
                let Some(content) = document.content() else {
                    return Err(FileError::Missing(name).into());
                };
                if let Some(kind) = media::kind(content) {
                    context.reads.note(&path, content);
                    let content = content.to_vec();
                    let block = blocking(move || media::block(kind, &content)).await;
                    let block =
                        block.map_err(|why| ToolError(format!("Cannot show {name}: {why}")))?;
                    return Ok(ToolResult::blocks(vec![block]));
                }
                let text = workspace.decode(&document, content).await?;
                if merge::is_binary(&text) {
                    context.reads.note(&path, content);
                    let size = content.len();
                    return Err(ToolError(format!(
                        "{name} is a binary file of {size} bytes"
                    )));
                }
                let secrecy = context.gate.authorise_text("Read", &place, &text).await?;
                context.reads.note(&path, content);
                let mut listing = numbered(
                    text.strip_prefix(BOM).unwrap_or(&text),
                    input.offset,
                    input.limit,
                );
                if listing.contains('\u{fffd}') && !text.is_utf8() {
                    listing += "[Not UTF-8: leave the bytes shown as \u{fffd} out of any edit.]\n";
                }
                if document.unsaved().is_some() {
                    listing += "[This is the editor's unsaved text; the file on disk differs.]\n";
                }
                if place.resolved != workspace.place(&input.file_path).resolved {
                    listing +=
                        &format!("[The file's exact name is {name}, with a special space.]\n");
                }
                Ok(ToolResult::ok(listing).with(secrecy))
            },
        ))
    }
}
