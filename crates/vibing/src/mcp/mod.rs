//! `vibing mcp`: an MCP server on stdio. It starts and lists its tools with no Neovim running, and
//! looks for one at each call that needs it.

mod editor;
mod reports;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, GetPromptRequestParams,
    GetPromptResponse, Implementation, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ReadResourceRequestParams,
    ReadResourceResponse, ResourceContents, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use vibing_core::message::{self, Block, ToolCall, ToolResult, ToolSpec};

use crate::Failure;
use editor::EditorTools;

const INSTRUCTIONS: &str = "These tools work through the user's running Neovim. They see unsaved \
    text, ask its language servers, and record changes so that the user can review them there. \
    Report and SearchChats tell of past work, and need no Neovim.";

struct Server {
    editor: EditorTools,
}

pub async fn serve() -> Result<(), Failure> {
    let server = Server {
        editor: EditorTools::new(std::env::current_dir()?),
    };
    let running = server
        .serve((tokio::io::stdin(), tokio::io::stdout()))
        .await?;
    running.waiting().await?;
    Ok(())
}

impl Server {
    fn specs(&self) -> Vec<ToolSpec> {
        [self.editor.specs.clone(), reports::specs()].concat()
    }

    /// `None` if there is no such tool.
    async fn call(&self, call: ToolCall) -> Option<Result<ToolResult, Failure>> {
        if self.editor.specs.iter().any(|it| it.name == call.name) {
            return Some(self.editor.call(call).await);
        }
        reports::call(call).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let offered = ServerCapabilities::builder().enable_tools();
        ServerConfig::new(offered.enable_resources().enable_prompts().build())
            .with_server_info(Implementation::new("vibing", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.specs().into_iter().map(|spec| {
            let schema = spec.input_schema.as_object().cloned().unwrap_or_default();
            Tool::new(spec.name, spec.description, schema)
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = ToolCall {
            id: context.id.to_string(),
            name: request.name.to_string(),
            input: Value::Object(request.arguments.unwrap_or_default()),
        };
        let unknown =
            || ErrorData::invalid_params(format!("There is no tool {}", request.name), None);
        let outcome = context.ct.run_until_cancelled(self.call(call)).await;
        let outcome = outcome.unwrap_or_else(|| Some(Err("Cancelled.".into())));
        let result = outcome.ok_or_else(unknown)?;
        let result = result.unwrap_or_else(|error| ToolResult::error(error.to_string()));
        let content = result.content.iter().map(content).collect();
        Ok(match result.is_error {
            true => CallToolResult::error(content).into(),
            false => CallToolResult::success(content).into(),
        })
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(reports::resources()))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(
            reports::templates(),
        ))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        Ok(reports::read(request.uri).await?.into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(reports::prompts()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        Ok(reports::prompt(request).await?.into())
    }
}

fn content(block: &Block) -> ContentBlock {
    let source = |field: &str| block["source"][field].as_str().unwrap_or_default();
    match message::kind(block) {
        "text" => ContentBlock::text(block["text"].as_str().unwrap_or_default()),
        "image" => ContentBlock::image(source("data"), source("media_type")),
        _ => ContentBlock::resource(
            ResourceContents::blob(source("data"), "vibing:document")
                .with_mime_type(source("media_type")),
        ),
    }
}
