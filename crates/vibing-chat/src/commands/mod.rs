//! Slash commands that run here. Each says what it did in a note above the draft.

mod context;
mod labels;
mod manage;
mod permissions;
mod rewind;
mod settings;
mod skills;
mod subject;

use vibing_core::chat::command::Command;
use vibing_core::options::Action;
use vibing_protocol::Update;

pub use manage::delete_turn;
pub use rewind::rewind;
pub use skills::{all_commands, call_skill, end_skill};
pub use subject::{AutoTitle, abridged, name_file, record_cost, title_if_due};

use crate::chat::Chat;
use crate::{Error, Result};

pub fn run(chat: &mut Chat, command: Command) -> Result<()> {
    let arguments = command.arguments;
    match command.local().map_or("", |it| it.name) {
        "context" => context::add_context(chat, arguments),
        "clear" => context::clear_context(chat),
        "compact" => context::compact(chat, arguments),
        "cost" => context::show_cost(chat),
        "mode" => settings::set_mode(chat, arguments),
        "model" => settings::set_model(chat, arguments),
        "effort" => settings::set_effort(chat, arguments),
        "provider" => settings::set_provider(chat, arguments),
        "allow" => permissions::change_list(chat, Action::Allow, arguments),
        "ask" => permissions::change_list(chat, Action::Ask, arguments),
        "deny" => permissions::change_list(chat, Action::Deny, arguments),
        "permissions" | "perm" => permissions::permissions(chat, arguments),
        "retry" => rewind::retry(chat),
        "summarize" => subject::summarize(chat),
        "title" => labels::set_title(chat, arguments),
        "tag" => labels::change_tags(chat, arguments),
        "pin" => labels::toggle_pin(chat),
        "cwd" => manage::set_folder(chat, arguments),
        "save" => manage::save(chat, arguments),
        "reset" => manage::reset(chat),
        "delete" => manage::delete(chat),
        "help" => skills::help(chat),
        "new" => {
            chat.text.tell_active(&Update::OpenNewChat {});
            Ok(())
        }
        _ => Err(Error::refused(format!(
            "Unknown command /{}.",
            command.name
        ))),
    }
}

/// Ends a command that has succeeded.
fn confirm(chat: &Chat, note: &str) -> Result<()> {
    chat.note(note);
    Ok(())
}
