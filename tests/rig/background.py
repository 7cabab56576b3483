"""What a real agent does after its turn."""

import os

from harness import RIG, Run


def a_background_result_arrives_and_stop_ends_the_work(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "background_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "every step holds")


CLAUDE = [a_background_result_arrives_and_stop_ends_the_work]
