"""What a new session costs in a project with a large `node_modules`, beside `git worktree add`."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from link import Link
from report import Report, on_disk
from repository import PROBE, git_ms, make_repository

TRACKED = 2_000
PACKAGES, FOLDERS, FILES = 1_000, 6, 10
ROUNDS = 15


def make_packages(folder: Path) -> None:
    for number in range(PACKAGES * FOLDERS):
        inner = folder / f"package{number // FOLDERS}" / f"part{number % FOLDERS}"
        inner.mkdir(parents=True)
        for file in range(FILES):
            (inner / f"file{file}.js").write_text(f"// line of {number}\n" * 100)


def disk(folder: Path) -> int:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0])


def worktree(work: Path) -> tuple[float, int]:
    elapsed, used = git_ms(work, "worktree", "add", "-q", "--detach", "../plain"), disk(work.parent / "plain")
    git_ms(work, "worktree", "remove", "../plain")
    return elapsed, used


def first_answer(home: Path, work: Path) -> tuple[float, int]:
    start = time.perf_counter()
    with Link(["ringclaw-proxy", "--agent", "probe", "--", *PROBE], work) as link:
        link.prompt(link.open(), "hello", updates=1)
        return (time.perf_counter() - start) * 1e3, disk(home / "branches")


def run(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(["ringclaw", "sandbox", "run", "--", *command], check=True, stdin=subprocess.DEVNULL)
    return (time.perf_counter() - start) * 1e3


def measure(folder: Path, report: Report) -> None:
    home, work = folder / "home", folder / "work"
    make_repository(work, TRACKED)
    (work / ".git/info/exclude").write_text("node_modules\n")
    make_packages(work / "node_modules")
    sandbox = {"mode": "all", "workspaceAccess": "branch", "preset": "dev"}
    agent = {"command": PROBE[0], "args": PROBE[1:], "allow_write": True, "sandbox": sandbox}
    home.mkdir()
    (home / "config.json").write_text(json.dumps({"agent_workspace": str(work), "agents": {"probe": agent}}))
    os.environ["RINGCLAW_HOME"] = str(home)
    os.chdir(work)

    os.sync()
    first = run("test", "-f", "node_modules/package9/part1/file1.js")
    report.show("sandbox run, with no mirror and no frozen copy yet", first, "ms")
    rounds = []
    for _ in range(ROUNDS):
        os.sync()
        rounds.append((*worktree(work), *first_answer(home, work), run("true")))
    plain, plain_disk, answer, used, ran = map(statistics.median, zip(*rounds, strict=True))
    report.show("git worktree add", plain, "ms")
    report.show("a new session's first answer, against that", answer / plain, "x", at_most=3)
    report.show("sandbox run -- true, against that", ran / plain, "x", at_most=3)
    report.show("a new session's disk, against the checkout's", used / plain_disk, "x", at_most=1.5)
    (work / "node_modules/package0/part0/file0.js").write_text("changed\n")
    renewed = run("grep", "-q", "changed", "node_modules/package0/part0/file0.js")
    report.show("sandbox run, after one carried file has changed", renewed, "ms")


if __name__ == "__main__":
    sys.exit(on_disk(measure))
