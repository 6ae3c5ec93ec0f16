//! A project's `.mcp.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use vibing_core::chat::frontmatter::BOM;
use vibing_core::options::McpServer;

use crate::gate::visible;
use crate::user::Approval;
use crate::workspace::disk;

pub const FILE: &str = ".mcp.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Project {
    #[serde(default, rename = "mcpServers")]
    pub servers: BTreeMap<String, Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(rename = "type")]
    transport: Option<String>,
    #[serde(flatten)]
    server: McpServer,
}

impl Project {
    pub fn read(root: &Path) -> Result<Self, String> {
        let bytes = disk::read(&root.join(FILE))
            .map_err(|error| error.to_string())?
            .unwrap_or_default();
        match bytes.strip_prefix(BOM).unwrap_or(&bytes) {
            blank if blank.trim_ascii().is_empty() => Ok(Self::default()),
            json => serde_json::from_slice(json).map_err(|error| error.to_string()),
        }
    }

    /// All that the file would have us do, with its variables unexpanded. It is what the user is
    /// shown, and so what their trust is bound to.
    pub fn content(&self) -> String {
        let mut lines = Vec::new();
        for (name, entry) in &self.servers {
            let entry = serde_json::to_value(entry).unwrap_or_default();
            lines.push(format!("{name:?}:"));
            let fields = entry
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, value)| (key, value.to_string()));
            let given = fields.filter(|(_, value)| !["null", "[]", "{}"].contains(&value.as_str()));
            lines.extend(given.map(|(key, value)| format!("  {key}: {value}")));
        }
        lines.join("\n")
    }

    pub fn question(&self) -> Approval {
        Approval {
            title: format!("Trust this project's {FILE}"),
            reason: "Its servers would run with your rights, and get the variables that it names."
                .into(),
            detail: visible(&self.content()),
            language: "yaml",
            ..Approval::default()
        }
    }
}

impl Entry {
    pub fn expanded(&self, variable: impl Fn(&str) -> Option<String>) -> Result<McpServer, String> {
        if let Some(kind @ ("sse" | "ws")) = self.transport.as_deref() {
            return Err(format!(
                "the transport {kind} is not supported; use stdio or http"
            ));
        }
        let mut server = self.server.clone();
        let McpServer {
            command,
            args,
            env,
            url,
            headers,
        } = &mut server;
        let texts = command.iter_mut().chain(args).chain(url);
        for text in texts.chain(env.values_mut()).chain(headers.values_mut()) {
            *text = expand(text, &variable)?;
        }
        Ok(server)
    }
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn expand(mut text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inner, after)) = rest.split_once('}')
    {
        expanded += before;
        expanded += &match inner.split_once(":-") {
            Some((name, default)) => variable(name)
                .filter(|value| !value.is_empty())
                .unwrap_or(default.into()),
            None => variable(inner).ok_or_else(|| format!("the variable {inner} is not set"))?,
        };
        text = after;
    }
    Ok(expanded + text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_once_and_a_missing_one_is_named() {
        let variable = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(
            expand("${A}/${B:-b}/$A/${", variable).unwrap(),
            "${B}/b/$A/${"
        );
        assert_eq!(
            expand("${B}", variable).unwrap_err(),
            "the variable B is not set"
        );
    }
}
