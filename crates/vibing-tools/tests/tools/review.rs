use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::SystemTime;

use vibing_tools::ledger::{self, Kind, Outcome, Selection};
use vibing_tools::workspace::Workspace;

use crate::project::Project;

#[tokio::test]
async fn reject_goes_back_only_to_what_was_accepted() {
    let project = Project::new(&[("f", "a\nmine\n")]);
    project.edit("f", "a", "b").await;
    project.accept(&Selection::default()).await;
    project.edit("f", "b", "c").await;
    project.reject().await;
    assert_eq!(project.disk("f"), "b\nmine\n");
    assert_eq!(project.reject().await, Outcome::default());
}

#[tokio::test]
async fn reject_keeps_later_typing_or_reports_a_conflict() {
    let project = Project::new(&[("f", "1\n2\n3\n4\n5\n")]);
    project.edit("f", "1", "X").await;
    project.put("f", "mine\n2\n3\n4\n5\n");
    assert!(project.pending().await[0].conflict);
    assert_eq!(project.reject().await.conflicts, ["f"]);
    assert_eq!(project.disk("f"), "mine\n2\n3\n4\n5\n");
    project.put("f", "X\n2\n3\n4\nY\n");
    project.reject().await;
    assert_eq!(project.disk("f"), "1\n2\n3\n4\nY\n");
}

#[tokio::test]
async fn reject_reaches_both_an_unsaved_buffer_and_its_file() {
    let project = Project::new(&[("f", "1\n2\n")]);
    project.edit("f", "1", "X").await;
    project.editor.type_in(&project.path("f"), "X\n2\ndraft\n");
    project.reject().await;
    assert_eq!(
        [project.buffer("f"), project.disk("f")],
        ["1\n2\ndraft\n", "1\n2\n"]
    );
    project.undo_reject().await;
    assert_eq!(
        [project.buffer("f"), project.disk("f")],
        ["X\n2\ndraft\n", "X\n2\n"]
    );
}

#[tokio::test]
async fn a_change_to_a_discarded_buffer_never_reaches_the_disk() {
    let project = Project::new(&[("f", "1\n")]);
    project.editor.type_in(&project.path("f"), "1\ndraft\n");
    project.edit("f", "draft\n", "").await;
    project.editor.discard(&project.path("f"));
    assert_eq!(project.pending().await, []);
    project.reject().await;
    assert_eq!(project.disk("f"), "1\n");
}

#[tokio::test]
async fn a_buffer_with_no_file_is_changed_and_restored() {
    let project = Project::new(&[]);
    let (name, context) = (std::path::Path::new("buffer:1:1"), &project.context);
    project.editor.type_in(name, "a\n");
    let seen = context.workspace.load(name).await.unwrap();
    let write = context
        .ledger
        .write(&context.workspace, "1", &seen, Some("b\n".into()));
    assert!(write.await.unwrap());
    assert_eq!(project.reject().await.restored, ["[No Name]"]);
    assert_eq!(project.editor.unsaved_in(name).unwrap(), b"a\n");
}

#[tokio::test]
async fn created_and_overwritten_files_are_restored_after_a_restart() {
    let project = Project::new(&[("old", "keep\n")]);
    for name in ["made/for/new", "old", "grown"] {
        project.write(name, "agent\n").await;
    }
    project.put("grown", "agent\nmine\n");
    let project = project.open("chat");
    let kinds: Vec<_> = project
        .pending()
        .await
        .iter()
        .map(|file| file.kind)
        .collect();
    assert_eq!(kinds, [Kind::Added, Kind::Added, Kind::Modified]);
    assert_eq!(project.reject().await.conflicts, ["grown"]);
    assert!(!project.path("made").exists());
    assert_eq!(
        [project.disk("old"), project.disk("grown")],
        ["keep\n", "agent\nmine\n"]
    );

    let project = project.open("chat");
    assert_eq!(
        project.undo_reject().await.restored,
        ["made/for/new", "old"]
    );
    assert_eq!(
        [project.disk("old"), project.disk("made/for/new")],
        ["agent\n"; 2]
    );
    assert_eq!(project.pending().await.len(), 3);
}

#[tokio::test]
async fn hunks_are_settled_one_by_one_and_the_model_is_told() {
    let project = Project::new(&[("f", "1\n2\n3\n4\n5\n")]);
    project.write("f", "A\n2\nB\nB\n4\nC\n").await;
    project.edit("f", "C", "D").await;
    let hunks = project.hunks("f").await;
    project.accept(&hunks[0]).await;
    project.reject_only(&hunks[1]).await;
    assert_eq!(project.disk("f"), "A\n2\n3\n4\nD\n");
    let note = project.open("chat").context.ledger.take_note().unwrap();
    assert!(
        note.contains("rejected your change to f") && note.contains("line 3"),
        "{note}"
    );
    assert_eq!(project.context.ledger.take_note(), None);
    project.reject().await;
    assert_eq!(project.disk("f"), "A\n2\n3\n4\n5\n");
}

#[tokio::test]
async fn rewind_takes_back_accepted_turns_and_keeps_the_users_edit() {
    let mut project = Project::new(&[("f", "1\n2\n3\n")]);
    for turn in ["1", "2", "3"] {
        project.context.turn = turn.into();
        project.edit("f", turn, &format!("turn {turn}")).await;
        project.accept(&Selection::default()).await;
    }
    project.put("f", "turn 1\nturn 2\nturn 3\nmine\n");
    let (context, turns) = (&project.context, ["2".into(), "3".into()]);
    context
        .ledger
        .rewind(&context.workspace, &turns)
        .await
        .unwrap();
    assert_eq!(project.disk("f"), "turn 1\n2\n3\nmine\n");
    assert_eq!(context.ledger.take_note(), None);
}

#[tokio::test]
async fn an_accepted_change_that_cannot_be_rewound_is_pending_again() {
    let project = Project::new(&[("f", "a\n")]);
    let (context, turns) = (&project.context, ["1".into()]);
    project.edit("f", "a", "b").await;
    project.accept(&Selection::default()).await;
    project.put("f", "mine\n");
    let outcome = context.ledger.rewind(&context.workspace, &turns).await;
    assert_eq!(outcome.unwrap().conflicts, ["f"]);
    assert!(project.pending().await[0].conflict);
}

#[tokio::test]
async fn a_damaged_ledger_says_so_and_changes_nothing() {
    let project = Project::new(&[("f", "a\n"), ("g", "c\n")]);
    project.edit("f", "a", "b").await;
    project.edit("g", "c", "d").await;
    let folder = project.state().join("ledger/chat");
    let append = |bytes| {
        File::options()
            .append(true)
            .open(folder.join("log.jsonl"))?
            .write_all(bytes)
    };
    fs::write(folder.join("contents"), "?\nb\nc\nd\n").unwrap();
    append(b"{\"change\":{\"torn").unwrap();
    let outcome = project.open("chat").reject().await;
    assert_eq!((&*outcome.failures[0].0, &*outcome.restored[0]), ("f", "g"));
    assert!(
        project.pending().await[0]
            .problem
            .as_ref()
            .unwrap()
            .contains("damaged")
    );

    append(b"junk\n").unwrap();
    let (context, all) = (&project.context, Selection::default());
    let error = context
        .ledger
        .reject(&context.workspace, &all)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("damaged"));
    assert_eq!(project.disk("f"), "b\n");
    project.accept(&all).await;
    project.edit("f", "b", "e").await;
    assert_eq!(project.reject().await.restored, ["f"]);
}

#[tokio::test]
async fn a_reject_that_fails_halfway_can_be_finished_later() {
    let project = Project::new(&[("f", "a\n"), ("g", "a\n")]);
    project.edit("f", "a", "b").await;
    project.edit("g", "a", "b").await;
    let chmod =
        |mode| fs::set_permissions(project.path("g"), Permissions::from_mode(mode)).unwrap();
    chmod(0o444);
    assert!(project.reject().await.failures[0].1.contains("read-only"));
    assert_eq!([project.disk("f"), project.disk("g")], ["a\n", "b\n"]);
    chmod(0o644);
    assert_eq!(project.reject().await.restored, ["g"]);
}

#[tokio::test]
async fn ledgers_are_private_and_pruned_only_when_settled_and_old() {
    let project = Project::new(&[]);
    let log = |id: &str| project.state().join("ledger").join(id).join("log.jsonl");
    for id in ["pending", "settled", "recent"] {
        let chat = project.open(id);
        chat.write(id, "x\n").await;
        if id != "pending" {
            chat.accept(&Selection::default()).await;
        }
        if id != "recent" {
            File::open(log(id))
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
        }
    }
    ledger::prune(&project.state(), |_, _| false);
    assert_eq!(
        ["pending", "settled", "recent"].map(|id| log(id).exists()),
        [true, false, true]
    );
    for path in log("recent").ancestors().take(4) {
        assert_eq!(path.metadata().unwrap().mode() & 0o077, 0);
    }
}

#[tokio::test]
async fn no_interleaving_loses_a_line_of_the_users() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let start: String = (0..8).map(|n| format!("start {n}.\n")).collect();
        let project = Project::new(&[("f", &start)]);
        let path = project.path("f");
        let lines = || -> Vec<String> {
            let text = project
                .editor
                .unsaved_in(&path)
                .unwrap_or_else(|| project.disk("f").into());
            String::from_utf8(text)
                .unwrap()
                .split_inclusive('\n')
                .map(String::from)
                .collect()
        };
        // The user's lines, each of which is unique.
        let mut owed: HashSet<_> = lines().into_iter().collect();
        for step in 0..25 {
            let mut now = lines();
            let at = random.usize(..=now.len());
            let end = (at + random.usize(..3)).min(now.len());
            match random.u8(..10) {
                0..3 => {
                    now.splice(
                        at..end,
                        (0..random.u8(..3)).map(|n| format!("agent {step} {n}.\n")),
                    );
                    project.write("f", &now.concat()).await;
                }
                3..6 => {
                    let line = format!("user {step}.\n");
                    for gone in now.splice(at..end, [line.clone()]) {
                        owed.remove(&gone);
                    }
                    owed.insert(line);
                    project.editor.type_in(&path, now.concat());
                }
                6 => project.editor.save(&path).unwrap(),
                7 => drop(project.undo_reject().await),
                _ => {
                    let hunk = random.choice(project.hunks("f").await).unwrap_or_default();
                    project.reject_only(&hunk).await;
                    let mut users = now.iter().filter(|line| !line.starts_with("agent"));
                    assert!(
                        users.all(|line| lines().contains(line)),
                        "seed {seed}, step {step}"
                    );
                }
            }
        }
        let before = lines();
        let tangled = !project.reject().await.conflicts.is_empty();
        let after = lines();
        if tangled {
            let mut users = before.iter().filter(|line| !line.starts_with("agent"));
            assert!(users.all(|line| after.contains(line)), "seed {seed}");
        } else {
            let count = |line| after.iter().filter(|other| *other == line).count();
            assert!(
                owed.iter().all(|line| count(line) == 1),
                "seed {seed}: {after:?} for {owed:?}"
            );
            assert!(!after.concat().contains("agent"), "seed {seed}: {after:?}");
        }
    }
}

#[tokio::test]
async fn a_ledger_of_the_first_format_opens() {
    let project = Project::new(&[("f", "A\n2\n3\n4\nC\n"), ("made/new", "y\n")]);
    let folder = project.state().join("ledger/chat");
    fs::create_dir_all(&folder).unwrap();
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/fixtures/ledger-1");
    for file in fs::read_dir(stored).unwrap().flatten() {
        let text = fs::read_to_string(file.path()).unwrap();
        let text = text.replace("/project", project.root().to_str().unwrap());
        fs::write(folder.join(file.file_name()), text).unwrap();
    }
    assert!(
        project
            .context
            .ledger
            .take_note()
            .unwrap()
            .contains("line 3")
    );
    project.undo_reject().await;
    assert_eq!(project.disk("f"), "A\n2\nB\n4\nC\n");
    assert_eq!(project.reject().await.restored, ["f", "gone", "made/new"]);
    assert_eq!(
        [project.disk("f"), project.disk("gone")],
        ["A\n2\n3\n4\n5\n", "x\n"]
    );
}

#[tokio::test]
async fn a_conflict_can_be_given_its_original_and_that_can_be_undone() {
    let project = Project::new(&[("f", "1\n2\n3\n")]);
    project.edit("f", "1", "X").await;
    project.put("f", "mine\n2\nalso mine\n");
    project.take_original(&project.hunks("f").await[0]).await;
    assert_eq!(project.disk("f"), "1\n2\nalso mine\n");
    project.undo_reject().await;
    assert_eq!(project.disk("f"), "mine\n2\nalso mine\n");
}

#[tokio::test]
async fn small_edits_to_a_large_file_take_about_its_size() {
    let text: String = (0..20_000).map(|n| format!("line {n}.\n")).collect();
    let project = Project::new(&[("f", &text)]);
    for n in 0..15 {
        project
            .edit("f", &format!("line {n}."), &format!("LINE {n}."))
            .await;
        project.put("f", [&project.disk("f")[..], b"mine\n"].concat());
    }
    let files = fs::read_dir(project.state().join("ledger/chat")).unwrap();
    let size: u64 = files.map(|it| it.unwrap().metadata().unwrap().len()).sum();
    assert!(size < text.len() as u64 * 11 / 10, "{size}");
    project.open("chat").reject().await;
    assert_eq!(project.disk("f"), text + &"mine\n".repeat(15));
}

#[tokio::test]
async fn a_renamed_project_keeps_its_changes() {
    let mut project = Project::new(&[("f", "a\n")]);
    project.edit("f", "a", "b").await;
    project
        .own_sh("mv ../project ../renamed; mkdir ../project; echo b > ../project/f")
        .await;
    let (root, environment) = (
        project.path("../renamed"),
        project.context.workspace.environment(),
    );
    project.context.workspace = Workspace::new(root, None, environment.clone()).into();
    assert_eq!(project.open("chat").reject().await.restored, ["f"]);
    assert_eq!(
        [project.disk("f"), project.disk("../project/f")],
        ["a\n", "b\n"]
    );
}

#[tokio::test]
async fn a_ledger_of_the_second_format_opens() {
    let text: String = (0..200).map(|n| format!("line {n}\n")).collect();
    let project = Project::new(&[
        ("f", &text.replace("line 7\n", "seven\n")),
        ("d/moved", "x\n"),
    ]);
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/fixtures/ledger-2");
    let copy = format!("mkdir -p ../state/ledger; cp -r '{stored}' ../state/ledger/chat");
    project.own_sh(&format!("{copy}; ln -s f link")).await;
    assert_eq!(
        project.reject().await.restored,
        ["d/moved", "f", "link", "old"]
    );
    assert_eq!([project.disk("f"), project.disk("old")], [&text, "x\n"]);
}
