//! The file tools and the ledger, through the registry, on real files.
#![allow(clippy::unwrap_used)]

mod commands;
mod day;
mod editing;
mod following;
mod history;
mod project;
mod reading;
mod review;
mod searching;
mod symbols;
