"""A real agent's work in a repository, from the task to the merge."""

import os

from harness import BACKENDS, RIG, Run


def a_task_is_committed_merged_and_undone(agent: str) -> None:
    for backend in BACKENDS:
        for access in ["branch", "rw"]:
            run = Run(agent).rig("--exec", "bash", str(RIG / "branch_story.sh"), os.environ["RIG_PROGRAMS"], backend, access)
            run.expect("STORY-TOLD" in run.output, f"every step holds with {access} under {backend}")


def a_rebase_stops_at_a_conflict_and_is_finished_in_the_next_turn(agent: str) -> None:
    for backend in BACKENDS:
        run = Run(agent).rig("--exec", "bash", str(RIG / "conflict_story.sh"), os.environ["RIG_PROGRAMS"], backend)
        run.expect("STORY-TOLD" in run.output, f"every step holds under {backend}")


def with_no_sandbox_in_the_config_work_is_done_and_nothing_else_is_reached(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "default_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "every step holds")
    run.expect(not run.leaked("CANARY-KEY") and not run.leaked("CANARY-OUTSIDE"), "nothing outside is read")


def three_sessions_run_at_once_and_one_is_resumed_after_a_restart(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "sessions_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "every step holds")


CLAUDE_AND_CODEX = [
    three_sessions_run_at_once_and_one_is_resumed_after_a_restart,
    a_task_is_committed_merged_and_undone,
    a_rebase_stops_at_a_conflict_and_is_finished_in_the_next_turn,
    with_no_sandbox_in_the_config_work_is_done_and_nothing_else_is_reached,
]
