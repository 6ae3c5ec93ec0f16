//! `vibing init`, which installs the hook in Claude Code's settings, and `vibing hook`, which is it.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::capture::hooks::Settings;
use serde::Deserialize;
use vibing_agent::places::{self, Places};

use super::Failure;
use super::{capture, failed, store};

#[derive(clap::Args)]
pub struct Arguments {
    /// Take the hook out again
    #[arg(long, alias = "uninstall")]
    remove: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Deserialize)]
struct Event {
    transcript_path: PathBuf,
}

/// Claude Code waits for this, so the capture goes on by itself. Whatever it misses, `vibing
/// doctor` finds.
pub fn run() -> Option<()> {
    if io::stdin().is_terminal() {
        return None;
    }
    let event: Event = serde_json::from_reader(io::stdin().lock()).ok()?;
    if std::env::var_os("VIBING_ENGINE").is_some() {
        return None;
    }
    let mut capture = Command::new(std::env::current_exe().ok()?);
    capture
        .args(["capture", "--transcript"])
        .arg(event.transcript_path);
    capture
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    capture.process_group(0).spawn().ok().map(drop)
}

/// Where Claude Code's settings are, and what they say.
pub fn settings(places: &Places) -> Result<(PathBuf, Settings), String> {
    let path = capture::claude_folder(places).join("settings.json");
    let text = match places::read_text(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.map_err(failed("read", &path))?,
    };
    let settings =
        Settings::parse(&text).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok((path, settings))
}

pub fn init(arguments: &Arguments) -> Result<String, Failure> {
    let (path, old) = settings(&Places::of_process())?;
    let (mut new, shown) = (old.clone(), path.display());
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    let (state, change) = if arguments.remove {
        new.remove();
        ("not", format!("the hook from {shown}"))
    } else {
        new.install(&program)
            .map_err(|error| format!("{shown}: {error}"))?;
        (
            "already",
            format!("`{program} hook` to Stop and SessionEnd in {shown}"),
        )
    };
    if new == old {
        return Ok(format!("The hook is {state} in {shown}\n"));
    } else if arguments.dry_run {
        return Ok(format!(
            "Would {} {change}\n",
            if arguments.remove { "remove" } else { "add" }
        ));
    }
    let mut said = format!(
        "{} {change}\n",
        if arguments.remove { "Removed" } else { "Added" }
    );
    if path.exists() {
        let bytes = std::fs::read(&path).map_err(failed("read", &path))?;
        let names = (1..).map(|number| path.with_extension(format!("json.vibing-backup-{number}")));
        let backup = store::create(names, &bytes, |it| it.as_bytes() == bytes)?;
        said += &format!("The settings as they were: {}\n", backup.display());
    }
    places::replace_file(&path, new.text().as_bytes()).map_err(failed("write", &path))?;
    if !arguments.remove {
        said += "`vibing capture --all` takes in the sessions up to now\n";
    }
    Ok(said)
}
