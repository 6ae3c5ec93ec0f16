//! What happens around a command that runs in the sandbox.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use tokio::runtime::Handle;
use vibing_core::options::Action;
use vibing_core::policy::{Access, Confinement, GitAccess, Place, ShellCall};
use vibing_core::sandbox::{Area, Failure, Layout, View};

use super::Shell;
use crate::registry::{Context, ToolError};
use crate::sandbox::{Enclosure, History, Launch, Plan, Rules, Running, Sight, git_obstacle};
use crate::workspace::{blocking, resolve};

/// How long a command waits for git's history to be checked for secrets. After that, it runs
/// without the history, and the check goes on.
const HISTORY_TIMEOUT: Duration = Duration::from_secs(3);
const HISTORY_TIMEOUT_FOR_GIT: Duration = Duration::from_secs(60);

const MOST_NAMED: usize = 8;

pub struct Confined {
    line: String,
    confinement: Confinement,
    plan: Plan,
    _running: Option<Running>,
    /// Has no jobs, since a job holds this.
    shell: Arc<Shell>,
}

fn mentions_git(line: &str) -> bool {
    super::has_any_word(line, &["git"])
}

/// Finds out, off the async threads, what the gate needs to know to judge `line`. A chat's first
/// command also needs several scans of the work tree, which start here.
pub async fn look_ahead(context: &Context, call: &mut ShellCall) {
    let uses_git =
        mentions_git(&call.line) || call.writes.iter().any(|it| it.resolved.ends_with(".git"));
    let rules = Rules::of(&context.gate).ok();
    let Some(rules) = rules.filter(|it| !it.policy.denies_shell()) else {
        return;
    };
    let is_first = !context.shell.has_started.swap(true, Relaxed);
    if is_first && context.gate.site().is_project() {
        let context = context.clone();
        tokio::task::spawn_blocking(move || drop(context.ledger.uncovered(&context.workspace)));
    }
    let (policy, sandbox) = (rules.policy.clone(), context.gate.sandbox().clone());
    let is_confined =
        !policy.is_unconfined() && blocking(move || policy.sandbox_problem()).await.is_none();
    if is_first {
        tokio::spawn(scan_the_rest(
            context.clone(),
            is_confined.then(|| rules.clone()),
        ));
    }
    if !is_confined || !uses_git {
        return;
    }
    let check = History::check(&sandbox, &rules, &context.gate.site().root);
    tokio::time::timeout(HISTORY_TIMEOUT_FOR_GIT, check)
        .await
        .ok();
    if let Some(work) = rules.policy.git_work(&call.line) {
        let context = context.clone();
        let find = move || {
            git_obstacle(
                &sandbox,
                &rules,
                context.ledger.uncovered(&context.workspace).ok()?,
                &work,
            )
        };
        call.git_obstacle = blocking(find).await;
    }
}

/// These run one after another, so that they leave a core to the ledger's scan, which takes longest.
/// There are `rules` if commands are confined.
async fn scan_the_rest(context: Context, rules: Option<Rules>) {
    if let Some(rules) = rules {
        let sandbox = context.gate.sandbox().clone();
        enclosure(context.clone()).await.ok();
        let check = History::check(&sandbox, &rules, &context.gate.site().root);
        tokio::time::timeout(HISTORY_TIMEOUT, check).await.ok();
        blocking(move || Sight::look_ahead(&sandbox, &rules)).await;
    }
    context.output_scanner("").await;
}

async fn enclosure(context: Context) -> io::Result<Arc<Enclosure>> {
    let sandbox = context.gate.sandbox().clone();
    let create = || blocking(move || Enclosure::create(&sandbox).map(Arc::new));
    context
        .shell
        .enclosure
        .get_or_try_init(create)
        .await
        .cloned()
}

impl Confined {
    pub async fn prepare(
        context: &Context,
        line: &str,
        confinement: Confinement,
        is_background: bool,
    ) -> Result<(Self, Launch), ToolError> {
        let (sandbox, rules) = (context.gate.sandbox().clone(), Rules::of(&context.gate)?);
        let cannot = |error| {
            ToolError(format!(
                "Nothing was run: the sandbox cannot be set up: {error}"
            ))
        };
        let enclosure = enclosure(context.clone()).await.map_err(cannot)?;
        let look = {
            let (context, rules, confinement) =
                (context.clone(), rules.clone(), confinement.clone());
            move || {
                let uncovered = context.ledger.uncovered(&context.workspace)?;
                Ok(Sight::new(
                    context.gate.sandbox(),
                    &rules,
                    &confinement,
                    uncovered,
                ))
            }
        };
        let sight = blocking(look).await.map_err(cannot)?;
        let runs_git = mentions_git(line);
        let history = async |top: &PathBuf| {
            if confinement.git != GitAccess::Read {
                return History::Whole;
            }
            // For the project's own history, a line with git has waited already.
            let is_awaited = runs_git && *top != context.gate.site().root;
            let timeout = if is_awaited {
                HISTORY_TIMEOUT_FOR_GIT
            } else {
                HISTORY_TIMEOUT
            };
            let check = tokio::time::timeout(timeout, History::check(&sandbox, &rules, top));
            check.await.unwrap_or(History::Hidden)
        };
        let checks: Vec<_> = sight.work_trees.iter().map(history).collect();
        let histories = join_all(checks).await;
        if confinement.git >= GitAccess::Write && confinement.git != GitAccess::Stage {
            sandbox.set_commit_approved(false);
        }
        let (context, line) = (context.clone(), line.to_owned());
        let prepare = move || {
            let mut plan = Plan::new(
                &sandbox,
                &rules.policy,
                &enclosure,
                &confinement,
                &sight,
                &histories,
                runs_git,
            )?;
            *context.shell.limits.lock() = limits(&context, &plan.layout);
            // While a job runs, a new file is as likely to be the user's.
            plan.absent.retain(|_| !is_background);
            let launch = enclosure.launch(&sandbox, &plan, "bash".as_ref())?;
            let _running = enclosure.watch.start(&plan, &confinement, sight.uncovered);
            Ok((
                Self {
                    line,
                    confinement,
                    plan,
                    _running,
                    shell: Arc::new(context.shell.without_jobs()),
                },
                launch,
            ))
        };
        blocking(prepare).await.map_err(cannot)
    }

    /// A note for the model, if git will overlook changes.
    pub fn left_out(&self, context: &Context) -> Option<String> {
        let paths: Vec<_> = self.plan.left_out.iter().map(PathBuf::as_path).collect();
        (!paths.is_empty()).then(|| {
            format!(
                "Sandbox: git does not show, stage or revert the changes in {}, which may hold \
                 secrets. Naming a file in `read` includes it.",
                names(context, &paths)
            )
        })
    }

    pub fn only_reads(&self) -> bool {
        self.confinement.read_only.is_some()
    }

    /// What the sandbox seems to have blocked, and how to ask for it.
    pub fn advice(&self, context: &Context, output: &str, has_failed: bool) -> Option<String> {
        let failure = Failure {
            line: &self.line,
            output,
            has_failed,
            site: context.gate.site(),
            layout: &self.plan.layout,
            confinement: &self.confinement,
            hides_history: self.plan.hides_history,
            secret_variables: &self.plan.variables.secret,
            is_denied: &|path| {
                let verdict = context
                    .gate
                    .verdict("Read", &[Access::Read(Place::at(path))]);
                verdict.action == Action::Deny
            },
            resolve: &|path| (resolve(path), path.exists()),
        };
        failure.advice()
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        for index in std::mem::take(&mut self.plan.marked) {
            let shell = self.shell.clone();
            let unmark = async move {
                shell.wait_until_stopped().await;
                blocking(|| index.unmark()).await;
            };
            if let Ok(runtime) = Handle::try_current() {
                self.shell.settling.spawn_on(unmark, &runtime);
            }
        }
    }
}

/// Up to a few names, for the model.
fn names(context: &Context, paths: &[&Path]) -> String {
    let names: Vec<_> = paths
        .iter()
        .take(MOST_NAMED)
        .map(|it| context.workspace.name(it))
        .collect();
    names.join(", ")
        + if paths.len() > MOST_NAMED {
            " and more"
        } else {
            ""
        }
}

/// Programs often take a hidden file for a missing one, and then fail for some other reason.
fn limits(context: &Context, layout: &Layout) -> String {
    let with = |is_meant: fn(&View) -> bool, label: &str| {
        let entries = layout
            .below(&context.gate.site().root)
            .filter(|it| is_meant(it.1));
        let paths: Vec<_> = entries.map(|it| it.0).collect();
        (!paths.is_empty()).then(|| format!("{label}: {}.", names(context, &paths)))
    };
    let hidden = with(
        |it| matches!(it, View::Hidden { .. }),
        "Commands cannot see these unless `read` names them",
    );
    let kept = with(
        |it| *it == View::Read(Area::Unrestorable),
        "Commands cannot change these unless `write` names them",
    );
    Vec::from_iter(hidden.into_iter().chain(kept)).join("\n")
}
