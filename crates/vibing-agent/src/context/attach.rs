//! Turns a draft into the message that is sent: its command expanded, and all that it mentions
//! attached, under the same read rules as the model's own calls.

use std::ops::RangeInclusive;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;
use vibing_core::chat::command::Command;
use vibing_core::chat::mention::{Draft, Mention};
use vibing_core::event::Event;
use vibing_core::history::{Entry, Told};
use vibing_core::message::{self, Block, Message, Role};
use vibing_core::policy::Access;

use super::Kind;
use crate::engine::Turn;
use crate::{Error, Result, tools};

const MAX_ATTACHMENT_BYTES: usize = 512 * 1024;
const MAX_LISTED: usize = 200;
const MEDIA: [&str; 6] = ["png", "jpg", "jpeg", "gif", "webp", "pdf"];

/// A mention that cannot be attached is an error. An entry of the `Context:` line whose file is gone
/// is only noted, since the original left such lines in its files.
pub async fn compose(turn: &Turn, draft: &Draft) -> Result<Entry> {
    let mut blocks = Vec::new();
    let mut attached: Vec<&Mention> = Vec::new();
    let mentions: Vec<_> = draft
        .mentions
        .iter()
        .filter_map(|it| resolved(turn, it))
        .collect();
    for mention in draft.context.iter().chain(&mentions) {
        if attached.contains(&mention) {
            continue;
        }
        attached.push(mention);
        match attach(turn, mention)
            .await
            .map_err(|problem| Error::refused(format!("Cannot attach {mention}: {problem}")))?
        {
            Some(attachment) => blocks.extend(attachment),
            None if mentions.contains(mention) => {
                return Err(Error::refused(format!(
                    "Cannot attach {mention}: there is no such file"
                )));
            }
            None => turn.host.event(Event::Note(format!(
                "Not attached, as it is gone: {mention}"
            ))),
        }
    }
    blocks.push(message::text(expand(turn, &draft.message)?));
    Ok(Entry::Said {
        message: Message::new(Role::User, blocks),
        told: Told::new(),
    })
}

/// `None` for a word after `@` that names no file, such as a decorator or a package.
fn resolved(turn: &Turn, mention: &Mention) -> Option<Mention> {
    let Mention::Bare(file) = mention else {
        return Some(delimited(turn, mention));
    };
    let workspace = &turn.context.workspace;
    let exists = |it: &Mention| matches!(it, Mention::File { path, .. } if path != "/" && workspace.place(path).resolved.exists());
    Some(delimited(turn, file)).filter(exists)
}

/// The longest start of `mention` that names something, or else `mention` as it is.
fn delimited(turn: &Turn, mention: &Mention) -> Mention {
    let workspace = &turn.context.workspace;
    let existing = |candidate: Mention| match &candidate {
        Mention::File { path, .. } if workspace.place(path).resolved.exists() => Some(candidate),
        Mention::File { path, lines } => Some(Mention::File {
            path: workspace.name(&workspace.find(path)?.spelled),
            lines: lines.clone(),
        }),
        Mention::Agent(name) => tools::agent_exists(turn, name)
            .unwrap_or(true)
            .then_some(candidate),
        _ => Some(candidate),
    };
    let mut candidates = [mention.clone()].into_iter().chain(mention.shorter());
    candidates
        .find_map(existing)
        .unwrap_or_else(|| mention.clone())
}

fn expand(turn: &Turn, message: &str) -> Result<String> {
    let Some(command) = Command::parse(message) else {
        return Ok(message.into());
    };
    match turn
        .situation
        .extensions
        .get(Kind::Skill, command.name)?
        .filter(|it| it.is_for_user())
    {
        Some(skill) if skill.body.is_empty() => {
            Err(Error::refused(format!("{} is empty", skill.path.display())))
        }
        Some(skill) => Ok(skill.expand(command.arguments)),
        None if Path::new("/").join(command.name).exists() => Ok(message.into()),
        None => Err(Error::refused(format!(
            "Unknown command /{}. /help lists the commands.",
            command.name
        ))),
    }
}

async fn attach(turn: &Turn, mention: &Mention) -> Result<Option<Vec<Block>>> {
    let text = match mention {
        Mention::File { path, lines } => return file(turn, mention, path, lines.as_ref()).await,
        Mention::Diagnostics => locations(turn, "context.diagnostics").await?,
        Mention::Quickfix => locations(turn, "context.quickfix").await?,
        Mention::Diff => super::diff(turn, &["HEAD"], "").await?,
        Mention::Bare(_) => return Ok(None),
        Mention::Selection => message::text_of(
            &turn
                .call("Editor", json!({ "operation": "selection" }))
                .await?,
        ),
        Mention::Buffer | Mention::Terminal => return buffer(turn, mention).await,
        Mention::Agent(name) if tools::agent_exists(turn, name)? => {
            format!("The user wants this done through the Agent tool, with subagent_type {name:?}.")
        }
        Mention::Agent(_) => {
            return Err(Error::refused("there is no such agent in .claude/agents/"));
        }
    };
    Ok(Some(vec![wrapped(mention, &text)?]))
}

async fn buffer(turn: &Turn, mention: &Mention) -> Result<Option<Vec<Block>>> {
    let workspace = &turn.context.workspace;
    let editor = workspace
        .editor()
        .ok_or_else(|| Error::refused("there is no editor"))?;
    let operation = if *mention == Mention::Terminal {
        "context.terminal"
    } else {
        "context.buffer"
    };
    let found = editor
        .call(operation, json!({}))
        .await
        .map_err(Error::refused)?;
    if let Some(path) = found["file"].as_str() {
        let path = workspace.name(&workspace.place(path).spelled);
        return file(
            turn,
            &Mention::File {
                path: path.clone(),
                lines: None,
            },
            &path,
            None,
        )
        .await;
    }
    let text = turn
        .call(
            "Editor",
            json!({ "operation": "read", "buffer": found["number"] }),
        )
        .await?;
    Ok(Some(vec![wrapped(mention, &message::text_of(&text))?]))
}

fn wrapped(mention: &Mention, text: &str) -> Result<Block> {
    if text.len() > MAX_ATTACHMENT_BYTES {
        let (size, limit) = (text.len() / 1024, MAX_ATTACHMENT_BYTES / 1024);
        return Err(Error::refused(format!(
            "it is too large: {size} KB, and the limit is {limit} KB. Mention a range of lines"
        )));
    }
    let text = if text.trim().is_empty() {
        "(empty)"
    } else {
        text.trim_end_matches('\n')
    };
    Ok(message::text(format!(
        "<attachment name={:?}>\n{text}\n</attachment>",
        mention.to_string()
    )))
}

async fn file(
    turn: &Turn,
    mention: &Mention,
    path: &str,
    lines: Option<&RangeInclusive<usize>>,
) -> Result<Option<Vec<Block>>> {
    let context = &turn.context;
    let place = context.workspace.place(path);
    let extension = place.resolved.extension().unwrap_or_default();
    if place.resolved.is_dir() {
        let listing = turn
            .call("Glob", json!({ "pattern": "**/*", "path": path }))
            .await?;
        return Ok(Some(vec![wrapped(mention, &message::text_of(&listing))?]));
    } else if MEDIA.iter().any(|it| extension.eq_ignore_ascii_case(it)) && place.resolved.is_file()
    {
        let media = turn.call("Read", json!({ "file_path": path })).await?;
        return Ok(Some(
            [wrapped(mention, "It follows.")?]
                .into_iter()
                .chain(media)
                .collect(),
        ));
    }
    context
        .gate
        .authorise("Read", &[Access::Read(place.clone())], || None)
        .await
        .map_err(Error::refused)?;
    let document = context
        .workspace
        .load(&place.resolved)
        .await
        .map_err(Error::refused)?;
    let Some(content) = document.content() else {
        return Ok(None);
    };
    let text = context
        .workspace
        .decode(&document, content)
        .await
        .map_err(Error::refused)?;
    if text.contains(&0) {
        return Err(Error::refused("it is a binary file"));
    }
    let text = String::from_utf8_lossy(&text);
    let all = text.trim_start_matches('\u{feff}').lines();
    let range = lines.cloned().unwrap_or(1..=usize::MAX);
    let chosen: Vec<_> = (1..)
        .zip(all)
        .filter(|(number, _)| range.contains(number))
        .map(|(_, line)| line)
        .collect();
    if lines.is_some() && chosen.is_empty() {
        return Err(Error::refused("the file has no such lines"));
    }
    let block = wrapped(mention, &chosen.join("\n"))?;
    let authorised = context.gate.authorise_text("Read", &place, text.as_bytes());
    authorised.await.map_err(Error::refused)?;
    context.note_read(&place.resolved, content);
    turn.situation.visit(context, path);
    Ok(Some(vec![block]))
}

#[derive(Deserialize)]
struct Location {
    /// Empty for a line of a compiler's output that points nowhere.
    path: String,
    line: u64,
    text: String,
}

async fn locations(turn: &Turn, operation: &str) -> Result<String> {
    let (workspace, gate) = (&turn.context.workspace, &turn.context.gate);
    let editor = workspace
        .editor()
        .ok_or_else(|| Error::refused("there is no editor"))?;
    let listed = editor
        .call(operation, json!({}))
        .await
        .map_err(Error::refused)?;
    let listed = listed
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| Location::deserialize(it).ok());
    let mut lines = listed.filter_map(|Location { path, line, text }| {
        if path.is_empty() {
            return Some(text);
        }
        let place = workspace.place(&path);
        gate.may_read(&place)
            .then(|| format!("{}:{line}: {text}", workspace.name(&place.resolved)))
    });
    let mut shown: Vec<_> = lines.by_ref().take(MAX_LISTED).collect();
    shown.extend(
        Some(lines.count())
            .filter(|&more| more > 0)
            .map(|more| format!("… and {more} more")),
    );
    // The entries of a search or of a failed test quote lines.
    let listing = shown.join("\n");
    Ok(
        vibing_tools::secrets::scanner(workspace.root(), workspace.environment(), "")
            .mask_for_model(&listing)
            .into(),
    )
}
