//! Keeping chats and reports out of git.
//!
//! Their folder gets a `.gitignore`. But a cloned project can bring its own, and a checkout can
//! replace ours, so this is checked at every save.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use vibing_tools::git::{self, Reader};

use crate::{App, places};

const COMMENT: &str = "# Chats and reports can quote secrets. `git add -f` shares one.";

/// Makes `folder`, and has git ignore everything in it.
pub fn prepare_folder(app: &App, folder: &Path) -> io::Result<()> {
    ignore_in(app, folder, "*")
}

/// Makes a folder for chats. One of the user's choosing may hold other things, so there only the
/// chats are ignored.
pub fn prepare_chat_folder(app: &App, folder: &Path) -> io::Result<()> {
    let is_ours = folder.ends_with(".vibing/chat") && !folder.is_symlink();
    ignore_in(app, folder, if is_ours { "*" } else { "*.vibing" })
}

/// Call this before saving a chat. One that the user keeps elsewhere is theirs to commit, unless its
/// folder is gone, as after `git clean -x`.
pub fn prepare_for_chat(chat: &Path, app: &App, root: &Path) -> io::Result<()> {
    let Some(folder) = chat.parent() else {
        return Ok(());
    };
    let real = folder.canonicalize().ok();
    let known = app.places.chat_folders(&app.options.chat, root);
    if real.is_none() || known.iter().any(|it| it.canonicalize().ok() == real) {
        prepare_chat_folder(app, folder)?;
    }
    Ok(())
}

fn ignore_in(app: &App, folder: &Path, pattern: &str) -> io::Result<()> {
    let file = folder.join(".gitignore");
    if file.symlink_metadata().is_err() {
        vibing_tools::private::create_folder(folder)?;
        let itself = if pattern == "*" { "" } else { ".gitignore\n" };
        return fs::write(file, format!("{COMMENT}\n{pattern}\n{itself}"));
    }
    // Git does not read a `.gitignore` that is a link.
    let text = (!file.is_symlink())
        .then(|| places::read_text(&file))
        .transpose()?;
    let text = text.unwrap_or_default();
    if has_rule(&text, pattern) || exclude(app, &folder.canonicalize()?, pattern) {
        return Ok(());
    }
    // The project's rules bring the files back in, and only a later line can overrule them.
    if file.is_symlink() {
        fs::remove_file(&file)?;
    }
    fs::write(file, format!("{text}\n{COMMENT}\n{pattern}\n"))
}

/// Whether `rules` has `pattern`, and no exception after it.
fn has_rule(rules: &str, pattern: &str) -> bool {
    let mut newest_first = rules
        .lines()
        .rev()
        .take_while(|line| !line.starts_with('!'));
    newest_first.any(|line| line == pattern || line == "*")
}

/// Adds a rule to the repository's `info/exclude`, which unlike a tracked `.gitignore` changes nothing
/// that could be committed. Returns whether git now ignores the files.
fn exclude(app: &App, folder: &Path, pattern: &str) -> bool {
    let excluded = || {
        let top = git::work_tree(folder)?;
        let inside = Path::new("/").join(folder.strip_prefix(top).ok()?);
        let inside = globset::escape(inside.to_str()?.trim_end_matches('/'));
        // No exception can bring back a file whose folder is excluded.
        let rule = format!("{inside}/{}", if pattern == "*" { "" } else { pattern });
        let file = git::common_folder(top).join("info/exclude");
        if !(places::read_text(&file).unwrap_or_default().lines()).any(|line| line == rule) {
            write!(places::open_log(&file).ok()?, "\n{COMMENT}\n{rule}\n").ok()?;
        }
        let examples = ["chat-0.vibing", "0.md"];
        let examples = &examples[..if pattern == "*" { 2 } else { 1 }];
        let git = Reader::open(folder, &app.environment).ok()?;
        let ignored = git.text(&[&["check-ignore", "--no-index"], examples].concat());
        Some(ignored.ok()?.lines().count() == examples.len())
    };
    excluded().unwrap_or(false)
}
