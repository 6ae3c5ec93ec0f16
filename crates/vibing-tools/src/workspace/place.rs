//! Spelling and resolving paths.

use std::fs;
use std::path::{Component, Path, PathBuf};

use vibing_core::policy::Place;

/// More than any kernel follows, so a path that exhausts this cannot be opened either.
const MOST_LINKS: u32 = 64;

pub fn place(path: &Path) -> Place {
    Place {
        spelled: fold(path),
        resolved: resolve(path),
    }
}

/// A path that may start with `~`, or be relative to `folder`.
pub fn expand(path: &str, folder: &Path, home: &Path) -> PathBuf {
    let in_home = Path::new(path).strip_prefix("~");
    in_home.map_or_else(|_| folder.join(path), |rest| home.join(rest))
}

/// Removes `.` and `..` without looking at the disk.
fn fold(path: &Path) -> PathBuf {
    follow(PathBuf::new(), path, &mut 0)
}

/// Follows links as far as the path exists. That includes a dangling link, since a write through
/// it would create its target.
pub fn resolve(path: &Path) -> PathBuf {
    let mut links = MOST_LINKS;
    fs::canonicalize(path).unwrap_or_else(|_| {
        let path = follow(PathBuf::new(), path, &mut links);
        // Where letter case is ignored, only the system knows how the existing part is spelled.
        let mut spellings = path.ancestors().filter_map(|existing| {
            let rest = path.strip_prefix(existing).ok()?;
            Some(fold(&fs::canonicalize(existing).ok()?.join(rest)))
        });
        spellings.next().unwrap_or_else(|| path.clone())
    })
}

fn follow(mut reached: PathBuf, path: &Path, links: &mut u32) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                reached.pop();
            }
            name => {
                reached.push(name);
                if *links > 0
                    && let Ok(target) = fs::read_link(&reached)
                {
                    *links -= 1;
                    reached.pop();
                    reached = follow(reached, &target, links);
                }
            }
        }
    }
    reached
}
