#!/usr/bin/env bash
# Inside the rig: three sessions run at once on one repository, and one is resumed after a restart.
# usage: sessions_story.sh FOLDER_OF_PROGRAMS
set -euxo pipefail
PATH=$1:$PATH
trap 'tail ../turn* ../bot.log' ERR
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
start_bot() { ringclaw-bot 2>../bot.log & bot=$!; await ringclaw status; }
listed() { ringclaw sessions --json | python3 -c "import json, sys; print(*(it['$2'] for it in json.load(sys.stdin) if it['number'] == $1))"; }
is() { [ "$(listed "$1" state)" = "$2" ]; }
# A step that the agent has to ask about. Codex asks only to leave its own sandbox.
asked() {
  if [[ $RIG_COMMAND == *codex* ]]; then
    echo "DO tool exec_command {\"cmd\": \"$1\", \"sandbox_permissions\": \"require_escalated\", \"justification\": \"x\"}"
  else
    echo "DO shell $1"
  fi
}
# Whether the model's latest prompt with the first words also held the second.
heard_together() { grep -F "$1" ../model.jsonl | tail -1 | grep -cF "$2"; }
# With the preset, Codex has no sandbox of its own to ask about.
[[ $RIG_COMMAND == *codex* ]] && model=gpt-5.5 preset=none

mkdir -p ~/.ringclaw
git config --global user.name Owner && git config --global user.email owner@example.test
git init -qb main && git add . && git commit -qm first
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "model": "${model:-}", "allow_write": true,
 "ask": "commands", "sandbox": {"preset": "${preset:-dev}"}}}}
JSON
start_bot

turns=()
for n in 1 2 3; do
  ringclaw chat "/start $(asked "touch made-by-$n")" >../turn$n 2>&1 &
  turns+=($!)
  await is $n waiting
done
await grep -qF made-by-3 ../turn3
ringclaw chat /stop
wait "${turns[2]}" || grep Stopped ../turn3
is 1 waiting
is 2 waiting
ringclaw chat --session 1 /yes
wait "${turns[0]}"
is 2 waiting
ringclaw chat '/resume 2'
ringclaw chat /no
wait "${turns[1]}" || grep Stopped ../turn2
for n in 1 2 3; do [ "$(grep -o 'made-by-[0-9]' ../turn$n | sort -u)" = made-by-$n ]; done
branch=$(listed 1 branch)
[ "$(git log --all --format= --name-only | grep made-by)" = made-by-1 ]

kill -9 "$bot"
wait "$bot" || :
sed -i 's/"commands"/"never"/' ~/.ringclaw/config.json
start_bot
ringclaw chat '/resume 1' | grep -F "$branch"
ringclaw chat 'DO shell touch from-chat'
heard_together from-chat made-by-1
heard_together from-chat made-by-2 && exit 1
ringclaw chat '/resume 3'
ringclaw restart
ringclaw chat --session 1 'DO shell touch from-terminal'
heard_together from-terminal from-chat
for file in made-by-1 from-chat from-terminal; do git cat-file -e "$branch:$file"; done
echo STORY-TOLD
