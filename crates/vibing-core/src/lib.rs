//! The vocabulary and the pure logic of vibing.nvim: messages, turn events, options, the chat
//! format, the permission policy and merging.
//!
//! Nothing here does I/O or reads the clock or the environment.

pub mod chat;
pub mod digest;
pub mod environment;
pub mod error;
pub mod event;
pub mod history;
pub mod merge;
pub mod message;
pub mod options;
pub mod policy;
pub mod sandbox;
pub mod secrets;
pub mod usage;
