//! The writes of one reply, and the diagnostics from before them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::diagnostic::{Diagnostic, ERROR, WARNING, split};
use super::observe::{self, Observation, Question};
use super::wording::Findings;
use super::{Change, Known, Report, callers, may_open};
use crate::registry::Context;
use crate::syntax;
use crate::workspace::blocking;

const MOST_WRITTEN: usize = 40;
const MOST_CALLERS: usize = 15;
/// How long after a report errors can still be put down to its writes, once the servers are idle.
const AFTERMATH: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Batch {
    /// Each file's content before the first write, and after the last.
    written: BTreeMap<PathBuf, [Option<Vec<u8>>; 2]>,
    callers: BTreeSet<PathBuf>,
    /// The files whose diagnostics from before the writes have been asked for.
    prepared: BTreeSet<PathBuf>,
    /// The diagnostics that are not this reply's doing, or have been reported.
    baseline: Vec<Diagnostic>,
    /// Whether a server was not ready in time to give those.
    lacks_baseline: bool,
    /// The editor's time just before the first write.
    since: Option<u64>,
    report: Option<Reported>,
}

struct Reported {
    at: Instant,
    paths: BTreeSet<PathBuf>,
    ticks: BTreeSet<(i64, i64)>,
    was_at_work: bool,
    is_over: bool,
}

impl Batch {
    pub async fn prepare(
        &mut self,
        context: &Context,
        changes: &[Change<'_>],
        upcoming: Vec<PathBuf>,
        known: &mut Known,
    ) {
        let own = changes.iter().map(|it| it.path.to_owned());
        let unfixed = known.outstanding.iter().map(|it| it.path.clone());
        let paths: Vec<_> = own
            .chain(upcoming)
            .chain(unfixed)
            .take(MOST_WRITTEN)
            .collect();
        let Some(observation) = self.take_baseline(context, paths, known).await else {
            return;
        };
        // A change to several files is a language server's, which has seen to the callers.
        let [change] = changes else { return };
        if observation.serves(change.path) {
            let found = callers::find(context, change).await.unwrap_or_default();
            let room = MOST_CALLERS.saturating_sub(self.callers.len());
            self.callers.extend(found.iter().cloned());
            self.take_baseline(context, found.into_iter().take(room).collect(), known)
                .await;
        }
    }

    /// Returns what is known of `paths` now.
    async fn take_baseline(
        &mut self,
        context: &Context,
        paths: Vec<PathBuf>,
        known: &mut Known,
    ) -> Option<Observation> {
        let paths = open(context, paths).await;
        let new = &paths - &self.prepared;
        let limit = if new.is_empty() {
            Duration::ZERO
        } else {
            known.limits.before
        };
        let question = Question {
            paths: &paths,
            since: None,
            limit,
            slow_work: &known.slow_work,
        };
        let mut observation = question.ask(context).await?;
        // At first it covers every file, since some servers publish for the whole project.
        let mut found = std::mem::take(&mut observation.diagnostics);
        found.retain(|it| self.since.is_none() || new.contains(&it.path));
        self.baseline.extend(split(found, &known.outstanding).0);
        self.baseline.sort();
        self.baseline.dedup();
        self.lacks_baseline |=
            !new.is_empty() && observation.servers.iter().any(|it| it.work.is_some());
        self.since.get_or_insert(observation.now);
        self.prepared.extend(new);
        Some(observation)
    }

    pub fn add(&mut self, changes: &[Change<'_>]) {
        for Change {
            path,
            before,
            after,
        } in changes.iter().filter(|it| it.before != it.after)
        {
            let texts = self
                .written
                .entry(path.into())
                .or_insert_with(|| [before.map(<[u8]>::to_vec), None]);
            texts[1] = after.map(<[u8]>::to_vec);
        }
    }

    /// `None` if nothing was written after all.
    pub async fn check(&mut self, context: &Context, known: &mut Known) -> Option<Report> {
        self.written.first_key_value()?;
        let files: Vec<_> = self
            .written
            .iter()
            .filter(|it| it.1[1].is_some())
            .map(|it| it.0.clone())
            .collect();
        let others = self
            .callers
            .iter()
            .chain(known.outstanding.iter().map(|it| &it.path));
        let others = others.filter(|it| self.prepared.contains(*it));
        let paths = open(
            context,
            files
                .iter()
                .take(MOST_WRITTEN)
                .chain(others)
                .cloned()
                .collect(),
        )
        .await;
        let since = Some(self.since.unwrap_or(0));
        let observation = Question {
            paths: &paths,
            since,
            limit: known.limits.after,
            slow_work: &known.slow_work,
        }
        .ask(context)
        .await;
        let has_editor = observation.is_some();
        let mut observation = observation.unwrap_or_default();
        known.slow_work.extend(
            observation
                .servers
                .iter()
                .filter_map(|it| it.work.clone())
                .filter(|it| !known.slow_work.contains(it))
                .collect::<Vec<_>>(),
        );

        let unanswered = files.iter().filter(|it| !observation.has_answer_for(it));
        let texts: Vec<_> = unanswered
            .filter_map(|it| self.written.remove_entry(it))
            .collect();
        let (parsed, [before, after]) = blocking(move || parse(texts)).await;
        self.baseline.extend(split(before, &known.outstanding).0);
        observation.diagnostics.extend(after);

        let (caused, old) = self.caused(std::mem::take(&mut observation.diagnostics));
        let (new, unfixed) = split(caused, &known.outstanding);
        known.outstanding.retain(|it| {
            !observation.has_answer_for(&it.path) && !parsed.contains(&it.path) && it.path.exists()
        });
        known.outstanding = split(std::mem::take(&mut known.outstanding), &unfixed).0;
        known.outstanding.extend(
            new.iter()
                .chain(&unfixed)
                .filter(|it| it.is_error() && !self.lacks_baseline)
                .cloned(),
        );
        self.baseline.extend(new.iter().chain(&unfixed).cloned());
        self.written.clear();
        let findings = Findings {
            new,
            unfixed,
            older_errors: old
                .iter()
                .filter(|it| it.is_error() && files.contains(&it.path))
                .count(),
            may_be_older: self.lacks_baseline,
            unchecked_callers: self
                .callers
                .iter()
                .filter(|it| !paths.contains(*it) && !files.contains(it))
                .count(),
            unopened: files
                .iter()
                .filter(|it| !paths.contains(*it))
                .cloned()
                .collect(),
            files,
            parsed,
            has_editor,
        };
        let report = findings.report(context, &observation);
        self.report = (!observation.servers.is_empty()).then(|| Reported {
            at: Instant::now(),
            paths,
            was_at_work: observation.servers.iter().any(|it| it.work.is_some()),
            ticks: observation.ticks,
            is_over: false,
        });
        Some(report)
    }

    /// Splits errors and warnings into those that the baseline lacks, and the others.
    fn caused(&self, mut found: Vec<Diagnostic>) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
        found.retain(|it| it.severity <= WARNING);
        split(found, &self.baseline)
    }

    /// The errors that have arrived since the report. This waits for nothing.
    pub async fn late(&mut self, context: &Context, known: &mut Known) -> Option<Report> {
        let paths = &self.report.as_ref()?.paths;
        let mut observation = Question {
            paths,
            since: self.since,
            limit: Duration::ZERO,
            slow_work: &[],
        }
        .ask(context)
        .await?;
        let (mut new, _) = self.caused(std::mem::take(&mut observation.diagnostics));
        let report = self.report.as_mut()?;
        if observation.ticks != report.ticks {
            // The user has changed the files, so nothing can be put down to the model any more.
            report.is_over = true;
            return None;
        }
        let is_at_work = observation.servers.iter().any(|it| it.work.is_some());
        let has_finished = std::mem::replace(&mut report.was_at_work, is_at_work) && !is_at_work;
        report.is_over = !is_at_work && report.at.elapsed() > AFTERMATH;
        new.retain(Diagnostic::is_error);
        self.baseline.extend(new.iter().cloned());
        let (new, _) = split(new, &known.outstanding);
        known
            .outstanding
            .extend(new.iter().filter(|_| !self.lacks_baseline).cloned());
        let findings = Findings {
            new,
            may_be_older: self.lacks_baseline,
            ..Findings::default()
        };
        findings.late_report(context, &observation, has_finished)
    }

    pub fn has_servers(&self) -> bool {
        self.report.is_some()
    }

    pub fn is_over(&self) -> bool {
        self.report.as_ref().is_none_or(|it| it.is_over)
    }
}

/// Gives the files buffers, one by one so that the editor stays responsive. Returns those that are
/// loaded already or may be loaded.
async fn open(context: &Context, mut paths: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let mut opened = BTreeSet::new();
    if !context.workspace.editor().is_some_and(|it| it.is_present()) {
        return opened;
    }
    paths.retain(|it| {
        it.metadata()
            .is_ok_and(|it| it.len() <= super::LARGEST as u64)
            || context
                .workspace
                .editor()
                .is_some_and(|editor| editor.has_loaded(it))
    });
    let (loaded, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|it| {
        context
            .workspace
            .editor()
            .is_some_and(|editor| editor.has_loaded(it))
    });
    opened.extend(loaded);
    for (path, text) in context.workspace.texts(others).await.unwrap_or_default() {
        if may_open(context, &path, &text) && observe::open(context, &path).await.is_some() {
            opened.insert(path);
        }
    }
    opened
}

/// Returns the files that have a parser, and their syntax errors before and after. Blocks.
fn parse(files: Vec<(PathBuf, [Option<Vec<u8>>; 2])>) -> (BTreeSet<PathBuf>, [Vec<Diagnostic>; 2]) {
    let errors = |path: &Path, text: &[u8]| {
        let errors = syntax::errors(path, text)?.into_iter();
        Some(Vec::from_iter(errors.map(|(line, message)| Diagnostic {
            severity: ERROR,
            path: path.into(),
            line,
            message,
        })))
    };
    let (mut parsed, mut before, mut after) = (BTreeSet::new(), Vec::new(), Vec::new());
    for (path, [old, new]) in files {
        if let Some(found) = new.and_then(|it| errors(&path, &it)) {
            before.extend(
                old.filter(|_| !found.is_empty())
                    .and_then(|it| errors(&path, &it))
                    .unwrap_or_default(),
            );
            after.extend(found);
            parsed.insert(path);
        }
    }
    (parsed, [before, after])
}
