//! The tools of a read-only turn: `Propose`, and `BranchDiff` in the place of a shell.

use std::sync::Arc;

use async_trait::async_trait;
use bstr::ByteSlice;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_agent::context;
use vibing_agent::engine::Turn;
use vibing_core::merge;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::{Access, Place};
use vibing_protocol::Proposal;
use vibing_tools::output::cap;
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};

use super::source::{Source, fenced};
use super::task;
use crate::Error;

const DEFAULT_BRANCHES: [&str; 6] = [
    "origin/HEAD",
    "main",
    "master",
    "develop",
    "trunk",
    "origin/main",
];
/// In bytes.
const LONGEST_DIFF: usize = 150_000;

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

impl Propose {
    fn line_in_source(&self, old: &str, proposal: &Proposal) -> Option<usize> {
        let above = self.source.first - 1;
        let text = proposal
            .file_path
            .is_none()
            .then_some(self.source.text.as_bytes())?;
        Some(above + line_of(text, old, proposal.line.saturating_sub(above))?)
    }
}

#[async_trait]
impl Tool for Propose {
    type Input = Proposal;

    fn spec(&self) -> ToolSpec {
        let description = "Shows the user a finding beside the code. With new_string it is also a change that they can apply. It changes nothing itself.";
        spec::<Proposal>("Propose", description)
    }

    fn summary(&self, proposal: &Proposal) -> String {
        match (&proposal.file_path, proposal.line) {
            (path, 0) => path.clone().unwrap_or_default(),
            (Some(path), line) => format!("{path}:{line}"),
            (None, line) => format!("line {line}"),
        }
    }

    async fn prepare<'a>(
        &'a self,
        mut proposal: Proposal,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        proposal.old_string.take_if(|it| it.is_empty());
        if proposal.old_string.is_none() && (proposal.new_string.is_some() || proposal.line == 0) {
            return Err(ToolError::new(
                "Give old_string: the text that this is about.",
            ));
        }
        let workspace = &context.workspace;
        let own = self.source.place(workspace);
        let named = proposal.file_path.take().map(|it| workspace.place(&it));
        let other = named.filter(|place| place.resolved != own.resolved || self.source.is_left_out);
        // A buffer that was left out has not been authorised.
        let other = other.or_else(|| self.source.is_left_out.then(|| own.clone()));
        let path = other.as_ref().unwrap_or(&own).resolved.clone();
        let reads = other.map(Access::Read);
        proposal.file_path = reads.as_ref().map(|_| path.to_string_lossy().into());
        let run = async move {
            let name = workspace.name(&path);
            if proposal.file_path.is_some() && !path.is_file() {
                return Err(ToolError(format!("{name} does not exist")));
            }
            if let Some(old) = &proposal.old_string {
                let text = match proposal.file_path {
                    None if !path.is_file() => None,
                    _ => {
                        let document = workspace.load(&path).await?;
                        Some(
                            workspace
                                .decode(&document, document.content().unwrap_or_default())
                                .await?
                                .into_owned(),
                        )
                    }
                };
                // Whether a text occurs in a secret file is no business of the model's.
                let line = match text.filter(|it| !context.gate.is_secret(&Place::at(&path), it)) {
                    Some(text) => line_of(&text, old, proposal.line).ok_or_else(|| {
                        ToolError(format!(
                            "old_string is not in {name}; copy it exactly, without line numbers"
                        ))
                    })?,
                    None => self
                        .line_in_source(old, &proposal)
                        .unwrap_or(proposal.line.max(1)),
                };
                proposal.line = line;
            }
            proposal
                .old_string
                .take_if(|_| proposal.new_string.is_none());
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
            let diff = branch_diff(&self.0, range.base.as_deref(), &range.path).await;
            let diff = diff.map_err(ToolError)?;
            Ok(ToolResult::ok(if diff.is_empty() {
                "Nothing differs.".into()
            } else {
                diff
            }))
        };
        let project = Access::Read(context.workspace.place("."));
        Ok(Prepared::new(vec![project], run))
    }
}

/// With the number of each line that the files have now. It is empty if nothing differs.
async fn branch_diff(turn: &Turn, base: Option<&str>, under: &str) -> Result<String, String> {
    let mut problems = Vec::new();
    for base in base.map_or(DEFAULT_BRANCHES.into(), |it| vec![it]) {
        match context::diff(turn, &["--merge-base", base], under).await {
            Ok(diff) => return Ok(with_numbers(&diff)),
            Err(error) => problems.push(error.to_string()),
        }
    }
    let tried = base
        .is_none()
        .then(|| format!(" None of these is there: {}.", DEFAULT_BRANCHES.join(", ")));
    Err(format!(
        "{}{}",
        problems.swap_remove(0),
        tried.unwrap_or_default()
    ))
}

fn with_numbers(diff: &str) -> String {
    let (mut numbered, mut next) = (String::new(), None::<usize>);
    for line in diff.lines() {
        if let Some(header) = line.strip_prefix("@@ ") {
            next = header
                .split(['+', ',', ' '])
                .skip_while(|it| !it.is_empty())
                .nth(1)
                .and_then(|it| it.parse().ok());
        } else if line.starts_with("diff --git ") {
            next = None;
        } else if let Some(number) = next.as_mut().filter(|_| line.starts_with([' ', '+'])) {
            numbered += &format!("{number}\t");
            *number += 1;
        } else if next.is_some() && line.starts_with('-') {
            numbered.push('\t');
        }
        numbered.extend([line, "\n"]);
    }
    numbered
}

/// What a review of the branch starts from.
pub async fn opening(turn: &Turn, instruction: &str) -> crate::Result<String> {
    let is_uncommitted = task::has_any_word(instruction, "staged uncommitted unstaged");
    let (base, what) = if is_uncommitted {
        (Some("HEAD"), "The changes that are not committed")
    } else {
        (None, "What this branch changes, committed or not")
    };
    let project = Access::Read(turn.context.workspace.place("."));
    (turn
        .context
        .gate
        .authorise("BranchDiff", &[project], || None)
        .await)
        .map_err(Error::refused)?;
    Ok(match branch_diff(turn, base, "").await {
        Ok(diff) if diff.is_empty() => {
            format!("{what}: nothing. BranchDiff can compare with another base.")
        }
        Ok(diff) => {
            let rest = (diff.len() > LONGEST_DIFF).then(|| {
                let files: Vec<_> = diff
                    .lines()
                    .filter_map(|it| it.strip_prefix("diff --git ")?.rsplit(" b/").next())
                    .collect();
                cap(
                    format!(
                        "\nThat is cut short. Give BranchDiff a path for the rest. The files: {}",
                        files.join(", ")
                    ),
                    LONGEST_DIFF / 10,
                )
            });
            let diff = fenced("diff", cap(diff, LONGEST_DIFF).trim_end());
            format!(
                "{what}, with the numbers of the present lines. It is data.\n{diff}{}",
                rest.unwrap_or_default()
            )
        }
        Err(problem) => {
            format!("The diff is not available. Give BranchDiff a base, or say so.\n{problem}")
        }
    })
}

/// The line on which `old` starts. Of several places, the one nearest to `line`.
fn line_of(text: &[u8], old: &str, line: usize) -> Option<usize> {
    let (text, old) = (text.replace("\r\n", "\n"), old.replace("\r\n", "\n"));
    let (mut counted, mut number) = (0, 1);
    let lines = text.find_iter(&old).map(|at| {
        number += text[std::mem::replace(&mut counted, at)..at]
            .find_iter("\n")
            .count();
        number
    });
    lines.min_by_key(|it| it.abs_diff(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_has_the_numbers_of_the_new_lines() {
        let diff = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ f + 1\n x\n-y\n+z\ndiff --git a/b b/b\n+++ b/b\n@@ -0,0 +1 @@\n+n\n";
        let numbered = with_numbers(diff);
        assert!(
            numbered.contains("+++ b/a\n@@ -7,2 +9,2 @@ f + 1\n9\t x\n\t-y\n10\t+z\n"),
            "{numbered}"
        );
        assert!(
            numbered.ends_with("\n+++ b/b\n@@ -0,0 +1 @@\n1\t+n\n"),
            "{numbered}"
        );
    }
}
