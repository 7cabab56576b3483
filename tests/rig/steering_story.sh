#!/usr/bin/env bash
# Inside the rig: an owner looks at an agent's models, modes and commands, and changes them.
# usage: steering_story.sh FOLDER_OF_PROGRAMS
set -euxo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 200); do "$@" && return; sleep 0.1; done; return 1; }
words=()
eval "words=($RIG_COMMAND)"

mkdir -p ~/.ringclaw
python3 -c 'import json, os, sys
agent = {"command": sys.argv[1], "args": sys.argv[2:], "allow_write": True}
print(json.dumps({"agent_workspace": os.getcwd(), "agents": {"real": agent}}))' "${words[@]}" >~/.ringclaw/config.json
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

# The last one that it offers.
model=$(ringclaw chat /model | tee -a ../said | tail -1 | awk -F'`' '{print $(NF-1)}')
ringclaw chat "/model $model"
ringclaw chat /model | sed -n 1p | grep -F "$model"
usual=$(ringclaw chat /mode | tee -a ../said | sed -n 1p | cut -d'`' -f2)
ringclaw chat /plan
ringclaw chat /status | grep -E '^Mode: (plan|read-only)$'
ringclaw chat "/mode $usual"
ringclaw chat /status | grep -Fx "Mode: $usual"
lists_commands() { ringclaw chat /help | grep -F "own commands"; }
await lists_commands
echo STORY-TOLD
