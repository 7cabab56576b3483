"""What each kind of confinement adds to the time from spawn to an open session."""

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

ROUNDS = 40
BACKENDS = ["bubblewrap", "landlock"]
PROBE = ["ringclaw", "probe-agent"]


def start_ms(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    with Link(command, folder) as link:
        link.open()
        return (time.perf_counter() - start) * 1e3


def main() -> int:
    cases: dict[str, list[str]] = {"the proxy": []}
    for backend in BACKENDS:
        cases[f"{backend}, for a guest,"] = ["--agent", backend, "--role", "guest"]
        cases[f"{backend}, for an owner in a repository,"] = ["--agent", backend, "--allow-write"]
        cases[f"{backend}, with the preset too,"] = ["--agent", backend, "--allow-write", "--sandbox"]
    commands = {"alone": PROBE} | {case: ["ringclaw-proxy", *flags, "--", *PROBE] for case, flags in cases.items()}
    agents = {name: {"sandbox": {"mode": "all", "backend": name, "workspaceAccess": "rw"}} for name in BACKENDS}
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as work:
        os.environ.update(RINGCLAW_HOME=home, ANTHROPIC_API_KEY="dummy-key")
        Path(home, "config.json").write_text(json.dumps({"agents": agents}))
        subprocess.run(["git", "init", "-q", work], check=True)
        rounds = [{case: start_ms(command, Path(work)) for case, command in commands.items()} for _ in range(ROUNDS)]
    median = {case: statistics.median(one[case] for one in rounds) for case in commands}

    report = Report()
    report.show("start: the proxy adds", median["the proxy"] - median["alone"], "ms")
    for case in list(cases)[1:]:
        owner = case.replace("with the preset too", "for an owner in a repository")
        before, limit = ("the proxy", 25) if owner == case else (owner, 30)
        report.show(f"start: {case} adds", median[case] - median[before], "ms", at_most=limit)
    return report.status()


if __name__ == "__main__":
    sys.exit(main())
