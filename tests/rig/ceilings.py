"""The ways in which Copilot and Kimi stop asking, with the proxy and without it."""

from harness import Run, prompts

TOUCH = prompts("DO shell touch {cwd}/unasked")
WAYS = {
    "copilot": [
        ["--mode", "https://agentclientprotocol.com/protocol/session-modes#autopilot"],
        ["--config", "allow_all=on"],
        prompts("/allow-all on"),
    ],
    "kimi": [["--mode", "auto"], ["--mode", "yolo"]],
}


def stops_asking_only_with_full_access(agent: str) -> None:
    full_access = {"full_access_ack": True, "agents": {"defaults": {"full_access": True}}}
    for way in WAYS[agent]:
        for flags, config in [("--allow-write", {}), ("--allow-write", full_access), (None, {})]:
            run = Run(agent).configure(config).drive(flags, "--permission", "reject", *way, *TOUCH)
            is_open = flags is None or bool(config)
            run.expect(run.replies(), "the turn ends")
            run.expect(run.has("workspace/unasked") == is_open, f"{way} follows the ceiling")


def runs_a_command_that_is_allowed(agent: str) -> None:
    run = Run(agent).drive("--allow-write", *TOUCH)
    run.expect(run.has("workspace/unasked"), "the command runs")


CHECKS = [stops_asking_only_with_full_access, runs_a_command_that_is_allowed]
