//! One configured server, through its starts and stops.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;
use vibing_core::environment::Environment;
use vibing_core::options::McpServer;

use super::client::{CallError, Caller, Connection};
use super::offer::Offer;
use super::{State, Status};

/// However short `mcp.timeout` is, a server may have to be downloaded before it starts.
const LEAST_TIME_TO_START: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Launch {
    /// An error is a mistake in its entry.
    pub config: Result<McpServer, String>,
    pub folder: PathBuf,
    pub environment: Environment,
    pub timeout: Duration,
}

pub struct Server {
    pub name: String,
    launch: Launch,
    live: watch::Sender<Live>,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
}

struct Live {
    phase: Phase,
    /// They stay on offer after a crash, since a call starts the server again.
    offers: Vec<Offer>,
    warnings: Vec<String>,
}

#[derive(Clone)]
enum Phase {
    Stopped,
    Starting(Instant),
    Ready(Caller),
    Failed(String),
}

impl Server {
    pub fn new(name: String, launch: Launch) -> Self {
        let live = Live {
            phase: Phase::Stopped,
            offers: Vec::new(),
            warnings: Vec::new(),
        };
        Self {
            name,
            launch,
            live: watch::Sender::new(live),
            task: Mutex::default(),
        }
    }

    /// Does nothing if it is starting or ready.
    pub fn start(&self) {
        let mut task = self.task.lock();
        if matches!(
            self.live.borrow().phase,
            Phase::Starting(_) | Phase::Ready(_)
        ) {
            return;
        }
        self.live
            .send_modify(|live| live.phase = Phase::Starting(Instant::now()));
        let (name, launch, live) = (self.name.clone(), self.launch.clone(), self.live.clone());
        *task = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let Err(why) = serve(&launch, &live).await;
            tracing::warn!("MCP server {name}: {why}");
            live.send_modify(|live| live.phase = Phase::Failed(why));
        })));
    }

    pub fn stop(&self) {
        self.task.lock().take();
        self.live.send_replace(Live {
            phase: Phase::Stopped,
            offers: Vec::new(),
            warnings: Vec::new(),
        });
    }

    /// Waits until it has started, or has been starting for `limit`.
    pub async fn offers(&self, limit: Duration) -> Vec<Offer> {
        let phase = self.live.borrow().phase.clone();
        if let Phase::Starting(since) = phase {
            timeout(
                limit.saturating_sub(since.elapsed()),
                self.once(|phase| !matches!(phase, Phase::Starting(_))),
            )
            .await
            .ok();
        }
        self.live.borrow().offers.clone()
    }

    async fn once(&self, wanted: impl Fn(&Phase) -> bool) -> Phase {
        let mut changes = self.live.subscribe();
        let live = changes.wait_for(|live| wanted(&live.phase)).await;
        live.map_or(Phase::Stopped, |live| live.phase.clone())
    }

    pub fn status(&self) -> Status {
        let live = self.live.borrow();
        let (state, problem) = match &live.phase {
            Phase::Stopped => (State::Stopped, None),
            Phase::Starting(_) => (State::Starting, None),
            Phase::Ready(_) => (State::Ready, None),
            Phase::Failed(why) => (State::Failed, Some(why.clone())),
        };
        Status {
            name: self.name.clone(),
            state,
            tools: live.offers.len(),
            problems: problem.into_iter().chain(live.warnings.clone()).collect(),
        }
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<Value, String> {
        if matches!(self.live.borrow().phase, Phase::Failed(_)) {
            self.start();
        }
        let limit = self.launch.timeout;
        let call = async {
            let mut phase = self
                .once(|phase| !matches!(phase, Phase::Starting(_)))
                .await;
            if let Phase::Ready(caller) = phase {
                phase = match caller.call(tool, arguments).await {
                    Ok(result) => return Ok(result),
                    Err(CallError::Failed(why)) => return Err(why),
                    Err(CallError::Closed) => {
                        self.once(|phase| !matches!(phase, Phase::Ready(_))).await
                    }
                };
            }
            Err(match phase {
                Phase::Failed(why) => why,
                _ => "the user stopped it".into(),
            })
        };
        let late = |_| Err(format!("it did not answer within {limit:?} (mcp.timeout)"));
        timeout(limit, call).await.unwrap_or_else(late)
    }
}

/// Runs the server until it fails.
async fn serve(
    launch: &Launch,
    live: &watch::Sender<Live>,
) -> Result<std::convert::Infallible, String> {
    let config = launch.config.as_ref().map_err(String::clone)?;
    let limit = launch.timeout.max(LEAST_TIME_TO_START);
    let late = |_| format!("it did not answer within {limit:?}");
    let connection = timeout(
        limit,
        Connection::open(config, &launch.folder, &launch.environment),
    )
    .await
    .map_err(late)??;
    let caller = connection.caller();
    let list = async {
        loop {
            let tools = timeout(limit, caller.tools()).await.map_err(late)??;
            let (offers, warnings) = Offer::all(&tools);
            live.send_replace(Live {
                phase: Phase::Ready(caller.clone()),
                offers,
                warnings,
            });
            caller.tools_changed().await;
        }
    };
    tokio::select! {
        failed = list => failed,
        why = connection.ended() => Err(why),
    }
}
