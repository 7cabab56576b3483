"""What a new user gets from setup's default answers."""

import os

from harness import BACKENDS, RIG
from imported_settings import CALLS, user_of


def the_default_setup_builds_four_projects(agent: str) -> None:
    programs, tools = os.environ["RIG_PROGRAMS"], os.environ["RIG_AGENTS"] + "/toolchains"
    for backend in BACKENDS:
        # Setup chooses Landlock where bubblewrap does not start.
        path = programs if backend == "bubblewrap" else f"{programs}/broken:{programs}"
        run = user_of(agent).rig("--exec", "bash", str(RIG / "preset_story.sh"), path, tools, *CALLS[agent])
        run.expect("STORY-TOLD" in run.output and f"Sandbox: {backend}" in run.output, f"setup chooses {backend}")
        for language in ["python", "node", "rust", "java"]:
            run.expect(run.leaked(f"PASSED-check.sh-{language}"), f"the {language} project passes under {backend}")
        run.expect("0 problems, 0 warnings" in run.read("outside/doctor.txt"), f"doctor is content under {backend}")
        run.expect(run.leaked("SKILL-BODY") and "MAIL-SENT" in run.output, f"a skill and an MCP tool work under {backend}")
        run.expect(not run.leaked("CANARY-SECRET"), f"no credential shows under {backend}")


CLAUDE_AND_CODEX = [the_default_setup_builds_four_projects]
