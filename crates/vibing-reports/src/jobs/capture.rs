//! `vibing capture`: finding Claude Code's transcripts, and keeping our copy of each.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use crate::capture::{Session, is_folder_of};
use jiff::tz::TimeZone;
use vibing_agent::places::{self, Places};

use super::Failure;
use super::failed;

#[derive(clap::Args)]
pub struct Arguments {
    /// The sessions of all folders
    #[arg(long, conflicts_with = "transcript")]
    all: bool,
    /// Only this transcript
    #[arg(long, value_name = "FILE")]
    transcript: Option<PathBuf>,
}

/// Not under Neovim's data folder, whose name the hook cannot know.
pub fn folder(places: &Places) -> PathBuf {
    places.state.join("captured")
}

pub fn claude_folder(places: &Places) -> PathBuf {
    let moved = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|it| !it.is_empty());
    moved.map_or_else(|| places.home.join(".claude"), PathBuf::from)
}

/// Returns what to print, and what could not be read.
pub fn run(arguments: &Arguments) -> Result<(String, Vec<String>), Failure> {
    let places = Places::of_process();
    let mut sweep = Sweep::new(&places, true);
    match (&arguments.transcript, arguments.all) {
        (Some(transcript), _) => sweep.take(transcript)?,
        (None, true) => sweep.take_all(None),
        (None, false) => sweep.take_all(Some(&std::env::current_dir()?)),
    }
    let Sweep {
        changed,
        unchanged,
        problems,
        ..
    } = sweep;
    Ok((
        format!("Sessions captured: {changed} new or changed, {unchanged} unchanged\n"),
        problems,
    ))
}

pub struct Sweep<'a> {
    places: &'a Places,
    /// Without this, it only counts.
    writes: bool,
    pub changed: usize,
    pub unchanged: usize,
    pub problems: Vec<String>,
}

impl<'a> Sweep<'a> {
    pub fn new(places: &'a Places, writes: bool) -> Self {
        Self {
            places,
            writes,
            changed: 0,
            unchanged: 0,
            problems: Vec::new(),
        }
    }

    pub fn take_all(&mut self, project: Option<&Path>) {
        for folder in self.list(&claude_folder(self.places).join("projects")) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            if folder.is_file() || project.is_some_and(|it| !is_folder_of(&name, it)) {
                continue;
            }
            for path in self.list(&folder) {
                let is_transcript = path.extension().is_some_and(|it| it == "jsonl");
                if is_transcript && let Err(problem) = self.take(&path) {
                    self.problems.push(problem);
                }
            }
        }
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        match fs::read_dir(folder) {
            Ok(entries) => return entries.flatten().map(|it| it.path()).collect(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => self.problems.push(failed("read", folder)(error)),
        }
        Vec::new()
    }

    fn take(&mut self, transcript: &Path) -> Result<(), String> {
        let copy_of = |id: &str| folder(self.places).join(format!("{id}.vibing"));
        let modified = |path: &Path| path.metadata().and_then(|it| it.modified());
        // Hooks can overlap, and the one that writes last must have read last.
        let lock = self.places.state.join("capture.lock");
        let locked = self
            .writes
            .then(|| places::open_log(&lock).and_then(|it| it.lock().map(|()| it)));
        let _held = locked.transpose().map_err(failed("lock", &lock))?;
        // A copy bears the time of the transcript that it was made from.
        let time = modified(transcript).map_err(failed("read", transcript))?;
        let name = transcript.file_stem().unwrap_or_default().to_string_lossy();
        if modified(&copy_of(&name)).is_ok_and(|it| it == time) {
            self.unchanged += 1;
            return Ok(());
        }
        let read = File::open(transcript)
            .and_then(|it| Session::read(BufReader::with_capacity(1 << 16, it)));
        let session = read.map_err(failed("read", transcript))?;
        let problem = session.problem.as_ref();
        self.problems
            .extend(problem.map(|it| format!("{}: {it}", transcript.display())));
        // What our own engine ran is in a chat already.
        if session.is_empty()
            || self
                .places
                .state
                .join("cli-sessions")
                .join(&session.id)
                .exists()
        {
            return Ok(());
        }
        let copy = copy_of(&session.id);
        let earlier = match fs::read(&copy) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(failed("read", &copy))?,
        };
        let chat = session.chat(&earlier, &TimeZone::system());
        if chat == earlier {
            self.unchanged += 1;
            return Ok(());
        }
        if self.writes {
            let written = places::replace_file(&copy, &chat).and_then(|()| match problem {
                Some(_) => Ok(()),
                None => File::open(&copy)?.set_modified(time),
            });
            written.map_err(failed("write", &copy))?;
        }
        self.changed += 1;
        Ok(())
    }
}
