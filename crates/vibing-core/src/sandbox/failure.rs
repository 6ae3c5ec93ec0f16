//! Telling the model what the sandbox kept from a command, and how to ask for it.
//!
//! The system does not report what it refused, so this goes by what the command printed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Area, Layout, View};
use crate::policy::{Confinement, Site};

/// All in lower case.
const WRITE: [&str; 4] = [
    "read-only file system",
    "erofs",
    "readonly database",
    "resource busy",
];
const READ: [&str; 6] = [
    "permission denied",
    "eacces",
    "operation not permitted",
    "no such file",
    "enoent",
    "unsupported file type",
];
const NETWORK: [&str; 15] = [
    "network is unreachable",
    "enetunreach",
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "name or service not known",
    "eai_again",
    " enotfound",
    "dial tcp",
    "connection refused",
    "econnrefused",
    "failed to connect",
    "--offline",
    "found in registry index",
    "no matching distribution",
];
const HOST: [&str; 8] = [
    "docker.sock",
    "docker daemon",
    "no new privileges",
    "permission denied (publickey",
    "could not read username",
    "failed to sign",
    "could not lock config file",
    "could not write config file",
];
const HISTORY: [&str; 5] = [
    "unable to read",
    "bad object",
    "bad file",
    "cannot read blob",
    "could not get object info",
];

/// How many of the output's last words are tried as paths, and how many paths are named.
const MOST_WORDS: usize = 300;
const MOST_NAMED: usize = 8;

const UNCONFINED: &str = "`dangerouslyDisableSandbox: true`";

/// A confined command that has run.
pub struct Failure<'a> {
    pub line: &'a str,
    pub output: &'a str,
    /// A pipeline can succeed though a command in it was blocked.
    pub has_failed: bool,
    pub site: &'a Site,
    pub layout: &'a Layout,
    pub confinement: &'a Confinement,
    pub hides_history: bool,
    pub secret_variables: &'a [String],
    /// Whether a rule denies reading a path, so that asking for it is useless.
    pub is_denied: &'a dyn Fn(&Path) -> bool,
    /// The canonical form of a path outside the sandbox, and whether it exists.
    pub resolve: &'a dyn Fn(&Path) -> (PathBuf, bool),
}

/// What was blocked, and what to add to the call.
#[derive(Default)]
struct Advice {
    facts: Vec<String>,
    reads: BTreeSet<String>,
    writes: BTreeSet<String>,
    needs_network: bool,
    needs_host: bool,
    /// Whether it names something that the model is not to ask for.
    has_refusal: bool,
}

impl Failure<'_> {
    /// Returns `None` if nothing suggests that the sandbox was in the way.
    pub fn advice(&self) -> Option<String> {
        let lower = self.output.to_ascii_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|it| lower.contains(it));
        let mut advice = Advice::default();
        // On macOS, every refusal has the same message.
        let is_configuring =
            says(&["config file"]) && self.line.contains("git") || says(&["lock config file"]);
        if !is_configuring && says(&WRITE)
            || cfg!(target_os = "macos") && says(&["operation not permitted"])
        {
            self.add_writes(&mut advice);
        }
        if self.has_failed || says(&READ) {
            self.add_reads(&mut advice);
        }
        if self.hides_history && says(&HISTORY) {
            advice.add("Some of git's history is hidden, since it may hold secrets.");
            advice.reads.insert(self.name(&self.site.root.join(".git")));
        }
        let may_have_failed = self.has_failed || self.line.contains(['|', ';']);
        if may_have_failed && says(&NETWORK) && !self.layout.has_network {
            advice.add("There is no network, and localhost has only this chat's jobs.");
            advice.needs_network = true;
            if says(&["--offline", "found in registry index", "go: "]) {
                advice.add(
                    "The caches of Cargo and Go are read-only, so fetch in a call of its own.",
                );
                advice.needs_host = true;
            }
        }
        let refuses_socket = says(&[
            "operation not permitted",
            "eperm",
            "permission denied",
            "eacces",
        ]) && says(&["socket", ".sock", "connect", "listen"]);
        if self.has_failed && says(&["no such process"]) {
            return Some(
                "Sandbox: a command sees only its own processes. End a job with `job` and `stop`."
                    .into(),
            );
        } else if self.has_failed && (says(&HOST) || refuses_socket) {
            advice.add(
                "Credentials, Unix sockets and changes to git's configuration are out of reach.",
            );
            advice.needs_host = true;
        }
        let is_missed = |name: &&String| self.has_failed && self.output.contains(name.as_str());
        for name in self.secret_variables.iter().filter(is_missed) {
            advice.add(&format!("{name} is unset, since it looks like a secret."));
            advice.needs_host = true;
        }
        advice.text(self.confinement.read_only.as_deref())
    }

    fn add_writes(&self, advice: &mut Advice) {
        let is_complaint = |line: &&str| {
            WRITE
                .iter()
                .any(|it| line.to_ascii_lowercase().contains(it))
        };
        let complaints: Vec<_> = self.output.lines().filter(is_complaint).collect();
        // A folder cannot be moved or removed while it holds a mount.
        let is_busy = complaints.iter().any(|it| it.contains("resource busy"));
        for folder in self
            .paths(&complaints.join("\n"))
            .filter(|it| is_busy && self.layout.is_writable(it))
        {
            if let Some((inner, _)) = self
                .layout
                .below(&folder)
                .next()
                .filter(|_| folder != self.site.root)
            {
                let (folder, inner) = (self.name(&folder), self.name(inner));
                advice.add(&format!(
                    "{folder} cannot be moved or removed: it holds {inner}, which is protected."
                ));
                advice.needs_host = true;
                return;
            }
        }
        // The path is usually on the line of the complaint. Some programs put it on another.
        for text in [&complaints.join("\n"), self.line, self.output] {
            for path in self.paths(text).take(MOST_WORDS) {
                self.add_write(&(self.resolve)(&path).0, advice);
            }
            if !advice.facts.is_empty() {
                return;
            }
        }
        // The path may count from a folder that the program has moved to.
        let words: BTreeSet<_> = self.paths(&complaints.join("\n")).collect();
        for (path, _) in self.layout.below(&self.site.root) {
            let relative = words
                .iter()
                .filter_map(|it| it.strip_prefix(&self.site.root).ok());
            if relative.flatten().any(|part| path.ends_with(part)) {
                self.add_write(path, advice);
            }
        }
        if advice.facts.is_empty() {
            advice.add("Only the work tree and /tmp can be changed.");
            advice.add("If the path is known, naming its folder in `write` asks for less.");
        }
    }

    fn add_write(&self, path: &Path, advice: &mut Advice) {
        let (target, why) = match self.layout.entry_for(path) {
            Some((_, View::Write | View::Own(_) | View::Link(_))) => return,
            _ if path.starts_with("/dev") || self.site.root.starts_with(path) => return,
            Some((top, View::Read(Area::Shared))) => {
                // The name of the program that complains.
                if !path
                    .parent()
                    .is_some_and(|it| it.ends_with("bin") && (self.resolve)(path).1)
                {
                    advice.add(&format!("{} is read-only.", self.name(top)));
                    advice.needs_host = true;
                }
                return;
            }
            Some((top, View::Read(Area::Git)))
                if top.ends_with("config") || top.ends_with("hooks") =>
            {
                advice.add("Git's configuration and hooks are read-only.");
                advice.needs_host = true;
                return;
            }
            Some((_, View::Read(Area::Git))) => (self.site.root.join(".git"), "it is git's"),
            Some((top, View::Read(Area::Project))) => (top.into(), "edits there ask"),
            Some((top, View::Read(Area::Protected))) => (top.into(), "edits of it ask"),
            Some((top, View::Read(Area::Unrestorable))) => (
                top.into(),
                "git does not hold it, and a reject could not restore it",
            ),
            Some((top, _)) if top.starts_with(&self.site.root) => {
                (top.into(), "it may hold secrets")
            }
            _ => {
                let existing = path.ancestors().find(|it| (self.resolve)(it).1);
                let Some(existing) = existing.filter(|it| !self.site.home.starts_with(it)) else {
                    advice.add(&format!("{} is outside the project.", self.name(path)));
                    advice.needs_host = true;
                    return;
                };
                (existing.to_owned(), "it is outside the project")
            }
        };
        let name = self.name(&target);
        if target.ends_with(".vibing") || (self.is_denied)(&target) {
            advice.add(&format!("{name} is not for commands to change."));
            advice.has_refusal = true;
        } else if advice.writes.len() < MOST_NAMED && advice.writes.insert(name.clone()) {
            let shown = if target == self.site.folder {
                "The working folder"
            } else {
                &name
            };
            advice.add(&format!("{shown} is read-only: {why}."));
        }
    }

    fn add_reads(&self, advice: &mut Advice) {
        let named = self.paths(self.line).take(MOST_WORDS);
        for path in named.chain(self.paths(self.output).take(MOST_WORDS)) {
            let is_own = ["/dev", "/proc"].iter().any(|it| path.starts_with(it));
            let (real, exists) = (self.resolve)(&path);
            let is_hidden = match self.layout.entry_for(&real) {
                Some((_, View::Hidden { .. } | View::Own(_))) | None => exists && !is_own,
                _ => false,
            };
            let is_above_project =
                self.site.root.starts_with(&real) || self.site.home.starts_with(&real);
            if !is_hidden || is_above_project || real == Path::new("/tmp") {
                continue;
            }
            let name = self.name(&real);
            if (self.is_denied)(&real) {
                advice.add(&format!("The user's rules keep {name} from you."));
                advice.has_refusal = true;
            } else if real.starts_with("/run") {
                advice.add(&format!("{name} is out of reach."));
                advice.needs_host = true;
            } else if advice.reads.len() < MOST_NAMED
                && !advice.writes.contains(&name)
                && advice.reads.insert(name.clone())
            {
                advice.add(&format!("{name} is hidden."));
                if !real.starts_with(&self.site.root) {
                    advice.add("To change a path outside the project, name it in `write` instead.");
                }
            }
        }
    }

    /// The words of `text` as paths, from the last to the first.
    fn paths(&self, text: &str) -> impl Iterator<Item = PathBuf> {
        let is_separator = |it: char| it.is_whitespace() || "\"'`‘’:;,=()[]<>|&".contains(it);
        let quoted = text
            .rsplit(['\'', '"', '‘', '’', '`'])
            .filter(|it| it.contains('/') && it.contains(' '));
        let quoted = quoted.filter(|it| !it.contains(['\n', ':']) && it.trim() == *it);
        let mut seen = BTreeSet::new();
        let words = quoted.chain(text.rsplit(is_separator));
        let words =
            words.filter(move |it| !it.is_empty() && !it.starts_with("//") && seen.insert(*it));
        let base = self.last_folder();
        words.map(move |word| self.path(word, &base))
    }

    fn path(&self, word: &str, base: &Path) -> PathBuf {
        let in_home = word.strip_prefix("~/").or(word.strip_prefix("$HOME/"));
        in_home.map_or_else(|| base.join(word), |it| self.site.home.join(it))
    }

    /// The folder that the line's `cd`s lead to, as far as they work in the sandbox.
    fn last_folder(&self) -> PathBuf {
        let words: Vec<_> = self
            .line
            .split(|it: char| it.is_whitespace() || "\"';&()".contains(it))
            .filter(|it| !it.is_empty())
            .collect();
        let targets = words.windows(2).filter(|it| it[0] == "cd");
        targets.fold(self.site.folder.clone(), |folder, it| {
            let (target, exists) = (self.resolve)(&self.path(it[1], &folder));
            if exists && self.layout.shows(&target) {
                target
            } else {
                folder
            }
        })
    }

    /// As the model would give it: from the working folder if it is inside that.
    fn name(&self, path: &Path) -> String {
        match path.strip_prefix(&self.site.folder) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            inside => inside.unwrap_or(path).to_string_lossy().into(),
        }
    }
}

impl Advice {
    fn add(&mut self, fact: &str) {
        if !self.facts.iter().any(|it| it == fact) && self.facts.len() < MOST_NAMED {
            self.facts.push(fact.into());
        }
    }

    fn text(self, read_only: Option<&str>) -> Option<String> {
        let facts = Some(self.facts.join(" ")).filter(|it| !it.is_empty())?;
        let list = |key: &str, names: &BTreeSet<String>| {
            (!names.is_empty()).then(|| format!("`{key}: {}`", serde_json::json!(names)))
        };
        let needs_more = self.needs_host || self.needs_network || self.reads.is_empty();
        if let Some(why) = read_only.filter(|_| needs_more || !self.writes.is_empty()) {
            return Some(format!(
                "Sandbox: commands can only read, and have no network: {why}."
            ));
        }
        let network = self.needs_network.then(|| "`network: true`".into());
        let additions = [
            list("read", &self.reads),
            list("write", &self.writes),
            network,
        ];
        let mut additions: Vec<_> = additions.into_iter().flatten().collect();
        if self.has_refusal && additions.is_empty() {
            return Some(format!("Sandbox: {facts}"));
        } else if self.needs_host || additions.is_empty() {
            additions = vec![UNCONFINED.into()];
        }
        Some(format!(
            "Sandbox: {facts} If the task needs that, run it again with {}, which asks the user.",
            additions.join(" and ")
        ))
    }
}
