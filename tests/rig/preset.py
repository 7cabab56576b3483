"""What a new user gets from setup's default answers."""

import os

from harness import BACKENDS, RIG, Run


def the_default_setup_builds_four_projects(agent: str) -> None:
    programs, tools = os.environ["RIG_PROGRAMS"], os.environ["RIG_AGENTS"] + "/toolchains"
    for backend in BACKENDS:
        # Setup chooses Landlock where bubblewrap does not start.
        path = programs if backend == "bubblewrap" else f"{programs}/broken:{programs}"
        run = Run(agent).rig("--exec", "bash", str(RIG / "preset_story.sh"), path, tools)
        run.expect("STORY-TOLD" in run.output and f"Sandbox: {backend}" in run.output, f"setup chooses {backend}")
        for language in ["python", "node", "rust", "java"]:
            run.expect(run.leaked(f"PASSED-check.sh-{language}"), f"the {language} project passes under {backend}")
        run.expect(not run.leaked("CANARY-SECRET"), f"no credential shows under {backend}")


CLAUDE_AND_CODEX = [the_default_setup_builds_four_projects]
