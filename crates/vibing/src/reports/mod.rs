//! Reports, search, capture and publishing: their commands, and the files and processes they need.

mod branch;
mod capture;
mod doctor;
mod editor;
mod hook;
mod order;
mod publish;
mod reach;
mod shelf;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use serde_json::Value;
use vibing_agent::{App, places};
use vibing_reports::search::{self, Hit};
use vibing_reports::walk::Found;

pub use editor::handle;
pub use order::Order;
pub use reach::Reach;

use crate::{Failure, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a report on this project's chats, in which each line cites its turn
    Report {
        #[command(flatten)]
        order: Order,
        /// Print it as JSON, with the record that it was made from
        #[arg(long)]
        json: bool,
    },
    /// Find the chats and captured sessions that hold all the words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// Search only this folder, recursively. May be repeated
        #[arg(long = "dir", value_name = "DIR")]
        folders: Vec<String>,
    },
    /// Take in Claude Code's sessions in this folder
    Capture(capture::Arguments),
    /// What Claude Code's hook runs: captures in the background, and prints nothing
    #[command(disable_help_flag = true)]
    Hook {
        #[arg(hide = true, allow_hyphen_values = true)]
        _ignored: Vec<std::ffi::OsString>,
    },
    /// Install the hook that captures Claude Code's sessions
    Init(hook::Arguments),
    /// Check the options, the hook, the captured sessions and the targets
    Doctor,
    /// Send a Markdown file to a target of the option `publish`
    Publish { target: String, file: PathBuf },
}

pub async fn run(command: Command) -> Result<(), Failure> {
    let app = || App::headless(Value::Null);
    let (output, problems) = match command {
        Command::Report { order, json } => {
            let app = app()?;
            let progress = |text: String| {
                if io::stderr().is_terminal() {
                    terminal::note(&text);
                }
            };
            let report = order.report(&app, &app.root, &progress).await?;
            let output = match json {
                true => serde_json::to_string(&report)? + "\n",
                false => report.markdown(&app.places.home),
            };
            (output, report.problems)
        }
        Command::Search { words, folders } => {
            let reach = Reach::of(&folders, Reach::Everywhere);
            let mut found = search(&*app()?, reach, words.join(" ")).await?;
            if found.items.is_empty() {
                found.problems.push("no chat holds those words".into());
            }
            (
                found.items.iter().map(|it| format!("{it}\n")).collect(),
                found.problems,
            )
        }
        Command::Publish { target, file } => {
            let text = places::read_text(&file).map_err(failed("read", &file))?;
            let app = app()?;
            let said = publish::publish(&app, &app.root, &target, &text, &file).await?;
            (said + "\n", Vec::new())
        }
        Command::Capture(arguments) => capture::run(&arguments)?,
        Command::Init(arguments) => (hook::init(&arguments)?, Vec::new()),
        Command::Hook { .. } => {
            hook::run();
            return Ok(());
        }
        Command::Doctor => return doctor::run(),
    };
    for problem in problems {
        terminal::note(&format!("vibing: {problem}"));
    }
    Ok(terminal::print(&output)?)
}

pub async fn search(app: &App, reach: Reach<'_>, words: String) -> Result<Found<Hit>, Failure> {
    if words.trim().is_empty() {
        return Err("give a word to search for".into());
    }
    let (scope, missing) = reach.scope(app, &app.root);
    let mut found = tokio::task::spawn_blocking(move || search::search_in(&scope, &words)).await?;
    found.problems.extend(missing);
    Ok(found)
}

fn failed(verb: &str, path: &std::path::Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot {verb} {}: {error}", path.display())
}
