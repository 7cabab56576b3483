"""Times each command that only reports, beside `git status`, in a clone of a real project.

usage: commands.py [REPOSITORY]     (by default this one)
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from report import Report
from sessions import HOME, bot, median_ms, ringclaw, timed

SESSIONS = 10
IN_CHAT = (
    "/help,/status,/sessions,/ask,/model,/mode,/diff,/diff all,/usage,/log,/elevated,/exec,/cwd,/cron list,"
    "/full-access status"
)
ON_THE_HOST = "status,approval,sessions,branches,usage,logs,sandbox explain,editor zed,completions bash,revoke"


def main(origin: Path, work: Path) -> int:
    subprocess.run(["git", "clone", "--quiet", origin, work], check=True)
    agents = {"probe": {"command": "ringclaw", "args": ["probe-agent", "--remember"], "allow_write": True}}
    (HOME / "config.json").write_text(json.dumps({"api_addr": 0, "agent_workspace": str(work), "agents": agents}))
    report, files = Report(), subprocess.check_output(["git", "-C", work, "ls-files"]).count(b"\n")
    with bot():
        for number in range(SESSIONS):
            ringclaw("chat", f"/start self run echo {number} > done")
        report.show(f"{files:,} files: git status", median_ms(["git", "-C", str(work), "status"]), "ms")
        for command in IN_CHAT.split(","):
            report.show(f"{files:,} files: {command}", timed("chat", command), "ms", at_most=100)
        for command in ON_THE_HOST.split(","):
            report.show(f"{files:,} files: ringclaw {command}", timed(*command.split()), "ms", at_most=100)
    return report.status()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2], Path(folder)))
