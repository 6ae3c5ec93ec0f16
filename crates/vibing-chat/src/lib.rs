//! Chats, and all else that the server does for its clients: inline actions, the chat library, and the
//! tool calls of MCP clients. [`Service`] is the way in. Nothing here knows of sockets or of Neovim.
//!
//! Invariants:
//! - A chat is an actor. One thread owns its text and its file, and a buffer is only a view of it.
//! - The Markdown is the conversation. The journal only supplies the exact form of sections that
//!   still read as they did, and what a crash kept from the file.
//! - A turn runs with the options and the environment of the client that sent its message.

mod actor;
mod approvals;
mod chat;
mod client;
mod commands;
mod commit;
mod copies;
mod file;
mod identity;
mod inline;
mod inspect;
mod job;
mod journal;
mod library;
mod memory;
mod message;
mod outside_tools;
mod recover;
mod replay;
mod reply;
mod service;
mod store;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod trash;
mod turn;
mod upkeep;
mod views;

pub use client::{Client, Outbox};
pub use outside_tools::tools as outside_tools;
pub use service::Service;
pub use upkeep::prune;

use vibing_agent::{App, Error, Result};

/// Any error, as one line for the user.
type Failure = Box<dyn std::error::Error + Send + Sync>;
