//! A server's tool, in the registry.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use vibing_core::message::{self, Block, ToolResult, ToolSpec};
use vibing_core::policy::Access;

use super::offer::Offer;
use super::server::Server;
use crate::output::{OUTPUT_LIMIT, cap, media};
use crate::registry::{Context, Prepared, Tool, ToolError};

/// How many images and documents one result may hold.
const MOST_MEDIA: usize = 8;

pub struct Remote {
    pub name: String,
    pub offer: Offer,
    pub server: Arc<Server>,
}

#[async_trait]
impl Tool for Remote {
    type Input = Map<String, Value>;

    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: self.name.clone(),
            description: self.offer.description.clone(),
            input_schema: self.offer.schema.clone(),
        }
    }

    fn summary(&self, input: &Self::Input) -> String {
        let fields = input.iter().map(|(name, value)| format!("{name}: {value}"));
        fields.collect::<Vec<_>>().join(", ")
    }

    fn is_parallel(&self, _: &Self::Input) -> bool {
        self.offer.read_only
    }

    fn suits_read_only(&self) -> bool {
        self.offer.read_only
    }

    async fn prepare<'a>(
        &'a self,
        input: Self::Input,
        _: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let access = Access::Use {
            argument: self.summary(&input),
            changes: !self.offer.read_only,
        };
        Ok(Prepared::new(vec![access], async move {
            let result = self.server.call(&self.offer.name, input).await;
            let result = result.map_err(|why| {
                ToolError(format!("The MCP server {} failed: {why}", self.server.name))
            })?;
            Ok(tokio::task::spawn_blocking(move || convert(&result)).await?)
        }))
    }
}

/// All the text as one block, so that the cap holds for the whole, and then the media.
fn convert(result: &Value) -> ToolResult {
    let (mut texts, mut blocks) = (Vec::new(), Vec::new());
    for item in result["content"].as_array().into_iter().flatten() {
        let item = item.get("resource").unwrap_or(item);
        let field = |name| item.get(name).and_then(Value::as_str);
        if let Some(text) = field("text") {
            texts.push(text.to_owned());
        } else if let Some(data) = field("data").or(field("blob")) {
            match decode(data, blocks.len() < MOST_MEDIA) {
                Ok(Data::Block(block)) => blocks.push(block),
                Ok(Data::Text(text)) => texts.push(text),
                Err(why) => texts.push(format!(
                    "[{} left out: {why}]",
                    field("mimeType").unwrap_or("data")
                )),
            }
        } else {
            texts.push(item.to_string());
        }
    }
    if texts.is_empty() {
        texts.extend(result.get("structuredContent").map(Value::to_string));
    }
    let text = cap(texts.join("\n"), OUTPUT_LIMIT - 100);
    let is_error = result["isError"] == true;
    // The API takes only text in an error.
    if blocks.is_empty() || is_error {
        return ToolResult {
            is_error,
            ..ToolResult::ok(text)
        };
    }
    let text = (!text.trim().is_empty()).then(|| message::text(text));
    ToolResult::blocks(text.into_iter().chain(blocks).collect())
}

enum Data {
    Block(Block),
    Text(String),
}

/// By what the data is, whatever the server calls it.
fn decode(data: &str, has_room: bool) -> Result<Data, String> {
    let bytes = BASE64_STANDARD
        .decode(data)
        .map_err(|_| "it is not base64")?;
    match media::kind(&bytes) {
        Some(kind) if has_room => media::block(kind, &bytes).map(Data::Block),
        Some(_) => Err(format!("a result holds at most {MOST_MEDIA} images")),
        None => {
            let text = String::from_utf8(bytes)
                .ok()
                .filter(|text| !text.is_empty() && !text.contains('\0'));
            Ok(Data::Text(text.ok_or("it is not text, an image or a PDF")?))
        }
    }
}
