//! The daemon's area `report`.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use clap::Parser;
use futures::FutureExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use vibing_agent::App;
use vibing_reports::report::citation::Citation;

use super::{Order, publish, shelf};
use crate::Failure;
use crate::daemon::{Call, Daemon};

/// The number of the last report that was cancelled. Requests run side by side, so a cancel may be
/// handled before the report that it is for.
static CANCELLED: LazyLock<watch::Sender<u64>> = LazyLock::new(watch::Sender::default);

/// Neovim may have changed folder since the daemon started, so a request says where it is.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    /// `words` are the arguments of `vibing report`. Reports are numbered from 1.
    Write {
        number: u64,
        root: PathBuf,
        words: Vec<String>,
    },
    /// Stops this report and all before it.
    Cancel { number: u64 },
    Follow {
        text: String,
        row: usize,
        column: usize,
    },
    Publish {
        root: PathBuf,
        target: String,
        text: String,
        file: PathBuf,
    },
}

pub async fn handle(daemon: Arc<Daemon>, mut call: Call) -> Result<Value, Failure> {
    let app = daemon.app()?;
    match call.request()? {
        Request::Write { number, root, words } => write(&app, number, root, words).await,
        Request::Cancel { number } => {
            CANCELLED.send_modify(|last| *last = number.max(*last));
            Ok(Value::Null)
        }
        Request::Publish { root, target, text, file } => {
            Ok(publish::publish(&app, &root, &target, &text, &file).await?.into())
        }
        Request::Follow { text, row, column } => {
            spawn_blocking(move || {
                let citation = Citation::at(&text, row, column).ok_or("This line cites nothing")?;
                let place = citation.locate(&app.places.expand(&citation.path, &app.root));
                let (path, line) = place.ok_or(format!("What is cited is no longer in {}", citation.path))?;
                Ok(json!({ "path": path.to_string_lossy(), "line": line, "is_chat": !citation.stamp.is_empty() }))
            })
            .await?
        }
    }
}

/// Answers with the saved file's path, unless there is nothing to report, and with remarks.
async fn write(
    app: &Arc<App>,
    number: u64,
    root: PathBuf,
    words: Vec<String>,
) -> Result<Value, Failure> {
    let order = Order::try_parse_from([":VibingReport".into()].into_iter().chain(words));
    let order = order.map_err(|error| {
        let text = error.to_string();
        text.trim_start_matches("error: ")
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .to_owned()
    })?;
    let progress = |text: String| app.outbox.emit("report.progress", json!({ "text": text }));
    let mut cancelled = CANCELLED.subscribe();
    let mut report = tokio::select! {
        report = order.report(app, &root, &progress) => report?,
        () = cancelled.wait_for(|last| *last >= number).map(drop) => {
            return Ok(json!({ "remarks": ["The report was cancelled"] }));
        }
    };
    if report.is_empty() {
        report.problems.insert(0, report.absence());
        return Ok(json!({ "remarks": report.problems }));
    }
    let app = app.clone();
    spawn_blocking(move || {
        let text = report.markdown(&app.places.home);
        let path = shelf::save(&shelf::folder(&app, &root)?, &report.file_name(), &text)?;
        Ok(json!({ "path": path.to_string_lossy(), "remarks": report.problems }))
    })
    .await?
}
