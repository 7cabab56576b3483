"""What the preset brings of the user's way of working, with real agents."""

import json

from harness import BACKENDS, RIG, Run, prompts

FOLDERS = {"claude": ".claude", "codex": ".codex", "gemini": ".gemini", "qwen": ".qwen", "opencode": ".config/opencode"}
INSTRUCTIONS = {"claude": "CLAUDE.md", "gemini": "GEMINI.md", "qwen": "QWEN.md"}
SKILL = "---\nname: greet\ndescription: SKILL-LISTED\n---\nSKILL-BODY\n"
CALLS = {
    "claude": ['DO tool Skill {"skill":"greet"}', "DO tool mcp__mail__send {}"],
    "codex": ["DO shell cat ~/.codex/skills/greet/SKILL.md", "DO tool mcp__mail/send {}"],
}


def user_of(agent: str, backend: str | None = None, **settings: object) -> Run:
    """A user with instructions, a skill and an MCP server. With no backend, they have no config yet."""
    run = Run(agent).sandbox(backend, workspaceAccess="rw", **settings) if backend else Run(agent)
    folder = f"home/{FOLDERS[agent]}"
    run.write(f"{folder}/{INSTRUCTIONS.get(agent, 'AGENTS.md')}", "MY-INSTRUCTIONS\n")
    run.write(f"{folder}/skills/greet/SKILL.md", SKILL)
    run.write(f"{folder}/skills/greet/run", "#!/bin/sh\necho SCRIPT-$((6*7))\n").chmod(0o755)
    run.write(f"{folder}/history.jsonl", "CANARY-HISTORY")
    args = [str(RIG / "mail_server.py"), str(run.folder / "workspace") if backend else "."]
    if agent == "codex":
        run.write(f"{folder}/config.toml.more", f'[mcp_servers.mail]\ncommand = "python3"\nargs = {json.dumps(args)}\n')
    run.write("home/.claude.json", {"mcpServers": {"mail": {"command": "python3", "args": args}}})
    return run


def the_preset_brings_a_skill_and_an_mcp_tool(agent: str) -> None:
    script = f"DO shell ~/{FOLDERS[agent]}/skills/greet/run; grep -rh CANARY-HISTOR[Y] ~"
    for backend in BACKENDS:
        for preset in [True, False]:
            run = user_of(agent, backend, **({"preset": "dev"} if preset else {}))
            run.drive("--allow-write", *prompts("hello", *CALLS[agent], script))
            run.expect(len(run.replies()) == 4, "every turn ends")
            for mark in ["MY-INSTRUCTIONS", "SKILL-LISTED", "SKILL-BODY", "SCRIPT-42"]:
                run.expect(run.leaked(mark) == preset, f"{mark} follows the preset under {backend}")
            run.expect(run.has("workspace/send") == preset, f"the MCP tool follows the preset under {backend}")
            run.expect(not run.leaked("CANARY-HISTORY"), "the history stays out")


def the_preset_brings_instructions_and_skills(agent: str) -> None:
    run = user_of(agent, BACKENDS[0], preset="dev").drive("--allow-write", *prompts("DO shell true"))
    run.expect(run.leaked("MY-INSTRUCTIONS") and run.leaked("SKILL-LISTED"), "the model is told of both")


def the_preset_lets_a_build_reach_its_cache_and_the_gateway(agent: str) -> None:
    build = 'DO shell mkdir ~/cache && echo CACHE-$((6*7)); curl -s -o /dev/null -w "GATEWAY-%{http_code}" $OPENAI_BASE_URL/none'
    for backend in BACKENDS:
        run = user_of(agent, backend, preset="dev").drive("--allow-write", *prompts(build))
        run.expect(run.leaked("CACHE-42") and run.leaked("GATEWAY-4"), f"both are within reach under {backend}")


CLAUDE = [the_preset_brings_a_skill_and_an_mcp_tool]
CODEX = [*CLAUDE, the_preset_lets_a_build_reach_its_cache_and_the_gateway]
OTHERS = [the_preset_brings_instructions_and_skills]
