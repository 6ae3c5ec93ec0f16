//! What git says of the branch that a pull request is for.

use std::path::Path;
use std::sync::Arc;

use crate::report::{Branch, ChangedFile};
use tokio::task::block_in_place;
use vibing_agent::App;
use vibing_agent::engine::Settings;
use vibing_tools::gate::Gate;
use vibing_tools::git::{self, Reader};
use vibing_tools::user::Absent;

use super::Failure;

const USUAL_BASES: [&str; 5] = [
    "origin/HEAD",
    "origin/main",
    "origin/master",
    "main",
    "master",
];

/// The branch that is checked out, as committed.
pub async fn read(app: &App, root: &Path, base: Option<&str>) -> Result<Branch, Failure> {
    let top = git::work_tree(root).ok_or("a pull request needs a git repository")?;
    let name = git::branch(top).ok_or("no branch is checked out")?;
    let reader = Reader::with(top, &app.environment, |git| Ok(git.clone())).await?;
    let git = |arguments: &[&str]| block_in_place(|| reader.text(arguments));
    let mut found = None;
    for candidate in base.as_ref().map_or(&USUAL_BASES[..], std::slice::from_ref) {
        if let Ok(fork) = git(&["merge-base", "--end-of-options", candidate, "HEAD"]) {
            found = Some((candidate, fork));
            break;
        }
    }
    let tried = base.unwrap_or("main or master");
    let (base, fork) = found.ok_or(format!(
        "{name} shares no commit with {tried}; name its base with --base"
    ))?;
    let base = match *base {
        "origin/HEAD" => git(&["rev-parse", "--abbrev-ref", base])?.trim().into(),
        other => other.to_owned(),
    };
    let range = format!("{}..HEAD", fork.trim());
    let log = git(&["log", "--reverse", "--no-merges", "--format=%h %s", &range])?;
    let commits = log.lines().filter_map(|it| it.split_once(' '));
    let diff = |options: &[&str]| block_in_place(|| reader.diff(&[&[&*range], options].concat()));
    let (counts, patches) = (diff(&["--numstat", "-z"])?, diff(&["--no-prefix"])?);
    Ok(Branch {
        commits: commits
            .map(|(name, subject)| (name.into(), subject.into()))
            .collect(),
        files: files(app, top, &counts, &patches)?,
        name,
        base,
    })
}

/// A file that the rules keep from the model is named, and its patch is left out.
fn files(app: &App, top: &Path, counts: &str, patches: &str) -> Result<Vec<ChangedFile>, Failure> {
    let settings = Settings::configured(app, top);
    let gate = Gate::unasked(settings.gate_setup(app, "", Arc::new(Absent)))?;
    let workspace = app.workspace(top);
    // Both are in one order. A file whose type changed has two patches under the same line.
    let patches: Vec<_> = patches
        .split("\ndiff --git ")
        .map(|it| it.trim_start_matches("diff --git "))
        .collect();
    let mut patches = patches.chunk_by(|a, b| a.lines().next() == b.lines().next());
    let files = counts.split_terminator('\0').filter_map(|line| {
        let (added, rest) = line.split_once('\t')?;
        let (removed, name) = rest.split_once('\t')?;
        let may_read = gate.may_read(&workspace.place(&top.join(name).to_string_lossy()));
        Some(ChangedFile {
            path: top.join(name),
            name: name.into(),
            lines: added.parse().ok().zip(removed.parse().ok()),
            patch: patches
                .next()
                .filter(|_| may_read)
                .unwrap_or_default()
                .join("\n"),
        })
    });
    Ok(files.collect())
}
