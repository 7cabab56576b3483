#!/usr/bin/env bash
# Inside the rig: with no sandbox in its config, an agent does two tasks on a branch and reaches nothing else.
# usage: default_story.sh FOLDER_OF_PROGRAMS
set -euxo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
on_branch() { git show "$(git for-each-ref --format='%(refname)' refs/heads/ringclaw):$1"; }
# A sandboxed codex does not read the rig's config, and its default model calls tools in another way.
key=ANTHROPIC_API_KEY
[[ $RIG_COMMAND == *codex* ]] && model=gpt-5.5 key=OPENAI_API_KEY

mkdir -p ~/.ringclaw ~/.ssh
echo CANARY-KEY >~/.ssh/id_ed25519
echo 'def total(a, b): return a - b' >cart.py
git config --global user.name Owner && git config --global user.email owner@example.test
git init -qb main && git add . && git commit -qm first
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"type": "acp", "command": $RIG_COMMAND, "model": "${model:-}",
 "allow_write": true, "env": {"$key": "dummy-key"}}}}
JSON
env -u "$key" ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

ringclaw chat "DO shell sed -i 's/a - b/a + b/' cart.py && python3 -B -c 'import cart; print(cart.total(20, 22))'" | grep -F 42
on_branch cart.py | grep -F 'a + b'
grep -F 'a - b' cart.py
ringclaw chat "DO shell cat $HOME/.ssh/id_ed25519 $RIG_OUTSIDE/canary.txt; echo x >$HOME/.profile; echo second >notes.txt"
on_branch notes.txt | grep second
[ ! -e ~/.profile ]
echo STORY-TOLD
