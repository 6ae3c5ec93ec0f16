#!/usr/bin/env bash
# Builds the program, and leaves it at bin/vibing, where the plugin finds it.
set -euo pipefail
cd "$(dirname "$0")"
. scripts/tools.sh
need_rust

build() {
  cargo build --release --locked --package vibing
  mkdir -p bin
  # A rename, so that a daemon that is running keeps its file.
  cp "$(target_folder)/release/vibing" "bin/vibing.$$"
  mv -f "bin/vibing.$$" bin/vibing
  echo "Built $PWD/bin/vibing"
}

# lazy.nvim kills this shell after two minutes and closes its output. The build is a process apart, and needs neither.
echo "A first build takes some minutes. If your plugin manager stops waiting, it goes on in the background." >&2
build 2>&1 | { cat >&2 || cat >/dev/null; }
