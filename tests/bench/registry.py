"""`npm ci` of about 400 real packages from your own registry, on the host and through the gateway."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from report import Report, on_disk
from repository import PROBE

PACKAGES = ["jest@29", "eslint@8", "express@4"]
ROUNDS = 7
# Each run has an empty cache, and prints its own time, which leaves out the sandbox's start.
INSTALL = """set -e; cache=$(mktemp -d -p .); start=$(date +%s%N)
npm ci --silent --no-audit --ignore-scripts --cache "$cache"
echo $(( ($(date +%s%N) - start) / 1000000 )); rm -rf "$cache" node_modules"""


def install_ms(work: Path, *wrapper: str) -> int:
    return int(subprocess.check_output([*wrapper, "bash", "-c", INSTALL], cwd=work, stdin=subprocess.DEVNULL))


def measure(folder: Path, report: Report) -> None:
    home, work = folder / "home", folder / "work"
    home.mkdir()
    work.mkdir()
    subprocess.run(["npm", "install", "--silent", "--package-lock-only", "--prefix", ".", *PACKAGES], cwd=work, check=True)
    registry = subprocess.check_output(["npm", "config", "get", "registry"], text=True).strip()
    sandbox = {"mode": "all", "workspaceAccess": "rw", "preset": "dev", "network": {"registries": [registry]}}
    agent = {"command": PROBE[0], "args": PROBE[1:], "allow_write": True, "sandbox": sandbox}
    (home / "config.json").write_text(json.dumps({"agent_workspace": str(work), "agents": {"probe": agent}}))
    os.environ["RINGCLAW_HOME"] = str(home)

    rounds = [(install_ms(work), install_ms(work, "ringclaw", "sandbox", "run", "--")) for _ in range(ROUNDS)]
    on_host, inside = map(statistics.median, zip(*rounds, strict=True))
    count = len(json.loads((work / "package-lock.json").read_text())["packages"]) - 1
    report.show(f"npm ci of {count} packages on the host", on_host, "ms")
    report.show("through the gateway, against that", inside / on_host, "x", at_most=1.2)


if __name__ == "__main__":
    sys.exit(on_disk(measure))
