# Finds, or installs under .tools/, the programs that the other scripts need. Sourced from the repository's root.

# install FOLDER PACKAGE...: from conda-forge, unless FOLDER is there already.
install() {
  local folder="$PWD/.tools/$1" installer
  shift
  [ -d "$folder/bin" ] && return
  installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Missing: $*. Install that with your package manager, or install micromamba" >&2
    echo "(https://mamba.readthedocs.io), with which this script does it for you." >&2
    exit 1
  }
  echo "Installing $* into $folder" >&2
  "$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" >&2 ||
    { rm -rf "$folder"; exit 1; }
}

# Sets NVIM_BIN, unless it is set.
need_neovim() {
  if [ -z "${NVIM_BIN:-}" ] && nvim --clean --headless -c 'execute has("nvim-0.10") ? "quit" : "cquit"' 2>/dev/null; then
    NVIM_BIN=$(command -v nvim)
  elif [ -z "${NVIM_BIN:-}" ]; then
    install nvim-latest 'nvim>=0.10'
    NVIM_BIN="$PWD/.tools/nvim-latest/bin/nvim"
  fi
  export NVIM_BIN
}

# need FOLDER PROGRAM...: puts the programs on PATH. Each has the name of its package.
need() {
  local folder=$1 program
  shift
  for program in "$@"; do
    command -v "$program" >/dev/null || { install "$folder" "$@"; PATH="$PATH:$PWD/.tools/$folder/bin"; }
  done
}

need_rust() {
  command -v cargo >/dev/null || PATH="$PATH:$HOME/.cargo/bin"
  command -v cargo >/dev/null || {
    echo "vibing.nvim needs Rust 1.100 or later, and a C compiler. Install Rust from https://rustup.rs, then run this again." >&2
    exit 1
  }
}

# Where cargo leaves what it builds.
target_folder() {
  echo "${CARGO_TARGET_DIR:-$PWD/target}"
}
