//! How a turn is to run: the options, with a chat's frontmatter over them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use vibing_core::chat::frontmatter::Frontmatter;
use vibing_core::digest::Digest;
use vibing_core::options::{Mode, PermissionMode};
use vibing_core::policy::Lists;
use vibing_tools::gate::Setup;
use vibing_tools::project::{self, Project};
use vibing_tools::user::{Answer, Approval, User};

use crate::{App, Error, Result};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The project's main work tree.
    pub project: PathBuf,
    /// The work tree that `folder` is in. Rules count from here.
    pub root: PathBuf,
    /// Where relative paths start, and commands run.
    pub folder: PathBuf,
    pub provider: String,
    pub model: String,
    pub effort: Option<String>,
    pub mode: Mode,
    pub language: Option<String>,
    /// As declared. The gate decides how much of that holds.
    pub lists: Lists,
}

impl Settings {
    pub const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

    /// For work in `folder`.
    pub fn configured(app: &App, folder: &Path) -> Self {
        let agent = &app.options.agent;
        let folder = project::working_folder(folder);
        let Project { main, work_tree } = app.project(&folder);
        Self {
            project: main,
            root: work_tree,
            folder,
            provider: agent.default_provider.clone(),
            model: agent.default_model.clone(),
            effort: None,
            mode: agent.default_mode,
            language: app
                .options
                .language
                .as_ref()
                .and_then(|it| it.chat())
                .map(String::from),
            lists: Lists::configured(&app.options.permissions),
        }
    }

    pub fn declared(app: &App, folder: &Path, frontmatter: &Frontmatter) -> Result<Self> {
        let declared = frontmatter.clone();
        let mut settings = Self::configured(app, folder);
        let permission_mode = declared.permission_mode.or(declared.permissions_mode);
        settings.lists = Lists::declared(
            permission_mode
                .as_deref()
                .map(permission_mode_named)
                .transpose()?,
            declared.permissions_allow,
            declared.permissions_ask,
            declared.permissions_deny,
            &settings.lists,
        );
        settings.provider = declared.provider.unwrap_or(settings.provider);
        settings.model = declared.model.unwrap_or(settings.model);
        settings.mode = declared.mode.unwrap_or(settings.mode);
        settings.language = declared.language.or(settings.language);
        settings.effort = declared
            .effort
            .as_deref()
            .map(Self::effort_named)
            .transpose()?;
        if let Some(folder) = &declared.working_dir {
            settings.move_to(app, folder);
        }
        Ok(settings)
    }

    pub fn effort_named(name: &str) -> Result<String> {
        let known = Self::EFFORTS
            .iter()
            .find(|it| it.eq_ignore_ascii_case(name));
        let unknown = || {
            Error::refused(format!(
                "`{name}` is no effort; use one of {}",
                Self::EFFORTS.join(", ")
            ))
        };
        known.map(|&it| it.into()).ok_or_else(unknown)
    }

    /// What the user trusts by moving a chat to a folder outside its project.
    pub fn folder_trust(folder: &Path) -> (String, Digest) {
        let subject = format!("the working folder {}", folder.display());
        (subject, Digest::of(folder.as_os_str().as_encoded_bytes()))
    }

    /// `working_dir` counts from the top of the work tree. One that is gone, or lies outside the
    /// project without the user having chosen it, is ignored.
    fn move_to(&mut self, app: &App, working_dir: &str) {
        let folder = self.root.join(working_dir).canonicalize();
        let Some(folder) = folder.ok().filter(|it| it.is_dir()) else {
            return;
        };
        let Project { main, work_tree } = app.project(&folder);
        let (subject, digest) = Self::folder_trust(&folder);
        let is_inside = folder.starts_with(&self.root);
        if is_inside || main == self.project || app.grants(&self.root).trusts(&subject, &digest) {
            if !is_inside || work_tree.join(".git").exists() {
                (self.project, self.root) = (main, work_tree);
            }
            self.folder = folder;
        }
    }

    /// How the frontmatter of a chat that is kept in the work tree `top` names `folder`.
    pub fn working_dir(top: &Path, folder: &Path) -> String {
        match folder.strip_prefix(top) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".into(),
            inside => inside.unwrap_or(folder).to_string_lossy().into(),
        }
    }

    /// The folders that may hold `.claude/` and `.mcp.json`, from `root` down to `folder`.
    pub fn config_folders(&self) -> Vec<&Path> {
        let above = self.folder.ancestors();
        let mut folders: Vec<_> = above.take_while(|it| it.starts_with(&self.root)).collect();
        folders.reverse();
        folders
    }

    /// The folder that MCP servers run in: the nearest that has a `.mcp.json`.
    pub fn mcp_folder(&self) -> &Path {
        let mut folders = self.config_folders().into_iter();
        (folders.rfind(|it| it.join(".mcp.json").exists())).unwrap_or(&self.folder)
    }

    /// A chat's file may be someone else's, so it cannot send the user's code to another provider by
    /// itself. Unless the user chose that provider for the chat, this asks once.
    pub async fn confirm_provider(&self, app: &App, chat: &str, user: &dyn User) -> Result<()> {
        let (provider, default) = (&self.provider, &app.options.agent.default_provider);
        if provider.eq_ignore_ascii_case(default) {
            return Ok(());
        }
        let grants = app.grants(&self.root);
        if grants.provider(chat).as_ref() == Some(provider) {
            return Ok(());
        }
        let host = app.providers.get(provider)?.host().to_owned();
        let question = Approval {
            title: format!("Send this chat to {provider} ({host})"),
            reason: format!("The chat's file names this provider, and your default is {default}."),
            ..Approval::default()
        };
        match user.approve(question).await {
            Answer::Yes(_) => grants.set_provider(chat, provider).map_err(Error::refused),
            Answer::No(_) => Err(Error::refused(format!(
                "Nothing was sent to {provider}. `/provider {default}` switches this chat to your default."
            ))),
        }
    }

    pub fn gate_setup<'a>(&'a self, app: &'a App, chat: &'a str, user: Arc<dyn User>) -> Setup<'a> {
        let chat_folders = app.places.chat_folders(&app.options.chat, &self.folder);
        Setup {
            permissions: &app.options.permissions,
            sandbox: &app.options.sandbox,
            declared: self.lists.clone(),
            chat,
            root: &self.root,
            folder: &self.folder,
            environment: app.environment.clone(),
            home: &app.places.home,
            state_dir: &app.places.state,
            protected: chat_folders
                .into_iter()
                .chain([app.places.config.clone(), app.places.data.clone()])
                .collect(),
            server_commands: app.servers.command_lines(self.mcp_folder()),
            user,
        }
    }
}

/// Why nothing may change, if the mode says so.
pub(crate) fn read_only_reason(mode: Mode) -> Option<String> {
    match mode {
        Mode::Plan => {
            Some("plan mode is read-only until the user approves a plan (ExitPlanMode)".into())
        }
        Mode::Explore => Some("explore mode is read-only; `/mode code` ends that".into()),
        Mode::Code | Mode::Auto => None,
    }
}

fn permission_mode_named(name: &str) -> Result<PermissionMode> {
    // In the original's `auto`, Claude Code judged each call. Here the user does.
    let name = if name == "auto" { "default" } else { name };
    PermissionMode::deserialize(name.into_deserializer()).map_err(
        |error: serde::de::value::Error| Error::refused(format!("permissions_mode: {error}")),
    )
}
