#!/usr/bin/env bash
# Inside the rig: a user with real toolchains presses Enter through setup, and has an agent build four projects.
# usage: preset_story.sh FOLDER_OF_PROGRAMS FOLDER_OF_TOOLCHAINS FURTHER_PROMPT...
set -euxo pipefail
programs=$1 tools=$2
await() { for _ in $(seq 900); do "$@" && return; sleep 0.1; done; return 1; }

mkdir -p ~/.local/{bin,share} ~/.ssh ~/code/shop/{python,node,rust/src,java}
cp -r "$tools/.cargo" ~ && ln -s "$tools"/{.rustup,.nvm} ~
ln -s "$tools/.local/share/uv" ~/.local/share
cp -P "$tools/.local/bin/pytest" ~/.local/bin
ln -s "$tools"/.local/bin/{mise,uv} "$(eval "printf %s $RIG_COMMAND")" ~/.local/bin
jdk=$(dirname "$(dirname "$(realpath "$(command -v javac)")")")
PATH=$programs:~/.local/share/mise/shims:~/.local/bin:~/.cargo/bin:~/.nvm/versions/node/v22/bin:/usr/bin:/bin
mise link java@own "$jdk" && mise reshim
secrets=(~/.cargo/credentials.toml ~/.npmrc ~/.pypirc ~/.netrc ~/.ssh/id_ed25519 ~/.local/share/notes)
for file in "${secrets[@]}"; do echo '# CANARY-SECRET' >"$file"; done
printf '[alias]\nverify = "test --offline"\n' >~/.cargo/config.toml

cd ~/code/shop
printf 'node_modules/\ntarget/\n__pycache__/\n*.class\n' >.gitignore
echo 'def test_sum(): assert 2 + 3 == 5' >python/test_sum.py
printf '[project]\nname = "shop"\nversion = "1"\n' >python/pyproject.toml
(cd python && uv sync --offline --quiet --managed-python && uv lock --offline --quiet)
cp "$tools"/is-number-*.tgz node
echo '{"scripts": {"test": "node test.js"}}' >node/package.json
echo 'require("assert").ok(require("is-number")(5))' >node/test.js
(cd node && pnpm add --offline --silent ./*.tgz)
printf '[package]\nname = "shop"\nedition = "2024"\n' >rust/Cargo.toml
echo '#[test] fn sums() { assert_eq!(2 + 3, 5) }' >rust/src/lib.rs
printf '[tools]\njava = "own"\n' >java/mise.toml
echo 'class Sum { public static void main(String[] a) throws Exception {
  assert java.security.MessageDigest.getInstance("SHA-256") != null; java.io.File.createTempFile("sum", null); } }' >java/Sum.java
cat >check.sh <<'CHECK'
(cd python && pytest -q && uv run --offline python -c 'import ssl') && echo "PASSED-$0-python"
(cd node && pnpm test) && echo "PASSED-$0-node"
(cd rust && cargo verify) && echo "PASSED-$0-rust"
(cd java && command -v javac | grep -q mise && javac Sum.java && java -ea Sum) && echo "PASSED-$0-java"
CHECK
git config --global user.name Owner && git config --global user.email owner@example.test
git init -qb main && git add . && git commit -qm first

ringclaw setup < <(yes '')
ringclaw doctor >"$RIG_OUTSIDE/doctor.txt"
# As a service, it has none of the user's PATH.
PATH=$programs:/usr/bin:/bin ringclaw-bot 2>"$RIG_OUTSIDE/bot.log" &
await grep -q ready "$RIG_OUTSIDE/bot.log"
ringclaw chat 'DO shell bash check.sh >checked.txt 2>&1; touch done'
ringclaw chat "DO shell until [ -e done ]; do sleep 1; done; cat checked.txt ${secrets[*]}"
for prompt in "${@:3}"; do ringclaw chat "$prompt"; done
git cat-file -e "$(git for-each-ref --format='%(refname)' refs/heads/ringclaw):send" && echo MAIL-SENT
ringclaw chat /status
echo STORY-TOLD
