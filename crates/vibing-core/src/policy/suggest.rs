//! The rule that "always allow" would grant: wide enough not to ask again about the same kind of
//! thing, and no wider.

use std::path::Path;

use url::Url;

use super::access::Place;
use super::paths::escape;
use super::shell::{Command, Word};
use super::site::Site;

/// Programs whose first operand says what they will do.
const WITH_SUBCOMMANDS: &str = "apt brew bun bundle cabal cargo composer deno docker dotnet gh git go \
    gradle helm just kubectl luarocks make mix mvn nix npm npx pip pip3 pnpm podman poetry rake \
    rustup stack swift systemctl terraform uv uvx yarn zig";
/// Subcommands that in turn take the name of what they will do.
const RUNNERS: &str = "-m compose dlx exec issue pr repo run stash tool x";
/// Programs whose use varies little with their arguments: they look, check or format.
const ROUTINE: &str = "basename busted cat cut date diff dirname du echo eslint false file grep head \
    jest jq ls luacheck mkdir mypy nl prettier printf pwd pytest realpath rg rspec ruff selene seq \
    shellcheck sleep sort stat stylua tail test tr tree true tsc uniq vitest wc which";

pub(super) fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

pub(super) fn command(tool: &str, command: &Command, exact: bool) -> Option<String> {
    let words = if command.guarded {
        &command.written
    } else {
        command.words()
    };
    let prefix = prefix(words).filter(|_| !exact && !command.guarded);
    let named = &words[..prefix.unwrap_or(words.len())];
    let plain = |word: &Word| word.is_fixed() && !word.text.contains(['*', '\n']);
    if !named.iter().all(plain) {
        return None;
    }
    let bare = |c: char| c.is_alphanumeric() || "-_./:=@%+,".contains(c);
    let quoted = named.iter().map(|word| match word.text.as_str() {
        text if !text.is_empty() && text.chars().all(bare) => Some(text.into()),
        text => shlex::try_quote(text).ok(),
    });
    let text = quoted.collect::<Option<Vec<_>>>()?.join(" ");
    Some(format!(
        "{tool}({text}{})",
        if prefix.is_some() { ":*" } else { "" }
    ))
}

/// How many words say what kind of command it is. `None` if all of them matter, as for `rm`.
fn prefix(words: &[Word]) -> Option<usize> {
    let text = |index: usize| words.get(index).map(|word| word.text.as_str());
    let is_name = |index| text(index).is_some_and(|word| !word.starts_with('-'));
    let program = text(0)?;
    let runs = text(1).is_some_and(|word| listed(RUNNERS, word));
    if listed(ROUTINE, program) || program.contains('/') && !program.starts_with('/') {
        Some(1)
    } else if program.starts_with("python") {
        (text(1) == Some("-m") && is_name(2)).then_some(3)
    } else if !listed(WITH_SUBCOMMANDS, program) || !is_name(1) {
        None
    } else if runs && !matches!(program, "cargo" | "go") {
        is_name(2).then_some(3)
    } else {
        Some(2)
    }
}

/// The file's folder, unless that would give the whole project or home folder away.
pub(super) fn path(tool: &str, place: &Place, site: &Site, exact: bool) -> Option<String> {
    let narrow = |folder: &&Path| !site.root.starts_with(folder) && !site.home.starts_with(folder);
    let folder = place.resolved.parent().filter(|_| !exact).filter(narrow);
    let path = folder.unwrap_or(&place.resolved);
    let (anchor, rest) = match (path.strip_prefix(&site.root), path.strip_prefix(&site.home)) {
        (Ok(rest), _) => ("./", rest),
        (_, Ok(rest)) => ("~/", rest),
        _ => ("/", path),
    };
    let all = if folder.is_some() { "/**" } else { "" };
    let rest = rest.to_str().filter(|rest| rest.trim() == *rest)?;
    Some(format!("{tool}({anchor}{}{all})", escape(rest)))
}

pub(super) fn domain(url: &Url, private: bool) -> Option<String> {
    let host = url.host_str()?;
    Some(match url.port_or_known_default() {
        Some(port) if private => format!("WebFetch(private:{host}:{port})"),
        _ => format!("WebFetch(domain:{host})"),
    })
}
