//! What a command can do inside the sandbox, and what it has to ask for first.

use std::path::{Path, PathBuf};

use super::placement::Placement;
use super::{Act, Basis, Need, Subject, Verdict};
use crate::options::Action;
use crate::policy::pattern::{NETWORK, WRITABLE};
use crate::policy::shell::{Git, GitEffect, Word};
use crate::policy::{Place, suggest};

const HISTORY: &str = "git's history holds files that commands may not read";

/// How one command differs from the usual sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confinement {
    /// Why the command can only read, if so.
    pub read_only: Option<String>,
    pub has_network: bool,
    pub git: GitAccess,
    /// Further canonical paths that it can read.
    pub reads: Vec<PathBuf>,
    /// Further canonical paths that it can change.
    pub writes: Vec<PathBuf>,
    /// The rules that any yes grants for the project.
    pub project_grants: Vec<String>,
}

/// From the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum GitAccess {
    /// All of the history, except for the files that commands may not read.
    #[default]
    Read,
    ReadAll,
    /// `.git` can be changed, except for its hooks and configuration.
    Write,
    /// The same, for a line that runs nothing but git. It can change the work tree though edits ask.
    OnlyGit,
    /// The same, for a line that only stages files. Its approval also covers the next commit.
    Stage,
    /// The same, for a line that does more than stage and commit, and so may check out new files.
    Checkout,
}

impl Placement<'_> {
    pub fn read_only(&self, why: &str) -> Verdict {
        let confinement = Confinement {
            read_only: Some(why.into()),
            ..Confinement::default()
        };
        let reason = format!("It runs in the sandbox, and can only read: {why}.");
        self.finish(
            confinement,
            reason,
            self.questions(Basis::Suspicion).collect(),
        )
    }

    pub fn confined(&self) -> Verdict {
        if let Some(file) = self
            .call
            .git_obstacle
            .as_ref()
            .filter(|_| !self.moves_to_scratch())
        {
            let reason = format!(
                "Nothing was run: git has to handle {file}, which the sandbox hides or protects, so it would \
                 stop halfway. Run the git commands in a call of their own, which asks to leave the sandbox."
            );
            return Verdict::new(Action::Deny, reason);
        }
        let mut confinement = Confinement::default();
        let mut parts: Vec<_> = self.questions(Basis::AskRule).collect();
        if self.call.wants_network {
            confinement.has_network = true;
            let reason = "It can use the network, and stays in the sandbox otherwise.".into();
            let denial = self.denial(NETWORK, "The network");
            parts.push(denial.unwrap_or_else(|| self.widening(NETWORK, "Network", reason)));
        }
        parts.extend(self.git_write(&mut confinement));
        for place in self.call.writes.iter().filter(|it| !self.is_git_folder(it)) {
            parts.push(self.opening(place, &mut confinement));
        }
        self.finish(confinement, "It runs in the sandbox.".into(), parts)
    }

    /// Adds what the line wants to read to `parts`, which are all that could stop it.
    fn finish(
        &self,
        mut confinement: Confinement,
        reason: String,
        mut parts: Vec<Verdict>,
    ) -> Verdict {
        parts.extend(self.history(&mut confinement));
        for place in self.call.reads.iter().filter(|it| !self.is_git_folder(it)) {
            let site = &self.policy.site;
            // In the project, only secrets are hidden. Some are known by their content.
            let secrecy = (site.holds(place) || site.is_secret(place)).then_some(super::SECRET);
            let refusal = self.too_wide(place);
            parts.push(refusal.unwrap_or_else(|| self.policy.read_with("read", place, secrecy)));
            confinement.reads.push(place.resolved.clone());
        }
        parts.retain(|it| it.action != Action::Allow);
        let verdict = parts.into_iter().reduce(Verdict::and);
        Verdict {
            confinement: Some(confinement),
            ..verdict.unwrap_or(Verdict::new(Action::Allow, reason))
        }
    }

    fn git_folder(&self) -> Place {
        Place::at(self.policy.site.root.join(".git"))
    }

    fn is_git_folder(&self, place: &Place) -> bool {
        place.resolved == self.git_folder().resolved
    }

    fn gits(&self) -> impl Iterator<Item = Git<'_>> {
        self.commands().filter_map(Git::of)
    }

    /// The question for a line that changes `.git`.
    fn git_write(&self, confinement: &mut Confinement) -> Option<Verdict> {
        let is_wanted = self.call.writes.iter().any(|it| self.is_git_folder(it));
        let effect = self.gits().map(|git| git.effect()).max();
        let effect = effect.filter(|it| *it != GitEffect::Reads && !self.moves_to_scratch());
        let effect = effect.or(is_wanted.then_some(GitEffect::Writes))?;
        let line = &self.judged.line;
        let is_only_git = line.doubt.is_none()
            && line.reads.is_empty()
            && line.writes.is_empty()
            && self.gits().next().is_some()
            && self
                .commands()
                .all(|it| Git::of(it).is_some_and(|git| git.runs_only_git()));
        let is_usual = is_only_git && effect <= GitEffect::Commits;
        confinement.git = match effect {
            GitEffect::Stages if is_usual => GitAccess::Stage,
            _ if is_usual => GitAccess::OnlyGit,
            _ if is_only_git => GitAccess::Checkout,
            _ => GitAccess::Write,
        };
        let sandbox = self.policy.site.sandbox.as_ref()?;
        // Git needs all of its objects to write, so whatever else runs can read them too.
        let runs_more = !is_only_git || !self.hook_names().is_empty();
        let shows_history = runs_more
            && sandbox.history_has_hidden_files()
            && self.whole_history().action != Action::Allow;
        let is_allowed = !is_wanted && !shows_history && self.is_allowed_by_pattern();
        if is_allowed || is_usual && sandbox.is_commit_approved() {
            return None;
        }
        let mut reason = "It changes the repository, from inside the sandbox.".to_owned();
        if confinement.git == GitAccess::Stage {
            reason += " A yes also covers the commit that follows in this turn.";
        }
        reason += &self.hooks();
        if shows_history {
            reason += " What it runs can read the secret files in git's history.";
        }
        let can_be_granted = !is_wanted && !shows_history;
        Some(Verdict {
            grants: if can_be_granted {
                self.grants("Bash", false)
            } else {
                Vec::new()
            },
            ..Verdict::ask(reason, None)
        })
    }

    /// Whether the line works in the sandbox's own `/tmp`, where a repository is nobody's.
    fn moves_to_scratch(&self) -> bool {
        let is_scratch = |word: &Word| {
            let path = Path::new(&word.text);
            path.starts_with("/tmp") && !path.starts_with(&self.policy.site.root)
        };
        self.judged.line.folders.iter().any(is_scratch)
    }

    fn whole_history(&self) -> Verdict {
        self.policy
            .read_with("read", &self.git_folder(), Some(HISTORY))
    }

    /// The question for a line that could print a hidden file from git's history.
    fn history(&self, confinement: &mut Confinement) -> Option<Verdict> {
        let policy = self.policy;
        let whole = self.whole_history();
        let hiding = policy.hiding();
        let is_hidden = |path: &str| {
            let path = Path::new(path.trim_start_matches("./"));
            let mut places = [self.folder, &policy.site.root].into_iter();
            path.is_relative() && places.any(|base| hiding(&base.join(path)).is_some())
        };
        // A search pattern such as `process.env` is not a file.
        let names_hidden = |git: &Git| {
            let mut words = git
                .arguments
                .iter()
                .skip_while(|it| git.subcommand == "grep" && it.text != "--");
            words.any(|word| word.paths().any(is_hidden))
        };
        let sees_all = confinement.git >= GitAccess::Write;
        let could_print = |git: Git| {
            git.prints_files() && (sees_all || git.prints_all_history() || names_hidden(&git))
        };
        let is_wanted = self.call.reads.iter().any(|it| self.is_git_folder(it))
            || self.gits().any(could_print)
                && policy.site.sandbox.as_ref()?.history_has_hidden_files();
        let is_granted = whole.action == Action::Allow;
        if is_wanted || is_granted {
            confinement.git = confinement.git.max(GitAccess::ReadAll);
        }
        is_wanted.then_some(whole)
    }

    /// The question for a path that the command asks to change.
    fn opening(&self, place: &Place, confinement: &mut Confinement) -> Verdict {
        let (policy, site) = (self.policy, &self.policy.site);
        confinement.writes.push(place.resolved.clone());
        let what = if place.resolved == site.root {
            "Changing the work tree".into()
        } else {
            format!("Changing {}", site.show(&place.resolved))
        };
        if let Some(refusal) = self.too_wide(place) {
            return refusal;
        } else if site.is_dependency(place) && !site.holds(place) {
            let reason =
                "programs outside the sandbox run from there. Use dangerouslyDisableSandbox";
            return Verdict::new(Action::Deny, format!("{what} is refused: {reason}."));
        }
        let subject = Subject {
            tool: WRITABLE,
            act: Act::Write(place),
        };
        let restriction = policy.restriction(subject, &what, true, &|_| None);
        let grant = suggest::path("Writable", place, site, true);
        let path = &place.resolved;
        if policy.hiding()(path).is_some() || policy.hides_folder(path) {
            // What can be changed can be read.
            let reading = policy.read_with("read", place, Some(super::SECRET));
            let changing = Verdict::ask(
                format!("{what} asks: commands cannot otherwise see it."),
                None,
            );
            restriction
                .into_iter()
                .fold(changing.and(reading), Verdict::and)
        } else if let Some(restriction) = restriction {
            restriction
        } else if let Some(Need::Answer(why)) = policy.protection(place) {
            Verdict::ask(format!("{what} always asks: {why}."), None)
        } else if policy.is_opened(&place.resolved)
            || place.resolved == site.root && policy.may_change_in(&site.root)
        {
            Verdict::new(Action::Allow, format!("{what} is allowed."))
        } else if !site.holds(place) {
            let reason =
                format!("{what} asks: it is outside the project, so a reject may not undo it.");
            Verdict::ask(reason, grant)
        } else if place.resolved != site.root && policy.may_change(&place.resolved) {
            confinement.project_grants.extend(grant);
            let why = "a reject cannot restore it. A yes opens it to all commands in this project";
            Verdict::ask(format!("{what} asks: {why}."), None)
        } else {
            let reason = format!(
                "{what} asks: you approve each edit, and this command could make any there."
            );
            Verdict::ask(reason, grant)
        }
    }

    /// The refusal of a path that would take the sandbox apart.
    fn too_wide(&self, place: &Place) -> Option<Verdict> {
        let (site, path) = (&self.policy.site, &place.resolved);
        let is_kernels = ["/dev", "/proc", "/run", "/sys"]
            .iter()
            .any(|it| path.starts_with(it));
        let is_ours = path.starts_with(&site.state) || is_kernels;
        let is_refused = site.home.starts_with(path)
            || path == Path::new("/tmp")
            || is_ours && !site.holds(place);
        is_refused.then(|| {
            let way_out = "Name a smaller folder, or use dangerouslyDisableSandbox";
            let reason = format!(
                "{} cannot be added to the sandbox. {way_out}.",
                path.display()
            );
            Verdict::new(Action::Deny, reason)
        })
    }
}
