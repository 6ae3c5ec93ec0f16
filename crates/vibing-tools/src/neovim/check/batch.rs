//! The writes of one reply, and the diagnostics from before them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vibing_core::merge::{self, Hunk};

use super::diagnostic::{Diagnostic, ERROR, WARNING, drop_fixed, split};
use super::observe::{self, Observation, Question};
use super::wording::Findings;
use super::{Change, Known, Report, callers, may_open};
use crate::registry::Context;
use crate::syntax;
use crate::workspace::blocking;

const NOT_READY: &str = "the server was not ready before the edit, so some may be older";
const MOST_WRITTEN: usize = 40;
const MOST_CALLERS: usize = 15;
/// How long after a report errors can still be put down to its writes, once the servers are idle.
const AFTERMATH: Duration = Duration::from_secs(60);

/// A file's content before the first write, and after the last.
type Texts = [Option<Vec<u8>>; 2];

#[derive(Default)]
pub struct Batch {
    written: BTreeMap<PathBuf, Texts>,
    callers: BTreeSet<PathBuf>,
    /// The files whose diagnostics from before the writes have been asked for.
    prepared: BTreeSet<PathBuf>,
    /// The diagnostics that are not this reply's doing, or have been reported.
    baseline: Vec<Diagnostic>,
    /// Whether a server was not ready in time to give those.
    lacks_baseline: bool,
    /// The editor's time just before the first write.
    since: Option<u64>,
    /// The ledger's position just after it.
    position: Option<u64>,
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

    /// `position` is the ledger's, after the changes.
    pub fn add(&mut self, changes: &[Change<'_>], position: u64) {
        self.position.get_or_insert(position);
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
        self.follow_commands(context).await;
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

        let doubt = self.doubt(context).await;
        // A server may stop at its limit of errors, so a file that had some is parsed too.
        let is_trusted = |path: &PathBuf| {
            observation.has_answer_for(path)
                && !self
                    .baseline
                    .iter()
                    .any(|it| it.path == *path && it.is_error())
        };
        let written: Vec<_> = std::mem::take(&mut self.written)
            .into_iter()
            .map(|(path, texts)| (is_trusted(&path), path, texts))
            .collect();
        let Parsed {
            files: mut parsed,
            errors: [before, after],
            hunks,
        } = blocking(move || Parsed::of(written)).await;
        for (path, hunks) in hunks.iter().filter(|it| observation.has_answer_for(it.0)) {
            drop_fixed(&mut self.baseline, &observation.diagnostics, path, hunks);
        }
        let skipped = observation.diagnostics.iter().filter(|it| {
            let mut hunks = hunks.get(&it.path).into_iter().flatten();
            it.skips_through.is_some_and(|last| {
                hunks.any(|hunk| hunk.new.start < last && it.line <= hunk.new.end)
            })
        });
        let skipped: Vec<_> = skipped.cloned().collect();
        for server in &mut observation.servers {
            server
                .answered
                .retain(|path| skipped.iter().all(|it| it.path != *path));
        }
        let (found, _) = self.caused(observation.diagnostics.clone());
        let (mut after, old_syntax) = split(after, &split(before, &known.outstanding).0);
        after.retain(|it| {
            !found
                .iter()
                .any(|other| other.path == it.path && other.is_error())
        });
        observation.diagnostics.extend(after);
        parsed.retain(|it| !observation.has_answer_for(it));

        let (caused, mut old) = self.caused(std::mem::take(&mut observation.diagnostics));
        old.extend(
            old_syntax
                .into_iter()
                .filter(|it| parsed.contains(&it.path)),
        );
        let (new, unfixed) = split(caused, &known.outstanding);
        known.outstanding.retain(|it| {
            !observation.has_answer_for(&it.path) && !parsed.contains(&it.path) && it.path.exists()
        });
        known.outstanding = split(std::mem::take(&mut known.outstanding), &unfixed).0;
        known.outstanding.extend(
            new.iter()
                .filter(|it| it.is_error() && doubt.is_none())
                .chain(&unfixed)
                .cloned(),
        );
        self.baseline.extend(new.iter().chain(&unfixed).cloned());
        let findings = Findings {
            hunks,
            new,
            unfixed,
            skipped,
            older_errors: old
                .iter()
                .filter(|it| it.is_error() && files.contains(&it.path))
                .count(),
            doubt,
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

    /// Takes in what the reply's commands have made of the files.
    async fn follow_commands(&mut self, context: &Context) {
        let changed = context
            .ledger
            .changed_by_commands(self.position.unwrap_or(0));
        let own: Vec<_> = self
            .written
            .keys()
            .filter(|it| changed.contains_key(*it))
            .cloned()
            .collect();
        let mut texts = context
            .workspace
            .texts(own.clone())
            .await
            .unwrap_or_default();
        for path in own {
            self.written.entry(path.clone()).or_default()[1] = texts.remove(&path);
        }
    }

    /// Why the errors that are new may not be the model's.
    async fn doubt(&self, context: &Context) -> Option<&'static str> {
        let modified = context
            .workspace
            .editor()
            .map(|it| it.modified())
            .unwrap_or_default();
        for (path, [_, text]) in self
            .written
            .iter()
            .filter(|it| modified.get(it.0) == Some(&true))
        {
            if context
                .workspace
                .load(path)
                .await
                .is_ok_and(|it| it.content() != text.as_deref())
            {
                return Some("the user has typed there meanwhile, so some may be theirs");
            }
        }
        self.lacks_baseline.then_some(NOT_READY)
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
            doubt: self.lacks_baseline.then_some(NOT_READY),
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

/// Loads the files into buffers, one by one so that the editor stays responsive. Returns those that are
/// loaded already or may be loaded.
async fn open(context: &Context, mut paths: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let mut opened = BTreeSet::new();
    if !context
        .workspace
        .editor()
        .is_some_and(|it| it.is_answering())
    {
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

/// What can be told of the written files with no server.
#[derive(Default)]
struct Parsed {
    /// Those that were parsed.
    files: BTreeSet<PathBuf>,
    /// Their syntax errors, before and after.
    errors: [Vec<Diagnostic>; 2],
    hunks: BTreeMap<PathBuf, Vec<Hunk>>,
}

impl Parsed {
    /// A file that a server has checked is not parsed. Blocks.
    fn of(written: Vec<(bool, PathBuf, Texts)>) -> Self {
        let errors = |path: &Path, text: &[u8]| {
            let errors = syntax::errors(path, text)?.into_iter();
            let diagnostic = |(line, message)| Diagnostic {
                severity: ERROR,
                path: path.into(),
                line,
                message,
                skips_through: None,
            };
            Some(Vec::from_iter(errors.map(diagnostic)))
        };
        let mut parsed = Self::default();
        for (is_checked, path, [old, new]) in written {
            parsed
                .hunks
                .insert(path.clone(), merge::parts(old.as_deref(), new.as_deref()));
            if let Some(found) = new
                .filter(|_| !is_checked)
                .and_then(|it| errors(&path, &it))
            {
                parsed.errors[0].extend(
                    old.filter(|_| !found.is_empty())
                        .and_then(|it| errors(&path, &it))
                        .unwrap_or_default(),
                );
                parsed.errors[1].extend(found);
                parsed.files.insert(path);
            }
        }
        parsed
    }
}
