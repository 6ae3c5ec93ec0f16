use std::fs::File;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::project::Project;

fn project() -> Project {
    Project::new(&[
        (".gitignore", "built/\n*.log\n"),
        (".git/config", "needle\n"),
        (".hidden/a.py", "needle\n"),
        ("built/a.rs", "needle\n"),
        ("out.log", "needle\n"),
        ("blob", "needle\0\n"),
        ("src/a.rs", "one\r\nneedle\r\nthree\r\n"),
        ("src/deep/b.rs", "Needle two needles\nneedle\n"),
    ])
}

async fn grep(project: &Project, mut input: Value) -> String {
    input["output_mode"] = json!("content");
    project.ok("Grep", input).await
}

#[tokio::test]
async fn grep_lists_in_order_and_skips_ignored_and_binary_files() {
    let project = project();
    let files = project.ok("Grep", json!({ "pattern": "needle" })).await;
    assert_eq!(files, ".hidden/a.py\nsrc/a.rs\nsrc/deep/b.rs\n");
    for filter in [
        json!({ "glob": "*.{rs,log}" }),
        json!({ "type": "rust" }),
        json!({ "glob": "src/**" }),
    ] {
        let mut input = filter;
        (input["pattern"], input["output_mode"]) = (json!("needle"), json!("count"));
        assert_eq!(
            project.ok("Grep", input).await,
            "src/a.rs:1\nsrc/deep/b.rs:2\n"
        );
    }
    let named = json!({ "pattern": "needle", "path": "built" });
    assert_eq!(project.ok("Grep", named).await, "built/a.rs\n");
}

#[tokio::test]
async fn grep_counts_lines_through_a_file_of_any_size() {
    for lines in [32_764, 32_765, 32_768, 200_000] {
        let text = "x\n".repeat(lines) + "needles\n";
        let project = Project::new(&[("a", &text)]);
        let found = grep(&project, json!({ "pattern": "needle" })).await;
        assert_eq!(found, format!("a\n{}:needles\n", lines + 1));
    }
}

#[tokio::test]
async fn grep_takes_ripgreps_flags() {
    let project = project();
    let cases = [
        (
            json!({ "pattern": "^three$", "-B": 1 }),
            "src/a.rs\n2-needle\n3:three\n",
        ),
        (
            json!({ "pattern": "ONE", "-i": true, "-n": false }),
            "src/a.rs\none\n",
        ),
        (
            json!({ "pattern": r"\w+les", "-o": true }),
            "src/deep/b.rs\n1:needles\n",
        ),
        (
            json!({ "pattern": "one.*le", "multiline": true }),
            "src/a.rs\n1:one\n2:needle\n",
        ),
        (
            json!({ "pattern": "needle", "offset": 1, "head_limit": 1 }),
            "src/a.rs\n2:needle\n[4 lines in all; go on at offset 2.]",
        ),
        (json!({ "pattern": "absent" }), "No matches found."),
    ];
    for (input, expect) in cases {
        assert_eq!(grep(&project, input).await, expect);
    }
}

#[tokio::test]
async fn searches_see_unsaved_buffers_and_not_their_files() {
    let project = Project::new(&[("a", "old\n")]);
    project.editor.type_in(&project.path("a"), "draft\n");
    project.editor.type_in(&project.path("new"), "draft\n");
    let found = grep(&project, json!({ "pattern": "old|draft" })).await;
    assert_eq!(found, "a\n1:draft\nnew\n1:draft\n");
    assert_eq!(project.ok("Glob", json!({ "pattern": "n*" })).await, "new");
}

#[tokio::test]
async fn bad_searches_say_what_is_wrong() {
    let project = project();
    project
        .refused("Grep", json!({ "pattern": "(" }), "unclosed")
        .await;
    project
        .refused("Grep", json!({ "pattern": "a", "type": "x9" }), "x9")
        .await;
    project
        .refused(
            "Grep",
            json!({ "pattern": "a", "path": "no" }),
            "does not exist",
        )
        .await;
    project
        .refused("Glob", json!({ "pattern": "[" }), "unclosed")
        .await;
}

#[tokio::test]
async fn glob_lists_the_newest_first() {
    let project = project();
    let old = File::open(project.path("src/a.rs")).unwrap();
    old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let glob = async |pattern: &str| project.ok("Glob", json!({ "pattern": pattern })).await;
    assert_eq!(glob("**/*.rs").await, "src/deep/b.rs\nsrc/a.rs");
    assert_eq!(glob("./src/*.rs").await, "src/a.rs");
    assert_eq!(
        glob(project.path("src/*/b.rs").to_str().unwrap()).await,
        "src/deep/b.rs"
    );
    assert_eq!(glob("*.rs").await, "No files found.");
}

#[tokio::test]
async fn a_folder_in_brackets_is_found_by_its_name_and_a_class_still_works() {
    let project = Project::new(&[
        ("app/[id]/page.tsx", "x"),
        ("app/[...slug]/page.tsx", "x"),
        ("lib/a/b.ts", "x"),
    ]);
    for (glob, found) in [
        ("app/[id]/*.tsx", "app/[id]/page.tsx"),
        ("**/[id]/*.tsx", "app/[id]/page.tsx"),
        ("**/[...slug]/page.tsx", "app/[...slug]/page.tsx"),
        ("lib/[a-c]/*", "lib/a/b.ts"),
    ] {
        assert_eq!(project.ok("Glob", json!({ "pattern": glob })).await, found);
        assert_eq!(
            project
                .ok("Grep", json!({ "pattern": "x", "glob": glob }))
                .await
                .trim(),
            found
        );
    }
}
