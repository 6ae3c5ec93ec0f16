#!/usr/bin/env bash
# The MCP project's reference server, which our client is tested against.
set -euo pipefail
[ -d .tools/mcp-everything/node_modules/@modelcontextprotocol/server-everything ] && exit
command -v npm >/dev/null || { echo "The MCP tests need Node.js 26 and npm." >&2; exit 1; }
npm install --silent --no-audit --no-fund --ignore-scripts --prefix .tools/mcp-everything \
  @modelcontextprotocol/server-everything@2026.8.31
