//! A server's tools, in a form that every model API accepts.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use vibing_core::digest::Digest;

use crate::output::cap;

/// The shortest limit among the APIs.
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 4_000;
const LARGEST_SCHEMA: usize = 100_000;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Standard keywords whose value is data.
const PLAIN: &str = "$ref const default description enum exclusiveMaximum exclusiveMinimum format \
    maxItems maxLength maxProperties maximum minItems minLength minProperties minimum multipleOf \
    pattern required title type uniqueItems";

#[derive(Clone, Debug)]
pub struct Offer {
    /// As the server knows it.
    pub name: String,
    pub description: String,
    pub schema: Value,
    /// The server's own word.
    pub read_only: bool,
}

impl Offer {
    /// The usable tools, and a warning for each of the others.
    pub fn all(tools: &[Value]) -> (Vec<Self>, Vec<String>) {
        let (mut offers, mut warnings, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for tool in tools {
            let name = tool["name"].as_str().unwrap_or_default();
            let schema = match top_schema(&tool["inputSchema"]) {
                _ if name.is_empty() => Err("it has no name"),
                _ if !names.insert(name) => Err("its name is taken"),
                schema => schema,
            };
            match schema {
                Ok(schema) => offers.push(Self {
                    name: name.into(),
                    description: cap(
                        tool["description"].as_str().unwrap_or(name).into(),
                        LONGEST_DESCRIPTION,
                    ),
                    schema,
                    read_only: tool["annotations"]["readOnlyHint"] == true,
                }),
                Err(why) => warnings.push(format!("the tool {name:?} is left out: {why}")),
            }
        }
        (offers, warnings)
    }
}

/// A legal name for each pair of server and tool, all distinct. One that is legal as it stands is
/// never changed for the sake of one that is not.
pub fn names(tools: &[(&str, &str)]) -> Vec<String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let written: Vec<String> = tools
        .iter()
        .map(|(server, tool)| format!("mcp__{server}__{tool}"))
        .collect();
    let reserved: HashSet<&String> = written.iter().collect();
    let mut taken = HashSet::new();
    let named = written.iter().zip(tools).map(|(written, (server, tool))| {
        let mut name = written.replace(|c| !is_legal(c), "_");
        let clashes = name != *written && reserved.contains(&name) || taken.contains(&name);
        if clashes || name.len() > LONGEST_NAME {
            name.truncate(LONGEST_NAME - 9);
            name = format!(
                "{name}_{}",
                &Digest::of(format!("{server}\0{tool}")).as_str()[..8]
            );
        }
        taken.insert(name.clone());
        name
    });
    named.collect()
}

/// The APIs want an object at the top, with no choice between shapes. So the alternatives' fields
/// are offered side by side, and the server checks the rest.
fn top_schema(schema: &Value) -> Result<Value, &'static str> {
    if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
        return Err("its input schema is not that of an object");
    }
    let mut top = clean(schema);
    let mut properties = top["properties"].as_object().cloned().unwrap_or_default();
    for combinator in COMBINATORS {
        let branches = top
            .as_object_mut()
            .and_then(|top| top.shift_remove(combinator));
        for branch in branches.iter().filter_map(Value::as_array).flatten() {
            let target = branch["$ref"]
                .as_str()
                .and_then(|to| top.pointer(to.strip_prefix('#')?));
            for (name, field) in target.unwrap_or(branch)["properties"]
                .as_object()
                .into_iter()
                .flatten()
            {
                let known = properties.entry(name).or_insert_with(|| field.clone());
                if known != field {
                    *known = json!({ "anyOf": [known.take(), field] });
                }
            }
        }
    }
    top["type"] = "object".into();
    top["properties"] = properties.into();
    if top.to_string().len() > LARGEST_SCHEMA {
        return Err("its input schema is over 100 KB");
    }
    Ok(top)
}

/// Keeps only the keywords of JSON Schema 2020-12, and those only in their standard form.
fn clean(schema: &Value) -> Value {
    let Some(schema) = schema.as_object() else {
        return json!({});
    };
    let kept = schema.iter().filter_map(|(keyword, value)| {
        let value = match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => named
                .iter()
                .map(|(name, schema)| (name.clone(), clean(schema)))
                .collect::<Map<_, _>>()
                .into(),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter().map(clean).collect()
            }
            ("additionalProperties", Value::Bool(_)) => value.clone(),
            ("items" | "additionalProperties" | "propertyNames" | "not", schema) => clean(schema),
            // Older drafts have these as flags.
            (
                "required" | "exclusiveMinimum" | "exclusiveMaximum",
                Value::Bool(_) | Value::Null,
            ) => return None,
            (keyword, _) if PLAIN.split(' ').any(|plain| plain == keyword) => value.clone(),
            _ => return None,
        };
        Some((keyword.clone(), value))
    });
    Value::Object(kept.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_legal_and_distinct_and_good_ones_are_kept() {
        let long = "x".repeat(200);
        let longer = format!("{long}y");
        let tools = [
            ("s", "a.b"),
            ("s", "a_b"),
            ("s", &long),
            ("s", &longer),
            ("s", "t__u"),
            ("s__t", "u"),
            ("é", "a"),
        ];
        let names = names(&tools);
        assert_eq!(
            (names[1].as_str(), names[6].as_str()),
            ("mcp__s__a_b", "mcp_____a")
        );
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), tools.len());
        assert!(
            names
                .iter()
                .all(|name| name.len() <= LONGEST_NAME && !name.contains('.'))
        );
    }

    #[test]
    fn a_schema_loses_what_the_apis_refuse_and_keeps_its_fields() {
        let schema = json!({
            "$schema": "draft-04",
            "$defs": { "b": { "properties": { "kind": { "const": "b" }, "x-y": { "type": "string", "required": true } } } },
            "oneOf": [{ "properties": { "kind": { "const": "a", "x-order": 1 } } }, { "$ref": "#/$defs/b" }],
        });
        let top = top_schema(&schema).unwrap();
        assert_eq!(
            Vec::from_iter(top.as_object().unwrap().keys()),
            ["$defs", "type", "properties"]
        );
        let kind = json!({ "anyOf": [{ "const": "a" }, { "const": "b" }] });
        assert_eq!(
            top["properties"],
            json!({ "kind": kind, "x-y": { "type": "string" } })
        );
    }
}
