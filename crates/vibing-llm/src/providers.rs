//! The presets, the options and the environment, resolved into providers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use vibing_core::environment::Environment;
use vibing_core::options::{Api, Options};

use crate::credentials::{Credentials, Variable};
use crate::http::Http;
use crate::presets::{self, ANTHROPIC, PRESETS};
use crate::{Error, Provider, models};

const AUTH_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
const BASE_URL: &str = "ANTHROPIC_BASE_URL";
const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";

pub struct Providers {
    /// A mistake in one provider's options is reported only when that one is asked for.
    by_name: BTreeMap<String, Result<Arc<Provider>, Error>>,
    default: String,
    secret_variables: Vec<String>,
}

impl Providers {
    /// Does no I/O.
    /// The command that prints a key runs in `folder`.
    pub fn new(options: &Options, environment: &Environment, folder: &Path) -> Self {
        let configured = options.providers.values();
        let secret_variables: BTreeSet<_> = (PRESETS.iter().map(|preset| preset.key_variable))
            .chain(configured.map(|provider| provider.api_key_env.as_deref()))
            .flatten()
            .chain([AUTH_TOKEN, CUSTOM_HEADERS])
            .collect();
        let idle_timeout = Duration::from_secs_f64(options.agent.idle_timeout.clamp(0.1, 86400.0));
        let setup = Setup {
            options,
            http: Http::new(idle_timeout, environment),
            environment: environment.clone().hiding(&secret_variables),
            folder,
        };
        let names = PRESETS.iter().map(|preset| preset.name);
        let names = names.chain(options.providers.keys().map(String::as_str));
        let resolve = |name: &str| {
            let provider = setup.provider(name).map_err(|error| error.shown(name, []));
            (name.to_owned(), provider.map(Arc::new))
        };
        Self {
            by_name: names.map(resolve).collect(),
            default: options.agent.default_provider.clone(),
            secret_variables: secret_variables.into_iter().map(Into::into).collect(),
        }
    }

    /// Builds the default provider's client on a thread of its own, so that the first request need
    /// not wait for the certificates. It connects to nothing.
    pub fn warm(&self) {
        if let Ok(provider) = self.get(&self.default) {
            std::thread::spawn(move || provider.http.client(&provider.url).is_ok());
        }
    }

    pub fn get(&self, name: &str) -> Result<Arc<Provider>, Error> {
        let found = self.by_name.get(name);
        let found = found.or_else(|| self.by_name.get(&name.to_lowercase()));
        found.cloned().unwrap_or_else(|| {
            let known = self.names().join(", ");
            Err(Error::new(format!(
                "no provider is named {name:?}; there are {known}"
            )))
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    /// The variables that child processes must not inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        self.secret_variables.clone()
    }
}

struct Setup<'a> {
    options: &'a Options,
    environment: Environment,
    folder: &'a Path,
    http: Arc<Http>,
}

impl Setup<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        self.environment.text(name).map(String::from)
    }

    fn provider(&self, name: &str) -> Result<Provider, Error> {
        let preset = presets::named(name);
        let given = self
            .options
            .providers
            .get(name)
            .cloned()
            .unwrap_or_default();
        let api = given.api.or(preset.map(|preset| preset.api));
        let api = api.unwrap_or(Api::Openai);
        let anthropic_variable = |variable| self.variable(variable).filter(|_| name == ANTHROPIC);

        let option = format!("providers.{name}.base_url");
        let (origin, base_url) = match (given.base_url, anthropic_variable(BASE_URL), preset) {
            (Some(url), ..) => (option.as_str(), url),
            (None, Some(url), _) => (BASE_URL, url),
            (None, None, Some(preset)) => (option.as_str(), preset.base_url.into()),
            (None, None, None) => return Err(Error::new(format!("set {option}"))),
        };
        let url = endpoint(&base_url, api)
            .ok_or_else(|| Error::new(format!("{origin} is not an http:// or https:// address")))?;

        let listed = preset.map_or(&[][..], |preset| preset.models);
        let listed = || listed.iter().map(ToString::to_string).collect();
        let mut models: Vec<String> = given.models.unwrap_or_else(listed);
        if models.is_empty() && api == Api::Anthropic {
            models = models::aliases();
        }
        let key_variable = given.api_key_env.as_deref();
        let key_variable = key_variable.or(preset.and_then(|preset| preset.key_variable));
        Ok(Provider {
            name: name.into(),
            api,
            url,
            headers: parse_headers(&anthropic_variable(CUSTOM_HEADERS).unwrap_or_default())?,
            credentials: self.credentials(name, key_variable),
            models,
            quirks: preset.map_or(&[], |preset| preset.quirks),
            retries: self.options.agent.retries,
            http: self.http.clone(),
        })
    }

    fn credentials(&self, provider: &str, key_variable: Option<&str>) -> Credentials {
        let read = |name, bearer| Variable {
            name,
            value: self.variable(name),
            bearer,
        };
        let mut variables = Vec::from_iter(key_variable.map(|name| read(name, false)));
        let mut command = None;
        if provider == ANTHROPIC {
            variables.push(read(AUTH_TOKEN, true));
            command = Some(
                self.options
                    .agent
                    .api_key_cmd
                    .as_deref()
                    .unwrap_or_default(),
            );
        }
        Credentials::find(variables, command, &self.environment, self.folder)
    }
}

/// Takes a base URL as people write it: with or without a last slash, `/v1` or the endpoint itself.
fn endpoint(base_url: &str, api: Api) -> Option<Url> {
    let mut url = Url::parse(base_url).ok()?;
    let base = url.path().trim_end_matches('/');
    let path = match api {
        Api::Anthropic => {
            let base = base.trim_end_matches("/messages").trim_end_matches("/v1");
            format!("{base}/v1/messages")
        }
        Api::Openai => format!(
            "{}/chat/completions",
            base.trim_end_matches("/chat/completions")
        ),
    };
    url.set_path(&path);
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn parse_headers(text: &str) -> Result<HeaderMap, Error> {
    let parse = |line: &str| {
        let (name, value) = line.split_once(':')?;
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name.trim()).ok()?, value))
    };
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let headers: Option<_> = lines.map(parse).collect();
    headers.ok_or_else(|| Error::new(format!("{CUSTOM_HEADERS} must be lines of `Name: value`")))
}
