#!/usr/bin/env bash
# bubblewrap, and the toolchains whose test runners are tried in the sandbox.
set -euo pipefail
. scripts/tools.sh
if [ "$(uname)" = Linux ] && [ ! -x /usr/bin/bwrap ]; then
  if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    { apt-get update && apt-get install --yes bubblewrap; } >/dev/null
  else
    echo "Missing: bubblewrap. Install that with your package manager." >&2
    exit 1
  fi
fi
install go go-nocgo
install node 'nodejs>=26'
install python python pytest
