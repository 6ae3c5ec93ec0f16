//! The Lsp tool.

mod answer;
mod change;
mod locate;
mod plan;
mod server;
mod text;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::{Access, Place};

pub(super) use server::{Attached, TRANSIENT, load};

use super::{check, required, summary, trust};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::syntax::Language;
use locate::Target;
use server::Server;
use text::{Range, Text};

pub struct Lsp;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Operation {
    Definition,
    TypeDefinition,
    Implementation,
    References,
    Hover,
    DocumentSymbols,
    WorkspaceSymbols,
    IncomingCalls,
    OutgoingCalls,
    Rename,
    CodeAction,
    Format,
}

impl Operation {
    fn is_about_symbol(self) -> bool {
        !matches!(
            self,
            Self::DocumentSymbols | Self::WorkspaceSymbols | Self::CodeAction | Self::Format
        )
    }

    /// Of its first request.
    fn method(self) -> &'static str {
        match self {
            Self::Definition => "textDocument/definition",
            Self::TypeDefinition => "textDocument/typeDefinition",
            Self::Implementation => "textDocument/implementation",
            Self::References => "textDocument/references",
            Self::Hover => "textDocument/hover",
            Self::DocumentSymbols => "textDocument/documentSymbol",
            Self::WorkspaceSymbols => "workspace/symbol",
            Self::IncomingCalls | Self::OutgoingCalls => "textDocument/prepareCallHierarchy",
            Self::Rename => "textDocument/rename",
            Self::CodeAction => "textDocument/codeAction",
            Self::Format => "textDocument/formatting",
        }
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    operation: Operation,
    /// As count or Shelf.count
    symbol: Option<String>,
    file_path: Option<String>,
    line: Option<usize>,
    new_name: Option<String>,
    /// Title of the code action to apply; omit to list them
    action: Option<String>,
    /// For a code action on several lines
    end_line: Option<usize>,
}

#[async_trait]
impl Tool for Lsp {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Lsp",
            "Ask the editor's language servers. `symbol` alone is enough; add file_path and line to \
             pick one of several. rename, code_action and format change files, with no Read needed.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        let line = input.line.map(|line| format!(":{line}"));
        let place = (input.file_path.clone()).map(|file| file + &line.unwrap_or_default());
        let outcome = input.new_name.as_ref().or(input.action.as_ref());
        let outcome = outcome.map(|it| format!("→ {it}"));
        let about = [&place, &input.symbol, &outcome].map(Option::as_deref);
        summary(input.operation, &about)
    }

    fn is_parallel(&self, input: &Input) -> bool {
        !matches!(input.operation, Operation::Rename | Operation::Format) && input.action.is_none()
    }

    fn written_file(&self, input: &Input) -> Option<String> {
        (!Tool::is_parallel(self, input)).then(|| input.file_path.clone().unwrap_or_default())
    }

    /// Only the server knows which files a change touches, so those are authorised as it runs.
    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        if !input.operation.is_about_symbol() && input.operation != Operation::WorkspaceSymbols {
            required(input.file_path.as_ref(), "file_path")?;
        }
        let place = match input.file_path.as_deref() {
            None | Some("") => context.whole_project(),
            Some(path) => context.workspace.place(path),
        };
        Ok(Prepared::new(
            vec![Access::Read(place.clone())],
            run(input, place, context),
        ))
    }
}

async fn run(input: Input, place: Place, context: &Context) -> Result<ToolResult, ToolError> {
    let targets = locate::targets(&input, &place, context).await?;
    let mut reports = Vec::new();
    for Target {
        input: aimed,
        place: file,
        heading,
    } in targets
    {
        match Query::open(aimed, file, context).await {
            Ok(query) if heading.is_none() => return query.run().await,
            Ok(query) => reports.extend(heading.into_iter().chain([query.run().await?.text()])),
            Err(error) => {
                return locate::without_server(&input, &place, context, error)
                    .await
                    .map(ToolResult::ok);
            }
        }
    }
    Ok(ToolResult::ok(reports.join("\n")))
}

/// One call of the tool, with its file loaded and its servers ready.
struct Query<'a> {
    context: &'a Context,
    input: Input,
    place: Place,
    file: Attached,
}

impl<'a> Query<'a> {
    async fn open(input: Input, place: Place, context: &'a Context) -> Result<Self, ToolError> {
        let whole_project =
            input.operation == Operation::WorkspaceSymbols && place.resolved.is_dir();
        let path = (!whole_project).then_some(place.resolved.as_path());
        let method = input.operation.method();
        let mut file = Attached::load_for(context, path, Some(method)).await?;
        if let Some(path) = path.filter(|it| Language::of(it).is_some_and(Language::is_javascript))
        {
            check::await_project(context, path).await;
        }
        let names: Vec<_> = file.servers.iter().map(|it| it.name.clone()).collect();
        file.servers.retain(|server| server.able);
        let name = context.workspace.name(&place.resolved);
        Err(ToolError(
            match (names.is_empty(), file.servers.is_empty()) {
                (true, _) if whole_project => {
                    "No language server is running. Give a file_path, so that its server starts."
                        .into()
                }
                (true, _) if !file.held.is_empty() => trust::NOT_ALLOWED.into(),
                (true, _) => {
                    format!("No language server is attached to {name}. Use Grep and Edit.")
                }
                (_, true) => format!("The language server {} has no {method}", names.join(" or ")),
                _ => {
                    return Ok(Self {
                        context,
                        input,
                        place,
                        file,
                    });
                }
            },
        ))
    }

    async fn run(&self) -> Result<ToolResult, ToolError> {
        let result = match self.input.operation {
            Operation::Rename => change::rename(self).await,
            Operation::CodeAction => change::code_action(self).await,
            Operation::Format => change::format(self).await,
            _ => answer::look_up(self).await.map(ToolResult::ok),
        }?;
        Ok(result.with_notes(self.file.servers.iter().filter_map(
            |Server { name, busy, .. }| {
                Some(format!(
                    "{name} is still at work ({}): this may be incomplete.",
                    busy.as_ref()?
                ))
            },
        )))
    }

    async fn text(&self) -> Result<Text, ToolError> {
        Ok(server::read(self.context, &self.place.resolved).await?.1)
    }

    /// Of the symbol, or else of the line.
    fn range(&self, text: &Text, server: &Server) -> Result<Range, ToolError> {
        let line = required(self.input.line, "line")?;
        text.find(line, self.input.symbol.as_deref(), server.encoding)
    }

    fn document_params(&self) -> Value {
        json!({ "textDocument": { "uri": self.file.uri } })
    }

    fn position_params(&self, text: &Text, server: &Server) -> Result<Value, ToolError> {
        required(self.input.symbol.as_ref(), "symbol")?;
        let mut params = self.document_params();
        params["position"] = json!(self.range(text, server)?.start);
        Ok(params)
    }

    /// Makes the operation's first request.
    async fn ask<T: serde::de::DeserializeOwned + Default>(
        &self,
        server: &Server,
        params: &Value,
    ) -> Result<T, ToolError> {
        let answer = server.ask::<Option<T>>(self.context, self.input.operation.method(), params);
        Ok(answer.await?.unwrap_or_default())
    }
}

/// The answers of several servers. One that fails counts only if no other has found anything.
fn gather<T>(answers: Vec<Result<Vec<T>, ToolError>>) -> Result<Vec<T>, ToolError> {
    let failure = answers.iter().find_map(|it| it.as_ref().err()).cloned();
    let found: Vec<T> = answers.into_iter().flatten().flatten().collect();
    failure.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}

/// The protocol often allows one thing, a list of them, or null.
fn items(answer: Value) -> Vec<Value> {
    match answer {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        one => vec![one],
    }
}
