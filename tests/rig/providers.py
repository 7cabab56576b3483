"""Real agents with other providers, and in the settings that `ringclaw editor` prints."""

import json
import os
from pathlib import Path

from harness import RIG, Json, Run, program, prompts

KEY = "dummy-key-of-another-provider"
STEP = "DO shell echo RAN-$((6*7)); env"


def through(agent: str, env: Json, flags: str, *args: str) -> Run:
    """The scripted model is the host's HTTP proxy here, so it plays a provider of any name."""
    run = Run(agent).sandbox("bubblewrap")
    others = [f"--unset={name}" for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "OPENAI_BASE_URL"]]
    variables = [f"{name}={value}" for name, value in env.items()]
    wrap = ["--wrap", f"{program('ringclaw-proxy')} {flags} --"]
    line = 'eval "set -- \\"\\$@\\" -- $RIG_COMMAND"; HTTP_PROXY=$RIG_URL exec "$@"'
    drive = ["python3", str(RIG / "drive.py"), *wrap, "--permission", "allow", *args]
    return run.rig("--exec", "bash", "-c", line, "bash", "env", *others, *variables, *drive)


def calls(run: Run) -> list[Json]:
    posts = [entry for entry in map(json.loads, run.read("model.jsonl").splitlines()) if entry["method"] == "POST"]
    return [post | {"headers": {name.lower(): value for name, value in post["headers"].items()}} for post in posts]


def serves_with_the_key_outside(agent: str, env: Json, address: str, *args: str) -> list[Run]:
    owner = through(agent, env, "", *args, *prompts(STEP))
    owner.expect(owner.leaked("RAN-42") and not owner.leaked(KEY), "an owner's command runs, and sees no key")
    guest = through(agent, env, "--role guest", *args, *prompts("hello"))
    guest.expect("ECHO: " in "".join(guest.replies()), "a guest is answered")
    for run in [owner, guest]:
        signed = [call["path"].startswith(address) and call["headers"]["authorization"] == f"Bearer {KEY}" for call in calls(run)]
        run.expect(signed and all(signed), f"each call reaches {address} with the key")
    return [owner, guest]


def provider_bedrock_takes_an_api_key(agent: str) -> None:
    env = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": KEY, "ANTHROPIC_BEDROCK_BASE_URL": "http://bedrock.test"}
    for run in serves_with_the_key_outside(agent, env, "http://bedrock.test/model/"):
        last = calls(run)[-1]["path"]
        run.expect(last.endswith("/invoke-with-response-stream"), "it reads the binary stream, and needs no second try")


def provider_openrouter_takes_its_own_key(agent: str) -> None:
    base = "http://openrouter.ai/api"
    variable = {"claude": "ANTHROPIC_BASE_URL", "opencode": "OPENROUTER_BASE_URL"}.get(agent, "OPENAI_BASE_URL")
    env = {"OPENROUTER_API_KEY": KEY, variable: base if agent == "claude" else f"{base}/v1"}
    model = ["--config", "model=gpt-5.5"] if agent == "codex" else []
    serves_with_the_key_outside(agent, env, f"{base}/v1/", *model)


def provider_handling_is_the_same_in_a_sandbox(agent: str) -> None:
    for host in ["dashscope.aliyuncs.com", "other.test"]:
        env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"http://{host}/v1"}
        for flags in ["", "--role guest"]:
            run = through(agent, env, flags, *prompts("hello"))
            run.expect("ECHO: " in "".join(run.replies()), f"{host} answers")
            first = calls(run)[0]
            marks = {"cache_control" in json.dumps(first["body"]), "x-dashscope-cachecontrol" in first["headers"]}
            run.expect(marks == {"dashscope" in host}, "only DashScope is asked to cache the prompt")


def editor_settings_run_in_acpx(agent: str) -> None:
    modules = Path(os.environ["RIG_AGENTS"])
    line = (
        'mkdir ~/.acpx; PATH=$2:$PATH "$1" editor acpx --sandbox --allow-write >~/.acpx/config.json; '
        '"$0" --approve-all --format quiet "ringclaw-$3" exec "DO write $PWD/new.txt hello"'
    )
    programs = [str(modules / "acpx/node_modules/.bin/acpx"), program("ringclaw"), str(modules / agent / "node_modules/.bin")]
    run = Run(agent).rig("--exec", "bash", "-c", line, *programs, agent)
    run.expect(run.has("workspace/new.txt"), "acpx starts the agent from the printed settings")


def terminal_login_shows_its_address(agent: str) -> None:
    line = 'sleep 25 | timeout 25 script -qefc "$0 $1 -- $RIG_COMMAND --cli auth login --claudeai" /dev/null'
    for flags in ["", "--sandbox"]:
        run = Run(agent).rig("--exec", "bash", "-c", line, program("ringclaw-proxy"), flags)
        run.expect("oauth/authorize" in run.output, f"the login begins with {flags!r}")


ONE_AGENT = {
    "claude": [
        provider_bedrock_takes_an_api_key,
        provider_openrouter_takes_its_own_key,
        editor_settings_run_in_acpx,
        terminal_login_shows_its_address,
    ],
    "codex": [provider_openrouter_takes_its_own_key],
    "qwen": [provider_openrouter_takes_its_own_key, provider_handling_is_the_same_in_a_sandbox],
    "opencode": [provider_openrouter_takes_its_own_key],
}
