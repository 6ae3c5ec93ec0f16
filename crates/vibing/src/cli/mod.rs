//! The commands for a shell.

pub mod chats;
mod progress;
pub mod reports;
mod review;
