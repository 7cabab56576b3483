#!/usr/bin/env bash
# Inside the rig: the provider fails again and again, and an owner goes on writing.
# usage: failures_story.sh FOLDER_OF_PROGRAMS
set -euxo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 200); do "$@" && return; sleep 0.1; done; return 1; }
start() {
  ringclaw-bot 2>"../$1" &
  await grep -q ready "../$1"
}
fails() {
  if ringclaw chat "FAIL $1" 2>../reply; then return 1; fi
  tee -a ../said <../reply | grep -F "$2"
}
words=()
eval "words=($RIG_COMMAND)"

# With no sandbox, each agent reads the rig's settings, which turn its own retries off.
mkdir -p ~/.ringclaw
python3 -c 'import json, os, sys
agent = {"command": sys.argv[1], "args": sys.argv[2:], "env": {"CLAUDE_CODE_MAX_RETRIES": "0"}, "sandbox": {"mode": "off"}}
print(json.dumps({"agent_workspace": os.getcwd(), "agents": {"real": agent}}))' "${words[@]}" >~/.ringclaw/config.json
start bot.log

ringclaw chat FIRST-MESSAGE
for _ in 1 2 3 4 5; do fails rate "has a usage limit"; done
for _ in 1 2 3 4 5; do fails overload "has an outage"; done
for _ in 1 2 3 4 5; do fails credit "out of credit"; done
ringclaw chat "FAIL none LAST-MESSAGE"

fails plan "has a usage limit"
fails key "refused its key"
kill $!
wait $!
start restarted.log
ringclaw chat "FAIL none AFTER-RESTART"
fails context "context is full"
echo STORY-TOLD
