use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};

use crate::context::memory::{Notes, Span};

const DEFAULT_DAYS: u16 = 7;

pub struct Memory(pub Notes);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    operation: Operation,
    /// The note, or words from the one to forget
    #[serde(default)]
    text: String,
    scope: Option<Scope>,
    days: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Save,
    Forget,
    List,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Chat,
    Days,
    Always,
}

#[async_trait]
impl Tool for Memory {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Memory",
            "Keep a short note on this project or the user's preferences, which later chats are shown. Never a secret.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        format!("{:?} {}", input.operation, input.text)
    }

    fn suits_read_only(&self) -> bool {
        false
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        _: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        if input.operation == Operation::List {
            return Ok(Prepared::new(Vec::new(), async {
                Ok(ToolResult::ok(self.0.recall()))
            }));
        } else if input.text.trim().is_empty() {
            return Err(ToolError::new("`text` is empty."));
        }
        let access = Access::Use {
            argument: self.summary(&input),
            changes: true,
        };
        Ok(Prepared::new(vec![access], async move {
            let span = match (input.scope, input.days) {
                (Some(Scope::Chat), _) => Span::Chat,
                (Some(Scope::Days), days) | (None, days @ Some(_)) => {
                    Span::Days(days.unwrap_or(DEFAULT_DAYS))
                }
                _ => Span::Always,
            };
            match input.operation {
                Operation::Forget => self.0.forget(&input.text)?,
                _ => self.0.save(&input.text, span)?,
            }
            Ok(ToolResult::ok(self.0.path.display().to_string()))
        }))
    }
}
