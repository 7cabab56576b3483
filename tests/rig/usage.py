"""What a real agent's turns cost, and the commands that it ran."""

import os

from harness import RIG, Run


def an_owners_usage_and_commands_are_on_record_through_a_restart(agent: str) -> None:
    for mode in ("all", "off"):
        run = Run(agent).rig("--exec", "bash", str(RIG / "usage_story.sh"), os.environ["RIG_PROGRAMS"], mode)
        run.expect("STORY-TOLD" in run.output, f"the figures and the log hold with sandbox.mode {mode}")


CLAUDE_AND_CODEX = [an_owners_usage_and_commands_are_on_record_through_a_restart]
