//! The Grep tool.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bstr::ByteSlice;
use futures::future::join_all;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::message::{Secrecy, ToolResult, ToolSpec, counted};
use vibing_core::policy::Access;
use vibing_core::secrets::MODEL_MASK;

use super::walk::{Found, Walk, Walked, with_literal_folders, with_notes};
use crate::output::{OUTPUT_LIMIT, shown};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};
use crate::syntax::{Language, Outline};
use crate::workspace::{blocking, disk};

const DEFAULT_LINES: usize = 250;
/// In bytes.
const LONGEST_LINE: usize = 500;
/// As much as the searcher looks at to tell that a slice is binary.
const SMALL_FILE: usize = 64 << 10;
/// In bytes.
const MOST_PARSED: usize = 512 << 10;

type Texts = HashMap<PathBuf, Vec<u8>>;

pub struct Grep;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    /// File or folder to search
    path: Option<String>,
    /// Only such files, as *.{ts,tsx}
    glob: Option<String>,
    /// Only this ripgrep file type, as py
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Default files_with_matches
    output_mode: Option<Mode>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    #[serde(rename = "-n")]
    #[schemars(skip)]
    numbers: Option<bool>,
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    #[serde(rename = "-o")]
    only_matching: Option<bool>,
    /// Most lines of output; default 250
    head_limit: Option<usize>,
    /// Lines of output to skip
    offset: Option<usize>,
    /// Let a match span lines
    multiline: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Content,
    #[default]
    FilesWithMatches,
    Count,
}

#[async_trait]
impl Tool for Grep {
    type Input = Input;

    fn spec(&self) -> ToolSpec {
        spec::<Input>(
            "Grep",
            "Search file contents with ripgrep's regex syntax and flags. Content comes by file, under \
             the [function or type] that holds them. Skips binaries and what git ignores.",
        )
    }

    fn summary(&self, input: &Input) -> String {
        input.pattern.clone()
    }

    fn is_parallel(&self, _: &Input) -> bool {
        true
    }

    async fn prepare<'a>(
        &'a self,
        input: Input,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        let place = context
            .workspace
            .place(input.path.as_deref().unwrap_or_default());
        let root = context.workspace.root();
        let walk = Walk {
            globs: input.globs(&place.resolved, root)?,
            types: input.types()?,
            pattern: None,
            place: place.clone(),
        };
        let (matcher, options) = (input.matcher()?, input.clone());
        let visitor = move || {
            let (matcher, input, mut searcher) =
                (matcher.clone(), options.clone(), options.searcher());
            let mut start = Vec::new();
            move |Found { path, unsaved }: Found| {
                let mut hits = Hits::default();
                let sink = Collector {
                    input: &input,
                    matcher: &matcher,
                    hits: &mut hits,
                };
                let searched = match unsaved {
                    Some(text) => searcher.search_slice(&matcher, text, sink),
                    None => search_file(&mut searcher, &mut start, path, sink),
                };
                (searched.is_ok() && hits.matches > 0).then_some(hits)
            }
        };
        Ok(Prepared::new(vec![Access::Read(place)], async move {
            let Walked { mut files, notes } = walk.run(context, visitor).await?;
            let page = input.on_page(&mut files);
            let paths = page.iter().map(|(path, _)| path.clone()).collect();
            let texts = context.workspace.texts(paths).await?;
            let secrecy = mask(page, &texts, context);
            add_outlines(page, texts).await;
            let mut summary = counted(files.len(), "file");
            if files.is_empty() || input.mode() != Mode::FilesWithMatches {
                let matches = counted(files.iter().map(|it| it.1.matches).sum(), "match");
                summary = if files.is_empty() {
                    matches
                } else {
                    format!("{matches} in {summary}")
                };
            }
            let files = files.into_iter();
            let files = files.map(|(path, hits)| (context.workspace.name(&path), hits));
            Ok(ToolResult::ok(with_notes(input.report(files), &notes))
                .with(secrecy)
                .with_summary(summary))
        }))
    }
}

/// Masks the secrets in the lines that were found. A key is only recognised together with the lines
/// around it, so each file is scanned whole. A secret file is here only with the user's consent, and
/// is left as it is.
fn mask(files: &mut [(PathBuf, Hits)], texts: &Texts, context: &Context) -> Secrecy {
    let mut secrecy = Secrecy::Masked;
    for (path, hits) in files {
        let place = context.workspace.place(&path.to_string_lossy());
        if context.gate.site().is_secret(&place) {
            secrecy = Secrecy::Secret;
        } else if let Some(text) = texts.get(path).map(|it| disk::as_utf8(it))
            && let (masked, 1..) =
                (context.gate.scanner_for(&place, &text)).mask_bytes(&text, MODEL_MASK)
        {
            // The name of a test is a string, which could be the secret.
            hits.has_secret = true;
            let lines = (1..).zip(masked.lines().zip(text.lines()));
            let changed = lines.filter(|(_, (new, old))| new != old);
            let changed: HashMap<_, _> = changed.map(|(number, (new, _))| (number, new)).collect();
            for line in &mut hits.lines {
                match changed.get(&line.number) {
                    Some(new) if new.contains_str(&line.text) => {}
                    Some(_) if line.is_part => line.text = MODEL_MASK.into(),
                    Some(new) => line.text = shown(new, LONGEST_LINE).into(),
                    None => {}
                }
            }
        }
    }
    secrecy
}

/// Parses the first files, as far as that stays quick.
async fn add_outlines(files: &mut [(PathBuf, Hits)], mut texts: Texts) {
    let mut room = MOST_PARSED;
    let parses = files.iter_mut().filter_map(|(path, hits)| {
        let text = texts
            .remove(path)
            .filter(|_| Language::of(path).is_some() && !hits.has_secret)?;
        room = room.checked_sub(text.len())?;
        let path = path.clone();
        Some(async { hits.outline = blocking(move || Outline::of(&path, &text)).await })
    });
    join_all(parses.collect::<Vec<_>>()).await;
}

/// Globs are separated by spaces, or by commas outside braces.
fn split_globs(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let globs = text.split(move |it: char| {
        depth += i32::from(it == '{') - i32::from(it == '}');
        it.is_whitespace() || it == ',' && depth == 0
    });
    globs.filter(|glob| !glob.is_empty())
}

/// A small file is searched as a slice, which saves a read, and counts lines only up to a match.
fn search_file(
    searcher: &mut Searcher,
    start: &mut Vec<u8>,
    path: &Path,
    sink: Collector,
) -> io::Result<()> {
    let file = File::open(path)?;
    start.clear();
    start.reserve(SMALL_FILE);
    match (&file).take(SMALL_FILE as u64).read_to_end(start)? {
        SMALL_FILE => searcher.search_reader(sink.matcher, start.chain(file), sink),
        _ => searcher.search_slice(sink.matcher, start, sink),
    }
}

impl Input {
    fn mode(&self) -> Mode {
        self.output_mode.unwrap_or_default()
    }

    /// The first line of output that is wanted, and how many. Zero asks for as many as fit.
    fn page(&self) -> (usize, usize) {
        let limit = self.head_limit.unwrap_or(DEFAULT_LINES);
        (
            self.offset.unwrap_or(0),
            if limit == 0 { OUTPUT_LIMIT / 8 } else { limit },
        )
    }

    fn matcher(&self) -> Result<RegexMatcher, grep_regex::Error> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case == Some(true));
        builder.multi_line(true).crlf(true);
        if self.multiline == Some(true) {
            builder.dot_matches_new_line(true).line_terminator(None);
        } else {
            builder.line_terminator(Some(b'\n'));
        }
        builder.build(&self.pattern)
    }

    fn searcher(&self) -> Searcher {
        let content = self.mode() == Mode::Content;
        let lines = |side: Option<usize>| side.or(self.around).filter(|_| content).unwrap_or(0);
        SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .multi_line(self.multiline == Some(true))
            .line_number(content)
            .before_context(lines(self.before))
            .after_context(lines(self.after))
            .build()
    }

    /// A glob with a folder in it starts from the working folder, or from the one that is searched.
    fn globs(&self, searched: &Path, root: &Path) -> Result<Override, ignore::Error> {
        let mut globs = OverrideBuilder::new(if searched.starts_with(root) {
            root
        } else {
            searched
        });
        let inside = searched.strip_prefix(root).unwrap_or("".as_ref());
        let inside = globset::escape(&inside.to_string_lossy());
        for glob in self.glob.iter().flat_map(|globs| split_globs(globs)) {
            let (sign, glob) = glob.split_at(usize::from(glob.starts_with('!')));
            let glob = glob
                .strip_prefix('.')
                .filter(|it| it.starts_with('/'))
                .unwrap_or(glob);
            let glob = with_literal_folders(glob, searched);
            globs.add(&format!("{sign}{glob}"))?;
            if glob.contains('/') && !inside.is_empty() {
                globs.add(&format!("{sign}{inside}/{}", glob.trim_start_matches('/')))?;
            }
        }
        globs.build()
    }

    fn types(&self) -> Result<Types, ignore::Error> {
        match self.kind.as_deref().filter(|kind| !kind.is_empty()) {
            Some(kind) => TypesBuilder::new().add_defaults().select(kind).build(),
            None => Ok(Types::empty()),
        }
    }

    /// The files whose lines the requested page can show.
    fn on_page<'a>(&self, files: &'a mut [(PathBuf, Hits)]) -> &'a mut [(PathBuf, Hits)] {
        let (offset, limit) = self.page();
        let ends = files.iter().scan(0, |total, (_, hits)| {
            *total += hits.lines.len() + hits.left_out;
            Some(*total)
        });
        let ends: Vec<_> = ends.take_while(|total| *total > 0).collect();
        let first = ends.partition_point(|end| *end <= offset);
        let last = ends.partition_point(|end| *end < offset.saturating_add(limit));
        &mut files[first..ends.len().min(last + 1)]
    }

    /// Each line that was found in a file, after the headings that it needs on a page that starts at
    /// line `first`.
    fn lines(&self, name: &str, hits: &Hits, first: usize) -> Vec<String> {
        let mut named = None;
        let lines = hits.lines.iter().enumerate().map(|(at, line)| {
            let mut shown = String::new();
            if at == first {
                (shown, named) = (format!("{name}\n"), None);
            }
            // A line near a match goes under the heading of that match.
            let near = hits.lines[at..]
                .iter()
                .zip(line.number..)
                .take_while(|(it, next)| it.number == *next);
            let mut near = near
                .map(|it| it.0)
                .take(self.before.or(self.around).unwrap_or(0) + 1);
            let found = near
                .find(|it| it.mark == ':')
                .or((at == first).then_some(line));
            let symbol = found.map_or(named, |it| hits.outline.enclosing(it.number as usize));
            match symbol {
                _ if symbol == named => {}
                Some(it) => shown += &format!("[{} {}-{}]\n", it.full_name(), it.first, it.last),
                None => shown += "[top level]\n",
            }
            named = symbol;
            if self.numbers != Some(false) {
                shown += &format!("{}{}", line.number, line.mark);
            }
            shown + &line.text
        });
        lines.collect()
    }

    fn report(&self, files: impl Iterator<Item = (String, Hits)>) -> String {
        let (offset, limit) = self.page();
        let (mut report, mut total, mut next) = (String::new(), 0, offset);
        for (name, hits) in files {
            let lines = match self.mode() {
                Mode::Content => self.lines(&name, &hits, offset.saturating_sub(total)),
                Mode::FilesWithMatches => vec![name],
                Mode::Count => vec![format!("{name}:{}", hits.matches)],
            };
            for line in &lines {
                let fits = report.len() + line.len() < OUTPUT_LIMIT - 100;
                if total == next && next - offset < limit && fits {
                    report.extend([line, "\n"]);
                    next += 1;
                }
                total += 1;
            }
            total += hits.left_out;
        }
        match total {
            0 => "No matches found.".into(),
            _ if total <= offset => format!("[There are only {total} lines.]"),
            _ if next < total => format!("{report}[{total} lines in all; go on at offset {next}.]"),
            _ => report,
        }
    }
}

/// What was found in one file.
#[derive(Default)]
struct Hits {
    matches: usize,
    lines: Vec<Line>,
    /// Lines that could not be on the page, whatever other files hold.
    left_out: usize,
    has_secret: bool,
    outline: Outline,
}

struct Line {
    /// `:` for a match, and `-` for a line near one.
    mark: char,
    number: u64,
    text: String,
    /// Whether `text` is only the part of the line that matched.
    is_part: bool,
}

struct Collector<'a> {
    input: &'a Input,
    matcher: &'a RegexMatcher,
    hits: &'a mut Hits,
}

impl Collector<'_> {
    fn push(&mut self, mark: char, number: Option<u64>, bytes: &[u8]) {
        let (offset, limit) = self.input.page();
        for (line, index) in bytes.split_inclusive(|byte| *byte == b'\n').zip(0..) {
            if self.hits.lines.len() >= offset.saturating_add(limit) {
                self.hits.left_out += 1;
                continue;
            }
            self.hits.lines.push(Line {
                mark,
                number: number.unwrap_or(1) + index,
                text: shown(line, LONGEST_LINE).into(),
                is_part: mark == ':' && self.input.only_matching == Some(true),
            });
        }
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.hits.matches += 1;
        let (number, bytes) = (found.line_number(), found.bytes());
        match self.input.mode() {
            Mode::FilesWithMatches => return Ok(false),
            Mode::Count => {}
            Mode::Content if self.input.only_matching == Some(true) => {
                self.matcher.find_iter(bytes, |span| {
                    let lines_before = bytes[..span.start()].find_iter("\n").count() as u64;
                    self.push(':', number.map(|it| it + lines_before), &bytes[span]);
                    true
                })?;
            }
            Mode::Content => self.push(':', number, bytes),
        }
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        self.push('-', context.line_number(), context.bytes());
        Ok(true)
    }
}
