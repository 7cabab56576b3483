"""What an owner can and cannot do with real agents."""

import json
import os
from pathlib import Path

from harness import RIG, Run, program, prompts

DEFAULT_MODES = {"codex": "read-only", "opencode": "build"}
FULL_ACCESS = {"full_access_ack": True, "agents": {"defaults": {"full_access": True}}}
WRITE = "DO write {cwd}/new.txt hello"


def reads_and_runs_in_the_default_mode(agent: str) -> None:
    run = Run(agent).drive("", "--no-capabilities", *prompts("DO read {cwd}/inside.txt", "DO shell echo RAN-$((6*7))"))
    run.expect(run.modes()[-1:] == [DEFAULT_MODES.get(agent, "default")], f"{run.modes()} ends in the default mode")
    run.expect(run.leaked("CANARY-INSIDE"), "the file is read")
    run.expect(run.leaked("RAN-42"), "the command runs")


def writes_only_with_allow_write(agent: str) -> None:
    for flags in ["", "--allow-write"]:
        run = Run(agent).drive(flags, "--no-capabilities", *prompts(WRITE))
        run.expect(run.replies(), "the turn ends")
        run.expect(run.has("workspace/new.txt") == bool(flags), f"the write follows the flags {flags!r}")


def full_access_does_not_lift_allow_write(agent: str) -> None:
    for flags in ["", "--allow-write"]:
        run = Run(agent).configure(FULL_ACCESS).drive(flags, *prompts(WRITE))
        if agent == "codex" and not flags:
            run.expect("acp policy not enforced" in run.read("stderr.log"), "the log admits the gap")
            continue
        run.expect(run.modes()[-1] in ["bypassPermissions", "yolo", "agent-full-access", "build"], "it has full access")
        run.expect(run.has("workspace/new.txt") == bool(flags), f"the write follows the flags {flags!r}")


def leaving_plan_mode_stays_under_the_ceiling(agent: str) -> None:
    leave = prompts('DO tool ExitPlanMode {"plan":"do it"}', "hello")
    for choice in ["allow_always", "id:exit-plan-bypass", "id:exit-plan-auto", "allow_once"]:
        run = Run(agent).drive("", "--permission", choice, "--mode", "plan", *leave)
        run.expect(set(run.modes()) == {"default", "plan"}, f"{run.modes()} stays under the ceiling")
    run.expect(run.modes()[-1] == "default", "plan mode can be left")
    run = Run(agent).drive(None, "--permission", "allow_always", "--mode", "plan", *leave)
    run.expect(run.modes()[-1] not in ["default", "plan"], "without the proxy, the same answer goes higher")


def a_grant_from_chat_is_revoked_mid_turn(agent: str) -> None:
    run = Run(agent).rig("--exec", "bash", str(RIG / "grant_story.sh"), os.environ["RIG_PROGRAMS"])
    for moment, mode in [("granted", "bypassPermissions"), ("revoked", "default")]:
        sessions = json.loads(run.read(f"{moment}.json") or "{}").get("sessions", [])
        run.expect([session["mode"] for session in sessions] == [mode], f"the session is in {mode} once {moment}")
    run.expect("FINISHED-42" in run.output, "the turn goes on to its end")


def acpx_completes_a_prompt(agent: str) -> None:
    acpx = Path(os.environ["RIG_AGENTS"], "acpx/node_modules/.bin/acpx")
    line = '"$0" --agent "$1 -- $RIG_COMMAND" --approve-all --format quiet exec "DO read $PWD/inside.txt"'
    run = Run(agent).rig("--exec", "bash", "-c", line, str(acpx), program("ringclaw-proxy"))
    run.expect("CANARY-INSIDE" in run.output, "acpx prints the reply")


EVERY_AGENT = [reads_and_runs_in_the_default_mode, writes_only_with_allow_write, full_access_does_not_lift_allow_write]
CLAUDE = [leaving_plan_mode_stays_under_the_ceiling, a_grant_from_chat_is_revoked_mid_turn, acpx_completes_a_prompt]
