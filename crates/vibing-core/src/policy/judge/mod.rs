//! From the rules that match to a verdict: deny, ask, allow, mode.

mod confinement;
mod files;
mod line;
mod placement;
mod verdict;

use std::path::{Path, PathBuf};

use url::Url;

use super::access::{Access, Place, Resolver};
use super::imported::ImportedRules;
use super::lists::Lists;
use super::pattern::{RuleError, needs_nothing, tool_key};
use super::rules::{Act, Hit, Rule, RuleSet, Subject};
use super::site::{Autorun, Site};
use super::{builtin, suggest};
use crate::options::{self, Action, PermissionMode};

pub use confinement::{Confinement, GitAccess};
pub use files::Hiding;
use verdict::Basis;
pub use verdict::Verdict;

/// All the rules of a chat, compiled.
#[derive(Debug)]
pub struct Policy {
    mode: PermissionMode,
    site: Site,
    deny: RuleSet,
    ask: RuleSet,
    allow: RuleSet,
    grants: RuleSet,
}

/// What a subject needs, beyond that no rule denies it or asks for it.
enum Need {
    Nothing(&'static str),
    Rule,
    /// A rule with a pattern, or a grant.
    Scoped(&'static str),
    /// A rule that is plainly meant for such a thing.
    Knowing(&'static str),
    /// A yes, each time.
    Answer(&'static str),
}

const SECRET: &str = "it may hold secrets";
const FOUND_SECRET: &str = "it contains what looks like a key, a token or a password";
const PROTECTED: &str = "it belongs to git, a chat, or the editor's or agent's configuration";

impl Policy {
    pub fn new(
        lists: &Lists,
        rules: &[options::Rule],
        imported: &ImportedRules,
        grants: &[String],
        site: Site,
        resolve: Resolver,
    ) -> Result<Self, RuleError> {
        let compile = |action| {
            let name = format!("the {action} list");
            let configured = rules
                .iter()
                .enumerate()
                .filter(|(_, rule)| rule.action == action);
            let configured = configured.map(|(index, rule)| Rule::configured(rule, index));
            let listed = lists
                .list(action)
                .iter()
                .map(|rule| Rule::listed(rule, &name));
            RuleSet::new(
                (configured.chain(listed).chain(imported.compile(action)))
                    .collect::<Result<_, _>>()?,
                action,
                &site,
                resolve,
            )
        };
        let grants = grants.iter().map(|rule| Rule::listed(rule, "your grants"));
        Ok(Self {
            mode: lists.mode,
            deny: compile(Action::Deny)?,
            ask: compile(Action::Ask)?,
            allow: compile(Action::Allow)?,
            grants: RuleSet::new(
                grants.collect::<Result<_, _>>()?,
                Action::Allow,
                &site,
                resolve,
            )?,
            site,
        })
    }

    pub fn mode(&self) -> PermissionMode {
        self.mode
    }

    /// Whether a deny or ask rule singles out some files, which searches then leave out.
    pub fn hides_files(&self) -> bool {
        self.deny.singles_out("read") || self.ask.singles_out("read")
    }

    /// Judges a call. Shell lines start in `folder`. With `read_only`, which says why, nothing may
    /// change, whatever the mode, and commands can only read.
    pub fn decide(
        &self,
        tool: &str,
        accesses: &[Access],
        folder: &Path,
        read_only: Option<&str>,
        resolve: Resolver,
    ) -> Verdict {
        let plan = (self.mode == PermissionMode::Plan).then_some("the permission mode is plan");
        let key = tool_key(tool);
        let read_only = read_only.or(plan).map(|why| why.trim_end_matches('.'));
        let verdicts =
            (accesses.iter()).map(|it| self.access(tool, &key, it, folder, read_only, resolve));
        let verdict = verdicts.reduce(Verdict::and).unwrap_or_else(|| {
            if key == "bash" {
                return Verdict::new(
                    Action::Allow,
                    "It only looks after a command that was allowed.".into(),
                );
            }
            let call = Subject {
                tool: &key,
                act: Act::Call,
            };
            self.settle(call, tool, Need::Nothing("it needs no rule"), |_| {
                Some(tool.to_owned())
            })
        });
        let (action, so) = match (verdict.action, self.mode) {
            (Action::Ask, PermissionMode::DontAsk) => (Action::Deny, "refuses it"),
            (Action::Ask, PermissionMode::BypassPermissions) => (Action::Allow, "lets it go ahead"),
            _ => return verdict,
        };
        Verdict {
            action,
            reason: format!("{} The mode {} {so}.", verdict.reason, self.mode),
            grants: Vec::new(),
            ..verdict
        }
    }

    fn access(
        &self,
        tool: &str,
        key: &str,
        access: &Access,
        folder: &Path,
        read_only: Option<&str>,
        resolve: Resolver,
    ) -> Verdict {
        match access {
            Access::Shell(call) => self.place_command(call, folder, read_only, resolve),
            _ if let Some(why) = read_only.filter(|_| access.changes()) => {
                Verdict::new(Action::Deny, format!("{tool} is refused: {why}."))
            }
            Access::Read(place) => self.read(key, place),
            Access::Secret(place) => self.read_with(key, place, Some(FOUND_SECRET)),
            Access::Write(place) => self.write(key, place),
            Access::Script(code) => self.script(tool, key, code, folder, resolve),
            Access::Fetch { url, private } => self.fetch(key, url, *private),
            Access::Use { argument, .. } => {
                let subject = Subject {
                    tool: key,
                    act: Act::Use(argument),
                };
                let need = if needs_nothing(key) {
                    Need::Nothing("it needs no rule")
                } else {
                    Need::Rule
                };
                self.settle(subject, tool, need, |exact| match exact {
                    false => Some(tool.to_owned()),
                    true if argument.is_empty() || argument.contains(['*', '\n']) => None,
                    true => Some(format!("{tool}({argument})")),
                })
            }
        }
    }

    fn read(&self, tool: &str, place: &Place) -> Verdict {
        self.read_with(tool, place, self.site.is_secret(place).then_some(SECRET))
    }

    /// `secrecy` says why the file is secret, if it is.
    fn read_with(&self, tool: &str, place: &Place, secrecy: Option<&'static str>) -> Verdict {
        let secret = secrecy.is_some();
        let need = match secrecy {
            Some(why) => Need::Knowing(why),
            None if self.site.holds(place) || self.site.is_dependency(place) => Need::Rule,
            None if self.site.is_output(place) => Need::Rule,
            None => Need::Scoped(self.site.why_outside()),
        };
        let what = format!("Reading {}", self.site.show(&place.resolved));
        let is_folder = matches!(tool, "glob" | "grep");
        self.settle(
            Subject {
                tool,
                act: Act::Read(place),
            },
            &what,
            need,
            |exact| {
                if self.site.holds(place) && !exact && !secret {
                    return Some("Read".into());
                }
                suggest::path("Read", place, &self.site, exact || secret || is_folder)
            },
        )
    }

    fn write(&self, tool: &str, place: &Place) -> Verdict {
        let inside = self.site.holds(place);
        let need = self.protection(place).unwrap_or(match self.mode {
            _ if !inside => Need::Scoped(self.site.why_outside()),
            PermissionMode::Default => Need::Scoped("the mode is default"),
            PermissionMode::AcceptEdits => Need::Nothing("the mode is acceptEdits"),
            _ => Need::Rule,
        });
        let what = format!("Changing {}", self.site.show(&place.resolved));
        self.settle(
            Subject {
                tool,
                act: Act::Write(place),
            },
            &what,
            need,
            |exact| suggest::path("Edit", place, &self.site, exact || !inside),
        )
    }

    fn protection(&self, place: &Place) -> Option<Need> {
        let Site {
            root, protected, ..
        } = &self.site;
        let holds = |folder: &&PathBuf| {
            place.resolved.starts_with(folder) || place.spelled.starts_with(folder)
        };
        let mut folders = protected.iter().filter(holds).peekable();
        let within = folders.peek().is_some();
        if builtin::is_protected(place, root) || folders.any(|folder| !root.starts_with(folder)) {
            return Some(Need::Answer(PROTECTED));
        }
        let autorun = self.site.autorun.as_ref();
        Some(match autorun.and_then(|files| files.kind_of(place)) {
            Some(Autorun::GitHook) => Need::Answer("git runs it as a hook"),
            Some(Autorun::Script) => Need::Answer("a hook or an MCP server runs it"),
            Some(Autorun::StartupFile) => Need::Answer("a start-up file is a link to it"),
            Some(Autorun::BuildFile) => {
                Need::Answer("a language server that you did not allow would run it")
            }
            // Someone who works on their configuration can allow that for good.
            Some(Autorun::EditorConfig) => Need::Scoped(PROTECTED),
            None if within => Need::Scoped(PROTECTED),
            None => return None,
        })
    }

    fn fetch(&self, tool: &str, url: &str, private: bool) -> Verdict {
        let Ok(url) = Url::parse(url) else {
            return Verdict::new(Action::Deny, format!("{url} is not a web address."));
        };
        let need = if private {
            Need::Knowing("it is on this machine or a private network")
        } else {
            Need::Rule
        };
        let what = format!("Fetching from {}", url.host_str().unwrap_or_default());
        self.settle(
            Subject {
                tool,
                act: Act::Fetch(&url),
            },
            &what,
            need,
            |_| suggest::domain(&url, private),
        )
    }

    /// `grant` suggests a rule for the subject: for it alone if its argument is true.
    fn settle(
        &self,
        subject: Subject,
        what: &str,
        need: Need,
        grant: impl Fn(bool) -> Option<String>,
    ) -> Verdict {
        let restriction = self.restriction(subject, what, true, &grant);
        if let Need::Answer(why) = need {
            let always = Verdict::ask(format!("{what} always asks: {why}."), None);
            return restriction.into_iter().fold(always, Verdict::and);
        }
        restriction.unwrap_or_else(|| self.permission(subject, what, &need, &grant))
    }

    /// What the deny and ask rules say, if anything. `bare` counts those that name only a tool.
    fn restriction(
        &self,
        subject: Subject,
        what: &str,
        bare: bool,
        grant: &dyn Fn(bool) -> Option<String>,
    ) -> Option<Verdict> {
        let first = |rules| {
            RuleSet::hits(rules, subject, &self.site)
                .into_iter()
                .find(|hit| bare || !hit.is_bare())
        };
        let denial = first(&self.deny);
        if let Some(hit) = denial.filter(|hit| hit.sure) {
            let hint = if hit.is_bare()
                && hit
                    .rule
                    .name
                    .eq_ignore_ascii_case("`Bash` in the deny list")
            {
                " `/deny -Bash` in the chat turns the shell on."
            } else {
                ""
            };
            let reason = format!("{what} is denied by {}{hint}", cite(hit));
            return Some(Verdict::new(Action::Deny, reason));
        }
        let asks = self.ask.hits(subject, &self.site);
        let pointed = asks.iter().find(|hit| !hit.is_bare());
        let hit = *denial
            .as_ref()
            .or(pointed)
            .or(asks.first().filter(|_| bare))?;
        if !hit.sure {
            let reason = format!(
                "{what} has a part that is known only when it runs, and may match {}",
                cite(hit)
            );
            return Some(Verdict::ask(reason, None).on(Basis::Suspicion));
        }
        // A grant is the user's answer to this question. It takes an exact one to answer a pattern.
        let grants = self.grants.hits(subject, &self.site);
        let answered = grants.iter().any(|grant| hit.is_bare() || grant.is_exact());
        (!answered).then(|| {
            let reason = format!("{what} asks because of {}", cite(hit));
            Verdict::ask(reason, grant(!hit.is_bare())).on(Basis::AskRule)
        })
    }

    fn permission(
        &self,
        subject: Subject,
        what: &str,
        need: &Need,
        grant: &dyn Fn(bool) -> Option<String>,
    ) -> Verdict {
        let suffices = |hit: &Hit| match need {
            // `*` does not let anything run outside the sandbox.
            _ if matches!(subject.act, Act::Command(_) | Act::Line(_)) && hit.rule.is_wild() => {
                false
            }
            Need::Nothing(_) | Need::Rule => true,
            Need::Scoped(_) => !hit.is_bare(),
            Need::Knowing(_) => hit.is_knowing(subject.act),
            Need::Answer(_) => false,
        };
        let hit = [&self.grants, &self.allow]
            .into_iter()
            .find_map(|rules| rules.hits(subject, &self.site).into_iter().find(suffices));
        match (need, hit) {
            (Need::Nothing(why), _) => {
                Verdict::new(Action::Allow, format!("{what} goes ahead: {why}."))
            }
            (_, Some(hit)) => Verdict::new(
                Action::Allow,
                format!("{what} is allowed by {}.", hit.rule.name),
            ),
            (Need::Rule, None) => {
                Verdict::ask(format!("{what} asks: no rule allows it."), grant(false))
            }
            (Need::Scoped(why) | Need::Knowing(why) | Need::Answer(why), None) => {
                Verdict::ask(format!("{what} asks: {why}."), grant(false))
            }
        }
    }
}

/// The rule's name and message, ending a sentence.
fn cite(hit: Hit) -> String {
    match &hit.rule.message {
        Some(message) => format!("{}: {}.", hit.rule.name, message.trim_end_matches('.')),
        None => format!("{}.", hit.rule.name),
    }
}
