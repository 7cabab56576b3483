"""What each kind of confinement adds to the time from spawn to an open session: startup.py FOLDER_OF_PROGRAMS"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 40
REQUESTS = [("initialize", {"protocolVersion": 1}), ("session/new", {"cwd": "{cwd}", "mcpServers": []})]


def start_ms(command: list[str], folder: Path) -> float:
    env = os.environ | {"RINGCLAW_HOME": str(folder / "home"), "ANTHROPIC_API_KEY": "dummy-key"}
    start = time.perf_counter()
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder / "work", env=env, stdin=pipe, stdout=pipe, stderr=quiet, bufsize=0) as proxy:
        assert proxy.stdin and proxy.stdout
        for number, (method, params) in enumerate(REQUESTS):
            request = json.dumps({"id": number, "method": method, "params": params}).replace("{cwd}", str(folder / "work"))
            proxy.stdin.write(request.encode() + b"\n")
            assert "result" in json.loads(proxy.stdout.readline())
        return (time.perf_counter() - start) * 1e3


def main() -> int:
    programs = Path(sys.argv[1]).resolve()
    agent = [str(programs / "ringclaw"), "probe-agent"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for made in ["home", "work"]:
            (folder / made).mkdir()
        subprocess.run(["git", "init", "-q", "work"], cwd=folder, check=True)
        backends = ["bubblewrap", "landlock"]
        agents = {name: {"sandbox": {"mode": "all", "backend": name, "workspaceAccess": "rw"}} for name in backends}
        (folder / "home/config.json").write_text(json.dumps({"agents": agents}))
        cases: dict[str, list[str]] = {"no sandbox": []}
        for backend in backends:
            cases[f"{backend}, guest"] = ["--agent", backend, "--role", "guest"]
            cases[f"{backend}, owner in a repository"] = ["--agent", backend, "--allow-write"]
        commands = {case: [str(programs / "ringclaw-proxy"), *flags, "--", *agent] for case, flags in cases.items()}
        rounds = [{case: start_ms(command, folder) for case, command in commands.items()} for _ in range(ROUNDS)]
    medians = {case: statistics.median(one[case] for one in rounds) for case in cases}
    added = {case: median - medians["no sandbox"] for case, median in medians.items()}
    for case, median in medians.items():
        print(f"start, {case:34} {median:6.1f} ms  {added[case]:+6.1f}")
    return int(max(added.values()) > 25)


if __name__ == "__main__":
    sys.exit(main())
