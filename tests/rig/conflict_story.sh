#!/usr/bin/env bash
# Inside the rig: main moves on, and an agent rebases, stops at a conflict, and finishes in its next turn.
# usage: conflict_story.sh FOLDER_OF_PROGRAMS BACKEND
set -euxo pipefail
PATH=$1:$PATH backend=$2
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
# A sandboxed codex does not read the rig's config, and its default model calls tools in another way.
[[ $RIG_COMMAND == *codex* ]] && model=gpt-5.5

mkdir -p ~/.ringclaw
git config --global user.name Owner && git config --global user.email owner@example.test
echo first >price && git init -qb main && git add . && git commit -qm first
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "model": "${model:-}", "allow_write": true,
 "sandbox": {"mode": "all", "backend": "$backend", "workspaceAccess": "branch", "preset": "dev"}}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

ringclaw chat 'Raise the price
DO shell echo agents > price'
work=$(git for-each-ref --format='%(refname)' refs/heads/ringclaw)
[ "$(git log -1 --format=%s "$work")" = 'Raise the price' ]
echo users >price && git commit -qam second

ringclaw chat 'DO shell git rebase main' >../reply 2>&1
grep 'has moved on' ../reply
grep 'an unfinished rebase' ../reply
[ "$(git show "$work:price")" = agents ]

ringclaw chat 'DO shell echo both > price && git add price && GIT_EDITOR=true git rebase --continue'
ringclaw chat 'DO shell git push' | grep -F /push
git merge -q --ff-only "$work"
[ "$(cat price) $(git log --format=%s | xargs)" = 'both Raise the price second first' ]
git fsck --strict
echo STORY-TOLD
