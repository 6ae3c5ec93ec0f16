//! `vibing doctor`: whether reports will have all that they should. It sends and changes nothing.

use std::path::Path;

use crate::capture::hooks::EVENTS;
use crate::publish::Target;
use crate::walk;
use serde_json::Value;
use vibing_agent::App;
use vibing_agent::health::{self, Finding};
use vibing_agent::places::Places;

use super::capture::Sweep;
use super::{Reach, hook};

pub fn findings() -> Vec<Finding> {
    let places = Places::of_process();
    let mut findings: Vec<_> = match App::headless(Value::Null) {
        Ok(app) => health::findings(&app)
            .into_iter()
            .chain(chats(&app))
            .chain(targets(&app))
            .collect(),
        Err(error) => vec![Finding::Error(error.to_string())],
    };
    findings.push(hook_finding(&places));
    findings.extend(sessions(&places));
    findings
}

fn chats(app: &App) -> impl Iterator<Item = Finding> {
    let (scope, missing) = Reach::Everywhere.scope(app, &app.root);
    let found = walk::chats(&scope.folders, |_, _| Some(()));
    let count = Finding::Ok(format!(
        "Chats, inline actions and captured sessions: {}",
        found.items.len()
    ));
    [count].into_iter().chain(
        missing
            .into_iter()
            .chain(found.problems)
            .map(Finding::Error),
    )
}

fn targets(app: &App) -> impl Iterator<Item = Finding> {
    app.options.publish.keys().map(|name| {
        match Target::configured(name, &app.options.publish)
            .and_then(|it| it.check_secret(&app.environment))
        {
            Ok(()) => Finding::Ok(format!("Target {name}: set up")),
            Err(error) => Finding::Error(format!("Target {name}: {error}")),
        }
    })
}

fn hook_finding(places: &Places) -> Finding {
    let (path, settings) = match hook::settings(places) {
        Ok((path, settings)) => (path.display().to_string(), settings),
        Err(problem) => return Finding::Error(problem),
    };
    let programs: Vec<_> = EVENTS
        .iter()
        .filter_map(|it| settings.program(it))
        .collect();
    if programs.is_empty() {
        Finding::Info(format!("Hook: not in {path}; `vibing init` adds it"))
    } else if let Some(gone) = programs.iter().find(|it| !Path::new(it).is_file()) {
        Finding::Error(format!(
            "Hook: it runs {gone}, which is gone; run `vibing init`"
        ))
    } else if programs.len() < EVENTS.len() {
        Finding::Error(format!(
            "Hook: only half of it is in {path}; run `vibing init`"
        ))
    } else if settings.disables_hooks() {
        Finding::Error(format!("Hook: disableAllHooks is set in {path}"))
    } else {
        Finding::Ok(format!("Hook: in {path}"))
    }
}

fn sessions(places: &Places) -> impl Iterator<Item = Finding> {
    let mut sweep = Sweep::new(places, false);
    sweep.take_all(None);
    let state = match sweep.changed {
        0 => Finding::Ok(format!(
            "Claude Code's sessions: all {} are captured",
            sweep.unchanged
        )),
        behind => Finding::Info(format!(
            "Claude Code's sessions: {behind} to capture; run `vibing capture --all`"
        )),
    };
    [state]
        .into_iter()
        .chain(sweep.problems.into_iter().map(Finding::Error))
}
