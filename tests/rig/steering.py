"""Choosing a real agent's model and mode from chat."""

import os

from harness import RIG, Run


def an_owner_steers_the_model_and_the_mode(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "steering_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "every choice holds")


EVERY_AGENT = [an_owner_steers_the_model_and_the_mode]
