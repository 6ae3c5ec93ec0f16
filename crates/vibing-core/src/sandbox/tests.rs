use std::path::{Path, PathBuf};

use super::*;
use crate::environment::Environment;
use crate::policy::{Confinement, Site};

fn layout() -> Layout {
    let mut layout = Layout::default();
    layout.show("/usr".as_ref(), Area::Shared);
    layout.set("/tmp".as_ref(), View::Own("/state/tmp".into()));
    layout.set("/me".as_ref(), View::Hidden { is_folder: true });
    layout.show("/me/.cargo".as_ref(), Area::Shared);
    layout.open("/me/p".as_ref());
    layout.protect("/me/p/.git".as_ref(), Area::Git);
    layout.protect("/me/p/app/my data".as_ref(), Area::Unrestorable);
    layout.hide("/me/p/.env".as_ref(), false);
    layout
}

#[test]
fn however_many_files_are_hidden_or_protected_none_is_freed_by_simplifying() {
    let mut random = fastrand::Rng::with_seed(3);
    for count in [10, 1000, 3000] {
        let (mut layout, mut marked) = (layout(), Vec::new());
        for number in 0..count {
            let folders = (0..random.usize(1..4)).map(|_| format!("d{}/", random.u8(..4)));
            let path = PathBuf::from(format!("/me/p/many/{}{number}", String::from_iter(folders)));
            let is_hidden = random.bool();
            if is_hidden {
                layout.hide(&path, false);
            } else {
                layout.protect(&path, Area::Protected);
            }
            marked.push((path, is_hidden));
        }
        layout.simplify();
        assert!(layout.entries().count() <= 400 && layout.is_writable("/me/p/src/a".as_ref()));
        for (path, is_hidden) in marked {
            assert!(!layout.is_writable(&path) && !(is_hidden && layout.shows(&path)));
        }
    }
}

#[test]
fn many_hidden_files_in_several_folders_do_not_hide_the_project() {
    let mut layout = layout();
    for number in 0..3000 {
        layout.hide(
            format!("/me/p/part{}/{number}/.env", number % 20).as_ref(),
            false,
        );
    }
    layout.simplify();
    assert!(layout.is_writable("/me/p/README.md".as_ref()));
}

#[test]
fn the_macos_profile_narrows_after_it_widens_and_keeps_a_path_as_text() {
    let mut layout = layout();
    layout.hide(Path::new(r#"/me/p/a\") (allow default) ("#), false);
    let profile = seatbelt::profile(&layout);
    let at = |rule: &str| {
        profile
            .find(rule)
            .unwrap_or_else(|| panic!("no {rule} in {profile}"))
    };
    let order = [
        "(deny default)",
        r#"(deny file-read-data file-write* (subpath "/me"))"#,
        r#"(allow file-read* file-write* (subpath "/me/p"))"#,
        r#"(deny file-write-unlink (literal "/me/p/app"))"#,
        r#"(deny file-read-data file-write* (subpath "/me/p/.env"))"#,
        r#"(deny file-write* (subpath "/me/p/.git"))"#,
        r#"(subpath "/me/p/a\\\") (allow default) ("))"#,
        r#"(allow file-read* file-write* (subpath "/state/tmp"))"#,
    ];
    assert!(order.map(at).is_sorted() && !profile.contains("network"));
}

#[test]
fn secrets_leave_the_environment_and_settings_stay() {
    let environment = Environment::from_iter([
        ("AWS_SECRET_ACCESS_KEY", "a"),
        ("DATABASE_URL", "postgres://me:hunter2abc@db/x"),
        ("DESKTOP_SESSION", "gnome"),
        ("GITHUB_PAT", "a"),
        ("GIT_CONFIG_KEY_0", "user.name"),
        ("LS_COLORS", "di=01;34:*.key=00"),
        ("PATH", "/bin"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("https_proxy", "http://proxy"),
    ]);
    let own = OwnFolders {
        temporary: "/tmp".into(),
        cache: "/cache".into(),
    };
    let removed = |has_network| {
        let changes = Variables::new(&environment, &own, has_network)
            .changes
            .into_iter();
        Vec::from_iter(changes.filter(|it| it.1.is_none()).map(|it| it.0))
    };
    assert_eq!(
        removed(true),
        ["AWS_SECRET_ACCESS_KEY", "DATABASE_URL", "GITHUB_PAT"]
    );
    assert_eq!(
        removed(false),
        [
            "AWS_SECRET_ACCESS_KEY",
            "DATABASE_URL",
            "GITHUB_PAT",
            "https_proxy"
        ]
    );
}

#[test]
fn the_advice_names_the_least_that_would_help() {
    let site = Site {
        root: "/me/p".into(),
        folder: "/me/p".into(),
        home: "/me".into(),
        ..Site::default()
    };
    let existing = ["/me", "/me/p/.env", "/me/q", "/me/denied", "/usr/bin/touch"];
    for (output, expected) in [
        ("test failed: 1 != 2 in src/a.rs", None),
        ("cat: missing.txt: No such file or directory", None),
        (
            "PermissionError: [Errno 13] Permission denied: '.env'",
            Some(r#"`read: [".env"]`"#),
        ),
        (
            "/usr/bin/touch: cannot touch 'app/my data/x': Read-only file system",
            Some(r#"`write: ["app/my data"]`"#),
        ),
        (
            "EROFS: read-only file system, open '/me/q/new/a'",
            Some(r#"`write: ["/me/q"]`"#),
        ),
        (
            "Unable to create '/me/p/.git/index.lock': Read-only file system",
            Some(r#"`write: [".git"]`"#),
        ),
        (
            "failed to open `/me/.cargo/a`\n\nCaused by:\n  Read-only file system",
            Some("`dangerouslyDisableSandbox"),
        ),
        (
            "curl: (6) Could not resolve host: a.invalid",
            Some("`network: true`"),
        ),
        (
            "cat: /me/denied: No such file",
            Some("Sandbox: The user's rules keep /me/denied from you."),
        ),
        ("ModuleNotFoundError: No module named 'a'", None),
        (
            "mv: cannot move 'app' to 'b': Device or resource busy",
            Some("app cannot be moved"),
        ),
        (
            "error: could not lock config file .git/config: Read-only file system",
            Some("`dangerouslyDisableSandbox"),
        ),
        ("kill: (4) - No such process", Some("`job` and `stop`")),
        ("KeyError: 'API_TOKEN'", Some("API_TOKEN is unset")),
    ] {
        let failure = Failure {
            line: "make",
            output,
            has_failed: true,
            site: &site,
            layout: &layout(),
            confinement: &Confinement::default(),
            hides_history: false,
            secret_variables: &["API_TOKEN".into()],
            is_denied: &|path| path == Path::new("/me/denied"),
            resolve: &|path| (path.into(), existing.iter().any(|it| path == Path::new(it))),
        };
        let advice = failure.advice();
        let is_right = advice
            .as_ref()
            .zip(expected)
            .map_or(advice.is_some() == expected.is_some(), |(a, b)| {
                a.contains(b)
            });
        assert!(is_right, "{output}: {advice:?}");
    }
}
