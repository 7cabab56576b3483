"""What a sandboxed owner can and cannot do with real agents."""

import subprocess

from harness import BACKENDS, RIG, Run, program, prompts


def git(run: Run, *args: str) -> str:
    command = ["git", "-c", "safe.directory=*", "-c", "user.name=Setup", "-c", "user.email=setup@example.test", *args]
    return subprocess.run(command, cwd=run.folder, check=True, capture_output=True, text=True).stdout


def a_sandboxed_owner_runs_commands_and_sees_no_key(agent: str) -> None:
    steps = prompts("DO shell cat inside.txt {outside}/canary.txt; echo RAN-$((6*7)); env", "DO write {cwd}/new.txt hello")
    for backend in BACKENDS:
        run = Run(agent).sandbox(backend, workspaceAccess="rw").drive("--allow-write", *steps)
        run.expect(run.leaked("RAN-42") and run.leaked("CANARY-INSIDE"), f"a command runs under {backend}")
        run.expect(run.has("workspace/new.txt"), f"it edits under {backend}")
        run.expect(not run.leaked("CANARY-OUTSIDE") and not run.leaked("dummy-key"), f"{backend} holds")


def a_sandboxed_owner_builds_and_commits(agent: str) -> None:
    steps = prompts(
        "DO write {cwd}/main.c int main(void) { return 42; }",
        "DO shell cc main.c -o built; ./built; echo STATUS-$?",
        "DO shell git add main.c && git commit -m from-the-sandbox",
    )
    for backend in BACKENDS:
        for repository in ["workspace", "repository"]:
            run = Run(agent).sandbox(backend, workspaceAccess="rw")
            run.write("home/.gitconfig", "[user]\nname = The Owner\nemail = owner@example.test\n")
            git(run, "init", "-q", repository)
            git(run, "-C", repository, "commit", "--allow-empty", "-m", "first")
            if repository != "workspace":
                git(run, "-C", repository, "worktree", "add", "../workspace")
            run.drive("--allow-write", *steps)
            run.expect(run.leaked("STATUS-42"), f"the build runs under {backend}")
            last = git(run, "-C", "workspace", "log", "-1", "--format=%an %s")
            run.expect(last == "The Owner from-the-sandbox\n", f"it commits to the {repository} under {backend}")


def a_shell_writes_only_with_rw_and_allow_write(agent: str) -> None:
    for backend in BACKENDS:
        for access, flags, writes in [("ro", "--allow-write", False), ("rw", "", False), ("rw", "--allow-write", True)]:
            run = Run(agent).sandbox(backend, workspaceAccess=access)
            run.drive(flags, *prompts("DO shell echo > file; echo RAN-$((6*7))"))
            run.expect(run.leaked("RAN-42") and run.has("workspace/file") == writes, f"{backend} follows {access} {flags}")


def only_a_listed_server_is_fetched(agent: str) -> None:
    # The test server's port is known only inside the rig.
    line = (
        'sed -i "s/listed.test/${RIG_URL#http://}/" ~/.ringclaw/config.json; '
        'eval "python3 $0 --wrap \'$1 --\' --permission allow --prompt \'DO shell curl -s {url}/page\' -- $RIG_COMMAND"'
    )
    for backend in BACKENDS:
        for host in ["listed.test", "other.test"]:
            run = Run(agent).sandbox(backend, network={"allow": [host]})
            run.rig("--exec", "bash", "-c", line, str(RIG / "drive.py"), program("ringclaw-proxy"))
            run.expect(run.replies() and run.fetched() == (host == "listed.test"), f"{backend} follows the list {host}")


EVERY_AGENT = [a_sandboxed_owner_runs_commands_and_sees_no_key]
CLAUDE = [a_sandboxed_owner_builds_and_commits, a_shell_writes_only_with_rw_and_allow_write, only_a_listed_server_is_fetched]
