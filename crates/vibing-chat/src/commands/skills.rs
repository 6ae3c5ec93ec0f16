//! The commands that users add, `/help`, and what a Lua skill gives back.

use vibing_agent::context::{Extensions, Kind};
use vibing_core::chat::command::{Command, LOCAL};
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, LineEdit, Time};
use vibing_core::message::Role;
use vibing_protocol::{Contribution, Listed, Update};

use crate::chat::Chat;
use crate::{Result, store, turn};

/// Every command once. Ours win over Lua's, and those over the files in `.claude/`.
pub fn all_commands(skills: &[Listed], extensions: &Extensions) -> Vec<Listed> {
    let mut all: Vec<_> = LOCAL
        .iter()
        .map(|it| Listed {
            name: it.name.into(),
            arguments: it.arguments.into(),
            description: it.description.into(),
        })
        .collect();
    let files = extensions.all(Kind::Skill).filter(|it| it.is_for_user());
    let files = files.map(|it| Listed {
        name: it.name.clone(),
        arguments: it.head.argument_hint.clone().unwrap_or_default(),
        description: it.description(),
    });
    for command in skills.iter().cloned().chain(files) {
        if !all
            .iter()
            .any(|it| it.name.eq_ignore_ascii_case(&command.name))
        {
            all.push(command);
        }
    }
    all
}

pub fn help(chat: &Chat) -> Result<()> {
    let extensions = Extensions::find(&chat.caller.app.places.home, &chat.settings()?, &|_| true);
    let lines = all_commands(&chat.skills, &extensions)
        .into_iter()
        .map(|it| {
            let usage = format!("/{} {}", it.name, it.arguments);
            format!("{usage:<18} {}\n", it.description)
        });
    chat.note(&(lines.collect::<String>() + "g? lists the keys."));
    Ok(())
}

/// Has the editor run `message`, if it names a Lua skill. It stays in the draft until that has
/// succeeded.
pub fn call_skill(chat: &Chat, message: &str) -> bool {
    let skill = Command::parse(message).and_then(|command| {
        let skill = chat
            .skills
            .iter()
            .find(|it| it.name.eq_ignore_ascii_case(command.name))?;
        Some(Update::RunSkill {
            name: skill.name.clone(),
            arguments: command.arguments.into(),
            typed: message.into(),
        })
    });
    skill.map(|it| chat.text.tell_active(&it)).is_some()
}

pub fn end_skill(chat: &mut Chat, typed: &str, contribution: Option<Contribution>) -> Result<()> {
    if contribution.is_some() {
        chat.require_idle()?;
    }
    let mut draft = chat.text.draft();
    if let Some(rest) = draft.message.strip_prefix(typed) {
        draft.message = rest.trim_start_matches('\n').into();
    }
    chat.text.set_draft(&draft);
    let Some(contribution) = contribution else {
        return Ok(());
    };
    let content = contribution.content.trim_end();
    if contribution.request {
        chat.text.set_draft(&Draft {
            message: content.into(),
            ..draft.clone()
        });
        let started = turn::start(chat, None).map(drop);
        if !draft.message.is_empty() {
            chat.text.add_to_draft(&draft.message);
        }
        return started;
    }
    let content = chat::escaped(content);
    let time = Time::from(&chat.caller.app.now());
    let header = match contribution.role {
        Role::User => chat::user_header(time),
        Role::Assistant => format!("## Assistant <!-- {time} -->"),
    };
    let row = chat.text.document().draft().map(|it| it.row);
    let section = row.map(|row| LineEdit::insert(row, &format!("{header}\n\n{content}\n")));
    chat.text.edit(section);
    store::autosave(chat)
}
