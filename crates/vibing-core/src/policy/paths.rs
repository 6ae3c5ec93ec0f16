//! Gitignore patterns, anchored at the project, the home folder or the root.
//!
//! All the patterns of a list are matched in one pass, so the cost hardly grows with their number.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::access::{Lookup, Place, Resolver};
use super::site::Site;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct PathPattern {
    anchor: Anchor,
    /// Relative to the anchor. What matches a folder matches all in it, so empty is everything.
    glob: String,
    /// Starts with `!`: takes back what earlier patterns of its rule matched.
    pub negated: bool,
    /// Has no wildcard, and so names one thing.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Anchor {
    /// `name`, `**/a/b`.
    Anywhere,
    /// `a/b`, `./a`.
    Project,
    /// `/a`, which is from the project, but which people also write for an absolute path.
    Slash,
    /// `../a`.
    Beside,
    Home,
    Root,
}

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

impl PathPattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let negated = text.starts_with('!');
        let text = &text[usize::from(negated)..];
        let prefixes = [
            ("//", Anchor::Root),
            ("~/", Anchor::Home),
            ("/", Anchor::Slash),
            ("./", Anchor::Project),
            ("**/", Anchor::Anywhere),
        ];
        let prefixed =
            (prefixes.iter()).find_map(|(p, anchor)| Some((*anchor, text.strip_prefix(p)?)));
        let (anchor, rest) = prefixed.unwrap_or(match text {
            "" => return Err("a path is empty".into()),
            "~" => (Anchor::Home, ""),
            "." => (Anchor::Project, ""),
            _ if text.starts_with("../") => (Anchor::Beside, text),
            _ if text.trim_end_matches('/').contains('/') => (Anchor::Project, text),
            _ => (Anchor::Anywhere, text),
        });
        let mut parts: Vec<&str> = rest
            .split('/')
            .filter(|p| !matches!(*p, "" | "."))
            .collect();
        if (parts.iter().skip_while(|part| **part == "..")).any(|part| *part == "..") {
            return Err("`..` can only start a path".into());
        }
        parts.pop_if(|last| *last == "**");
        let glob = parts.join("/");
        compile(&glob).map_err(|error| error.kind().to_string())?;
        Ok(Self {
            anchor: if glob.starts_with("../") {
                Anchor::Beside
            } else {
                anchor
            },
            glob,
            negated,
            exact: first_wildcard(text).is_none(),
        })
    }

    /// The same pattern for a project whose root is `base`, as an absolute one. `None` if it does not
    /// count from the project's root.
    pub fn anchored_at(&self, base: &Path) -> Option<String> {
        let (mut base, mut glob) = (base, self.glob.as_str());
        while let Some(rest) = glob.strip_prefix("../") {
            (base, glob) = (base.parent().unwrap_or(base), rest);
        }
        matches!(
            self.anchor,
            Anchor::Project | Anchor::Slash | Anchor::Beside
        )
        .then(|| format!("/{}/{glob}", escape(&base.to_string_lossy())))
    }

    /// The part before the first wildcard, from each folder that the pattern can start in.
    pub fn fixed_parts(&self, site: &Site) -> Vec<PathBuf> {
        let bases: &[&Path] = match self.anchor {
            Anchor::Anywhere => &[],
            Anchor::Project | Anchor::Beside => &[&site.root],
            Anchor::Slash => &[&site.root, Path::new("/")],
            Anchor::Home => &[&site.home],
            Anchor::Root => &[Path::new("/")],
        };
        let parts = self
            .glob
            .split('/')
            .take_while(|it| first_wildcard(it).is_none());
        let add = |path: PathBuf, part: &str| match part {
            ".." => path.parent().unwrap_or(&path).to_owned(),
            "" => path,
            _ => path.join(part.replace('\\', "")),
        };
        bases
            .iter()
            .map(|base| parts.clone().fold(base.to_path_buf(), add))
            .collect()
    }

    /// Whether the pattern is this one file, and not a folder above it or a wildcard.
    pub fn names_file(&self, place: &Place) -> bool {
        let name = place.resolved.file_name().unwrap_or_default();
        self.exact && self.glob.rsplit('/').next() == Some(&escape(&name.to_string_lossy()))
    }

    /// A path that the pattern matches, to tell what sort of file it is meant for.
    pub fn example(&self) -> String {
        self.glob.replace('*', "")
    }
}

/// `path`, as a pattern that matches only itself.
pub(super) fn escape(path: &str) -> String {
    let mut escaped = String::new();
    for c in path.chars() {
        if WILDCARDS.contains(&c) || "]}\\".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

fn first_wildcard(glob: &str) -> Option<usize> {
    let mut escaped = false;
    glob.find(|c| {
        let found = !escaped && WILDCARDS.contains(&c);
        escaped = !escaped && c == '\\';
        found
    })
}

fn compile(glob: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).build()
}

/// Numbered patterns, compiled.
#[derive(Debug, Default)]
pub(super) struct PathSet {
    /// Ignores letter case, as some file systems do, and looks at both spellings of a place.
    loose: bool,
    in_project: Globs,
    absolute: Globs,
}

#[derive(Debug, Default)]
struct Globs {
    set: GlobSet,
    /// For each glob: the number of its pattern, and whether it also holds outside the project.
    owners: Vec<(usize, bool)>,
}

impl PathSet {
    pub fn new<'a>(
        patterns: impl Iterator<Item = &'a PathPattern>,
        loose: bool,
        site: &Site,
        resolve: Resolver,
    ) -> Result<Self, globset::Error> {
        let (mut in_project, mut absolute) = (Vec::new(), Vec::new());
        for (number, PathPattern { anchor, glob, .. }) in patterns.enumerate() {
            let base = match anchor {
                Anchor::Root => Some(Path::new("/")),
                Anchor::Slash if loose && !glob.is_empty() => Some(Path::new("/")),
                Anchor::Home => Some(site.home.as_path()),
                Anchor::Beside => Some(site.root.as_path()),
                _ => None,
            };
            // A rule that narrows may have been meant from the working folder.
            let is_relative = matches!(anchor, Anchor::Project | Anchor::Slash | Anchor::Beside);
            let is_below = site.folder != site.root && site.folder.starts_with(&site.root);
            let folder = (loose && is_relative && is_below).then_some(site.folder.as_path());
            for glob in base
                .into_iter()
                .chain(folder)
                .flat_map(|base| spellings(base, glob, resolve))
            {
                absolute.push((glob, (number, true)));
            }
            match anchor {
                Anchor::Anywhere if glob.is_empty() => {
                    in_project.push(("**".into(), (number, loose)))
                }
                Anchor::Anywhere => in_project.push((format!("**/{glob}"), (number, loose))),
                Anchor::Project | Anchor::Slash => in_project.push((glob.clone(), (number, false))),
                _ => {}
            }
        }
        Ok(Self {
            loose,
            in_project: Globs::new(in_project, loose)?,
            absolute: Globs::new(absolute, loose)?,
        })
    }

    /// The numbers of the patterns that match the place or a folder above it, in order.
    pub fn matches(&self, place: &Place, root: &Path) -> Vec<usize> {
        let mut found = Vec::new();
        self.collect(&place.resolved, root, &mut found);
        if self.loose && place.spelled.as_os_str() != place.resolved.as_os_str() {
            self.collect(&place.spelled, root, &mut found);
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn collect(&self, path: &Path, root: &Path, found: &mut Vec<usize>) {
        if self.in_project.owners.is_empty() && self.absolute.owners.is_empty() {
            return;
        }
        let (path, root) = (self.text(path), self.text(root));
        let inside = Path::new(&*path).strip_prefix(&*root).ok();
        let from_root = Path::new(path.trim_start_matches('/'));
        let relative = inside.unwrap_or(from_root);
        self.in_project.collect(relative, inside.is_some(), found);
        self.absolute.collect(from_root, true, found);
    }

    fn text<'a>(&self, path: &'a Path) -> Cow<'a, str> {
        let text = path.to_string_lossy();
        if self.loose {
            text.to_lowercase().into()
        } else {
            text
        }
    }
}

/// The glob from the root, both as written and with the links in its fixed part followed.
fn spellings(base: &Path, glob: &str, resolve: Resolver) -> Vec<String> {
    let special = glob.find(|c| WILDCARDS.contains(&c) || c == '\\');
    let fixed = special.map_or(glob.len(), |at| {
        glob[..at].rfind('/').map_or(0, |slash| slash + 1)
    });
    let (fixed, rest) = glob.split_at(fixed);
    let spell = |folder: PathBuf| {
        let glob = format!("{}/{rest}", escape(&folder.to_string_lossy()));
        glob.trim_matches('/').to_owned()
    };
    let places = resolve(Lookup::Path {
        folder: base,
        path: fixed.as_ref(),
    })
    .into_iter();
    let mut globs: Vec<_> = places
        .flat_map(|p| [p.spelled, p.resolved])
        .map(spell)
        .collect();
    globs.dedup();
    globs
}

impl Globs {
    fn new(globs: Vec<(String, (usize, bool))>, loose: bool) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        let mut owners = Vec::new();
        for (glob, owner) in globs {
            let glob = if loose { glob.to_lowercase() } else { glob };
            set.add(compile(if glob.is_empty() { "**" } else { &glob })?);
            owners.push(owner);
        }
        let set = set.build()?;
        Ok(Self { set, owners })
    }

    fn collect(&self, path: &Path, inside: bool, found: &mut Vec<usize>) {
        if self.owners.is_empty() {
            return;
        }
        let named = |above: &&Path| !above.as_os_str().is_empty() || *above == path;
        for path in path.ancestors().filter(named) {
            let hits = self.set.matches_candidate(&Candidate::new(path));
            let owners = hits.into_iter().map(|hit| self.owners[hit]);
            found.extend(
                owners
                    .filter(|(_, anywhere)| inside || *anywhere)
                    .map(|(n, _)| n),
            );
        }
    }
}
