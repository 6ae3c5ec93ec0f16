//! The agent's tools, and everything that stands between them and the user's files.
//!
//! Invariants:
//! - Every tool call passes through [`registry::Registry::call`]: validate, authorise, record, run,
//!   mask, cap.
//! - Every file is reached through the workspace: canonical path, a loaded buffer before the disk,
//!   bytes and not text.

pub mod address;
pub mod editor;
pub mod files;
pub mod gate;
pub mod git;
pub mod ledger;
pub mod mcp;
pub mod neovim;
pub mod output;
pub mod private;
pub mod project;
pub mod reads;
pub mod registry;
pub mod sandbox;
pub mod secrets;
pub mod shell;
pub mod syntax;
pub mod user;
pub mod web;
pub mod workspace;
