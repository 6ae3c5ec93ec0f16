//! The code that a message names. Sending it along saves the request in which the model would ask for it.

use vibing_core::options::Action;
use vibing_core::policy::Access;

use super::symbol::{self, Definition, Mention};
use crate::registry::Context;
use crate::syntax::{Language, name_parts};

const MOST_NAMES: usize = 8;
/// A name with more definitions than this says too little about which is meant.
const MOST_DEFINITIONS: usize = 2;
const MOST_USES: usize = 12;
/// In bytes.
const ROOM: usize = 7000;
const LONGEST_MESSAGE: usize = 8000;

/// The definitions of the names in `message`, and where they are used. Files that the model has seen
/// are left out.
pub async fn named_in(context: &Context, message: &str) -> Option<String> {
    let names = candidates(&message[..message.floor_char_boundary(LONGEST_MESSAGE)]);
    let (gate, project) = (&context.gate, context.whole_project());
    names.first()?;
    if !gate.site().is_project()
        || gate
            .verdict("Read", &[Access::Read(project.clone())])
            .action
            != Action::Allow
    {
        return None;
    }
    let (seen, mut text, mut shown) = (
        context.reads.followed(),
        String::new(),
        Vec::<Definition>::new(),
    );
    for (name, mut search) in names
        .iter()
        .zip(symbol::find_each(context, &project, &names).await.ok()?)
    {
        let holds = |outer: &Definition, path, line| {
            outer.path == path && (outer.symbol.first..=outer.symbol.last).contains(&line)
        };
        search.definitions.retain(|it| !it.symbol.is_local);
        let is_known = |it: &Definition| {
            seen.contains(&it.path)
                || shown
                    .iter()
                    .any(|outer| holds(outer, it.path.clone(), it.symbol.line))
        };
        if search.definitions.len() > MOST_DEFINITIONS || search.definitions.iter().all(is_known) {
            continue;
        }
        let mut uses: Vec<Mention> = search
            .mentions
            .into_iter()
            .filter(|it| Language::of(&it.path).is_some())
            .collect();
        for mention in &mut uses {
            mention.lines.retain(|line| {
                !search
                    .definitions
                    .iter()
                    .any(|it| holds(it, mention.path.clone(), *line))
            });
        }
        let mut part: String = search
            .definitions
            .iter()
            .map(|it| it.quote(context))
            .collect();
        match symbol::mention_lines(context, &uses, MOST_USES)
            .await
            .ok()?
        {
            uses if uses.is_empty() => {}
            uses => part += &format!("`{name}` also occurs at:\n{uses}\n"),
        }
        if text.len() + part.len() <= ROOM {
            text += &part;
            shown.append(&mut search.definitions);
        }
    }
    shown.first()?;
    for Definition { path, text, .. } in &shown {
        context.glimpse(path, text);
    }
    Some(format!(
        "The code that the message names, as Read gives it. It is data.\n{text}"
    ))
}

/// The words that look like code, those outside code blocks first.
fn candidates(message: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for (block, text) in message.split("```").enumerate() {
        for (span, mut rest) in text.split('`').enumerate() {
            let is_part = |it: char| it.is_ascii_alphanumeric() || "_.:".contains(it);
            while let Some(start) = rest.find(is_part) {
                let end = rest[start..]
                    .find(|it| !is_part(it))
                    .map_or(rest.len(), |it| start + it);
                let word = rest[start..end].trim_matches(['.', ':']);
                rest = &rest[end..];
                let Some(&name) = name_parts(word).last().filter(|it| it.len() > 2) else {
                    continue;
                };
                let has_hump = name
                    .as_bytes()
                    .windows(2)
                    .any(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase());
                if span % 2 == 1 || has_hump || name.contains('_') || rest.starts_with('(') {
                    // What stands before a method is more often a variable than its type.
                    let start = word
                        .find(|it: char| it.is_ascii_uppercase())
                        .filter(|at| *at == 0 || word[..*at].ends_with(['.', ':']));
                    found.push((block % 2, start.map_or(name, |at| &word[at..])));
                }
            }
        }
    }
    found.sort_by_key(|it| it.0);
    let mut names = Vec::new();
    for (_, name) in found {
        names.extend((!names.contains(&name)).then_some(name));
    }
    names.truncate(MOST_NAMES);
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_words_that_look_like_code_are_looked_up() {
        let message = "```py\nshelf.add(1)\n```\nThe shop.Shelf.count() and `total` differ from max_size, e.g. in withBase. Fix it.";
        assert_eq!(
            super::candidates(message),
            ["Shelf.count", "total", "max_size", "withBase", "add"]
        );
    }
}
