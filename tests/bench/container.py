"""The time from spawn to an open session in a container, beside a bare `run` of the same image."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from link import Link
from report import Report

ROUNDS = 21
CLIENTS = ["podman", "docker"]
IMAGE = "ringclaw-bench"
PROBE = ["ringclaw", "probe-agent"]
ROLES = {"a guest": ["--role", "guest"], "an owner in a repository": ["--allow-write"]}


def start_ms(client: str, command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    with Link(command, folder) as link:
        link.open()
        elapsed = time.perf_counter() - start
    # One container's removal must not slow the next one's start.
    while subprocess.check_output([client, "ps", "--all", "--quiet", f"--filter=ancestor={IMAGE}"]):
        if time.perf_counter() - start > 60:
            sys.exit(f"a container of {IMAGE} is left")
    return elapsed * 1e3


def measure(report: Report, client: str, work: Path) -> None:
    # Setting up a network would make the bare run slower, and the target easier.
    commands = {"bare": [client, "run", "--rm", "--interactive", "--network=none", IMAGE, *PROBE]}
    commands |= {role: ["ringclaw-proxy", "--agent", client, *flags, "--", *PROBE] for role, flags in ROLES.items()}
    rounds = [{case: start_ms(client, command, work) for case, command in commands.items()} for _ in range(ROUNDS)]
    median = {case: statistics.median(one[case] for one in rounds) for case in commands}
    report.show(f"{client}: a bare run", median["bare"], "ms")
    for role in ROLES:
        report.show(f"{client}: a start for {role}", median[role] / median["bare"], "x", at_most=1.2)


def main() -> int:
    sandbox = {"mode": "all", "workspaceAccess": "rw", "docker": {"image": IMAGE}}
    agents = {name: {"command": PROBE[0], "args": PROBE[1:], "sandbox": sandbox | {"backend": name}} for name in CLIENTS}
    report = Report()
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as work:
        os.environ.update(RINGCLAW_HOME=home, ANTHROPIC_API_KEY="dummy-key")
        Path(home, "config.json").touch(0o600)
        Path(home, "config.json").write_text(json.dumps({"agents": agents}))
        subprocess.run(["git", "init", "-q", work], check=True)
        build = ["ringclaw", "sandbox", "image", "--agent", CLIENTS[0], "--base", "ringclaw-test-base"]
        built = subprocess.run(build, capture_output=True, text=True)
        if built.returncode:
            sys.exit(built.stderr)
        for client in CLIENTS:
            measure(report, client, Path(work))
    return report.status()


if __name__ == "__main__":
    sys.exit(main())
