//! Discord: messages of 2,000 characters, through a webhook.

use std::time::Duration;

use serde_json::{Value, json};
use vibing_core::environment::Environment;

use super::markdown::{self, JOINER};
use super::page::{Block, Kind, Marker, Page};
use super::{Error, Service, Webhook, packed};

/// In UTF-16 units, which is never fewer than Discord counts.
const LONGEST_MESSAGE: usize = 2000;
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub async fn send(
    webhook: &Webhook,
    page: &Page,
    environment: &Environment,
) -> Result<String, Error> {
    let mut url = webhook.url(environment)?;
    // Without it, a message that Discord fails to save is no error.
    url.query_pairs_mut().append_pair("wait", "true");
    Service::new(url, environment)
        .await?
        .post_messages(messages(page), Duration::ZERO)
        .await
}

fn messages(page: &Page) -> Vec<Value> {
    let size = |line: &String| line.encode_utf16().count();
    let blocks = [Block::plain(Kind::Heading(1), &page.title)]
        .into_iter()
        .chain(page.blocks.clone());
    let pieces = blocks.flat_map(|it| it.fitted(&|it| size(&line(it)) <= LONGEST_MESSAGE));
    let messages = packed(pieces.map(|it| line(&it)), LONGEST_MESSAGE, size).into_iter();
    messages
        .map(|lines| json!({ "content": lines.concat(), "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS }))
        .collect()
}

/// Discord has three levels of heading, no checkboxes, rules or tables, and only the shortest fence.
fn line(block: &Block) -> String {
    let code = |language: &str| {
        let text = block.text().replace("``", &format!("`{JOINER}`{JOINER}"));
        Block::plain(Kind::Code(language.into()), text)
    };
    let mut shown = block.clone();
    match &block.kind {
        Kind::Heading(level) => shown.kind = Kind::Heading(3.min(*level)),
        Kind::Item(depth, marker @ Marker::Task(_)) => {
            shown = Block::plain(Kind::Item(*depth, Marker::Bullet), marker.checkbox());
            shown.spans.extend_from_slice(&block.spans);
        }
        Kind::Code(language) => shown = code(language),
        Kind::Table => shown = code(""),
        Kind::Rule => shown = Block::plain(Kind::Paragraph, "———"),
        _ => {}
    }
    markdown::block(&shown) + "\n"
}
