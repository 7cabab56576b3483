#!/usr/bin/env bash
# Inside the rig: an agent's commands, plans and questions wait for an answer from chat.
# usage: asking_story.sh FOLDER_OF_PROGRAMS
set -euxo pipefail
PATH=$1:$PATH
trap 'cat ../turn' ERR
await() { for _ in $(seq 150); do "$@" && return; sleep 0.1; done; cat ../turn; return 1; }
begin() { : >../turn; ringclaw chat "$1" >../turn 2>&1 & turn=$!; await grep -qF "$2" ../turn; }

mkdir -p ~/.ringclaw ~/.claude
# The user's own settings would let every command run.
echo '{"permissions": {"allow": ["Bash", "ExitPlanMode"], "defaultMode": "acceptEdits"}}' >~/.claude/settings.json
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "allow_write": true, "ask": "commands"}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

# An edit is not asked about.
ringclaw chat "DO write $PWD/notes.txt hello"
begin 'DO shell rm notes.txt' 'rm notes.txt'
ringclaw chat /no
wait $turn
[ -e notes.txt ]
begin 'DO shell rm -f notes.txt' 'rm -f notes.txt'
[ -e notes.txt ]
ringclaw chat /yes
wait $turn
[ ! -e notes.txt ]

ringclaw chat '/mode acceptEdits' && exit 1

# Claude keeps a plan in a file, whose name it tells the model.
ringclaw chat '/plan hello'
plan=$(grep -om1 '/[^ "]*/\.claude/plans/[a-z0-9-]*\.md' ../model.jsonl | sed -n 1p)
propose() { printf 'DO write %s %s\nDO tool ExitPlanMode {}' "$plan" "$1"; }
begin "/plan $(propose 'Rewrite it all')" 'Rewrite it all'
grep -F 'Go ahead with this plan?' ../turn
# The reason is the model's next prompt, and so scripts the changed plan.
ringclaw chat "/no $(propose 'Change one line')" >../changed 2>&1 &
changed=$!
wait $turn || grep -x Stopped. ../turn
await grep -qF 'Change one line' ../changed
ringclaw chat /status | grep -i 'mode.*plan'
ringclaw chat /yes
wait $changed
ringclaw chat /status | grep -i 'mode.*default'

options='[{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}]'
question="{\"question\": \"Which colour?\", \"header\": \"Colour\", \"multiSelect\": false, \"options\": $options}"
begin "DO tool AskUserQuestion {\"questions\": [$question]}" '2. Blue: Cool'
ringclaw chat 2
wait $turn
grep 'RESULT.*Blue' ../turn

# On a terminal, the answer is the next line.
: >../turn
# shellcheck disable=SC2094 # The typist reads what the terminal has shown.
{ echo 'DO shell touch typed'; await grep -qF '/yes' ../turn >&2; echo /yes; await grep -q RESULT ../turn >&2; printf '\4'; } |
  python3 -uc 'import pty; pty.spawn(["ringclaw", "chat"])' >../turn
[ -e typed ]
echo STORY-TOLD
