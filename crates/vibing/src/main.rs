//! The `vibing` program: the server, the relay that the plugin starts, and the commands for a shell.
//! It only moves bytes and prints results. The other crates do the work.

// Text for a terminal goes through `terminal`, which makes it safe.
#![warn(clippy::print_stderr)]

mod address;
mod cli;
mod client;
mod mcp;
mod neovim;
mod pages;
mod relay;
#[cfg(test)]
mod schema;
mod server;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use vibing_tools::sandbox::helper;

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
    #[command(flatten)]
    Chats(cli::chats::Command),
    #[command(flatten)]
    Reports(cli::reports::Command),
    /// An MCP server on stdio, for the Neovim that runs in this project
    Mcp,
    /// Run the server in the foreground, as systemd or launchd would
    Serve {
        /// A client has started it, and it ends when it has nothing to do
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// What the plugin starts: it joins the server, with JSON Lines on stdio
    Daemon,
}

fn main() -> ExitCode {
    helper::declare();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match arguments.split_first() {
        Some((first, rest)) if first == helper::NAME => helper::run(rest).map_err(Into::into),
        _ => run(Arguments::parse().command),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(&format!("vibing: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Chats(command) => block_on(cli::chats::run(command)),
        Command::Reports(command) => block_on(cli::reports::run(command)),
        Command::Mcp => block_on(mcp::serve()),
        Command::Serve { on_demand } => block_on(server::run(on_demand)),
        Command::Daemon => relay::run(),
    }
}

fn block_on(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // A search or a read of stdin may still be running, and nothing needs its end.
    runtime.shutdown_background();
    outcome
}
