//! The Editor tool: what the user has before them, and showing them things.

mod buffers;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;

use super::{PROMPTLY, call, lsp, required, summary, trust};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::workspace::FileError;

const MOST_ITEMS: usize = 1000;

pub struct View;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Buffers,
    Windows,
    Selection,
    Read,
    Write,
    Open,
    Resize,
    Quickfix,
    Annotate,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Split {
    Right,
    Below,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    operation: Operation,
    buffer: Option<u32>,
    file_path: Option<String>,
    line: Option<u32>,
    text: Option<String>,
    split: Option<Split>,
    window: Option<u32>,
    width: Option<u16>,
    height: Option<u16>,
    items: Option<Vec<Item>>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    file_path: String,
    line: u32,
    end_line: Option<u32>,
    text: Option<String>,
}

#[async_trait]
impl Tool for View {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Editor",
            "See and arrange the user's Neovim. buffers, windows (with tabs and cursors) and \
             selection report. read: any buffer, terminals too, from line. write: text replaces an \
             unnamed buffer, or makes a new one. open: show file_path or buffer at line. resize: a \
             window. quickfix: items become a list for the user to step through, such as a tour. \
             annotate: highlight items, with their text beside the code, in place of earlier ones.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        let buffer = input.buffer.map(|it| format!("buffer {it}"));
        let items = input.items.as_ref().map(|items| match items.len() {
            1 => "1 place".into(),
            count => format!("{count} places"),
        });
        let about = [&input.file_path, &buffer, &items].map(Option::as_deref);
        summary(input.operation, &about)
    }

    fn is_parallel(&self, input: &Input) -> bool {
        use Operation::{Buffers, Read, Selection, Windows};
        matches!(input.operation, Buffers | Windows | Selection | Read)
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let look = vec![Access::Read(context.workspace.place("."))];
        Ok(match input.operation {
            Operation::Buffers => Prepared::new(look, buffers::list(context)),
            Operation::Windows => Prepared::new(look, buffers::windows(context)),
            Operation::Selection => buffers::selection(context).await?,
            Operation::Read if input.buffer.is_none() && input.file_path.is_some() => {
                return Err(ToolError::new("`read` takes `buffer`; use Read for a file"));
            }
            Operation::Read => {
                buffers::read(context, required(input.buffer, "buffer")?, input.line).await?
            }
            Operation::Write => {
                buffers::write(context, input.buffer, required(input.text, "text")?).await?
            }
            Operation::Open => open(context, input)?,
            Operation::Resize => {
                required(input.width.or(input.height), "width` or `height")?;
                let window = required(input.window, "window")?;
                let request =
                    json!({ "win": window, "width": input.width, "height": input.height });
                Prepared::new(look, show(context, "windows.resize", request))
            }
            Operation::Quickfix => mark(context, "marks.quickfix", input)?,
            Operation::Annotate => mark(context, "marks.annotate", input)?,
        })
    }
}

/// Runs an operation that says in words what it did.
async fn show(context: &Context, operation: &str, request: Value) -> Result<ToolResult, ToolError> {
    let report: String = call(context, operation, request, PROMPTLY).await?;
    Ok(ToolResult::ok(report))
}

fn open(context: &Context, input: Input) -> Result<Prepared<'_>, ToolError> {
    let place = (context.workspace).place(input.file_path.as_deref().unwrap_or("."));
    let path = place.resolved.clone();
    let buffer = match input.file_path {
        Some(_) => None,
        None => Some(required(input.buffer, "file_path` or `buffer")?),
    };
    Ok(Prepared::new(vec![Access::Read(place)], async move {
        let buf = match buffer {
            Some(number) => buffers::load(context, number).await?,
            None => lsp::load(context, &path).await?,
        };
        let request = json!({ "buf": buf, "line": input.line, "split": input.split });
        show(context, "windows.show", request).await
    }))
}

fn mark<'a>(
    context: &'a Context,
    operation: &'static str,
    input: Input,
) -> Result<Prepared<'a>, ToolError> {
    let (workspace, items) = (&context.workspace, required(input.items, "items")?);
    if items.len() > MOST_ITEMS {
        return Err(ToolError(format!(
            "At most {MOST_ITEMS} items can be shown"
        )));
    }
    let places: Vec<_> = items
        .iter()
        .map(|it| workspace.place(&it.file_path))
        .collect();
    let accesses = places.iter().cloned().map(Access::Read).collect();
    Ok(Prepared::new(accesses, async move {
        let mut marks = Vec::new();
        for (item, place) in items.into_iter().zip(places) {
            let path = place.resolved;
            let buf = match input.operation {
                Operation::Annotate => Some(lsp::load(context, &path).await?),
                _ if path.is_file() => None,
                _ => return Err(FileError::Missing(workspace.name(&path)).into()),
            };
            marks.push(json!({
                "path": path.to_string_lossy(),
                "buf": buf,
                "first": item.line,
                "last": item.end_line,
                "text": item.text.unwrap_or_default(),
            }));
        }
        show(
            context,
            operation,
            json!({ "marks": marks, "title": input.text, "hold": trust::hold(context) }),
        )
        .await
    }))
}
