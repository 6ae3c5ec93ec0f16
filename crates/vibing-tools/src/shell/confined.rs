//! What happens around a command that runs in the sandbox.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use tokio::runtime::Handle;
use vibing_core::policy::{Confinement, GitAccess};
use vibing_core::sandbox::Failure;

use crate::registry::{Context, ToolError};
use crate::sandbox::{Enclosure, History, Launch, Plan, Rules, Sight, held};
use crate::secrets;
use crate::workspace::{blocking, resolve};

/// How long a command waits for git's history to be checked for secrets. After that, it runs
/// without the history, and the check goes on.
const HISTORY_TIMEOUT: Duration = Duration::from_secs(3);
const HISTORY_TIMEOUT_FOR_GIT: Duration = Duration::from_secs(60);

pub struct Confined {
    line: String,
    confinement: Confinement,
    plan: Plan,
    _running: Option<held::Running>,
}

fn mentions_git(line: &str) -> bool {
    line.split(|it: char| !it.is_alphanumeric())
        .any(|it| it == "git")
}

/// Finds out, off the async threads, what the gate needs to know to judge `line`. A chat's first
/// command also needs several scans of the work tree, which start here and run side by side.
pub async fn look_ahead(context: &Context, line: &str) {
    let rules = Rules::of(&context.gate).ok();
    let Some(rules) = rules.filter(|it| !it.policy.denies_shell()) else {
        return;
    };
    let is_first = !context.shell.has_started.swap(true, Relaxed);
    let start = |scan: fn(&Context, &Rules)| {
        let (context, rules) = (context.clone(), rules.clone());
        tokio::task::spawn_blocking(move || scan(&context, &rules));
    };
    if is_first && context.gate.site().is_project() {
        start(|context, _| drop(context.ledger.uncovered(&context.workspace)));
        start(|context, _| {
            secrets::scanner(
                context.workspace.root(),
                context.workspace.environment(),
                "",
            );
        });
    }
    let (policy, sandbox) = (rules.policy.clone(), context.gate.sandbox().clone());
    if policy.is_unconfined() || blocking(move || policy.sandbox_problem()).await.is_some() {
        return;
    }
    if is_first {
        start(|context, rules| Sight::look_ahead(context.gate.sandbox(), rules));
        tokio::spawn(enclosure(context.clone()));
    }
    if is_first || mentions_git(line) {
        let check = History::check(&sandbox, &rules, &context.gate.site().root);
        if mentions_git(line) {
            tokio::time::timeout(HISTORY_TIMEOUT_FOR_GIT, check)
                .await
                .ok();
        }
    }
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
        let timeout = if mentions_git(line) {
            HISTORY_TIMEOUT_FOR_GIT
        } else {
            HISTORY_TIMEOUT
        };
        let history = async |top: &PathBuf| {
            if confinement.git != GitAccess::Read {
                return History::Whole;
            }
            let check = tokio::time::timeout(timeout, History::check(&sandbox, &rules, top));
            check.await.unwrap_or(History::Hidden)
        };
        let checks: Vec<_> = sight.work_trees.iter().map(history).collect();
        let histories = join_all(checks).await;
        if confinement.git == GitAccess::Manage {
            sandbox.set_commit_approved(false);
        }
        let line = line.to_owned();
        let prepare = move || {
            let plan = Plan::new(
                &sandbox,
                &rules.policy,
                &enclosure,
                &confinement,
                &sight,
                &histories,
            )?;
            let launch = enclosure.launch(&sandbox, &plan, "bash".as_ref())?;
            let _running = enclosure.watch.start(&plan, &confinement, sight.uncovered);
            Ok((
                Self {
                    line,
                    confinement,
                    plan,
                    _running,
                },
                launch,
            ))
        };
        blocking(prepare).await.map_err(cannot)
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
            resolve: &|path| (resolve(path), path.exists()),
        };
        failure.advice()
    }
}

/// Asks about the protected files that confined commands have created since the last review.
/// Returns notes for the model.
pub async fn review(context: &Context) -> Vec<String> {
    review_with(context, true).await
}

/// Reviews what a command has created if its call is cancelled, when nobody can be asked.
pub struct ReviewIfCancelled(pub Option<Context>);

impl Drop for ReviewIfCancelled {
    fn drop(&mut self) {
        if let (Some(context), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            let ledger = context.ledger.clone();
            ledger.finish_later(
                async move { drop(review_with(&context, false).await) },
                &runtime,
            );
        }
    }
}

async fn review_with(context: &Context, may_ask: bool) -> Vec<String> {
    let Some(enclosure) = context.shell.enclosure.get() else {
        return Vec::new();
    };
    context.shell.wait_until_stopped().await;
    held::review(context, &enclosure.watch, may_ask).await
}
