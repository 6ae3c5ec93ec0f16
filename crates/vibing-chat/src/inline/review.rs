//! The tools of a read-only turn: `Propose`, and `BranchDiff` in the place of a shell.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_agent::context;
use vibing_agent::engine::Turn;
use vibing_core::merge;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;
use vibing_protocol::Proposal;
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};

use super::source::{Source, fenced};

const DEFAULT_BRANCHES: [&str; 3] = ["origin/HEAD", "main", "master"];

/// As Markdown. `name` is that of its file.
fn describe(proposal: &Proposal, name: &str) -> String {
    let mut text = format!("`{name}:{}` {}", proposal.line, proposal.message);
    if let Some((old, new)) = proposal
        .old_string
        .as_ref()
        .zip(proposal.new_string.as_ref())
    {
        let [old, new] = [old, new].map(|side| format!("{}\n", side.trim_end_matches('\n')));
        let diff = merge::unified(name, Some(old.as_bytes()), Some(new.as_bytes()));
        let rows = diff.lines().skip(3).collect::<Vec<_>>().join("\n");
        text += &format!("\n{}", fenced("diff", &rows));
    }
    text
}

/// What one turn has proposed, each with its description. A `file_path` here is absolute.
pub type Proposals = Arc<Mutex<Vec<(Proposal, String)>>>;

pub struct Propose {
    pub source: Arc<Source>,
    pub proposals: Proposals,
}

#[async_trait]
impl Tool for Propose {
    type Input = Proposal;

    fn spec(&self) -> ToolSpec {
        let description = "Shows the user a finding at a line. With old_string and new_string it is also a change that they can apply. It changes nothing itself.";
        spec::<Proposal>("Propose", description)
    }

    fn summary(&self, proposal: &Proposal) -> String {
        match &proposal.file_path {
            Some(path) => format!("{path}:{}", proposal.line),
            None => format!("line {}", proposal.line),
        }
    }

    async fn prepare<'a>(
        &'a self,
        mut proposal: Proposal,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        match (proposal.old_string.as_deref(), &proposal.new_string) {
            (None, None) => {}
            (Some(old), Some(_)) if !old.is_empty() => {}
            _ => {
                let rule = "A change needs new_string, and an old_string that is not empty.";
                return Err(ToolError::new(rule));
            }
        }
        let workspace = &context.workspace;
        let own = self.source.place(workspace);
        let named = proposal.file_path.take().map(|it| workspace.place(&it));
        let other = named.filter(|place| place.resolved != own.resolved);
        let path = other.as_ref().unwrap_or(&own).resolved.clone();
        let reads = other.map(Access::Read);
        proposal.file_path = reads.as_ref().map(|_| path.to_string_lossy().into());
        proposal.line = proposal.line.max(1);
        let run = async move {
            let name = workspace.name(&path);
            if proposal.file_path.is_some() && !path.is_file() {
                return Err(ToolError(format!("{name} does not exist")));
            }
            let description = describe(&proposal, &name);
            self.proposals.lock().push((proposal, description));
            Ok(ToolResult::ok("Proposed."))
        };
        Ok(Prepared::new(Vec::from_iter(reads), run))
    }
}

pub struct BranchDiff(pub Turn);

#[derive(Deserialize, JsonSchema)]
pub struct Range {
    /// The branch or commit to compare with, if not the default branch. HEAD gives what is uncommitted
    base: Option<String>,
    /// Only the files whose paths start with this
    #[serde(default)]
    path: String,
}

#[async_trait]
impl Tool for BranchDiff {
    type Input = Range;

    fn spec(&self) -> ToolSpec {
        let description = "What this git branch changes, committed or not, as a unified diff.";
        spec::<Range>("BranchDiff", description)
    }

    fn summary(&self, range: &Range) -> String {
        let base = range.base.as_deref().unwrap_or_default();
        format!("{base} {}", range.path)
    }

    async fn prepare<'a>(
        &'a self,
        range: Range,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        if range.base.as_ref().is_some_and(|it| it.starts_with('-')) {
            return Err(ToolError::new("base must name a branch or a commit"));
        }
        let run = async move {
            let mut problems = Vec::new();
            let named = range.base.as_deref().map(|base| vec![base]);
            for base in named.unwrap_or(DEFAULT_BRANCHES.into()) {
                match context::diff(&self.0, &["--merge-base", base], &range.path).await {
                    Ok(diff) if diff.is_empty() => return Ok(ToolResult::ok("Nothing differs.")),
                    Ok(diff) => return Ok(ToolResult::ok(diff)),
                    Err(error) => problems.push(error.to_string()),
                }
            }
            problems.dedup();
            Err(ToolError(problems.join("\n")))
        };
        let project = Access::Read(context.workspace.place("."));
        Ok(Prepared::new(vec![project], run))
    }
}
