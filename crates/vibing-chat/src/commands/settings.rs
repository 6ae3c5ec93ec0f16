//! `/mode`, `/model`, `/effort` and `/provider`. With no argument, each shows its setting.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use vibing_agent::engine::Settings;
use vibing_core::chat::frontmatter::Value;
use vibing_core::options::Mode;
use vibing_protocol::Update;

use super::confirm;
use crate::chat::Chat;
use crate::template::word;
use crate::{Error, Result, identity};

fn show_setting(chat: &Chat, name: &str, value: &str, choices: &str) -> Result<()> {
    chat.note(&format!("The {name} is {value}. /{name} takes {choices}."));
    Ok(())
}

fn offer_choices(chat: &Chat, command: &str, current: &str, choices: Vec<String>) {
    let (command, current) = (command.into(), current.into());
    chat.text.tell_active(&Update::Pick {
        command,
        current,
        choices,
    });
}

fn store_setting(chat: &mut Chat, name: &str, value: &str, at_once: bool) -> Result<()> {
    chat.text.set(name, Value::Text(value))?;
    let when = if chat.job.is_some() && !at_once {
        ", from the next turn on"
    } else {
        ""
    };
    confirm(chat, &format!("The {name} is now {value}{when}."))
}

pub fn set_mode(chat: &mut Chat, name: &str) -> Result<()> {
    const CHOICES: &str = "code, plan, explore or auto";
    if name.is_empty() {
        return show_setting(chat, "mode", &word(chat.settings()?.mode), CHOICES);
    }
    let mode: Result<_, serde::de::value::Error> =
        Mode::deserialize(name.to_lowercase().into_deserializer());
    let mode =
        mode.map_err(|_| Error::refused(format!("Unknown mode `{name}`. Use {CHOICES}.")))?;
    let running = chat
        .live()
        .inspect(|live| live.adjust(move |turn| turn.set_mode(mode)))
        .is_some();
    chat.update_info(|info| info.mode = Some(mode));
    store_setting(chat, "mode", &word(mode), running)
}

pub fn set_model(chat: &mut Chat, name: &str) -> Result<()> {
    let settings = chat.settings()?;
    let provider = chat.caller.app.providers.get(&settings.provider)?;
    let choices = format!("{}, or a model's id", provider.models().join(", "));
    let known = provider
        .models()
        .iter()
        .find(|it| it.eq_ignore_ascii_case(name));
    // Every id of Anthropic's has a dash, so a bare word is a mistyped alias.
    let plausible =
        !name.contains(char::is_whitespace) && (name.contains('-') || !provider.is_claude());
    match known {
        _ if name.is_empty() => {
            offer_choices(chat, "model", &settings.model, provider.models().to_vec());
            show_setting(chat, "model", &settings.model, &choices)
        }
        None if !plausible => Err(Error::refused(format!(
            "Unknown model `{name}`. Use {choices}."
        ))),
        _ => store_setting(chat, "model", known.map_or(name, String::as_str), false),
    }
}

pub fn set_effort(chat: &mut Chat, name: &str) -> Result<()> {
    if name.is_empty() {
        let effort = chat.settings()?.effort.unwrap_or("the model's own".into());
        return show_setting(chat, "effort", &effort, &Settings::EFFORTS.join(", "));
    }
    store_setting(chat, "effort", &Settings::effort_named(name)?, false)
}

pub fn set_provider(chat: &mut Chat, name: &str) -> Result<()> {
    let current = chat.settings()?.provider;
    if name.is_empty() {
        offer_choices(
            chat,
            "provider",
            &current,
            chat.caller.app.providers.names(),
        );
        return show_setting(
            chat,
            "provider",
            &current,
            &chat.caller.app.providers.names().join(", "),
        );
    }
    let provider = chat.caller.app.providers.get(name)?;
    let conversation = identity::ensure(chat)?.conversation;
    let grants = chat.caller.app.grants(&chat.settings()?.root);
    (grants.set_provider(&conversation.id, name)).map_err(Error::refused)?;
    if current != name {
        chat.text
            .set("model", Value::Text(provider.default_model()))?;
    }
    store_setting(chat, "provider", name, false)
}
