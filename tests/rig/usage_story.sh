#!/usr/bin/env bash
# Inside the rig: two turns with a restart between them are each counted once. Each model call takes two tokens.
# usage: usage_story.sh FOLDER_OF_PROGRAMS SANDBOX_MODE
set -euxo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
start() { : >../bot.log; ringclaw-bot 2>../bot.log & await grep -q ready ../bot.log; }
words=()
eval "words=($RIG_COMMAND)"

mkdir -p ~/.ringclaw
python3 -c 'import json, os, sys
sandbox = {"mode": sys.argv[1], "workspaceAccess": "rw"}
agent = {"command": sys.argv[2], "args": sys.argv[3:], "allow_write": True, "ask": "never", "sandbox": sandbox}
# A sandboxed codex does not read the config of the rig, and its default model calls tools in another way.
agent |= {"model": "gpt-5.5"} if "codex" in sys.argv[2] else {}
print(json.dumps({"agent_workspace": os.getcwd(), "agents": {"real": agent}}))' "$2" "${words[@]}" >~/.ringclaw/config.json
start
ringclaw chat 'DO shell echo one > made'
ringclaw stop
wait
start
ringclaw chat 'hello'
ringclaw chat '/usage session' | grep -E '^Session 1 of .*: 2 turns, 6 tokens'
ringclaw chat /log | grep -F 'echo one > made'
ringclaw logs turn_ended | grep -F 'cause=finished' | grep -F 'paths=["made"]'
# Claude's figure is for its whole history, so the turns must add up to the last one.
[[ $RIG_COMMAND == *codex* ]] || python3 -c 'import json, os, subprocess
[row] = json.loads(subprocess.check_output(["ringclaw", "usage", "--json"]))
[figures] = json.load(open(os.path.expanduser("~/.ringclaw/usage/running-costs.json")))["sessions"]
print(row, figures)
assert round(row["cost"]["USD"] * 1e6) == figures["last"] > 0'
echo STORY-TOLD
