//! The facts around a turn, by topic.
//!
//! Lasting topics go into the system prompt of a new conversation. After that the prompt is frozen,
//! and any topic that differs from what the model was last told goes into an appended message.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use parking_lot::Mutex;
use vibing_core::digest::Digest;
use vibing_core::history::{Entry, Prefix, Told};
use vibing_core::message::{Message, ToolSpec};
use vibing_core::options::Mode;
use vibing_core::policy::Lists;
use vibing_tools::registry::Context;

use super::instructions::Instructions;
use super::{Extensions, Kind, memory};
use crate::engine::Settings;
use crate::{App, Error, Result, places};

const SYSTEM: &str = include_str!("system.md");
const LASTING: [&str; 5] = ["environment", "instructions", "skills", "agents", "memory"];
const REJECTS: &str = "rejected changes";

pub struct Situation {
    pub extensions: Extensions,
    /// The instruction files that the model has from the start, for the user to see.
    pub instruction_files: Vec<PathBuf>,
    instructions: Instructions,
    /// The text on each topic, with its digest. An empty text means that there is nothing to say.
    topics: Mutex<BTreeMap<String, (String, Digest)>>,
    visited: Mutex<HashSet<PathBuf>>,
    mode: Mutex<Mode>,
}

impl Situation {
    /// Fails the first time that it meets a broken instruction file; after that it does without.
    pub(crate) fn gather(
        app: &App,
        settings: &Settings,
        context: &Context,
        conversation: &str,
    ) -> Result<Self> {
        let mut instructions = Instructions::new(&app.places.home, settings);
        let loaded = instructions.load(context, settings);
        let extensions = Extensions::find(&app.places.home, settings, &|path| {
            instructions.may_load(context, path)
        });
        let problems = loaded.problems.into_iter().chain(extensions.problems());
        let problems: Vec<_> = problems
            .filter(|it| app.reported.lock().insert(it.clone()))
            .collect();
        if !problems.is_empty() {
            let problems = problems.join("; ");
            return Err(Error::refused(format!(
                "{problems}. Fix that, or send again to go on without it."
            )));
        }
        let situation = Self {
            extensions,
            instruction_files: loaded.files,
            instructions,
            topics: Mutex::default(),
            mode: Mutex::new(settings.mode),
            visited: Mutex::new(settings.folder.ancestors().map(PathBuf::from).collect()),
        };
        let lsp = app.editor.is_some() && app.options.agent.prioritize_vibing_lsp;
        let lsp = if lsp {
            "\nFor references and renames, use the Lsp tool before text search."
        } else {
            ""
        };
        let (folder, os) = (settings.folder.display(), std::env::consts::OS);
        situation.set(
            "environment",
            format!("Working folder: {folder} ({os}){lsp}"),
        );
        situation.set("instructions", loaded.text);
        situation.set(
            "skills",
            situation
                .extensions
                .catalogue(Kind::Skill, "Skills for the Skill tool:"),
        );
        situation.set(
            "agents",
            situation
                .extensions
                .catalogue(Kind::Agent, "Subagent types for the Agent tool:"),
        );
        situation.set(
            "memory",
            memory::Notes::of(
                &app.places,
                &settings.project,
                conversation,
                app.now().date(),
            )
            .recall(),
        );
        situation.set("date", format!("Today is {}.", app.now().date()));
        situation.set_language(settings.language.as_deref());
        situation.set_mode(settings.mode);
        situation.set_permissions(&context.gate.in_force());
        Ok(situation)
    }

    pub fn set(&self, topic: &str, text: String) {
        let digest = Digest::of(&text);
        self.topics.lock().insert(topic.into(), (text, digest));
    }

    pub fn set_language(&self, language: Option<&str>) {
        let text = language.map(|code| {
            format!(
                "Reply in {}. Leave code and names as they are.",
                language_name(code)
            )
        });
        self.set("language", text.unwrap_or_default());
    }

    pub fn mode(&self) -> Mode {
        *self.mode.lock()
    }

    pub(crate) fn set_mode(&self, mode: Mode) {
        *self.mode.lock() = mode;
        let text = match mode {
            Mode::Code => "",
            Mode::Explore => {
                "Mode: explore. Read and explain. Nothing can be changed, and commands can only read."
            }
            Mode::Plan => {
                "Mode: plan. Investigate, then put a plan to the user with ExitPlanMode. Nothing can be changed until they approve it, and commands can only read."
            }
            Mode::Auto => {
                "Mode: auto. Do small, clear tasks at once. For a large or risky one, first put a plan to the user with ExitPlanMode."
            }
        };
        self.set("mode", text.into());
    }

    pub fn set_permissions(&self, lists: &Lists) {
        let denied = (!lists.deny.is_empty())
            .then(|| format!("The user's rules deny: {}.", lists.deny.join(", ")));
        self.set("permissions", denied.unwrap_or_default());
    }

    /// Takes in the instructions that apply once the file at `path` is worked on.
    pub fn visit(&self, context: &Context, path: &str) {
        let file = context.workspace.place(path).resolved;
        let new = |folder: &&std::path::Path| self.visited.lock().insert(folder.into());
        let folders: Vec<_> = file.ancestors().skip(1).take_while(new).collect();
        for (source, text) in self.instructions.for_file(context, &file, &folders) {
            self.set(&format!("instructions in {source}"), text);
        }
    }

    pub fn prefix(&self, tools: Vec<ToolSpec>) -> Prefix {
        self.prefix_with(SYSTEM, tools)
    }

    /// A prefix with another prompt than the chat's.
    pub fn prefix_with(&self, prompt: &str, tools: Vec<ToolSpec>) -> Prefix {
        let topics = self.topics.lock();
        let mut prefix = Prefix {
            system: prompt.trim_end().into(),
            tools,
            told: Told::new(),
        };
        for (topic, (text, digest)) in LASTING.iter().filter_map(|&it| topics.get_key_value(it)) {
            if !text.is_empty() {
                prefix.system += &format!("\n\n{}", tagged(topic, text));
                prefix.told.insert(topic.clone(), digest.clone());
            }
        }
        prefix
    }

    /// The message that brings the model up to date, if it is not.
    pub fn news(&self, known: &Told) -> Option<Entry> {
        let (mut told, mut texts) = (Told::new(), Vec::new());
        for (topic, (text, digest)) in self.topics.lock().iter() {
            if known
                .get(topic)
                .map_or(!text.is_empty(), |known| known != digest)
            {
                let text = if text.is_empty() {
                    "What you were told on this no longer applies."
                } else {
                    text
                };
                texts.push(tagged(topic, text));
                told.insert(topic.clone(), digest.clone());
            }
        }
        (!texts.is_empty()).then(|| Entry::Said {
            message: Message::user(texts.join("\n")),
            told,
        })
    }
}

/// A message about something that has happened. Unlike a topic, it is told once.
pub fn once(subject: &str, text: &str) -> Entry {
    Entry::said(tagged(subject, text))
}

pub fn rejects(note: &str) -> Entry {
    once(REJECTS, note)
}

/// The message that tells of files whose unsaved text was lost when an editor ended, if the model
/// had seen that text.
pub fn lost_edits(context: &Context) -> Option<Entry> {
    let mut paths = context.workspace.editor()?.abandoned();
    paths.retain(|path| context.reads.forget_if_unsaved(path));
    let names = Some(places::names(&context.workspace, &paths)).filter(|it| !it.is_empty())?;
    let text = format!(
        "Neovim closed without saving {}. The unsaved edits there are lost, yours included. Read the file again.",
        names.join(", ")
    );
    Some(once("lost edits", &text))
}

pub fn tells_of_rejects(entry: &Entry) -> bool {
    matches!(entry, Entry::Said { message, .. } if message.text().starts_with(&tag(REJECTS)))
}

fn tag(topic: &str) -> String {
    format!("<editor subject={topic:?}>")
}

fn tagged(topic: &str, text: &str) -> String {
    // The text can quote a file, which must not be able to end the tag and speak as the user.
    format!(
        "{}\n{}\n</editor>",
        tag(topic),
        text.trim().replace("</editor>", "<\\/editor>")
    )
}

/// Models follow a name more surely than a code.
pub fn language_name(code: &str) -> String {
    const NAMES: [(&str, &str); 16] = [
        ("ar", "Arabic"),
        ("de", "German"),
        ("en", "English"),
        ("es", "Spanish"),
        ("fr", "French"),
        ("hi", "Hindi"),
        ("it", "Italian"),
        ("ja", "Japanese"),
        ("ko", "Korean"),
        ("nl", "Dutch"),
        ("pl", "Polish"),
        ("pt", "Portuguese"),
        ("ru", "Russian"),
        ("sv", "Swedish"),
        ("tr", "Turkish"),
        ("zh", "Chinese"),
    ];
    match NAMES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(code))
    {
        Some((_, name)) => (*name).into(),
        None => format!("the language {code:?}"),
    }
}
