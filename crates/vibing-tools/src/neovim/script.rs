//! The Ex and Lua tools. Either can do all that a shell can, and is judged so.

use std::io;
use std::path::PathBuf;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;

use super::{AT_LENGTH, call};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::workspace::{blocking, disk};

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

    fn suits_read_only(&self) -> bool {
        false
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

    fn suits_read_only(&self) -> bool {
        false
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
    edits: Vec<BufferEdit>,
}

/// What a script did to a buffer, beyond what its file shows. The texts are in Base64.
#[derive(Deserialize)]
struct BufferEdit {
    path: PathBuf,
    /// Either is missing where the buffer was equal to its file as that is now.
    before: Option<String>,
    after: Option<String>,
}

impl BufferEdit {
    /// Blocks.
    fn record(self, context: &Context) -> io::Result<()> {
        let text = |side: Option<String>| match side {
            Some(text) => BASE64_STANDARD.decode(text).map_err(io::Error::other),
            None if self.path.is_absolute() => Ok(disk::read(&self.path)?.unwrap_or_default()),
            None => Ok(Vec::new()),
        };
        let (before, after) = (text(self.before)?, text(self.after)?);
        if before == after {
            return Ok(());
        }
        (context.ledger).adopt(
            &context.workspace,
            &context.turn,
            &self.path,
            &before,
            &after,
        )
    }
}

fn prepare<'a>(operation: &'static str, code: String, context: &'a Context) -> Prepared<'a> {
    Prepared::new(vec![Access::Script(code.clone())], async move {
        let Outcome {
            ok,
            mut output,
            edits,
        } = call(context, operation, json!(code), AT_LENGTH).await?;
        let owned = context.clone();
        let record = move || edits.into_iter().try_for_each(|it| it.record(&owned));
        if let Err(error) = blocking(record).await {
            output += &format!("\n[Only u can undo the changes to buffers: {error}]");
        }
        let scanner = context.output_scanner(&code).await;
        Ok(ToolResult {
            is_error: !ok,
            ..ToolResult::ok(scanner.mask_for_model(&output))
        })
    })
}
