//! Judging files that no call names: the results of a search, and what the sandbox shows.

use std::path::{Path, PathBuf};

use super::{Act, Hit, Policy, RuleSet, Subject};
use crate::digest::Digest;
use crate::options::{Action, PermissionMode};
use crate::policy::Place;
use crate::policy::pattern::WRITABLE;
use crate::secrets::is_test_key;

/// Why commands cannot read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hiding {
    Rule,
    Name,
}

/// Stands for any file in a folder. Its name is not secret or protected.
const ANY_FILE: &str = "any-file.c";

impl Policy {
    /// Whether one file among many may be read with no question, given that the search or listing
    /// itself was authorised.
    pub fn may_read(&self, place: &Place) -> bool {
        self.may_read_in(place, None)
    }

    /// The same, for a file in a folder whose search has been authorised. An ask rule that covers
    /// that folder has had its answer.
    pub fn may_read_in(&self, place: &Place, folder: Option<&Place>) -> bool {
        let site = &self.site;
        let is_answered = |hit: &Hit| {
            folder.is_some_and(|folder| {
                let subject = Subject {
                    tool: "grep",
                    act: Act::Read(folder),
                };
                let hits = self.ask.hits(subject, site);
                hits.iter().any(|other| std::ptr::eq(other.rule, hit.rule))
            })
        };
        let hits = |rules| {
            let subject = |tool| Subject {
                tool,
                act: Act::Read(place),
            };
            let mut hits = RuleSet::hits(rules, subject("grep"), site);
            // A bare rule for Grep is about that tool, not about this file.
            hits.retain(|hit| !hit.is_bare() || hit.rule.names("read"));
            hits
        };
        let permits = |wanted: &dyn Fn(&Hit) -> bool| {
            [&self.allow, &self.grants]
                .into_iter()
                .any(|r| hits(r).iter().any(wanted))
        };
        let scoped: fn(&Hit) -> bool = |hit| !hit.is_bare();
        let leaves =
            !place.resolved.starts_with(&site.root) && place.spelled.starts_with(&site.root);
        hits(&self.deny).is_empty()
            && (self.mode == PermissionMode::BypassPermissions
                || (!hits(&self.ask)
                    .iter()
                    .any(|it| scoped(it) && !is_answered(it))
                    || hits(&self.grants).iter().any(Hit::is_exact))
                    && (!site.is_secret(place) || permits(&|hit| hit.is_knowing(Act::Read(place))))
                    && (!leaves || permits(&scoped)))
    }

    /// Differs between two policies if they could treat a file differently.
    pub fn file_rules(&self) -> Digest {
        let sets = [&self.deny, &self.ask, &self.allow, &self.grants];
        let mut names: Vec<_> = sets.into_iter().flat_map(RuleSet::file_rules).collect();
        names.extend((self.mode == PermissionMode::BypassPermissions).then_some("bypass"));
        Digest::of(names.join("\n"))
    }

    /// Returns a function that says whether commands are kept from reading a file, given its
    /// canonical path. It is cheap enough for every file of a work tree.
    pub fn hiding(&self) -> impl Fn(&Path) -> Option<Hiding> {
        let (has_rules, root) = (self.hides_files(), self.site.root.to_str());
        move |path| {
            // Comparing components takes several times as long.
            let inside = path
                .to_str()
                .zip(root)
                .and_then(|(path, root)| path.strip_prefix(root)?.strip_prefix('/'));
            let name = inside.map_or_else(|| self.site.show(path), Into::into);
            if !has_rules && !crate::secrets::is_secret_path(&name) {
                return None;
            }
            let place = Place::at(path);
            if self.may_read(&place) {
                None
            } else if self.restricts(Act::Read(&place)) {
                Some(Hiding::Rule)
            } else {
                (!is_test_key(&name)).then_some(Hiding::Name)
            }
        }
    }

    /// Whether a deny or ask rule with a path keeps commands from reading `path`.
    pub fn has_rule_hiding(&self, path: &Path) -> bool {
        self.hiding()(path) == Some(Hiding::Rule)
    }

    /// The paths outside the project that deny and ask rules keep commands from reading. For a
    /// pattern with a wildcard, this is the folder that holds all its matches.
    pub fn hidden_outside(&self) -> Vec<PathBuf> {
        let rules = [&self.deny, &self.ask].into_iter();
        let paths = rules.flat_map(|it| it.fixed_paths("read", &self.site));
        // A rule such as `Read(~/**/*.pem)` would otherwise take every toolchain away.
        paths
            .filter(|it| !it.starts_with(&self.site.root) && !self.site.home.starts_with(it))
            .collect()
    }

    /// The paths that the user has let commands change.
    pub fn opened_paths(&self) -> Vec<PathBuf> {
        let rules = [&self.allow, &self.grants].into_iter();
        let paths = rules.flat_map(|it| it.fixed_paths(WRITABLE, &self.site));
        // Outside the project, a command has to name the path, so that it is checked each time.
        paths
            .filter(|it| it.starts_with(&self.site.root) && self.is_opened(it))
            .collect()
    }

    /// Whether commands are kept from reading a file in which a secret was found.
    pub fn hides_content(&self, path: &Path) -> bool {
        self.mode != PermissionMode::BypassPermissions
            && self
                .read_with("read", &Place::at(path), Some(super::FOUND_SECRET))
                .action
                != Action::Allow
    }

    /// Whether commands are kept from reading all that is in a folder.
    pub fn hides_folder(&self, folder: &Path) -> bool {
        self.hiding()(&folder.join(ANY_FILE)).is_some()
    }

    /// Whether an edit of the file would go ahead with no question.
    pub fn may_change(&self, path: &Path) -> bool {
        self.write("edit", &Place::at(path)).action == Action::Allow
    }

    /// Whether commands can change the ordinary files in a folder.
    pub fn may_change_in(&self, folder: &Path) -> bool {
        self.may_change(&folder.join(ANY_FILE))
    }

    /// Whether a deny or ask rule singles out some files for changes.
    pub fn protects_files(&self) -> bool {
        let singles_out = |key| self.deny.singles_out(key) || self.ask.singles_out(key);
        singles_out("edit") || singles_out("write")
    }

    /// Returns a function that says whether a deny or ask rule keeps commands from changing a file or
    /// a folder. It is cheap enough for every file of a work tree.
    pub fn write_restriction(&self) -> impl Fn(&Path) -> bool {
        let has_rules = self.protects_files();
        move |path| has_rules && self.restricts(Act::Write(&Place::at(path)))
    }

    /// Whether the user has let commands change a path that a reject could not restore.
    pub fn is_opened(&self, path: &Path) -> bool {
        self.rule_for(WRITABLE, Act::Write(&Place::at(path)))
    }

    /// Whether a rule denies, or asks for, every edit in the project.
    pub fn restricts_all_writes(&self) -> bool {
        self.restricts(Act::Write(&Place::at(self.site.root.join(ANY_FILE))))
    }

    /// Whether a rule denies, or asks for, every read in the project.
    pub(super) fn restricts_all_reads(&self) -> bool {
        self.restricts(Act::Read(&Place::at(self.site.root.join(ANY_FILE))))
    }

    fn restricts(&self, act: Act) -> bool {
        let tool = if matches!(act, Act::Read(_)) {
            "read"
        } else {
            "edit"
        };
        self.restriction(Subject { tool, act }, "", true, &|_| None)
            .is_some()
    }

    /// Whether an allow rule or a grant for `key` itself covers `act`.
    pub(super) fn rule_for(&self, key: &str, act: Act) -> bool {
        [&self.allow, &self.grants].into_iter().any(|rules| {
            let hits = rules.hits(Subject { tool: key, act }, &self.site);
            hits.iter().any(|hit| hit.rule.spells_out(key))
        })
    }
}
