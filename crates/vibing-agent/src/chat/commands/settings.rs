//! `/mode`, `/model`, `/effort` and `/provider`. With no argument, each shows its setting.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use vibing_core::chat::frontmatter::Value;
use vibing_core::options::Mode;

use crate::chat::Chat;
use crate::chat::template::word;
use crate::engine::Settings;
use crate::{Error, Result};

impl Chat {
    fn show_setting(&self, name: &str, value: &str, choices: &str) -> Result<()> {
        self.channel
            .note(&format!("The {name} is {value}. /{name} takes {choices}."));
        Ok(())
    }

    fn store_setting(&mut self, name: &str, value: &str, at_once: bool) -> Result<()> {
        self.buffer.set(name, Value::Text(value))?;
        let when = if self.job.is_some() && !at_once {
            ", from the next turn on"
        } else {
            ""
        };
        self.confirm(&format!("The {name} is now {value}{when}."))
    }

    pub(super) fn set_mode(&mut self, name: &str) -> Result<()> {
        const CHOICES: &str = "code, plan, explore or auto";
        if name.is_empty() {
            return self.show_setting("mode", &word(self.settings()?.mode), CHOICES);
        }
        let mode: Result<_, serde::de::value::Error> =
            Mode::deserialize(name.to_lowercase().into_deserializer());
        let mode =
            mode.map_err(|_| Error::refused(format!("`{name}` is no mode; use {CHOICES}.")))?;
        let running = self
            .live()
            .inspect(|live| live.adjust(move |turn| turn.set_mode(mode)))
            .is_some();
        self.channel.update(|info| info.mode = Some(mode));
        self.store_setting("mode", &word(mode), running)
    }

    pub(super) fn set_model(&mut self, name: &str) -> Result<()> {
        let settings = self.settings()?;
        let provider = self.app.providers.get(&settings.provider)?;
        let choices = format!("{}, or a model's id", provider.models().join(", "));
        let known = provider
            .models()
            .iter()
            .find(|it| it.eq_ignore_ascii_case(name));
        // Every id of Anthropic's has a dash, so a bare word is a mistyped alias.
        let plausible =
            !name.contains(char::is_whitespace) && (name.contains('-') || !provider.is_claude());
        match known {
            _ if name.is_empty() => self.show_setting("model", &settings.model, &choices),
            None if !plausible => Err(Error::refused(format!(
                "`{name}` is no model; use {choices}."
            ))),
            _ => self.store_setting("model", known.map_or(name, String::as_str), false),
        }
    }

    pub(super) fn set_effort(&mut self, name: &str) -> Result<()> {
        if name.is_empty() {
            let effort = self.settings()?.effort.unwrap_or("the model's own".into());
            return self.show_setting("effort", &effort, &Settings::EFFORTS.join(", "));
        }
        self.store_setting("effort", &Settings::effort_named(name)?, false)
    }

    pub(super) fn set_provider(&mut self, name: &str) -> Result<()> {
        let current = self.settings()?.provider;
        if name.is_empty() {
            return self.show_setting("provider", &current, &self.app.providers.names().join(", "));
        }
        let provider = self.app.providers.get(name)?;
        let (conversation, _) = self.identity()?;
        let grants = self.app.grants(&self.settings()?.root);
        (grants.set_provider(&conversation.id, name)).map_err(Error::refused)?;
        if current != name {
            self.buffer
                .set("model", Value::Text(provider.default_model()))?;
        }
        self.store_setting("provider", name, false)
    }
}
