//! A chat as JSON, and as one HTML page that loads nothing and runs nothing.

use std::ops::Range;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html};
use serde::{Deserialize, Serialize};
use vibing_core::chat::frontmatter::{self, BOM, Frontmatter, Value};
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, DRAFT_HEADER, Document, TITLE, Time, ToolLine};
use vibing_core::message::Role;
use vibing_core::secrets::{MASK, Scanner};

use crate::{App, Failure, copies};

const VERSION: u32 = 1;
const STYLE: &str = include_str!("page.css");

/// What was said in a chat: no draft, thinking, notes or permissions.
#[derive(Serialize, Deserialize)]
struct Export {
    version: u32,
    title: Option<String>,
    created_at: Option<String>,
    model: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    messages: Vec<Said>,
}

#[derive(Serialize, Deserialize)]
struct Said {
    role: Role,
    time: Option<String>,
    content: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    modified_files: Vec<String>,
}

/// Returns the copy, and the number of secrets that are masked in it. A name that does not end in
/// `.html`, `.htm` or `.json` gets the chat's own format.
pub fn by_extension(
    app: &App,
    path: &Path,
    text: &[u8],
    scanner: &Scanner,
) -> Result<(Vec<u8>, usize), Failure> {
    // A mask in the frontmatter would be a list to YAML, so only the title is masked there.
    let body = frontmatter::rows(text).ok().flatten();
    let (head, body) = text.split_at(body.map_or(0, |it| chat::offset_of_row(text, it.end + 1)));
    let (body, mut masked) = scanner.mask_bytes(body, MASK);
    let mut text = [head, &body].concat();
    let title = Frontmatter::parse(&text).unwrap_or_default().title;
    if let (title, count @ 1..) = scanner.mask(title.as_deref().unwrap_or_default()) {
        frontmatter::set(&text, "title", Value::Text(&title))?.apply(&mut text);
        masked += count;
    }
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let bytes = match extension.to_str() {
        Some("html" | "htm") => Export::of(&text).page().into(),
        Some("json") => (serde_json::to_string_pretty(&Export::of(&text))? + "\n").into(),
        _ => copies::with_new_id(app, text, path)?,
    };
    Ok((bytes, masked))
}

/// Our JSON as a chat again. Anything else is taken to be one already.
pub fn as_markdown(bytes: Vec<u8>, now: Time) -> Result<Vec<u8>, Failure> {
    let json = bytes.strip_prefix(BOM).unwrap_or(&bytes).trim_ascii_start();
    if !json.starts_with(b"{") {
        return Ok(bytes);
    }
    let export: Export = serde_json::from_slice(json)
        .map_err(|error| format!("This JSON is not a saved chat: {error}"))?;
    if export.version > VERSION {
        return Err("A newer vibing.nvim saved this chat.".into());
    }
    Ok(export.markdown(now).into())
}

impl Export {
    fn of(text: &[u8]) -> Self {
        let (head, document) = (
            Frontmatter::parse(text).unwrap_or_default(),
            Document::parse(text),
        );
        let exchanges = document.exchanges();
        let sections = exchanges
            .iter()
            .flat_map(|it| [it.message, it.reply])
            .flatten();
        let messages = sections.map(|section| Said {
            role: section.role,
            time: section.stamp.time().map(|time| time.to_string()),
            content: section.spoken(),
            modified_files: section.modified_files(),
        });
        Self {
            version: VERSION,
            title: head.title,
            created_at: head.created_at,
            model: head.model,
            tags: head.tags.unwrap_or_default(),
            messages: messages.collect(),
        }
    }

    fn markdown(&self, now: Time) -> String {
        let tags = Some(&*self.tags).filter(|it| !it.is_empty());
        let head = frontmatter::of_chat(&[
            ("title", Value::optional(self.title.as_deref())),
            ("created_at", Value::optional(self.created_at.as_deref())),
            ("model", Value::optional(self.model.as_deref())),
            ("tags", tags.map_or(Value::Unset, Value::List)),
        ]);
        let mut text = format!("{head}\n{TITLE}\n\n");
        let (mut time, mut previous) = (now, "");
        for said in &self.messages {
            time = said.time.as_deref().and_then(Time::parse).unwrap_or(time);
            let header = match said.role {
                Role::User => chat::user_header(time),
                Role::Assistant => chat::reply_header(previous, time),
            };
            text += &format!("{header}\n\n{}\n\n", chat::escaped(&said.content));
            if said.role == Role::Assistant && !said.modified_files.is_empty() {
                text += &(chat::list_modified_files(&said.modified_files) + "\n\n");
            }
            previous = &said.content;
        }
        text + DRAFT_HEADER + "\n\n\n"
    }

    fn page(&self) -> String {
        let first = self
            .messages
            .first()
            .map(|it| Draft::parse(&it.content).message);
        let first = first.and_then(|it| Some(it.lines().next()?.chars().take(80).collect()));
        let title = escaped(&self.title.clone().or(first).unwrap_or("Chat".into()));
        let day = self.created_at.as_deref().and_then(|it| it.get(..10));
        let details = day.into_iter().chain(self.model.as_deref());
        let details: Vec<_> = details
            .chain(self.tags.iter().map(String::as_str))
            .collect();
        let mut page = format!(
            "<!doctype html>\n<html>\n<head>\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>\n\
             <header><h1>{title}</h1><p>{}</p></header>\n",
            escaped(&details.join(" · "))
        );
        for said in &self.messages {
            let speaker = match said.role {
                Role::User => "User",
                Role::Assistant => "Assistant",
            };
            let time = escaped(
                said.time
                    .as_deref()
                    .and_then(|it| it.get(..16))
                    .unwrap_or_default(),
            );
            page += &format!(
                "<section class=\"{speaker}\">\n<header>{speaker} <time>{time}</time></header>\n"
            );
            push_content(&mut page, &said.content);
            if !said.modified_files.is_empty() {
                let files = escaped(&said.modified_files.join(", "));
                page += &format!("<p class=\"files\">Modified: <code>{files}</code></p>\n");
            }
            page += "</section>\n";
        }
        page + "</body>\n</html>\n"
    }
}

fn escaped(text: &str) -> String {
    let mut safe = String::new();
    html::push_html(&mut safe, [Event::Text(text.into())].into_iter());
    safe
}

/// Prose as Markdown, and each tool call as a line that opens to its result.
fn push_content(page: &mut String, content: &str) {
    let fenced = Parser::new(content)
        .into_offset_iter()
        .filter_map(|(event, range)| {
            matches!(
                event,
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
            )
            .then_some(range)
        });
    let fenced: Vec<Range<usize>> = fenced.collect();
    let is_code = |at: usize| {
        fenced
            .get(fenced.partition_point(|it| it.end <= at))
            .is_some_and(|it| it.start <= at)
    };
    let (mut prose, mut at) = (0, 0);
    let mut lines = content.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let start = at;
        at += line.len();
        if is_code(start) || ToolLine::parse(line.trim_end()).is_none() {
            continue;
        }
        push_markdown(page, &content[prose..start]);
        let mut result = String::new();
        while let Some(line) = lines.next_if(|it| it.starts_with("  ⎿") || it.starts_with("     "))
        {
            at += line.len();
            result.extend(line.chars().skip(5));
        }
        prose = at;
        let (call, result) = (escaped(line.trim_end()), escaped(result.trim_end()));
        let open = if result.starts_with('✗') {
            " open"
        } else {
            ""
        };
        *page += &match result.is_empty() {
            true => format!("<div class=\"call\">{call}</div>\n"),
            false => format!(
                "<details{open}><summary class=\"call\">{call}</summary><pre>{result}</pre></details>\n"
            ),
        };
    }
    push_markdown(page, &content[prose..]);
}

/// HTML in the text is shown as text. An image becomes a link, and only links to the web are kept.
fn push_markdown(page: &mut String, markdown: &str) {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut kept = Vec::new();
    let events = Parser::new_ext(markdown, options).filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        Event::SoftBreak => Some(Event::HardBreak),
        Event::Start(
            Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }
            | Tag::Image {
                link_type,
                dest_url,
                title,
                id,
            },
        ) => {
            let on_the_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
            kept.push(on_the_web);
            on_the_web.then_some(Event::Start(Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }))
        }
        Event::End(TagEnd::Link | TagEnd::Image) => kept.pop()?.then_some(Event::End(TagEnd::Link)),
        event => Some(event),
    });
    html::push_html(page, events);
}
