//! The one way in for every tool call: validate, authorise, record, run, mask, cap.

mod context;
mod tool;

use std::sync::Arc;

use serde_json::Value;
use vibing_core::message::{self, Secrecy, ToolCall, ToolResult, ToolSpec};
use vibing_core::policy::{Access, ShellCall};
use vibing_core::secrets::{MODEL_MASK, Scanner};

pub use context::Context;
pub use tool::{Prepared, Tool, ToolError, spec};

use crate::gate::Gate;
use crate::neovim::{Checks, trust};
use crate::output::{OUTPUT_LIMIT, cap};
use crate::sandbox;
use crate::shell::unsaved;
use tool::Untyped;

/// A set of tools, in the order that the model is told of them. Cheap to clone.
#[derive(Clone, Default)]
pub struct Registry {
    entries: Vec<Arc<Entry>>,
}

struct Entry {
    spec: ToolSpec,
    tool: Box<dyn Untyped>,
}

impl Registry {
    /// Adds a tool, in place of any of the same name.
    pub fn add(&mut self, tool: impl Tool) {
        self.insert(Arc::new(Entry {
            spec: tool.spec(),
            tool: Box::new(tool),
        }));
    }

    pub fn with(mut self, tool: impl Tool) -> Self {
        self.add(tool);
        self
    }

    pub fn extend(&mut self, other: Self) {
        for entry in other.entries {
            self.insert(entry);
        }
    }

    fn insert(&mut self, entry: Arc<Entry>) {
        self.entries.retain(|old| old.spec.name != entry.spec.name);
        self.entries.push(entry);
    }

    /// The tools whose names `keep` accepts.
    pub fn subset(&self, keep: impl Fn(&str) -> bool) -> Self {
        let kept = self.entries.iter().filter(|entry| keep(&entry.spec.name));
        Self {
            entries: kept.cloned().collect(),
        }
    }

    /// The tools for a turn that may change nothing, less those that a rule denies outright.
    pub fn for_read_only(&self, gate: &Gate) -> Self {
        let denied = gate.in_force().deny;
        let is_usable = |it: &&Arc<Entry>| {
            it.tool.suits_read_only()
                && !denied
                    .iter()
                    .any(|rule| rule.eq_ignore_ascii_case(&it.spec.name))
        };
        Self {
            entries: self.entries.iter().filter(is_usable).cloned().collect(),
        }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let specs = self.entries.iter().map(|entry| entry.spec.clone());
        specs.collect()
    }

    /// What the call is about, on one line and without the tool's name: a path, a command. Empty
    /// for a call that is not valid.
    pub fn summary(&self, call: &ToolCall) -> String {
        let tool = self.find(call);
        let summary = tool.and_then(|tool| tool.summary(&call.input));
        let summary = summary.unwrap_or_default();
        match summary.trim().split_once(['\n', '\r']) {
            Some((first, _)) => format!("{first} …"),
            None => summary.trim().into(),
        }
    }

    /// Whether the call changes nothing, and so may run beside others like it.
    pub fn is_parallel(&self, call: &ToolCall) -> bool {
        self.find(call)
            .is_some_and(|tool| tool.is_parallel(&call.input))
    }

    /// For a call that can change files, the one that it names. That is empty if it names none.
    pub fn written_file(&self, call: &ToolCall) -> Option<String> {
        self.find(call)?.written_file(&call.input)
    }

    /// Dropping the future cancels the call. A write that has begun still completes, and is in the
    /// ledger once [`Ledger::idle`](crate::ledger::Ledger::idle) returns.
    pub async fn call(&self, context: &Context, call: &ToolCall) -> ToolResult {
        let result = self.run(context, call).await;
        let mut result = result.unwrap_or_else(|error| ToolResult::error(error.0));
        if self.written_file(call).is_some()
            && let Some(report) = context.checks.finish(context).await
        {
            // In a chat, the report would read as a part of the failure.
            let failure = result.is_error.then(|| result.text());
            result
                .content
                .push(message::text(format!("\n{}", report.text)));
            if failure.is_some() {
                result.display.summary = failure;
            } else if let Some((summary, verdict)) =
                result.display.summary.as_mut().zip(report.verdict)
            {
                summary.insert_str(
                    summary.find('\n').unwrap_or(summary.len()),
                    &format!(" · {verdict}"),
                );
            }
            (result.display.has_errors, result.display.new_errors) =
                (Some(report.has_errors), report.new_errors);
        }
        for block in &mut result.content {
            if message::kind(block) == "text"
                && let Value::String(text) = &mut block["text"]
            {
                if result.secrecy == Secrecy::Masked {
                    *text = Scanner::certain().mask_for_model(text).into();
                }
                *text = cap(std::mem::take(text), OUTPUT_LIMIT);
            }
        }
        result
    }

    async fn run(&self, context: &Context, call: &ToolCall) -> Result<ToolResult, ToolError> {
        let tool = self.find(call).ok_or_else(|| self.unknown(&call.name))?;
        let prepared = tool.prepare(&call.input, context).await;
        let may_change = match &prepared {
            Ok(prepared) => prepared.accesses.iter().any(Access::changes),
            Err(_) => !tool.is_parallel(&call.input),
        };
        if may_change && holds_mask(&call.input) {
            return Err(ToolError(format!(
                "Nothing was done: {MODEL_MASK} only stands for a secret, and would replace the real \
                 one. Leave that text alone, or Read the file, which asks the user."
            )));
        }
        let Prepared {
            accesses,
            preview,
            caution,
            run,
        } = prepared?;
        let gate = &context.gate;
        trust::before_change(context, &call.name, &accesses).await;
        let confinement = gate
            .authorise_with(caution.as_deref(), &call.name, &accesses, preview)
            .await?;
        let only_reads = confinement
            .as_ref()
            .is_some_and(|it| it.read_only.is_some());
        let run = run(confinement);
        for access in &accesses {
            if let Access::Write(place) = access {
                sandbox::note_authorised(&place.resolved);
            }
        }
        let line = accesses.iter().find_map(|access| match access {
            Access::Shell(ShellCall { line, .. }) | Access::Script(line) if !only_reads => {
                Some(line)
            }
            _ => None,
        });
        let is_command = accesses.iter().any(|it| matches!(it, Access::Shell(_)));
        let unsaved = if is_command {
            unsaved::offer_to_save(context, !only_reads).await
        } else {
            None
        };
        if line.is_some() || accesses.iter().any(|it| matches!(it, Access::Write(_))) {
            gate.confirm_checkout().await?;
        }
        let Some(line) = line else {
            return Ok(run.await?.with_notes(unsaved));
        };
        let position = context.ledger.position();
        let recorded = context.ledger.around(context, line, run).await;
        let (result, warning) = recorded.map_err(|error| {
            ToolError(format!(
                "Nothing was run, since it could not have been undone: the project's files cannot \
                 be copied to the state folder: {error}."
            ))
        })?;
        gate.note_command(line);
        Checks::after_command(context, position).await;
        let result = result.unwrap_or_else(|error| ToolResult::error(error.0));
        let overtaken = unsaved::overtaken(context).filter(|_| is_command);
        Ok(result.with_notes(unsaved.into_iter().chain(overtaken).chain(warning)))
    }

    fn find(&self, call: &ToolCall) -> Option<&dyn Untyped> {
        let mut entries = self.entries.iter();
        let entry = entries.find(|entry| entry.spec.name == call.name)?;
        Some(entry.tool.as_ref())
    }

    fn unknown(&self, name: &str) -> ToolError {
        let names: Vec<_> = self.entries.iter().map(|e| e.spec.name.as_str()).collect();
        let names = names.join(", ");
        ToolError::new(format!("There is no tool {name}. The tools are: {names}."))
    }
}

fn holds_mask(input: &Value) -> bool {
    match input {
        Value::String(text) => text.contains(MODEL_MASK),
        Value::Array(items) => items.iter().any(holds_mask),
        Value::Object(fields) => fields.values().any(holds_mask),
        _ => false,
    }
}
