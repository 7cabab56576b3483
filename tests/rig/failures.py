"""A real agent keeps its history while the provider fails."""

import json
import os

from harness import RIG, Run


def the_history_outlasts_a_failing_provider(agent: str) -> None:
    run = Run(agent)
    run.write("home/.codex/config.toml.more", "request_max_retries = 0\nstream_max_retries = 0\n")
    run.rig("--exec", "bash", str(RIG / "failures_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "each reply names its failure")
    bodies = [json.dumps(json.loads(line).get("body")) for line in run.read("model.jsonl").splitlines()]
    for mark in ("LAST-MESSAGE", "AFTER-RESTART"):
        run.expect(any("FIRST-MESSAGE" in body and mark in body for body in bodies), f"{mark} has the first message")


CLAUDE_AND_CODEX = [the_history_outlasts_a_failing_provider]
