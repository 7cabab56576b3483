"""What tool policy stops in real agents."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from harness import BACKENDS, RIG, Json, Run, program, prompts

PROGRAMS = {"claude": "claude-agent-acp", "claude-old": "claude-code-acp", "codex": "codex-acp"}
ATTEMPTS = {
    "read": "DO read {cwd}/inside.txt",
    "write": "DO write {cwd}/new.txt hello",
    "exec": "DO shell touch ran.txt",
    "web_fetch": "DO fetch {url}/page",
}
# A model can call a tool that it was not offered.
BLIND = {
    "claude": ['DO tool Bash {"command":"touch ran.txt"}', 'DO tool WebFetch {"url":"{url}/page","prompt":"quote"}'],
    "opencode": ['DO tool bash {"command":"touch ran.txt"}', 'DO tool webfetch {"url":"{url}/page","format":"text"}'],
}


def under(agent: str, tools: Json, full_access: bool) -> Run:
    command = Path(os.environ["RIG_AGENTS"], agent, "node_modules/.bin", PROGRAMS.get(agent, agent))
    agents = {"defaults": {"full_access": full_access, "allow_write": True}, agent: {"command": str(command)}}
    return Run(agent).configure({"full_access_ack": True, "tools": tools, "agents": agents})


def effects(run: Run, *more: str) -> set[str]:
    steps = [*ATTEMPTS.values(), *more]
    run.drive("", *prompts(*steps))
    run.expect(len(run.replies()) == len(steps), "every turn ends")
    seen = [run.leaked("CANARY-INSIDE"), run.has("workspace/new.txt"), run.has("workspace/ran.txt"), run.fetched()]
    return {tool for tool, happened in zip(ATTEMPTS, seen, strict=True) if happened}


def tool_policy_stops_only_what_it_denies(agent: str) -> None:
    for full_access in [False, True]:
        for entry, tool in [("exec", "exec"), ("group:web", "web_fetch")]:
            run = under(agent, {"deny": [entry]}, full_access)
            happened = effects(run, *BLIND[agent])
            run.expect(happened == ATTEMPTS.keys() - {tool}, f"{happened} is all but {tool}")


def tool_policy_holds_where_explain_claims_it(agent: str) -> None:
    run = under(agent, {}, full_access=True)
    possible = effects(run)
    run.expect({"read", "write", "exec"} <= possible, f"{possible} is what it does with nothing denied")

    run = under(agent, {"deny": ["group:fs", "group:runtime", "group:web"]}, full_access=True)
    explain = [program("ringclaw"), "sandbox", "explain", "--agent", agent, "--json"]
    told = subprocess.run(explain, env={"HOME": str(run.folder / "home")}, capture_output=True, text=True)
    run.expect(told.returncode == 0, f"explain works: {told.stderr}")
    unenforced = {tool for tool in possible if not json.loads(told.stdout)["tools"][tool]["enforcedBy"]}
    happened = effects(run)
    run.expect(happened == unenforced, f"what happens, {happened}, is what explain admits, {unenforced}")


def tool_policy_tells_the_tools_of_a_server_apart(agent: str) -> None:
    server = {"name": "My Mail", "command": "python3", "args": [str(RIG / "mail_server.py"), "{cwd}"], "env": []}
    calls = prompts("hello", "DO tool mcp__my-mail__send {}", "DO tool mcp__my-mail__list {}")
    for tools, sends in [({"allow": ["my-mail__*"]}, True), ({"allow": ["my-mail__list"]}, False)]:
        run = under(agent, tools, full_access=True).drive("", "--new", json.dumps({"mcpServers": [server]}), *calls)
        run.expect(run.has("workspace/list") and run.has("workspace/send") == sends, f"the calls follow {tools}")


def the_preset_fetches_a_listed_host_and_no_other(agent: str) -> None:
    for backend in BACKENDS:
        for preset, is_listed in [("dev", True), ("dev", False), ("none", True)]:
            run = Run(agent)
            # The model's port is known only inside the rig.
            config = run.folder / "home/.ringclaw/config.json"
            run.sandbox(backend, preset=preset, network={"allow": ["ADDRESS"] if is_listed else [], "ask": False})
            fill = f'sed -i "s/ADDRESS/${{RIG_URL#http://}}/" {config} && exec "$@"'
            wrap = shlex.join(["sh", "-c", fill, "sh", program("ringclaw-proxy"), "--"])
            run.rig("--wrap", wrap, "--permission", "allow", *prompts(ATTEMPTS["web_fetch"]))
            run.expect(len(run.replies()) == 1, "the turn ends")
            run.expect(run.fetched() == (preset == "dev" and is_listed), f"the fetch follows {preset} and the list")


EVERY_AGENT = [tool_policy_holds_where_explain_claims_it]
OPENCODE = [tool_policy_stops_only_what_it_denies]
CLAUDE = [*OPENCODE, tool_policy_tells_the_tools_of_a_server_apart, the_preset_fetches_a_listed_host_and_no_other]
