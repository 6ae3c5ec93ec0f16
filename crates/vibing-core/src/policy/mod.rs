//! The permission policy: what a tool call may do.
//!
//! A call is judged by its [`Access`]es, each in the order deny, ask, allow, mode, and gets the
//! strictest of their verdicts. Rules that restrict are matched loosely (any spelling that could
//! mean the thing), and rules that allow are matched strictly (only what they name).

mod access;
mod builtin;
mod command;
mod imported;
mod judge;
mod lists;
mod paths;
mod pattern;
mod rules;
mod shell;
mod site;
mod suggest;
#[cfg(test)]
mod tests;

pub use access::{Access, GitWork, Lookup, Place, Resolver, ShellCall};
pub use builtin::{PROTECTED_NAMES, is_protected_name};
pub use imported::ImportedRules;
pub use judge::{Confinement, GitAccess, Hiding, Policy, Verdict};
pub use lists::{Lists, Widening};
pub use pattern::{RuleError, split_rule};
pub use site::{Autorun, AutorunFiles, SandboxFacts, Site};
