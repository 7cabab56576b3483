#!/usr/bin/env bash
# Inside the rig: the client starts a grant, and the host revokes it in the middle of a turn.
# usage: editor_story.sh FOLDER_OF_PROGRAMS STEP...   (the steps of drive.py that choose full access)
set -euo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 600); do "$@" && return; sleep 0.1; done; return 1; }

declare -a agent="($RIG_COMMAND)"
# shellcheck disable=SC2016 # the agent's shell does the sum
python3 "$(dirname "$0")/drive.py" --trace ../trace.jsonl --wrap 'ringclaw-proxy --allow-write --allow-grant 10m --' "${@:2}" \
  --prompt 'DO shell touch begun; until [ -e go ]; do sleep 0.1; done; echo FINISHED-$((6*7))' \
  --mode bypassPermissions -- "${agent[@]}" 2>../stderr.log &
await test -e begun
ringclaw status --json >../granted.json
ringclaw status >&2
ringclaw revoke >&2
ringclaw status --json >../revoked.json
touch go
wait $!
ringclaw logs --json >../logs.jsonl
ringclaw logs >&2
