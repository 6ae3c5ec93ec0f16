//! The deny and ask rules in Claude Code's settings files. They only narrow, so they need no trust.

use std::path::Path;

use bstr::ByteSlice;
use serde_json::Value;

use super::pattern::{Pattern, RuleError, Scope, split_rule};
use super::rules::Rule;
use crate::chat::frontmatter::BOM;
use crate::options::Action;

/// Claude Code's tools whose rules mean what those of one of ours do.
const SYNONYMS: [(&str, &str); 4] = [
    ("MultiEdit", "Edit"),
    ("NotebookEdit", "Edit"),
    ("NotebookRead", "Read"),
    ("LS", "Glob"),
];

#[derive(Clone, Debug, Default)]
pub struct ImportedRules {
    rules: Vec<Imported>,
    /// What could not be read, and what happens because of that.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug)]
struct Imported {
    action: Action,
    /// In our syntax.
    rule: String,
    /// How a verdict names it.
    name: String,
}

impl ImportedRules {
    /// Adds the rules of the settings file `file`. Its relative paths count from `base`, if that is
    /// not the project's root.
    pub fn add_file(&mut self, file: &str, json: &[u8], base: Option<&Path>) {
        let json = json.strip_prefix(BOM).unwrap_or(json);
        if json.trim_ascii().is_empty() {
            return;
        }
        let settings: Value = match serde_json::from_slice(json) {
            Ok(settings) => settings,
            Err(error) => return self.add_broken_file(file, json, &error),
        };
        for action in [Action::Deny, Action::Ask] {
            let entries = match &settings["permissions"][action.to_string()] {
                Value::Null => &[],
                Value::Array(entries) => entries.as_slice(),
                single => std::slice::from_ref(single),
            };
            for entry in entries {
                let text = entry.as_str().map_or_else(|| entry.to_string(), Into::into);
                self.add_rule(file, action, &text, base);
            }
        }
    }

    fn add_rule(&mut self, file: &str, action: Action, text: &str, base: Option<&Path>) {
        match translate(text, base) {
            Ok(rules) => self.rules.extend(rules.into_iter().map(|rule| Imported {
                action,
                rule,
                name: format!("`{text}` in {file}"),
            })),
            Err(RuleError { problem, .. }) => {
                let effect = self.ask_for(tools_named_in(text).take(1), file);
                let problem =
                    format!("Cannot read the rule `{text}` in {file}: {problem}.{effect}");
                self.problems.push(problem);
            }
        }
    }

    /// The rules are unknown, so every tool that one of them could be about asks.
    fn add_broken_file(&mut self, file: &str, json: &[u8], error: &serde_json::Error) {
        let text = json.to_str_lossy();
        let lists = ["deny", "ask"].into_iter().flat_map(|key| {
            let after_key = text.split(key).skip(1);
            after_key.filter(|rest| rest.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
        });
        let lists = lists.map(|rest| rest.split("\"allow\"").next().unwrap_or(rest));
        let entries = lists.flat_map(|list| list.split(['"', '\'']));
        let tools =
            entries.filter_map(|entry| tools_named_in(entry).find(|it| entry.starts_with(it)));
        let effect = self.ask_for(tools, file);
        self.problems
            .push(format!("{file} is not valid JSON: {error}.{effect}"));
    }

    /// Makes `tools` ask, and returns a sentence that says so.
    fn ask_for<'a>(&mut self, tools: impl Iterator<Item = &'a str>, file: &str) -> String {
        let mut tools: Vec<_> = tools.map(our_name).collect();
        tools.sort_unstable();
        tools.dedup();
        self.rules.extend(tools.iter().map(|&tool| Imported {
            action: Action::Ask,
            rule: tool.into(),
            name: format!("a rule in {file} that cannot be read"),
        }));
        match tools.as_slice() {
            [] => String::new(),
            _ => format!(" Until that is fixed, {} will ask.", tools.join(" and ")),
        }
    }

    pub(super) fn compile(&self, action: Action) -> impl Iterator<Item = Result<Rule, RuleError>> {
        let rules = self.rules.iter().filter(move |it| it.action == action);
        rules.map(|imported| {
            let mut rule = Rule::listed(&imported.rule, "")?;
            rule.name.clone_from(&imported.name);
            Ok(rule)
        })
    }
}

fn our_name(tool: &str) -> &str {
    let synonym = SYNONYMS.iter().find(|(theirs, _)| *theirs == tool);
    synonym.map_or(tool, |(_, ours)| ours)
}

/// The rules of ours that say what `text` does.
fn translate(text: &str, base: Option<&Path>) -> Result<Vec<String>, RuleError> {
    let Some((tool, argument)) = split_rule(text) else {
        return Pattern::parse(text).map(|_| vec![text.into()]);
    };
    let tool = our_name(tool);
    let rule = format!("{tool}({argument})");
    let anchored = match (Pattern::parse(&rule)?.scope, base) {
        (Some(Scope::Path(path)), Some(base)) => path.anchored_at(base),
        _ => None,
    };
    // Claude Code counts `./path` from its working folder, which could be either of the two.
    let anchored = anchored.map(|path| format!("{tool}({path})"));
    Ok([rule].into_iter().chain(anchored).collect())
}

fn tools_named_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
    words.filter(|word| {
        let is_call = text.contains(&format!("{word}("));
        word.starts_with(|it: char| it.is_ascii_uppercase() || is_call) || word.starts_with("mcp__")
    })
}
