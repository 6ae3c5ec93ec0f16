//! What the user has said yes to for longer than one call. It is kept in the state folder, where no
//! project can bring its own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use vibing_core::digest::Digest;

use super::trust::Standing;
use crate::project::Project;
use crate::user::{Answer, Approval, Scope, User};

const VERSION: u32 = 1;

/// The grants of one project and of its chats.
#[derive(Clone, Debug)]
pub struct Grants {
    /// `None` keeps nothing.
    folder: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// `Chat` or `Project`.
    pub scope: Scope,
    pub rule: String,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot update the grants in {path}: {source}")]
pub struct GrantError {
    path: PathBuf,
    source: io::Error,
}

/// One file: the project's, or a chat's.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    version: u32,
    pub rules: Vec<String>,
    /// The project's: the trusted content of each subject.
    trusted: BTreeMap<String, Digest>,
    /// The project's: the subjects that the user has said no to, and is not asked about again.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    refused: BTreeSet<String>,
    /// A chat's: what the user said about its frontmatter.
    pub frontmatter: Option<Standing>,
    /// A chat's: the provider that the user chose or confirmed for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
}

impl Record {
    /// Adds a record whose paths count from the subfolder `inside`. This record's answers win.
    fn take_in(&mut self, other: Self, inside: &Path) {
        let prefix = format!("({}", Path::new(".").join(inside).join("").display());
        for rule in other.rules {
            let is_command = rule.starts_with("Bash(");
            let rule = if is_command {
                rule
            } else {
                rule.replacen("(./", &prefix, 1)
            };
            if !self.rules.contains(&rule) {
                self.rules.push(rule);
            }
        }
        for (mut subject, content) in other.trusted {
            if subject == ".mcp.json" {
                subject = inside.join(subject).to_string_lossy().into();
            }
            self.trusted.entry(subject).or_insert(content);
        }
        self.refused.extend(other.refused);
        self.frontmatter = self.frontmatter.take().or(other.frontmatter);
        self.provider = self.provider.take().or(other.provider);
    }

    /// What the user said about a subject that has no content, if they were asked.
    pub fn answer(&self, subject: &str) -> Option<bool> {
        let agreed = self.trusted.contains_key(subject);
        (agreed || self.refused.contains(subject)).then_some(agreed)
    }
}

impl Grants {
    /// The grants of the project that `folder` is in.
    pub fn new(state_dir: &Path, folder: &Path) -> Self {
        Self::stored_under(state_dir, &Project::of(folder).main)
    }

    fn stored_under(state_dir: &Path, key: &Path) -> Self {
        let key = Digest::of(key.as_os_str().as_encoded_bytes());
        Self {
            folder: Some(state_dir.join("grants").join(key.as_str())),
        }
    }

    /// Version 0.2.0 kept separate grants for each folder that Neovim was started in. This moves
    /// those of `folder` to its project.
    pub fn migrate(state_dir: &Path, folder: &Path, project: &Project) -> Result<(), GrantError> {
        let old = Self::stored_under(state_dir, folder).folder;
        let Some(old) = old.filter(|old| folder != project.main && old.exists()) else {
            return Ok(());
        };
        let grants = Self::stored_under(state_dir, &project.main);
        let inside = folder.strip_prefix(&project.work_tree).unwrap_or(folder);
        let paths = fs::read_dir(&old).into_iter().flatten().flatten();
        let paths = paths.map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|it| it == "json")) {
            if let (Ok(record), Some(name)) = (load(&path), path.file_name()) {
                grants.update_file(name.as_ref(), |own| own.take_in(record, inside))?;
            }
        }
        fs::remove_dir_all(&old).map_err(|source| GrantError { path: old, source })
    }

    pub(super) fn none() -> Self {
        Self { folder: None }
    }

    /// The grants that hold in a chat: its own, then the project's.
    pub fn list(&self, chat: &str) -> Vec<Grant> {
        let scopes = [(Scope::Chat, Some(chat)), (Scope::Project, None)].into_iter();
        let grants = scopes.flat_map(|(scope, chat)| {
            self.read(chat)
                .rules
                .into_iter()
                .map(move |rule| Grant { scope, rule })
        });
        grants.collect()
    }

    pub(super) fn add(&self, chat: &str, scope: Scope, rules: &[String]) -> Result<(), GrantError> {
        self.update((scope != Scope::Project).then_some(chat), |record| {
            record.rules.retain(|rule| !rules.contains(rule));
            record.rules.extend_from_slice(rules);
        })
    }

    pub fn withdraw(&self, chat: &str, grant: &Grant) -> Result<(), GrantError> {
        self.update((grant.scope != Scope::Project).then_some(chat), |record| {
            record.rules.retain(|rule| *rule != grant.rule);
        })
    }

    /// Drops all that was granted to a chat, as when it is deleted.
    pub fn forget(&self, chat: &str) -> Result<(), GrantError> {
        match self
            .path(Some(chat))
            .map(|path| (fs::remove_file(&path), path))
        {
            Some((Err(source), path)) if source.kind() != ErrorKind::NotFound => {
                Err(GrantError { path, source })
            }
            _ => Ok(()),
        }
    }

    /// Whether the user trusts `subject`, such as `.mcp.json`, with exactly this content.
    pub fn trusts(&self, subject: &str, content: &Digest) -> bool {
        self.read(None).trusted.get(subject) == Some(content)
    }

    pub fn trust(&self, subject: &str, content: Digest) -> Result<(), GrantError> {
        self.update(None, |record| {
            drop(record.trusted.insert(subject.into(), content))
        })
    }

    /// The subjects that are trusted, with whatever content.
    pub fn trusted(&self) -> Vec<String> {
        self.read(None).trusted.into_keys().collect()
    }

    pub fn refused(&self) -> Vec<String> {
        self.read(None).refused.into_iter().collect()
    }

    /// Stores a yes or a no about a subject that has no content.
    pub(super) fn answer(&self, subject: &str, agreed: bool) -> Result<(), GrantError> {
        if agreed {
            return self.trust(subject, Digest::default());
        }
        self.update(None, |record| record.refused.extend([subject.into()]))
    }

    /// Forgets the user's answer about `subject`, so that they are asked again.
    pub fn distrust(&self, subject: &str) -> Result<(), GrantError> {
        self.update(None, |record| {
            record.trusted.remove(subject);
            record.refused.remove(subject);
        })
    }

    /// The provider that the user chose or confirmed for a chat.
    pub fn provider(&self, chat: &str) -> Option<String> {
        self.read(Some(chat)).provider
    }

    pub fn set_provider(&self, chat: &str, provider: &str) -> Result<(), GrantError> {
        self.update(Some(chat), |record| record.provider = Some(provider.into()))
    }

    /// Whether `content` is trusted, asking `question` if it is not yet. Any yes is remembered.
    pub async fn confirm(
        &self,
        user: &dyn User,
        subject: &str,
        content: &[u8],
        question: Approval,
    ) -> bool {
        let content = Digest::of(content);
        if self.trusts(subject, &content) {
            return true;
        }
        let agreed = matches!(user.approve(question).await, Answer::Yes(_));
        if agreed {
            log(self.trust(subject, content));
        }
        agreed
    }

    fn path(&self, chat: Option<&str>) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(file_name(chat)))
    }

    /// A record that cannot be read grants nothing.
    pub(super) fn read(&self, chat: Option<&str>) -> Record {
        let record = self
            .path(chat)
            .map(|path| load(&path).map_err(|source| GrantError { path, source }));
        record.and_then(log).unwrap_or_default()
    }

    /// Reads, changes and replaces a record under a lock, since another server may share it.
    pub(super) fn update(
        &self,
        chat: Option<&str>,
        change: impl FnOnce(&mut Record),
    ) -> Result<(), GrantError> {
        self.update_file(file_name(chat).as_ref(), change)
    }

    fn update_file(&self, name: &Path, change: impl FnOnce(&mut Record)) -> Result<(), GrantError> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        let path = folder.join(name);
        let replace = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            let lock = File::options()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(folder.join("lock"))?;
            lock.lock()?;
            let mut record = match load(&path) {
                Err(error) if is_damage(&error) => {
                    fs::rename(&path, path.with_extension("damaged"))?;
                    Record::default()
                }
                record => record?,
            };
            record.version = VERSION;
            change(&mut record);
            let mut file = NamedTempFile::new_in(folder)?;
            io::Write::write_all(&mut file, &serde_json::to_vec_pretty(&record)?)?;
            file.persist(&path)?;
            Ok(())
        };
        replace().map_err(|source| GrantError { path, source })
    }
}

/// A chat's id comes from its file, so it is never part of a path.
fn file_name(chat: Option<&str>) -> String {
    chat.map_or("project".into(), |id| Digest::of(id).to_string()) + ".json"
}

fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidData | ErrorKind::UnexpectedEof
    )
}

fn load(path: &Path) -> io::Result<Record> {
    let record: serde_json::Value = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Record::default()),
        bytes => serde_json::from_slice(&bytes?)?,
    };
    if record["version"].as_u64() > Some(VERSION.into()) {
        return Err(io::Error::other("a newer vibing.nvim wrote them"));
    }
    Ok(serde_json::from_value(record)?)
}

/// For a failure whose only effect is that the user is asked again.
pub(super) fn log<T>(result: Result<T, GrantError>) -> Option<T> {
    result.inspect_err(|error| tracing::warn!("{error}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grants_of_a_subfolder_move_to_its_project_and_name_the_same_files() {
        let (state, top) = (tempfile::tempdir().unwrap(), Path::new("/nonexistent/top"));
        let (state, folder) = (state.path(), top.join("pkg"));
        let rules = ["Edit(./src/**)".into(), "Bash(./check:*)".into()];
        let old = Grants::stored_under(state, &folder);
        old.add("chat", Scope::Project, &rules).unwrap();
        old.set_provider("chat", "ollama").unwrap();
        old.trust(".mcp.json", Digest::of("servers")).unwrap();
        let project = Project {
            main: top.into(),
            work_tree: top.into(),
        };
        Grants::migrate(state, &folder, &project).unwrap();

        let new = Grants::stored_under(state, top);
        assert_eq!(
            new.read(None).rules,
            ["Edit(./pkg/src/**)", "Bash(./check:*)"]
        );
        assert_eq!(new.provider("chat").as_deref(), Some("ollama"));
        assert_eq!(new.trusted(), ["pkg/.mcp.json"]);
        assert_eq!(old.list("chat"), []);
    }
}
