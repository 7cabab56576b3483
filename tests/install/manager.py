"""A stand-in for `systemctl --user` and `launchctl`, which really runs the service.

usage: manager.py systemctl|launchctl ARGUMENT...
It keeps its state in ~/manager.
"""

import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

HOME = Path.home()
STATE = HOME / "manager"
UNIT = HOME / ".config/systemd/user/ringclaw.service"
PID, ENABLED, READ = STATE / "pid", STATE / "enabled", STATE / "unit"


def is_running() -> bool:
    if not PID.exists():
        return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", PID.read_text()], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")


def start(command: list[str], variables: dict[str, str], log: Path) -> None:
    with log.open("a") as errors:
        null = subprocess.DEVNULL
        variables = {"HOME": str(HOME), **variables}
        bot = subprocess.Popen(command, env=variables, cwd=HOME, stdin=null, stdout=null, stderr=errors)
    PID.write_text(str(bot.pid))


def terminate() -> bool:
    was_running = is_running()
    if was_running:
        os.kill(int(PID.read_text()), signal.SIGTERM)
    return was_running


def words(key: str) -> list[str]:
    """A setting of the unit as it was at the last reload. Any specifier but `%%` is spoilt."""
    values = re.findall(rf"^{key}=(.*)$", READ.read_text(), re.MULTILINE)
    return [re.sub("%(.)", lambda it: "%" * (it[1] == "%"), word) for value in values for word in shlex.split(value)]


def systemctl(args: list[str]) -> bool:
    match args:
        case ["--user", "daemon-reload"]:
            READ.write_text(UNIT.read_text() if UNIT.exists() else "")
        case ["--user", "reenable", UNIT.name] if UNIT.exists():
            ENABLED.touch()
        case ["--user", "disable", UNIT.name] if UNIT.exists():
            ENABLED.unlink(missing_ok=True)
        case ["--user", "is-active", UNIT.name]:
            return is_running()
        case ["--user", "stop", UNIT.name] if UNIT.exists():
            terminate()
            while is_running():
                time.sleep(0.01)
        case ["--user", "restart", UNIT.name] if not is_running():
            program, *rest = words("ExecStart")
            variables = dict(word.split("=", 1) for word in words("Environment"))
            start([program.removeprefix(":"), *rest], variables, STATE / "journal")
        case _:
            return False
    return True


def launchctl(args: list[str]) -> bool:
    domain = f"gui/{os.getuid()}"
    service = f"{domain}/local.ringclaw"
    if args == ["enable", service]:
        ENABLED.touch()
    elif args == ["print", service]:
        return is_running()
    elif args == ["bootout", service]:
        # Like launchd, it does not wait.
        return terminate()
    elif args[:2] == ["bootstrap", domain] and not is_running():
        job = plistlib.loads(Path(args[2]).read_bytes())
        assert service.endswith(f"/{job['Label']}") and job["RunAtLoad"] and job["WorkingDirectory"] == str(HOME)
        start(job["ProgramArguments"], job["EnvironmentVariables"], Path(job["StandardErrorPath"]))
    else:
        return False
    return True


if (STATE / "down").exists():
    sys.exit("Failed to connect to bus")
sys.exit(0 if {"systemctl": systemctl, "launchctl": launchctl}[sys.argv[1]](sys.argv[2:]) else 1)
