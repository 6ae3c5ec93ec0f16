//! Images and PDFs, as blocks that the API takes.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use serde_json::json;
use vibing_core::message::Block;

/// The API's limit once a conversation holds more than 20 images.
const LONGEST_SIDE: u32 = 2000;
/// Well under the API's limit, since every later request carries it again.
const LARGEST_IMAGE: usize = 3 << 20;
/// In base64, this leaves a sixth of a request for the conversation.
const LARGEST_PDF: usize = 20 << 20;

#[derive(Clone, Copy)]
pub enum Kind {
    Image(ImageFormat),
    Pdf,
}

/// By content, never by name.
pub fn kind(bytes: &[u8]) -> Option<Kind> {
    if bytes.starts_with(b"%PDF-") {
        return Some(Kind::Pdf);
    }
    let format = image::guess_format(bytes).ok();
    format.filter(ImageFormat::reading_enabled).map(Kind::Image)
}

pub fn block(kind: Kind, bytes: &[u8]) -> Result<Block, String> {
    let block = |kind, media_type, bytes: &[u8]| {
        let data = BASE64_STANDARD.encode(bytes);
        json!({ "type": kind, "source": { "type": "base64", "media_type": media_type, "data": data } })
    };
    match kind {
        Kind::Pdf if bytes.len() > LARGEST_PDF => {
            Err("the PDF is over 20 MB; ask for fewer `pages`".into())
        }
        Kind::Pdf => Ok(block("document", "application/pdf", bytes)),
        Kind::Image(format) => match shrink(format, bytes).map_err(|error| error.to_string())? {
            Some((format, smaller)) => Ok(block("image", format.to_mime_type(), &smaller)),
            None => Ok(block("image", format.to_mime_type(), bytes)),
        },
    }
}

/// `None` if it will do as it is. It is decoded either way, as a broken image fails the request.
fn shrink(format: ImageFormat, bytes: &[u8]) -> ImageResult<Option<(ImageFormat, Vec<u8>)>> {
    let reader = || ImageReader::with_format(Cursor::new(bytes), format);
    let mut image = reader().decode()?;
    let oversized = image.width().max(image.height()) > LONGEST_SIDE;
    if !oversized && bytes.len() <= LARGEST_IMAGE {
        return Ok(None);
    }
    if oversized {
        image = image.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    image.apply_orientation(reader().into_decoder()?.orientation()?);
    let encode = |image: &DynamicImage, format| {
        let mut bytes = Cursor::new(Vec::new());
        image.write_to(&mut bytes, format)?;
        Ok(Some((format, bytes.into_inner())))
    };
    // Screenshots stay sharp as PNG, if they fit.
    if format != ImageFormat::Jpeg
        && let Some(png) = encode(&image, ImageFormat::Png)?
        && png.1.len() <= LARGEST_IMAGE
    {
        return Ok(Some(png));
    }
    encode(&image.into_rgb8().into(), ImageFormat::Jpeg)
}
