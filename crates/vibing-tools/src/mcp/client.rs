//! One connection to a server. Nothing else knows rmcp: messages cross this module as JSON.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, ClientRequest, Implementation, ListToolsRequest,
    PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use url::Url;
use vibing_core::environment::Environment;
use vibing_core::error::root_cause;
use vibing_core::options::McpServer;

use crate::address::names_private_host;
use crate::shell::Capture;
use crate::shell::child::{self, Group};

/// A server that lists more pages of tools than this is taken to be in a loop.
const MOST_PAGES: usize = 100;
/// How much of a server's stderr explains its end.
const LAST_WORDS: usize = 1000;

/// Dropping it closes the connection and ends the server's processes.
pub struct Connection {
    service: RunningService<RoleClient, Handler>,
    process: Option<Process>,
}

/// A handle for requests. They fail once the connection is closed.
#[derive(Clone)]
pub struct Caller {
    peer: Peer<RoleClient>,
    tools_changed: Arc<Notify>,
}

pub enum CallError {
    Closed,
    Failed(String),
}

#[derive(Default)]
struct Handler {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for Handler {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }

    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("vibing.nvim", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(Default::default(), us);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }
}

impl Connection {
    pub async fn open(
        config: &McpServer,
        folder: &Path,
        environment: &Environment,
    ) -> Result<Self, String> {
        match (&config.command, &config.url) {
            (Some(program), None) => Self::over_stdio(program, config, folder, environment).await,
            (None, Some(url)) => Self::over_http(url, config, environment).await,
            _ => Err("it needs either `command` or `url`".into()),
        }
    }

    async fn over_stdio(
        program: &str,
        config: &McpServer,
        folder: &Path,
        environment: &Environment,
    ) -> Result<Self, String> {
        let in_home = program.strip_prefix("~/").zip(std::env::home_dir());
        let mut command = child::command(
            in_home.map_or(program.into(), |(rest, home)| home.join(rest)),
            environment,
        );
        command
            .args(&config.args)
            .envs(&config.env)
            .current_dir(folder);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (mut child, group) =
            Group::spawn(&mut command).map_err(|error| format!("cannot run {program}: {error}"))?;
        let (Some(input), Some(output), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(format!("cannot connect to {program}"));
        };
        let mut process = Process::new(child, group, errors);
        let served = tokio::select! {
            served = Handler::default().serve((output, input)) => served,
            _ = process.child.wait() => return Err(process.farewell().await),
        };
        match served {
            Ok(service) => Ok(Self {
                service,
                process: Some(process),
            }),
            Err(
                ClientInitializeError::ConnectionClosed(_)
                | ClientInitializeError::TransportError { .. },
            ) => Err(process.farewell().await),
            Err(error) => Err(error.to_string()),
        }
    }

    async fn over_http(
        url: &str,
        config: &McpServer,
        environment: &Environment,
    ) -> Result<Self, String> {
        // Neither the address nor a header's value is quoted in an error, as either may hold a token.
        let address = Url::parse(url).map_err(|error| format!("its `url` is invalid: {error}"))?;
        let headers = config.headers.iter().map(|(name, value)| {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok());
            header.ok_or_else(|| format!("its header {name} is invalid"))
        });
        let headers: HashMap<_, _> = headers.collect::<Result<_, _>>()?;
        let origin = address.origin();
        let same_origin = redirect::Policy::custom(move |attempt| {
            match attempt.url().origin() == origin && attempt.previous().len() < 5 {
                true => attempt.follow(),
                false => attempt.stop(),
            }
        });
        // As in rmcp's own client: reusing a connection whose stream was not read out stalls.
        let builder =
            vibing_llm::client_builder(&address, names_private_host(&address), environment)
                .map_err(|error| error.to_string())?
                .redirect(same_origin)
                .pool_max_idle_per_host(0);
        let built = tokio::task::spawn_blocking(|| builder.build()).await;
        let client = built
            .map_err(|error| error.to_string())?
            .map_err(|error| root_cause(&error))?;
        let settings = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        let transport = StreamableHttpClientTransport::with_client(client, settings);
        match Handler::default().serve(transport).await {
            Ok(service) => Ok(Self {
                service,
                process: None,
            }),
            Err(error) if error.is_authorization_required() => {
                Err("it wants authorisation: put a token in its `headers`".into())
            }
            Err(ClientInitializeError::TransportError { error, .. }) => Err(root_cause(&error)),
            Err(error) => Err(error.to_string()),
        }
    }

    pub fn caller(&self) -> Caller {
        Caller {
            peer: self.service.peer().clone(),
            tools_changed: self.service.service().tools_changed.clone(),
        }
    }

    /// Waits until the server ends, and says how it did.
    pub async fn ended(self) -> String {
        let Some(mut process) = self.process else {
            self.service.waiting().await.ok();
            return "it closed the connection".into();
        };
        tokio::select! {
            _ = self.service.waiting() => {}
            _ = process.child.wait() => {}
        }
        process.farewell().await
    }
}

impl Caller {
    /// As raw JSON, so that one malformed tool does not take the others with it.
    pub async fn tools(&self) -> Result<Vec<Value>, String> {
        if self
            .peer
            .peer_info()
            .is_some_and(|info| info.capabilities.tools.is_none())
        {
            return Ok(Vec::new());
        }
        let (mut tools, mut cursor) = (Vec::new(), None);
        for _ in 0..MOST_PAGES {
            let request =
                ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
            let page = self
                .peer
                .send_request(ClientRequest::ListToolsRequest(request))
                .await;
            let page =
                page.map_err(|error| format!("it did not list its tools: {}", describe(&error)))?;
            let page = serde_json::to_value(page).unwrap_or_default();
            tools.extend(page["tools"].as_array().into_iter().flatten().cloned());
            cursor = page["nextCursor"]
                .as_str()
                .filter(|next| !next.is_empty())
                .map(String::from);
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(format!(
            "its list of tools goes on for over {MOST_PAGES} pages"
        ))
    }

    pub async fn tools_changed(&self) {
        self.tools_changed.notified().await;
    }

    /// Dropping the future tells the server to cancel the call.
    pub async fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<Value, CallError> {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        match self.peer.call_tool(call).await {
            Ok(result) => Ok(serde_json::to_value(result).unwrap_or_default()),
            Err(ServiceError::TransportClosed) => Err(CallError::Closed),
            Err(error) => Err(CallError::Failed(describe(&error))),
        }
    }
}

fn describe(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::ResponseTooLarge { max_line_length } => {
            format!("its answer is over {} MB", max_line_length >> 20)
        }
        ServiceError::TransportSend(error) => root_cause(error),
        error => error.to_string(),
    }
}

struct Process {
    child: Child,
    _group: Group,
    errors: Arc<Mutex<Capture>>,
    /// Reads stderr until it closes, so that a talkative server never blocks on it.
    drain: JoinHandle<()>,
}

impl Process {
    fn new(child: Child, group: Group, mut stream: ChildStderr) -> Self {
        let errors = Arc::new(Mutex::new(Capture::new(LAST_WORDS)));
        let kept = errors.clone();
        let drain = tokio::spawn(async move {
            let mut buffer = vec![0; 16 << 10];
            while let Ok(count @ 1..) = stream.read(&mut buffer).await {
                kept.lock().push(&buffer[..count]);
            }
        });
        Self {
            child,
            _group: group,
            errors,
            drain,
        }
    }

    async fn farewell(mut self) -> String {
        let grace = Duration::from_millis(200);
        let ending = match tokio::time::timeout(grace, self.child.wait()).await {
            Ok(Ok(status)) => format!("it ended with {status}"),
            _ => "it closed the connection".into(),
        };
        tokio::time::timeout(grace, self.drain).await.ok();
        match self.errors.lock().take().trim() {
            "" => ending,
            words => format!("{ending}, saying: {words}"),
        }
    }
}
