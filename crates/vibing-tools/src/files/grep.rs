//! The Grep tool.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use async_trait::async_trait;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use vibing_core::message::{ToolResult, ToolSpec};
use vibing_core::policy::Access;

use super::walk::{Found, Walk};
use crate::output::{OUTPUT_LIMIT, shown};
use crate::registry::{Context, Prepared, Tool, ToolError, spec};

const DEFAULT_LINES: usize = 250;
/// In bytes.
const LONGEST_LINE: usize = 500;
/// As much as the searcher looks at to tell that a slice is binary.
const SMALL_FILE: usize = 64 << 10;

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
            "Search file contents, unsaved buffers included, with ripgrep's regex syntax and \
             flags. Skips binaries and what git ignores.",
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
            let files = walk.run(context, visitor).await?.into_iter();
            let files = files.map(|(path, hits)| (context.workspace.name(&path), hits));
            Ok(ToolResult::ok(input.report(files)))
        }))
    }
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
            .line_number(content && self.numbers != Some(false))
            .before_context(lines(self.before))
            .after_context(lines(self.after))
            .build()
    }

    /// A glob with a folder in it starts from the working folder, as it does for ripgrep.
    fn globs(&self, searched: &Path, root: &Path) -> Result<Override, ignore::Error> {
        let mut globs = OverrideBuilder::new(if searched.starts_with(root) {
            root
        } else {
            searched
        });
        for glob in self.glob.iter().flat_map(|globs| globs.split_whitespace()) {
            globs.add(glob)?;
        }
        globs.build()
    }

    fn types(&self) -> Result<Types, ignore::Error> {
        match self.kind.as_deref().filter(|kind| !kind.is_empty()) {
            Some(kind) => TypesBuilder::new().add_defaults().select(kind).build(),
            None => Ok(Types::empty()),
        }
    }

    fn report(&self, files: impl Iterator<Item = (String, Hits)>) -> String {
        let (offset, limit) = self.page();
        let (mut report, mut total, mut next) = (String::new(), 0, offset);
        for (name, mut hits) in files {
            match self.mode() {
                Mode::Content => {}
                Mode::FilesWithMatches => hits.lines = vec![String::new()],
                Mode::Count => hits.lines = vec![format!(":{}", hits.matches)],
            }
            for line in &hits.lines {
                let fits = report.len() + name.len() + line.len() < OUTPUT_LIMIT - 100;
                if total == next && next - offset < limit && fits {
                    report.extend([&name, line, "\n"]);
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
    /// What follows the file's name on each line of output.
    lines: Vec<String>,
    /// Lines that could not be on the page, whatever other files hold.
    left_out: usize,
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
            let line = shown(line, LONGEST_LINE);
            self.hits.lines.push(match number {
                Some(first) => format!("{mark}{}{mark}{line}", first + index),
                None => format!("{mark}{line}"),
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
                    self.push(':', number, &bytes[span]);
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
