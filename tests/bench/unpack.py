"""What Landlock's warden costs a program that sets the times and modes of many files."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

from report import Report

FILES = 10_000
ROUNDS = 9
NOBODY = 65534
PROGRAMS = ["ringclaw", "ringclaw-proxy"]
CASES = {"tar -x": [], "the same, setting owners and modes": ["--same-owner", "--same-permissions"]}
# Timed from within, so that the sandbox's start is left out.
TIMED = 'start=$EPOCHREALTIME && tar -xf files.tar "$@" && echo "$start $EPOCHREALTIME"'


def make_archive(path: Path, user: int, group: int) -> None:
    with tarfile.open(path, "w") as archive:
        for number in range(FILES):
            text = f"line of file {number}\n".encode() * 40
            member = tarfile.TarInfo(f"package{number // 1000}/module{number // 20}/file{number}.txt")
            member.size, member.uid, member.gid, member.mtime = len(text), user, group, 1_000_000_000
            archive.addfile(member, BytesIO(text))


def main() -> int:
    report, is_root = Report(), os.getuid() == 0
    user, group = (NOBODY, NOBODY) if is_root else (os.getuid(), os.getgid())
    # /tmp is often in memory.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        top = Path(folder)
        programs, home, work = top / "bin", top / "home", top / "work"
        for made in (programs, home, work):
            made.mkdir()
        # Copied, since root's build may be where no other user can look.
        for program in PROGRAMS:
            shutil.copy(shutil.which(program) or program, programs)
        sandbox = {"mode": "all", "backend": "landlock", "workspaceAccess": "rw"}
        agent = {"command": "ringclaw", "args": ["probe-agent"], "cwd": str(work), "allow_write": True, "sandbox": sandbox}
        (home / "config.json").write_text(json.dumps({"agents": {"probe": agent}}))
        make_archive(work / "files.tar", user, group)
        for path in (top, *top.rglob("*")):
            os.chown(path, user, group)
        env = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": str(top / "user"), "RINGCLAW_HOME": str(home), "LC_ALL": "C"}
        as_user = ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"] if is_root else []

        def unpack_ms(wrapper: list[str], flags: list[str]) -> float:
            # Kept until the end: ext4 is slow to reuse the inodes of files that were just removed.
            into = Path(tempfile.mkdtemp(dir=work))
            os.chown(into, user, group)
            os.sync()
            command = [*as_user, *wrapper, "bash", "-c", TIMED, "-", "-C", into.name, *flags]
            said = subprocess.run(command, cwd=work, env=env, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
            if sum(file.stat().st_mtime == 1_000_000_000 for file in into.rglob("*.txt")) != FILES:
                sys.exit("tar did not set every file's time, so these figures would leave out the cost of that")
            into.rename(top / into.name)
            start, end = map(float, said.stdout.split())
            return (end - start) * 1e3

        for case, flags in CASES.items():
            rounds = [(unpack_ms([], flags), unpack_ms(["ringclaw", "sandbox", "run", "--"], flags)) for _ in range(ROUNDS)]
            host, inside = map(statistics.median, zip(*rounds, strict=True))
            report.show(f"{FILES:,} files: {case}, on the host", host, "ms")
            report.show(f"{FILES:,} files: {case}, under Landlock", inside / host, "x host", at_most=2.5)
    return report.status()


if __name__ == "__main__":
    sys.exit(main())
