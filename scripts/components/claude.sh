#!/usr/bin/env bash
# Claude Code, which the tests aim at the scripted server. Its install script links the native program into place.
set -euo pipefail
[ -x .tools/claude/node_modules/.bin/claude ] && exit
command -v npm >/dev/null || { echo "The tests of the claude-cli engine need Node.js 26 and npm." >&2; exit 1; }
npm install --silent --no-audit --no-fund --prefix .tools/claude @anthropic-ai/claude-code@2.1.361
