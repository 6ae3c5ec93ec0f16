//! The record of activity, reports and publishing.
//!
//! There is no index to go stale: chats, inline actions and captured sessions are all chat files,
//! read afresh for each report. A line of a report cites a turn that exists, or is left out.
//!
//! Only [`jobs`] writes files, starts processes or reads options. The rest knows the model as a
//! [`report::Writer`].

pub mod activity;
pub mod capture;
mod escape;
pub mod jobs;
pub mod period;
pub mod publish;
pub mod report;
pub mod search;
pub mod walk;
