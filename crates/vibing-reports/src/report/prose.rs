//! Having a model write the items. Only what cites a source that it was shown is kept.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Code, Group, Item, Report, Section, Source, facts};
use crate::activity::{end_of, start_of};
use vibing_core::secrets;

const SYSTEM: &str = include_str!("prose.md");

/// Bytes of chats and patches that the model reads for one report. The more sources there are, the
/// less it reads of each, so that a month costs little more than a week.
const EVIDENCE: usize = 600_000;
const LEAST_SHARE: usize = 200;
const LARGEST_PATCH: usize = 20_000;
const BATCH: usize = 120_000;
const MOST_SOURCES: usize = 5_000;
const AT_ONCE: usize = 4;

pub trait Writer: Sync {
    /// The model's answer, or why there is none.
    fn write(
        &self,
        system: &str,
        prompt: &str,
    ) -> impl Future<Output = Result<String, String>> + Send;

    /// Hears how many of the requests have been answered, while some are left.
    fn progress(&self, done: usize, total: usize);
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Model(String),
    #[error(
        "the model's answer is not the JSON that was asked for ({0}); try again, or use --no-model"
    )]
    Unreadable(serde_json::Error),
    #[error(
        "{0} turns and files are too many for the model, which reads {MOST_SOURCES}; narrow the report, or use --no-model"
    )]
    TooMany(usize),
}

#[derive(Deserialize)]
struct Answer {
    title: Option<String>,
    /// Read one by one, so that a bad item costs only itself.
    items: Vec<Value>,
}

#[derive(Deserialize)]
struct Written {
    section: String,
    text: String,
    cites: Vec<String>,
    solution: Option<String>,
    root_cause: Option<String>,
    code: Option<Code>,
}

impl Source {
    fn id(self) -> String {
        match self {
            Self::Turn(index) => format!("T{}", index + 1),
            Self::File(index) => format!("F{}", index + 1),
        }
    }
}

impl Report {
    /// Puts prose in the place of the facts. `language` is its name in English.
    pub async fn write_prose(
        &mut self,
        writer: &impl Writer,
        language: Option<&str>,
    ) -> Result<(), Error> {
        let count = self.turns.len() + self.files().len();
        if count > MOST_SOURCES {
            return Err(Error::TooMany(count));
        }
        let share = (EVIDENCE / count.max(1)).max(LEAST_SHARE);
        let batches: Vec<_> = self
            .groups
            .iter()
            .map(|it| self.batches(it, share))
            .collect();
        let run = Run {
            writer,
            task: self.task(language),
            done: AtomicUsize::new(0),
            total: batches
                .iter()
                .map(|it| it.len() + usize::from(it.len() > 1))
                .sum(),
        };
        writer.progress(0, run.total);
        let answers = in_order(batches.iter().map(|it| run.group(it)).collect()).await?;
        let mut dropped = 0;
        for (at, answer) in answers.into_iter().enumerate() {
            let offered = answer.items.len();
            let sections = self.sections(&self.groups[at], answer.items);
            dropped += offered - sections.iter().map(|it| it.items.len()).sum::<usize>();
            if sections.is_empty() {
                self.problems.push(
                    "the facts stand where the model wrote nothing that cites a source".into(),
                );
                continue;
            }
            self.groups[at].sections = sections;
            if let Some(title) = answer
                .title
                .filter(|it| !self.kind.is_digest() && !it.trim().is_empty())
            {
                self.title = title;
            }
        }
        if dropped > 0 {
            self.problems.push(format!(
                "dropped {dropped} of the model's items, for want of a real source or section"
            ));
        }
        self.problems.dedup();
        Ok(())
    }

    fn task(&self, language: Option<&str>) -> String {
        let language = language.unwrap_or("the language of the user's messages");
        let mut task = format!(
            "Document: {}\nWrite titles and texts in {language}.\nHeadings:\n",
            self.title
        );
        for (heading, holds, _) in self.kind.outline() {
            task += &format!("- {heading}: {holds}\n");
        }
        if let Some(branch) = &self.branch {
            let subjects = branch.commits.iter();
            let subjects: Vec<_> = subjects.map(|(_, it)| secrets::mask(it).0).collect();
            task += &format!(
                "Commits: {}\n",
                start_of(&json!(subjects).to_string(), LARGEST_PATCH)
            );
        }
        task
    }

    fn sources(&self, group: &Group) -> impl Iterator<Item = Source> {
        let turns = group.turns.iter().map(|&it| Source::Turn(it));
        turns.chain((0..self.files().len()).map(Source::File))
    }

    /// The group's sources, a line of JSON each, which no text can break out of.
    fn batches(&self, group: &Group, share: usize) -> Vec<String> {
        let mut batches: Vec<String> = Vec::new();
        for source in self.sources(group) {
            let line = format!("{}\n", self.evidence(source, share));
            match batches.last_mut() {
                Some(batch) if batch.len() + line.len() <= BATCH => *batch += &line,
                _ => batches.push(line),
            }
        }
        batches
    }

    fn evidence(&self, source: Source, share: usize) -> Value {
        match source {
            Source::Turn(index) => {
                let turn = &self.turns[index];
                let mut evidence = json!({
                    "id": source.id(),
                    "time": turn.time.strftime("%F %H:%M").to_string(),
                    "user": start_of(&turn.prompt, share / 3),
                    "agent": end_of(&turn.outcome, share / 2),
                });
                let reasons = ("Reasons", turn.decisions.join(" "));
                for (label, text) in facts::details(turn).into_iter().chain([reasons]) {
                    if !text.is_empty() {
                        evidence[label.to_lowercase()] = start_of(&text, share / 4).into();
                    }
                }
                evidence
            }
            Source::File(index) => {
                let file = &self.files()[index];
                let patch = start_of(&secrets::mask(&file.patch).0, share.min(LARGEST_PATCH));
                json!({ "id": source.id(), "file": file.name, "patch": patch })
            }
        }
    }

    fn sections(&self, group: &Group, items: Vec<Value>) -> Vec<Section> {
        let real: HashMap<_, _> = self.sources(group).map(|it| (it.id(), it)).collect();
        let outline = self.kind.outline().iter();
        let mut sections: Vec<_> = outline
            .map(|&(heading, _, style)| Section {
                heading,
                style,
                items: Vec::new(),
            })
            .collect();
        for written in items.into_iter().flat_map(Written::deserialize) {
            let mut cites = Vec::new();
            for source in written
                .cites
                .iter()
                .filter_map(|it| real.get(&it.trim().to_uppercase()))
            {
                if !cites.contains(source) {
                    cites.push(*source);
                }
            }
            let details = [
                ("Solution", written.solution),
                ("Root Cause", written.root_cause),
            ];
            let details = details
                .into_iter()
                .filter_map(|(label, text)| Some((label, text?)));
            let section = sections
                .iter_mut()
                .find(|it| it.heading.eq_ignore_ascii_case(written.section.trim()));
            if let Some(section) =
                section.filter(|_| !cites.is_empty() && !written.text.trim().is_empty())
            {
                section.items.push(Item {
                    text: written.text,
                    details: details
                        .filter(|(_, text)| !text.trim().is_empty())
                        .collect(),
                    code: written.code.filter(|it| !it.text.trim().is_empty()),
                    cites,
                });
            }
        }
        sections.retain(|it| !it.items.is_empty());
        sections
    }
}

/// The requests of one report.
struct Run<'a, W> {
    writer: &'a W,
    task: String,
    done: AtomicUsize,
    total: usize,
}

impl<W: Writer> Run<'_, W> {
    /// Sources that do not fit one request are written up in parts, and one more joins those.
    async fn group(&self, batches: &[String]) -> Result<Answer, Error> {
        if let [whole] = batches {
            return self.ask("Sources", whole).await;
        }
        let parts = in_order(batches.iter().map(|it| self.ask("Sources", it)).collect()).await?;
        let drafts: String = parts
            .iter()
            .flat_map(|it| &it.items)
            .map(|it| format!("{it}\n"))
            .collect();
        self.ask(
            "Items that were written from parts of the sources. Join them, keeping their ids",
            &drafts,
        )
        .await
    }

    async fn ask(&self, label: &str, material: &str) -> Result<Answer, Error> {
        let prompt = format!("{}\n{label}:\n{material}", self.task);
        let text = self
            .writer
            .write(SYSTEM, &prompt)
            .await
            .map_err(Error::Model)?;
        let done = self.done.fetch_add(1, Relaxed) + 1;
        if done < self.total {
            self.writer.progress(done, self.total);
        }
        // Models put a fence or a sentence around JSON, whatever they are told.
        let json = &text[text.find('{').unwrap_or(0)..];
        Answer::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(Error::Unreadable)
    }
}

async fn in_order(
    requests: Vec<impl Future<Output = Result<Answer, Error>>>,
) -> Result<Vec<Answer>, Error> {
    stream::iter(requests).buffered(AT_ONCE).try_collect().await
}
