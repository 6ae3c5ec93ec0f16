//! The ledger and git: commits, checkouts, stashes and conversions.

use vibing_tools::ledger::Selection;

use crate::commands::{commit, names, until_exists};
use crate::project::{Project, file};

const OLD_COMMIT: &str = "GIT_COMMITTER_DATE=2020-01-01T00:00:00 git commit -qam m";
const LINES: &str = "1\n2\n3\n4\n5\n";

async fn repository() -> Project {
    let project = Project::new(&[("f", LINES), ("g", "g\n")]);
    commit(&project).await;
    project
}

#[tokio::test]
async fn a_commit_accepts_and_a_reset_brings_back_to_review() {
    let project = repository().await;
    project.edit("f", "1", "A").await;
    project.edit("f", "A", "B").await;
    project.write("new", "new\n").await;
    project.sh("rm g; ln -s f link; chmod +x f").await;
    project.own_sh("git add -A; git commit -qm m").await;
    assert_eq!(project.pending().await, []);
    project.edit("f", "B", "C").await;
    project.accept(&Selection::default()).await;
    project.edit("f", "5", "E").await;
    assert_eq!(project.reject().await.restored, ["f"]);
    assert_eq!(project.disk("f"), "C\n2\n3\n4\n5\n");
    project.own_sh("git reset -q HEAD~").await;
    assert_eq!(project.pending_names().await, ["f", "g", "link", "new"]);
}

#[tokio::test]
async fn only_the_committed_lines_of_a_file_are_accepted() {
    let project = repository().await;
    project.edit("f", "1", "A").await;
    project.put("f", "A, improved\n2\n3\n4\n5\n");
    project.own_sh("git add f").await;
    project.edit("f", "5", "E").await;
    project.own_sh("git commit -qm m").await;
    assert!(project.reject().await.is_complete());
    assert_eq!(project.disk("f"), "A, improved\n2\n3\n4\n5\n");
}

#[tokio::test]
async fn discarding_the_users_edits_is_never_taken_as_committed() {
    for command in [
        "git checkout -q f",
        "git stash -q",
        "git reset -q --hard HEAD~",
    ] {
        let project = repository().await;
        project
            .own_sh("echo 2 > g; git commit -qam m; echo mine >> f")
            .await;
        project.sh(command).await;
        project.own_sh("sed -i s/1/one/ f; git commit -qam m").await;
        assert_eq!(project.reject().await.restored[0], "f", "{command}");
        assert_eq!(project.disk("f"), "one\n2\n3\n4\n5\nmine\n");
    }
}

#[tokio::test]
async fn the_agents_own_commits_stay_visible_until_the_user_commits() {
    let project = repository().await;
    project.edit("f", "1", "A").await;
    project.sh("echo 2 > g; git commit -qam m").await;
    let pending = project.pending().await;
    assert_eq!(
        Vec::from_iter(pending.iter().map(|it| it.committed)),
        [true; 2]
    );
    assert_eq!(project.reject().await.committed, ["f", "g"]);
    assert_eq!(
        project.reject_only(&file(&project, "g")).await.restored,
        ["g"]
    );
    project.own_sh("git commit -qam m").await;
    assert_eq!(project.pending().await, []);
    let (context, turns) = (&project.context, ["1".into()]);
    context
        .ledger
        .rewind(&context.workspace, &turns)
        .await
        .unwrap();
    assert_eq!(project.disk("f"), LINES);
}

#[tokio::test]
async fn a_checkout_during_a_command_is_not_its_change() {
    let project = repository().await;
    let other =
        "git checkout -qb other; git rm -q g; echo > h; echo 6 >> f; git add -A; git commit -qm m";
    project
        .own_sh(&format!("{other}; git checkout -q main"))
        .await;
    let command = project.sh("touch own ../started; until [ -e ../go ]; do sleep 0.01; done");
    let meanwhile = async {
        until_exists(&project, "../started").await;
        project.own_sh("git checkout -q other; touch ../go").await;
    };
    tokio::join!(command, meanwhile);
    assert_eq!(
        project.context.ledger.changed_in("1"),
        [project.path("own")]
    );
}

#[tokio::test]
async fn a_stashed_change_stays_pending_and_a_popped_stash_is_kept() {
    let project = repository().await;
    project.edit("f", "1", "A").await;
    project.own_sh("git stash -q").await;
    assert_eq!(project.reject().await.missing, ["f"]);
    project.own_sh("git stash pop -q").await;
    assert_eq!(project.reject().await.restored, ["f"]);

    project
        .own_sh("echo mine | tee -a f > new; git stash -qu")
        .await;
    project.sh("git stash pop -q; echo 2 > g").await;
    let outcome = project.reject().await;
    assert_eq!(
        (names(&outcome.kept), outcome.restored.clone()),
        (vec!["f", "new"], vec!["g".into()])
    );
}

#[tokio::test]
async fn files_that_git_holds_in_another_form_come_back_exactly() {
    let setups = [
        "echo '* text=auto' > .gitattributes",
        "git config core.autocrlf input",
        "echo 'f filter=upper' > .gitattributes; git config filter.upper.clean 'tr a-z A-Z'",
        "echo 'f filter=upper' > .gitattributes; git config --global filter.upper.clean 'tr a-z A-Z'",
    ];
    for setup in setups {
        let project = Project::new(&[("f", "one\r\ntwo\n")]);
        project.own_sh(&format!("git init -q; {setup}")).await;
        commit(&project).await;
        project.sh("rm f").await;
        project.reject().await;
        assert_eq!(project.disk("f"), "one\r\ntwo\n", "{setup}");
    }
}

#[tokio::test]
async fn a_file_that_git_was_told_not_to_check_is_copied() {
    let project = repository().await;
    project
        .own_sh("git update-index --assume-unchanged g; echo m > g; sleep 0.03")
        .await;
    project.sh("rm g").await;
    project.reject().await;
    assert_eq!(project.disk("g"), "m\n");
}

#[tokio::test]
async fn the_users_work_comes_back_from_a_commit_that_the_agent_dropped() {
    let days = [
        &[
            "git add -A; git commit -qm wip",
            "git reset -q --hard HEAD~",
        ][..],
        &[
            "git checkout -qb wip; git add -A; git commit -qm wip",
            "git checkout -q main",
            "git branch -qD wip",
        ],
    ];
    for commands in days {
        let project = repository().await;
        project.own_sh("echo mine | tee g > new").await;
        for command in commands {
            assert_eq!(project.pending().await, []);
            project.sh(command).await;
        }
        assert_eq!(
            project.reject().await.restored,
            ["g", "new"],
            "{commands:?}"
        );
        assert_eq!([project.disk("g"), project.disk("new")], ["mine\n"; 2]);
    }
}

#[tokio::test]
async fn changes_from_a_stash_or_a_branch_are_kept_once_that_is_gone() {
    let branch = &format!("git checkout -qb o; {OLD_COMMIT}; git checkout -q main")[..];
    let days = [
        ("git stash -q", "git stash apply -q", "git stash drop -q"),
        (branch, "git merge -q --squash o", "git branch -qD o"),
    ];
    for (put_away, bring_back, drop) in days {
        let project = repository().await;
        project.own_sh(&format!("echo mine >> f; {put_away}")).await;
        project.sh(bring_back).await;
        assert_eq!(project.reject().await.restored, ["f"]);
        project.undo_reject().await;
        project.own_sh(drop).await;
        assert_eq!(names(&project.reject().await.kept), ["f"]);
    }
}

#[tokio::test]
async fn the_agents_own_stash_and_pop_keep_nothing() {
    let project = repository().await;
    project.own_sh("echo mine >> f").await;
    project.sh("git stash -q").await;
    project.sh("git stash pop -q").await;
    project.edit("f", "5", "E").await;
    project.reject().await;
    assert_eq!(project.disk("f"), format!("{LINES}mine\n"));
}

#[tokio::test]
async fn what_a_merge_brought_stays_when_the_command_also_edited_it() {
    let project = repository().await;
    let other = "git checkout -qb o; echo 6 >> f; echo t > t; git add -A";
    project
        .own_sh(&format!(
            "{other}; {OLD_COMMIT}; git checkout -q main; sed -i s/1/mine/ f"
        ))
        .await;
    project
        .sh("git stash -q; git merge -q o; git stash pop -q; sed -i s/3/C/ f; echo more >> t")
        .await;
    project.reject().await;
    assert_eq!(
        [project.disk("f"), project.disk("t")],
        ["mine\n2\n3\n4\n5\n6\n", "t\n"]
    );
}

#[tokio::test]
async fn a_committed_change_stays_accepted_when_later_commits_replace_it() {
    let project = repository().await;
    project.write("new", "new\n").await;
    project.edit("f", "1", "X").await;
    project.own_sh("git add -A; git commit -qm m").await;
    project
        .own_sh("git rm -q --cached new; sed -i s/X/1/ f; git commit -qam m; sed -i s/1/X/ f")
        .await;
    assert_eq!(project.pending().await, []);
}

#[tokio::test]
async fn changes_that_the_agent_undid_do_not_claim_the_users_next_edit() {
    let project = repository().await;
    project.own_sh("echo mine | tee -a f > new").await;
    for command in [
        "git stash -qu",
        "git stash pop -q",
        "mv g h; touch scratch",
        "mv h g; rm scratch",
    ] {
        project.sh(command).await;
    }
    project
        .own_sh("git checkout -q f; echo more | tee -a new > scratch; rm g")
        .await;
    assert_eq!(project.pending().await, []);
}

#[tokio::test]
async fn an_edit_is_rejected_after_the_agent_stashed_it_for_a_merge() {
    let project = repository().await;
    project
        .own_sh(&format!(
            "git checkout -qb o; sed -i s/1/A/ f; {OLD_COMMIT}; git checkout -q main"
        ))
        .await;
    project.edit("f", "5", "E").await;
    for command in ["git stash -q", "git merge -q o", "git stash pop -q"] {
        project.sh(command).await;
    }
    assert!(project.reject().await.is_complete());
    assert_eq!(project.disk("f"), "A\n2\n3\n4\n5\n");
}

#[tokio::test]
async fn the_files_of_an_unfinished_merge_are_kept() {
    let project = repository().await;
    let theirs = "git checkout -qb o; echo theirs | tee f > new; git add -A";
    project
        .own_sh(&format!(
            "{theirs}; {OLD_COMMIT}; git checkout -q main; echo ours > f; git commit -qam m"
        ))
        .await;
    project.sh("git merge -q o || true").await;
    let kept = project.reject().await.kept;
    assert_eq!(names(&kept), ["f", "new"]);
    assert!(kept[0].1.contains("git merge --abort"));
}

#[tokio::test]
async fn committed_work_and_build_output_stay_out_of_later_rejects() {
    let project = repository().await;
    project.put(".gitignore", "*.o\n");
    project.write("new", "1\n2\n").await;
    project.edit("f", "1", "A").await;
    project.sh("echo 1 > a.o").await;
    project
        .own_sh("echo mine >> new; echo 2 > a.o; git add -A; git commit -qm m")
        .await;
    project.edit("new", "1", "X").await;
    let outcome = project.reject().await;
    assert!(
        outcome.is_complete() && outcome.restored == ["new"],
        "{outcome:?}"
    );
    project
        .own_sh("git checkout -qb other HEAD~; rm a.o; sed -i s/1/mine/ f")
        .await;
    assert_eq!(project.pending().await, []);
}

#[tokio::test]
async fn undoing_what_a_commit_accepted_is_a_change_to_review() {
    let project = repository().await;
    project.put(".gitignore", ".env\n");
    project.edit("f", "1", "A").await;
    project.sh("echo KEY= > .env").await;
    project
        .own_sh("echo KEY=mine > .env; git add -A; git commit -qm m")
        .await;
    project.edit("f", "A", "1").await;
    project.sh("rm .env").await;
    assert_eq!(project.reject().await.restored, [".env", "f"]);
    assert_eq!(
        [project.disk(".env"), project.disk("f")],
        ["KEY=mine\n", "A\n2\n3\n4\n5\n"]
    );
}
