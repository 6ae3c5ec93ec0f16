//! Slack: rich text through an incoming webhook. Slack reads no markup or mention in rich text.

use std::time::Duration;

use serde_json::{Value, json};
use vibing_core::environment::Environment;

use super::page::{Block, Kind, Marker, Page, Span};
use super::{Error, Service, Webhook, json_size, packed};

/// Bytes of JSON. Slack refuses a message's blocks from about 13,000 characters.
const LARGEST_MESSAGE: usize = 11_000;
const LARGEST_ELEMENT: usize = 3000;
/// A webhook takes one message a second.
const PACE: Duration = Duration::from_secs(1);

pub async fn send(
    webhook: &Webhook,
    page: &Page,
    environment: &Environment,
) -> Result<String, Error> {
    Service::new(webhook.url(environment)?, environment)
        .await?
        .post_messages(messages(page), PACE)
        .await
}

fn messages(page: &Page) -> Vec<Value> {
    let blocks = page.blocks.iter().cloned();
    let pieces = blocks.flat_map(|it| it.fitted(&|it| json_size(&element(it)) <= LARGEST_ELEMENT));
    let parts = packed(pieces.map(|it| element(&it)), LARGEST_MESSAGE, json_size).into_iter();
    let bodies =
        parts.map(|elements| json!({ "type": "rich_text", "elements": joined_lists(elements) }));
    let mut messages: Vec<_> = bodies.map(|it| vec![it]).collect();
    messages.resize(messages.len().max(1), Vec::new());
    messages[0].insert(0, json!({ "type": "header", "text": { "type": "plain_text", "text": page.title, "emoji": false } }));
    // `text` is what a notification shows, and the one place where Slack looks for mentions.
    let text = page
        .title
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    let messages = messages.into_iter();
    messages
        .map(|blocks| json!({ "text": text, "mrkdwn": false, "blocks": blocks, "unfurl_links": false, "unfurl_media": false }))
        .collect()
}

/// Neighbouring items of one depth belong in one list.
fn joined_lists(elements: Vec<Value>) -> Vec<Value> {
    let lists =
        elements.chunk_by(|a, b| a["type"] == "rich_text_list" && a["indent"] == b["indent"]);
    let join = |same: &[Value]| {
        let mut first = same[0].clone();
        first["elements"] = same
            .iter()
            .filter_map(|it| it["elements"].as_array())
            .flatten()
            .cloned()
            .collect();
        first
    };
    lists.map(join).collect()
}

fn element(block: &Block) -> Value {
    let text = |text: &str| json!({ "type": "text", "text": text });
    let of = |kind: &str, elements: Vec<Value>| json!({ "type": format!("rich_text_{kind}"), "elements": elements });
    let is_heading = matches!(block.kind, Kind::Heading(_));
    let mut spans: Vec<_> = block.spans.iter().map(|it| span(it, is_heading)).collect();
    match block.kind {
        Kind::Heading(_) | Kind::Paragraph => of("section", [spans, vec![text("\n")]].concat()),
        Kind::Item(depth, Marker::Number(number)) => {
            let marker = text(&format!("{}{number}. ", "    ".repeat(depth)));
            of("section", [vec![marker], spans, vec![text("\n")]].concat())
        }
        Kind::Item(depth, marker) => {
            if let Marker::Task(_) = marker {
                spans.insert(0, text(marker.checkbox()));
            }
            json!({ "type": "rich_text_list", "style": "bullet", "indent": depth, "elements": [of("section", spans)] })
        }
        Kind::Quote => of("quote", spans),
        Kind::Code(_) | Kind::Table => of("preformatted", spans),
        Kind::Rule => of("section", vec![text("———\n")]),
    }
}

fn span(Span { text, style }: &Span, is_heading: bool) -> Value {
    let mut element = match &style.link {
        Some(url) => json!({ "type": "link", "url": url, "text": text }),
        None => json!({ "type": "text", "text": text }),
    };
    let styles = [
        ("bold", style.bold || is_heading),
        ("italic", style.italic),
        ("strike", style.struck),
        ("code", style.code),
    ];
    for (name, _) in styles.into_iter().filter(|(_, is_on)| *is_on) {
        element["style"][name] = true.into();
    }
    element
}
