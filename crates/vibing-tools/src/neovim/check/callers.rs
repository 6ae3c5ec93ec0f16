//! Finding the files that a change may break, which most servers check only once they are open.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vibing_core::merge;

use super::Change;
use crate::files::symbol;
use crate::registry::Context;
use crate::syntax::{Language, Outline, Symbol, share_symbols};
use crate::workspace::blocking;

/// Other files use these by the name of their type.
const CONSTRUCTORS: [&str; 4] = ["__init__", "constructor", "initialize", "new"];
/// Other files import these by the name of their folder.
const FOLDER_MODULES: [&str; 4] = ["__init__", "index", "init", "mod"];

/// The nearest to the changed file come first.
pub async fn find(context: &Context, change: &Change<'_>) -> Option<Vec<PathBuf>> {
    let (path, before) = (change.path.to_owned(), change.before?.to_vec());
    let (file, after) = (path.clone(), change.after.unwrap_or_default().to_vec());
    let names = blocking(move || affected_names(&file, &before, &after)).await;
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    names.first()?;
    let file = path.clone();
    let is_other = move |it: &Path| it != file && share_symbols(it, &file);
    let mentions = symbol::mentions(context, &context.whole_project(), &names, is_other)
        .await
        .ok()?;
    let callers: BTreeSet<_> = mentions.into_iter().flatten().map(|it| it.path).collect();
    let mut callers = Vec::from_iter(callers);
    callers.sort_by_key(|it| {
        std::cmp::Reverse(it.iter().zip(&path).take_while(|(a, b)| a == b).count())
    });
    Some(callers)
}

/// The names by which other files use what has changed. A change inside a function's body matters only
/// if it may alter the type that is inferred for its result.
fn affected_names(path: &Path, before: &[u8], after: &[u8]) -> BTreeSet<String> {
    let (outline, old, new) = (
        Outline::of(path, before),
        merge::lines(before),
        merge::lines(after),
    );
    let infers_types = Language::of(path).is_some_and(Language::infers_return_types);
    let mut names = BTreeSet::new();
    for hunk in merge::hunks(&old, &new) {
        let changed = || old[hunk.old.clone()].iter().chain(&new[hunk.new.clone()]);
        let may_change_result = infers_types && changed().any(|it| it.contains_str("return"));
        let is_insertion = hunk.old.is_empty();
        let lines = hunk.old.start + 1..=hunk.old.end.max(hunk.old.start + 1);
        for line in lines.filter(|it| is_insertion || !old[it - 1].trim().is_empty()) {
            let mut around = outline
                .around(line)
                .filter(|it| !it.is_local && (!is_insertion || it.line < line));
            let Some(symbol) = around.next() else {
                names.extend(
                    module_name(path).filter(|_| !is_insertion || outline.symbols().is_empty()),
                );
                continue;
            };
            let is_header = (symbol.line..=symbol.header_end).contains(&line);
            if !symbol.is_function() || is_header || may_change_result {
                let parts = symbol
                    .path
                    .iter()
                    .rev()
                    .skip(usize::from(CONSTRUCTORS.contains(&symbol.name())));
                names.extend(
                    parts
                        .take(if symbol.is_function() { 1 } else { 2 })
                        .cloned(),
                );
            }
        }
    }
    // A caller can break on a type that it never names, by calling a function that takes it.
    let takes_changed = |it: &&Symbol| {
        let header = old
            .get(it.line - 1..it.header_end)
            .unwrap_or_default()
            .concat();
        let mut words = header.split(|it| !it.is_ascii_alphanumeric() && *it != b'_');
        !it.is_local
            && it.is_function()
            && words.any(|word| {
                word != it.name().as_bytes() && names.iter().any(|it| it.as_bytes() == word)
            })
    };
    let users: Vec<_> = outline
        .symbols()
        .iter()
        .filter(takes_changed)
        .map(|it| it.name().to_owned())
        .collect();
    names.extend(users);
    names
}

fn module_name(path: &Path) -> Option<String> {
    let stem = path.file_stem()?.to_str()?;
    Some(
        if FOLDER_MODULES.contains(&stem) {
            path.parent()?.file_name()?.to_str()?
        } else {
            stem
        }
        .into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_changes_that_others_can_see_have_callers() {
        let text = "import os\nclass Shelf:\n    def __init__(self, a):\n        pass\n    def count(\n        self,\n    ):\n        n = 1\n        return n\n";
        let names = |old, new| {
            let names = affected_names(
                "/shop/__init__.py".as_ref(),
                text.as_bytes(),
                text.replace(old, new).as_bytes(),
            );
            Vec::from_iter(names).join(" ")
        };
        assert_eq!(names("n = 1", "n = 2"), "");
        assert_eq!(names("import os\n", "import os\nimport re\n"), "");
        assert_eq!(names("return n", "return str(n)"), "count");
        assert_eq!(names("self,\n", "self,\n        more,\n"), "count");
        assert_eq!(names("self, a", "self"), "Shelf");
        assert_eq!(names("import os", "import re"), "shop");
        let [old, new] = ["", "; m: 1"]
            .map(|more| format!("interface O {{ n: 1{more} }}\nfunction run(o: O) {{}}\n"));
        assert!(affected_names("a.ts".as_ref(), old.as_bytes(), new.as_bytes()).contains("run"));
    }
}
