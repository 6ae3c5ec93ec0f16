//! The log file. `VIBING_LOG=debug` makes it say more.

use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use vibing_agent::places::{self, Places};

const MAX_BYTES: u64 = 4 << 20;

/// Without a writable state folder there is no log, and the first chat says why.
pub fn start() {
    let path = Places::of_process().state.join("vibing.log");
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        std::fs::rename(&path, path.with_extension("log.old")).ok();
    }
    let Ok(file) = places::open_log(&path) else {
        return;
    };
    let level = std::env::var("VIBING_LOG")
        .ok()
        .and_then(|it| it.parse().ok())
        .unwrap_or(Level::INFO);
    // Libraries log headers and bodies at their finer levels, so only our own crates get those.
    let targets = Targets::new()
        .with_target("vibing", level)
        .with_default(Level::WARN);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(Mutex::new(file)))
        .with(targets)
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic)));
}
