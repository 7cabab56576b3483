"""What a branch and a checkpoint cost in a large repository, beside git itself."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from link import Link
from report import Report

SIZES = [2_000, 100_000]
TURNS = 15
CLONES = 5
PROBE = ["ringclaw", "probe-agent"]
ACCESSES = ["branch", "rw"]


def git_ms(folder: Path, *args: str) -> float:
    start = time.perf_counter()
    author = ["-c", "user.name=Bench", "-c", "user.email=bench@example.test", "-c", "gc.auto=0"]
    subprocess.run(["git", *author, *args], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1e3


def make_repository(folder: Path, files: int) -> None:
    for number in range(files):
        file = folder / f"package{number // 1000}" / f"module{number // 20}" / f"file{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line of file {number}\n" * 40)
    for args in [["init", "-q"], ["add", "."], ["commit", "-qm", "first"], ["gc", "-q"]]:
        git_ms(folder, *args)


def start_ms(access: str, work: Path) -> float:
    os.sync()
    start = time.perf_counter()
    with Link(["ringclaw-proxy", "--agent", access, "--", *PROBE], work) as link:
        link.open()
        elapsed = (time.perf_counter() - start) * 1e3
    subprocess.run(["ringclaw", "branches", "--prune"], check=True, stdout=subprocess.DEVNULL)
    return elapsed


def first_start_ms(home: Path, work: Path) -> float:
    """Starts with no mirror, and stays until that is made."""
    start = time.perf_counter()
    with Link(["ringclaw-proxy", "--agent", "branch", "--", *PROBE], work) as link:
        link.open()
        elapsed = (time.perf_counter() - start) * 1e3
        while not any(home.glob("mirrors/*/mirror.json")):
            time.sleep(0.1)
    return elapsed


def clone_ms(work: Path) -> float:
    os.sync()
    elapsed = git_ms(work, "clone", "-q", "--shared", ".", "../clone")
    shutil.rmtree(work.parent / "clone")
    return elapsed


@contextmanager
def running_bot(log: Path) -> Iterator[None]:
    with log.open("w") as file, subprocess.Popen(["ringclaw-bot"], stderr=file) as bot:
        try:
            while "ready; talk with" not in log.read_text() and bot.poll() is None:
                time.sleep(0.05)
            yield
        finally:
            bot.terminate()


def turn_ms(agent: str, text: str = "hello") -> float:
    start = time.perf_counter()
    subprocess.run(["ringclaw", "chat", f"/{agent} {text}"], check=True, capture_output=True)
    return (time.perf_counter() - start) * 1e3


def commit_ms(work: Path, number: int) -> float:
    (work / "changed.txt").write_text(f"{number}\n")
    return git_ms(work, "add", "-A") + git_ms(work, "commit", "-qm", "change")


def measure(source: str, folder: Path, report: Report) -> None:
    """`source` is a number of files to make, or a repository to clone."""
    home, work = folder / "home", folder / "work"
    if source.isdigit():
        make_repository(work, int(source))
    else:
        git_ms(folder, "clone", "-q", "--no-local", source, str(work))
    files = subprocess.run(["git", "ls-files", "-z"], cwd=work, check=True, capture_output=True).stdout.count(0)
    entry = {"command": PROBE[0], "args": PROBE[1:], "allow_write": True}
    agents = {access: entry | {"sandbox": {"mode": "all", "workspaceAccess": access}} for access in ACCESSES}
    home.mkdir()
    config = {"api_addr": "127.0.0.1:0", "start_ahead": False, "agent_workspace": str(work), "agents": agents}
    (home / "config.json").write_text(json.dumps(config))
    os.environ["RINGCLAW_HOME"] = str(home)

    report.show(f"{files:,} files: a first branch, with no mirror yet", first_start_ms(home, work), "ms")
    pairs = [(start_ms("branch", work) - start_ms("rw", work), clone_ms(work)) for _ in range(CLONES)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    report.show(f"{files:,} files: git clone --shared", theirs, "ms")
    report.show(f"{files:,} files: a new branch, against that", ours / theirs, "x", at_most=1.3)
    with running_bot(folder / "log"):
        for access in ACCESSES:
            report.show(f"{files:,} files, {access}: the first turn", turn_ms(access), "ms")
            pairs = [(turn_ms(access), git_ms(work, "status")) for _ in range(TURNS)]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            report.show(f"{files:,} files, {access}: git status", theirs, "ms")
            report.show(f"{files:,} files, {access}: a turn with no change, against that", ours / theirs, "x", at_most=3)
        # The plain commits are made in a clone, so that the session's base does not move.
        git_ms(work, "clone", "-q", "--shared", ".", "../plain")
        plain = folder / "plain"
        time.sleep(1)
        git_ms(plain, "status")
        pairs = [(turn_ms("branch", f"self run echo {n} > changed.txt"), commit_ms(plain, n)) for n in range(TURNS)]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        report.show(f"{files:,} files: git add -A && git commit", theirs, "ms")
        report.show(f"{files:,} files, branch: a turn that changes one file, against that", ours / theirs, "x", at_most=3)


def main() -> int:
    report = Report()
    os.environ["ANTHROPIC_API_KEY"] = "dummy-key"
    for source in sys.argv[1:] or map(str, SIZES):
        with tempfile.TemporaryDirectory() as folder:
            measure(source, Path(folder), report)
    return report.status()


if __name__ == "__main__":
    sys.exit(main())
