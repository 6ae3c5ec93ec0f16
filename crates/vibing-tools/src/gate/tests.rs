use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use async_trait::async_trait;
use serde_json::{Value, json};
use tempfile::TempDir;
use vibing_core::digest::Digest;
use vibing_core::message::{ToolCall, ToolResult};

use super::*;
use crate::ledger::Ledger;
use crate::registry::{Context, Registry};
use crate::user::{Absent, Approval};
use crate::workspace::Workspace;
use crate::workspace::place;

/// Gives prepared answers, and then refuses.
#[derive(Default)]
pub(crate) struct Scripted {
    answers: Mutex<VecDeque<Answer>>,
    pub asked: Mutex<Vec<Approval>>,
}

#[async_trait]
impl User for Scripted {
    async fn approve(&self, approval: Approval) -> Answer {
        self.asked.lock().push(approval);
        tokio::task::yield_now().await;
        self.answers
            .lock()
            .pop_front()
            .unwrap_or(Answer::No(String::new()))
    }
}

/// A project, a state folder and a user.
pub(crate) struct World {
    home: TempDir,
    pub root: PathBuf,
    pub state: PathBuf,
    pub user: Arc<Scripted>,
    permissions: Permissions,
    sandbox: options::Sandbox,
}

impl World {
    pub fn new(permissions: Value) -> Self {
        let home = TempDir::new().unwrap();
        let (root, state) = (
            resolve(home.path()).join("project"),
            home.path().join("state"),
        );
        fs::create_dir_all(root.join("src")).unwrap();
        let permissions = serde_json::from_value(permissions).unwrap();
        Self {
            home,
            root,
            state,
            user: Arc::default(),
            permissions,
            sandbox: options::Sandbox::default(),
        }
    }

    pub fn will_say(&self, answer: Answer) {
        self.user.answers.lock().push_back(answer);
    }

    pub fn questions(&self) -> usize {
        self.user.asked.lock().len()
    }

    fn setup<'a>(&'a self, chat: &'a str, declared: Lists) -> Setup<'a> {
        Setup {
            environment: std::env::vars_os().collect(),
            permissions: &self.permissions,
            sandbox: &self.sandbox,
            declared,
            chat,
            root: &self.root,
            folder: &self.root,
            home: self.home.path(),
            state_dir: &self.state,
            protected: vec![self.root.join("chats")],
            server_commands: Vec::new(),
            user: self.user.clone(),
        }
    }

    fn lists(&self) -> Lists {
        Lists::configured(&self.permissions)
    }

    fn gate(&self, chat: &str) -> Gate {
        Gate::unasked(self.setup(chat, self.lists())).unwrap()
    }

    async fn open(&self, declared: &Lists) -> Gate {
        Gate::open(self.setup("a", declared.clone())).await.unwrap()
    }

    pub fn context(&self) -> Context {
        Context {
            workspace: Arc::new(Workspace::new(
                &self.root,
                None,
                std::env::vars_os().collect(),
            )),
            gate: Arc::new(self.gate("a")),
            ledger: Arc::new(Ledger::open(&self.state, "a")),
            reads: Default::default(),
            checks: Default::default(),
            shell: Arc::default(),
            turn: "1".into(),
            output: Arc::new(|_| ()),
        }
    }
}

pub(crate) async fn call(
    registry: &Registry,
    context: &Context,
    name: &str,
    input: Value,
) -> ToolResult {
    let (id, name) = ("1".into(), name.into());
    registry.call(context, &ToolCall { id, name, input }).await
}

async fn run(gate: &Gate, line: &str) -> Result<(), Refusal> {
    gate.authorise("Bash", &[Access::Shell(line.into())], || None)
        .await
        .map(drop)
}

fn gets(gate: &Gate, call: &str) -> String {
    gate.explain(call).split('.').next().unwrap().into()
}

fn cloned_chat(world: &World) -> Lists {
    let allow = Some(vec!["Read".into(), "Bash".into()]);
    let deny = Some(vec!["WebFetch".into()]);
    Lists::declared(
        Some(PermissionMode::BypassPermissions),
        allow,
        None,
        deny,
        &world.lists(),
    )
}

#[tokio::test]
async fn a_grant_lasts_for_its_scope_and_covers_no_more_than_its_pattern() {
    let world = World::new(json!({ "ask": ["Bash"] }));
    let gate = world.gate("a");
    for (scope, line) in [
        (Scope::Once, "ls"),
        (Scope::Chat, "git status"),
        (Scope::Project, "cargo test"),
    ] {
        world.will_say(Answer::Yes(scope));
        run(&gate, line).await.unwrap();
    }
    assert_eq!(world.user.asked.lock()[2].grants, ["Bash(cargo test:*)"]);
    let all = |gate: &Gate| ["ls", "git status -s", "cargo test -q"].map(|line| gets(gate, line));
    assert_eq!(all(&world.gate("a")), ["Asks", "Allowed", "Allowed"]);
    assert_eq!(all(&world.gate("b")), ["Asks", "Asks", "Allowed"]);

    world.will_say(Answer::No("not yet".into()));
    let refusal = run(&gate, "cargo test && git push").await.unwrap_err();
    assert!(refusal.to_string().ends_with("not yet"));

    let grants = Grants::new(&world.state, &world.root);
    for grant in grants.list("a") {
        grants.withdraw("a", &grant).unwrap();
    }
    assert_eq!(all(&gate), ["Asks"; 3]);
}

#[tokio::test]
async fn parallel_calls_ask_one_at_a_time_and_share_a_grant() {
    let world = World::new(json!({ "ask": ["Bash"] }));
    let gate = world.gate("a");
    world.will_say(Answer::Yes(Scope::Chat));
    let results = tokio::join!(run(&gate, "cargo test a"), run(&gate, "cargo test b"));
    assert_eq!((results, world.questions()), ((Ok(()), Ok(())), 1));
}

#[tokio::test]
async fn a_yes_is_void_if_the_rules_tightened_while_it_waited() {
    let world = World::new(json!({ "ask": ["Bash"] }));
    let gate = world.gate("a");
    world.will_say(Answer::Yes(Scope::Once));
    let tighten = async { gate.set_read_only(Some("this chat explores".into())) };
    let (result, ()) = tokio::join!(biased; run(&gate, "ls"), tighten);
    assert!(
        result
            .unwrap_err()
            .to_string()
            .contains("this chat explores")
    );
}

#[tokio::test]
async fn an_edit_shows_its_diff_and_a_path_outside_shows_where_it_leads() {
    let world = World::new(json!({ "mode": "default" }));
    let gate = world.gate("a");
    let edit = [Access::Write(place(&world.root.join("src/a.rs")))];
    gate.authorise("Edit", &edit, || Some("+new".into()))
        .await
        .unwrap_err();
    symlink("../elsewhere", world.root.join("link")).unwrap();
    let link = place(&world.root.join("link"));
    assert!(!gate.may_read(&link));
    gate.authorise("Read", &[Access::Read(link.clone())], || None)
        .await
        .unwrap_err();
    let asked = world.user.asked.lock();
    assert_eq!(
        (&*asked[0].title, &*asked[0].detail, asked[0].language),
        ("Edit src/a.rs", "+new", "diff")
    );
    assert_eq!(Path::new(&asked[1].detail), link.resolved);
}

#[tokio::test]
async fn refused_frontmatter_gives_the_stricter_of_the_two_and_is_not_asked_about_again() {
    let world = World::new(json!({ "deny": ["Bash"] }));
    for _ in 0..2 {
        let gate = world.open(&cloned_chat(&world)).await;
        assert_eq!(gate.in_force().mode, PermissionMode::AcceptEdits);
        assert_eq!(
            [gets(&gate, "ls"), gets(&gate, "WebFetch(example.com)")],
            ["Refused"; 2]
        );
    }
    assert_eq!(world.questions(), 1);
}

#[tokio::test]
async fn trust_is_bound_to_the_content_but_narrowing_is_free() {
    let world = World::new(json!({ "deny": ["Bash"] }));
    let mut lists = cloned_chat(&world);
    world.will_say(Answer::Yes(Scope::Once));
    assert_eq!(gets(&world.open(&lists).await, "ls"), "Allowed");
    lists.deny.push("Bash(rm:*)".into());
    let gate = world.open(&lists).await;
    assert_eq!(
        [gets(&gate, "ls"), gets(&gate, "rm x")],
        ["Allowed", "Refused"]
    );
    assert_eq!(world.questions(), 1);

    let other_chat = Gate::unasked(world.setup("b", lists.clone())).unwrap();
    assert_eq!(gets(&other_chat, "ls"), "Refused");
    lists.deny.clear();
    assert_eq!(gets(&world.open(&lists).await, "ls"), "Refused");
    assert_eq!(world.questions(), 2);
}

#[tokio::test]
async fn a_run_with_nobody_there_leaves_the_question_open() {
    let world = World::new(json!({ "deny": ["Bash"] }));
    let setup = Setup {
        user: Arc::new(Absent),
        ..world.setup("a", cloned_chat(&world))
    };
    assert_eq!(gets(&Gate::open(setup).await.unwrap(), "ls"), "Refused");
    world.open(&cloned_chat(&world)).await;
    assert_eq!(world.questions(), 1);
}

#[tokio::test]
async fn a_slash_command_is_trusted_but_the_rest_of_the_file_is_not() {
    let world = World::new(json!({ "deny": ["Bash"] }));
    let gate = world.open(&cloned_chat(&world)).await;
    let mut lists = gate.declared();
    lists.add(Action::Ask, "Bash").unwrap();
    let withheld = gate.set_lists(lists.clone()).unwrap();
    assert_eq!(
        withheld,
        [Widening::Mode(PermissionMode::BypassPermissions)]
    );
    assert_eq!(gets(&gate, "ls"), "Asks");
    assert_eq!(gets(&world.open(&lists).await, "ls"), "Asks");
    assert_eq!(world.questions(), 1);
}

#[test]
fn a_subagent_never_has_more_rights_than_its_chat() {
    let world = World::new(json!({ "allow": ["Read", "Bash(ls:*)", "Bash(cat:*)"] }));
    let gate = world.gate("a");
    let narrowing = Narrowing {
        deny: vec!["Bash(cat:*)".into()],
        mode: Some(PermissionMode::BypassPermissions),
        read_only: None,
    };
    let subagent = gate.narrowed(narrowing).unwrap();
    assert_eq!(
        ["ls", "cat a", "make"].map(|line| gets(&subagent, line)),
        ["Allowed", "Refused", "Asks"]
    );
    assert_eq!(gets(&gate, "cat a"), "Allowed");
    gate.set_read_only(Some("planning".into()));
    subagent.set_read_only(None);
    assert_eq!(
        [gets(&subagent, "ls ~"), gets(&subagent, "Read(a)")],
        ["Refused", "Allowed"]
    );
}

#[test]
fn chats_and_grants_are_protected_wherever_they_are_kept() {
    let world = World::new(json!({ "allow": ["Edit(//**)"] }));
    let gate = world.gate("a");
    assert_eq!(gets(&gate, "Write(~/notes.md)"), "Allowed");
    assert_eq!(
        [
            gets(&gate, "Write(chats/a.md)"),
            gets(&gate, "Write(~/state/grants/x)")
        ],
        ["Asks"; 2]
    );
}

#[test]
fn no_spelling_of_a_denied_path_gets_through() {
    let world = World::new(json!({
        "mode": "bypassPermissions",
        "allow": [],
        "deny": ["Read(src/vault)", "Write(src/vault)"],
    }));
    let root = &world.root;
    fs::create_dir_all(root.join("a/b")).unwrap();
    fs::write(root.join("src/vault"), "").unwrap();
    for (link, target) in [
        ("here", "."),
        ("deep", "a/b"),
        ("code", "src"),
        ("src/alias", "vault"),
    ] {
        symlink(target, root.join(link)).unwrap();
    }
    let gate = world.gate("a");
    let mut rng = fastrand::Rng::with_seed(7);
    let absolute = format!("{}/", root.display());
    for _ in 0..400 {
        let mut path = rng
            .choice(["", "./", "~/project/", "../project/", &absolute])
            .unwrap()
            .to_owned();
        for _ in 0..rng.usize(..4) {
            path += rng
                .choice(["./", "src/../", "here/", "deep/../../", "a//b/../../"])
                .unwrap();
        }
        path += rng.choice(["src/", "code/", "src/./", "src//"]).unwrap();
        let file = format!("{path}{}", rng.choice(["vault", "alias", "VAULT"]).unwrap());
        let word = rng
            .choice([
                "vault",
                "al\"ia\"s",
                "'vault'",
                "v\\ault",
                "v*",
                "vaul?",
                "{vault,x}",
                "$'\\x76ault'",
            ])
            .unwrap();
        let line = rng.choice([
            format!("cat {path}{word}"),
            format!("echo x > {path}{word}"),
            format!("wc < {path}{word}"),
            format!("cd {path} && head {word}"),
            format!("grep --file={path}{word} x"),
            format!("for f in {path}{word}; do cat $f; done"),
            format!("echo \"$(tee {path}{word})\""),
        ]);
        for call in [
            format!("Read({file})"),
            format!("Edit({file})"),
            format!("Grep({file})"),
            line.unwrap(),
        ] {
            assert_eq!(gets(&gate, &call), "Refused", "{call}");
        }
    }
    assert_eq!(gets(&gate, "cat src/other *"), "Allowed");
}

#[test]
fn grants_are_private_and_survive_writers_in_parallel() {
    let world = World::new(json!({}));
    let grants = || Grants::new(&world.state, &world.root);
    std::thread::scope(|threads| {
        for n in 0..8 {
            threads.spawn(move || {
                grants()
                    .add("a", Scope::Project, &[format!("Bash(t{n})")])
                    .unwrap()
            });
        }
    });
    assert_eq!(grants().list("b").len(), 8);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let folder = fs::read_dir(world.state.join("grants"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let file = folder.join("project.json");
    assert_eq!((mode(&folder), mode(&file)), (0o700, 0o600));

    fs::write(&file, r#"{"version": 2, "rules": ["Bash"]}"#).unwrap();
    assert!(grants().list("a").is_empty());
    assert!(
        grants()
            .trust("x", Digest::of(""))
            .unwrap_err()
            .to_string()
            .contains("newer")
    );
    fs::write(&file, r#"{"vers"#).unwrap();
    grants().trust("x", Digest::of("")).unwrap();
    assert_eq!(grants().trusted(), ["x"]);
}

#[tokio::test]
async fn content_is_confirmed_once_until_it_changes() {
    let world = World::new(json!({}));
    let grants = Grants::new(&world.state, &world.root);
    world.will_say(Answer::Yes(Scope::Once));
    for (content, trusted, questions) in [("a", true, 1), ("a", true, 1), ("b", false, 2)] {
        let answer = grants
            .confirm(
                &*world.user,
                "file",
                content.as_bytes(),
                Approval::default(),
            )
            .await;
        assert_eq!((answer, world.questions()), (trusted, questions));
    }
}

#[tokio::test]
async fn grants_of_the_first_version_still_hold() {
    let world = World::new(json!({ "ask": ["Memory"] }));
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/grants/v1");
    let folder = world
        .state
        .join("grants")
        .join(Digest::of(world.root.to_str().unwrap()).as_str());
    fs::create_dir_all(&folder).unwrap();
    fs::copy(fixtures.join("project.json"), folder.join("project.json")).unwrap();
    fs::copy(
        fixtures.join("chat.json"),
        folder.join(format!("{}.json", Digest::of("a"))),
    )
    .unwrap();
    let allow = vec!["Bash(make:*)".into()];
    let gate = world
        .open(&Lists {
            mode: PermissionMode::BypassPermissions,
            allow,
            ..Lists::default()
        })
        .await;
    assert_eq!(
        ["cargo test", "ls", "make", "date"].map(|line| gets(&gate, line)),
        ["Allowed", "Allowed", "Allowed", "Asks"]
    );
    assert_eq!(world.questions(), 0);
    assert!(Grants::new(&world.state, &world.root).trusts(".mcp.json", &Digest::of("")));
}
