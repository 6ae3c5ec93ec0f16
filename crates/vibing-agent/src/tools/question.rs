use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::message::{Secrecy, ToolResult, ToolSpec};
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};

use crate::engine::Host;

pub struct AskUserQuestion(pub Arc<dyn Host>);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    questions: Vec<Question>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Question {
    question: String,
    header: Option<String>,
    options: Vec<Choice>,
    #[serde(default)]
    multi_select: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    label: String,
    description: Option<String>,
}

impl Question {
    fn shown(&self) -> String {
        let header = self
            .header
            .as_ref()
            .map(|it| format!("{it}: "))
            .unwrap_or_default();
        let mut text = format!("Question? {header}{}\n", self.question);
        for (number, choice) in (1..).zip(&self.options) {
            let description = choice
                .description
                .as_ref()
                .map(|it| format!(" — {it}"))
                .unwrap_or_default();
            text += &format!("  {number}. {}{description}\n", choice.label);
        }
        let numbers = if self.multi_select {
            "one or more numbers"
        } else {
            "a number"
        };
        text + &format!("Type {numbers} or your own answer below, and send it.")
    }

    /// The labels, if the user typed nothing but numbers of options; else their words.
    fn understood(&self, typed: String) -> String {
        let numbers = typed.split([' ', ',', '.']).filter(|it| !it.is_empty());
        let label = |it: &str| {
            Some(
                self.options
                    .get(it.parse::<usize>().ok()?.checked_sub(1)?)?
                    .label
                    .as_str(),
            )
        };
        let labels: Option<Vec<_>> = numbers.map(label).collect();
        labels
            .filter(|it| !it.is_empty())
            .map(|it| it.join(", "))
            .unwrap_or(typed)
    }
}

#[async_trait]
impl Tool for AskUserQuestion {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "AskUserQuestion",
            "Ask the user 1 to 4 questions, each with 2 to 4 options, when only they can decide. They may answer in their own words.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        input
            .questions
            .first()
            .map(|it| it.question.clone())
            .unwrap_or_default()
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        _: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        Ok(Prepared::new(Vec::new(), async move {
            let mut answers = String::new();
            for question in &input.questions {
                let typed = self.0.question(question.shown()).await;
                let typed = typed.ok_or_else(|| {
                    ToolError::new(
                        "The user gave no answer. Choose for yourself, and say what you chose.",
                    )
                })?;
                answers += &format!("{} → {}\n", question.question, question.understood(typed));
            }
            Ok(ToolResult::ok(answers).with(Secrecy::Verbatim))
        }))
    }
}
