//! Finding the scripts that a hook or a start-up file runs, from its text.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::workspace::{disk, expand, resolve};

const SCRIPT_EXTENSIONS: [&str; 14] = [
    "bash", "cjs", "exs", "fish", "js", "lua", "mjs", "mts", "php", "pl", "py", "rb", "sh", "ts",
];

/// Programs, and keys of a hook manager's file, that name files without running them.
const READERS: [&str; 14] = [
    "black",
    "echo",
    "exclude:",
    "files:",
    "flake8",
    "git",
    "glob:",
    "isort",
    "mypy",
    "prettier",
    "ruff",
    "shellcheck",
    "stylua",
    "tsc",
];

/// A larger hook is a compiled program.
const LARGEST_HOOK: usize = 256 << 10;

pub fn text_of(path: &Path) -> Option<String> {
    let bytes = disk::read(path).ok()??;
    (bytes.len() <= LARGEST_HOOK).then(|| bytes.to_str_lossy().into())
}

/// The scripts that `commands` name, and those that the shell scripts among them name in turn.
pub fn scripts_run_by(commands: Vec<String>, folders: &[PathBuf], home: &Path) -> Vec<PathBuf> {
    let mut unread: Vec<_> = commands.into_iter().map(|it| (it, None)).collect();
    let mut scripts = BTreeSet::new();
    while let Some((command, beside)) = unread.pop() {
        let folders: Vec<_> = folders.iter().cloned().chain(beside).collect();
        for script in scripts_in(&command, &folders, home) {
            let is_shell = script
                .extension()
                .is_some_and(|it| it == "sh" || it == "bash");
            if scripts.insert(script.clone()) && is_shell {
                let beside = script.parent().map(PathBuf::from);
                unread.extend(text_of(&script).map(|text| (text, beside)));
            }
        }
    }
    scripts.into_iter().collect()
}

/// The files that a shell's start-up file reads with `source` or `.`.
pub fn sourced_by(text: &str, home: &Path) -> Vec<PathBuf> {
    let words: Vec<_> = text
        .split(|it: char| it.is_whitespace() || it == ';')
        .collect();
    let pairs = words
        .windows(2)
        .filter(|it| matches!(it[0], "source" | "."));
    let paths = pairs.map(|it| {
        it[1]
            .replace(['"', '\'', '{', '}'], "")
            .replace("$HOME", "~")
    });
    let paths = paths.filter(|path| path.len() > 2 && path.starts_with(['~', '/']));
    paths.map(|path| expand(&path, home, home)).collect()
}

/// Whether a line is one command that only looks at the files that it names.
fn only_reads(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let program = words.find(|it| !matches!(*it, "-" | "entry:" | "run:" | "exec" | "npx"));
    program.is_some_and(|it| READERS.contains(&it)) && !line.contains([';', '&', '|', '`', '('])
}

/// The scripts that a command names, in any of `folders`. They need not exist yet.
fn scripts_in(command: &str, folders: &[PathBuf], home: &Path) -> Vec<PathBuf> {
    let lines = command.lines();
    let lines = lines.filter(|it| !it.trim_start().starts_with('#') && !only_reads(it));
    let words = lines.flat_map(|line| {
        let words = shlex::split(line).into_iter().flatten();
        // A word in quotes may be a path with a space in it, or a command for `sh -c`.
        let parts = line.split(|it: char| it.is_whitespace() || "\"'`=;|&<>(){},".contains(it));
        words.chain(parts.map(String::from))
    });
    let (mut scripts, mut folders, mut previous) = (Vec::new(), folders.to_vec(), String::new());
    for word in words.filter(|word| !word.is_empty()) {
        let previous = std::mem::replace(&mut previous, word.clone());
        if previous == "cd" {
            folders.push(expand(&word, &folders[0], home));
        }
        // In `$ROOT/a.sh` and `$(dirname "$0")/a.sh`, the start stands for one of the folders.
        let rest = word
            .split_once('/')
            .filter(|_| word.starts_with(['$', '/']));
        let mut names = Vec::from_iter(
            [&*word]
                .into_iter()
                .chain(rest.map(|it| it.1))
                .map(String::from),
        );
        if previous == "-m" {
            let module = word.replace('.', "/");
            names.extend([format!("{module}.py"), format!("{module}/__main__.py")]);
        }
        let paths = names
            .iter()
            .flat_map(|name| folders.iter().map(move |it| expand(name, it, home)));
        scripts.extend(
            paths
                .filter(|path| is_script(path))
                .map(|path| resolve(&path)),
        );
    }
    scripts
}

fn is_script(path: &Path) -> bool {
    let extension = path.extension().and_then(|it| it.to_str());
    let is_executable =
        |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    extension.is_some_and(|it| SCRIPT_EXTENSIONS.contains(&it))
        || path.metadata().is_ok_and(is_executable)
}
