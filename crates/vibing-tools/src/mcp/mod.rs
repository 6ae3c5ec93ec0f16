//! Outside MCP servers, as tools.
//!
//! A server never holds anything else up: it starts in its own task, and whatever goes wrong with it
//! becomes its status or the error of one call.

mod client;
mod offer;
mod project;
mod server;
#[cfg(test)]
mod tests;
mod tool;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use vibing_core::digest::Digest;
use vibing_core::environment::Environment;
use vibing_core::options::{Mcp, McpServer};

use crate::gate::Grants;
use crate::registry::Registry;
use crate::user::User;
use project::{FILE, Project};
use server::{Launch, Server};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub name: String,
    pub state: State,
    pub tools: usize,
    /// Why it failed, and which tools were left out.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Stopped,
    /// It is in a `.mcp.json` that the user has not trusted.
    Untrusted,
    Starting,
    Ready,
    Failed,
}

/// The servers of one client. Those of `mcp.servers` serve every project, from the folder of the
/// first. Dropping this, and the tools that it gave, ends them all.
pub struct Servers {
    options: Mcp,
    environment: Environment,
    state_dir: PathBuf,
    known: Mutex<Known>,
    /// Held while the user is asked, so that two chats do not both ask.
    asking: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    /// Whether the user has stopped them all.
    stopped: bool,
    configured: Option<Vec<Arc<Server>>>,
    projects: BTreeMap<PathBuf, (Project, Vec<Arc<Server>>)>,
    refused: Vec<(PathBuf, Project)>,
    /// The problems that [`Servers::news`] has given.
    told: HashSet<String>,
}

impl Servers {
    pub fn new(options: &Mcp, environment: Environment, state_dir: &Path) -> Self {
        Self {
            options: options.clone(),
            environment,
            state_dir: state_dir.into(),
            known: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        }
    }

    /// Starts, in the background, the servers for a project that have not been started before,
    /// unless the user has stopped them.
    pub fn warm(&self, root: &Path) {
        self.servers(root, true);
    }

    /// The user's command: also starts those that were stopped or have failed, and lets
    /// [`Self::trust_project`] ask again.
    pub fn start(&self, root: &Path) {
        let mut known = self.known.lock();
        known.stopped = false;
        known.refused.clear();
        drop(known);
        self.servers(root, false)
            .iter()
            .for_each(|server| server.start());
    }

    /// Stops every server, until [`Self::start`].
    pub fn stop(&self) {
        let mut known = self.known.lock();
        known.stopped = true;
        let in_projects = known.projects.values().map(|(_, servers)| servers);
        known
            .configured
            .iter()
            .chain(in_projects)
            .flatten()
            .for_each(|server| server.stop());
    }

    pub fn restart(&self, root: &Path) {
        self.servers(root, false)
            .iter()
            .for_each(|server| server.stop());
        self.start(root);
    }

    /// Asks about a `.mcp.json` that is new or has changed. A no holds until the client leaves.
    pub async fn trust_project(&self, root: &Path, user: &dyn User) {
        let Some(project) = Project::read(root)
            .ok()
            .filter(|project| !project.servers.is_empty())
        else {
            return;
        };
        let _turn = self.asking.lock().await;
        let (content, question) = (project.content(), project.question());
        let subject = (root.to_owned(), project);
        let settled = {
            let known = self.known.lock();
            known.stopped || known.refused.contains(&subject)
        };
        if !settled
            && !self
                .grants(root)
                .confirm(user, &trust_subject(root), content.as_bytes(), question)
                .await
            && user.is_present()
        {
            self.known.lock().refused.push(subject);
        }
        self.warm(root);
    }

    /// The tools for a project. A server that is still starting is waited for until it has had
    /// `timeout`, so one that hangs delays only the first turn.
    pub async fn tools(&self, root: &Path, timeout: Duration) -> Registry {
        let mut offered = Vec::new();
        for server in self.servers(root, true) {
            let offers = server.offers(timeout).await;
            offered.extend(offers.into_iter().map(|offer| (server.clone(), offer)));
        }
        let pairs = offered
            .iter()
            .map(|(server, offer)| (server.name.as_str(), offer.name.as_str()));
        let names = offer::names(&pairs.collect::<Vec<_>>());
        let tools = offered.into_iter().zip(names);
        tools.fold(Registry::default(), |registry, ((server, offer), name)| {
            registry.with(tool::Remote {
                name,
                offer,
                server,
            })
        })
    }

    /// The command line of each server that may run for a project. Starts nothing.
    pub fn command_lines(&self, root: &Path) -> Vec<String> {
        let project = self.trusted_project(root);
        let entries = project.servers.values();
        let own = entries.filter_map(|entry| entry.expanded(|name| self.variable(name)).ok());
        let servers = self.options.servers.values().cloned().chain(own);
        let lines = servers.filter_map(|McpServer { command, args, .. }| {
            shlex::try_join(command.iter().chain(&args).map(String::as_str)).ok()
        });
        lines.collect()
    }

    /// Starts nothing.
    pub fn status(&self, root: &Path) -> Vec<Status> {
        let mut all: Vec<Status> = self
            .servers(root, false)
            .iter()
            .map(|server| server.status())
            .collect();
        let idle = |name: &str, state, problems| Status {
            name: name.into(),
            state,
            tools: 0,
            problems,
        };
        match Project::read(root) {
            Ok(project) => {
                let mut names: Vec<String> = project.servers.into_keys().collect();
                names.retain(|name| all.iter().all(|status| status.name != *name));
                all.extend(
                    names
                        .iter()
                        .map(|name| idle(name, State::Untrusted, Vec::new())),
                );
            }
            Err(problem) => all.push(idle(FILE, State::Failed, vec![problem])),
        }
        all
    }

    /// Sentences about the problems that the user has not been told of yet.
    pub fn news(&self, root: &Path) -> Vec<String> {
        let status = self.status(root).into_iter();
        let problems = status.flat_map(|Status { name, problems, .. }| {
            problems
                .into_iter()
                .map(move |problem| format!("MCP server {name}: {problem}"))
        });
        let told = &mut self.known.lock().told;
        problems
            .filter(|problem| told.insert(problem.clone()))
            .collect()
    }

    fn variable(&self, name: &str) -> Option<String> {
        let (_, value) = self.environment.all().find(|(own, _)| *own == name)?;
        value.to_str().map(String::from)
    }

    fn grants(&self, root: &Path) -> Grants {
        Grants::new(&self.state_dir, root)
    }

    /// The project's `.mcp.json`, or an empty one unless the user trusts it.
    fn trusted_project(&self, root: &Path) -> Project {
        let trusted = |project: &Project| {
            !project.servers.is_empty()
                && self
                    .grants(root)
                    .trusts(&trust_subject(root), &Digest::of(project.content()))
        };
        Project::read(root).ok().filter(trusted).unwrap_or_default()
    }

    /// The servers that may run for a project now. Those whose trust has gone are stopped.
    fn servers(&self, root: &Path, warm: bool) -> Vec<Arc<Server>> {
        let project = self.trusted_project(root);
        let server = |name: &String, config: Result<McpServer, String>| {
            let timeout = Duration::try_from_secs_f64(self.options.timeout).unwrap_or_default();
            let launch = Launch {
                config,
                folder: root.into(),
                environment: self.environment.clone(),
                timeout,
            };
            Arc::new(Server::new(name.clone(), launch))
        };
        let mut known = self.known.lock();
        let configured = self
            .options
            .servers
            .iter()
            .map(|(name, config)| server(name, Ok(config.clone())));
        let mut all = known
            .configured
            .get_or_insert_with(|| configured.collect())
            .clone();
        let (current, servers) = known.projects.entry(root.into()).or_default();
        if *current != project {
            servers.iter().for_each(|server| server.stop());
            let own = project
                .servers
                .iter()
                .filter(|(name, _)| !self.options.servers.contains_key(*name));
            *servers = own
                .map(|(name, entry)| server(name, entry.expanded(|name| self.variable(name))))
                .collect();
            *current = project;
        }
        all.extend_from_slice(servers);
        if warm && !known.stopped {
            all.iter()
                .filter(|server| server.status().state == State::Stopped)
                .for_each(|server| server.start());
        }
        all
    }
}

/// The path of the `.mcp.json` in `folder`, from the top of its work tree.
fn trust_subject(folder: &Path) -> String {
    let top = crate::project::Project::of(folder).work_tree;
    let inside = folder.strip_prefix(top).unwrap_or("".as_ref());
    inside.join(FILE).to_string_lossy().into()
}
