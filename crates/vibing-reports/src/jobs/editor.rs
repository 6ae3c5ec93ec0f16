//! The reports that an editor asks for: they are saved, and their citations can be followed.

use std::path::{Path, PathBuf};

use clap::Parser;
use serde::Serialize;
use tokio::task::block_in_place;
use vibing_agent::App;

use super::{Failure, Order, store};
use crate::report::citation::Citation;

#[derive(Serialize)]
pub struct Written {
    /// There is no file if there was nothing to report.
    pub path: Option<String>,
    pub remarks: Vec<String>,
}

#[derive(Serialize)]
pub struct Cited {
    path: String,
    line: usize,
    is_chat: bool,
}

/// `words` are the arguments of `vibing report`.
pub async fn write(
    app: &App,
    root: PathBuf,
    words: Vec<String>,
    progress: &(dyn Fn(String) + Sync),
) -> Result<Written, Failure> {
    let order = Order::try_parse_from([":VibingReport".into()].into_iter().chain(words));
    let order = order.map_err(|error| {
        let text = error.to_string();
        text.trim_start_matches("error: ")
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .to_owned()
    })?;
    let mut report = order.report(app, &root, progress).await?;
    let path = if report.is_empty() {
        report.problems.insert(0, report.absence());
        None
    } else {
        let text = report.markdown(&app.places.home);
        let save = || store::save(&store::folder(app, &root)?, &report.file_name(), &text);
        Some(block_in_place(save)?.to_string_lossy().into())
    };
    Ok(Written {
        path,
        remarks: report.problems,
    })
}

/// Finds what the citation at a place in a report's `text` points to. It blocks.
pub fn follow(
    app: &App,
    root: &Path,
    text: &str,
    row: usize,
    column: usize,
) -> Result<Cited, Failure> {
    let citation = Citation::at(text, row, column).ok_or("This line cites nothing")?;
    let place = citation.locate(&app.places.expand(&citation.path, root));
    let (path, line) = place.ok_or(format!("What is cited is no longer in {}", citation.path))?;
    Ok(Cited {
        path: path.to_string_lossy().into(),
        line,
        is_chat: !citation.stamp.is_empty(),
    })
}
