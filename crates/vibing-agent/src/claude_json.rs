//! `auto_configure_claude_json`: our entry among the MCP servers in `~/.claude.json`.
//!
//! The file is Claude Code's own state, so every byte outside that entry stays as it is.

use std::io::{self, ErrorKind};
use std::path::Path;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::places;

type Members<'a> = std::collections::HashMap<String, &'a RawValue>;

pub fn configure(home: &Path) -> io::Result<()> {
    let path = home.join(".claude.json");
    let old = match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => "{}\n".into(),
        read => read?,
    };
    let new = with_entry(&old, &std::env::current_exe()?.to_string_lossy())?;
    if new != old {
        places::replace_file(&path, new.as_bytes())?;
    }
    Ok(())
}

fn with_entry(file: &str, program: &str) -> serde_json::Result<String> {
    let mut file = file.to_owned();
    let entry = [
        ("type", json!("stdio")),
        ("command", json!(program)),
        ("args", json!(["mcp"])),
    ];
    for (key, value) in entry {
        file = set(&file, &["mcpServers", "vibing", key], &value)?;
    }
    Ok(file)
}

/// The JSON text `object` with `value` at `path`.
fn set(object: &str, path: &[&str], value: &Value) -> serde_json::Result<String> {
    let json = object.trim_start_matches('\u{feff}');
    let Some((key, rest)) = path.split_first() else {
        let same = serde_json::from_str::<Value>(json)? == *value;
        return Ok(if same {
            object.into()
        } else {
            value.to_string()
        });
    };
    let members: Members = serde_json::from_str(json)?;
    let (at, old, new) = match members.get(*key).map(|it| it.get()) {
        Some(old) => {
            let at = old.as_ptr().addr() - object.as_ptr().addr();
            (at, old, set(old, rest, value)?)
        }
        None => {
            let comma = if members.is_empty() { "" } else { ", " };
            let inside = object.trim_end().strip_suffix('}').unwrap_or_default();
            let member = format!("{comma}{}: {}", json!(key), set("{}", rest, value)?);
            (inside.trim_end().len(), "", member)
        }
    };
    Ok([&object[..at], &new, &object[at + old.len()..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_other_byte_is_kept() {
        let file = |servers: &str| {
            format!(
                "\u{feff}{{\r\n \"n\": 1.10, \"cut\": \"\\ud83d\",\r\n \"mcpServers\": {{ \"a\": {{}}{servers} }}\r\n}}"
            )
        };
        let ours = r#", "vibing": {"type": "stdio", "command": "/v", "args": ["mcp"]}"#;
        assert_eq!(with_entry(&file(""), "/v").unwrap(), file(ours));
        assert_eq!(
            with_entry(&file(ours), "/w").unwrap(),
            file(&ours.replace("/v", "/w"))
        );
    }

    #[test]
    fn a_file_that_cannot_be_parsed_is_an_error() {
        for file in ["", "{", "[]", r#"{"mcpServers": []}"#, "{} x"] {
            assert!(with_entry(file, "/v").is_err(), "{file}");
        }
    }
}
