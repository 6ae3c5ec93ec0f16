//! Which files commands may not read. The work tree and git's history are judged alike.

use std::path::Path;

use bstr::ByteSlice;
use vibing_core::policy::{Hiding, Policy};
use vibing_core::secrets::{KnownSecrets, Scanner, holds_private_key, is_test_key};

/// How much of a file is read to settle a suspicion.
pub const READ_BYTES: u64 = 64 << 10;

/// Their names are not secret, but people keep tokens in them.
const SETTINGS: [&str; 6] = [
    ".mcp.json",
    ".yarnrc.yml",
    "bunfig.toml",
    "gradle.properties",
    "pip.conf",
    "settings.local.json",
];

/// What a file's path says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrecy {
    Secret,
    /// Its name is that of a key, but most such files are certificates, which are public.
    KeyOrCertificate,
    /// SSH keys and Google's service accounts have names that give nothing away.
    UnlikelyKey,
    /// Programs need it, and people keep tokens in it.
    Settings,
}

/// Returns a function that judges the canonical path of a file.
pub fn by_path<'a>(policy: &'a Policy, root: &'a Path) -> impl Fn(&Path) -> Option<Secrecy> + 'a {
    let hiding = policy.hiding();
    move |path| {
        let name = path.file_name()?.as_encoded_bytes();
        match hiding(path) {
            Some(Hiding::Name) if name == b".npmrc" => Some(Secrecy::Settings),
            Some(Hiding::Name) if name.ends_with(b".pem") => Some(Secrecy::KeyOrCertificate),
            Some(_) => Some(Secrecy::Secret),
            None if SETTINGS.iter().any(|it| it.as_bytes() == name) => Some(Secrecy::Settings),
            None => {
                let is_top_json = name.ends_with(b".json") && path.parent() == Some(root);
                let as_key = || {
                    path.strip_prefix(root)
                        .unwrap_or(path)
                        .with_extension("key")
                };
                let is_suspect = (!name.contains(&b'.') || is_top_json)
                    && !is_test_key(&as_key().to_string_lossy());
                is_suspect.then_some(Secrecy::UnlikelyKey)
            }
        }
    }
}

impl Secrecy {
    /// Whether the file at `path` is secret. `content` is `None` if it was not read.
    pub fn is_confirmed(self, policy: &Policy, path: &Path, content: Option<&[u8]>) -> bool {
        match self {
            Self::Secret => true,
            Self::KeyOrCertificate => content.is_none_or(holds_private_key),
            Self::UnlikelyKey => {
                content.is_some_and(holds_private_key) && policy.hides_content(path)
            }
            Self::Settings => content.is_none_or(|it| without_secrets(it).is_some()),
        }
    }
}

/// The text without the lines that hold secrets, if there are any.
pub fn without_secrets(text: &[u8]) -> Option<Vec<u8>> {
    let (masked, count) = Scanner::likely(KnownSecrets::new()).mask_bytes(text, "\0");
    (count > 0).then(|| bstr::concat(masked.lines_with_terminator().filter(|it| !it.contains(&0))))
}
