//! Content digests. They are stored in journals, ledgers and grants, so the algorithm is fixed.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// The first 128 bits of a BLAKE3 hash, in hex.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::from(blake3::hash(bytes.as_ref()))
    }

    /// The digest of all that `reader` gives, which is never held in memory.
    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        Ok(Self::from(
            blake3::Hasher::new().update_reader(reader)?.finalize(),
        ))
    }

    fn from(hash: blake3::Hash) -> Self {
        Self(hash.to_hex()[..32].to_owned())
    }

    /// The digest of a sequence, given the digest of all before `next`.
    pub fn then(&self, next: &Self) -> Self {
        Self::of([self.0.as_str(), next.0.as_str()].concat())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
