//! Listing folders, on several threads.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::PathBuf;

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode, OFlags, Stat};
use rustix::io::Errno;

const MOST_THREADS: usize = 8;

/// A folder to look at.
pub struct Visit {
    pub path: PathBuf,
    /// The names in it that may have changed. `None` stands for all, in its subfolders too.
    pub names: Option<Vec<OsString>>,
    /// The outermost folder at or above it that is new.
    pub new_folder: Option<PathBuf>,
}

/// Names, each with its status if it exists. It is `None` if the folder cannot be read.
pub type Listing = Option<Vec<(OsString, Option<Stat>)>>;

/// Returns the listings in the order of the visits.
pub fn all(visits: &[Visit]) -> Vec<Listing> {
    let mut listings = vec![None; visits.len()];
    let queue = Mutex::new(visits.iter().zip(&mut listings));
    let take = || queue.lock().next();
    let work = || {
        while let Some((visit, listing)) = take() {
            *listing = list(visit);
        }
    };
    std::thread::scope(|scope| {
        if visits.len() > MOST_THREADS {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            for _ in 1..cores.min(MOST_THREADS) {
                scope.spawn(work);
            }
        }
        work();
    });
    listings
}

fn list(visit: &Visit) -> Listing {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let folder = rustix::fs::open(&visit.path, flags, Mode::empty()).ok()?;
    let names = match &visit.names {
        Some(names) => names.clone(),
        None => (fs::read_dir(&visit.path).ok()?)
            .map(|entry| Some(entry.ok()?.file_name()))
            .collect::<Option<_>>()?,
    };
    let listed =
        names.into_iter().filter(|it| !is_editors(it)).map(|name| {
            match rustix::fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(file) => Some((name, Some(file))),
                Err(Errno::NOENT) => Some((name, None)),
                Err(_) => None,
            }
        });
    listed.collect()
}

/// Whether an editor makes such files for itself: swap and undo files, locks, and our temporary ones.
fn is_editors(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let is_swap = matches!(name, [.., b'.', b's', b'w', b'a'..=b'p']);
    let is_temporary = name.starts_with(b".#") || name.starts_with(b".vibing-");
    is_temporary || name.starts_with(b".") && (is_swap || name.ends_with_str(".un~"))
}
