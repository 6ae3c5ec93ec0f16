//! Where a tool call meets the policy, the stored grants and the user.

mod autorun;
mod checkout;
mod claude_settings;
mod grants;
mod lookup;
mod reading;
mod scripts;
mod servers;
#[cfg(test)]
pub(crate) mod tests;
mod trust;
mod wording;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use vibing_core::environment::Environment;
use vibing_core::options::{self, Action, PermissionMode, Permissions, Rule};
use vibing_core::policy::{
    Access, Confinement, GitAccess, ImportedRules, Lists, Policy, RuleError, Site, Verdict,
    Widening,
};

pub use grants::{Grant, GrantError, Grants};
pub use servers::{LanguageServer, ServerTrust};
pub use wording::visible;

use crate::git::Checkout;
use crate::sandbox::Sandbox;
use crate::shell;
use crate::user::{Answer, Approval, Scope, User};
use crate::workspace::resolve;
use lookup::lookup;
use trust::Standing;

/// Why a call may not run. The user and the model both read it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error(transparent)]
    Rule(#[from] RuleError),
    #[error(transparent)]
    Grant(#[from] GrantError),
}

pub struct Setup<'a> {
    pub permissions: &'a Permissions,
    pub sandbox: &'a options::Sandbox,
    /// What the chat's frontmatter says. Without a chat, [`Lists::configured`].
    pub declared: Lists,
    /// The id that the chat's grants are kept under.
    pub chat: &'a str,
    /// The top of the work tree, or outside git the working folder.
    pub root: &'a Path,
    /// Where shell commands start: the workspace's root.
    pub folder: &'a Path,
    pub environment: Environment,
    pub home: &'a Path,
    pub state_dir: &'a Path,
    /// Folders of chats and of configuration. The state folder is always protected.
    pub protected: Vec<PathBuf>,
    /// The command lines of the MCP servers that may run. Changes to their scripts ask.
    pub server_commands: Vec<String>,
    pub user: Arc<dyn User>,
}

/// What a subagent may not do, though its chat may.
#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    pub deny: Vec<String>,
    /// Ignored unless it is stricter than the chat's.
    pub mode: Option<PermissionMode>,
    pub read_only: Option<String>,
}

/// The permissions of one chat, or of a subagent in it.
pub struct Gate {
    chat: Arc<Chat>,
    /// One for each level of subagent, the chat's own first. Each holds for all below it.
    levels: Vec<Arc<Mutex<Narrowing>>>,
    compiled: Mutex<Compiled>,
}

struct Chat {
    id: String,
    configured: Lists,
    rules: Vec<Rule>,
    imported: ImportedRules,
    servers: Arc<ServerTrust>,
    sandbox: Arc<Sandbox>,
    site: Site,
    environment: Environment,
    grants: Grants,
    user: Arc<dyn User>,
    standing: Mutex<Standing>,
    checkout: Mutex<Checkout>,
    /// Held while the user is asked, so that parallel calls ask one at a time.
    asking: tokio::sync::Mutex<()>,
}

/// A policy, and what it was made from.
struct Compiled {
    standing: Standing,
    grants: Vec<Grant>,
    policy: Arc<Policy>,
}

impl Gate {
    /// Opens the gate for a turn. If the frontmatter gives more than the configuration does, in a
    /// way that the user has not answered for, this asks.
    pub async fn open(setup: Setup<'_>) -> Result<Self, RuleError> {
        let gate = Self::unasked(setup)?;
        let chat = &gate.chat;
        let mut standing = chat.standing.lock().clone();
        if let Some(widenings) = standing.question(&chat.configured) {
            let answer = chat.user.approve(wording::trust(&widenings)).await;
            standing.answer(widenings, matches!(answer, Answer::Yes(_)));
            if chat.user.is_present() {
                grants::log(chat.store(&standing));
            }
            *chat.standing.lock() = standing;
            gate.policy()?;
        }
        Ok(gate)
    }

    /// Opens the gate with no question, as for a slash command in an idle chat. What is not yet
    /// trusted is not in force.
    pub fn unasked(setup: Setup<'_>) -> Result<Self, RuleError> {
        let grants = Grants::new(setup.state_dir, setup.root);
        Self::with_grants(setup, grants)
    }

    /// A gate under the configuration alone, which stores nothing.
    ///
    /// # Panics
    /// If a rule is invalid.
    pub fn for_tests(permissions: &Permissions, root: &Path, user: Arc<dyn User>) -> Self {
        let nowhere = Path::new("/nonexistent");
        let setup = Setup {
            permissions,
            sandbox: &options::Sandbox::default(),
            declared: Lists::configured(permissions),
            chat: "",
            root,
            folder: root,
            environment: std::env::vars_os().collect(),
            home: nowhere,
            state_dir: nowhere,
            protected: Vec::new(),
            server_commands: Vec::new(),
            user,
        };
        Self::with_grants(setup, Grants::none()).expect("the rules of a test are valid")
    }

    fn with_grants(setup: Setup<'_>, grants: Grants) -> Result<Self, RuleError> {
        let configured = Lists::configured(setup.permissions);
        configured.check()?;
        setup.declared.check()?;
        let protected = setup
            .protected
            .iter()
            .map(PathBuf::as_path)
            .chain([setup.state_dir]);
        let standing = Standing::of(setup.declared, grants.read(Some(setup.chat)).frontmatter);
        let mut site = Site {
            root: resolve(setup.root),
            folder: resolve(setup.folder),
            home: resolve(setup.home),
            state: resolve(setup.state_dir),
            output: Some(
                resolve(setup.state_dir)
                    .join(shell::OUTPUT_FOLDER)
                    .join(setup.chat),
            ),
            protected: protected.map(resolve).collect(),
            autorun: None,
            sandbox: None,
        };
        let servers = Arc::new(ServerTrust::new(site.root.clone(), grants.clone()));
        let finder = autorun::Finder::new(
            site.clone(),
            setup.environment.clone(),
            setup.server_commands,
            servers.clone(),
        );
        site.autorun = Some(Arc::new(finder));
        let environment = setup.environment.clone();
        let sandbox = Arc::new(Sandbox::new(setup.sandbox, site.clone(), environment));
        site.sandbox = Some(sandbox.clone());
        let chat = Arc::new(Chat {
            id: setup.chat.into(),
            configured,
            rules: setup.permissions.rules.clone(),
            imported: claude_settings::rules(&site, &setup.environment),
            servers,
            sandbox,
            checkout: Mutex::new(Checkout::of(&site.root)),
            site,
            environment: setup.environment,
            grants,
            user: setup.user,
            standing: Mutex::new(standing),
            asking: tokio::sync::Mutex::default(),
        });
        Self::at(chat, vec![Arc::default()])
    }

    fn at(chat: Arc<Chat>, levels: Vec<Arc<Mutex<Narrowing>>>) -> Result<Self, RuleError> {
        let standing = chat.standing.lock().clone();
        let compiled = Mutex::new(chat.compile(standing, chat.grants.list(&chat.id), &levels)?);
        Ok(Self {
            chat,
            levels,
            compiled,
        })
    }

    /// A subagent's gate. It follows every later change to this one.
    pub fn narrowed(&self, narrowing: Narrowing) -> Result<Self, RuleError> {
        let levels = self
            .levels
            .iter()
            .cloned()
            .chain([Arc::new(Mutex::new(narrowing))]);
        Self::at(self.chat.clone(), levels.collect())
    }

    /// Takes the lists that a slash command made of the declared ones, and trusts what that added.
    /// Gives back what the file declares but is still not in force.
    pub fn set_lists(&self, lists: Lists) -> Result<Vec<Widening>, ChangeError> {
        lists.check()?;
        let chat = &self.chat;
        let mut standing = chat.standing.lock().clone();
        standing.change(lists, &chat.configured);
        chat.store(&standing)?;
        *chat.standing.lock() = standing;
        self.policy()?;
        Ok(self.withheld())
    }

    /// The lists as the frontmatter has them, after any [`Self::set_lists`].
    pub fn declared(&self) -> Lists {
        self.chat.standing.lock().declared().clone()
    }

    /// The declared lists, less what is withheld.
    pub fn in_force(&self) -> Lists {
        self.chat.standing.lock().in_force(&self.chat.configured)
    }

    /// What the frontmatter declares, but the user has not trusted.
    pub fn withheld(&self) -> Vec<Widening> {
        self.chat.standing.lock().withheld(&self.chat.configured)
    }

    /// With a reason, such as "this chat is in plan mode", every change is refused, in every mode.
    pub fn set_read_only(&self, reason: Option<String>) {
        if let Some(own) = self.levels.last() {
            own.lock().read_only = reason;
        }
    }

    /// Decides on a call, asking the user if need be. `preview` gives the unified diff of a change,
    /// and is called only if the user is asked. For a command that is to run in the sandbox, this
    /// returns what it can do there.
    pub async fn authorise(
        &self,
        tool: &str,
        accesses: &[Access],
        preview: impl FnOnce() -> Option<String> + Send,
    ) -> Result<Option<Confinement>, Refusal> {
        self.authorise_with(None, tool, accesses, preview).await
    }

    /// As [`Self::authorise`]. A `caution` is a reason to ask even if the rules allow the call.
    pub async fn authorise_with(
        &self,
        caution: Option<&str>,
        tool: &str,
        accesses: &[Access],
        preview: impl FnOnce() -> Option<String> + Send,
    ) -> Result<Option<Confinement>, Refusal> {
        let decide = || match (self.unless_denied(tool, accesses)?, caution) {
            (verdict, None) => Ok(verdict),
            (_, Some(caution)) if self.compiled.lock().policy.mode() == PermissionMode::DontAsk => {
                Err(Refusal(format!(
                    "{caution} That needs approval, and the mode is dontAsk."
                )))
            }
            (verdict, Some(caution)) if verdict.action == Action::Ask => Ok(Verdict::new(
                Action::Ask,
                format!("{caution} {}", verdict.reason),
            )),
            (_, Some(caution)) => Ok(Verdict::new(Action::Ask, caution.to_owned())),
        };
        let verdict = decide()?;
        if verdict.action == Action::Allow {
            return Ok(verdict.confinement);
        }
        let chat = &self.chat;
        let _turn = chat.asking.lock().await;
        // The answer to the call ahead of this one may have settled it.
        let verdict = decide()?;
        if verdict.action == Action::Allow {
            return Ok(verdict.confinement);
        }
        let Verdict {
            reason,
            grants,
            confinement,
            ..
        } = verdict.clone();
        let mut approval = wording::approval(tool, accesses, verdict, preview(), &chat.site);
        approval.is_plain &= caution.is_none();
        approval.is_secret = approval.language == "diff"
            && accesses.iter().any(|access| {
                matches!(access, Access::Write(place) if self.is_secret(place, approval.detail.as_bytes()))
            });
        match chat.user.approve(approval).await {
            Answer::No(why) if !chat.user.is_present() => {
                Err(Refusal(format!("{reason} Refused: {why}.")))
            }
            Answer::No(why) if why.trim().is_empty() => Err(Refusal(
                format!("The user refused this. {}", caution.unwrap_or_default())
                    .trim_end()
                    .into(),
            )),
            Answer::No(why) => Err(Refusal(format!("The user refused this, saying: {why}"))),
            Answer::Yes(scope) => {
                if scope != Scope::Once && !grants.is_empty() {
                    grants::log(chat.grants.add(&chat.id, scope, &grants));
                }
                // The rules may have become stricter while the question waited.
                let now = self.unless_denied(tool, accesses)?.confinement;
                if let Some(read_only) = now.filter(|it| it.read_only.is_some()) {
                    return Ok(Some(read_only));
                }
                if let Some(agreed) = &confinement {
                    if !agreed.project_grants.is_empty() {
                        grants::log(chat.grants.add(
                            &chat.id,
                            Scope::Project,
                            &agreed.project_grants,
                        ));
                    }
                    chat.sandbox
                        .set_commit_approved(agreed.git == GitAccess::Stage);
                }
                Ok(confinement)
            }
        }
    }

    fn unless_denied(&self, tool: &str, accesses: &[Access]) -> Result<Verdict, Refusal> {
        let verdict = self.verdict(tool, accesses);
        if verdict.action == Action::Deny {
            return Err(Refusal(verdict.reason));
        }
        Ok(verdict)
    }

    /// What a call would get, with nobody asked.
    pub fn verdict(&self, tool: &str, accesses: &[Access]) -> Verdict {
        let read_only = self
            .levels
            .iter()
            .find_map(|level| level.lock().read_only.clone());
        match self.policy() {
            Ok(policy) => policy.decide(
                tool,
                accesses,
                &self.chat.site.folder,
                read_only.as_deref(),
                &lookup,
            ),
            Err(error) => Verdict::new(Action::Deny, error.to_string()),
        }
    }

    pub fn site(&self) -> &Site {
        &self.chat.site
    }

    pub fn sandbox(&self) -> &Arc<Sandbox> {
        &self.chat.sandbox
    }

    /// Asks a question that no rule is about. Returns whether the answer is yes.
    pub async fn confirm(&self, question: Approval) -> bool {
        let _turn = self.chat.asking.lock().await;
        let mode = self.compiled.lock().policy.mode();
        mode != PermissionMode::DontAsk
            && matches!(self.chat.user.approve(question).await, Answer::Yes(_))
    }

    /// What could not be read in Claude Code's settings files.
    pub fn problems(&self) -> &[String] {
        &self.chat.imported.problems
    }

    pub fn language_servers(&self) -> &ServerTrust {
        &self.chat.servers
    }

    /// Asks whether `servers` may run the project's code, unless the user has answered before.
    pub async fn ask_about(&self, mut servers: Vec<&'static LanguageServer>) {
        let chat = &self.chat;
        let _turn = chat.asking.lock().await;
        let unanswered = chat.servers.answered(None);
        servers.retain(|server| unanswered.contains(server));
        let mode = self.compiled.lock().policy.mode();
        match mode {
            _ if servers.is_empty() => {}
            PermissionMode::BypassPermissions => chat.servers.assume(&servers, true),
            PermissionMode::DontAsk => chat.servers.assume(&servers, false),
            _ => chat.servers.ask(&servers, chat.user.as_ref()).await,
        }
    }

    /// What a command, a tool or `Tool(argument)` would get, and why.
    pub fn explain(&self, text: &str) -> String {
        let (tool, access) = wording::call(text, &self.chat.site.folder, &self.chat.site.home);
        wording::explanation(self.verdict(tool, &[access]))
    }

    /// The policy as of now. Another chat or Neovim may have given or withdrawn a grant.
    pub fn policy(&self) -> Result<Arc<Policy>, RuleError> {
        let chat = &self.chat;
        let grants = chat.grants.list(&chat.id);
        let mut compiled = self.compiled.lock();
        let standing = chat.standing.lock();
        if compiled.standing != *standing || compiled.grants != grants {
            *compiled = chat.compile(standing.clone(), grants, &self.levels)?;
        }
        Ok(compiled.policy.clone())
    }
}

impl Chat {
    fn compile(
        &self,
        standing: Standing,
        grants: Vec<Grant>,
        levels: &[Arc<Mutex<Narrowing>>],
    ) -> Result<Compiled, RuleError> {
        let mut lists = standing.in_force(&self.configured);
        for level in levels {
            let level = level.lock();
            lists.deny.extend_from_slice(&level.deny);
            lists.mode = level
                .mode
                .filter(|mode| mode.is_within(lists.mode))
                .unwrap_or(lists.mode);
        }
        let granted: Vec<String> = grants.iter().map(|grant| grant.rule.clone()).collect();
        let policy = Policy::new(
            &lists,
            &self.rules,
            &self.imported,
            &granted,
            self.site.clone(),
            &lookup,
        )?;
        Ok(Compiled {
            standing,
            grants,
            policy: Arc::new(policy),
        })
    }

    fn store(&self, standing: &Standing) -> Result<(), GrantError> {
        self.grants.update(Some(&self.id), |record| {
            record.frontmatter = Some(standing.clone())
        })
    }
}
