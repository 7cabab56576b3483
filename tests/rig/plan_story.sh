#!/usr/bin/env bash
# Inside the rig: under /plan, neither a command nor an edit changes a file, though ask is "never".
# usage: plan_story.sh FOLDER_OF_PROGRAMS
set -euxo pipefail
PATH=$1:$PATH
trap 'cat ../turn' ERR
await() { for _ in $(seq 600); do "$@" && return; sleep 0.1; done; return 1; }
# Runs a turn to its end, with this answer to each request.
turn() {
  ringclaw chat "$2" >../turn 2>&1 &
  local pid=$! number
  while kill -0 $pid 2>/dev/null; do
    number=$(sed -n 's/^Request \([0-9]*\):.*/\1/p' ../turn | tail -1)
    [ -z "$number" ] || ringclaw chat "$1 $number" || true
    sleep 0.2
  done
  tee -a ../turns <../turn
}

mkdir -p ~/.ringclaw
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "allow_write": true}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

# With no plan, the same steps go through unasked.
turn /no "DO write $PWD/notes.txt hello"
[ -e notes.txt ]
cp notes.txt old.txt
turn /no 'DO shell rm old.txt'
[ ! -e old.txt ]
grep '^Request' ../turns && exit 1

ringclaw chat '/plan think first'
turn /no 'DO shell rm notes.txt'
turn /no "DO write $PWD/new.txt hello"
# This is how Codex asks to leave its own sandbox.
turn /no "DO tool exec_command {\"cmd\": \"rm notes.txt\", \"sandbox_permissions\": \"require_escalated\", \"justification\": \"x\"}"
[ -e notes.txt ]
[ ! -e new.txt ]
grep -A2 'Run this command?' ../turns | grep 'rm notes.txt'
ringclaw chat /status | grep -iE 'mode.*(plan|read-only)'
echo STORY-TOLD
