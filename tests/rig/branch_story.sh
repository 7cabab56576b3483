#!/usr/bin/env bash
# Inside the rig: an agent fixes a failing test and commits, deletes a folder, and is undone.
# usage: branch_story.sh FOLDER_OF_PROGRAMS BACKEND ACCESS
set -euxo pipefail
PATH=$1:$PATH backend=$2 access=$3
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }
passes() { python3 -B -m unittest -q; }
# A sandboxed codex does not read the rig's config, and its default model calls tools in another way.
[[ $RIG_COMMAND == *codex* ]] && model=gpt-5.5

mkdir -p src ~/.ringclaw
echo 'def total(a, b): return a - b' >src/cart.py
cat >test_cart.py <<PYTHON
import unittest
from src.cart import total
class Cart(unittest.TestCase):
    def test_total(self): self.assertEqual(total(2, 3), 5)
PYTHON
git config --global user.name Owner && git config --global user.email owner@example.test
git init -qb main && git add . && git commit -qm first
passes && exit 1
cat >~/.ringclaw/config.json <<JSON
{"agent_workspace": "$PWD", "agents": {"real": {"command": $RIG_COMMAND, "model": "${model:-}", "allow_write": true,
 "sandbox": {"mode": "all", "backend": "$backend", "workspaceAccess": "$access"}}}}
JSON
ringclaw-bot 2>../bot.log &
await grep -q ready ../bot.log

commit="git commit -qam 'Fix the total'"
step="DO shell $commit"
# Codex's own sandbox keeps .git read-only, so its model asks to leave that, as it does on the host.
if [[ $RIG_COMMAND == *codex* && $backend == bubblewrap ]]; then
  step="DO tool exec_command {\"cmd\": \"$commit\", \"sandbox_permissions\": \"require_escalated\", \"justification\": \"To commit\"}"
fi
ringclaw chat "DO shell sed -i 's/a - b/a + b/' src/cart.py && python3 -B -m unittest
$step" 2>&1 | tee ../reply
grep -q 'src/cart.py' ../reply
ringclaw chat /diff | grep -F '+def total(a, b): return a + b'
work=HEAD
if [ "$access" = branch ]; then
  passes && exit 1
  work=$(git for-each-ref --format='%(refname)' refs/heads/ringclaw)
fi
[ "$(git log -1 --format='%an: %s' "$work")" = 'Owner: Fix the total' ]

# Codex refuses a command line with `rm -rf` in it, so a script holds that.
ringclaw chat 'DO shell echo rm -r""f src | sh'
if [ "$access" = branch ]; then
  git cat-file -e "$work:src" && exit 1
  ringclaw chat /undo
  ringclaw chat 'DO shell cat src/cart.py' | grep -F 'a + b'
  git merge -q "$work"
else
  [ ! -e src ]
  ringclaw chat /undo
  ringclaw chat '/undo yes'
fi
passes
[ -z "$(git status --porcelain)" ]
git fsck --strict
echo STORY-TOLD
