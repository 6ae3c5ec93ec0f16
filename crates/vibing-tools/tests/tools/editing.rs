use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::SystemTime;

use bstr::ByteSlice;
use serde_json::json;

use crate::project::{Project, edit, write};

#[tokio::test]
async fn an_edit_and_its_reject_keep_every_other_byte() {
    let cases: [(&[u8], &str, &str, &[u8]); 7] = [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\nc\r\n", "b", "B", b"a\r\nB\nc\r\n"),
        (b"\xEF\xBB\xBFa\n", "a", "b", b"\xEF\xBB\xBFb\n"),
        (b"a", "a", "b", b"b"),
        (b"a\n\n", "a", "b", b"b\n\n"),
        (b"\ta  \n", "a", "b", b"\tb  \n"),
        (b"caf\xE9 x\n", "x", "y", b"caf\xE9 y\n"),
    ];
    for (before, old, new, after) in cases {
        let project = Project::new(&[]);
        project.put("f", before);
        project.edit("f", old, new).await;
        assert_eq!(project.disk("f"), after.as_bstr());
        project.reject().await;
        assert_eq!(project.disk("f"), before.as_bstr());
    }
}

#[tokio::test]
async fn a_write_keeps_line_endings_and_the_mark() {
    let project = Project::new(&[("f", "\u{feff}a\r\n")]);
    project.write("f", "x\ny\n").await;
    assert_eq!(project.disk("f"), "\u{feff}x\r\ny\r\n");
}

#[tokio::test]
async fn encodings_are_never_mixed() {
    let project = Project::new(&[]);
    project.put("f", b"caf\xE9 x\n");
    project.read("f").await;
    project
        .refused("Edit", edit("f", "x", "日"), "not UTF-8")
        .await;
    project
        .refused("Write", write("f", "caf\u{fffd} y\n"), "not UTF-8")
        .await;
    assert_eq!(project.disk("f"), b"caf\xE9 x\n".as_bstr());
}

#[tokio::test]
async fn an_edit_needs_exactly_one_place_or_replace_all() {
    let project = Project::new(&[("f", "a a\n")]);
    project.read("f").await;
    project
        .refused("Edit", edit("f", "b", "c"), "not found")
        .await;
    project
        .refused("Edit", edit("f", "a", "c"), "2 places")
        .await;
    project.refused("Edit", edit("f", "", "c"), "empty").await;
    assert!(!project.state().exists());
    let mut all = edit("f", "a", "c");
    all["replace_all"] = json!(true);
    project.ok("Edit", all).await;
    project
        .ok("Edit", edit("f", "c c", "needs no second read"))
        .await;
}

#[tokio::test]
async fn staleness_goes_by_content_and_not_by_time() {
    let project = Project::new(&[("f", "x=1\n")]);
    let set_time = |time| {
        File::open(project.path("f"))
            .unwrap()
            .set_modified(time)
            .unwrap()
    };
    project
        .refused("Write", write("f", "x=3\n"), "read it first")
        .await;
    set_time(SystemTime::UNIX_EPOCH);
    project.read("f").await;
    project.put("f", "x=2\n");
    set_time(SystemTime::UNIX_EPOCH);
    project
        .refused("Write", write("f", "x=3\n"), "read it again")
        .await;
    project.read("f").await;
    set_time(SystemTime::now());
    project.ok("Write", write("f", "x=3\n")).await;
}

#[tokio::test]
async fn a_change_during_approval_stops_the_write() {
    let project = Project::under(json!({ "mode": "default" }), &[("f", "x=1\n")]);
    project.read("f").await;
    let path = project.path("f");
    *project.user.meanwhile.lock() = Some(Box::new(|| fs::write(path, "x=2\n").unwrap()));
    project
        .refused("Write", write("f", "x=3\n"), "read it again")
        .await;
    assert_eq!(project.disk("f"), "x=2\n");
    assert!(project.user.asked.lock()[0].detail.contains("-x=1\n+x=3\n"));
}

#[tokio::test]
async fn an_unsaved_buffer_is_edited_and_stays_unsaved() {
    let project = Project::new(&[("f", "old\n")]);
    project.editor.type_in(&project.path("f"), "old\ndraft\n");
    assert!(project.read("f").await.contains("draft"));
    assert!(
        project
            .edit("f", "old", "new")
            .await
            .contains("disk differs")
    );
    assert_eq!(project.buffer("f"), "new\ndraft\n");
    assert_eq!(project.disk("f"), "old\n");
}

#[tokio::test]
async fn links_and_modes_survive_an_edit_and_its_reject() {
    let project = Project::new(&[("target", "a\n"), ("first", "a\n")]);
    project
        .own_sh("chmod 755 target; ln -s target link; ln first second")
        .await;
    project.edit("link", "a", "b").await;
    project.edit("first", "a", "longer").await;
    for (target, second) in [("b\n", "longer\n"), ("a\n", "a\n")] {
        assert!(project.path("link").is_symlink());
        assert_eq!(
            project.path("target").metadata().unwrap().mode() & 0o777,
            0o755
        );
        assert_eq!(
            [project.disk("target"), project.disk("second")],
            [target, second]
        );
        project.reject().await;
    }
}

#[tokio::test]
async fn a_read_only_file_is_refused_and_not_listed_as_changed() {
    let project = Project::new(&[("f", "a\n")]);
    fs::set_permissions(project.path("f"), Permissions::from_mode(0o444)).unwrap();
    project.read("f").await;
    project
        .refused("Edit", edit("f", "a", "b"), "read-only")
        .await;
    assert_eq!(project.disk("f"), "a\n");
    assert!(project.context.ledger.changed_in("1").is_empty());
}

#[tokio::test]
async fn nothing_is_written_that_cannot_be_recorded() {
    let project = Project::new(&[("f", "a\n")]);
    fs::write(project.state(), "not a folder").unwrap();
    project.read("f").await;
    project.refused("Edit", edit("f", "a", "b"), "ledger").await;
    assert_eq!(project.disk("f"), "a\n");
}

#[tokio::test]
async fn a_dangling_link_is_judged_by_where_it_leads() {
    let project = Project::under(json!({ "deny": ["Edit(secret)"] }), &[]);
    project.own_sh("ln -s secret link").await;
    project.refused("Write", write("link", "x"), "secret").await;
    assert!(!project.path("secret").exists());
}

#[tokio::test]
async fn a_cancelled_edit_is_whole_and_recorded_or_not_made() {
    for polls in 0..12 {
        let project = Project::new(&[("f", "a\n")]);
        project.read("f").await;
        let mut call = Box::pin(project.call("Edit", edit("f", "a", "b")));
        for _ in 0..polls {
            if futures::poll!(&mut call).is_ready() {
                break;
            }
            tokio::task::spawn_blocking(|| ()).await.unwrap();
        }
        drop(call);
        project.context.ledger.idle().await;
        let recorded = !project.context.ledger.changed_in("1").is_empty();
        assert_eq!(project.disk("f"), if recorded { "b\n" } else { "a\n" });
    }
}

#[tokio::test]
async fn a_failed_match_shows_the_nearest_text_unless_the_file_is_secret() {
    let text = "a\n\tPORT = 3000\n";
    let project = Project::under(
        json!({ "allow": ["Read", "Edit", "Read(.env)"] }),
        &[("f", text), (".env", text)],
    );
    for (name, is_quoted) in [("f", true), (".env", false)] {
        project.read(name).await;
        let error = project
            .call("Edit", edit(name, "  PORT = 3000", "x"))
            .await
            .text();
        assert_eq!(
            error.ends_with("The nearest text is:\n2\t\tPORT = 3000\n"),
            is_quoted,
            "{error}"
        );
    }
}
