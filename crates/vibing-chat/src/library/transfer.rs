//! Chats that come from a file or the web, and those that go to a paste service.

use std::time::Duration;

use bstr::ByteSlice;
use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, StatusCode, Url};
use serde::Serialize;
use vibing_agent::{App, Error};
use vibing_core::chat::frontmatter::{self, Frontmatter, Value};
use vibing_core::chat::{self, Document};
use vibing_core::error::root_cause;
use vibing_core::secrets::Scanner;
use vibing_llm::Http;

use crate::Failure;

const LARGEST_CHAT: usize = 64 << 20;
const LARGEST_ANSWER: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Serialize)]
pub struct Outgoing {
    text: String,
    url: String,
    masked: usize,
}

/// The turns, with the title and the model. The draft and all other frontmatter stay here.
pub fn outgoing(app: &App, text: &[u8], scanner: &Scanner) -> Result<Outgoing, Failure> {
    let (head, document) = (
        Frontmatter::parse(text).map_err(Error::from)?,
        Document::parse(text),
    );
    let (Some(first), Some(last)) = (document.past().first(), document.past().last()) else {
        return Err("This chat has no messages yet.".into());
    };
    let head = frontmatter::of_chat(&[
        ("title", Value::optional(head.title.as_deref())),
        ("model", Value::optional(head.model.as_deref())),
    ]);
    let turns =
        &text[chat::offset_of_row(text, first.row)..chat::offset_of_row(text, last.end_row)];
    let mut text = format!("{head}\n{}", turns.to_str_lossy().trim_end());
    if let Some(home) = app.places.home.to_str().filter(|it| it.len() > 1) {
        text = text.replace(&format!("{home}/"), "~/");
    }
    let (text, masked) = scanner.mask(&text);
    let text = text.into_owned();
    let url = app.options.chat.share_url.clone();
    address(&url).ok_or("option chat.share_url takes an http:// or https:// address")?;
    Ok(Outgoing { text, url, masked })
}

/// Posts to the `url` that the user was shown, and gives the address of the paste. A redirect is
/// not followed, as the text would go where they have not agreed to.
pub async fn post(app: &App, url: &str, text: String) -> Result<String, Failure> {
    let url = address(url).filter(|_| url == app.options.chat.share_url);
    let url = url.ok_or("chat.share_url has changed. Share again.")?;
    let request = client(app, &url)?.post(url.clone()).timeout(TIMEOUT);
    let request = request.header(CONTENT_TYPE, "text/plain; charset=utf-8");
    let response = request.body(text).send().await.map_err(unreachable(&url))?;
    let status = response.status();
    let answer = body(response, LARGEST_ANSWER).await?;
    match address(answer.to_str_lossy().trim()) {
        Some(paste) if status == StatusCode::PARTIAL_CONTENT => {
            Err(format!("The chat is too long for {url}: only its start is at {paste}").into())
        }
        Some(paste) if status.is_success() => Ok(paste.into()),
        _ => Err(format!("{url} answered {status}, and gave no address.").into()),
    }
}

/// `source` is a web address, or else an absolute path.
pub async fn read(app: &App, source: &str) -> Result<Vec<u8>, Failure> {
    let Some(mut url) = address(source) else {
        let path = app.places.expand(source, &app.root);
        let failed = Error::file("read", &path);
        let metadata = path.metadata().map_err(&failed)?;
        if !metadata.is_file() || metadata.len() > LARGEST_CHAT as u64 {
            return Err(
                format!("{source} is no file of at most {} MB.", LARGEST_CHAT >> 20).into(),
            );
        }
        return Ok(std::fs::read(&path).map_err(failed)?);
    };
    for _ in 0..=MOST_REDIRECTS {
        let request = client(app, &url)?.get(url.clone()).timeout(TIMEOUT);
        let response = request.send().await.map_err(unreachable(&url))?;
        let target = response.headers().get(LOCATION);
        let target = target.and_then(|it| address(url.join(it.to_str().ok()?).ok()?.as_str()));
        match (response.status(), target) {
            (status, _) if status.is_success() => return body(response, LARGEST_CHAT).await,
            (status, Some(target)) if status.is_redirection() => url = target,
            (status, _) => return Err(format!("{url} answered {status}.").into()),
        }
    }
    Err(format!("{source} redirects more than {MOST_REDIRECTS} times.").into())
}

fn address(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok().filter(|_| !text.contains('\n'));
    url.filter(|it| matches!(it.scheme(), "http" | "https"))
}

fn client(app: &App, url: &Url) -> Result<Client, Failure> {
    Ok(Http::new(TIMEOUT, &app.environment).client(url)?)
}

fn unreachable(url: &Url) -> impl Fn(reqwest::Error) -> String {
    move |error| format!("Cannot reach {url}: {}", root_cause(&error))
}

async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>, Failure> {
    let (url, mut bytes) = (response.url().clone(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(unreachable(&url))? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            return Err(format!("{url} sends more than {} MB.", limit >> 20).into());
        }
    }
    Ok(bytes)
}
