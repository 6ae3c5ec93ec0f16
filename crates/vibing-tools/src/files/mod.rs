//! The file tools.

mod edit;
mod glob;
mod grep;
mod ignores;
mod large;
mod missing;
mod named;
mod nearest;
mod read;
mod replace;
pub(crate) mod symbol;
mod walk;

pub use ignores::walker;
pub use named::named_in;

use crate::registry::Registry;

/// Read, Edit, Write, Glob and Grep.
pub fn tools() -> Registry {
    Registry::default()
        .with(read::Read)
        .with(edit::Edit)
        .with(edit::Write)
        .with(glob::Glob)
        .with(grep::Grep)
}
