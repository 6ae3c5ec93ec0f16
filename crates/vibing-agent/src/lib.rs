//! The agent: engines and their loop, what the model is told, and chats with their journals.
//!
//! Invariants:
//! - An engine emits turn events to its [`engine::Host`], and knows nothing of buffers or files.
//! - The Markdown is the conversation. The journal only supplies the exact form of sections that
//!   still read as they did.
//! - Requests only grow at the end: what changes is told in a new message.
//! - To cancel is to drop a future, so a cancel and a crash leave the same things to tidy.

pub mod app;
pub mod approvals;
pub mod chat;
pub mod context;
pub mod engine;
mod error;
pub mod inline;
pub mod outbox;
pub mod places;
mod tools;
pub mod unversioned;

pub use app::App;
pub use error::{Error, Result};
