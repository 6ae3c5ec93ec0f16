//! Which engine reaches a provider.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use vibing_core::options::Engine;
use vibing_llm::Provider;

use super::Settings;
use crate::{App, Error, Result};

pub enum Choice {
    Api,
    /// Through this `claude` program.
    Cli(PathBuf),
}

impl Choice {
    /// Runs nothing. Any provider but Claude gets our own engine, whatever the options say: a chat
    /// that is meant for a local model must not leave the machine.
    pub fn of(app: &App, provider: &Provider) -> Result<Self> {
        let configured = app.options.providers.get(provider.name());
        let has_own_address = configured.is_some_and(|it| it.base_url.is_some());
        let missing = provider.missing_credentials();
        match (app.options.agent.engine, missing) {
            (Engine::ClaudeCli, _) if provider.is_claude() => {
                find_claude(app).map(Self::Cli).ok_or_else(|| {
                    Error::refused(
                        "agent.engine is \"claude-cli\", but there is no `claude` on PATH. Install Claude Code, or set agent.engine to \"auto\".",
                    )
                })
            }
            (Engine::Auto, Some(missing)) if provider.is_claude() && !has_own_address => {
                find_claude(app).map(Self::Cli).ok_or_else(|| {
                    Error::refused(format!(
                        "{missing}, put the `claude` program on PATH, or pick another /provider"
                    ))
                })
            }
            (_, Some(missing)) => Err(missing.into()),
            (_, None) => Ok(Self::Api),
        }
    }
}

/// What would run a turn with these settings, for the window bar. `None` if nothing can.
pub fn name(app: &App, settings: &Settings) -> Option<String> {
    let provider = app.providers.get(&settings.provider).ok()?;
    Some(match Choice::of(app, &provider).ok()? {
        Choice::Api => provider.name().into(),
        Choice::Cli(_) => "claude-cli".into(),
    })
}

/// Relative folders are passed over, since a project could fill them.
fn find_claude(app: &App) -> Option<PathBuf> {
    let is_program = |path: &Path| {
        path.metadata()
            .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(app.environment.get("PATH")?)
        .map(|folder| folder.join("claude"))
        .find(|path| path.is_absolute() && is_program(path))
}
