//! Confluence Cloud: a new page in storage format, which is XHTML.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use vibing_core::environment::Environment;

use super::page::{Block, Kind, Marker, Page, Span};
use super::{Error, Service, address, json_size, secret};

const LARGEST_REQUEST: usize = 5 << 20;
/// Titles are unique in a space. This many are tried, numbered.
const MOST_NAMESAKES: u32 = 20;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confluence {
    url: String,
    /// Its key.
    space: String,
    email: String,
    pub(super) token_env: String,
    parent: Option<PageId>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a page's id")]
enum PageId {
    Text(String),
    Number(u64),
}

impl Confluence {
    pub async fn send(&self, page: &Page, environment: &Environment) -> Result<String, Error> {
        let token = secret(&self.token_env, environment)?;
        let site = self.url.trim_end_matches('/').trim_end_matches("/wiki");
        let service = Service::new(address(site, "`url`")?, environment).await?;
        let request = |method, name| {
            service
                .request(method, &["wiki", "api", "v2", name])
                .basic_auth(&self.email, Some(&token))
        };
        let storage = json!({ "representation": "storage", "value": storage(&page.blocks) });
        let mut new = json!({ "status": "current", "title": page.title, "body": storage });
        if json_size(&new) > LARGEST_REQUEST {
            return Err(Error::TooLarge("Confluence takes 5 MB".into()));
        }
        match &self.parent {
            Some(PageId::Text(id)) => new["parentId"] = id.clone().into(),
            Some(PageId::Number(id)) => new["parentId"] = id.to_string().into(),
            None => {}
        }
        let mut spaces = request(Method::GET, "spaces")
            .build()
            .map_err(Error::unreachable)?;
        spaces
            .url_mut()
            .query_pairs_mut()
            .append_pair("keys", &self.space);
        let spaces = service.execute(spaces).await?;
        let unknown = || {
            Error::Setting(format!(
                "{} sees no space with the key {}",
                self.email, self.space
            ))
        };
        new["spaceId"] = spaces["results"][0]["id"]
            .as_str()
            .ok_or_else(unknown)?
            .into();
        let mut number = 1;
        let created = loop {
            match service
                .send(request(Method::POST, "pages").json(&new))
                .await
            {
                Err(Error::Refused(400, why))
                    if why.contains("already exists") && number < MOST_NAMESAKES =>
                {
                    number += 1;
                    new["title"] = format!("{} ({number})", page.title).into();
                }
                answer => break answer?,
            }
        };
        let path = created["_links"]["webui"]
            .as_str()
            .ok_or(Error::Unexpected)?;
        Ok(format!("{site}/wiki{path}"))
    }
}

fn storage(blocks: &[Block]) -> String {
    let mut xml = String::new();
    // The open lists, each with an open item.
    let mut lists: Vec<&str> = Vec::new();
    let close = |lists: &mut Vec<&str>, depth: usize| -> String {
        lists
            .drain(depth.min(lists.len())..)
            .rev()
            .map(|it| format!("</li></{it}>"))
            .collect()
    };
    for block in blocks {
        let text: String = block.spans.iter().map(span).collect();
        if !matches!(block.kind, Kind::Item(..)) {
            xml += &close(&mut lists, 0);
        }
        xml += &match &block.kind {
            Kind::Item(depth, marker) => {
                let list = if matches!(marker, Marker::Number(_)) {
                    "ol"
                } else {
                    "ul"
                };
                let goes_on = lists.get(*depth) == Some(&list);
                let closed = close(&mut lists, depth + usize::from(goes_on));
                lists.extend((!goes_on).then_some(list));
                let before = if goes_on {
                    "</li>".into()
                } else {
                    format!("<{list}>")
                };
                format!("{closed}{before}<li>{}{text}", marker.checkbox())
            }
            Kind::Heading(level) => format!("<h{level}>{text}</h{level}>"),
            Kind::Paragraph => format!("<p>{text}</p>"),
            Kind::Quote => format!("<blockquote><p>{text}</p></blockquote>"),
            Kind::Code(_) | Kind::Table => format!("<pre>{text}</pre>"),
            Kind::Rule => "<hr/>".into(),
        };
    }
    xml + &close(&mut lists, 0)
}

fn span(Span { text, style }: &Span) -> String {
    let escaped = |text: &str| {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;")
    };
    let tags = [
        ("code", style.code),
        ("em", style.italic),
        ("strong", style.bold),
        ("del", style.struck),
    ];
    let tags = tags.into_iter().filter(|(_, is_on)| *is_on);
    let xml = tags.fold(escaped(text), |xml, (tag, _)| {
        format!("<{tag}>{xml}</{tag}>")
    });
    match &style.link {
        Some(url) => format!("<a href=\"{}\">{xml}</a>", escaped(url)),
        None => xml,
    }
}
