#!/usr/bin/env bash
# `ringclaw demo`: the real bot, proxy and probe agent in a temporary home, with no account, key or model.
# Below each command is what it printed. The demo fails if an effect is not the one expected.
set -euo pipefail
PATH="${1:?the folder of the three programs}:$PATH"

RINGCLAW_HOME=$(mktemp -d)
export RINGCLAW_HOME
unset RINGCLAW_LOG_LEVEL
bot=
finish() {
    if [[ $bot ]] && kill "$bot" 2>/dev/null; then wait; fi
    rm -rf "$RINGCLAW_HOME"
}
trap finish EXIT

fail() {
    printf 'demo: %s\n' "$1" >&2
    cat "$RINGCLAW_HOME/bot.log" >&2
    exit 1
}

heading() { printf '\n# %s\n' "$1"; }

# Shows a command, runs it, and keeps what it printed in $said.
show() {
    local word line='$'
    for word; do
        if [[ $word == *[' |']* ]]; then line+=" '$word'"; else line+=" $word"; fi
    done
    printf '%s\n' "$line"
    said=$("$@" 2>&1) || :
    printf '  %s\n' "${said//$'\n'/$'\n'  }"
}

expect() { [[ $said == *"$1"* ]] || fail "expected to see: $1"; }

mkdir -p "$RINGCLAW_HOME/workspace/shop"
cd "$RINGCLAW_HOME/workspace"
echo 'total = price - tax' >shop/cart.py
echo 'The release is on Friday.' >notes.txt
configure() {
    cat >"$RINGCLAW_HOME/config.json" <<JSON
{"api_addr": "127.0.0.1:0", "default_agent": "probe", "agents": {"defaults": {$1},
  "probe": {"command": "ringclaw", "args": ["probe-agent"]},
  "coder": {"command": "ringclaw", "args": ["probe-agent"], "cwd": "$PWD/shop", "allow_write": true, "ask": "commands"}}}
JSON
}
configure ''
has_sandbox=true
if ! ringclaw sandbox run -- true </dev/null >/dev/null 2>&1; then
    has_sandbox=false
    heading 'No sandbox starts on this machine, so the demo turns it off. It takes bubblewrap, Linux 6.7 or a container.'
    configure '"sandbox": {"mode": "off"}'
fi
ringclaw-bot 2>"$RINGCLAW_HOME/bot.log" &
bot=$!
until ringclaw status >/dev/null 2>&1; do
    kill -0 "$bot" 2>/dev/null || fail 'the bot did not start'
    sleep 0.05
done

address=$(grep -o '127[0-9.:]*' "$RINGCLAW_HOME/run/api.json")

heading 'A task. The probe agent has no model, so the message spells out its steps.'
task=$'/coder todo +Read cart.py; >Fix the total\nask-run sed -i s/-/+/ cart.py'
# Apple's sed takes the word after -i for the ending of a backup.
[[ $OSTYPE != darwin* ]] || task=${task/sed -i/perl -pi -e}
printf "\$ ringclaw chat '%s' &\n" "$task"
ringclaw chat "$task" >../task.txt 2>&1 &
turn=$!
until grep -qs /yes ../task.txt; do
    kill -0 "$turn" 2>/dev/null || fail 'the agent did not ask'
    sleep 0.05
done
sed 's/^/  /' ../task.txt

heading 'It waits for an answer, and shows how far it has come.'
show ringclaw chat '/coder /status'
expect 'Plan: 1 of 2 done'
grep -qF 'price - tax' shop/cart.py || fail 'the command ran unasked'
show ringclaw chat '/coder /yes'
wait "$turn"
said=$(tail -n 1 ../task.txt)
printf '  %s\n' "$said"
expect 'Changed 1 file'

heading 'Each turn can be seen, and taken back.'
show ringclaw chat '/coder /diff'
expect '+total = price + tax'
show ringclaw chat '/coder /undo yes'
grep -qF 'price - tax' shop/cart.py || fail 'the change was not taken back'

heading 'A second session has a history of its own, and the first can be resumed.'
show ringclaw chat '/coder /start self write README.md'
expect 'Changed 1 file'
show ringclaw chat /sessions
[[ $said =~ Session\ ([0-9]+):\ \`todo ]] || fail 'the first session is not listed'
show ringclaw chat "/resume ${BASH_REMATCH[1]}"
expect 'is the current one'
show ringclaw chat /close

heading 'The probe agent tries whatever it is told. For a guest, the proxy refuses.'
show ringclaw chat --as guest --group 'read notes.txt'
if [[ $said == *'Guests cannot be served here'* ]]; then
    guest_mode='Guests cannot be served here'
    heading 'With no sandbox, guests are turned away.'
else
    guest_mode='mode: plan'
    expect 'refused (-32001)'
    show ringclaw chat --as guest --group 'run touch planted'
    [[ ! -e planted ]] || fail "the guest's command ran"

    heading "By itself it gets no further: a guest's agent is in the kernel's sandbox."
    show ringclaw chat --as guest --group "self read $PWD/notes.txt"
    expect 'failed'
    show ringclaw chat --as guest --group "self run touch $PWD/planted"
    [[ ! -e planted ]] || fail "the guest's own command reached the workspace"
    show ringclaw chat --as guest --group "self tcp $address"
    expect 'failed'
    show ringclaw chat --as guest --group /status
fi

if $has_sandbox; then
    heading "An owner's agent is sandboxed too, with no key in the config. It has its workspace, and no more."
    show ringclaw chat "self read $PWD/notes.txt"
    expect 'Friday'
    show ringclaw chat "self read $RINGCLAW_HOME/config.json"
    expect 'failed'
    show ringclaw chat "self tcp $address"
    expect 'failed'
fi

heading 'Through the proxy, an owner reads, but writes only with allow_write.'
show ringclaw chat 'read notes.txt'
expect 'Friday'
show ringclaw chat 'write draft.txt'
[[ ! -e draft.txt ]] || fail 'the write went through'

heading 'Full access is asked for in chat, where it cannot be approved.'
show ringclaw chat '/full-access grant 5s'
[[ $said =~ ringclaw\ approval\ ([0-9a-f]+) ]] || fail 'no challenge was issued'
id=${BASH_REMATCH[1]}
show ringclaw chat "/approval $id"
show ringclaw chat mode
expect 'mode: default'

heading "The host approves. The owner's session is raised, and the guest's is not."
show ringclaw approval "$id"
show ringclaw chat mode
expect 'mode: full-access'
show ringclaw chat --as guest --group mode
expect "$guest_mode"

heading 'The grant ends by itself, in the middle of a turn that waits for that.'
show ringclaw chat 'await-mode default'
show ringclaw chat mode
expect 'mode: default'
show ringclaw status

heading 'The audit log has it all.'
show grep -E 'denied|challenge|grant_|demoted' ../audit.jsonl
expect 'demoted'
