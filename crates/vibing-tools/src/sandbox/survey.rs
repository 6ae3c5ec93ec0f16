//! Finding the files in a folder that commands may not read, or may not change.
//!
//! A folder is listed again only when its own stamp has changed, so a later survey costs one `lstat`
//! for each folder.

use std::collections::{HashMap, VecDeque};
use std::fs::{DirEntry, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use vibing_core::digest::Digest;
use vibing_core::policy::{Policy, RuleError, is_protected_name};
use vibing_core::secrets::is_plain_source;

use super::secrecy::{self, READ_BYTES, Secrecy};
use crate::gate::{Gate, LanguageServer};
use crate::ledger::Stamp;

/// The folders beyond this many are hidden, the deepest first.
const MOST_FOLDERS: usize = 200_000;
/// How many surveys are remembered.
const MOST_SURVEYS: usize = 8;
/// Files are opened to look for a private key only in folders with at most this many entries.
const MOST_OPENED: usize = 200;

/// These hold packages, wherever they are and whether or not git ignores them.
const PACKAGES: [&str; 2] = ["node_modules", "site-packages"];

/// All that decides how a file is treated.
#[derive(Clone)]
pub struct Rules {
    pub policy: Arc<Policy>,
    refused_servers: Vec<&'static LanguageServer>,
    root: PathBuf,
}

impl Rules {
    pub fn of(gate: &Gate) -> Result<Self, RuleError> {
        Ok(Self {
            policy: gate.policy()?,
            refused_servers: gate.language_servers().refused(),
            root: gate.site().root.clone(),
        })
    }

    fn key(&self) -> Digest {
        Digest::of(format!(
            "{:?}",
            (self.policy.file_rules(), &self.refused_servers, &self.root)
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Hidden {
        is_folder: bool,
    },
    /// Programs need it, so it is shown without the lines that hold secrets.
    Settings,
    /// Its name or a rule says that an edit of it asks.
    Protected,
}

struct Listing {
    /// `None` if the folder may have changed again within the same stamp.
    stamp: Option<Stamp>,
    folders: Vec<PathBuf>,
    marks: Vec<(PathBuf, Mark)>,
}

type Listings = Arc<Mutex<HashMap<PathBuf, Listing>>>;

/// The latest used comes last.
static SURVEYS: Mutex<Vec<((PathBuf, Digest), Listings)>> = Mutex::new(Vec::new());

fn remembered(top: &Path, rules: &Rules) -> Listings {
    let (key, mut surveys) = ((top.to_owned(), rules.key()), SURVEYS.lock());
    let known = surveys.extract_if(.., |it| it.0 == key).next();
    let listings = known.map(|it| it.1).unwrap_or_default();
    surveys.push((key, listings.clone()));
    if surveys.len() > MOST_SURVEYS {
        surveys.remove(0);
    }
    listings
}

/// The marked paths under `top`. It does not look into folders that a build makes again, unless it has
/// before: a command can make any folder look like one. Blocks.
pub fn survey(
    top: &Path,
    rules: &Rules,
    is_rebuilt: impl Fn(&Path) -> bool,
) -> Vec<(PathBuf, Mark)> {
    let listings = remembered(top, rules);
    let mut listings = listings.lock();
    let (mut old, now) = (std::mem::take(&mut *listings), SystemTime::now());
    let (mut marks, mut queue) = (Vec::new(), VecDeque::from([top.to_owned()]));
    let judge = Judge::new(rules);
    while let Some(folder) = queue.pop_front() {
        let known = old.remove(&folder);
        let Ok(status) = rustix::fs::lstat(&folder) else {
            continue;
        };
        let stamp = Stamp::of(&status);
        let listing = match known {
            None if is_rebuilt(&folder) => continue,
            Some(known) if known.stamp == Some(stamp) => Some(known),
            _ if status.st_mode & 0o500 != 0o500 => None,
            _ if listings.len() >= MOST_FOLDERS || rules.policy.hides_folder(&folder) => None,
            _ => judge.list(&folder, Some(stamp).filter(|it| !it.is_fresh(now))),
        };
        // A command could make an unreadable folder readable again.
        let Some(listing) = listing else {
            marks.push((folder, Mark::Hidden { is_folder: true }));
            continue;
        };
        marks.extend_from_slice(&listing.marks);
        queue.extend(listing.folders.iter().cloned());
        listings.insert(folder, listing);
    }
    marks
}

type PathTest<'a, T> = Box<dyn Fn(&Path) -> T + 'a>;

struct Judge<'a> {
    rules: &'a Rules,
    /// Whether more than its name can mark a file.
    has_rules: bool,
    secrecy: PathTest<'a, Option<Secrecy>>,
    restricts_write: PathTest<'a, bool>,
}

impl<'a> Judge<'a> {
    fn new(rules: &'a Rules) -> Self {
        Self {
            rules,
            has_rules: rules.policy.hides_files()
                || rules.policy.protects_files()
                || !rules.refused_servers.is_empty(),
            secrecy: Box::new(secrecy::by_path(&rules.policy, &rules.root)),
            restricts_write: Box::new(rules.policy.write_restriction()),
        }
    }

    fn list(&self, folder: &Path, stamp: Option<Stamp>) -> Option<Listing> {
        let entries: Vec<DirEntry> = folder.read_dir().ok()?.collect::<Result<_, _>>().ok()?;
        let (mut folders, mut marks) = (Vec::new(), Vec::new());
        for entry in &entries {
            let (name, kind) = (entry.file_name(), entry.file_type().ok()?);
            if !self.has_rules && !kind.is_dir() && name.to_str().is_some_and(is_plain_source) {
                continue;
            }
            let (path, name) = (entry.path(), name.to_string_lossy());
            if self.is_protected(&path, &name) {
                marks.push((path.clone(), Mark::Protected));
            }
            if !kind.is_dir() {
                let may_open = kind.is_file() && entries.len() <= MOST_OPENED;
                marks.extend(self.mark(&path, may_open).map(|mark| (path, mark)));
            } else if name != ".git" && !PACKAGES.contains(&&*name) {
                folders.push(path);
            }
        }
        Some(Listing {
            stamp,
            folders,
            marks,
        })
    }

    fn is_protected(&self, path: &Path, name: &str) -> bool {
        let Rules {
            root,
            refused_servers,
            ..
        } = self.rules;
        let builds_with = |server: &&LanguageServer| {
            path.strip_prefix(root)
                .is_ok_and(|it| server.builds_with(it))
        };
        is_protected_name(name)
            || (self.restricts_write)(path)
            || refused_servers.iter().any(builds_with)
    }

    fn mark(&self, path: &Path, may_open: bool) -> Option<Mark> {
        let secrecy = (self.secrecy)(path)?;
        if secrecy == Secrecy::Settings {
            // Its content can change while its folder does not, so each plan reads it.
            return Some(Mark::Settings);
        }
        let read = || {
            let (mut file, mut start) = (File::open(path).ok()?.take(READ_BYTES), Vec::new());
            file.read_to_end(&mut start).ok().map(|_| start)
        };
        let content = (may_open && secrecy != Secrecy::Secret)
            .then(read)
            .flatten();
        let is_secret = secrecy.is_confirmed(&self.rules.policy, path, content.as_deref());
        is_secret.then_some(Mark::Hidden { is_folder: false })
    }
}
