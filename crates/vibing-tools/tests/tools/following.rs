//! Files that change after the model has seen them.

use serde_json::json;
use vibing_tools::reads::news;

use crate::project::{Project, edit, write};

const TEXT: &str = "one\ntwo\nthree\nfour\nfive\n";

impl Project {
    async fn news(&self) -> String {
        news(&self.context).await.unwrap_or_default()
    }

    fn reasons(&self) -> Vec<String> {
        self.user
            .asked
            .lock()
            .drain(..)
            .map(|it| it.reason)
            .collect()
    }
}

#[tokio::test]
async fn an_edit_that_matches_once_needs_no_read_and_counts_as_none() {
    let project = Project::new(&[("a", TEXT)]);
    project.ok("Edit", edit("a", "two", "2")).await;
    project
        .refused("Write", write("a", "x"), "read it first")
        .await;
    let all =
        json!({ "file_path": "a", "old_string": "f", "new_string": "F", "replace_all": true });
    project
        .refused("Edit", all, "matches 2 places, and a has not been read")
        .await;

    project.read("a").await;
    project.put("a", "one\n2\nthree\nfour\nmine\n");
    project.ok("Edit", edit("a", "one", "1")).await;
    assert_eq!(project.disk("a"), "1\n2\nthree\nfour\nmine\n");
    assert!(project.news().await.contains("-five\n+mine"));
    project
        .refused("Write", write("a", "x"), "changed since it was read")
        .await;
}

#[tokio::test]
async fn an_edit_tells_nothing_of_a_file_that_may_not_be_read() {
    let key = format!("key = ghp_{}\n", "aB3dE6gH9".repeat(4));
    let files = [
        ("denied", "guess\n"),
        (".env", "A=guess\n"),
        ("key.py", &format!("{key}guess\n")),
    ];
    let project = Project::under(json!({ "deny": ["Read(denied)"] }), &files);
    for (name, _) in files {
        let right = project.call("Edit", edit(name, "guess", "x")).await;
        assert!(right.is_error);
        assert_eq!(right, project.call("Edit", edit(name, "wrong", "x")).await);
    }
}

#[tokio::test]
async fn changes_are_told_once_and_never_a_secret() {
    let project = Project::new(&[("a", TEXT), ("b", TEXT), ("c", TEXT), ("unread", TEXT)]);
    for name in ["a", "b", "c"] {
        project.read(name).await;
    }
    assert_eq!(project.news().await, "");
    project
        .editor
        .type_in(&project.path("a"), TEXT.replace("three", "3"));
    project.put("b", format!("{TEXT}ghp_{}\n", "aB3dE6gH9".repeat(4)));
    project.put("unread", "x");
    std::fs::remove_file(project.path("c")).unwrap();
    assert_eq!(
        project.news().await,
        "a was changed by the user, a formatter or another chat. Keep that:\n@@ line 2\n two\n-three\n+3\n four\n\
         b has changed since you saw it.\nc was deleted or moved."
    );
    assert_eq!(project.news().await, "");
    project
        .refused("Write", write("a", "x"), "changed since it was read")
        .await;
}

#[tokio::test]
async fn undoing_the_users_correction_asks_even_after_a_restart() {
    for restarts in [false, true] {
        let mut project = Project::new(&[("a", TEXT)]);
        project.edit("a", "two", "agent").await;
        project.put("a", TEXT.replace("two", "user"));
        if restarts {
            let stored = project.context.reads.take_new();
            project = project.open("chat");
            project.context.reads.restore(stored);
        }
        assert!(project.news().await.contains("-agent\n+user"));
        project.edit("a", "four", "4").await;
        assert_eq!(project.reasons(), [""; 0]);
        project.write("a", &TEXT.replace("two", "agent")).await;
        assert_eq!(
            project.reasons(),
            ["This undoes a change that the agent did not make, at a:2."]
        );
    }
}

#[tokio::test]
async fn its_own_command_is_told_and_may_be_undone_unasked() {
    let project = Project::new(&[("a", TEXT)]);
    project.read("a").await;
    project.sh("sed -i.old s/two/2/ a").await;
    project.reasons();
    assert!(
        project
            .news()
            .await
            .starts_with("a was changed by your own work")
    );
    project.edit("a", "2", "two").await;
    assert_eq!(project.reasons(), [""; 0]);
}

#[tokio::test]
async fn bringing_back_a_rejected_hunk_asks_unless_it_was_rewound() {
    let project = Project::new(&[("a", TEXT)]);
    project.edit("a", "two", "2").await;
    let context = &project.context;
    context
        .ledger
        .rewind(&context.workspace, std::slice::from_ref(&context.turn))
        .await
        .unwrap();
    assert_eq!(project.news().await, "");
    project.edit("a", "two", "2").await;
    project.reject().await;
    assert_eq!(project.news().await, "");
    project.edit("a", "one", "1").await;
    assert_eq!(project.reasons(), [""; 0]);
    project.edit("a", "two", "2").await;
    assert_eq!(
        project.reasons(),
        ["This brings back a change that was rejected, at a:2."]
    );
}
