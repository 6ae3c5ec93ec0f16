//! Converting between msgpack values, JSON, paths and bytes.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nvim_rs::Value;
use serde_json::Value as Json;

/// Nil fields are left out, as Lua would see them as `vim.NIL`, which is true.
pub fn table<K: Into<Value>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
    let fields = fields.into_iter().filter(|(_, value)| !value.is_nil());
    Value::Map(fields.map(|(key, value)| (key.into(), value)).collect())
}

pub fn take(table: &mut Value, key: &str) -> Value {
    let Value::Map(fields) = table else {
        return Value::Nil;
    };
    let field = fields
        .iter()
        .position(|(name, _)| name.as_str() == Some(key));
    field.map_or(Value::Nil, |at| fields.swap_remove(at).1)
}

pub fn name(path: &Path) -> Value {
    path.as_os_str().as_bytes().into()
}

pub fn bytes(value: Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => Some(text.into_bytes()),
        Value::Binary(bytes) => Some(bytes),
        _ => None,
    }
}

pub fn text(value: &Value) -> String {
    String::from_utf8_lossy(value.as_slice().unwrap_or_default()).into_owned()
}

/// From a table of contents by path.
pub fn files(table: Value) -> Vec<(PathBuf, Vec<u8>)> {
    let fields = Vec::<(Value, Value)>::try_from(table).unwrap_or_default();
    let file = |(path, content)| Some((OsString::from_vec(bytes(path)?).into(), bytes(content)?));
    fields.into_iter().filter_map(file).collect()
}

pub fn from_json(json: Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().map_or(Value::Nil, Value::from),
        },
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(from_json).collect(),
        Json::Object(fields) => table(
            fields
                .into_iter()
                .map(|(key, value)| (key, from_json(value))),
        ),
    }
}

/// An empty Lua table arrives as an array.
pub fn to_json(value: Value) -> Json {
    match value {
        Value::Nil | Value::Ext(..) => Json::Null,
        Value::Boolean(flag) => flag.into(),
        Value::Integer(integer) => integer.as_i64().into(),
        Value::F32(_) | Value::F64(_) => value.as_f64().into(),
        Value::String(_) | Value::Binary(_) => text(&value).into(),
        Value::Array(items) => items.into_iter().map(to_json).collect(),
        Value::Map(fields) => fields
            .into_iter()
            .map(|(key, value)| (text(&key), to_json(value)))
            .collect(),
    }
}
