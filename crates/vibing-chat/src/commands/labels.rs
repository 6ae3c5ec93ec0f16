//! What the list of chats shows and sorts by: `/title`, `/tag` and `/pin`.

use vibing_core::chat::frontmatter::Value;

use super::confirm;
use super::subject::ask_for_title;
use crate::chat::Chat;
use crate::{Error, Result};

pub fn set_title(chat: &mut Chat, title: &str) -> Result<()> {
    if title.is_empty() {
        return ask_for_title(chat, set_title);
    }
    chat.text.set("title", Value::Text(title))?;
    confirm(chat, &format!("The title is now: {title}"))
}

pub fn change_tags(chat: &mut Chat, words: &str) -> Result<()> {
    let mut tags = chat.text.frontmatter()?.tags.unwrap_or_default();
    let words: Vec<_> = words
        .split([' ', ','])
        .filter(|it| !it.is_empty())
        .collect();
    for word in &words {
        let tag = word.trim_start_matches(['-', '#']);
        let known = tags
            .iter()
            .position(|it| it.to_lowercase() == tag.to_lowercase());
        match (word.starts_with('-'), known) {
            (true, Some(index)) => drop(tags.remove(index)),
            (true, None) => return Err(Error::refused(format!("There is no tag `{tag}`."))),
            (false, None) if !tag.is_empty() => tags.push(tag.into()),
            (false, _) => {}
        }
    }
    let (value, note) = match tags.is_empty() {
        true => (Value::Unset, "This chat has no tags.".into()),
        false => (Value::List(&tags), format!("Tags: {}", tags.join(", "))),
    };
    if words.is_empty() {
        chat.note(&note);
        return Ok(());
    }
    chat.text.set("tags", value)?;
    confirm(chat, &note)
}

pub fn toggle_pin(chat: &mut Chat) -> Result<()> {
    let (value, note) = match chat.text.frontmatter()?.pinned {
        Some(true) => (Value::Unset, "Unpinned."),
        _ => (Value::Flag(true), "Pinned to the top of :VibingChats."),
    };
    chat.text.set("pinned", value)?;
    confirm(chat, note)
}
