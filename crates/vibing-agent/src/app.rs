//! What one client's turns run with: its options, environment, providers and MCP servers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use parking_lot::Mutex;
use serde_json::Value;
use vibing_core::chat::ToolStyle;
use vibing_core::environment::Environment;
use vibing_core::options::Options;
use vibing_llm::Providers;
use vibing_tools::editor::Editors;
use vibing_tools::gate::Grants;
use vibing_tools::mcp::Servers;
use vibing_tools::project::Project;
use vibing_tools::workspace::Workspace;

use crate::context::memory;
use crate::places::{self, Places};
use crate::{Error, Result};

pub struct App {
    pub options: Options,
    pub places: Places,
    /// The client's working folder when it connected.
    pub root: PathBuf,
    pub providers: Providers,
    pub servers: Servers,
    pub editor: Option<Editors>,
    pub environment: Environment,
    pub time_zone: TimeZone,
    pub tool_style: ToolStyle,
    /// The problems in instruction files that have stopped a send once already.
    pub(crate) reported: Mutex<HashSet<String>>,
}

impl App {
    /// The options of `config.yaml`, under those given to `setup()`.
    pub fn read_options(places: &Places, setup: Value) -> Result<Options> {
        let path = places.config.join("config.yaml");
        let yaml = match places::read_text(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            read => read.map_err(Error::file("read", &path))?,
        };
        Ok(Options::layered(&yaml, setup)?)
    }

    pub fn new(
        options: Options,
        environment: Environment,
        places: Places,
        root: PathBuf,
        editor: Option<Editors>,
    ) -> Result<Arc<Self>> {
        let providers = Providers::new(&options, &environment, &root);
        let publishing = options
            .publish
            .values()
            .flatten()
            .filter(|(key, _)| key.ends_with("_env"));
        let mut secret_variables = providers.secret_variables();
        secret_variables.extend(publishing.filter_map(|(_, name)| name.as_str().map(String::from)));
        let environment = environment.hiding(secret_variables);
        Ok(Arc::new(Self {
            servers: Servers::new(&options.mcp, environment.clone(), &places.state),
            time_zone: time_zone(&environment),
            environment,
            tool_style: ToolStyle::new(&options.ui).map_err(Error::refused)?,
            providers,
            reported: Mutex::default(),
            options,
            places,
            root,
            editor,
        }))
    }

    /// The time on the client's clock.
    pub fn now(&self) -> ZonedDateTime {
        Timestamp::now().to_zoned_datetime(self.time_zone.clone())
    }

    pub fn workspace(&self, folder: &Path) -> Workspace {
        Workspace::new(folder, self.editor.clone(), self.environment.clone())
    }

    /// The project that the canonical `folder` is in. Whatever version 0.2.0 stored for that folder
    /// alone is moved to the project.
    pub fn project(&self, folder: &Path) -> Project {
        let project = Project::of(folder);
        if folder != project.main {
            if let Err(error) = Grants::migrate(&self.places.state, folder, &project) {
                tracing::warn!(%error, "grants were not moved to their project");
            }
            if let Err(error) = memory::migrate(&self.places, folder, &project.main) {
                tracing::warn!(%error, "notes were not moved to their project");
            }
        }
        project
    }

    pub fn grants(&self, root: &Path) -> Grants {
        Grants::new(&self.places.state, root)
    }

    /// For the commands that need no server, in the current folder.
    pub fn headless(setup: Value) -> Result<Arc<Self>> {
        let environment = std::env::vars_os().collect();
        let places = Places::new(&environment, None);
        let root =
            std::env::current_dir().map_err(Error::file("find", "the current folder".as_ref()))?;
        Self::new(
            Self::read_options(&places, setup)?,
            environment,
            places,
            root,
            None,
        )
    }
}

/// `TZ` holds a zone's name, the path of its file, or a POSIX rule.
fn time_zone(environment: &Environment) -> TimeZone {
    let zone = environment.text("TZ").and_then(|value| {
        let name = value.trim_start_matches(':').rsplit("zoneinfo/").next()?;
        TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok()
    });
    zone.unwrap_or_else(TimeZone::system)
}
