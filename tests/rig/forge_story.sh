#!/usr/bin/env bash
# Inside the rig: from a task to its merge on a real Gitea, with nothing typed on the host after the enrolment.
# usage: forge_story.sh FOLDER_OF_PROGRAMS GITEA
set -euo pipefail
PATH=$1:$PATH
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
gitea() { HOME=$forge GITEA_WORK_DIR=$forge USER=nobody "$program" "$@"; }
program=$2 forge=$TMPDIR/gitea url=http://127.0.0.1:3000
mkdir -p "$forge/custom/conf" ~/.ringclaw
printf '%s\n' "[server]" "HTTP_ADDR = 127.0.0.1" "ROOT_URL = $url/" "DISABLE_SSH = true" "OFFLINE_MODE = true" \
  "[database]" "DB_TYPE = sqlite3" "SQLITE_JOURNAL_MODE = WAL" "[security]" "INSTALL_LOCK = true" \
  "[cron.update_checker]" "ENABLED = false" >"$forge/custom/conf/app.ini"
gitea migrate >&2
gitea admin user create --username alice --password test-pass-123 --email alice@example.test --must-change-password=false
token=$(gitea admin user generate-access-token --username alice --scopes all --raw)
gitea web >"$forge/log" 2>&1 &
api() { curl -fs -H "Authorization: token $token" "$url/api/v1/$1" ${2:+--json "$2"}; }
await api version
api user/repos '{"name": "shop"}' >/dev/null

echo 'def total(a, b): return a - b' >cart.py
git config --global user.name Owner && git config --global user.email owner@example.test
git config --global credential.helper store
echo "http://alice:$token@127.0.0.1:3000" >~/.git-credentials
git init -qb main && git add . && git commit -qm first
git remote add origin $url/alice/shop.git && git push -qu origin main
await api repos/alice/shop/pulls
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "allow_write": true}}}
JSON
# The bot's time of day runs ahead by the length of this file, so that no test waits for the next code.
cc -shared -fPIC "$(dirname "$0")/suspend.c" -o ../suspend.so -ldl
export DATED=$TMPDIR/dated
LD_PRELOAD=$PWD/../suspend.so ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log
app() { oathtool --totp --base32 --now "@$(($(date +%s) + $1))" "$(grep -oP 'secret=\K\w+' ../screen)"; }
# shellcheck disable=SC2094  # The app reads the screen while the command writes it.
{ await grep -qs otpauth ../screen && app 0; } | ringclaw approval enroll >../screen

chat() { ringclaw chat "$1" 2>&1 | tee -a ../posts; }
posted() { chat /status >/dev/null; grep -qF "$1" ../posts; }
approved() {
  id=$(chat "$1" | grep -oP '/approve \K\w+')
  truncate -s +60 "$DATED"
  chat "/approve $id $(app "$(stat -c %s "$DATED")")"
  await posted "$2"
}
is_ready() { api repos/alice/shop/pulls/1 | grep -F '"mergeable":true' | grep -qF "$(git rev-parse --branches=ringclaw)"; }

chat "DO shell sed -i 's/a - b/a * b/' cart.py"
approved /pr "Opened pull request 1"
api "repos/alice/shop/statuses/$(git rev-parse --branches=ringclaw)" '{"state": "failure", "context": "tests", "description": "got 440"}'
api repos/alice/shop/pulls/1/reviews '{"event": "COMMENT", "comments": [{"path": "cart.py", "new_position": 1, "body": "Add them."}]}'
await posted "Failed checks"
chat "/fix DO shell sed -i 's/a . b/a + b/' cart.py; env; cat .git/config ~/.git-credentials $HOME/.git-credentials; true"
grep -qF "got 440" ../model.jsonl
grep -qF "Add them." ../model.jsonl
approved /pr "Updated pull request 1"
await is_ready
approved /merge "Merged pull request 1"
api repos/alice/shop/raw/cart.py | grep -F 'a + b'
chat "DO shell cat cart.py" | grep -F 'a + b'
if grep -rlF "$token" ../posts ../bot.log ../model.jsonl ~/.ringclaw; then exit 1; fi
echo STORY-TOLD
