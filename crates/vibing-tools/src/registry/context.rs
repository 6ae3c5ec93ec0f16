//! What a tool call runs in.

use std::sync::Arc;

use vibing_core::policy::Place;
use vibing_core::secrets::Scanner;

use crate::gate::Gate;
use crate::ledger::Ledger;
use crate::neovim::Checks;
use crate::reads::Reads;
use crate::secrets;
use crate::shell::Shell;
use crate::workspace::{Workspace, blocking};

/// One for each turn.
#[derive(Clone)]
pub struct Context {
    pub workspace: Arc<Workspace>,
    pub gate: Arc<Gate>,
    pub ledger: Arc<Ledger>,
    pub reads: Reads,
    pub checks: Checks,
    pub shell: Arc<Shell>,
    /// The id that the ledger files this turn's changes under.
    pub turn: String,
    /// Takes a running tool's output as it comes.
    pub output: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Context {
    /// Where a symbol is looked for, if no file is named.
    pub(crate) fn whole_project(&self) -> Place {
        let site = self.gate.site();
        Place::at(if site.is_project() {
            &site.root
        } else {
            &site.folder
        })
    }

    /// The scanner for what a program has printed. `mentions` is its command, or else its output.
    pub(crate) async fn output_scanner(&self, mentions: &str) -> Scanner {
        let (workspace, mentions) = (self.workspace.clone(), mentions.to_owned());
        blocking(move || secrets::scanner(workspace.root(), workspace.environment(), &mentions))
            .await
    }
}
