//! The `vibing` program: the daemon that the plugin starts, and the commands that run with no editor.
//!
//! In the daemon, stdout carries only the protocol.

// Text for a terminal goes through `terminal`, which makes it safe.
#![warn(clippy::print_stderr)]

mod ask;
mod daemon;
mod health;
mod neovim;
mod reports;
#[cfg(test)]
mod schema;
mod sessions;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Any error, as one line for the user.
type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Parser)]
#[command(version, about = "Claude as a coding agent inside Neovim")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// What the plugin starts: JSON Lines on stdio
    Daemon,
    /// Run one turn in this folder with no editor, refusing whatever would ask
    Ask(ask::Arguments),
    #[command(flatten)]
    Sessions(sessions::Command),
    #[command(flatten)]
    Reports(reports::Command),
    /// What :checkhealth shows, given the options as JSON on stdin
    #[command(hide = true)]
    Health,
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(&format!("vibing: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Daemon => daemon::serve().await,
            Command::Ask(arguments) => ask::run(arguments).await,
            Command::Sessions(command) => sessions::run(command).await,
            Command::Reports(command) => reports::run(command).await,
            Command::Health => health::run(),
        }
    });
    // A search or a read of stdin may still be running, and nothing needs its end.
    runtime.shutdown_background();
    outcome
}
