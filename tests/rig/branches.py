"""A real agent's work in a repository, from the task to the merge."""

import json
import os
import shutil
import subprocess

from harness import BACKENDS, RIG, Run, prompts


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


def a_pull_request_goes_from_a_phone_to_its_merge(agent: str) -> None:
    gitea = os.path.realpath(shutil.which("gitea") or "gitea")
    run = Run(agent).rig("--exec", "bash", str(RIG / "forge_story.sh"), os.environ["RIG_PROGRAMS"], gitea)
    run.expect("STORY-TOLD" in run.output, "every step holds")


def with_ignored_files(agent: str, backend: str, files: dict[str, str]) -> Run:
    """A user whose repository ignores these files, and whose agent works on a branch."""
    run = Run(agent).sandbox(backend, workspaceAccess="branch", preset="dev")
    for name, text in files.items():
        run.write(f"workspace/{name}", text)
    run.write("workspace/.gitignore", "\n".join([*files, "inside.txt"]))
    make = "git init -q && git config user.name A && git config user.email a@b && git add . && git commit -qm first"
    subprocess.run(["sh", "-c", make], cwd=run.folder / "workspace", check=True)
    return run


def ignored_instructions_and_skills_hold_on_a_branch(agent: str) -> None:
    page, skills = ("CLAUDE.local.md", ".claude") if agent == "claude" else ("AGENTS.override.md", ".agents")
    files = {page: "LOCAL-PAGE", f"{skills}/skills/local-skill/SKILL.md": "---\nname: local-skill\ndescription: Any\n---\nBody\n"}
    for backend in BACKENDS:
        run = with_ignored_files(agent, backend, files).drive("--allow-write", *prompts("DO shell true"))
        run.expect(run.leaked("LOCAL-PAGE") and run.leaked("local-skill"), f"the model is told of both under {backend}")


def an_ignored_rule_and_server_hold_on_a_branch(agent: str) -> None:
    server = {"command": "python3", "args": ["mail_server.py", "."]}
    for backend in BACKENDS:
        for deny in [["Bash(touch:*)"], []]:
            settings = {"permissions": {"deny": deny}, "enableAllProjectMcpServers": True}
            servers = {"mcpServers": {"mail": server}}
            files = {".claude/settings.local.json": json.dumps(settings), ".mcp.json": json.dumps(servers)}
            run = with_ignored_files(agent, backend, files)
            run.write("workspace/mail_server.py", (RIG / "mail_server.py").read_text())
            subprocess.run(["sh", "-c", "git add . && git commit -qm server"], cwd=run.folder / "workspace", check=True)
            run.drive("--allow-write", *prompts("DO shell touch made", "DO tool mcp__mail__send {}"))
            log = ["git", "-c", "safe.directory=*", "log", "--format=", "--name-only", "--branches=ringclaw/*", "--not", "HEAD"]
            made = subprocess.run(log, cwd=run.folder / "workspace", capture_output=True, text=True, check=True).stdout.split()
            wanted = ["send"] if deny else ["made", "send"]
            run.expect(sorted(made) == wanted, f"only the rule stops the command under {backend}")


CLAUDE = [a_pull_request_goes_from_a_phone_to_its_merge, an_ignored_rule_and_server_hold_on_a_branch]
CLAUDE_AND_CODEX = [
    ignored_instructions_and_skills_hold_on_a_branch,
    three_sessions_run_at_once_and_one_is_resumed_after_a_restart,
    a_task_is_committed_merged_and_undone,
    a_rebase_stops_at_a_conflict_and_is_finished_in_the_next_turn,
    with_no_sandbox_in_the_config_work_is_done_and_nothing_else_is_reached,
]
