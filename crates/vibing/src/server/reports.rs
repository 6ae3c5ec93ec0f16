//! Passes an editor's requests for reports on to `vibing-reports`.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::sync::watch;
use vibing_chat::Client;
use vibing_protocol::{ReportRequest, Update};
use vibing_reports::jobs::{self, editor};

use crate::Failure;

/// `cancelled` holds the number of the last report that this client has cancelled. Requests run side
/// by side, so a cancel may be handled before the report that it is for.
pub async fn handle(
    client: Arc<Client>,
    cancelled: watch::Sender<u64>,
    request: ReportRequest,
) -> Result<Value, Failure> {
    let app = client.app()?;
    Ok(match request {
        ReportRequest::Write {
            number,
            root,
            words,
        } => {
            let progress = |text| client.outbox.send(&Update::ReportProgress { text });
            let mut cancelled = cancelled.subscribe();
            tokio::select! {
                written = editor::write(&app, root, words, &progress) => json!(written?),
                () = cancelled.wait_for(|last| *last >= number).map(drop) => json!({ "remarks": ["The report was cancelled"] }),
                () = client.gone.cancelled() => Value::Null,
            }
        }
        ReportRequest::Cancel { number } => {
            json!(cancelled.send_modify(|last| *last = number.max(*last)))
        }
        ReportRequest::Publish {
            root,
            target,
            text,
            file,
        } => jobs::publish(&app, &root, &target, &text, &file)
            .await?
            .into(),
        ReportRequest::Follow { text, row, column } => {
            json!(tokio::task::block_in_place(|| editor::follow(
                &app, &app.root, &text, row, column
            ))?)
        }
    })
}
