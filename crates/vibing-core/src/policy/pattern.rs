//! The syntax of one entry of a list: `Tool`, `prefix*` or `Tool(argument)`.

use url::{Host, Url};

use super::command::CommandPattern;
use super::paths::PathPattern;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid permission rule `{rule}`: {problem}")]
pub struct RuleError {
    pub rule: String,
    pub problem: String,
}

/// Rules name these as they name tools. They are the ways in which a command can get more than the
/// sandbox gives.
pub(super) const UNCONFINED: &str = "unconfined";
pub(super) const NETWORK: &str = "network";
pub(super) const WRITABLE: &str = "writable";

/// The tool and the argument of `Tool(argument)`.
pub fn split_rule(rule: &str) -> Option<(&str, &str)> {
    let (tool, rest) = rule.trim().split_once('(')?;
    Some((tool.trim_end(), rest.strip_suffix(')')?.trim()))
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pattern {
    pub tool: ToolPattern,
    /// `None` covers every use of the tool.
    pub scope: Option<Scope>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scope {
    Path(PathPattern),
    Command(CommandPattern),
    Domain(DomainPattern),
    /// Text with `*` wildcards.
    Argument(String),
}

impl Pattern {
    pub fn parse(rule: &str) -> Result<Self, RuleError> {
        Self::read(rule).map_err(|problem| RuleError {
            rule: rule.to_owned(),
            problem,
        })
    }

    fn read(rule: &str) -> Result<Self, String> {
        let Some((tool, argument)) = split_rule(rule) else {
            if rule.contains('(') {
                return Err("it must end with `)`".into());
            }
            let tool = ToolPattern::parse(rule)?;
            return Ok(Self { tool, scope: None });
        };
        let tool = ToolPattern::parse(tool)?;
        let scope = match tool.0.as_str() {
            _ if argument.is_empty() => return Err("the brackets are empty".into()),
            _ if argument == "*" => None,
            "bash" | UNCONFINED | NETWORK => Some(Scope::Command(CommandPattern::parse(argument)?)),
            "webfetch" => Some(Scope::Domain(DomainPattern::parse(argument)?)),
            _ if argument.starts_with('!') && tool.takes_paths() => {
                return Err("`!` works only in the `paths` of `permissions.rules`".into());
            }
            _ if tool.takes_paths() => Some(Scope::Path(PathPattern::parse(argument)?)),
            name if name.ends_with('*') => {
                return Err("a rule with brackets must name one tool".into());
            }
            _ => Some(Scope::Argument(argument.to_owned())),
        };
        Ok(Self { tool, scope })
    }

    /// Whether this matches every call that `other` does, as far as their text shows.
    pub fn covers(&self, other: &Self) -> bool {
        self.tool.matches(&other.tool.0)
            && match (&self.scope, &other.scope) {
                (None, _) => true,
                (Some(Scope::Command(wide)), Some(Scope::Command(narrow))) => wide.covers(narrow),
                (ours, theirs) => ours == theirs,
            }
    }
}

/// The name under which rules know a tool.
pub(super) fn tool_key(name: &str) -> String {
    match name.to_ascii_lowercase() {
        name if name == "task" => "agent".into(),
        name => name,
    }
}

/// A [`tool_key`], which may end in `*`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ToolPattern(String);

impl ToolPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let legal = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if text.is_empty() || !text.strip_suffix('*').unwrap_or(text).chars().all(legal) {
            return Err("write `Tool`, `prefix*` or `Tool(pattern)`, as in `Bash(git:*)`".into());
        }
        Ok(Self(tool_key(text)))
    }

    pub fn matches(&self, key: &str) -> bool {
        match self.0.strip_suffix('*') {
            Some(prefix) => key.starts_with(prefix),
            None => key.strip_prefix(&self.0).is_some_and(|rest| {
                let server = self.0.strip_prefix("mcp__");
                rest.is_empty()
                    || rest.starts_with("__") && server.is_some_and(|name| !name.contains("__"))
            }),
        }
    }

    /// Whether it is `key` itself, and not a wildcard that matches it.
    pub fn is(&self, key: &str) -> bool {
        self.0 == key
    }

    /// Whether allowing it lets a command or a script do more than the sandbox does.
    pub fn widens_sandbox(&self) -> bool {
        self.is_shell() || [UNCONFINED, NETWORK, WRITABLE].contains(&self.0.as_str())
    }

    pub fn is_wild(&self) -> bool {
        self.0.ends_with('*')
    }

    pub fn is_shell(&self) -> bool {
        matches!(self.0.as_str(), "bash" | "ex" | "lua")
    }

    pub fn edits(&self) -> bool {
        matches!(self.0.as_str(), "edit" | "write")
    }

    pub fn needs_nothing(&self) -> bool {
        needs_nothing(&self.0)
    }

    pub fn takes_paths(&self) -> bool {
        let looks = ["read", "glob", "grep", "lsp", "diagnostics", "editor"];
        self.edits() || self.is(WRITABLE) || looks.contains(&self.0.as_str())
    }
}

/// Whether a tool runs with no rule that allows it. `StructuredOutput` is not ours, but older chats
/// allow it.
pub(super) fn needs_nothing(key: &str) -> bool {
    matches!(
        key,
        "agent" | "todowrite" | "askuserquestion" | "exitplanmode" | "structuredoutput"
    )
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct DomainPattern {
    /// Empty for every host.
    host: String,
    port: Option<u16>,
    subdomains: bool,
    /// Whether the rule knows that the host is on a private network.
    pub private: bool,
}

impl DomainPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let marked = text.strip_prefix("private:");
        let name = marked.or(text.strip_prefix("domain:")).unwrap_or(text);
        let mut pattern = Self {
            host: String::new(),
            port: None,
            subdomains: name.starts_with('*'),
            private: marked.is_some(),
        };
        if name == "*" {
            return Ok(pattern);
        }
        let name = name.strip_prefix("*.").unwrap_or(name);
        let (name, port) = match name.rsplit_once(':').map(|(h, port)| (h, port.parse())) {
            Some((host, Ok(port))) => (host, Some(port)),
            _ => (name, None),
        };
        let host = Host::parse(name.trim_end_matches('.')).ok();
        let host = host.filter(|_| !name.contains('*'));
        let host = host.ok_or("give a host alone, such as `example.com` or `*.example.com`")?;
        pattern.private |= !matches!(&host, Host::Domain(name) if name != "localhost");
        pattern.host = host.to_string();
        pattern.port = port;
        Ok(pattern)
    }

    pub fn is_exact(&self) -> bool {
        !self.subdomains
    }

    pub fn matches(&self, url: &Url, loosely: bool) -> bool {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let named = host.strip_suffix(&self.host).is_some_and(|before| {
            matches!(before, "" | "www.") || (loosely || self.subdomains) && before.ends_with('.')
        });
        (named || self.host.is_empty())
            && (self.port.is_none() || self.port == url.port_or_known_default())
    }
}

/// Whether `text` is `pattern`, in which `*` stands for any text.
pub(super) fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|t| t.strip_suffix(last));
    inner.is_some_and(|inner| {
        let mut pieces = middle.split('*');
        let rest = pieces.try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1));
        rest.is_some()
    })
}
