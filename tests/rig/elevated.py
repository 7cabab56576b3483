"""When a sandboxed real agent's command reaches the host."""

import os

from harness import RIG, Run


def host_exec_runs_only_what_the_host_approved(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "elevated_story.sh"), os.environ["RIG_PROGRAMS"])
    run.expect("STORY-TOLD" in run.output, "every attempt is made")
    for name in ["approved", "denied", "expired", "revoked"]:
        run.expect(f'/marks/{name}"' in run.read("challenges.txt"), f"a challenge shows the {name} command")
    run.expect(not run.read("before-approved.txt"), "nothing runs before the approval")
    ran = sorted(mark.name for mark in (run.folder / "marks").iterdir())
    run.expect(ran == ["approved", "full"], f"{ran} are the approved commands")


CLAUDE = [host_exec_runs_only_what_the_host_approved]
