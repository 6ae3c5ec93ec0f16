//! What a git command does, as far as its words say. This only decides whether the user is asked
//! first. A command that is taken for a read, and writes, fails in the sandbox.

use super::{Command, Word};
use crate::policy::GitWork;
use crate::policy::suggest::listed;

/// From the least to the most that a command needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::policy) enum GitEffect {
    Reads,
    /// Adds to the index.
    Stages,
    /// Makes a new commit in the usual way.
    Commits,
    /// Changes `.git` in any other way.
    Writes,
    /// Needs a remote, the user's credentials, git's configuration file or the other work trees.
    NeedsHost,
}

pub(in crate::policy) struct Git<'a> {
    pub subcommand: &'a str,
    pub arguments: &'a [Word],
    /// Whether nothing before the subcommand makes git behave in another way.
    is_plain: bool,
}

const WRITERS: &str = "am bisect checkout cherry-pick commit commit-tree init merge mv pack-refs \
    read-tree rebase repack replace reset restore revert rm switch update-index update-ref \
    write-tree";
const PRINTERS: &str = "archive blame cat-file diff diff-tree format-patch grep show whatchanged";
const SIGNERS: &str = "am cherry-pick commit merge rebase revert tag";
const LISTING: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";

const COMMIT_HOOKS: &str = "pre-commit prepare-commit-msg commit-msg post-commit post-rewrite";
const MERGE_HOOKS: &str = "pre-merge-commit prepare-commit-msg commit-msg post-merge";
const REBASE_HOOKS: &str = "pre-rebase post-checkout prepare-commit-msg post-commit post-rewrite";
const ANY_WRITE_HOOKS: &str = "reference-transaction post-index-change";

impl<'a> Git<'a> {
    pub fn of(command: &'a Command) -> Option<Self> {
        let mut rest = (command.program == "git").then(|| &command.words()[1..])?;
        let mut is_plain = !command.guarded && command.words()[0].text == "git";
        while let Some(option) = rest.first().filter(|it| it.text.starts_with('-')) {
            is_plain &= listed("--no-pager -P --no-optional-locks", &option.text);
            let has_value = listed("-C -c --git-dir --work-tree --namespace", &option.text);
            rest = rest.get(1 + usize::from(has_value)..)?;
        }
        let (subcommand, arguments) = rest.split_first()?;
        Some(Self {
            subcommand: &subcommand.text,
            arguments,
            is_plain,
        })
    }

    fn has(&self, options: &str) -> bool {
        let mut names = self
            .arguments
            .iter()
            .filter_map(|it| it.text.split('=').next());
        names.any(|name| listed(options, name))
    }

    fn operands(&self) -> impl Iterator<Item = &str> {
        let words = self.arguments.iter().map(|it| it.text.as_str());
        words.filter(|it| !it.starts_with('-'))
    }

    pub fn effect(&self) -> GitEffect {
        use GitEffect::{Commits, NeedsHost, Reads, Stages, Writes};
        let first = self.operands().next();
        let is_one_of = |actions| first.is_some_and(|it| listed(actions, it));
        match self.subcommand {
            "clone" | "fetch" | "ls-remote" | "pull" | "push" => NeedsHost,
            "gc" | "maintenance" | "prune" => NeedsHost,
            "sparse-checkout" if !is_one_of("list") => NeedsHost,
            "remote" if first.is_some() && !is_one_of("get-url") => NeedsHost,
            "submodule" if is_one_of("add deinit init sync update") => NeedsHost,
            "worktree" if first.is_some() && !is_one_of("list") => NeedsHost,
            "config" if self.has("--get --get-all --get-regexp") || is_one_of("get") => Reads,
            "config" if self.operands().count() > 1 || self.has("--unset --unset-all") => NeedsHost,
            "branch" if self.has("-m -M -u --move --set-upstream-to --unset-upstream") => NeedsHost,
            "branch" | "checkout" | "switch" if self.has("-t --track") => NeedsHost,
            "branch" | "tag" if first.is_some() && !self.has(LISTING) => Writes,
            "stash" if !is_one_of("list show") => Writes,
            "notes" if first.is_some() && !is_one_of("list show") => Writes,
            "reflog" if is_one_of("delete expire") => Writes,
            "apply" if self.has("--index --cached --3way -3") => Writes,
            "add" if self.is_plain && !self.has("-f --force") => Stages,
            "add" => Writes,
            "commit" if self.is_plain && !self.has("--amend --no-verify -n") => Commits,
            name if listed(WRITERS, name) => Writes,
            _ => Reads,
        }
    }

    pub fn add_work(&self, work: &mut GitWork) {
        let operands = || self.operands().map(String::from);
        let rewriters =
            "am bisect checkout cherry-pick merge rebase reset restore revert stash switch";
        if listed(rewriters, self.subcommand) && !self.has("--soft") {
            work.rewrites_files = true;
            work.revisions.extend(operands());
            let sources = self
                .arguments
                .iter()
                .filter_map(|it| it.text.strip_prefix("--source="));
            work.revisions.extend(sources.map(String::from));
            let implied = match self.subcommand {
                _ if self.has("--abort --continue --skip") => {
                    "ORIG_HEAD MERGE_HEAD REBASE_HEAD CHERRY_PICK_HEAD"
                }
                _ if self.has("-") => "@{-1}",
                "stash" if self.has("apply pop") => "stash",
                "merge" | "rebase" if self.operands().next().is_none() => "@{upstream}",
                _ => "",
            };
            work.revisions
                .extend(implied.split_whitespace().map(String::from));
        }
        if listed("add checkout mv restore rm", self.subcommand) {
            work.paths.extend(operands());
        }
        if listed("mv rm", self.subcommand) && !self.has("--cached") {
            work.folders.extend(operands());
        }
    }

    /// Why it cannot be confined, if so, as the end of a sentence.
    pub fn need(&self) -> &'static str {
        match self.subcommand {
            _ if self.effect() != GitEffect::NeedsHost => "needs your key to sign",
            "clone" | "fetch" | "ls-remote" | "pull" | "push" | "submodule" => {
                "needs a remote, and your credentials for it"
            }
            "gc" | "maintenance" | "prune" | "worktree" => "needs to see your other work trees",
            _ => "changes git's configuration",
        }
    }

    /// Whether it runs no program that the line itself names.
    pub fn runs_only_git(&self) -> bool {
        let executes = self.subcommand == "rebase" && self.has("-x --exec");
        let is_known = self.effect() != GitEffect::Reads || self.is_summary();
        self.is_plain && is_known && !executes && self.subcommand != "bisect"
    }

    /// Whether it only lists commits, branches or the names of files.
    pub fn is_summary(&self) -> bool {
        let is_listing = listed("branch log ls-files rev-parse status", self.subcommand);
        let is_known_option = |word: &Word| {
            let name = word.text.split('=').next().unwrap_or_default();
            let is_count = name.trim_start_matches(['-', 'n']).parse::<u32>().is_ok();
            let options = "--abbrev-ref --all --branch --decorate --graph --max-count --name-only \
                --name-status --oneline --porcelain --short --show-current --show-toplevel --stat \
                -a -b -n -s -sb";
            word.is_fixed() && (!name.starts_with('-') || is_count || listed(options, name))
        };
        self.is_plain
            && is_listing
            && self.effect() == GitEffect::Reads
            && self.arguments.iter().all(is_known_option)
    }

    /// Whether it prints what files hold in some commit.
    pub fn prints_files(&self) -> bool {
        let has_patches = self.has("-p -u --patch --full-diff -L");
        let only_names = self.has("--stat --name-only --name-status --no-patch -s");
        has_patches && listed("log reflog stash", self.subcommand)
            || listed(PRINTERS, self.subcommand) && (has_patches || !only_names)
    }

    /// Whether it prints the changes to all files, through the whole history.
    pub fn prints_all_history(&self) -> bool {
        self.subcommand == "log" && self.prints_files() && !self.has("-- -L")
    }

    pub fn may_sign(&self) -> bool {
        listed(SIGNERS, self.subcommand) && self.effect() != GitEffect::Reads
    }

    /// Staging counts as committing, since one approval covers both.
    pub fn may_run_hook(&self, hook: &str) -> bool {
        let own = match self.subcommand {
            "add" | "cherry-pick" | "commit" | "revert" => COMMIT_HOOKS,
            "merge" | "pull" => MERGE_HOOKS,
            "rebase" => REBASE_HOOKS,
            "checkout" | "clone" | "restore" | "switch" | "worktree" => "post-checkout",
            "am" => "applypatch-msg pre-applypatch post-applypatch",
            "push" => "pre-push",
            _ => "",
        };
        self.effect() != GitEffect::Reads && (listed(own, hook) || listed(ANY_WRITE_HOOKS, hook))
    }
}
