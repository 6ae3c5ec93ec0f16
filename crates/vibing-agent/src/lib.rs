//! The agent: running a turn, the engines that reach a model, and what the model is told.
//!
//! Invariants:
//! - An engine emits turn events to its [`engine::Host`]. Nothing here knows of chats or the protocol.
//! - Requests only grow at the end: what changes is told in a new message.
//! - To cancel is to drop a future, so a cancel and a crash leave the same things to clean up.

pub mod app;
pub mod claude_json;
pub mod context;
pub mod engine;
mod error;
pub mod health;
pub mod places;
pub mod tools;
pub mod unversioned;

pub use app::App;
pub use error::{Error, Result};
