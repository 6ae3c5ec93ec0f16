//! The environment variables of one client.
//!
//! The server is shared by many clients, so its own variables mean nothing. Whatever needs a key, a
//! proxy or a `PATH` takes them from here.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use bstr::ByteSlice;

/// Cheap to clone.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Environment {
    variables: Arc<BTreeMap<OsString, OsString>>,
    /// The names that child processes do not inherit.
    hidden: Arc<BTreeSet<OsString>>,
}

impl Environment {
    /// Reads the form that [`Self::encode`] writes.
    pub fn decode(bytes: &[u8]) -> Self {
        let entries = bytes.split_str("\0");
        let pairs = entries.filter_map(|entry| entry.split_once_str("="));
        pairs
            .map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value)))
            .collect()
    }

    /// Each variable as `NAME=value`, followed by a NUL.
    pub fn encode(&self) -> Vec<u8> {
        let entries = self.all();
        let parts =
            entries.flat_map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes(), b"\0"]);
        parts.flatten().copied().collect()
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.variables.get(OsStr::new(name))?;
        (!value.is_empty()).then_some(value)
    }

    /// The value without the spaces around it, unless it is blank or not UTF-8.
    pub fn text(&self, name: &str) -> Option<&str> {
        let value = self.get(name)?.to_str()?.trim();
        (!value.is_empty()).then_some(value)
    }

    pub fn all(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let variables = self.variables.iter();
        variables.map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// The variables that a child process gets.
    pub fn inherited(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.all().filter(|(name, _)| !self.hidden.contains(*name))
    }

    /// Keeps `names` from child processes. They can still be read here.
    pub fn hiding(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Arc::make_mut(&mut self.hidden).extend(names.into_iter().map(Into::into));
        self
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let variables = variables.into_iter();
        Self {
            variables: Arc::new(variables.map(|(n, v)| (n.into(), v.into())).collect()),
            hidden: Arc::default(),
        }
    }
}

/// Shows only the names, since values can be keys.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.variables.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_encoding() {
        let bytes = b"A=1=2\0B=caf\xe9\nx\0EMPTY=\0";
        let environment = Environment::decode(bytes);
        assert_eq!(environment.encode(), bytes);
        assert_eq!(environment.text("A"), Some("1=2"));
        assert_eq!(environment.get("EMPTY"), None);
    }

    #[test]
    fn a_hidden_variable_can_be_read_but_is_not_inherited_or_logged() {
        let environment = Environment::from_iter([("KEY", "canary"), ("PATH", "/bin")]);
        let environment = environment.hiding(["KEY"]);
        assert_eq!(environment.text("KEY"), Some("canary"));
        assert_eq!(environment.inherited().count(), 1);
        assert!(!format!("{environment:?}").contains("canary"));
    }
}
