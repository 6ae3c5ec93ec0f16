//! The commands for reports, search, capture, publishing and checks. They need no server.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use serde_json::{Value, json};
use vibing_agent::health::{self, Finding};
use vibing_agent::{App, places};
use vibing_reports::jobs::{Order, Reach, capture, doctor, failed, hook, publish, search};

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
    /// What :checkhealth shows, given the options as JSON on stdin
    #[command(hide = true)]
    Health,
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
            let said = publish(&app, &app.root, &target, &text, &file).await?;
            (said + "\n", Vec::new())
        }
        Command::Capture(arguments) => capture::run(&arguments)?,
        Command::Init(arguments) => (hook::init(&arguments)?, Vec::new()),
        Command::Hook { .. } => {
            hook::run();
            return Ok(());
        }
        Command::Doctor => return print_findings(),
        Command::Health => {
            let findings = match App::headless(serde_json::from_reader(io::stdin())?) {
                Ok(app) => health::findings(&app),
                Err(error) => vec![Finding::Error(error.to_string())],
            };
            let report = json!({ "version": vibing_protocol::VERSION, "findings": findings });
            (format!("{report}\n"), Vec::new())
        }
    };
    for problem in problems {
        terminal::note(&format!("vibing: {problem}"));
    }
    Ok(terminal::print(&output)?)
}

fn print_findings() -> Result<(), Failure> {
    let findings = doctor::findings();
    for finding in &findings {
        let (label, text) = match finding {
            Finding::Ok(text) => ("ok", text),
            Finding::Info(text) => ("note", text),
            Finding::Warn(text) => ("WARN", text),
            Finding::Error(text) => ("ERROR", text),
        };
        terminal::print(&format!("{label:<6}{text}\n"))?;
    }
    match findings.iter().any(|it| matches!(it, Finding::Error(_))) {
        true => Err("see the lines marked ERROR".into()),
        false => Ok(()),
    }
}
