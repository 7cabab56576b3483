"""A grant that an editor starts, with no bot."""

import json
import os

from harness import RIG, Run, prompts

FULL = "bypassPermissions"
CHOICES = [
    ["--mode", FULL],
    ["--config", f"mode={FULL}"],
    ["--permission", "id:exit-plan-bypass", "--mode", "plan", *prompts('DO tool ExitPlanMode {"plan":"do it"}')],
]
STORY = ["session_grant_started", "turn", "host_revoked", "session_grant_ended", "demoted"]


def a_grant_from_the_client_is_shown_revoked_and_logged(agent: str) -> None:
    for choice in CHOICES:
        run = Run(agent).rig("--exec", "bash", str(RIG / "editor_story.sh"), os.environ["RIG_PROGRAMS"], *choice)
        for moment, mode in [("granted", FULL), ("revoked", "default")]:
            proxies = json.loads(run.read(f"{moment}.json") or "{}").get("proxies", [])
            shown = [(it["mode"], bool(it["grant_expires_in"]), it["busy"]) for p in proxies for it in p["sessions"]]
            run.expect(shown == [(mode, mode == FULL, True)], f"the turn runs in {mode} once {moment}, not {shown}")
        run.expect("FINISHED-42" in run.output, "the turn goes on to its end")
        run.expect("error" in run.steps("session/set_mode")[-1], "no grant starts after the revoke")
        run.expect(run.modes()[-2:] == ["default"] * 2, f"{run.modes()} ends in the true mode, as mode and as option")
        events = (json.loads(line)["event"] for line in run.read("logs.jsonl").splitlines())
        run.expect(all(event in events for event in STORY), f"the log has {STORY} in order")


CLAUDE = [a_grant_from_the_client_is_shown_revoked_and_logged]
