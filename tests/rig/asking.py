"""A real agent's commands, plans and questions, answered from chat."""

import os

from harness import RIG, Run


def commands_plans_and_questions_wait_for_the_sender(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "asking_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "every step holds")


def nothing_changes_under_a_plan(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "plan_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "the files are as they were")


CLAUDE_AND_CODEX = [nothing_changes_under_a_plan]
CLAUDE = [commands_plans_and_questions_wait_for_the_sender]
