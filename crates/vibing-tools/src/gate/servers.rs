//! The language servers that run a project's own code, and what the user has said about them.
//!
//! Such a server compiles build scripts, expands macros or loads a configuration that is a program.
//! So a file that the agent writes, or a project that was just cloned, would run with no shell.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use parking_lot::Mutex;
use vibing_core::policy::Place;

use super::grants::{self, Grants};
use crate::user::{Answer, Approval, User};

#[derive(Debug, PartialEq, Eq)]
pub struct LanguageServer {
    pub name: &'static str,
    /// Its client and program names, in lower case, with `_` for `-`, and separated by spaces.
    ids: &'static str,
    /// Gitignore patterns for the files that decide what it runs, separated by spaces.
    build_files: &'static str,
}

const fn server(
    name: &'static str,
    ids: &'static str,
    build_files: &'static str,
) -> LanguageServer {
    LanguageServer {
        name,
        ids,
        build_files,
    }
}

const CARGO: &str =
    "Cargo.toml build.rs rust-toolchain rust-toolchain.toml rust-analyzer.toml .cargo/";
const JVM: &str = "pom.xml build.gradle build.gradle.kts *.gradle *.gradle.kts gradle.properties \
    gradlew gradle/ buildSrc/ mvnw .mvn/";
const MSBUILD: &str = "*.csproj *.fsproj *.sln *.props *.targets global.json";
const VITE: &str = "svelte.config.js astro.config.mjs svelte.config.* astro.config.* vite.config.*";

#[rustfmt::skip]
static SERVERS: [LanguageServer; 20] = [
    server("rust-analyzer", "rust_analyzer bacon_ls", CARGO),
    server("ElixirLS", "elixirls elixir_ls", "mix.exs .formatter.exs config/*.exs"),
    server("Expert", "expert lexical nextls next_ls", "mix.exs .formatter.exs config/*.exs"),
    server("the Erlang server", "erlangls erlang_ls elp", "rebar.config rebar.config.script"),
    server("Metals", "metals", "build.sbt build.mill *.sbt *.mill *.sc project/ .bsp/ *.gradle pom.xml"),
    server("jdtls", "jdtls java_language_server", JVM),
    server("the Kotlin server", "kotlin_language_server kotlin_lsp", JVM),
    server("the Gradle server", "gradle_ls gradle_language_server", JVM),
    server("clojure-lsp", "clojure_lsp", "project.clj deps.edn .lsp/ .clj-kondo/"),
    server("ESLint", "eslint vscode_eslint_language_server",
        "eslint.config.js eslint.config.mjs .eslintrc.js .eslintrc.json eslint.config.* .eslintrc* node_modules/"),
    server("Stylelint", "stylelint_lsp", "stylelint.config.js stylelint.config.* .stylelintrc* node_modules/"),
    server("the Tailwind server", "tailwindcss tailwindcss_language_server",
        "tailwind.config.js tailwind.config.ts tailwind.config.* postcss.config.* node_modules/"),
    server("the Svelte server", "svelte svelteserver", VITE),
    server("the Astro server", "astro astro_ls", VITE),
    server("the Haskell server", "hls haskell_tools haskell_language_server haskell_language_server_wrapper",
        "cabal.project stack.yaml hie.yaml package.yaml Setup.hs *.cabal"),
    server("the Ruby server", "ruby_lsp solargraph rubocop standardrb steep",
        "Gemfile *.gemspec .rubocop.yml .standard.yml .solargraph.yml Steepfile .ruby-lsp/ config/**/*.rb"),
    server("the .NET server", "omnisharp csharp_ls roslyn roslyn_ls fsautocomplete ionide", MSBUILD),
    server("SourceKit-LSP", "sourcekit sourcekit_lsp", "Package.swift Package@swift-*.swift Plugins/ buildServer.json"),
    server("zls", "zls", "build.zig build.zig.zon"),
    server("ocaml-lsp", "ocamllsp", "dune-project dune dune-workspace .merlin"),
];

impl LanguageServer {
    pub fn ids(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.ids.split(' ')
    }

    pub fn all_ids() -> Vec<&'static str> {
        SERVERS.iter().flat_map(Self::ids).collect()
    }

    pub fn with_id(id: &str) -> Option<&'static Self> {
        SERVERS.iter().find(|it| it.ids().any(|own| own == id))
    }

    /// Whether it would have work in `folder`: a build file that has a fixed name is there.
    pub fn has_project_in(&self, folder: &Path) -> bool {
        let mut names = self.build_files.split_whitespace();
        names.any(|name| !name.contains(['*', '/']) && folder.join(name).exists())
    }

    pub fn builds_with(&self, file: &Path) -> bool {
        let mut patterns = GitignoreBuilder::new("/");
        for pattern in self.build_files.split_whitespace() {
            patterns.add_line(None, &format!("**/{pattern}")).ok();
        }
        let patterns = patterns.build();
        patterns.is_ok_and(|it| it.matched_path_or_any_parents(file, false).is_ignore())
    }

    /// What the user's answer is stored under.
    fn subject(&self) -> String {
        format!("the language server {}", self.name)
    }
}

/// The user's answers for one project.
#[derive(Debug)]
pub struct ServerTrust {
    root: PathBuf,
    grants: Grants,
    /// The answers of this turn, for when they cannot be stored or nobody gave them.
    given: Mutex<Vec<(&'static LanguageServer, bool)>>,
}

impl ServerTrust {
    pub(super) fn new(root: PathBuf, grants: Grants) -> Self {
        Self {
            root,
            grants,
            given: Mutex::default(),
        }
    }

    /// The servers that the user has given this answer about. `None` stands for no answer yet.
    pub fn answered(&self, answer: Option<bool>) -> Vec<&'static LanguageServer> {
        let (record, given) = (self.grants.read(None), self.given.lock());
        let answer_for = |server: &LanguageServer| {
            let own = given.iter().find(|(it, _)| *it == server);
            (record.answer(&server.subject())).or(own.map(|&(_, answer)| answer))
        };
        SERVERS
            .iter()
            .filter(|it| answer_for(it) == answer)
            .collect()
    }

    pub(super) fn is_refused_build_file(&self, place: &Place) -> bool {
        let Ok(inside) = place.resolved.strip_prefix(&self.root) else {
            return false;
        };
        let refused = self.refused();
        refused.iter().any(|server| server.builds_with(inside))
    }

    /// The servers that the user has said no to.
    pub fn refused(&self) -> Vec<&'static LanguageServer> {
        self.answered(Some(false))
    }

    /// Holds for this turn only.
    pub(super) fn assume(&self, servers: &[&'static LanguageServer], answer: bool) {
        let answers = servers.iter().map(|&server| (server, answer));
        self.given.lock().extend(answers);
    }

    /// Asks one question about all of `servers`, and remembers the answer for the project.
    pub(super) async fn ask(&self, servers: &[&'static LanguageServer], user: &dyn User) {
        let names: Vec<_> = servers.iter().map(|server| server.name).collect();
        let question = Approval {
            title: format!("Let {} run this project's code", names.join(" and ")),
            reason: "It runs build scripts, macros or configuration, including what the agent writes, \
                with your full rights.\nIf you say no, edits go on, the server is not started or told \
                of them, and changes to its build files ask.\nYour answer is kept for this project. \
                /permissions withdraws it."
                .into(),
            ..Approval::default()
        };
        let agreed = matches!(user.approve(question).await, Answer::Yes(_));
        let stored = servers.iter().all(|server| {
            user.is_present()
                && grants::log(self.grants.answer(&server.subject(), agreed)).is_some()
        });
        if !stored {
            self.assume(servers, agreed);
        }
    }
}
