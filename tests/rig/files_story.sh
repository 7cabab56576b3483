#!/usr/bin/env bash
# Inside the rig: an image and a log are attached, and the agent reads the log.
# usage: files_story.sh FOLDER_OF_PROGRAMS MODE BACKEND IMAGE_IN_BASE64
set -euxo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }

mkdir -p ~/.ringclaw
base64 -d <<<"$4" >../shot.png
echo marmalade >../build.log
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "sandbox": {"mode": "$2", "backend": "$3"}}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

ringclaw chat --attach ../shot.png --attach ../build.log 'What is this?'
ringclaw chat "DO read $(echo ~/.ringclaw/files/*/*/build.log)" | grep marmalade
echo STORY-TOLD
