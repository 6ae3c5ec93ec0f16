//! A fetched page, as the model reads it.

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};
use reqwest::StatusCode;
use url::Url;
use vibing_core::message::ToolResult;

use crate::output::media;
use crate::registry::ToolError;

/// How many bytes of text one call gives.
const PORTION: usize = 40_000;
/// How much of an error page is worth reading.
const ERROR_PORTION: usize = 2_000;
/// Converting recurses, so the stack limits how deep elements may nest.
const DEEPEST: usize = 256;
/// The time that HTML takes to parse grows with the square of this.
const MOST_OPEN_TAGS: usize = 30_000;
const NOT_CONTENT: [&str; 8] = [
    "script", "style", "noscript", "template", "svg", "iframe", "nav", "img",
];

pub struct Page {
    pub url: Url,
    pub status: StatusCode,
    /// In lower case.
    pub content_type: String,
    pub body: Vec<u8>,
}

impl Page {
    pub fn show(self, offset: usize) -> Result<ToolResult, ToolError> {
        let Self { url, status, .. } = &self;
        if !status.is_success() {
            let text = self.text().unwrap_or_default();
            let start = &text[..text.floor_char_boundary(ERROR_PORTION)];
            return Err(ToolError(
                format!("{url} answered {status}.\n\n{start}")
                    .trim_end()
                    .into(),
            ));
        }
        if let Some(kind) = media::kind(&self.body) {
            let block = media::block(kind, &self.body)
                .map_err(|why| ToolError(format!("Cannot show {url}: {why}")))?;
            return Ok(ToolResult::blocks(vec![block]));
        }
        let text = self.text()?;
        let total = text.len();
        if offset > 0 && offset >= total {
            return Err(ToolError(format!("The page ends at offset {total}.")));
        }
        let (start, end) = (
            text.floor_char_boundary(offset),
            text.floor_char_boundary(offset + PORTION),
        );
        let more =
            (end < total).then(|| format!("\n\n[{end} of {total} bytes; go on with offset {end}]"));
        Ok(ToolResult::ok(format!(
            "{url}\n\n{}{}",
            &text[start..end],
            more.unwrap_or_default()
        )))
    }

    fn text(&self) -> Result<String, ToolError> {
        let Self {
            url,
            content_type,
            body,
            ..
        } = self;
        let label = content_type
            .split(';')
            .find_map(|part| part.trim().strip_prefix("charset="));
        let encoding =
            label.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
        let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
        if text.contains('\0') {
            return Err(ToolError(format!(
                "{url} is not text, an image or a PDF ({content_type})."
            )));
        }
        if !content_type.contains("html") {
            return Ok(text.into_owned());
        }
        if most_open_tags(&text) > MOST_OPEN_TAGS {
            return Err(ToolError(format!(
                "{url} leaves over {MOST_OPEN_TAGS} HTML tags open."
            )));
        }
        let options = Options {
            nesting_depth_limit: NestingDepthLimit::Error(DEEPEST),
            ..Options::default()
        };
        let converter = HtmlToMarkdown::builder()
            .options(options)
            .skip_tags(NOT_CONTENT.into());
        let converted = converter.build().convert(&*text);
        converted.map_err(|error| ToolError(format!("Cannot read {url}: {error}")))
    }
}

fn most_open_tags(html: &str) -> usize {
    let depths = html.split('<').scan(0usize, |open, tag| {
        if tag.starts_with('/') {
            *open = open.saturating_sub(1);
        } else if tag.starts_with(|c: char| c.is_ascii_alphabetic()) {
            *open += 1;
        }
        Some(*open)
    });
    depths.max().unwrap_or(0)
}
