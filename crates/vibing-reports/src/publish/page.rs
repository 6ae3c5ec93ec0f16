//! The one parse of a report: a flat list of blocks, which every target can show.

use std::collections::HashSet;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use reqwest::Url;
use vibing_core::chat::{frontmatter, offset_of_row};

use super::Error;
use crate::activity::start_of;
use crate::report::citation::Citation;
use vibing_core::secrets;

const LARGEST_MB: usize = 2;
/// Within what every target takes. A longer address is sent as text.
const LONGEST_LINK: usize = 500;
const LONGEST_TITLE: usize = 140;
/// Slack's limit. Deeper items are set at this depth.
const DEEPEST: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Style {
    pub bold: bool,
    pub italic: bool,
    pub struck: bool,
    pub code: bool,
    pub link: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Span {
    pub text: String,
    pub style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Marker {
    Bullet,
    Number(u64),
    Task(bool),
}

impl Marker {
    /// For a target that has no checkboxes.
    pub fn checkbox(self) -> &'static str {
        match self {
            Self::Task(true) => "☑ ",
            Self::Task(false) => "☐ ",
            _ => "",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Heading(usize),
    Paragraph,
    Quote,
    /// With its depth, from 0.
    Item(usize, Marker),
    /// With its language.
    Code(String),
    /// Its Markdown as it stands, which most targets show as code.
    Table,
    Rule,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Block {
    pub kind: Kind,
    pub spans: Vec<Span>,
}

impl Block {
    pub fn plain(kind: Kind, text: impl Into<String>) -> Self {
        let spans = vec![Span {
            text: text.into(),
            style: Style::default(),
        }];
        Self { kind, spans }
    }

    pub fn text(&self) -> String {
        self.spans.iter().map(|it| &*it.text).collect()
    }

    /// The block in as many pieces as it takes for each to fit.
    pub fn fitted(mut self, fits: &impl Fn(&Self) -> bool) -> Vec<Self> {
        if fits(&self) {
            return vec![self];
        }
        let spans = match &mut self.spans[..] {
            [only] => {
                let half = &only.text[..only.text.ceil_char_boundary(only.text.len() / 2)];
                let gap = |gap| {
                    half.rfind(gap)
                        .map(|at| at + 1)
                        .filter(|&at| at > half.len() / 2)
                };
                let cut = gap('\n').or_else(|| gap(' ')).unwrap_or(half.len());
                if cut == 0 || cut == only.text.len() {
                    return vec![self];
                }
                vec![Span {
                    text: only.text.split_off(cut),
                    style: only.style.clone(),
                }]
            }
            [] => return vec![self],
            _ => self.spans.split_off(self.spans.len() / 2),
        };
        let rest = Self {
            kind: self.kind.clone(),
            spans,
        };
        [self.fitted(fits), rest.fitted(fits)].concat()
    }
}

#[derive(Debug)]
pub struct Page {
    pub title: String,
    /// How many likely secrets were masked.
    pub masked: usize,
    pub(super) frontmatter: String,
    pub(super) blocks: Vec<Block>,
}

impl Page {
    /// `name` is the title, unless the text opens with one. With `home`, citations link to their
    /// files; without, they are listed at the end, by file name alone.
    pub fn parse(text: &str, name: &str, home: Option<&Path>) -> Result<Self, Error> {
        if text.len() > LARGEST_MB << 20 {
            return Err(Error::TooLarge(format!(
                "it is larger than {LARGEST_MB} MB"
            )));
        }
        let (text, mut masked) = secrets::mask(text);
        let rows = frontmatter::rows(text.as_bytes()).ok().flatten();
        let (frontmatter, body) =
            text.split_at(rows.map_or(0, |it| offset_of_row(text.as_bytes(), it.end + 1)));
        let mut reader = Reader {
            home,
            ..Reader::default()
        };
        let options =
            Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
        let mut events = Parser::new_ext(body, options).into_offset_iter();
        while let Some((event, span)) = events.next() {
            if let Event::Start(Tag::Table(_)) = event {
                reader.begin(Kind::Table);
                reader.write(&body[span]);
                reader.is_open = false;
                events.find(|(event, _)| *event == Event::End(TagEnd::Table));
            } else {
                reader.read(event);
            }
        }
        let mut blocks = reader.finish();
        // A backslash or an entity in the Markdown can hide a secret from the first pass.
        for span in blocks.iter_mut().flat_map(|it| &mut it.spans) {
            let (text, count) = secrets::mask(&span.text);
            (span.text, masked) = (text, masked + count);
        }
        let title = match blocks.first().ok_or(Error::Empty)?.kind {
            Kind::Heading(1) => blocks.remove(0).text(),
            _ => name.into(),
        };
        Ok(Self {
            title: start_of(&title.replace(char::is_control, " "), LONGEST_TITLE),
            frontmatter: frontmatter.into(),
            masked,
            blocks,
        })
    }
}

#[derive(Default)]
struct Reader<'a> {
    home: Option<&'a Path>,
    blocks: Vec<Block>,
    /// Whether text goes on in the last block.
    is_open: bool,
    style: Style,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// What follows the text of the open link.
    after_link: String,
    /// The open link's citation, while it has no label yet.
    cited: Option<Citation>,
    source_lines: Vec<Block>,
    listed: HashSet<String>,
}

impl Reader<'_> {
    fn read(&mut self, event: Event) {
        match event {
            Event::Start(Tag::Heading { level, .. }) => self.begin(Kind::Heading(level as usize)),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                self.begin(Kind::Code(
                    info.split([' ', ','])
                        .next()
                        .unwrap_or_default()
                        .to_lowercase(),
                ));
            }
            Event::Start(Tag::CodeBlock(_)) => self.begin(Kind::Code(String::new())),
            Event::Start(Tag::List(first)) => self.lists.push(first),
            Event::End(TagEnd::List(_)) => drop(self.lists.pop()),
            Event::Start(Tag::Item) => {
                let marker = match self.lists.last_mut() {
                    Some(Some(next)) => Marker::Number(std::mem::replace(next, *next + 1)),
                    _ => Marker::Bullet,
                };
                self.begin(Kind::Item((self.lists.len() - 1).min(DEEPEST), marker));
            }
            Event::TaskListMarker(done) => {
                if let Some(Block {
                    kind: Kind::Item(_, marker),
                    ..
                }) = self.blocks.last_mut()
                {
                    *marker = Marker::Task(done);
                }
            }
            Event::Start(Tag::BlockQuote(_)) => self.quotes += 1,
            Event::End(TagEnd::BlockQuote(_)) => self.quotes -= 1,
            Event::Start(Tag::Strong) => self.style.bold = true,
            Event::End(TagEnd::Strong) => self.style.bold = false,
            Event::Start(Tag::Emphasis) => self.style.italic = true,
            Event::End(TagEnd::Emphasis) => self.style.italic = false,
            Event::Start(Tag::Strikethrough) => self.style.struck = true,
            Event::End(TagEnd::Strikethrough) => self.style.struck = false,
            // As in `Result<io::Error>`.
            Event::Start(Tag::Link {
                link_type: LinkType::Autolink,
                dest_url,
                ..
            }) if !dest_url.starts_with("http") => {
                self.write("<");
                self.after_link = ">".into();
            }
            Event::Start(
                Tag::Link {
                    dest_url, title, ..
                }
                | Tag::Image {
                    dest_url, title, ..
                },
            ) => {
                self.open_link(&dest_url, &title);
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let after = std::mem::take(&mut self.after_link);
                self.write(&after);
                (self.style.link, self.cited) = (None, None);
            }
            Event::Code(text) => {
                self.style.code = true;
                self.write(&text);
                self.style.code = false;
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                if let Some(citation) = self.cited.take() {
                    self.list_source(&text, citation);
                }
                self.write(&text);
            }
            Event::SoftBreak | Event::HardBreak => self.write(" "),
            Event::Rule => {
                self.begin(Kind::Rule);
                self.is_open = false;
            }
            Event::End(_) => self.is_open = false,
            _ => {}
        }
    }

    fn open_link(&mut self, target: &str, title: &str) {
        let url = match Citation::from_link(target, title) {
            Some(citation) => {
                let inside = citation.path.strip_prefix("~/").unwrap_or(&citation.path);
                let url = self
                    .home
                    .and_then(|home| Url::from_file_path(home.join(inside)).ok());
                self.cited = url.is_none().then_some(citation);
                self.style.link = url.map(String::from);
                self.write("[");
                self.after_link = "]".into();
                return;
            }
            None => Url::parse(target)
                .ok()
                .filter(|it| ["http", "https"].contains(&it.scheme())),
        };
        match url.map(|it| secrets::mask(it.as_str()).0) {
            Some(url) if url.len() > LONGEST_LINK => self.after_link = format!(" ({url})"),
            url => self.style.link = url,
        }
    }

    fn list_source(&mut self, label: &str, citation: Citation) {
        let file = citation
            .path
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .replace(char::is_control, " ");
        let line = format!(
            "[{label}] {file} {}",
            citation.stamp.replace(char::is_control, " ")
        );
        if self.listed.insert(line.clone()) {
            self.source_lines
                .push(Block::plain(Kind::Item(0, Marker::Bullet), line.trim_end()));
        }
    }

    fn begin(&mut self, kind: Kind) {
        self.blocks.push(Block {
            kind,
            spans: Vec::new(),
        });
        self.is_open = true;
    }

    fn write(&mut self, text: &str) {
        let text = text.replace(|it: char| it.is_control() && !"\n\t".contains(it), "");
        if text.is_empty() {
            return;
        } else if !self.is_open {
            self.begin(if self.quotes > 0 {
                Kind::Quote
            } else {
                Kind::Paragraph
            });
        }
        let Some(Block { spans, .. }) = self.blocks.last_mut() else {
            return;
        };
        match spans.last_mut() {
            Some(last) if last.style == self.style => last.text += &text,
            _ => spans.push(Span {
                text,
                style: self.style.clone(),
            }),
        }
    }

    fn finish(mut self) -> Vec<Block> {
        self.blocks
            .retain(|it| it.kind == Kind::Rule || !it.text().trim().is_empty());
        if !self.source_lines.is_empty() {
            self.blocks.push(Block::plain(Kind::Heading(2), "Sources"));
        }
        [self.blocks, self.source_lines].concat()
    }
}
