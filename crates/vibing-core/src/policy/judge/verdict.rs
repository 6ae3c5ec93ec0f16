//! What a call gets, and why.

use super::Confinement;
use crate::options::Action;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub action: Action,
    /// Sentences that name the rules behind it.
    pub reason: String,
    /// For a question, the grants that would settle it from now on. Empty if none can.
    pub grants: Vec<String>,
    /// For a command that runs in the sandbox, what it can do there.
    pub confinement: Option<Confinement>,
    pub(super) basis: Basis,
}

/// Why a question is asked. The sandbox makes only the first kind needless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    NothingAllows,
    AskRule,
    /// A deny or ask rule may match a part that is known only at run time.
    Suspicion,
}

impl Verdict {
    pub fn new(action: Action, reason: String) -> Self {
        Self {
            action,
            reason,
            grants: Vec::new(),
            confinement: None,
            basis: Basis::NothingAllows,
        }
    }

    pub(super) fn ask(reason: String, grant: Option<String>) -> Self {
        Self {
            grants: Vec::from_iter(grant),
            ..Self::new(Action::Ask, reason)
        }
    }

    pub(super) fn on(self, basis: Basis) -> Self {
        Self { basis, ..self }
    }

    /// The stricter of the two. Equals add up, within what a person would read: two of each kind of
    /// question, so that a long list of files does not crowd out a secret among them.
    pub(super) fn and(mut self, other: Self) -> Self {
        if other.action != self.action {
            return if other.action > self.action {
                other
            } else {
                self
            };
        }
        self.basis = self.basis.max(other.basis);
        let why = other.reason.rsplit_once(" asks").map(|(_, why)| why);
        if self.action != Action::Deny
            && why.is_none_or(|why| self.reason.matches(why).count() < 2)
            && self.reason.len() < 400
            && !self.reason.contains(&other.reason)
        {
            self.reason = format!("{} {}", self.reason, other.reason);
        }
        if other.grants.is_empty() || self.grants.len() > 50 {
            self.grants.clear();
        } else if !self.grants.is_empty() {
            for grant in other.grants {
                if !self.grants.contains(&grant) {
                    self.grants.push(grant);
                }
            }
        }
        self
    }
}
