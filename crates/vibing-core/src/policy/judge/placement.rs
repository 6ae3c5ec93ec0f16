//! Whether a command runs inside the sandbox or outside it. `:help vibing-sandbox-order` has the
//! order in which this is decided.

use std::path::Path;

use super::line::{Judged, brief};
use super::{Act, Basis, Policy, Subject, Verdict, cite};
use crate::options::{Action, PermissionMode};
use crate::policy::pattern::UNCONFINED;
use crate::policy::shell::{Command, Git, GitEffect, Line, Role};
use crate::policy::{GitWork, Resolver, ShellCall, suggest};

/// Only rules with no pattern match this.
const ANY_COMMAND: Subject = Subject {
    tool: "bash",
    act: Act::Call,
};

/// One call that is being judged.
pub(super) struct Placement<'a> {
    pub policy: &'a Policy,
    pub call: &'a ShellCall,
    pub judged: Judged,
    pub folder: &'a Path,
}

impl Policy {
    pub(super) fn place_command(
        &self,
        call: &ShellCall,
        folder: &Path,
        read_only: Option<&str>,
        resolve: Resolver,
    ) -> Verdict {
        let placement = Placement {
            policy: self,
            judged: self.shell(&call.line, folder, resolve),
            call,
            folder,
        };
        let verdict = placement.verdict(read_only);
        if verdict.action == Action::Deny || verdict.confinement.is_some() {
            return verdict;
        }
        placement
            .denial(UNCONFINED, "Running outside the sandbox")
            .unwrap_or(verdict)
    }

    /// Why this chat's commands cannot be confined, if they cannot.
    pub fn sandbox_problem(&self) -> Option<String> {
        match &self.site.sandbox {
            _ if !self.site.is_project() => Some(self.site.why_outside().into()),
            _ if self.restricts_all_reads() => Some("your rules restrict every read".into()),
            Some(sandbox) => sandbox.problem(),
            None => Some("none was set up".into()),
        }
    }

    /// Returns `None` unless the line has a git command that writes.
    pub fn git_work(&self, text: &str) -> Option<GitWork> {
        let (line, mut work) = (Line::parse(text, &self.site.home.to_string_lossy()), None);
        let gits = line
            .commands
            .iter()
            .filter(|it| it.role == Role::Runs)
            .filter_map(Git::of);
        for git in gits.filter(|it| it.effect() != GitEffect::Reads) {
            git.add_work(work.get_or_insert_default());
        }
        work
    }

    /// Whether a rule denies every command.
    pub fn denies_shell(&self) -> bool {
        !self.deny.hits(ANY_COMMAND, &self.site).is_empty()
    }

    /// Whether the rules or the mode let every command run outside the sandbox.
    pub fn is_unconfined(&self) -> bool {
        let hits = self.allow.hits(ANY_COMMAND, &self.site);
        let denials = self.deny.hits(
            Subject {
                tool: UNCONFINED,
                act: Act::Call,
            },
            &self.site,
        );
        denials.is_empty()
            && (self.mode == PermissionMode::BypassPermissions
                || hits.iter().any(|hit| hit.rule.spells_out("bash")))
    }
}

impl Placement<'_> {
    fn verdict(&self, read_only: Option<&str>) -> Verdict {
        let outside = self.judged.verdict();
        let may_leave = self.hit_in(&self.policy.deny, UNCONFINED).is_none();
        if outside.action == Action::Deny
            || may_leave && read_only.is_none() && self.policy.is_unconfined()
        {
            return outside;
        }
        match (self.policy.sandbox_problem(), read_only) {
            (Some(_), _) if self.is_harmless() => {
                Verdict::new(Action::Allow, "It only lists names.".into())
            }
            (Some(problem), Some(why)) => Verdict::new(
                Action::Deny,
                format!(
                    "Bash is refused: {why}, and no sandbox can keep it to reading: {problem}."
                ),
            ),
            (Some(problem), None) => Verdict {
                reason: format!("{} There is no sandbox: {problem}.", outside.reason),
                ..outside
            },
            (None, Some(why)) => self.read_only(why),
            (None, None) if !may_leave && !self.call.wants_no_sandbox => self.confined(),
            (None, None) => self.leaving().unwrap_or_else(|| self.confined()),
        }
    }

    /// The commands that do something: not wrappers, filters, or a `cd` inside the project.
    pub fn commands(&self) -> impl Iterator<Item = &Command> + Clone {
        self.judged
            .line
            .commands
            .iter()
            .filter(|it| self.counts(it))
    }

    pub fn counts(&self, command: &Command) -> bool {
        match command.role {
            Role::Runs => !command.is_filter(),
            Role::Moves => !self.judged.stays_inside,
            Role::Passes => false,
        }
    }

    /// The questions that the user's rules ask, for at least the reason `basis`.
    pub fn questions(&self, basis: Basis) -> impl Iterator<Item = Verdict> {
        let parts = self.judged.parts();
        parts
            .filter(move |it| it.action == Action::Ask && it.basis >= basis)
            .cloned()
    }

    fn is_harmless(&self) -> bool {
        let Judged { line, files, .. } = &self.judged;
        line.doubt.is_none()
            && line.writes.is_empty()
            && line.folders.is_empty()
            && !self.policy.restricts_all_reads()
            && !line.commands.is_empty()
            && line.commands.iter().all(Command::is_harmless)
            && files.iter().all(|it| it.action == Action::Allow)
            && self.questions(Basis::AskRule).next().is_none()
    }

    /// The verdict for a line that runs outside the sandbox, if this one does.
    fn leaving(&self) -> Option<Verdict> {
        let Judged { line, files, .. } = &self.judged;
        let is_asked = self.questions(Basis::AskRule).next().is_some();
        let asks_for = |act| {
            let hits = self
                .policy
                .ask
                .hits(Subject { tool: "bash", act }, &self.policy.site);
            is_asked && hits.iter().any(|hit| hit.sure)
        };
        let is_one_command = self.commands().count() == 1;
        let asks_for_file = is_one_command && files.iter().any(|it| it.basis == Basis::AskRule);
        let leaves = |command| {
            asks_for(Act::Command(command))
                || self.policy.rule_for(UNCONFINED, Act::Command(command))
                || self.needs_host(command)
        };
        // Staging is part of a commit that needs the host.
        let is_local_git = |command| Git::of(command).is_some_and(|git| git.runs_only_git());
        let all_leave = line.doubt.is_none()
            && self.commands().any(leaves)
            && (self.commands().all(leaves)
                || self.commands().any(|it| self.needs_host(it))
                    && self.commands().all(is_local_git));
        let is_wanted = self.call.wants_no_sandbox || self.commands().any(|it| self.needs_host(it));
        let is_whole = asks_for(Act::Line(&self.call.line)) || asks_for_file;
        if !self.call.wants_no_sandbox && !all_leave && !is_whole {
            return None;
        }
        let asked = self.questions(Basis::AskRule).reduce(Verdict::and);
        let mut verdict = match asked {
            Some(asked) if !is_wanted => asked,
            _ => {
                let reason = if self.call.wants_no_sandbox {
                    "The model asks for that. The command can do whatever you can.".into()
                } else if let Some(file) = &self.call.git_obstacle {
                    format!("Git has to handle {file}, which the sandbox hides or protects.")
                } else {
                    let needy = self.commands().filter(|it| self.needs_host(it));
                    let git = needy.filter_map(Git::of).next();
                    git.map(|it| format!("`git {}` {}.", it.subcommand, it.need()))
                        .unwrap_or_default()
                };
                let mut widened = self.widening(UNCONFINED, "Unconfined", reason);
                if !self.call.wants_no_sandbox
                    && (self.call.git_obstacle.is_some() || !self.commands().all(leaves))
                {
                    // These commands do not always need to leave, so they get no grant for it.
                    widened.grants.clear();
                }
                asked.into_iter().fold(widened, |widened, asked| Verdict {
                    // Only an exact grant answers an ask rule.
                    grants: self.grants("Unconfined", true),
                    ..widened.and(asked)
                })
            }
        };
        let named = files.iter().filter(|it| it.basis == Basis::NothingAllows);
        verdict = named.cloned().fold(verdict, Verdict::and);
        if verdict.action == Action::Ask {
            verdict.reason += &self.hooks();
        }
        Some(verdict)
    }

    /// A rule with a pattern keeps such a command in the sandbox all the same.
    fn needs_host(&self, command: &Command) -> bool {
        let signs = || {
            self.policy
                .site
                .sandbox
                .as_ref()
                .is_some_and(|it| it.signs_commits())
        };
        let needs = |git: Git| git.effect() == GitEffect::NeedsHost || git.may_sign() && signs();
        // In the sandbox, git would stop halfway.
        let is_blocked =
            |git: Git| self.call.git_obstacle.is_some() && git.effect() != GitEffect::Reads;
        Git::of(command).is_some_and(needs) && !self.is_allowed_by_pattern()
            || Git::of(command).is_some_and(is_blocked)
    }

    /// Whether rules or grants allow all the commands of the line.
    pub fn is_allowed_by_pattern(&self) -> bool {
        let Judged { line, commands, .. } = &self.judged;
        let mut verdicts = line
            .commands
            .iter()
            .zip(commands)
            .filter(|it| self.counts(it.0));
        line.doubt.is_none()
            && verdicts.all(|(_, it)| it.as_ref().is_some_and(|it| it.action == Action::Allow))
    }

    /// Asks for `reason`, unless rules for `key` cover the line. A grant is written with `name`.
    pub fn widening(&self, key: &str, name: &str, reason: String) -> Verdict {
        let is_covered = self.policy.rule_for(key, Act::Line(&self.call.line))
            || self.judged.line.doubt.is_none()
                && self.commands().next().is_some()
                && self
                    .commands()
                    .all(|it| self.policy.rule_for(key, Act::Command(it)));
        let is_asked = self.hit_in(&self.policy.ask, key).is_some();
        if is_covered && !is_asked {
            return Verdict::new(Action::Allow, format!("A rule for {name} allows it."));
        }
        Verdict {
            grants: if is_asked {
                Vec::new()
            } else {
                self.grants(name, false)
            },
            ..Verdict::ask(reason, None)
        }
    }

    /// The grants under `name` that would cover the line. There are none unless all of it can be.
    pub fn grants(&self, name: &str, exact: bool) -> Vec<String> {
        let grants = self.commands().map(|it| suggest::command(name, it, exact));
        let grants: Option<Vec<_>> = grants.collect();
        let mut grants = grants
            .filter(|_| self.judged.line.doubt.is_none())
            .unwrap_or_default();
        grants.dedup();
        grants
    }

    /// The refusal, if a deny rule for `key` matches the line.
    pub fn denial(&self, key: &str, what: &str) -> Option<Verdict> {
        let rule = self.hit_in(&self.policy.deny, key)?;
        let line = brief(&self.call.line);
        Some(Verdict::new(
            Action::Deny,
            format!("{what} is denied for `{line}` by {rule}"),
        ))
    }

    /// The first rule for `key` itself that matches the line or one of its commands.
    fn hit_in(&self, rules: &super::RuleSet, key: &str) -> Option<String> {
        let commands = self.judged.line.commands.iter().map(Act::Command);
        let acts = commands.chain([Act::Line(&self.call.line)]);
        let mut hits =
            acts.flat_map(|act| rules.hits(Subject { tool: key, act }, &self.policy.site));
        hits.find(|hit| hit.rule.spells_out(key)).map(cite)
    }

    /// The hooks that the line's git commands will run.
    pub fn hook_names(&self) -> Vec<String> {
        let mut hooks = self
            .policy
            .site
            .sandbox
            .as_ref()
            .map(|it| it.git_hooks())
            .unwrap_or_default();
        hooks.retain(|hook| {
            self.commands()
                .filter_map(Git::of)
                .any(|git| git.may_run_hook(hook))
        });
        hooks
    }

    /// A sentence about those, after a space, if git writes anything.
    pub fn hooks(&self) -> String {
        if self
            .commands()
            .filter_map(Git::of)
            .all(|it| it.effect() == GitEffect::Reads)
        {
            return String::new();
        }
        match self.hook_names().join(", ") {
            names if names.is_empty() => " No git hook will run.".into(),
            names => format!(" These git hooks will run: {names}."),
        }
    }
}
