//! Finding the secrets that a program may print: those in the project's secret files, and those in the
//! environment.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use vibing_core::environment::Environment;
use vibing_core::secrets::{KnownSecrets, Scanner, holds_private_key, is_secret_path};

use crate::project::{Project, holds_home};
use crate::workspace::{disk, expand};

/// Larger files, such as a Terraform state, are left to the patterns.
const LARGEST_FILE: u64 = 64 << 10;
/// How many words of a command or a terminal are tried as the name of a file.
const MOST_WORDS: usize = 2000;
/// The search for secret files in subfolders looks at this many, those nearest to the top first.
const MOST_FOLDERS: usize = 1000;
/// How long the result of that search is reused.
const SEARCH_LIFETIME: Duration = Duration::from_secs(60);
const DEPENDENCY_FOLDERS: [&str; 5] = ["node_modules", "target", "vendor", "venv", "__pycache__"];

/// A scanner for text that was made in `folder`: a program's output, a chat, a report. It also knows
/// the secret files that `mentions` names, which is the command, or else the text itself. It blocks.
pub fn scanner(folder: &Path, environment: &Environment, mentions: &str) -> Scanner {
    let mut known = KnownSecrets::new();
    for (name, value) in environment.all() {
        known.add_variable(&name.to_string_lossy(), value.as_encoded_bytes());
    }
    let Project { main, work_tree } = Project::of(folder);
    let mut files: BTreeSet<_> = files_below(&work_tree).into_iter().collect();
    let folders = BTreeSet::from([folder, &work_tree, &main]);
    files.extend(folders.into_iter().flat_map(files_in));
    let words = mentions.rsplit(|it: char| it.is_whitespace() || "\"'`=:;|&<>()".contains(it));
    let words: BTreeSet<_> = words.filter(|it| !it.is_empty()).take(MOST_WORDS).collect();
    let home = std::env::home_dir().unwrap_or_default();
    files.extend(words.into_iter().map(|word| expand(word, folder, &home)));
    for path in files {
        let is_small = fs::metadata(&path).is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE);
        let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy();
        // A history is a list of commands, most of which are harmless and will be seen again.
        if is_small
            && !name.ends_with("_history")
            && let Ok(Some(content)) = disk::read(&path)
        {
            let is_key_file = content.starts_with(b"-----") && holds_private_key(&content);
            if is_key_file || is_secret_path(&name) {
                known.add_file(&disk::as_utf8(&content));
            }
        }
    }
    Scanner::likely(known)
}

/// The scanners of many projects, each made once.
pub struct Scanners {
    environment: Environment,
    by_project: Mutex<BTreeMap<PathBuf, Arc<Scanner>>>,
}

impl Scanners {
    pub fn new(environment: Environment) -> Self {
        Self {
            environment,
            by_project: Mutex::default(),
        }
    }

    /// Without a project, it only knows the forms of secrets.
    pub fn of(&self, project: Option<&Path>) -> Arc<Scanner> {
        let Some(project) = project else {
            return Arc::new(Scanner::likely(KnownSecrets::new()));
        };
        let mut scanners = self.by_project.lock();
        let new = || Arc::new(scanner(project, &self.environment, ""));
        scanners.entry(project.into()).or_insert_with(new).clone()
    }
}

/// The secret files in the subfolders of `top`, as in `apps/api/.env`.
fn files_below(top: &Path) -> Vec<PathBuf> {
    static FOUND: Mutex<BTreeMap<PathBuf, (Instant, Vec<PathBuf>)>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock();
    found.retain(|_, (time, _)| time.elapsed() < SEARCH_LIFETIME);
    let search = || {
        let mut folders = VecDeque::from_iter((!holds_home(top)).then(|| top.to_owned()));
        let (mut files, mut searched) = (Vec::new(), 0);
        while let Some(folder) = folders.pop_front().filter(|_| searched < MOST_FOLDERS) {
            searched += 1;
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let name = entry.file_name().to_string_lossy().into_owned();
                if !entry.file_type().is_ok_and(|it| it.is_dir()) {
                    files.extend(is_secret_path(&name).then(|| entry.path()));
                } else if !name.starts_with('.') && !DEPENDENCY_FOLDERS.contains(&&*name) {
                    folders.push_back(entry.path());
                }
            }
        }
        (Instant::now(), files)
    };
    found.entry(top.into()).or_insert_with(search).1.clone()
}

/// The files directly in `folder` whose names say that they hold secrets, ignored by git or not.
pub(crate) fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let secret = entries.filter(|entry| is_secret_path(&entry.file_name().to_string_lossy()));
    secret
        .map(|entry| entry.path())
        .filter(|path| path.is_file())
}
