//! `inline.*`: inline actions and read-only questions. What becomes of one is told in events.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use vibing_agent::inline::{self, Task};
use vibing_tools::ledger::{self, Ledger};

pub use vibing_agent::inline::Actions;

use crate::Failure;
use crate::daemon::{Call, Daemon};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Start(Task),
    Cancel {
        ids: BTreeSet<u64>,
    },
    Forget {
        id: u64,
    },
    Continue {
        id: u64,
    },
    Quote {
        id: u64,
        root: PathBuf,
        question: String,
    },
    /// It needs only what is on disk, so it outlasts the daemon that ran the action.
    Review {
        session: String,
        root: PathBuf,
        request: ledger::Request,
    },
}

pub async fn handle(daemon: Arc<Daemon>, mut call: Call) -> Result<Value, Failure> {
    let (app, actions) = (daemon.app()?, &daemon.inline);
    match call.request()? {
        Request::Start(task) => actions.start(app, task)?,
        Request::Cancel { ids } => actions.cancel(&ids),
        Request::Forget { id } => actions.forget(id),
        Request::Continue { id } => return Ok(json!(actions.continue_as_chat(id).await?)),
        Request::Quote { id, root, question } => {
            return Ok(json!(inline::quote(&app, id, &root, &question).await?));
        }
        Request::Review {
            session,
            root,
            request,
        } => {
            let ledger = Arc::new(Ledger::open(&app.places.state, &session));
            let workspace = app.workspace(&root);
            return Ok(ledger.answer(&workspace, request).await?);
        }
    }
    Ok(Value::Null)
}
