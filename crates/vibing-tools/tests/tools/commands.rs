use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use bstr::ByteSlice;
use serde_json::json;

use crate::project::{Project, file};

const COMMIT: &str = "git init -q -b main; git add -A; git commit -qm m";

/// Commits with an index newer than the files, as it is in any repository not made just now.
pub async fn commit(project: &Project) {
    project
        .own_sh("find . -name .git -prune -o -type f -exec touch -t 202001010000 {} +")
        .await;
    project.own_sh(COMMIT).await;
    // A file that changed in the last 20 ms is copied and not left to git, so let them age.
    tokio::time::sleep(Duration::from_millis(30)).await;
}

pub fn names(files: &[(String, String)]) -> Vec<&str> {
    files.iter().map(|(name, _)| name.as_str()).collect()
}

pub async fn until_exists(project: &Project, name: &str) {
    while !project.path(name).exists() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

#[tokio::test]
async fn what_a_command_did_comes_back_with_or_without_git() {
    for git in [true, false] {
        let files = [
            ("edited", "a\n"),
            ("src/run", "#!\n"),
            ("dirty", "a\n"),
            ("blob", "\0a"),
            ("same", "a\n"),
        ];
        let project = Project::new(&files);
        project.own_sh("chmod 755 src/run").await;
        if git {
            commit(&project).await;
        }
        project.put("dirty", "a\nmine\n");
        project.own_sh("touch ../stamp").await;
        project
            .sh("sed -i.bak s/a/b/ edited dirty; rm *.bak; mv src lib; echo >> blob; touch same")
            .await;
        assert_eq!(
            project.pending_names().await,
            ["blob", "dirty", "edited", "lib/run", "src/run"]
        );
        assert!(project.pending().await[0].binary);

        project.open("chat").reject().await;
        let restored = ["edited", "src/run", "dirty", "blob"].map(|name| project.disk(name));
        assert_eq!(restored, ["a\n", "#!\n", "a\nmine\n", "\0a"]);
        assert_eq!(
            project.path("src/run").metadata().unwrap().mode() & 0o777,
            0o755
        );
        assert!(!project.path("lib").exists());
        project
            .own_sh("test -z \"$(find . -path './.git/*' -newer ../stamp)\"")
            .await;
    }
}

#[tokio::test]
async fn a_command_that_changes_nothing_creates_no_ledger() {
    let project = Project::new(&[("f", "a\n"), (".gitignore", "built/\n")]);
    project.sh("mkdir built; echo x > built/out").await;
    project.put("f", "between commands\n");
    project.sh("true").await;
    assert!(!project.state().join("ledger").exists());
}

#[tokio::test]
async fn uncovering_an_ignored_file_is_not_creating_it() {
    let project = Project::new(&[
        (".gitignore", "mine\nkept/\n"),
        ("mine", "a\n"),
        ("kept/f", "a\n"),
    ]);
    project.sh("echo other > .gitignore").await;
    assert_eq!(project.pending_names().await, [".gitignore"]);
}

#[tokio::test]
async fn tracked_files_count_though_ignored_or_converted() {
    let files = [
        ("built/kept", "a\n"),
        ("dos", "a\r\n"),
        (".gitattributes", "dos text eol=crlf\n"),
    ];
    let project = Project::new(&files);
    commit(&project).await;
    project.put(".gitignore", "built/\n");
    project.sh("rm dos built/kept; touch built/new").await;
    assert_eq!(project.reject().await.restored, ["built/kept", "dos"]);
    assert_eq!(project.disk("dos"), b"a\r\n".as_bstr());
}

#[tokio::test]
async fn what_cannot_be_restored_is_named() {
    let project = Project::new(&[("f", "a\n")]);
    commit(&project).await;
    project.sh("rm -rf .git; echo b > f; touch new").await;
    let warnings = project.context.ledger.take_warnings();
    assert!(warnings[0].contains("cannot restore .git"), "{warnings:?}");
    let outcome = project.reject().await;
    assert_eq!(names(&outcome.failures), [".git", "f"]);
    assert!(outcome.failures[1].1.contains("git had its only copy"));
    assert_eq!(names(&outcome.kept), ["new"]);
    assert_eq!(project.disk("f"), "b\n");
}

#[tokio::test]
async fn clean_files_come_from_git_whatever_the_form_of_its_index() {
    let long = format!("{}/f", "d".repeat(200));
    let forms = [
        ("git init -q", "git update-index --index-version 4"),
        ("git init -q", "touch added; git add -N added"),
        ("git init -q --object-format=sha256", "true"),
    ];
    for (before, after) in forms {
        let project = Project::new(&[(&long, "1\n"), ("y", "2\n"), ("z", "3\n")]);
        project.own_sh(before).await;
        commit(&project).await;
        project.own_sh(after).await;
        project.sh("rm y").await;
        assert_eq!(project.reject().await.restored, ["y"]);
        // No copy was taken, so with git gone there is none.
        project.sh("rm -rf .git z").await;
        assert_eq!(names(&project.reject().await.failures), [".git", "z"]);
    }
}

#[tokio::test]
async fn saves_and_other_chats_changes_are_not_the_commands() {
    let project = Project::new(&[("saved", "1\n"), ("both", "1\n"), ("edited", "1\n")]);
    let other = project.open("other");
    let command =
        project.sh("touch own ../started; until [ -e ../go ]; do sleep 0.01; done; echo 3 >> both");
    let meanwhile = async {
        until_exists(&project, "../started").await;
        for name in ["saved", "both"] {
            project.editor.type_in(&project.path(name), "1\n2\n");
            project.editor.save(&project.path(name)).unwrap();
        }
        other.edit("edited", "1", "2").await;
        other.sh("touch theirs").await;
        project.put("../go", "");
    };
    tokio::join!(command, meanwhile);
    assert_eq!(other.pending_names().await, ["edited", "theirs"]);
    assert_eq!(project.reject().await.restored, ["both", "own"]);
    assert_eq!(project.disk("both"), "1\n2\n");
}

#[tokio::test]
async fn a_cancelled_command_is_recorded() {
    let project = Project::new(&[]);
    tokio::select! {
        () = project.sh("touch made; exec sleep 60") => unreachable!(),
        () = until_exists(&project, "made") => {}
    }
    project.context.ledger.idle().await;
    assert_eq!(
        project.context.ledger.changed_in("1"),
        [project.path("made")]
    );
}

#[tokio::test]
async fn later_commands_see_changes_in_folders_that_had_settled() {
    let files = [
        ("a/f", "1\n"),
        ("b/f", "1\n"),
        ("c/hidden", "1\n"),
        (".gitignore", "hidden\n"),
    ];
    let project = Project::new(&files);
    // Long enough for the stamps to be trusted.
    project.sh("sleep 0.05").await;
    project.sh("echo 2 > a/f; touch b/new").await;
    project.put(".gitignore", "");
    project.sh("rm c/hidden").await;
    assert_eq!(
        project.reject().await.restored,
        ["a/f", "b/new", "c/hidden"]
    );
}

/// Lists every path with its kind, permissions and content.
const LIST: &str =
    r"find . -name .git -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} \; | sort";

#[tokio::test]
async fn a_reject_and_its_undo_are_exact() {
    let commands = [
        "mv .env .env.bak",
        "chmod 600 a; chmod +x d/e; echo more >> d/e",
        "ln -s a new; ln -sfn d link",
        "rm link; echo text > link; rm a; ln -s d/e a",
        "mv a x; mkdir a; mv x a/main",
        "mv d/e x; rmdir d; mv x d",
        "mv d real; ln -s real d",
        "gzip a; mkdir -p x/y; mv d x/y",
        "mv ../outside .; mv built/data d",
        "mv large d/large",
        "mv d renamed",
        "rm -r d",
        "cat built/* > all; rm built/*",
        "cat ../outside >> a; rm ../outside",
        "tar cf all.tar --remove-files -C .. outside; rm -r built",
        "echo note > .vibing/notes.md; rm .vibing/old.vibing",
        "printf x > \"$(printf 'odd\\377\\nname')\"",
    ];
    for command in commands {
        let project = Project::new(&[
            (".gitignore", ".env\nbuilt/\nnode_modules/\n"),
            (".env", "KEY=1\n"),
            (".vibing/.gitignore", "*\n"),
            (".vibing/old.vibing", "chat\n"),
            ("a", "1\n"),
            ("d/e", "22\n"),
            ("d/node_modules/m", "5\n"),
            ("built/data", "333\n"),
            ("../outside", "4444\n"),
        ]);
        project
            .own_sh("ln -s a link; chmod 600 .env; chmod 700 d")
            .await;
        commit(&project).await;
        if command.contains("rm -r d") || command.contains("rmdir") {
            project.own_sh("rm -r d/node_modules").await;
        } else if command.contains("large") {
            project.own_sh("truncate -s 40M large").await;
        }
        project.own_sh(&format!("{LIST} > ../before")).await;
        project.sh(command).await;
        project.own_sh(&format!("{LIST} > ../after")).await;
        for expected in ["before", "after", "before"] {
            let outcome = match expected {
                "before" => project.reject().await,
                _ => project.undo_reject().await,
            };
            assert!(outcome.is_complete(), "{command}: {outcome:?}");
            project.own_sh(&format!("{LIST} > ../now")).await;
            assert_eq!(
                project.disk("../now"),
                project.disk(&format!("../{expected}")),
                "{command}"
            );
        }
        assert_eq!(project.disk("../outside"), "4444\n");
    }
}

#[tokio::test]
async fn what_may_be_the_last_copy_is_kept_until_the_user_insists() {
    let commands = [
        &["gzip -1 large"][..],
        &["gzip -1k large", "rm large"],
        &["ls .. | sed -n s,^my,../my,p | xargs -I_ mv _ large.gz"],
        &["gzip -c built/data > large.gz; rm -r $(echo bu)ilt"],
    ];
    for commands in commands {
        let project = Project::new(&[
            (".gitignore", "built/\n"),
            ("built/data", "1"),
            ("../my.txt", "2"),
        ]);
        project.own_sh("truncate -s 33M large; sleep 0.02").await;
        for command in commands {
            project.sh(command).await;
        }
        assert_eq!(
            names(&project.reject().await.kept),
            ["large.gz"],
            "{commands:?}"
        );
        project.take_original(&file(&project, "large.gz")).await;
        assert!(!project.path("large.gz").exists());
    }
}

#[tokio::test]
async fn rejecting_one_end_of_a_move_moves_the_file_back() {
    for (command, rejected) in [
        ("mv a b", "a"),
        ("mv a b", "b"),
        ("gzip -c a > b; rm a", "b"),
    ] {
        let project = Project::new(&[("a", "mine\n"), ("c", "1\n")]);
        project.sh(&format!("{command}; echo 2 > c")).await;
        let outcome = project.reject_only(&file(&project, rejected)).await;
        assert_eq!(outcome.restored, ["a", "b"]);
        assert_eq!(outcome.commands, [format!("{command}; echo 2 > c")]);
        assert_eq!(project.pending_names().await, ["c"]);
    }
}

#[tokio::test]
async fn nothing_is_restored_through_a_link_that_replaced_a_folder() {
    let project = Project::new(&[("d/e", "1\n"), ("../elsewhere/f", "")]);
    project.sh("rm -r d").await;
    project.own_sh("ln -s ../elsewhere d").await;
    assert_eq!(names(&project.reject().await.failures), ["d/e"]);
    assert!(!project.path("../elsewhere/e").exists());
}

#[tokio::test]
async fn a_command_is_undone_after_a_kill_and_later_work_is_not() {
    let mut project = Project::new(&[("edited", "1\n"), ("removed", "2\n"), ("later", "3\n")]);
    project
        .kill_during("echo x > edited; rm removed; mkdir d; touch d/new")
        .await;
    assert_eq!(
        project.reject().await.restored,
        ["d/new", "edited", "removed"]
    );
    assert!(!project.path("d").exists());

    project.kill_during("rm removed").await;
    project
        .own_sh("touch -t 202001010000 ../state/commands/*/start*; echo mine > later")
        .await;
    assert_eq!(project.reject().await.restored, ["removed"]);
}

#[tokio::test]
async fn a_command_is_refused_if_its_files_cannot_be_copied() {
    let project = Project::new(&[("f", "mine\n"), ("../state/snapshots", "")]);
    project
        .refused("Bash", json!("rm f"), "could not have been undone")
        .await;
    project.own_sh("rm ../state/snapshots").await;
    project.sh("rm f").await;
    assert_eq!(project.reject().await.restored, ["f"]);
}

#[tokio::test]
async fn changes_are_seen_in_replaced_folders_through_hard_links_and_in_floods() {
    let project = Project::new(&[("d/e/f", "1\n"), ("linked", "1\n")]);
    project.own_sh("ln linked ../alias").await;
    project.sh("true").await;
    project
        .own_sh("mv d old; mkdir -p d/e; echo 2 > d/e/f")
        .await;
    project.sh("echo 3 | tee d/e/f old/e/f ../alias").await;
    assert_eq!(
        project.reject().await.restored,
        ["d/e/f", "linked", "old/e/f"]
    );
    assert_eq!(project.disk("d/e/f"), "2\n");
    project
        .sh("seq 52000 | xargs touch; seq 52000 | xargs rm; rm d/e/f")
        .await;
    assert_eq!(project.reject().await.restored, ["d/e/f"]);
}

#[tokio::test]
async fn moves_go_back_beside_a_conflict_unsaved_text_and_a_second_move() {
    let project = Project::new(&[("a", "1\n"), ("b", "2\n")]);
    project.own_sh("truncate -s 40M large").await;
    project.editor.type_in(&project.path("b"), "2\ntyped\n");
    project.sh("echo x > a; mv b c; mv large once").await;
    project.sh("mv once twice").await;
    project.put("a", "mine\n");
    let outcome = project.reject().await;
    assert_eq!(outcome.restored, ["b", "c", "once", "twice"]);
    assert_eq!(
        [project.disk("b"), project.buffer("b")],
        ["2\n", "2\ntyped\n"]
    );
    assert!(project.path("large").exists());
}

#[tokio::test]
async fn a_file_that_was_moved_over_another_stays_until_it_can_go_back() {
    let project = Project::new(&[("a", "only copy\n"), ("b", "b\n")]);
    project.own_sh("sleep 0.02").await;
    project.sh("mv a b; echo more >> b").await;
    project.put("a", "mine\n");
    assert_eq!(names(&project.reject().await.kept), ["b"]);
    project.own_sh("rm a").await;
    project.reject_only(&file(&project, "b")).await;
    assert_eq!(
        [project.disk("a"), project.disk("b")],
        ["only copy\n", "b\n"]
    );
}
