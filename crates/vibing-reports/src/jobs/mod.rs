//! Reports, search, capture and publishing as users ask for them, with the files and processes that
//! those need.

mod branch;
pub mod capture;
pub mod doctor;
pub mod editor;
pub mod hook;
mod order;
mod publish;
mod reach;
mod store;

use std::io;

use vibing_agent::App;

pub use order::Order;
pub use publish::publish;
pub use reach::Reach;

use crate::search::{self, Hit};
use crate::walk::Found;

/// Any error, as one line for the user.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub async fn search(app: &App, reach: Reach<'_>, words: String) -> Result<Found<Hit>, Failure> {
    if words.trim().is_empty() {
        return Err("give a word to search for".into());
    }
    let (scope, missing) = reach.scope(app, &app.root);
    let mut found = tokio::task::spawn_blocking(move || search::search_in(&scope, &words)).await?;
    found.problems.extend(missing);
    Ok(found)
}

pub fn failed(verb: &str, path: &std::path::Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", path.display())
}
