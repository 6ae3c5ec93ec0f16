//! Judging a shell line: each command, each redirection, and the files that its words name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Basis, Need, Policy, SECRET, Verdict, cite};
use crate::options::{Action, PermissionMode};
use crate::policy::access::{Lookup, Place, Resolver};
use crate::policy::rules::{Act, RuleSet, Subject};
use crate::policy::shell::{Line, Role, Scraps, Word};
use crate::policy::{paths, suggest};

/// How many folders a line may be in before we stop following its `cd`s.
const MOST_FOLDERS: usize = 32;

/// A line, and every folder in which a part of it might run.
struct Walk<'a> {
    policy: &'a Policy,
    tool: &'a str,
    folders: Vec<PathBuf>,
    resolve: Resolver<'a>,
}

/// A line, and what each part of it would get outside the sandbox.
pub(super) struct Judged {
    pub line: Line,
    /// One for each of the line's commands. A wrapper needs none.
    pub commands: Vec<Option<Verdict>>,
    /// About the line as a whole.
    pub whole: Vec<Verdict>,
    /// About the files that it names.
    pub files: Vec<Verdict>,
    /// Whether each `cd` stays in the project.
    pub stays_inside: bool,
}

impl Judged {
    pub fn parts(&self) -> impl Iterator<Item = &Verdict> {
        let commands = self.commands.iter().flatten();
        commands.chain(&self.whole).chain(&self.files)
    }

    pub fn verdict(&self) -> Verdict {
        let verdict = self.parts().cloned().reduce(Verdict::and);
        verdict.unwrap_or_else(|| Verdict::ask("The command is empty.".into(), None))
    }
}

impl Policy {
    pub(super) fn shell(&self, text: &str, folder: &Path, resolve: Resolver) -> Judged {
        let tool = "bash";
        let whole = Subject {
            tool,
            act: Act::Line(text),
        };
        let exact = |_| None;
        let restricted = self.restriction(whole, "The command", false, &exact);
        let mut line = Line::parse(text, &self.site.home.to_string_lossy());
        let walk = Walk::new(self, tool, &mut line, folder, resolve);
        let spelled_out = self
            .allow
            .hits(whole, &self.site)
            .iter()
            .any(|hit| hit.is_exact());
        let stays_inside = walk
            .folders
            .iter()
            .all(|folder| folder.starts_with(&self.site.root));

        let commands = line.commands.iter().map(|command| {
            let subject = Subject {
                tool,
                act: Act::Command(command),
            };
            let what = format!("`{}`", brief(&command.text));
            let grant = |exact| suggest::command("Bash", command, exact);
            match command.role {
                Role::Moves if stays_inside => self.restriction(subject, &what, false, &grant),
                Role::Passes => self.restriction(subject, &what, false, &grant),
                _ if spelled_out => Some(self.settle(
                    subject,
                    &what,
                    Need::Nothing("a rule names the whole line"),
                    grant,
                )),
                _ => Some(self.settle(subject, &what, Need::Rule, grant)),
            }
        });
        let commands = commands.collect();
        // With no command that needs a rule, the line still needs the shell itself.
        let needs_rule = line
            .commands
            .iter()
            .any(|c| c.role == Role::Runs || c.role == Role::Moves && !stays_inside);
        let itself = (!needs_rule).then(|| self.settle(whole, "The command", Need::Rule, exact));
        let doubt = line.doubt.filter(|_| !spelled_out);
        let is_unclear = doubt.is_some() || self.may_be_denied(tool, &line);
        let suspicion = is_unclear.then(|| self.suspicion(text, &line)).flatten();
        let doubt = doubt
            .map(|why| Verdict::ask(format!("The command cannot be judged fully: {why}."), None));
        let whole = [itself, restricted, doubt, suspicion];
        Judged {
            commands,
            whole: whole.into_iter().flatten().collect(),
            files: [walk.redirections(&line), walk.named(&line)].concat(),
            stays_inside,
            line,
        }
    }

    /// Ex commands and Lua can do whatever the shell can, and cannot be parsed.
    pub(super) fn script(
        &self,
        name: &str,
        tool: &str,
        code: &str,
        folder: &Path,
        resolve: Resolver,
    ) -> Verdict {
        let whole = Subject {
            tool,
            act: Act::Line(code),
        };
        let by_name = |rules| {
            let hits = RuleSet::hits(rules, whole, &self.site);
            hits.iter().any(|hit| hit.rule.names(tool))
        };
        let guarded = self.deny.has_scopes() || self.ask.has_scopes();
        let mut verdict = self.settle(whole, name, Need::Rule, |exact| {
            (!exact).then(|| name.to_owned())
        });
        if guarded && !by_name(&self.allow) && !by_name(&self.grants) {
            let reason =
                format!("{name} asks: your rules for commands and files cannot be applied to it.");
            verdict = verdict.and(Verdict::ask(reason, Some(name.to_owned())));
        }
        let mut line = Line::guess(code, &self.site.home.to_string_lossy());
        let walk = Walk::new(self, "bash", &mut line, folder, resolve);
        let commands = line.commands.iter().filter_map(|command| {
            let subject = Subject {
                tool,
                act: Act::Command(command),
            };
            self.restriction(
                subject,
                &format!("`{}`", brief(&command.text)),
                false,
                &|_| None,
            )
        });
        commands
            .chain(walk.named(&line))
            .chain(self.suspicion(code, &line))
            .fold(verdict, Verdict::and)
    }

    /// Whether a deny rule matches a command, or would for some value of its variables.
    fn may_be_denied(&self, tool: &str, line: &Line) -> bool {
        line.commands.iter().any(|command| {
            let act = Act::Command(command);
            !self.deny.hits(Subject { tool, act }, &self.site).is_empty()
        })
    }

    /// A line that cannot be judged, and has the words of a denied command, must not run unseen.
    fn suspicion(&self, text: &str, line: &Line) -> Option<Verdict> {
        let rule = cite(self.deny.spelled_by(&Scraps::of_line(text, line))?);
        let reason = format!("It may hide a command that is denied by {rule}");
        Some(match self.mode {
            PermissionMode::BypassPermissions => Verdict::new(
                Action::Deny,
                format!("{reason} If it does not, write it plainly, or as separate commands."),
            ),
            _ => Verdict::ask(reason, None).on(Basis::Suspicion),
        })
    }
}

impl<'a> Walk<'a> {
    /// Any `cd` may fail, be skipped or be repeated, so each is tried from every folder so far.
    fn new(
        policy: &'a Policy,
        tool: &'a str,
        line: &mut Line,
        folder: &Path,
        resolve: Resolver<'a>,
    ) -> Self {
        let mut walk = Self {
            policy,
            tool,
            folders: vec![folder.to_owned()],
            resolve,
        };
        for target in &line.folders {
            for Place { spelled, resolved } in walk.places(&target.text, target.wild) {
                // `cd link/..` goes by the spelling, unless it is given `-P`.
                let logical = resolve(Lookup::Path {
                    folder,
                    path: &spelled,
                })
                .into_iter()
                .map(|place| place.resolved);
                for folder in logical.chain([resolved]) {
                    if walk.folders.len() == MOST_FOLDERS {
                        line.doubt.get_or_insert("it changes folder too often");
                    } else if !walk.folders.contains(&folder) {
                        walk.folders.push(folder);
                    }
                }
            }
        }
        walk
    }

    fn places(&self, path: &str, wild: bool) -> Vec<Place> {
        let home = path
            .strip_prefix("~/")
            .map(|rest| self.policy.site.home.join(rest));
        let path = home.as_deref().and_then(Path::to_str).unwrap_or(path);
        let bases = if path.starts_with('/') {
            &self.folders[..1]
        } else {
            &self.folders
        };
        let mut places = Vec::new();
        for folder in bases {
            places.extend((self.resolve)(Lookup::Path {
                folder,
                path: path.as_ref(),
            }));
            if wild {
                places.extend((self.resolve)(Lookup::Matches {
                    folder,
                    pattern: path,
                }));
            }
        }
        places
    }

    fn redirections(&self, line: &Line) -> Vec<Verdict> {
        let places = |words: &[Word]| -> Vec<Place> {
            words
                .iter()
                .flat_map(|word| self.places(&word.text, word.wild))
                .collect()
        };
        let reads = places(&line.reads)
            .into_iter()
            .map(|place| self.policy.read(self.tool, &place));
        let writes = places(&line.writes)
            .into_iter()
            .map(|place| self.policy.write(self.tool, &place));
        reads.chain(writes).collect()
    }

    /// A word may or may not be a file, so only rules with a path and the built-in asks apply.
    fn named(&self, line: &Line) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        let mut seen = HashSet::new();
        let mentions = line.named.iter().map(|word| (word, false));
        for (word, changed) in mentions.chain(line.changed.iter().map(|word| (word, true))) {
            for path in word
                .paths()
                .filter(|path| seen.insert((*path, word.wild, changed)))
            {
                let places = self.places(path, word.wild).into_iter();
                verdicts.extend(places.filter_map(|place| match changed {
                    true => self.changing(&place),
                    false => self.reading(&place),
                }));
            }
        }
        verdicts
    }

    fn reading(&self, place: &Place) -> Option<Verdict> {
        let Self { policy, tool, .. } = *self;
        let subject = Subject {
            tool,
            act: Act::Read(place),
        };
        let what = format!("Reading {}", policy.site.show(&place.resolved));
        let grant = |_| suggest::path("Read", place, &policy.site, true);
        policy
            .restriction(subject, &what, false, &grant)
            .or_else(|| {
                let secret = policy.site.is_secret(place) && self.exists(&place.resolved);
                secret.then(|| policy.permission(subject, &what, &Need::Knowing(SECRET), &grant))
            })
    }

    fn changing(&self, place: &Place) -> Option<Verdict> {
        let Self { policy, tool, .. } = *self;
        let subject = Subject {
            tool,
            act: Act::Write(place),
        };
        let what = format!("Changing {}", policy.site.show(&place.resolved));
        let grant = |_| suggest::path("Edit", place, &policy.site, true);
        let protected = policy.protection(place).map(|_| policy.write(tool, place));
        policy
            .restriction(subject, &what, false, &grant)
            .into_iter()
            .chain(protected)
            .reduce(Verdict::and)
    }

    /// `process.env` in a search pattern is no secret file.
    fn exists(&self, path: &Path) -> bool {
        let pattern = paths::escape(&path.to_string_lossy());
        !(self.resolve)(Lookup::Matches {
            folder: &self.folders[0],
            pattern: &pattern,
        })
        .is_empty()
    }
}

/// The start of a command, on one line.
pub(super) fn brief(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let cut = line.floor_char_boundary(60);
    format!(
        "{}{}",
        &line[..cut],
        if cut < text.len() { "…" } else { "" }
    )
}
