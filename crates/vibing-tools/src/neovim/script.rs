//! The Ex and Lua tools. Either can do all that a shell can, and is judged so.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;

use super::{AT_LENGTH, call};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};

pub struct Ex;

#[derive(Deserialize, JsonSchema)]
pub struct ExInput {
    command: String,
}

#[async_trait]
impl Tool for Ex {
    type Input = ExInput;

    fn spec(&self) -> ToolSpec {
        spec::<ExInput>(
            "Ex",
            "Run an Ex command in the user's code window, and get its output. It counts as shell \
             access. Never use it to edit, or to prompt.",
        )
    }

    fn summary(&self, input: &ExInput) -> String {
        input.command.clone()
    }

    async fn prepare<'a>(
        &'a self,
        input: ExInput,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        Ok(prepare("script.ex", input.command, context))
    }
}

pub struct Lua;

#[derive(Deserialize, JsonSchema)]
pub struct LuaInput {
    code: String,
}

#[async_trait]
impl Tool for Lua {
    type Input = LuaInput;

    fn spec(&self) -> ToolSpec {
        spec::<LuaInput>(
            "Lua",
            "Run Lua in Neovim, as Ex does, and get what it prints and returns.",
        )
    }

    fn summary(&self, input: &LuaInput) -> String {
        input.code.clone()
    }

    async fn prepare<'a>(
        &'a self,
        input: LuaInput,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        Ok(prepare("script.lua", input.code, context))
    }
}

#[derive(Deserialize)]
struct Outcome {
    ok: bool,
    output: String,
}

fn prepare<'a>(operation: &'static str, code: String, context: &'a Context) -> Prepared<'a> {
    Prepared::new(vec![Access::Script(code.clone())], async move {
        let Outcome { ok, output } = call(context, operation, json!(code), AT_LENGTH).await?;
        let scanner = context.output_scanner(&code).await;
        Ok(ToolResult {
            is_error: !ok,
            ..ToolResult::ok(scanner.mask_for_model(&output))
        })
    })
}
