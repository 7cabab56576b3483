#!/usr/bin/env bash
# Inside the rig: an agent in a container commits on a branch, and its owner merges that.
# usage: container_story.sh FOLDER_OF_PROGRAMS BACKEND
set -euxo pipefail
PATH=$1:$PATH backend=$2
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
none_is_left() { [ "$("$backend" ps --all --quiet && echo listed)" = listed ]; }

mkdir -p ~/.ringclaw
git config --global user.name Owner && git config --global user.email owner@example.test
git init -qb main && git add . && git commit -qm first
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "allow_write": true,
 "sandbox": {"mode": "all", "backend": "$backend", "workspaceAccess": "branch", "docker": {"image": "ringclaw-rig"}}}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

ringclaw chat "DO write $PWD/new.txt hello
DO shell git add new.txt && git commit -qm 'Add a file'" 2>&1 | tee ../reply
grep -q new.txt ../reply
none_is_left && exit 1
[ ! -e new.txt ]
work=$(git for-each-ref --format='%(refname)' refs/heads/ringclaw)
[ "$(git log -1 --format='%an: %s' "$work")" = 'Owner: Add a file' ]
git merge -q "$work"
grep hello new.txt
git fsck --strict

kill $!
await none_is_left
echo STORY-TOLD
