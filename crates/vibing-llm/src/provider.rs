//! One model server, and the life of a request to it.

use std::sync::Arc;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HeaderMap, HeaderValue};
use vibing_core::options::Api;

use crate::credentials::{Credentials, Key};
use crate::http::Http;
use crate::presets::{ANTHROPIC, Quirk};
use crate::reply::{Decoder, Report};
use crate::request::Target;
use crate::{Error, ErrorKind, Model, Progress, Reply, Request, anthropic, models, openai, retry};

/// Asked of a server that lists no models. One that runs a single model takes any name.
const UNNAMED_MODEL: &str = "default";

pub struct Provider {
    pub(crate) name: String,
    pub(crate) api: Api,
    pub(crate) url: Url,
    /// The user's own, which may be secret.
    pub(crate) headers: HeaderMap,
    pub(crate) credentials: Credentials,
    pub(crate) models: Vec<String>,
    pub(crate) quirks: &'static [Quirk],
    pub(crate) retries: u32,
    pub(crate) http: Arc<Http>,
}

impl Provider {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this is Anthropic's own API, at whatever address.
    pub fn is_claude(&self) -> bool {
        self.name == ANTHROPIC && self.api == Api::Anthropic
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// Whether it is reached with a key, as every paid service is.
    pub fn takes_key(&self) -> bool {
        !matches!(self.credentials, Credentials::NotNeeded)
    }

    /// The names to offer. Any other id can be used too.
    pub fn models(&self) -> &[String] {
        &self.models
    }

    pub fn default_model(&self) -> &str {
        self.models.first().map_or(UNNAMED_MODEL, String::as_str)
    }

    /// The default model, unless another is known to cost less.
    pub fn cheapest_model(&self) -> &str {
        let price = |name: &str| Model::named(name).input_price();
        let cheapest = self
            .models
            .iter()
            .min_by(|a, b| price(a).total_cmp(&price(b)));
        cheapest.map_or(UNNAMED_MODEL, String::as_str)
    }

    /// Where Claude is not served, `haiku` means the cheapest model and the other aliases the
    /// default one, so that settings and agents written for Claude still work.
    pub fn model(&self, name: &str) -> Model {
        let serves_claude = || {
            self.models
                .iter()
                .any(|name| Model::named(name).is_claude())
        };
        let is_foreign =
            models::alias(name).is_some() && !(self.api == Api::Anthropic && serves_claude());
        Model::named(match name {
            "" => self.default_model(),
            "haiku" if is_foreign => self.cheapest_model(),
            _ if is_foreign => self.default_model(),
            _ => name,
        })
    }

    /// Where the key comes from, or `None` if one is needed and there is none. Runs nothing.
    pub fn credential_source(&self) -> Option<String> {
        self.credentials.source().map(Into::into)
    }

    /// Says how to supply a key, if one is needed and there is none. Runs nothing.
    pub fn missing_credentials(&self) -> Option<Error> {
        match &self.credentials {
            Credentials::Missing(line) => Some(Error::credentials(line).shown(&self.name, [])),
            _ => None,
        }
    }

    /// Makes sure that there is a key, without asking the server whether it is good.
    pub async fn authenticate(&self) -> Result<(), Error> {
        self.key().await.map(drop)
    }

    async fn key(&self) -> Result<Option<Key>, Error> {
        let key = self.credentials.key().await;
        key.map_err(|error| error.shown(&self.name, []))
    }

    /// Streams one reply, retrying what may pass. Dropping the future cancels the request.
    pub async fn send(
        &self,
        request: &Request<'_>,
        report: &mut (dyn FnMut(Progress) + Send + '_),
    ) -> Result<Reply, Error> {
        let key = self.key().await?;
        let model = self.model(request.model);
        let mut attempt = 0;
        loop {
            let error = match self.exchange(request, &model, key.as_ref(), report).await {
                Ok(reply) => return Ok(reply),
                Err(error) => self.explain(error, key.as_ref()),
            };
            tracing::warn!(model = model.id, attempt, "{error}");
            if error.kind() == ErrorKind::Credentials {
                self.credentials.forget().await;
            }
            // Other servers also answer 500 to a request that they will never accept.
            let of = match error.status {
                Some(500) if !self.is_claude() => self.retries.min(1),
                _ => self.retries,
            };
            attempt += 1;
            let wait = retry::wait(&error, attempt, of)?;
            report(Progress::Retry {
                wait,
                attempt,
                of,
                reason: &error.to_string(),
            });
            tokio::time::sleep(wait).await;
        }
    }

    async fn exchange(
        &self,
        request: &Request<'_>,
        model: &Model,
        key: Option<&Key>,
        report: &mut Report<'_>,
    ) -> Result<Reply, Error> {
        if request.web_search.is_some() && !(self.api == Api::Anthropic && model.is_claude()) {
            return Err(Error::new("only Claude can search the web"));
        }
        let target = Target {
            provider: &self.name,
            model,
        };
        let (body, decoder): (_, Box<dyn Decoder>) = match self.api {
            Api::Anthropic => (
                anthropic::body(request, target),
                Box::new(anthropic::Events::new(target)),
            ),
            Api::Openai => (
                openai::body(request, target, self.quirks),
                Box::new(openai::Chunks::new(target, self.quirks)),
            ),
        };
        let headers = self.headers(model, key)?;
        let response = self.http.post(&self.url, headers, body).await?;
        let draft = self.http.read(response, decoder, report).await?;
        Ok(draft.into_reply(request.messages))
    }

    fn headers(&self, model: &Model, key: Option<&Key>) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if self.api == Api::Anthropic {
            let version = HeaderValue::from_static(anthropic::version(model));
            headers.insert("anthropic-version", version);
        }
        if self.url.scheme() == "http" && !self.is_claude() {
            // llama.cpp hangs up just after a stream, unannounced, and a prompt next request would
            // be lost. Without TLS a new connection costs next to nothing.
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        if let Some(Key { secret, bearer }) = key {
            // Anthropic-compatible servers differ in which of the two they read.
            if self.api == Api::Anthropic && !bearer {
                headers.insert("x-api-key", sensitive(secret)?);
            }
            if *bearer || !self.is_claude() {
                headers.insert(AUTHORIZATION, sensitive(&format!("Bearer {secret}"))?);
            }
        }
        headers.extend(self.headers.clone());
        Ok(headers)
    }

    fn explain(&self, error: Error, key: Option<&Key>) -> Error {
        let custom = self
            .headers
            .values()
            .filter_map(|value| value.to_str().ok());
        let secrets = custom.chain(key.map(|key| key.secret.as_str()));
        let error = error.shown(&self.name, secrets);
        match (
            error.kind(),
            error.status,
            key.and(self.credentials.source()),
        ) {
            (ErrorKind::Credentials, _, Some(source)) => {
                error.advising(&format!("check the key from {source}"))
            }
            (ErrorKind::Credentials, _, None) => {
                error.advising(&format!("set providers.{}.api_key_env", self.name))
            }
            (ErrorKind::Other, Some(404), _) => error.advising("check /model and the base URL"),
            _ => error,
        }
    }
}

fn sensitive(text: &str) -> Result<HeaderValue, Error> {
    let unfit = |_| Error::credentials("the key holds a line break or a control character");
    let mut value = HeaderValue::from_str(text).map_err(unfit)?;
    value.set_sensitive(true);
    Ok(value)
}
