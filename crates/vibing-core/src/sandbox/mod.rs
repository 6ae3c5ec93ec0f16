//! What a confined command can see and change. Nothing here touches the system.
//!
//! A [`Layout`] says it once. [`bubblewrap`] and [`seatbelt`] translate it for Linux and macOS, and
//! [`Failure`] uses it to tell the model what a command ran into.

pub mod bubblewrap;
mod failure;
mod layout;
pub mod seatbelt;
#[cfg(test)]
mod tests;
mod variables;

pub use failure::Failure;
pub use layout::{Area, Entry, Layout, View};
pub use variables::{OwnFolders, Variables};
