//! A scratch project with one chat in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bstr::BString;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use vibing_core::message::{ToolCall, ToolResult, ToolSpec};
use vibing_core::options::Permissions;
use vibing_core::policy::Access;
use vibing_tools::editor::{Editors, FakeEditor};
use vibing_tools::files;
use vibing_tools::gate::Gate;
use vibing_tools::ledger::{Ledger, Outcome, PendingFile, Selection};
use vibing_tools::registry::{Context, Prepared, Tool, ToolError, spec};
use vibing_tools::user::{Answer, Approval, Scope, User};
use vibing_tools::workspace::Workspace;

#[derive(Clone)]
pub struct Project {
    scratch: Arc<TempDir>,
    pub editor: Arc<FakeEditor>,
    pub user: Arc<Agreeable>,
    pub context: Context,
}

/// Says yes, after doing `meanwhile`.
#[derive(Default)]
pub struct Agreeable {
    pub asked: Mutex<Vec<Approval>>,
    pub meanwhile: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

#[async_trait]
impl User for Agreeable {
    async fn approve(&self, approval: Approval) -> Answer {
        self.asked.lock().push(approval);
        if let Some(act) = self.meanwhile.lock().take() {
            act();
        }
        Answer::Yes(Scope::Once)
    }
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::under(json!({ "deny": [] }), files)
    }

    pub fn under(permissions: Value, files: &[(&str, &str)]) -> Self {
        let scratch = Arc::new(TempDir::new().unwrap());
        let root = scratch.path().join("project");
        fs::create_dir(&root).unwrap();
        let (editor, user) = (
            Arc::new(FakeEditor::default()),
            Arc::new(Agreeable::default()),
        );
        let workspace = Arc::new(Workspace::new(
            root,
            Some(Editors::only(editor.clone())),
            [
                ("HOME", scratch.path().into()),
                ("PATH", std::env::var_os("PATH").unwrap()),
            ]
            .into_iter()
            .collect(),
        ));
        let permissions: Permissions = serde_json::from_value(permissions).unwrap();
        let context = Context {
            gate: Arc::new(Gate::for_tests(
                &permissions,
                workspace.root(),
                user.clone(),
            )),
            workspace,
            ledger: Arc::new(Ledger::open(&scratch.path().join("state"), "chat")),
            reads: Default::default(),
            checks: Default::default(),
            shell: Arc::default(),
            turn: "1".into(),
            output: Arc::new(|_| {}),
        };
        let project = Self {
            scratch,
            editor,
            user,
            context,
        };
        for (name, content) in files {
            project.put(name, content);
        }
        project
    }

    /// The chat `id` in the same project, with nothing in memory.
    pub fn open(&self, id: &str) -> Self {
        let mut other = self.clone();
        other.context.ledger = Arc::new(Ledger::open(&self.state(), id));
        other.context.reads = Default::default();
        other
    }

    pub fn state(&self) -> PathBuf {
        self.scratch.path().join("state")
    }

    pub fn root(&self) -> &Path {
        self.context.workspace.root()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn disk(&self, name: &str) -> BString {
        fs::read(self.path(name)).unwrap().into()
    }

    pub fn buffer(&self, name: &str) -> BString {
        self.editor.unsaved_in(&self.path(name)).unwrap().into()
    }

    pub async fn call(&self, name: &str, input: Value) -> ToolResult {
        let call = ToolCall {
            id: "id".into(),
            name: name.into(),
            input,
        };
        files::tools().with(Sh).call(&self.context, &call).await
    }

    pub async fn ok(&self, name: &str, input: Value) -> String {
        let result = self.call(name, input).await;
        assert!(!result.is_error, "{}", result.text());
        result.text()
    }

    pub async fn refused(&self, name: &str, input: Value, reason: &str) {
        let result = self.call(name, input).await;
        assert!(
            result.is_error && result.text().contains(reason),
            "{}",
            result.text()
        );
    }

    pub async fn read(&self, name: &str) -> String {
        self.ok("Read", json!({ "file_path": name })).await
    }

    /// After a Read.
    pub async fn edit(&self, name: &str, old: &str, new: &str) -> String {
        self.read(name).await;
        self.ok("Edit", edit(name, old, new)).await
    }

    pub async fn write(&self, name: &str, content: &str) {
        self.call("Read", json!({ "file_path": name })).await;
        self.ok("Write", write(name, content)).await;
    }

    pub async fn sh(&self, command: &str) {
        self.ok("Bash", json!(command)).await;
    }

    /// Runs a command as the user.
    pub async fn own_sh(&self, command: &str) {
        sh(self.root(), command).await;
    }

    pub async fn pending(&self) -> Vec<PendingFile> {
        self.context
            .ledger
            .pending(&self.context.workspace, None)
            .await
            .unwrap()
    }

    pub async fn pending_names(&self) -> Vec<String> {
        self.pending()
            .await
            .into_iter()
            .map(|file| file.name)
            .collect()
    }

    pub async fn hunks(&self, name: &str) -> Vec<Selection> {
        let Context {
            ledger, workspace, ..
        } = &self.context;
        let diff = ledger
            .diff(workspace, &self.path(name), None)
            .await
            .unwrap();
        let hunks = diff.hunks.into_iter().map(|hunk| Selection {
            path: Some(self.path(name)),
            parts: Some(hunk.parts.into_iter().collect()),
            turn: None,
        });
        hunks.collect()
    }

    pub async fn accept(&self, selection: &Selection) {
        let Context {
            ledger, workspace, ..
        } = &self.context;
        ledger.accept(workspace, selection).await.unwrap();
    }

    pub async fn reject(&self) -> Outcome {
        self.reject_only(&Selection::default()).await
    }

    pub async fn reject_only(&self, selection: &Selection) -> Outcome {
        self.context
            .ledger
            .reject(&self.context.workspace, selection)
            .await
            .unwrap()
    }

    pub async fn take_original(&self, selection: &Selection) -> Outcome {
        let Context {
            ledger, workspace, ..
        } = &self.context;
        ledger.take_original(workspace, selection).await.unwrap()
    }

    /// Runs `command`, and leaves the state folder as if the server had been killed just afterwards.
    pub async fn kill_during(&mut self, command: &str) {
        self.sh(&format!("{command}; cp -a ../state ../killed"))
            .await;
        self.own_sh("rm -r ../state ../killed/snapshots; mv ../killed ../state")
            .await;
        *self = self.open("chat");
    }

    pub async fn undo_reject(&self) -> Outcome {
        self.context
            .ledger
            .undo_reject(&self.context.workspace)
            .await
            .unwrap()
    }
}

pub fn file(project: &Project, name: &str) -> Selection {
    Selection {
        path: Some(project.path(name)),
        parts: None,
        turn: None,
    }
}

pub fn edit(name: &str, old: &str, new: &str) -> Value {
    json!({ "file_path": name, "old_string": old, "new_string": new })
}

pub fn write(name: &str, content: &str) -> Value {
    json!({ "file_path": name, "content": content })
}

async fn sh(root: &Path, command: &str) {
    let mut sh = tokio::process::Command::new("sh");
    sh.args(["-ec", command])
        .current_dir(root)
        .kill_on_drop(true);
    sh.env_clear().env("HOME", root.parent().unwrap());
    for role in ["AUTHOR", "COMMITTER"] {
        sh.env(format!("GIT_{role}_NAME"), "n");
        sh.env(format!("GIT_{role}_EMAIL"), "e@example.com");
    }
    sh.env("PATH", std::env::var_os("PATH").unwrap());
    let output = sh.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// The least that counts as a shell tool.
struct Sh;

#[async_trait]
impl Tool for Sh {
    type Input = String;

    fn spec(&self) -> ToolSpec {
        spec::<String>("Bash", "")
    }

    fn summary(&self, command: &String) -> String {
        command.clone()
    }

    async fn prepare<'a>(
        &'a self,
        command: String,
        context: &'a Context,
    ) -> Result<Prepared<'a>, ToolError> {
        Ok(Prepared::new(
            vec![Access::Shell(command.as_str().into())],
            async move {
                sh(context.workspace.root(), &command).await;
                Ok(ToolResult::ok(""))
            },
        ))
    }
}
