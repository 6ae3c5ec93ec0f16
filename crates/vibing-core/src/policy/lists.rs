//! A chat's mode and its allow, ask and deny lists, and how two sets of them compare.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pattern::{Pattern, RuleError, Scope};
use crate::options::{Action, PermissionMode, Permissions};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lists {
    pub mode: PermissionMode,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

/// One way in which some lists give more rights than others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Widening {
    Mode(PermissionMode),
    Allows(String),
    DropsAsk(String),
    DropsDeny(String),
}

impl fmt::Display for Widening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mode(mode) => write!(f, "uses the mode {mode}"),
            Self::Allows(rule) => write!(f, "allows {rule}"),
            Self::DropsAsk(rule) => write!(f, "does not ask for {rule}"),
            Self::DropsDeny(rule) => write!(f, "does not deny {rule}"),
        }
    }
}

impl Lists {
    /// The lists of a new chat.
    pub fn configured(permissions: &Permissions) -> Self {
        let owned = |rules: &[&str]| rules.iter().map(|rule| (*rule).to_owned()).collect();
        Self {
            mode: permissions.mode,
            allow: match &permissions.allow {
                None => owned(&Permissions::DEFAULT_ALLOW),
                Some(rules) if rules.is_empty() => owned(&["*"]),
                Some(rules) => rules.clone(),
            },
            ask: permissions.ask.clone(),
            deny: permissions.deny.clone(),
        }
    }

    /// What a chat's frontmatter says. A key that it leaves out is as configured.
    pub fn declared(
        mode: Option<PermissionMode>,
        allow: Option<Vec<String>>,
        ask: Option<Vec<String>>,
        deny: Option<Vec<String>>,
        configured: &Self,
    ) -> Self {
        Self {
            mode: mode.unwrap_or(configured.mode),
            allow: allow.unwrap_or_else(|| configured.allow.clone()),
            ask: ask.unwrap_or_else(|| configured.ask.clone()),
            deny: deny.unwrap_or_else(|| configured.deny.clone()),
        }
    }

    /// Fails on the first invalid rule.
    pub fn check(&self) -> Result<(), RuleError> {
        let mut rules = self.allow.iter().chain(&self.ask).chain(&self.deny);
        rules.try_for_each(|rule| Pattern::parse(rule).map(drop))
    }

    pub fn list(&self, action: Action) -> &[String] {
        match action {
            Action::Allow => &self.allow,
            Action::Ask => &self.ask,
            Action::Deny => &self.deny,
        }
    }

    fn list_mut(&mut self, action: Action) -> &mut Vec<String> {
        match action {
            Action::Allow => &mut self.allow,
            Action::Ask => &mut self.ask,
            Action::Deny => &mut self.deny,
        }
    }

    /// Puts `rule` in one list and takes it out of the others. The notes say what else had to
    /// change for it to have an effect, or what still overrides it.
    pub fn add(&mut self, action: Action, rule: &str) -> Result<Vec<String>, RuleError> {
        let rule = rule.trim();
        let pattern = Pattern::parse(rule)?;
        let mut notes = Vec::new();
        for other in [Action::Deny, Action::Ask, Action::Allow] {
            if other != action && self.remove(other, rule) {
                notes.push(format!("Removed {rule} from the {other} list."));
            }
            if other > action {
                for blocker in self.list(other).to_vec() {
                    notes.extend(self.make_way(other, &blocker, rule, &pattern));
                }
            }
        }
        self.insert(action, rule);
        Ok(notes)
    }

    /// Deals with `blocker`, from a stricter list, so that `rule` holds, unless that would let other
    /// calls through unasked.
    fn make_way(
        &mut self,
        list: Action,
        blocker: &str,
        rule: &str,
        pattern: &Pattern,
    ) -> Option<String> {
        let blocking = Pattern::parse(blocker).ok()?;
        let bare = blocking.scope.is_none() && !blocking.tool.is_wild();
        let as_shell = pattern.tool.is_shell() && same(blocker, "Bash");
        if !blocking.covers(pattern) && !as_shell {
            let still = format!("{blocker} stays in the {list} list.");
            return pattern.covers(&blocking).then_some(still);
        }
        let others_run =
            blocking.tool.edits() || blocking.tool.needs_nothing() || covered(&self.allow, blocker);
        let others = if blocking.tool.is("bash") && !others_run {
            "other commands now run in the sandbox"
        } else {
            "its other calls now ask"
        };
        if !bare || others_run && list == Action::Ask {
            return Some(format!(
                "{blocker} in the {list} list overrides {rule}. `/{list} -{blocker}` removes it."
            ));
        }
        self.remove(list, blocker);
        if others_run {
            self.insert(Action::Ask, blocker);
        }
        Some(format!("Removed {blocker} from the {list} list: {others}."))
    }

    fn insert(&mut self, action: Action, rule: &str) {
        if !self.list(action).iter().any(|entry| same(entry, rule)) {
            self.list_mut(action).push(rule.to_owned());
        }
    }

    /// Whether the rule was there, in any spelling.
    pub fn remove(&mut self, action: Action, rule: &str) -> bool {
        let list = self.list_mut(action);
        let before = list.len();
        list.retain(|entry| !same(entry, rule));
        list.len() < before
    }

    /// Every way in which these lists give more than `base`.
    pub fn widenings(&self, base: &Self) -> Vec<Widening> {
        if self == base {
            return Vec::new();
        }
        let mode = (!self.mode.is_within(base.mode)).then_some(Widening::Mode(self.mode));
        let allows = self.allow.iter().filter(|rule| !base.already_allows(rule));
        let undenied = |rule: &&String| !covered(&self.deny, rule);
        let asks = base
            .ask
            .iter()
            .filter(undenied)
            .filter(|rule| !covered(&self.ask, rule));
        (mode.into_iter())
            .chain(allows.cloned().map(Widening::Allows))
            .chain(asks.cloned().map(Widening::DropsAsk))
            .chain(
                base.deny
                    .iter()
                    .filter(undenied)
                    .cloned()
                    .map(Widening::DropsDeny),
            )
            .collect()
    }

    /// A path or a domain says more than the bare tool does: it can lift a built-in ask.
    fn already_allows(&self, rule: &str) -> bool {
        Pattern::parse(rule).is_ok_and(|pattern| match pattern.scope {
            Some(Scope::Path(_) | Scope::Domain(_)) => {
                self.allow.iter().any(|ours| same(ours, rule))
            }
            // `sudo apt:*` allows more than `sudo:*` does, and a whole line needs no parsing.
            Some(Scope::Command(_)) => self
                .allow
                .iter()
                .any(|ours| same(ours, rule) || same(ours, "Bash") && rule.ends_with("*)")),
            // `*` does not reach outside the sandbox.
            _ if pattern.tool.widens_sandbox() => {
                let named = self.allow.iter().filter(|ours| !ours.trim().ends_with('*'));
                covered(&named.cloned().collect::<Vec<_>>(), rule)
            }
            None if ["Glob", "Grep"].iter().any(|tool| same(rule, tool))
                && covered(&self.allow, "Read") =>
            {
                true
            }
            _ => pattern.tool.needs_nothing() || covered(&self.allow, rule),
        })
    }

    /// Takes one widening back, to what `base` says.
    pub fn undo(&mut self, widening: &Widening, base: &Self) {
        match widening {
            Widening::Mode(_) => self.mode = base.mode,
            Widening::Allows(rule) => {
                self.remove(Action::Allow, rule);
                // What `base` allows too, such as `Read` within `*`, is no loss.
                let within = |ours: &&String| covered(std::slice::from_ref(rule), ours);
                for kept in base.allow.iter().filter(within) {
                    self.insert(Action::Allow, kept);
                }
            }
            Widening::DropsAsk(rule) => self.insert(Action::Ask, rule),
            Widening::DropsDeny(rule) => self.insert(Action::Deny, rule),
        }
    }

    /// Whether these lists, unlike `before`, allow or ask for something that `rule` covers.
    pub fn newly_opens(&self, before: &Self, rule: &str) -> bool {
        [Action::Allow, Action::Ask].into_iter().any(|action| {
            let mut added = self
                .list(action)
                .iter()
                .filter(|r| !before.list(action).contains(r));
            added.any(|added| covered(&[rule.to_owned()], added))
        })
    }
}

fn same(a: &str, b: &str) -> bool {
    a.trim() == b.trim()
        || matches!((Pattern::parse(a), Pattern::parse(b)), (Ok(a), Ok(b)) if a == b)
}

fn covered(list: &[String], rule: &str) -> bool {
    list.iter().any(|entry| entry == rule)
        || Pattern::parse(rule).is_ok_and(|rule| {
            let mut entries = list.iter().filter_map(|entry| Pattern::parse(entry).ok());
            entries.any(|entry| entry.covers(&rule))
        })
}
