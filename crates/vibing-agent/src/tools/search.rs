//! The API's own web search, in a request of its own: so it passes the gate like any other call,
//! and its bulky results stay out of the chat's history.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use vibing_core::message::{self, Message, Role, ToolResult, ToolSpec};
use vibing_core::policy::Access;
use vibing_llm::{Progress, Request, Stop};
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};

use crate::engine::cli::Question;
use crate::engine::{Tally, Turn};

const SYSTEM: &str =
    "Search the web for the query, and report what the results say, with dates and exact names.";
const MAX_PAUSES: usize = 4;

pub struct WebSearch(pub Turn);

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Input {
    query: String,
    #[serde(default)]
    allowed_domains: Vec<String>,
    #[serde(default)]
    blocked_domains: Vec<String>,
}

#[async_trait]
impl Tool for WebSearch {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "WebSearch",
            "Search the web. Gives findings and their sources.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        input.query.clone()
    }

    fn is_parallel(&self, _: &Input) -> bool {
        true
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        _: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let access = Access::Use {
            argument: input.query.clone(),
            changes: false,
        };
        Ok(match self.0.engine.program() {
            Some(program) => Prepared::new(vec![access], self.search_through(program, input)),
            None => Prepared::new(vec![access], self.search(input)),
        })
    }
}

impl WebSearch {
    /// The program has a search of its own, which takes the same input.
    async fn search_through(
        &self,
        program: &std::path::Path,
        input: Input,
    ) -> Result<ToolResult, ToolError> {
        let question = Question {
            model: &self.0.settings.model,
            system: SYSTEM,
            prompt: &format!(
                "Call WebSearch with {}. End with the address of each source.",
                serde_json::json!(input)
            ),
            searches: true,
        };
        let request = Request {
            model: question.model,
            ..Request::default()
        };
        let mut tally = Tally::new(&self.0.provider, &request, |usage| {
            self.0.account(usage, None)
        });
        let mut report = |progress: Progress| tally.observe(&progress);
        let reply = question.ask(&self.0.app, program, &mut report).await?;
        self.0.account(tally.finish(reply.usage), None);
        Ok(ToolResult::ok(message::text_of(&reply.blocks)))
    }

    async fn search(&self, input: Input) -> Result<ToolResult, ToolError> {
        let Input {
            query,
            allowed_domains,
            blocked_domains,
        } = input;
        let web_search = Some(vibing_llm::WebSearch {
            allowed_domains,
            blocked_domains,
        });
        let mut messages = vec![Message::user(format!("Query: {query}"))];
        for _ in 0..=MAX_PAUSES {
            let request = Request {
                model: &self.0.settings.model,
                system: SYSTEM,
                messages: &messages,
                web_search: web_search.clone(),
                ..Request::default()
            };
            let mut tally = Tally::new(&self.0.provider, &request, |usage| {
                self.0.account(usage, None)
            });
            let reply = (self.0.provider)
                .send(&request, &mut |it| tally.observe(&it))
                .await?;
            self.0.account(tally.finish(reply.usage), None);
            messages.push(Message::new(Role::Assistant, reply.blocks));
            if reply.stop != Stop::Pause {
                break;
            }
        }
        let blocks: Vec<_> = messages[1..].iter().flat_map(Message::blocks).collect();
        let mut findings = message::text_of(&blocks);
        for result in blocks
            .iter()
            .filter(|it| message::kind(it) == "web_search_tool_result")
        {
            if let Some(code) = result["content"]["error_code"].as_str() {
                findings += &format!("\nA search failed: {code}");
            }
            for page in result["content"].as_array().into_iter().flatten() {
                let field = |name: &str| page[name].as_str().unwrap_or_default();
                findings += &format!("\n- {}: {}", field("title"), field("url"));
            }
        }
        Ok(ToolResult::ok(findings))
    }
}
