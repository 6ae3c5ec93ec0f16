//! Notion: a new page under a given one, filled a hundred blocks at a time.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use vibing_core::environment::Environment;

use super::page::{Block, Kind, Marker, Page, Span};
use super::{Error, Service, address, json_size, packed, secret};

const VERSION: &str = "2025-09-03";
/// Of any array, such as a request's blocks or a block's texts.
const MOST_ELEMENTS: usize = 100;
/// Characters in one text.
const LONGEST_TEXT: usize = 2000;
/// Bytes of JSON. This keeps a request within both 500 KB and 1,000 blocks.
const LARGEST_REQUEST: usize = 100_000;

/// Notion refuses a language that it does not list. Each is followed by its other names.
const LANGUAGES: [&str; 24] = [
    "bash sh zsh",
    "c",
    "c# cs csharp",
    "c++ cpp",
    "css",
    "diff",
    "go",
    "html",
    "java",
    "javascript js jsx",
    "json",
    "kotlin",
    "lua",
    "markdown md",
    "mermaid",
    "php",
    "python py",
    "ruby rb",
    "rust rs",
    "shell console",
    "sql",
    "toml",
    "typescript ts tsx",
    "yaml yml",
];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Notion {
    pub(super) token_env: String,
    /// A page's id, or its link.
    parent: String,
    url: Option<String>,
}

impl Notion {
    pub async fn send(&self, page: &Page, environment: &Environment) -> Result<String, Error> {
        let token = secret(&self.token_env, environment)?;
        let parent = page_id(&self.parent)
            .ok_or_else(|| Error::Setting("`parent` is no id or link of a Notion page".into()))?;
        let service = Service::new(
            address(
                self.url.as_deref().unwrap_or("https://api.notion.com"),
                "`url`",
            )?,
            environment,
        )
        .await?;
        let request = |method, path: &[&str], body: Value| {
            let request = service.request(method, path).bearer_auth(&token);
            request.header("notion-version", VERSION).json(&body)
        };
        let title = json!({ "title": { "title": [{ "text": { "content": page.title } }] } });
        let new = json!({ "parent": { "page_id": parent }, "properties": title });
        let created = service
            .send(request(Method::POST, &["v1", "pages"], new))
            .await?;
        let (Some(id), Some(link)) = (created["id"].as_str(), created["url"].as_str()) else {
            return Err(Error::Unexpected);
        };
        for children in batches(page) {
            let more = request(
                Method::PATCH,
                &["v1", "blocks", id, "children"],
                json!({ "children": children }),
            );
            let unfinished =
                |error| Error::Partly(format!("{link} is unfinished"), Box::new(error));
            service.send(more).await.map_err(unfinished)?;
        }
        Ok(link.into())
    }
}

/// The last 32 hexadecimal digits before a link's query.
fn page_id(parent: &str) -> Option<String> {
    let digits = parent.trim().split(['?', '#']).next()?.replace('-', "");
    let id = digits.get(digits.len().checked_sub(32)?..)?;
    id.chars()
        .all(|it| it.is_ascii_hexdigit())
        .then(|| id.into())
}

fn batches(page: &Page) -> Vec<Vec<Value>> {
    let fits =
        |it: &Block| texts(it).len() <= MOST_ELEMENTS && json_size(&block(it)) <= LARGEST_REQUEST;
    let mut top: Vec<Value> = Vec::new();
    // The items beneath the last block, if that is an item: how many, and their size with it.
    let mut nest: Option<(usize, usize)> = None;
    for piece in page.blocks.iter().flat_map(|it| it.clone().fitted(&fits)) {
        let new = block(&piece);
        let size = json_size(&new);
        match (&piece.kind, nest, top.last_mut()) {
            // A request may nest two levels, so deeper items join the second.
            (Kind::Item(1.., _), Some((count, total)), Some(parent))
                if count < MOST_ELEMENTS && total + size <= LARGEST_REQUEST =>
            {
                let kind = parent["type"].as_str().unwrap_or_default().to_owned();
                match &mut parent[kind]["children"] {
                    Value::Array(children) => children.push(new),
                    none => *none = json!([new]),
                }
                nest = Some((count + 1, total + size));
            }
            (kind, ..) => {
                nest = matches!(kind, Kind::Item(0, _)).then_some((0, size));
                top.push(new);
            }
        }
    }
    packed(top.into_iter(), LARGEST_REQUEST, |it| {
        json_size(it).max(LARGEST_REQUEST / MOST_ELEMENTS)
    })
}

fn block(block: &Block) -> Value {
    let code = |name: &str| {
        let known = LANGUAGES
            .iter()
            .find(|names| names.split(' ').any(|it| it == name));
        (
            "code",
            json!({ "language": known.and_then(|it| it.split(' ').next()).unwrap_or("plain text") }),
        )
    };
    let (kind, mut content) = match &block.kind {
        Kind::Heading(1) => ("heading_1", json!({})),
        Kind::Heading(2) => ("heading_2", json!({})),
        Kind::Heading(_) => ("heading_3", json!({})),
        Kind::Paragraph => ("paragraph", json!({})),
        Kind::Quote => ("quote", json!({})),
        Kind::Item(_, Marker::Bullet) => ("bulleted_list_item", json!({})),
        Kind::Item(_, Marker::Number(_)) => ("numbered_list_item", json!({})),
        Kind::Item(_, Marker::Task(done)) => ("to_do", json!({ "checked": done })),
        Kind::Code(language) => code(language),
        Kind::Table => code(""),
        Kind::Rule => return json!({ "type": "divider", "divider": {} }),
    };
    content["rich_text"] = texts(block).into();
    json!({ "type": kind, kind: content })
}

fn texts(block: &Block) -> Vec<Value> {
    let mut texts = Vec::new();
    for Span { text, style } in &block.spans {
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (content, after) = rest.split_at(rest.floor_char_boundary(LONGEST_TEXT));
            texts.push(json!({
                "type": "text",
                "text": { "content": content, "link": style.link.as_ref().map(|url| json!({ "url": url })) },
                "annotations": { "bold": style.bold, "italic": style.italic, "strikethrough": style.struck, "code": style.code },
            }));
            rest = after;
        }
    }
    texts
}
