//! Reading and searching by symbol, with no editor.

use serde_json::json;

use crate::project::{Project, write};

const SHELF: &str = "import os\n\nclass Shelf:\n    def count(self):\n        total = 0\n        return total\n\ndef count():\n    return 1\n";

fn long_file() -> String {
    (0..900)
        .map(|it| format!("def f{it}(a):\n    local = a + {it}\n    return local\n"))
        .collect()
}

#[tokio::test]
async fn a_symbol_is_found_with_or_without_its_file() {
    let project = Project::new(&[("shop/shelf.py", SHELF), ("notes.md", "count the Shelf\n")]);
    let method = "shop/shelf.py:4-6 Shelf.count\n4\t    def count(self):\n5\t        total = 0\n6\t        return total\n";
    for input in [
        json!({ "symbol": "Shelf.count" }),
        json!({ "symbol": "shelf.Shelf::count", "file_path": "shop/shelf.py" }),
    ] {
        assert_eq!(project.ok("Read", input).await, method);
    }
    let both = project
        .ok("Read", json!({ "symbol": "count, absent" }))
        .await;
    assert!(
        both.starts_with(method) && both.contains("shop/shelf.py:8-9 count\n"),
        "{both}"
    );
    assert!(both.ends_with("`absent` does not occur there."), "{both}");
    project
        .refused(
            "Read",
            json!({ "symbol": "os" }),
            "It occurs at:\nshop/shelf.py:1: import os",
        )
        .await;
    project
        .refused(
            "Read",
            json!({ "symbol": "a", "file_path": "shelf.py" }),
            "shop/shelf.py",
        )
        .await;
    project
        .refused("Write", write("shop/shelf.py", "x"), "read it first")
        .await;

    project
        .editor
        .type_in(&project.path("shop/shelf.py"), "def typed(): pass\n");
    assert!(
        project
            .ok("Read", json!({ "symbol": "typed" }))
            .await
            .contains("1\tdef typed")
    );
}

#[tokio::test]
async fn a_symbol_shows_no_denied_file_and_no_key() {
    let key = format!("def login():\n    return 'ghp_{}'\n", "aB3dE6gH9".repeat(4));
    let files = [
        ("private/a.py", "def login(): return 'CANARY'\n"),
        ("b.py", &key),
    ];
    let project = Project::under(json!({ "deny": ["Read(private/**)"] }), &files);
    let found = project.ok("Read", json!({ "symbol": "login" })).await;
    assert!(
        found.contains("secret masked") && !found.contains("CANARY") && !found.contains("private"),
        "{found}"
    );
}

#[tokio::test]
async fn a_long_file_first_gives_an_outline_which_is_no_read() {
    let project = Project::new(&[("a.py", &long_file()), ("a.txt", &long_file())]);
    let first = project.read("a.py").await;
    assert!(
        first.len() < 10_000 && first.starts_with("1\tdef f0(a):"),
        "{first}"
    );
    assert!(
        first.contains("2700 lines in all") && first.contains("\n301-303 f100\n"),
        "{first}"
    );
    project
        .refused("Write", write("a.py", "x"), "read it first")
        .await;
    assert_eq!(project.read("a.py").await, project.read("a.txt").await);
}

#[tokio::test]
async fn grep_names_each_file_and_each_function_once() {
    let project = Project::new(&[("a.py", SHELF)]);
    let grep = async |mut input: serde_json::Value| {
        input["output_mode"] = "content".into();
        project.ok("Grep", input).await
    };
    assert_eq!(
        grep(json!({ "pattern": "os|total|1" })).await,
        "a.py\n1:import os\n[Shelf.count 4-6]\n5:        total = 0\n6:        return total\n[count 8-9]\n9:    return 1\n"
    );
    let page = grep(json!({ "pattern": "total", "offset": 1 })).await;
    assert_eq!(page, "a.py\n[Shelf.count 4-6]\n6:        return total\n");
    assert_eq!(
        grep(json!({ "pattern": "^def", "-B": 1 })).await,
        "a.py\n[count 8-9]\n7-\n8:def count():\n"
    );
}

#[tokio::test]
async fn with_no_server_a_parser_reports_broken_syntax_until_it_is_fixed() {
    let project = Project::new(&[
        ("a.py", "x = (\n\ndef f():\n    return 1\n"),
        ("b.py", SHELF),
    ]);
    let broken = project.edit("b.py", "count():", "count(:").await;
    assert!(
        broken.contains("New errors:\nb.py:8: error: syntax error") && !broken.contains("no new"),
        "{broken}"
    );
    let still = project.edit("b.py", "import os", "import re").await;
    assert!(
        still.contains("Still there from your earlier edits:\nb.py:8"),
        "{still}"
    );
    let fixed = project.edit("b.py", "count(:", "count():").await;
    assert!(
        fixed.ends_with("no new syntax errors in b.py.") && fixed.contains("Not checked"),
        "{fixed}"
    );
    let older = project.edit("a.py", "return 1", "return 2").await;
    assert!(
        !older.contains("New errors") && older.contains("Errors from before"),
        "{older}"
    );
}
