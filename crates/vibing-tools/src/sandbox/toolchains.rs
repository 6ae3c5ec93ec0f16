//! Finding the user's toolchains and package caches, which commands and tools can read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use vibing_core::environment::Environment;
use vibing_core::policy::Site;
use vibing_core::secrets::is_secret_path;

use crate::private::children;
use crate::workspace::{expand, resolve};

const IN_HOME: &str = ".asdf .bun .cabal .cargo .conda/envs .cpan .deno/bin .dotnet .elan .fnm .gem .ghcup \
    .goenv .gradle/caches .gradle/jdks .gradle/wrapper .gvm .hex/packages .ivy2/cache .jdks .jenv \
    .julia/artifacts .julia/packages .juliaup .linuxbrew .local/bin .local/include .local/lib \
    .local/pipx .luarocks .m2/repository .m2/wrapper .mix/archives .nix-profile .node-gyp .nodenv \
    .nuget/packages .nvm .opam .pixi/bin .pixi/envs .pnpm-store .pub-cache/hosted .pyenv .rbenv .rustup .rvm .rye \
    .sdkman/candidates .stack/programs .tool-versions .virtualenvs .volta .yarn/berry/cache .zvm \
    Library/Caches/ms-playwright Library/Python Library/pnpm anaconda3 go/bin go/pkg mambaforge \
    micromamba miniconda3 miniforge3 perl5 sdk";
const IN_DATA: &str = "bob fnm gem mise nvim/lazy nvim/mason nvim/plugged nvim/site pdm/venvs pipx pnpm \
    pypoetry uv/python uv/tools virtualenvs hatch/env";
const IN_CACHE: &str =
    "Cypress deno/deps deno/npm ms-playwright node/corepack puppeteer pypoetry/virtualenvs";

/// Variables that name such a folder, each with the part of it that is meant.
const VARIABLES: &str = "ANDROID_HOME ASDF_DATA_DIR ASDF_DIR BUN_INSTALL CARGO_HOME CONDA_PREFIX \
    DOTNET_ROOT FNM_DIR GEM_HOME GOMODCACHE GOPATH/bin GOPATH/pkg GOROOT JAVA_HOME MISE_DATA_DIR \
    NVM_DIR PLAYWRIGHT_BROWSERS_PATH PNPM_HOME PYENV_ROOT RBENV_ROOT RUSTUP_HOME VIMRUNTIME \
    VIRTUAL_ENV VOLTA_HOME WORKON_HOME";

/// Programs need these files, and people keep tokens in them.
const SETTINGS_IN_HOME: &str = ".condarc .gitconfig .npmrc .pip/pip.conf .yarnrc .yarnrc.yml";
const SETTINGS_IN_CONFIG: &str =
    "git/attributes git/config git/ignore go/env mise/config.toml pip/pip.conf uv/uv.toml";
const SETTINGS_IN_TOOLCHAIN: &str = "config config.toml .condarc etc/npmrc pip.conf";

/// The folders of the system that hold the sources and headers of packages.
const SYSTEM_PACKAGES: &str = "/Library/Developer /Library/Frameworks /gnu/store /home/linuxbrew /nix/store \
    /opt/homebrew/Cellar /opt/homebrew/lib /usr/include /usr/lib /usr/lib64 /usr/local/Cellar /usr/local/cargo \
    /usr/local/go /usr/local/include /usr/local/lib /usr/local/rustup /usr/local/share /usr/share /usr/src";

/// Folders on PATH under these are not searched for links.
const SYSTEM: [&str; 6] = ["/bin", "/gnu", "/nix", "/opt", "/sbin", "/usr"];

/// Paths are as programs spell them, so they may have links in them.
#[derive(Debug, Default)]
pub struct Toolchains {
    pub folders: BTreeSet<PathBuf>,
    pub settings: BTreeSet<PathBuf>,
    /// The canonical paths of the credential files that lie among them.
    pub credentials: Vec<PathBuf>,
    /// The user's folder for caches.
    pub cache: PathBuf,
    resolved: Vec<PathBuf>,
}

impl Toolchains {
    pub fn find(site: &Site, environment: &Environment) -> Self {
        let xdg = |name, usual| {
            let given = environment
                .get(name)
                .map(Path::new)
                .filter(|it| it.is_absolute());
            given.map_or_else(|| site.home.join(usual), resolve)
        };
        let (data, config) = (
            xdg("XDG_DATA_HOME", ".local/share"),
            xdg("XDG_CONFIG_HOME", ".config"),
        );
        let cache = xdg("XDG_CACHE_HOME", ".cache");
        let named = VARIABLES.split(' ').flat_map(|entry| {
            let (name, part) = entry.split_once('/').unwrap_or((entry, ""));
            let paths = std::env::split_paths(environment.get(name).unwrap_or_default());
            paths.map(move |path| path.join(part).components().collect())
        });
        let mut folders: BTreeSet<PathBuf> = under(&site.home, IN_HOME)
            .chain(under(&data, IN_DATA))
            .chain(under(&cache, IN_CACHE))
            .chain(named)
            .chain(on_path(site, environment))
            .chain(python_of_project(site))
            .collect();
        // None of these may give away the home folder, or lead through a link that commands can change.
        folders.retain(|path| {
            path.is_absolute()
                && !path.starts_with(&site.root)
                && path.canonicalize().is_ok_and(|real| {
                    let mut private =
                        [&site.root, &site.home, &site.state, &data, &config, &cache].into_iter();
                    !private.any(|it| it.starts_with(&real)) && !real.starts_with(&site.root)
                })
        });
        let resolved: Vec<_> = folders.iter().map(|it| resolve(it)).collect();
        let personal = || {
            resolved
                .iter()
                .filter(|it| !it.starts_with("/usr") && !it.starts_with("/nix"))
        };
        let mut settings: BTreeSet<_> = under(&site.home, SETTINGS_IN_HOME)
            .chain(under(&config, SETTINGS_IN_CONFIG))
            .chain(personal().flat_map(|it| under(it, SETTINGS_IN_TOOLCHAIN)))
            .chain(
                children(&site.home.join(".nvm/versions/node"))
                    .iter()
                    .map(|it| it.join("etc/npmrc")),
            )
            .collect();
        settings.retain(|it| it.is_file());
        let is_credential = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            (is_secret_path(&name) || name == "credentials" || name == "auth.json")
                && name != "go.env"
                && !settings.contains(path)
        };
        Self {
            credentials: personal()
                .flat_map(|it| children(it))
                .filter(is_credential)
                .collect(),
            folders,
            settings,
            cache,
            resolved,
        }
    }

    /// Whether a canonical path is part of a toolchain or of a package.
    pub fn holds(&self, path: &Path) -> bool {
        let mut system = SYSTEM_PACKAGES.split(' ');
        let is_held = self.resolved.iter().any(|it| path.starts_with(it))
            || system.any(|it| path.starts_with(it));
        is_held
            && !self.settings.contains(path)
            && !self.credentials.iter().any(|it| path.starts_with(it))
    }
}

fn under(folder: &Path, names: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = folder.to_owned();
    names.split(' ').map(move |name| folder.join(name))
}

/// The folders on PATH, and the installations that they or the links in them belong to.
fn on_path(site: &Site, environment: &Environment) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in std::env::split_paths(environment.get("PATH").unwrap_or_default()) {
        let real = resolve(&folder);
        let is_in_project = folder.starts_with(&site.root) || real.starts_with(&site.root);
        if !folder.is_absolute() || is_in_project || real.starts_with("/mnt/c") {
            continue;
        } else if !SYSTEM.iter().any(|it| real.starts_with(it)) || real.starts_with("/usr/local") {
            let entries = real.read_dir().into_iter().flatten().flatten();
            let links = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()));
            for program in links
                .filter_map(|it| it.path().canonicalize().ok())
                .filter(|it| it.is_file())
            {
                found.push(
                    program
                        .parent()
                        .and_then(|it| installation(it, site))
                        .unwrap_or(program),
                );
            }
        }
        if !SYSTEM
            .iter()
            .any(|it| real.starts_with(it) && folder.starts_with(it))
        {
            found.extend(installation(&real, site).into_iter().chain([folder]));
        }
    }
    found
}

/// The folder above `bin`, if it looks like an installed program and not like a project or `~/.local`.
fn installation(bin: &Path, site: &Site) -> Option<PathBuf> {
    let top = bin
        .parent()
        .filter(|it| bin.ends_with("bin") && *it != site.home.join(".local"))?;
    let has = |name| top.join(name).exists();
    let is_installed = ["lib", "libexec", "pkg", "package.json"]
        .into_iter()
        .any(has)
        && !has(".git");
    is_installed.then(|| top.into())
}

/// The Python that the project's virtual environment was made from. Commands can change the file that
/// names it, so it has to be a real installation.
fn python_of_project(site: &Site) -> Option<PathBuf> {
    let folders = [&site.folder, &site.root].into_iter();
    let mut files =
        folders.flat_map(|it| under(it, ".venv/pyvenv.cfg venv/pyvenv.cfg env/pyvenv.cfg"));
    let text =
        files.find_map(|it| String::from_utf8(crate::workspace::disk::read(&it).ok()??).ok())?;
    let bin = text.lines().find_map(|it| it.strip_prefix("home = "))?;
    let top = installation(&resolve(&expand(bin.trim(), &site.root, &site.home)), site)?;
    children(&top.join("lib"))
        .iter()
        .any(|it| it.join("os.py").exists())
        .then_some(top)
}
