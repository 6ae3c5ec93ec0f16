//! The checks behind `:checkhealth vibing` and `vibing doctor`. They send no request to a model.

use std::sync::Arc;

use serde::Serialize;
use tokio::runtime::Handle;
use tokio::task::block_in_place;
use vibing_tools::gate::Gate;
use vibing_tools::mcp::State;
use vibing_tools::user::Absent;

use crate::engine::{Choice, Settings, cli_account};
use crate::{App, Result, places};

#[derive(Serialize)]
#[serde(tag = "level", content = "text", rename_all = "lowercase")]
pub enum Finding {
    Ok(String),
    Info(String),
    Warn(String),
    Error(String),
}

pub fn findings(app: &App) -> Vec<Finding> {
    let settings = Settings::configured(app, &app.root);
    let engine = engine(app, &settings).unwrap_or_else(|error| {
        Finding::Error(format!("No engine can run: {error} (:help vibing-engines)"))
    });
    let rules = match Gate::unasked(settings.gate_setup(app, "", Arc::new(Absent))) {
        Ok(gate) => {
            let mode = Finding::Ok(format!("Permissions: {}", settings.lists.mode));
            let problems = gate.problems().iter().cloned().map(Finding::Error);
            [mode, sandbox(app, &gate)]
                .into_iter()
                .chain(problems)
                .collect()
        }
        Err(error) => vec![Finding::Error(error.to_string())],
    };
    let state = Finding::Info(format!(
        "Journals, ledgers, grants and the log: {}",
        app.places.state.display()
    ));
    let servers = app
        .servers
        .status(settings.mcp_folder())
        .into_iter()
        .map(|server| match server.state {
            State::Failed => {
                Finding::Error(format!("{}: {}", server.name, server.problems.join("; ")))
            }
            State::Untrusted => Finding::Info(format!(
                "MCP server {}: in .mcp.json, not trusted",
                server.name
            )),
            _ => Finding::Info(format!(
                "MCP server {}: configured; :VibingMcp shows its state",
                server.name
            )),
        });
    let yaml = places::read_text(&app.places.config.join("config.yaml")).unwrap_or_default();
    let unknown = (app.options.unknown_keys(&yaml).into_iter()).map(|key| {
        Finding::Info(format!(
            "config.yaml: {key} is not an option, and is ignored"
        ))
    });
    let findings = [engine].into_iter().chain(rules).chain([state]);
    findings.chain(unknown).chain(servers).collect()
}

fn sandbox(app: &App, gate: &Gate) -> Finding {
    let help = "See :help vibing-sandbox-setup";
    match gate.sandbox().program() {
        Ok(program) => Finding::Ok(format!(
            "Sandbox: {}, which passed its test",
            program.display()
        )),
        Err(problem) if !app.options.sandbox.enabled => {
            Finding::Info(format!("No sandbox: {problem}"))
        }
        Err(problem) if cfg!(target_os = "linux") => Finding::Warn(format!(
            "No sandbox, so commands ask: {problem}. Install the package bubblewrap with apt, dnf or \
             pacman. Ubuntu 24.04 also needs an AppArmor profile for it. {help}"
        )),
        Err(problem) => Finding::Warn(format!("No sandbox, so commands ask: {problem}. {help}")),
    }
}

fn engine(app: &App, settings: &Settings) -> Result<Finding> {
    let provider = app.providers.get(&settings.provider)?;
    let Choice::Cli(program) = Choice::of(app, &provider)? else {
        let source = provider.credential_source().unwrap_or_default();
        return Ok(Finding::Ok(format!(
            "Engine: api, provider {}, credentials from {source}",
            provider.name()
        )));
    };
    let engine = format!("Engine: claude-cli, {}", program.display());
    let account = block_in_place(|| Handle::current().block_on(cli_account(app, &program)))?;
    Ok(match account {
        Some(credential) => Finding::Ok(format!("{engine}, with {credential}")),
        None => Finding::Error(format!(
            "{engine}, which is signed out. Run it in a terminal, and sign in there"
        )),
    })
}
