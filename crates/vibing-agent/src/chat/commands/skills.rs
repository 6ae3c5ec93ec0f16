//! The commands that users add, `/help`, and what a Lua skill gives back.

use serde::{Deserialize, Serialize};
use serde_json::json;
use vibing_core::chat::command::{Command, LOCAL};
use vibing_core::chat::mention::Draft;
use vibing_core::chat::{self, LineEdit, Time};
use vibing_core::message::Role;

use crate::Result;
use crate::chat::Chat;
use crate::context::{Extensions, Kind};

/// A slash command, for lists and completion.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listed {
    pub name: String,
    pub arguments: String,
    pub description: String,
}

impl Listed {
    /// Every command once. Ours win over Lua's, and those over the files in `.claude/`.
    pub fn all(skills: &[Self], extensions: &Extensions) -> Vec<Self> {
        let mut all: Vec<_> = LOCAL
            .iter()
            .map(|it| Self {
                name: it.name.into(),
                arguments: it.arguments.into(),
                description: it.description.into(),
            })
            .collect();
        let files = extensions.all(Kind::Skill).filter(|it| it.is_for_user());
        let files = files.map(|it| Self {
            name: it.name.clone(),
            arguments: it.head.argument_hint.clone().unwrap_or_default(),
            description: it.description(),
        });
        for command in skills.iter().cloned().chain(files) {
            if !all.iter().any(|it| it.is_named(&command.name)) {
                all.push(command);
            }
        }
        all
    }

    fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

/// What a skill adds to the conversation.
#[derive(Debug, Deserialize)]
pub struct Contribution {
    content: String,
    role: Role,
    request: bool,
}

impl Chat {
    pub(super) fn help(&self) -> Result<()> {
        let extensions = Extensions::find(&self.app.places.home, &self.settings()?, &|_| true);
        let lines = Listed::all(&self.skills, &extensions)
            .into_iter()
            .map(|it| {
                let usage = format!("/{} {}", it.name, it.arguments);
                format!("{usage:<18} {}\n", it.description)
            });
        self.channel
            .note(&(lines.collect::<String>() + "g? lists the keys."));
        Ok(())
    }

    /// Has the editor run `message`, if it names a Lua skill. It stays in the draft until that has
    /// succeeded.
    pub(in crate::chat) fn call_skill(&self, message: &str) -> bool {
        let skill = Command::parse(message).and_then(|command| {
            let skill = self.skills.iter().find(|it| it.is_named(command.name))?;
            Some(json!({ "name": skill.name, "arguments": command.arguments, "typed": message }))
        });
        skill.map(|it| self.channel.emit("skill", it)).is_some()
    }

    pub(in crate::chat) fn end_skill(
        &mut self,
        typed: &str,
        contribution: Option<Contribution>,
    ) -> Result<()> {
        if contribution.is_some() {
            self.require_idle()?;
        }
        let mut draft = self.buffer.draft();
        if let Some(rest) = draft.message.strip_prefix(typed) {
            draft.message = rest.trim_start_matches('\n').into();
        }
        self.buffer.set_draft(&draft);
        let Some(contribution) = contribution else {
            return Ok(());
        };
        let content = contribution.content.trim_end();
        if contribution.request {
            self.buffer.set_draft(&Draft {
                message: content.into(),
                ..draft.clone()
            });
            let started = self.start_turn();
            self.return_to_draft(Some(draft.message).filter(|it| !it.is_empty()).as_slice());
            return started;
        }
        let content = chat::escaped(content);
        let time = Time::from(&self.app.now());
        let header = match contribution.role {
            Role::User => chat::user_header(time),
            Role::Assistant => format!("## Assistant <!-- {time} -->"),
        };
        let row = self.buffer.document().draft().map(|it| it.row);
        let section = row.map(|row| LineEdit::insert(row, &format!("{header}\n\n{content}\n")));
        self.buffer.edit(section);
        self.autosave()
    }
}
