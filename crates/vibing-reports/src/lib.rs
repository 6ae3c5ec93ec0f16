//! The record of activity, reports and publishing.
//!
//! There is no index to go stale: chats, inline actions and captured sessions are all chat files,
//! read afresh for each report. A line of a report cites a turn that exists, or is left out.
//!
//! This crate writes no file and starts no process. It knows the model only as a
//! [`report::Writer`].

pub mod activity;
pub mod capture;
mod escape;
pub mod period;
pub mod publish;
pub mod report;
pub mod search;
pub mod walk;
