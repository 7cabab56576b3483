#!/usr/bin/env bash
# Inside the rig: a background command's result arrives after its turn, and /stop ends another.
# usage: background_story.sh FOLDER_OF_PROGRAMS
set -euxo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 300); do "$@" && return; sleep 0.1; done; return 1; }
in_background() { ringclaw chat "DO tool Bash {\"command\": \"$1\", \"description\": \"Build\", \"run_in_background\": true}"; }
status_says() { ringclaw chat /status 2>>../unasked | grep -F "$1"; }
is_posted() { status_says Agent && [ -s ../unasked ]; }

mkdir -p ~/.ringclaw
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "allow_write": true}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

in_background 'until [ -e go ]; do sleep 0.1; done; touch built'
status_says 'in the background'
[ ! -s ../unasked ]
touch go
await is_posted
grep ECHO ../unasked
[ -e built ]
ringclaw chat /stop | grep Nothing

in_background 'flock lock sleep 600'
is_held() { ! flock -n lock true; }
await is_held
ringclaw chat /stop | grep Stopping
await flock -n lock true
echo STORY-TOLD
