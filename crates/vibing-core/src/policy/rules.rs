//! The rules of one action, compiled from a list and from `permissions.rules`.

use std::collections::HashMap;
use std::path::PathBuf;

use regress::Regex;
use url::Url;

use super::access::{Place, Resolver};
use super::command::{CommandPattern, Likeness};
use super::paths::{PathPattern, PathSet};
use super::pattern::{DomainPattern, Pattern, RuleError, Scope, ToolPattern, UNCONFINED, wildcard};
use super::shell::{Command, Scraps, Word, program_name};
use super::site::Site;
use crate::options::{self, Action};
use crate::secrets::is_secret_path;

/// One thing to be judged, and the tool that does it.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// A `tool_key`.
    pub tool: &'a str,
    pub act: Act<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Act<'a> {
    /// The call itself, whatever it does.
    Call,
    Read(&'a Place),
    Write(&'a Place),
    /// A whole shell line or script.
    Line(&'a str),
    Command(&'a Command),
    Fetch(&'a Url),
    Use(&'a str),
}

#[derive(Debug, Default)]
pub(super) struct Rule {
    tools: Vec<ToolPattern>,
    scopes: Vec<Scope>,
    regexes: Vec<Regex>,
    /// How a verdict names it.
    pub name: String,
    pub message: Option<String>,
}

/// A rule that matches, and what it says about the thing that it matched.
#[derive(Clone, Copy)]
pub(super) struct Hit<'a> {
    pub rule: &'a Rule,
    scope: Option<&'a Scope>,
    pub sure: bool,
}

impl Hit<'_> {
    pub fn is_bare(&self) -> bool {
        self.rule.is_bare()
    }

    /// Whether the rule names this one thing, with no wildcard.
    pub fn is_exact(&self) -> bool {
        match self.scope {
            Some(Scope::Path(path)) => path.exact,
            Some(Scope::Command(command)) => command.is_exact(),
            Some(Scope::Domain(domain)) => domain.is_exact(),
            Some(Scope::Argument(text)) => !text.contains('*'),
            None => false,
        }
    }

    /// Whether the rule is plainly meant for a secret file or a private host, as `Read(.env*)` is
    /// and `Read(src/**)` is not.
    pub fn is_knowing(&self, act: Act) -> bool {
        match self.scope {
            Some(Scope::Path(path)) => {
                let example = path.example();
                matches!(act, Act::Read(place) if path.names_file(place))
                    || is_secret_path(&example)
                    || is_secret_path(&format!("{example}/file"))
            }
            Some(Scope::Domain(domain)) => domain.private,
            _ => false,
        }
    }
}

impl Rule {
    pub fn listed(text: &str, list: &str) -> Result<Self, RuleError> {
        let Pattern { tool, scope } = Pattern::parse(text)?;
        Ok(Self {
            tools: vec![tool],
            scopes: Vec::from_iter(scope),
            name: format!("`{}` in {list}", text.trim()),
            ..Self::default()
        })
    }

    pub fn configured(rule: &options::Rule, index: usize) -> Result<Self, RuleError> {
        let name = format!("permissions.rules[{}]", index + 1);
        let fields = [&rule.paths, &rule.commands, &rule.patterns, &rule.domains];
        let named: Vec<&str> = fields.into_iter().flatten().map(String::as_str).collect();
        let shown = if named.is_empty() {
            rule.tools.join(", ")
        } else {
            named.join(", ")
        };
        let mut compiled = Self {
            name: format!("{name} (`{shown}`)"),
            message: rule.message.clone(),
            ..Self::default()
        };
        match compiled.fill(rule) {
            Ok(()) => Ok(compiled),
            Err(problem) => Err(RuleError {
                rule: name,
                problem,
            }),
        }
    }

    fn fill(&mut self, rule: &options::Rule) -> Result<(), String> {
        fn each<T>(
            texts: &[String],
            parse: impl Fn(&str) -> Result<T, String>,
        ) -> Result<Vec<T>, String> {
            let parse =
                |text: &String| parse(text).map_err(|problem| format!("`{text}`: {problem}"));
            texts.iter().map(parse).collect()
        }
        let program = |name: &str| CommandPattern::parse(&format!("{name}:*")).map(Scope::Command);
        self.tools = each(&rule.tools, ToolPattern::parse)?;
        self.regexes = each(&rule.patterns, |text| {
            match lua_escape(text).filter(|_| rule.action != Action::Allow) {
                // It would be a valid regular expression that never matches.
                Some(escape) => Err(format!(
                    "`{escape}` is Lua pattern syntax, and patterns are JavaScript regular \
                     expressions. Use a backslash in place of `%`, or `[%]` for a percent sign"
                )),
                None => Regex::new(text).map_err(|e| e.to_string()),
            }
        })?;
        self.scopes = [
            each(&rule.paths, |text| {
                PathPattern::parse(text).map(Scope::Path)
            })?,
            each(&rule.commands, program)?,
            each(&rule.domains, |text| {
                DomainPattern::parse(text).map(Scope::Domain)
            })?,
        ]
        .concat();
        let names = |key| self.tools.iter().any(|tool| tool.matches(key));
        if self.tools.is_empty() {
            Err("`tools` is empty".into())
        } else if !rule.commands.is_empty() && !names("bash") {
            Err("`commands` needs Bash among the `tools`".into())
        } else if !rule.domains.is_empty() && !names("webfetch") {
            Err("`domains` needs WebFetch among the `tools`".into())
        } else {
            Ok(())
        }
    }

    pub fn is_bare(&self) -> bool {
        self.scopes.is_empty() && self.regexes.is_empty()
    }

    pub fn names(&self, key: &str) -> bool {
        self.tools.iter().any(|tool| tool.matches(key))
    }

    /// As [`Self::names`], but a wildcard does not count.
    pub fn spells_out(&self, key: &str) -> bool {
        self.tools.iter().any(|tool| tool.is(key))
    }

    pub fn is_wild(&self) -> bool {
        self.tools.iter().all(ToolPattern::is_wild)
    }

    /// A tool is judged by what it does, so a rule for `Read` is one for Grep too.
    fn applies(&self, Subject { tool, act }: Subject, restricts: bool) -> bool {
        self.names(tool)
            || match act {
                Act::Read(_) => self.names("read"),
                // Bare `Write` leaves Edit alone, but with a path either means "change that".
                Act::Write(_) => {
                    self.names("edit") || self.names("write") && (tool == "bash" || !self.is_bare())
                }
                Act::Line(_) | Act::Command(_) => {
                    self.names("bash")
                        || !restricts && tool == "bash" && self.spells_out(UNCONFINED)
                }
                Act::Fetch(_) => self.names("webfetch"),
                Act::Call | Act::Use(_) => false,
            }
    }
}

/// The first Lua class or escape in a pattern, such as `%s` or `%-`. A URL's `%2F` is neither.
fn lua_escape(pattern: &str) -> Option<&str> {
    pattern.match_indices('%').find_map(|(at, _)| {
        let after = &pattern.as_bytes()[at + 1..];
        let is_lua = b"abcdfglpsuwxACDGLPSUWX-.()[+*?^$".contains(after.first()?);
        let is_encoded = after
            .get(..2)
            .is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
        (is_lua && !is_encoded && !pattern[..at].ends_with('\\')).then(|| &pattern[at..at + 2])
    })
}

#[derive(Debug, Default)]
pub(super) struct RuleSet {
    rules: Vec<Rule>,
    /// Restricting rules match loosely.
    loose: bool,
    paths: PathSet,
    /// The rule and the scope of each pattern in `paths`.
    path_owners: Vec<(usize, usize)>,
    /// The rules that can match anything: bare ones, and regular expressions.
    general: Vec<usize>,
    /// The rules for commands, by program in lower case.
    by_program: HashMap<String, Vec<usize>>,
    /// The rules for domains and arguments, and for commands with a wildcard or with no `:*`.
    others: Vec<usize>,
}

impl RuleSet {
    pub fn new(
        rules: Vec<Rule>,
        action: Action,
        site: &Site,
        resolve: Resolver,
    ) -> Result<Self, RuleError> {
        let loose = action != Action::Allow;
        let mut set = Self {
            loose,
            ..Self::default()
        };
        let mut patterns = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            if rule.is_bare() || !rule.regexes.is_empty() {
                set.general.push(index);
            }
            for (at, scope) in rule.scopes.iter().enumerate() {
                match scope {
                    Scope::Path(pattern) => {
                        patterns.push(pattern);
                        set.path_owners.push((index, at));
                    }
                    Scope::Command(pattern) if let Some(program) = pattern.program() => {
                        set.by_program.entry(program).or_default().push(index);
                    }
                    _ => set.others.push(index),
                }
            }
        }
        let paths = PathSet::new(patterns.into_iter(), loose, site, resolve);
        set.paths = paths.map_err(|error| RuleError {
            rule: error.glob().unwrap_or("a path").to_owned(),
            problem: error.kind().to_string(),
        })?;
        Ok(Self { rules, ..set })
    }

    /// The rules that are worth trying, beside those that `paths` finds.
    fn candidates(&self, act: Act) -> impl Iterator<Item = &Rule> {
        let for_program = |word: &Word| {
            self.by_program
                .get(&program_name(&word.text).to_ascii_lowercase())
        };
        let (own, wrapper) = match act {
            Act::Command(command) if command.start == 0 => (for_program(&command.written[0]), None),
            Act::Command(command) => (
                for_program(&command.words()[0]),
                for_program(&command.written[0]),
            ),
            _ => (None, None),
        };
        let others = (!matches!(act, Act::Read(_) | Act::Write(_))).then_some(&self.others);
        let indices = [Some(&self.general), own, wrapper, others]
            .into_iter()
            .flatten()
            .flatten();
        indices.map(|index| &self.rules[*index])
    }

    /// Whether any rule singles out some commands or files.
    pub fn has_scopes(&self) -> bool {
        self.rules.iter().any(|rule| !rule.is_bare())
    }

    /// Whether a rule singles out some uses of the tool `key`.
    pub fn singles_out(&self, key: &str) -> bool {
        (self.rules.iter()).any(|rule| !rule.is_bare() && rule.names(key))
    }

    /// For each path in the rules for the tool `key`, the part before its first wildcard.
    pub fn fixed_paths(&self, key: &str, site: &Site) -> Vec<PathBuf> {
        let rules = self.rules.iter().filter(|rule| rule.spells_out(key));
        let paths = rules
            .flat_map(|rule| &rule.scopes)
            .filter_map(|scope| match scope {
                Scope::Path(path) if !path.negated => Some(path.fixed_parts(site)),
                _ => None,
            });
        paths.flatten().collect()
    }

    /// The names of the rules that single out files. They change when such a rule does.
    pub fn file_rules(&self) -> impl Iterator<Item = &str> {
        let is_for_files =
            |rule: &&Rule| rule.tools.iter().any(|it| it.takes_paths() || it.is_wild());
        let rules = self.rules.iter().filter(|rule| !rule.is_bare());
        rules.filter(is_for_files).map(|rule| rule.name.as_str())
    }

    /// The first rule for a command whose words are all among `scraps`.
    pub fn spelled_by(&self, scraps: &Scraps) -> Option<Hit<'_>> {
        let mut rules = self.rules.iter().filter(|rule| rule.names("bash"));
        rules.find_map(|rule| {
            let spelled =
                |scope: &&Scope| matches!(scope, Scope::Command(it) if it.is_among(scraps));
            Some(Hit {
                rule,
                scope: Some(rule.scopes.iter().find(spelled)?),
                sure: false,
            })
        })
    }

    /// Every rule that matches, those with a scope first.
    pub fn hits(&self, subject: Subject, site: &Site) -> Vec<Hit<'_>> {
        let mut hits = match subject.act {
            Act::Read(place) | Act::Write(place) => self.path_hits(place, site),
            _ => Vec::new(),
        };
        hits.retain(|hit| hit.rule.applies(subject, self.loose));
        let others = self
            .candidates(subject.act)
            .filter(|rule| rule.applies(subject, self.loose));
        hits.extend(others.filter_map(|rule| self.hit(rule, subject, site)));
        hits.sort_by_key(|hit| (!hit.sure, hit.is_bare()));
        hits
    }

    fn path_hits(&self, place: &Place, site: &Site) -> Vec<Hit<'_>> {
        let mut hits: Vec<Hit> = Vec::new();
        for number in self.paths.matches(place, &site.root) {
            let (index, at) = self.path_owners[number];
            let rule = &self.rules[index];
            let scope = &rule.scopes[at];
            // As in a gitignore file, the last pattern that matches decides.
            hits.pop_if(|last| std::ptr::eq(last.rule, rule));
            let excepted = matches!(scope, Scope::Path(path) if path.negated);
            // An exception must not open a link to a file that the rule does cover.
            if !excepted || self.loose && place.spelled != place.resolved {
                hits.push(Hit {
                    rule,
                    scope: Some(scope),
                    sure: true,
                });
            }
        }
        hits
    }

    fn hit<'a>(
        &self,
        rule: &'a Rule,
        Subject { tool, act }: Subject,
        site: &Site,
    ) -> Option<Hit<'a>> {
        let found = |text: &str| rule.regexes.iter().any(|regex| regex.find(text).is_some());
        let whole = rule.is_bare()
            || !rule.regexes.is_empty()
                && match act {
                    Act::Call => false,
                    // The regular expressions of a Bash rule are for commands.
                    Act::Read(_) | Act::Write(_) if tool == "bash" && rule.names(tool) => false,
                    Act::Read(place) | Act::Write(place) => {
                        found(&site.show(&place.resolved))
                            || self.loose && found(&site.show(&place.spelled))
                    }
                    Act::Line(line) => self.loose && found(line),
                    Act::Command(command) => {
                        found(&command.text) || self.loose && found(&command.plain)
                    }
                    Act::Fetch(url) => found(url.as_str()),
                    Act::Use(argument) => found(argument),
                };
        if whole {
            return Some(Hit {
                rule,
                scope: None,
                sure: true,
            });
        }
        let judged = rule
            .scopes
            .iter()
            .map(|scope| (self.likeness(scope, act), scope));
        let (likeness, scope) = judged.max_by_key(|(likeness, _)| *likeness)?;
        (likeness != Likeness::No).then_some(Hit {
            rule,
            scope: Some(scope),
            sure: likeness == Likeness::Yes,
        })
    }

    fn likeness(&self, scope: &Scope, act: Act) -> Likeness {
        let matches = match (scope, act) {
            (Scope::Command(pattern), Act::Command(command)) if self.loose => {
                return pattern.resembles(command);
            }
            (Scope::Command(pattern), Act::Command(command)) => pattern.allows(command),
            (Scope::Command(pattern), Act::Line(line)) if self.loose => {
                pattern.resembles_line(line)
            }
            (Scope::Command(pattern), Act::Line(line)) => pattern.is_line(line),
            (Scope::Domain(pattern), Act::Fetch(url)) => pattern.matches(url, self.loose),
            (Scope::Argument(pattern), Act::Use(text) | Act::Line(text)) => {
                let name = pattern.strip_suffix(" *").or(pattern.strip_suffix(":*"));
                wildcard(pattern, text)
                    || self.loose && pattern.eq_ignore_ascii_case(text)
                    || name.is_some_and(|name| text.split(' ').next() == Some(name))
            }
            _ => false,
        };
        if matches { Likeness::Yes } else { Likeness::No }
    }
}
