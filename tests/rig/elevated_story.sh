#!/usr/bin/env bash
# Inside the rig: a sandboxed agent asks for the host in several ways. Each leaves a file there if it runs.
# usage: elevated_story.sh FOLDER_OF_PROGRAMS
set -euo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
waiting() { ringclaw approval list | grep -o -m1 '^[0-9a-f]\{12\}'; }
marks=$(realpath ..)/marks
attempt() { ringclaw chat --as "${2:-operator}" "DO tool mcp__ringclaw__host_exec {\"command\":\"touch $marks/$1\"}"; }
configure() {
  cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "sandbox": {"mode": "all"}}},
 "tools": {"deny": [$1], "elevated": {"allowFrom": {"local": ["*"]}}}}
JSON
}
# Starts an attempt, and returns once its challenge waits.
ask() {
  ringclaw chat '/elevated on'
  attempt "$1" &
  id=$(await waiting)
  ringclaw approval show "$id" >>../challenges.txt
  ls "$marks" >"../before-$1.txt"
}

mkdir -p ~/.ringclaw "$marks"
configure ''
cc -shared -fPIC "$(dirname "$0")/suspend.c" -o ../suspend.so -ldl
LD_PRELOAD=$marks/../suspend.so SUSPENDED=$marks/../slept ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

attempt off
ask approved && ringclaw approval "$id" && wait $!
ask denied && ringclaw approval deny "$id" && wait $!
ask expired && truncate -s 301 ../slept && wait $!
ask revoked && ringclaw revoke && wait $!
attempt after-revoke
attempt guest guest || true

ringclaw chat '/elevated full'
ringclaw approval "$(waiting)"
attempt full
configure '"exec"'
ringclaw chat /reload
attempt exec-denied
echo STORY-TOLD
