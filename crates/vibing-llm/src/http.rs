//! One exchange with a server: a POST, and the events that answer it.

use std::error::Error as _;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, HeaderMap, LOCATION};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Response, Url, redirect};
use sse_stream::SseByteStream;
use vibing_core::environment::Environment;
use vibing_core::error::root_cause;

use crate::reply::{Decoder, Draft, Report};
use crate::{Error, retry};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection outlives the time that a user takes over the next prompt.
const KEEP_CONNECTION: Duration = Duration::from_secs(600);
/// While a request is open, so that a retry after a stall does not reuse a dead connection.
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// An HTTP/1 connection is kept only if its body is read to the end, which follows the last event.
const END_OF_BODY: Duration = Duration::from_millis(50);
const LARGEST_REPLY_MB: usize = 128;
const LARGEST_ERROR: usize = 64 << 10;

/// The clients that all providers share. Each is built when first needed.
pub struct Http {
    idle_timeout: Duration,
    environment: Environment,
    remote: OnceLock<Result<Client, Error>>,
    /// For plain HTTP to this machine, which a proxy could not reach and which needs no roots.
    local: OnceLock<Result<Client, Error>>,
}

impl Http {
    pub fn new(idle_timeout: Duration, environment: &Environment) -> Arc<Self> {
        Arc::new(Self {
            idle_timeout,
            environment: environment.clone(),
            remote: OnceLock::new(),
            local: OnceLock::new(),
        })
    }

    fn slot(&self, url: &Url) -> &OnceLock<Result<Client, Error>> {
        if is_local(url) {
            &self.local
        } else {
            &self.remote
        }
    }

    /// Blocks the first time, to read the certificates.
    pub fn client(&self, url: &Url) -> Result<Client, Error> {
        self.slot(url).get_or_init(|| self.build(url)).clone()
    }

    fn build(&self, url: &Url) -> Result<Client, Error> {
        let builder = client_builder(url, is_local(url), &self.environment)?
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(self.idle_timeout)
            .pool_idle_timeout(KEEP_CONNECTION)
            .http2_keep_alive_interval(PING_INTERVAL);
        let failed = |error| Error::new(format!("cannot set up HTTPS: {}", root_cause(&error)));
        builder.build().map_err(failed)
    }

    pub async fn post(
        self: &Arc<Self>,
        url: &Url,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response, Error> {
        if self.slot(url).get().is_none() {
            let (http, url) = (self.clone(), url.clone());
            tokio::task::spawn_blocking(move || http.client(&url))
                .await
                .ok();
        }
        let request = self.client(url)?.post(url.clone());
        let sent = request.headers(headers).body(body).send().await;
        let response = sent.map_err(|error| self.describe(url, &error))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if status.is_redirection() {
            let target = header(LOCATION).unwrap_or("another address");
            return Err(Error::new(format!(
                "the server redirects to {target}; the key is not sent on, so correct the base URL"
            )));
        }
        let media_type = header(CONTENT_TYPE).unwrap_or_default();
        if status.is_success() && !media_type.contains("json") && !media_type.contains("html") {
            return Ok(response);
        }
        let error = Error::refused(status.as_u16(), &beginning(response).await);
        Err(match status.is_success() {
            true => error.advising("that is no event stream, so check the base URL"),
            false => retry::heed(error, &headers),
        })
    }

    pub(crate) async fn read(
        &self,
        response: Response,
        mut decoder: Box<dyn Decoder + '_>,
        report: &mut Report<'_>,
    ) -> Result<Draft, Error> {
        let url = response.url().clone();
        let mut total = 0;
        let bytes = response.bytes_stream().map(|chunk| {
            let chunk = chunk.map_err(|error| self.describe(&url, &error))?;
            total += chunk.len();
            if total > LARGEST_REPLY_MB << 20 {
                let message = format!("the reply is larger than {LARGEST_REPLY_MB} MB");
                return Err(Error::new(message));
            }
            Ok(chunk)
        });
        // The parser drops a last event that no blank line follows, and some servers send one.
        let bytes = bytes.chain(stream::iter([Ok("\n\n".into())]));
        let mut events = SseByteStream::new(bytes);
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| {
                let ours = error
                    .source()
                    .and_then(|cause| cause.downcast_ref::<Error>());
                let unreadable = || Error::transient(format!("the reply is unreadable: {error}"));
                ours.cloned().unwrap_or_else(unreadable)
            })?;
            let data = event.data.unwrap_or_default();
            if !data.is_empty() && decoder.event(&data, report)? {
                tokio::time::timeout(END_OF_BODY, events.count()).await.ok();
                break;
            }
        }
        let unfinished = || Error::transient("the stream ended before the reply was complete");
        decoder.finish().ok_or_else(unfinished)
    }

    fn describe(&self, url: &Url, error: &reqwest::Error) -> Error {
        // Only the origin, as the rest of a URL can hold a secret.
        let server = url.origin().ascii_serialization();
        let cause = root_cause(error);
        if cause.contains("certificate") {
            Error::new(format!(
                "the certificate of {server} is not trusted ({cause}); if it comes from a private \
                 authority, name that in SSL_CERT_FILE"
            ))
        } else if error.is_connect() {
            Error::transient(format!("cannot reach {server}: {cause}"))
        } else if error.is_timeout() {
            let idle = self.idle_timeout.as_secs_f64();
            Error::transient(format!(
                "{server} was silent for {idle} s (agent.idle_timeout)"
            ))
        } else {
            Error::transient(format!("the connection to {server} broke: {cause}"))
        }
    }
}

/// Starts a client for `url`, with the proxies and certificates that `environment` names. A `private`
/// address is reached without a proxy. This reads the certificates from the disk.
pub fn client_builder(
    url: &Url,
    private: bool,
    environment: &Environment,
) -> Result<ClientBuilder, Error> {
    let mut builder =
        Client::builder().user_agent(concat!("vibing.nvim/", env!("CARGO_PKG_VERSION")));
    let proxies = if private {
        Vec::new()
    } else {
        proxies(environment)
    };
    // Given no proxy, reqwest looks at this process's variables, and at the settings of macOS.
    if private || !cfg!(target_os = "macos") {
        builder = builder.no_proxy();
    }
    builder = proxies.into_iter().fold(builder, ClientBuilder::proxy);
    Ok(match environment.text("SSL_CERT_FILE") {
        _ if private && url.scheme() == "http" => builder.tls_certs_only([]),
        Some(path) => builder.tls_certs_merge(read_certificates(path)?),
        None => builder,
    })
}

fn proxies(environment: &Environment) -> Vec<Proxy> {
    let variable = |name: &str| (environment.text(name)).or(environment.text(&name.to_lowercase()));
    let proxies = [
        variable("HTTPS_PROXY").map(Proxy::https),
        variable("HTTP_PROXY").map(Proxy::http),
        variable("ALL_PROXY").map(Proxy::all),
    ];
    let exceptions = variable("NO_PROXY").and_then(NoProxy::from_string);
    let valid = proxies.into_iter().flatten().flatten();
    valid.map(|it| it.no_proxy(exceptions.clone())).collect()
}

fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    url.scheme() == "http" && (host == "localhost" || is_loopback)
}

fn read_certificates(path: &str) -> Result<Vec<Certificate>, Error> {
    let failed = |problem: String| Error::new(format!("SSL_CERT_FILE: {path}: {problem}"));
    let pem = std::fs::read(path).map_err(|error| failed(error.to_string()))?;
    let certificates = Certificate::from_pem_bundle(&pem).ok();
    let certificates = certificates.filter(|list| !list.is_empty());
    certificates.ok_or_else(|| failed("not a list of PEM certificates".into()))
}

async fn beginning(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < LARGEST_ERROR
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body).into_owned()
}
