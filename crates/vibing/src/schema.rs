//! Generates what Lua and the help know of the options and the protocol, and fails when the copies are stale.
//! `VIBING_UPDATE=1 cargo test -p vibing schema` rewrites them.

use std::fmt::Write;
use std::path::Path;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use vibing_core::options::Options;

const HELP_WIDTH: usize = 78;

fn schema() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    settings
        .into_generator()
        .into_root_schema_for::<Options>()
        .to_value()
}

/// JSON Schema, cut down to what `validate.lua` reads. Null is nil in Lua, so it is no alternative.
fn simplified(schema: &Value) -> Value {
    let mut simple = Map::new();
    let alternatives = schema["anyOf"].as_array().into_iter().flatten();
    match &alternatives
        .filter(|it| it["type"] != "null")
        .map(simplified)
        .collect::<Vec<_>>()[..]
    {
        [] => {}
        [only] => simple.clone_from(only.as_object().unwrap()),
        several => drop(simple.insert("anyOf".into(), several.into())),
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        let (key, value) = match (key.as_str(), value) {
            ("type", Value::Array(kinds)) => ("type", kinds[0].clone()),
            ("enum", Value::Array(words)) => (
                "enum",
                words.iter().filter(|it| !it.is_null()).cloned().collect(),
            ),
            ("default", _) if schema.get("properties").is_some() || value.is_null() => continue,
            ("items", _) => ("items", simplified(value)),
            ("additionalProperties", Value::Bool(false)) => ("closed", true.into()),
            ("additionalProperties", _) => ("values", simplified(value)),
            ("properties", Value::Object(properties)) => (
                "properties",
                properties
                    .iter()
                    .map(|(key, it)| (key.clone(), simplified(it)))
                    .collect(),
            ),
            (
                key @ ("type" | "default" | "minimum" | "maximum" | "minItems" | "pattern"
                | "required"),
                _,
            ) => (key, value.clone()),
            _ => continue,
        };
        simple.insert(key.into(), value);
    }
    let mut simple = Value::Object(simple);
    simple["takes"] = takes(&simple).into();
    simple
}

fn takes(schema: &Value) -> String {
    let each = |key: &str, show: fn(&Value) -> String| {
        Some(schema[key].as_array()?.iter().map(show).collect::<Vec<_>>())
    };
    if let Some(choices) = each("enum", Value::to_string).or_else(|| each("anyOf", takes)) {
        let (last, others) = choices.split_last().unwrap();
        return format!("{} or {last}", others.join(", "));
    }
    let from = schema
        .get("minimum")
        .map(|least| format!(" from {least}"))
        .unwrap_or_default();
    match schema["type"].as_str().unwrap_or_default() {
        "string" if schema.get("pattern").is_some() => "a colour such as \"#cc3300\"".into(),
        "string" => "a string".into(),
        "boolean" => "true or false".into(),
        "number" => format!("a number{from}"),
        "integer" => format!("a whole number{from}"),
        "array" if schema["items"]["type"] == "string" => "a list of strings".into(),
        "array" => "a list".into(),
        "object" => "a table".into(),
        _ => "any value but a function".into(),
    }
}

/// `indent` is `None` for one line. Only schemas that hold others get several.
fn lua(value: &Value, indent: Option<usize>) -> String {
    let nests = |it: &Value| {
        it.to_string().contains("\"properties\"") || it.get("takes").is_none() && it.is_object()
    };
    let indent = indent.filter(|_| nests(value));
    let inner = indent.map(|it| it + 2);
    let items: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|it| lua(it, inner)).collect(),
        Value::Object(map) => map
            .iter()
            .map(|(key, it)| format!("{key} = {}", lua(it, inner)))
            .collect(),
        Value::Null => return "nil".into(),
        scalar => return scalar.to_string().trim_end_matches(".0").into(),
    };
    match indent {
        _ if items.is_empty() => "{}".into(),
        None => format!("{{ {} }}", items.join(", ")),
        Some(indent) => {
            let lines: String = items
                .iter()
                .map(|it| format!("{:indent$}  {it},\n", ""))
                .collect();
            format!("{{\n{lines}{:indent$}}}", "")
        }
    }
}

fn wrapped(text: &str) -> String {
    let mut lines = vec![String::from("   ")];
    for word in text.split_whitespace() {
        if lines.last().unwrap().chars().count() + 1 + word.chars().count() > HELP_WIDTH {
            lines.push("   ".into());
        }
        write!(lines.last_mut().unwrap(), " {word}").unwrap();
    }
    lines.join("\n")
}

fn help(schema: &Value, path: &str, text: &mut String) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let name = format!("{path}{key}");
        if property.get("properties").is_some() {
            help(property, &format!("{name}."), text);
            continue;
        }
        let simple = simplified(property);
        let (default, takes) = (
            lua(&simple["default"], None),
            simple["takes"].as_str().unwrap(),
        );
        let description = property["description"]
            .as_str()
            .unwrap_or_else(|| panic!("{name} has no doc comment"));
        let about = wrapped(&format!(
            "{description} Takes {takes}. Default: `{default}`"
        ));
        writeln!(
            text,
            "{:>HELP_WIDTH$}\n{name} ~\n{about}\n",
            format!("*vibing-{name}*")
        )
        .unwrap();
    }
}

fn check_fresh(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path);
    if std::env::var_os("VIBING_UPDATE").is_some() {
        std::fs::write(&file, expected).unwrap();
    }
    let fresh = std::fs::read_to_string(file).is_ok_and(|it| it == expected);
    assert!(
        fresh,
        "{path} is stale: run VIBING_UPDATE=1 cargo test -p vibing schema"
    );
}

fn lua_type(schema: &Value) -> String {
    let any_of = |types: Vec<String>| types.join("|");
    let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    if let Some(name) = schema["$ref"].as_str() {
        return name.replace("#/$defs/", "vibing.protocol.");
    } else if let Some(choices) = choices {
        return any_of(choices.iter().map(lua_type).collect());
    } else if let Some(words) = schema["enum"].as_array() {
        return any_of(words.iter().map(Value::to_string).collect());
    } else if let Some(word) = schema.get("const") {
        return word.to_string();
    }
    let kinds = schema["type"]
        .as_array()
        .cloned()
        .unwrap_or(vec![schema["type"].clone()]);
    let types = kinds.iter().map(|kind| match kind.as_str() {
        Some("array") => lua_type(&schema["items"]) + "[]",
        Some("null") => "nil".into(),
        kind => kind.unwrap_or("any").into(),
    });
    any_of(types.collect())
}

#[test]
fn the_lua_types_are_those_of_the_protocol() {
    use vibing_protocol::{Edits, ErrorCode, Hello, Session, Snapshot};
    let schema = schemars::schema_for!((Edits, ErrorCode, Hello, Session, Snapshot)).to_value();
    let mut text = String::from(
        "---@meta\n-- Generated from crates/vibing-protocol by crates/vibing/src/schema.rs.\n",
    );
    for (name, definition) in schema["$defs"].as_object().unwrap() {
        let Some(fields) = definition["properties"].as_object() else {
            writeln!(
                text,
                "\n---@alias vibing.protocol.{name} {}",
                lua_type(definition)
            )
            .unwrap();
            continue;
        };
        writeln!(text, "\n---@class vibing.protocol.{name}").unwrap();
        for (field, schema) in fields {
            writeln!(text, "---@field {field} {}", lua_type(schema)).unwrap();
        }
    }
    check_fresh("lua/vibing/protocol.lua", &text);
}

#[test]
fn the_lua_schema_is_that_of_the_options() {
    let table = json!({ "version": vibing_protocol::VERSION, "options": simplified(&schema()) });
    let header = "-- Generated from crates/vibing-core/src/options by crates/vibing/src/schema.rs.";
    check_fresh(
        "lua/vibing/schema.lua",
        &format!("{header}\nreturn {}\n", lua(&table, Some(0))),
    );
}

#[test]
fn the_help_describes_every_option() {
    let mut text = String::from(
        "*vibing-options.txt*  Every option of vibing.nvim\n\nSee |vibing-setup| for how to set them. This page is generated.\n\n",
    );
    writeln!(
        text,
        "{}\nOPTIONS{:>71}\n",
        "=".repeat(HELP_WIDTH),
        "*vibing-options*"
    )
    .unwrap();
    help(&schema(), "", &mut text);
    check_fresh(
        "doc/vibing-options.txt",
        &(text + " vim:tw=78:ts=8:ft=help:norl:\n"),
    );
}
