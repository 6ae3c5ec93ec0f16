#!/usr/bin/env bash
# The language servers that the tests of the editor tools start.
set -euo pipefail
. scripts/tools.sh
install lint stylua selene lua-language-server
install clangd clang-tools
# typescript-language-server wraps tsserver, which TypeScript 7 no longer has.
[ -x .tools/language-servers/node_modules/.bin/pyright-langserver ] ||
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/language-servers \
    pyright@1.1.414 typescript-language-server@6.1.0 typescript@5
