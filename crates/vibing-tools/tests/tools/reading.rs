use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, RgbImage};
use serde_json::json;
use vibing_tools::files;
use vibing_tools::output::OUTPUT_LIMIT;
use vibing_tools::reads::Reads;

use crate::project::{Project, edit, write};

fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::new(width, height)
        .write_to(&mut bytes, format)
        .unwrap();
    bytes.into_inner()
}

#[test]
fn the_specs_are_small_and_plain() {
    let specs = serde_json::to_string(&files::tools().specs()).unwrap();
    assert!(specs.len() < 3600, "{}", specs.len());
    for noise in ["null", "anyOf", "$ref", "$schema", "title", "format"] {
        assert!(!specs.contains(noise), "{noise} in {specs}");
    }
}

#[tokio::test]
async fn unknown_tools_and_wrong_arguments_are_error_results() {
    let project = Project::new(&[]);
    project.refused("Reed", json!({}), "Read, Edit").await;
    project.refused("Read", json!({}), "file_path").await;
    project
        .refused("Read", json!({ "file_path": "a", "limit": "x" }), "limit")
        .await;
}

#[tokio::test]
async fn lines_are_numbered_and_paged_without_their_endings() {
    let project = Project::new(&[("a", "\u{feff}one\r\ntwo\r\nthree"), ("empty", "")]);
    assert_eq!(project.read("a").await, "1\tone\n2\ttwo\n3\tthree\n");
    let page = project.ok("Read", json!({ "file_path": "a", "offset": 2, "limit": 1 }));
    assert_eq!(page.await, "2\ttwo\n[3 lines in all; go on at offset 3.]\n");
    assert!(project.read("empty").await.contains("empty"));
}

#[tokio::test]
async fn a_huge_line_or_file_is_cut_with_a_note() {
    let project = Project::new(&[]);
    for offset in 0..4 {
        project.put("line", "x".repeat(offset) + &"😀".repeat(100_000));
        let text = project.read("line").await;
        assert!(text.len() < 5000 && text.contains("truncated") && !text.contains('\u{fffd}'));
    }
    project.put("lines", format!("{}\n", "x".repeat(999)).repeat(500));
    let text = project.read("lines").await;
    assert!(text.len() < OUTPUT_LIMIT && text.contains("go on at offset"));
}

#[tokio::test]
async fn images_are_typed_by_content_and_shrunk() {
    let project = Project::new(&[("a.pdf", "%PDF-1.4\n")]);
    project.put("photo.png", picture(8, 8, ImageFormat::Jpeg));
    project.put("wide.png", picture(4000, 10, ImageFormat::Png));
    let source = async |name| {
        let result = project.call("Read", json!({ "file_path": name })).await;
        result.content[0]["source"].clone()
    };
    assert_eq!(source("photo.png").await["media_type"], "image/jpeg");
    assert_eq!(source("a.pdf").await["media_type"], "application/pdf");
    let wide = BASE64_STANDARD.decode(source("wide.png").await["data"].as_str().unwrap());
    assert_eq!(
        image::load_from_memory(&wide.unwrap()).unwrap().width(),
        2000
    );
}

#[tokio::test]
async fn what_cannot_be_shown_is_explained() {
    let project = Project::new(&[("blob", "a\0b"), ("dir/a", ""), ("empty.png", "")]);
    project.put("torn.png", &picture(8, 8, ImageFormat::Png)[..40]);
    project.own_sh("mkfifo pipe; ln -s loop loop").await;
    let reasons = [
        ("blob", "binary"),
        ("pipe", "pipe"),
        ("torn.png", "Cannot show"),
        ("loop", "cannot read"),
        ("none", "does not exist"),
    ];
    for (name, reason) in reasons {
        project
            .refused("Read", json!({ "file_path": name }), reason)
            .await;
    }
    assert!(project.read("empty.png").await.contains("empty"));
}

#[tokio::test]
async fn restored_reads_allow_a_write() {
    let mut project = Project::new(&[("a", "a\n")]);
    project.read("a").await;
    let stored = project.context.reads.take_new();
    assert!(project.context.reads.take_new().is_empty());
    project.context.reads = Reads::default();
    project
        .refused("Write", write("a", "b"), "read it first")
        .await;
    project.context.reads.restore(stored);
    project.ok("Write", write("a", "b")).await;
}

#[tokio::test]
async fn a_denied_file_shows_through_no_tool() {
    let files = [(".env", "CANARY\n"), ("other", "CANARY too\n")];
    for permissions in [json!({ "deny": ["Read(.env)"] }), json!({})] {
        let denied = permissions["deny"].is_array();
        let project = Project::under(permissions, &files);
        project
            .editor
            .type_in(&project.path(".env"), "CANARY draft\n");
        project.own_sh("ln -s .env alias").await;
        let grep = json!({ "pattern": "CANARY", "output_mode": "content" });
        let note = "[Secret files were left out, and reading one asks the user: .env]";
        let expected = format!("other\n1:CANARY too\n{}", if denied { "" } else { note });
        assert_eq!(project.ok("Grep", grep).await, expected);
        for name in [".env", "alias", "x/../.env"]
            .into_iter()
            .filter(|_| denied)
        {
            project
                .refused("Read", json!({ "file_path": name }), "")
                .await;
            project
                .refused("Grep", json!({ "pattern": "C", "path": name }), "")
                .await;
            let right = project.call("Edit", edit(name, "CANARY", "x")).await;
            assert_eq!(right, project.call("Edit", edit(name, "WRONG", "x")).await);
        }
    }
}

#[tokio::test]
async fn a_folder_is_listed_without_what_a_rule_denies() {
    let files = [
        ("src/a.rs", ""),
        ("src/inner/b.rs", ""),
        ("src/pay.csv", ""),
    ];
    let project = Project::under(json!({ "deny": ["Read(*.csv)"] }), &files);
    assert_eq!(project.read("src").await, "a.rs\ninner/");
    let first = project
        .ok("Read", json!({ "file_path": "src", "limit": "1" }))
        .await;
    assert_eq!(first, "a.rs\n[2 entries in all; go on at offset 2.]");
}

#[tokio::test]
async fn a_missing_path_suggests_files_that_may_be_read() {
    let files = [
        ("src/util/parser.rs", ""),
        ("src/lexer.tsx", ""),
        ("private/parser.rs", ""),
    ];
    let project = Project::under(json!({ "deny": ["Read(private/)"] }), &files);
    for (wanted, meant) in [
        ("src/Parser.rs", "src/util/parser.rs?"),
        ("src/lexer.ts", "src/lexer.tsx?"),
    ] {
        project
            .refused(
                "Read",
                json!({ "file_path": wanted }),
                &format!("Did you mean {meant}"),
            )
            .await;
        project.refused("Edit", edit(wanted, "a", "b"), meant).await;
    }
}

#[tokio::test]
async fn a_large_file_is_read_by_the_page_and_can_then_be_edited() {
    let project = Project::new(&[]);
    let key = format!(
        "-----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----\n",
        format!("{}\n", "MIIEvQIBADANBgkq".repeat(4)).repeat(9)
    );
    let filler = format!("{}\r\n", "x".repeat(98)).repeat(45_000);
    project.put(
        "big.log",
        format!("\u{feff}first\r\n{filler}{key}{filler}last"),
    );
    let page = |offset: usize| json!({ "file_path": "big.log", "offset": offset, "limit": 1 });
    assert_eq!(
        project.ok("Read", page(1)).await,
        "1\tfirst\n[The file has 8 MB; go on at offset 2.]\n"
    );
    assert_eq!(project.ok("Read", page(90_013)).await, "90013\tlast\n");
    assert_eq!(
        project.ok("Read", page(99_999)).await,
        "[The file ends at line 90013.]\n"
    );
    assert!(project.user.asked.lock().is_empty());
    project.ok("Read", page(45_005)).await;
    assert!(
        project.user.asked.lock()[0]
            .reason
            .contains("looks like a key")
    );
    project.ok("Edit", edit("big.log", "last", "end")).await;
}
