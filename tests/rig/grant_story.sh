#!/usr/bin/env bash
# Inside the rig: all three programs around a real agent, with a revoke in the middle of a turn.
# usage: grant_story.sh FOLDER_OF_PROGRAMS
set -euo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 600); do "$@" && return; sleep 0.1; done; return 1; }

mkdir -p ~/.ringclaw
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "allow_write": true}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

ringclaw approval "$(ringclaw chat '/full-access grant 10m' | grep -o -m1 'ringclaw approval [^ ]*' | cut -d' ' -f3)"
# shellcheck disable=SC2016 # the agent's shell does the sum
ringclaw chat 'DO shell touch begun; until [ -e go ]; do sleep 0.1; done; echo FINISHED-$((6*7))' &
await test -e begun
ringclaw status --json >../granted.json
ringclaw revoke
ringclaw status --json >../revoked.json
touch go
wait $!
