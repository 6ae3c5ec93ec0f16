//! Requests to a service. One is sent again only when the service has said that it took no effect.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Method, Request, RequestBuilder, Url};
use serde_json::Value;
use vibing_core::environment::Environment;
use vibing_llm::Http;

use super::Error;
use crate::activity::start_of;
use vibing_core::secrets;

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_WAIT_SECONDS: f64 = 60.0;
const RETRIES: usize = 5;
/// More would bury a channel.
const MOST_MESSAGES: usize = 20;

pub struct Service {
    client: Client,
    url: Url,
}

/// `name` says which setting it is. The error never quotes it, since a webhook's is a secret.
pub fn address(text: &str, name: &str) -> Result<Url, Error> {
    let is_local = |url: &Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    let url = Url::parse(text).ok();
    url.filter(|it| it.scheme() == "https" || it.scheme() == "http" && is_local(it))
        .ok_or_else(|| Error::Setting(format!("{name} is no https:// address")))
}

impl Service {
    pub async fn new(url: Url, environment: &Environment) -> Result<Self, Error> {
        let http = Http::new(TIMEOUT, environment);
        let built = tokio::task::spawn_blocking(move || {
            http.client(&url).map(|client| Self { client, url })
        });
        let failed = |error: &dyn std::error::Error| Error::Unreachable(error.to_string());
        built
            .await
            .map_err(|it| failed(&it))?
            .map_err(|it| failed(&it))
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        self.client.request(method, url)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Value, Error> {
        self.execute(request.build().map_err(Error::unreachable)?)
            .await
    }

    /// The answer's JSON, or null if it is none.
    pub async fn execute(&self, request: Request) -> Result<Value, Error> {
        let mut retries = 0..RETRIES;
        loop {
            let attempt = request.try_clone().ok_or(Error::Unexpected)?;
            let response = self
                .client
                .execute(attempt)
                .await
                .map_err(Error::unreachable)?;
            let status = response.status();
            let header = response.headers().get(RETRY_AFTER);
            let asked = header.and_then(|it| it.to_str().ok()?.parse::<f64>().ok());
            let text = response.text().await.map_err(Error::unreachable)?;
            let answer: Value = serde_json::from_str(&text).unwrap_or_default();
            if status.is_success() {
                return Ok(answer);
            }
            let wait = answer["retry_after"].as_f64().or(asked).unwrap_or(1.0);
            let is_busy = [429, 529].contains(&status.as_u16())
                && (0.0..=LONGEST_WAIT_SECONDS).contains(&wait);
            if !is_busy || retries.next().is_none() {
                let why = answer["message"]
                    .as_str()
                    .or(answer["errors"][0]["title"].as_str());
                // An error page may quote the address.
                let why = match self.url.path() {
                    "/" => why.unwrap_or(&text).into(),
                    path => why.unwrap_or(&text).replace(path, "/…"),
                };
                return Err(Error::Refused(
                    status.as_u16(),
                    start_of(secrets::mask(&why).0.trim(), 300),
                ));
            }
            tokio::time::sleep(Duration::from_secs_f64(wait)).await;
        }
    }

    /// Posts to a webhook, `pace` apart, and says how many went.
    pub async fn post_messages(
        &self,
        messages: Vec<Value>,
        pace: Duration,
    ) -> Result<String, Error> {
        let total = messages.len();
        if total > MOST_MESSAGES {
            return Err(Error::TooLarge(format!(
                "it would take {total} messages, and {MOST_MESSAGES} are the most"
            )));
        }
        for (sent, message) in messages.iter().enumerate() {
            if sent > 0 {
                tokio::time::sleep(pace).await;
            }
            self.send(self.request(Method::POST, &[]).json(message))
                .await
                .map_err(|error| match sent {
                    0 => error,
                    _ => Error::Partly(
                        format!("only {sent} of {total} messages were sent"),
                        Box::new(error),
                    ),
                })?;
        }
        Ok(format!(
            "{total} message{}",
            if total == 1 { "" } else { "s" }
        ))
    }
}
