//! A check's result, as the model reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use vibing_core::merge::Hunk;
use vibing_core::policy::Place;

use super::Report;
use super::diagnostic::Diagnostic;
use super::observe::Observation;
use crate::output::{cap, listing};
use crate::registry::Context;

const MOST_LISTED: usize = 20;
/// In bytes.
const LONGEST_COMPLAINT: usize = 300;
const MOST_NAMED: usize = 6;
/// Of the errors that may be older, and are not on a changed line.
const MOST_IN_DOUBT: usize = 4;

#[derive(Default)]
pub struct Findings {
    /// The files that were written, and still exist.
    pub files: Vec<PathBuf>,
    pub hunks: BTreeMap<PathBuf, Vec<Hunk>>,
    pub new: Vec<Diagnostic>,
    /// Errors from the model's earlier replies.
    pub unfixed: Vec<Diagnostic>,
    /// How many errors the written files had before the model touched them.
    pub older_errors: usize,
    /// Why the new errors may not be the model's.
    pub doubt: Option<&'static str>,
    /// Says that a server passes over code that has changed.
    pub skipped: Vec<Diagnostic>,
    /// The files that only a parser has checked.
    pub parsed: BTreeSet<PathBuf>,
    /// The files that were not given to the editor.
    pub unopened: BTreeSet<PathBuf>,
    pub unchecked_callers: usize,
    pub has_editor: bool,
}

fn names<'a>(context: &Context, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let names = paths.into_iter().map(|it| context.workspace.name(it));
    listing(names.collect(), MOST_NAMED).replace('\n', ", ")
}

/// Those in files that may not be read are only counted.
fn describe(context: &Context, diagnostics: &[Diagnostic], written: &[PathBuf]) -> Vec<String> {
    let may_show = |it: &&Diagnostic| {
        let place = Place::at(&it.path);
        context.gate.may_quote(&place)
            || written.contains(&it.path) && context.gate.may_read(&place)
    };
    let mut shown: Vec<_> = diagnostics.iter().filter(may_show).collect();
    shown.sort();
    let withheld = diagnostics.len() - shown.len();
    let withheld = (withheld > 0).then(|| format!("[{withheld} in files that may not be read]"));
    // One mistake often gives the same error at each call.
    let alike = shown
        .chunk_by(|a, b| (&a.path, &a.message) == (&b.path, &b.message))
        .map(|group| {
            let lines: Vec<_> = group[1..].iter().map(|it| it.line.to_string()).collect();
            let also = (!lines.is_empty()).then(|| {
                format!(
                    " (also at {})",
                    listing(lines, MOST_LISTED).replace('\n', ", ")
                )
            });
            group[0].describe(context) + &also.unwrap_or_default()
        });
    alike.chain(withheld).collect()
}

/// A sentence for each server that has not answered for all of its files.
pub fn gaps(context: &Context, observation: &Observation) -> Vec<String> {
    let gaps = observation.servers.iter().filter_map(|server| match &server.work {
        Some(work) => Some(format!("Not checked in full: {} is still at work ({work}).", server.name)),
        None if server.silent.is_empty() => None,
        None => Some(format!(
            "Not checked for sure: {} has said nothing about {}, as some servers do when nothing is wrong.",
            server.name,
            names(context, &server.silent)
        )),
    });
    gaps.collect()
}

impl Findings {
    pub fn report(&self, context: &Context, observation: &Observation) -> Report {
        let (mut lines, new_errors) = self.lists(context, "New errors");
        let is_clean = !self.new.iter().any(Diagnostic::is_error);
        for server in observation
            .servers
            .iter()
            .filter(|it| it.work.is_none() && it.complaint.is_none() && !it.answered.is_empty())
        {
            let (name, files) = (&server.name, self.covered(context, &server.answered));
            lines.push(format!(
                "{}{name} checked {files}.",
                if is_clean { "No new errors: " } else { "" }
            ));
        }
        let gaps = gaps(context, observation);
        let more_may_come = (!gaps.is_empty())
            .then(|| "Errors that arrive later come with the next request.".into());
        lines.extend(gaps.into_iter().chain(more_may_come));

        let skipped = describe(context, &self.skipped, &self.files).into_iter();
        lines.extend(
            skipped.map(|it| format!("Not checked, since the server passes over it: {it}")),
        );
        for server in &observation.servers {
            let complaint = server
                .complaint
                .as_ref()
                .map(|it| cap(it.replace('\n', " "), LONGEST_COMPLAINT));
            lines.extend(
                complaint
                    .map(|it| format!("Not checked for sure, since {} says: {it}", server.name)),
            );
        }
        let mut unserved: Vec<_> = self
            .files
            .iter()
            .filter(|it| {
                !observation.serves(it) && self.skipped.iter().all(|skipped| skipped.path != **it)
            })
            .collect();
        let reason = |path: &PathBuf| match () {
            () if !self.has_editor => "no editor is answering",
            () if self.unopened.contains(path) => "not loaded for a language server",
            () if observation.is_held => "the user has not allowed its language server",
            () => "no language server",
        };
        unserved.sort_by_key(|it| reason(it));
        for group in unserved.chunk_by(|a, b| reason(a) == reason(b)) {
            lines.push(format!(
                "Not checked ({}): {}.",
                reason(group[0]),
                names(context, group.iter().copied())
            ));
        }
        let is_broken = |path: &&PathBuf| {
            self.new
                .iter()
                .chain(&self.unfixed)
                .any(|it| it.path == **path && it.is_error())
        };
        let sound: Vec<_> = self.parsed.iter().filter(|it| !is_broken(it)).collect();
        lines.extend((!sound.is_empty()).then(|| {
            format!(
                "A parser found no new syntax errors in {}.",
                names(context, sound)
            )
        }));

        let (callers, older) = (self.unchecked_callers, self.older_errors);
        lines.extend(
            (callers > 0)
                .then(|| format!("Not checked: {callers} more files that may use what changed.")),
        );
        lines.extend((older > 0).then(|| format!("Errors from before your changes: {older}.")));
        let modified = context
            .workspace
            .editor()
            .map(|it| it.modified())
            .unwrap_or_default();
        if self
            .files
            .iter()
            .any(|it| modified.contains_key(it) && observation.serves(it))
        {
            lines.push(
                "Checks that run on save, such as cargo check, have not seen the unsaved text."
                    .into(),
            );
        }
        let has_errors = !is_clean && self.doubt.is_none() || !self.unfixed.is_empty();
        let is_checked = is_clean && self.files.iter().all(|it| observation.has_answer_for(it));
        let verdict = match () {
            () if has_errors => Some("has errors"),
            () if observation.servers.is_empty() => None,
            () if is_checked => Some("no new errors"),
            () => Some("not checked"),
        };
        Report {
            text: lines.join("\n"),
            verdict,
            has_errors,
            new_errors,
        }
    }

    /// `has_finished` says that a server which was at work at the last report no longer is.
    pub fn late_report(
        &self,
        context: &Context,
        observation: &Observation,
        has_finished: bool,
    ) -> Option<Report> {
        let (mut lines, new_errors) =
            self.lists(context, "New errors, which arrived after the last check");
        if lines.is_empty() && has_finished {
            let done = observation
                .servers
                .iter()
                .filter(|it| !it.answered.is_empty());
            lines.extend(done.map(|it| {
                format!(
                    "No new errors: {} has now checked {}.",
                    it.name,
                    names(context, &it.answered)
                )
            }));
        }
        (!lines.is_empty()).then(|| Report {
            text: lines.join("\n"),
            verdict: None,
            has_errors: !new_errors.is_empty(),
            new_errors,
        })
    }

    /// The written files among `paths`, and then the others, of which many are only counted.
    fn covered(&self, context: &Context, paths: &BTreeSet<PathBuf>) -> String {
        let (written, others): (Vec<_>, Vec<_>) =
            paths.iter().partition(|it| self.files.contains(it));
        if written.is_empty() || others.len() <= 2 {
            return names(context, written.into_iter().chain(others));
        }
        format!(
            "{}, and {} files that may use them",
            names(context, written),
            others.len()
        )
    }

    /// The lists of diagnostics under their headings, and the errors that are surely new.
    fn lists(&self, context: &Context, heading: &str) -> (Vec<String>, Vec<String>) {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            self.new.iter().cloned().partition(Diagnostic::is_error);
        let doubt = self.doubt.map(|it| format!(" ({it})")).unwrap_or_default();
        let (near, far): (Vec<_>, Vec<_>) = errors.into_iter().partition(|error| {
            let mut hunks = self.hunks.get(&error.path).into_iter().flatten();
            self.doubt.is_none()
                || hunks.any(|it| (it.new.start..=it.new.end + 1).contains(&error.line))
        });
        let mut new_errors = describe(context, &near, &self.files);
        let most = (new_errors.len() + MOST_IN_DOUBT).min(MOST_LISTED);
        new_errors.extend(describe(context, &far, &self.files));
        let warnings = if self.doubt.is_some() {
            Vec::new()
        } else {
            describe(context, &warnings, &self.files)
        };
        let lists = [
            (format!("{heading}{doubt}"), new_errors.clone(), most),
            (
                "Still there from your earlier edits".into(),
                describe(context, &self.unfixed, &self.files),
                MOST_LISTED / 2,
            ),
            ("New warnings".into(), warnings, MOST_LISTED / 2),
        ];
        let lists = lists.into_iter().filter(|it| !it.1.is_empty());
        (
            lists
                .map(|(heading, lines, most)| format!("{heading}:\n{}", listing(lines, most)))
                .collect(),
            if self.doubt.is_some() {
                Vec::new()
            } else {
                new_errors
            },
        )
    }
}
