//! Finding a symbol by its name, anywhere in a folder.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use grep_matcher::Matcher;
use grep_regex::RegexMatcherBuilder;
use vibing_core::merge;
use vibing_core::policy::Place;
use vibing_core::secrets::MODEL_MASK;

use super::walk::{Found, Walk};
use crate::output::{Page, shown};
use crate::registry::{Context, ToolError};
use crate::syntax::{self, Language, Outline, Symbol, name_parts};
use crate::workspace::{blocking, disk};

/// How many bytes of source are parsed once a definition has been found, and how many before.
const ENOUGH: usize = 2 << 20;
const MOST_PARSED: usize = 16 << 20;
/// Of a longer type, an outline is shown in place of the rest.
const LONGEST_TYPE: usize = 200;
const START_OF_TYPE: usize = 40;
const MOST_MENTIONS: usize = 20;
const KEYWORDS: &str = "class const def enum fn func function interface let macro_rules! mod module \
    static struct trait type var";

/// A file in which a word occurs.
#[derive(Clone)]
pub struct Mention {
    pub path: PathBuf,
    /// Each line that has the word, with its number.
    pub lines: Vec<usize>,
    /// Whether a keyword such as `class` stands before the word.
    may_define: bool,
}

pub struct Definition {
    pub path: PathBuf,
    pub symbol: Symbol,
    pub text: Arc<[u8]>,
}

/// For each of `words`, the readable files under `place` that have it as a whole word, among those that
/// are `wanted`. `place` must have been authorised.
pub async fn mentions(
    context: &Context,
    place: &Place,
    words: &[&str],
    wanted: impl Fn(&Path) -> bool + Clone + Send + 'static,
) -> Result<Vec<Vec<Mention>>, ToolError> {
    let matcher = RegexMatcherBuilder::new()
        .fixed_strings(true)
        .word(true)
        .build_many(words)?;
    let visitor = move || {
        let (matcher, wanted) = (matcher.clone(), wanted.clone());
        move |Found { path, unsaved }: Found| {
            let is_small = || {
                path.metadata()
                    .is_ok_and(|it| it.len() <= syntax::LARGEST as u64)
            };
            let text = match unsaved {
                _ if !wanted(path) => return None,
                Some(text) => text.to_vec(),
                None => is_small().then(|| disk::read(path))?.ok()??,
            };
            let (mut by_word, mut line, mut counted) = (HashMap::<Vec<u8>, Mention>::new(), 1, 0);
            let found = matcher.find_iter(&text, |word| {
                line += memchr::memchr_iter(b'\n', &text[counted..word.start()]).count();
                counted = word.start();
                let mention = by_word
                    .entry(text[word.start()..word.end()].into())
                    .or_insert_with(|| Mention {
                        path: path.into(),
                        lines: Vec::new(),
                        may_define: false,
                    });
                mention
                    .lines
                    .extend((mention.lines.last() != Some(&line)).then_some(line));
                let before = text[..counted].trim_ascii_end();
                mention.may_define |= KEYWORDS.split(' ').any(|it| before.ends_with_str(it));
                true
            });
            (found.is_ok() && !by_word.is_empty() && !merge::is_binary(&text)).then_some(by_word)
        }
    };
    let files = Walk::of(place.clone()).run(context, visitor).await?.files;
    let of_word = |word: &&str| {
        files
            .iter()
            .filter_map(|it| it.1.get(word.as_bytes()).cloned())
            .collect()
    };
    Ok(words.iter().map(of_word).collect())
}

/// What a search for a name found.
pub struct Search {
    /// Only the best kind of match: a local counts if there is nothing else.
    pub definitions: Vec<Definition>,
    /// Those that are likely to define it come first, and then other source files.
    pub mentions: Vec<Mention>,
}

/// `place` must have been authorised.
pub async fn find(context: &Context, place: &Place, name: &str) -> Result<Search, ToolError> {
    Ok(find_each(context, place, &[name]).await?.remove(0))
}

/// As [`find`], with one pass over the files for all `names`.
pub async fn find_each(
    context: &Context,
    place: &Place,
    names: &[&str],
) -> Result<Vec<Search>, ToolError> {
    let words: Option<Vec<_>> = names.iter().map(|it| name_parts(it).pop()).collect();
    let words = words
        .filter(|it| !it.is_empty())
        .ok_or_else(|| ToolError::new("Invalid input: `symbol` has no name in it"))?;
    let mut searches = Vec::new();
    // One after another, so that a file with several of the names is parsed once.
    for (name, mentions) in names
        .iter()
        .zip(mentions(context, place, &words, |_| true).await?)
    {
        searches.push(search(context, name, mentions).await?);
    }
    Ok(searches)
}

async fn search(
    context: &Context,
    name: &str,
    mut mentions: Vec<Mention>,
) -> Result<Search, ToolError> {
    mentions.sort_by_key(|it| (Language::of(&it.path).is_none(), !it.may_define));
    let (mut ranked, mut parsed) = (Vec::new(), 0);
    let sources: Vec<_> = mentions
        .iter()
        .map(|it| it.path.clone())
        .filter(|it| Language::of(it).is_some())
        .collect();
    for paths in sources.chunks(16) {
        let texts = context.workspace.texts(paths.to_vec()).await?;
        parsed += texts.values().map(Vec::len).sum::<usize>();
        let parses = texts.into_iter().map(|(path, text)| {
            let name = name.to_owned();
            blocking(move || matching(path, text.into(), &name))
        });
        ranked.extend(
            futures::future::join_all(parses)
                .await
                .into_iter()
                .flatten(),
        );
        if parsed
            > if ranked.is_empty() {
                MOST_PARSED
            } else {
                ENOUGH
            }
        {
            break;
        }
    }
    let best = ranked.iter().map(|it| it.0).min();
    ranked.retain(|it| Some(it.0) == best);
    let mut definitions: Vec<_> = ranked.into_iter().map(|it| it.1).collect();
    definitions.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Search {
        definitions,
        mentions,
    })
}

fn matching(path: PathBuf, text: Arc<[u8]>, name: &str) -> Vec<(u8, Definition)> {
    let (wanted, outline) = (name_parts(name), Outline::of(&path, &text));
    let ranked = outline.symbols().iter().filter_map(|symbol| {
        let rank = symbol.rank(&wanted, &path)?;
        let (path, symbol, text) = (path.clone(), symbol.clone(), text.clone());
        Some((rank, Definition { path, symbol, text }))
    });
    ranked.collect()
}

impl Definition {
    /// As `src/a.py:10-14 Shelf.count`.
    pub fn heading(&self, context: &Context) -> String {
        let Symbol { first, last, .. } = self.symbol;
        format!(
            "{}:{first}-{last} {}",
            context.workspace.name(&self.path),
            self.symbol.full_name()
        )
    }

    /// Its heading and its numbered lines. Secrets are masked, so this counts as no read of the file.
    pub fn quote(&self, context: &Context) -> String {
        let (place, Symbol { first, last, .. }) = (Place::at(&self.path), &self.symbol);
        let text = context
            .gate
            .scanner_for(&place, &self.text)
            .mask_bytes(&self.text, MODEL_MASK)
            .0;
        let mut members = Vec::new();
        if last - first >= LONGEST_TYPE && !self.symbol.is_function() {
            members = Outline::of(&self.path, &self.text)
                .members(&self.symbol)
                .listing(&text, usize::MAX);
        }
        let count = if members.is_empty() {
            last + 1 - first
        } else {
            START_OF_TYPE
        };
        let lines = text.lines_with_terminator().skip(first - 1);
        let (mut listing, next) = Page::new(Some(*first), Some(count)).numbered(lines);
        if !members.is_empty() {
            listing += &format!(
                "[It is long. Read its members by symbol:]\n{}\n",
                members.join("\n")
            );
        } else if next <= *last {
            listing += &format!("[It goes on at offset {next}.]\n");
        }
        format!("{}\n{listing}", self.heading(context))
    }
}

impl Search {
    /// The definitions, in full as far as `room` bytes go. With none, the places that use the name.
    pub async fn report(
        &self,
        context: &Context,
        name: &str,
        room: usize,
    ) -> Result<String, ToolError> {
        if self.definitions.is_empty() {
            return Err(ToolError(
                match self.mention_lines(context, MOST_MENTIONS).await? {
                    lines if lines.is_empty() => format!("`{name}` does not occur there."),
                    lines => {
                        format!("No definition of `{name}` was recognised. It occurs at:\n{lines}")
                    }
                },
            ));
        }
        let (mut report, mut others) = (String::new(), Vec::new());
        for definition in &self.definitions {
            let quote = (others.is_empty()).then(|| definition.quote(context));
            match quote.filter(|it| report.is_empty() || report.len() + it.len() <= room) {
                Some(quote) => {
                    report += &quote;
                    context.glimpse(&definition.path, &definition.text);
                }
                None => others.push(definition.heading(context)),
            }
        }
        if !others.is_empty() {
            report += &format!(
                "[Also defined at:]\n{}",
                crate::output::listing(others, MOST_MENTIONS)
            );
        }
        Ok(report)
    }

    /// `PATH:LINE: source` for the first `most` lines that have the name.
    pub async fn mention_lines(&self, context: &Context, most: usize) -> Result<String, ToolError> {
        mention_lines(context, &self.mentions, most).await
    }
}

/// `PATH:LINE: source` for the first `most` lines of `mentions`.
pub async fn mention_lines(
    context: &Context,
    mentions: &[Mention],
    most: usize,
) -> Result<String, ToolError> {
    let places = mentions
        .iter()
        .flat_map(|it| it.lines.iter().map(|line| (it.path.clone(), *line)));
    let places: Vec<_> = places.collect();
    let mut lines = Vec::new();
    for group in places[..places.len().min(most)].chunk_by(|a, b| a.0 == b.0) {
        let path = &group[0].0;
        let text = context
            .workspace
            .texts(vec![path.clone()])
            .await?
            .remove(path)
            .unwrap_or_default();
        let text = context
            .gate
            .scanner_for(&Place::at(path), &text)
            .mask_bytes(&text, MODEL_MASK)
            .0;
        let all = merge::lines(&text);
        lines.extend(group.iter().filter_map(|(_, line)| {
            let source = shown(all.get(line - 1)?.trim_ascii(), 200);
            Some(format!("{}:{line}: {source}", context.workspace.name(path)))
        }));
    }
    lines.extend((places.len() > most).then(|| format!("[{} more]", places.len() - most)));
    Ok(lines.join("\n"))
}
