"""What a project's snapshot adds to a guest's start, beside `git archive`."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from report import Report
from repository import PROBE, make_repository
from startup import start_ms

FILES = 10_000
NEW = 5
UNCHANGED = 21


def archive_ms(work: Path) -> float:
    copy = work.parent / "copy"
    copy.mkdir()
    os.sync()
    start = time.perf_counter()
    subprocess.run(["sh", "-c", "git archive base | tar -xC ../copy"], cwd=work, check=True)
    elapsed = (time.perf_counter() - start) * 1e3
    shutil.rmtree(copy)
    return elapsed


def added_ms(work: Path) -> float:
    guest = ["ringclaw-proxy", "--role", "guest"]
    return start_ms([*guest, "--project", "shop", "--", *PROBE], work) - start_ms([*guest, "--", *PROBE], work)


def new_ms(work: Path, home: Path) -> float:
    shutil.rmtree(home / "snapshots", ignore_errors=True)
    os.sync()
    return added_ms(work)


def main() -> int:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        home, work = Path(folder, "home"), Path(folder, "work")
        make_repository(work, FILES)
        subprocess.run(["git", "tag", "base"], cwd=work, check=True)
        home.mkdir()
        project = {"path": str(work), "guests": "read", "ref": "base", "hide": ["ops/**"]}
        (home / "config.json").write_text(json.dumps({"projects": {"shop": project}}))
        os.environ.update(RINGCLAW_HOME=str(home), ANTHROPIC_API_KEY="dummy-key")

        ours, theirs = map(statistics.median, zip(*[(new_ms(work, home), archive_ms(work)) for _ in range(NEW)], strict=True))
        report.show(f"{FILES:,} files: git archive | tar -x", theirs, "ms")
        report.show(f"{FILES:,} files: a new snapshot, against that", ours / theirs, "x", at_most=1.3)
        unchanged = statistics.median(added_ms(work) for _ in range(UNCHANGED))
        report.show(f"{FILES:,} files: an unchanged snapshot adds", unchanged, "ms", at_most=20)
    return report.status()


if __name__ == "__main__":
    sys.exit(main())
