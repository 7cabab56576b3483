#!/usr/bin/env bash
# Builds the image "ringclaw-rig", with the node and the claude that setup.sh has installed.
# usage: RIG_AGENTS=DIR RIG_PROGRAMS=DIR scripts/with-engine tests/rig/image.sh
set -euo pipefail
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT

pin=$(cat "$RIG_AGENTS/claude/.pin")
base=ringclaw-rig-base:${pin##*@}
# The rig's node may be a link to the machine's own.
podman image exists "$base" || podman build --quiet --network=none --tag "$base" --file - \
  --volume "$RIG_AGENTS:/agents:ro" --volume "$(realpath "$RIG_AGENTS/node/bin/node"):/node:ro" "$home" >/dev/null <<'RECIPE'
FROM ringclaw-test-base
RUN cp -a /agents/node /agents/claude /opt && cp --remove-destination /node /opt/node/bin/node && \
    ln -s /opt/node/bin/node /opt/claude/node_modules/.bin/claude-agent-acp /usr/local/bin
RECIPE

install -m 600 /dev/stdin "$home/config.json" <<JSON
{"agents": {"claude": {"command": "$RIG_AGENTS/claude/node_modules/.bin/claude-agent-acp",
 "sandbox": {"backend": "podman", "docker": {"image": "ringclaw-rig"}}}}}
JSON
RINGCLAW_HOME=$home "$RIG_PROGRAMS/ringclaw" sandbox image --agent claude --base "$base" >"$home/log" 2>&1 ||
  { cat "$home/log" >&2; exit 1; }
