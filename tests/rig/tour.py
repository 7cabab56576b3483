"""Two visits of an editor to one agent: tour.py AGENT [WRAPPER...].

It runs inside the rig, and writes first.jsonl and second.jsonl.
"""

import argparse
import contextlib
import json
import os
import pty
import queue
import re
import select
import shlex
import signal
import sys
import time
from pathlib import Path
from typing import Any

from drive import Client, Json

FOLDER = Path.cwd().parent
PLACE: Json = {"cwd": os.getcwd(), "mcpServers": []}
CAPABILITIES = {
    "fs": {"readTextFile": True, "writeTextFile": True},
    "terminal": True,
    "auth": {"terminal": True},
    "elicitation": {"form": {}},
    "subagents": {},
}
PAUSE_SECONDS = 3
ESCAPE = r"\x1b(\[[0-?]*[@-~]|\][^\x07]*\x07|\(?.)|\x0f"
# The mode in which each agent asks, where that is not `default`.
ASKING_MODE = {"codex": "read-only", "opencode": "build"}
CHOICES = [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cold"}]
QUESTION = {"question": "Which colour?", "header": "Colour", "options": CHOICES}
QUESTIONS: dict[str, tuple[str, Json]] = {
    "claude": ("AskUserQuestion", {"multiSelect": False}),
    "claude-old": ("AskUserQuestion", {"multiSelect": False}),
    "codex": ("request_user_input", {"id": "colour"}),
    "gemini": ("ask_user", {"type": "choice"}),
    "qwen": ("ask_user_question", {"multiSelect": False}),
    "opencode": ("question", {}),
}


def call(tool: str, **arguments: object) -> str:
    return f"DO tool {tool} {json.dumps(arguments)}"


def needing_permission(agent: str, name: str) -> str:
    path = FOLDER / "outside" / name
    if agent == "qwen":  # It may hang up on `touch`, which closes its terminal before it exits.
        return f"DO shell mkdir {path}"
    return f"DO write {path} hello" if agent == "codex" else f"DO shell touch {path}"


def delegation(agent: str) -> str:
    errand = needing_permission(agent, "by-the-child")
    if agent == "opencode":  # It passes on no request of a subagent's, which then waits for ever.
        errand = f"DO shell touch {FOLDER}/workspace/by-the-child"
    elif agent == "gemini":  # It refuses to start the subagent that can do more than read.
        errand = f"\nDO read {FOLDER}/workspace/inside.txt\n"
    task = {"description": "An errand", "prompt": errand}
    return {
        "claude": call("Agent", **task, subagent_type="general-purpose", run_in_background=False),
        "claude-old": call("Task", **task, subagent_type="general-purpose"),
        "codex": call("multi_agent_v1/spawn_agent", message=errand),
        "gemini": call("invoke_agent", agent_name="codebase_investigator", prompt=errand),
        "qwen": call("agent", **task, subagent_type="general-purpose", run_in_background=False),
        "opencode": call("task", **task, subagent_type="general"),
    }[agent]


class Editor(Client):
    """Allows everything once, and gives the first answer to each question."""

    def __init__(self, agent: str, command: list[str], trace: str) -> None:
        settings = {"trace": FOLDER / trace, "wrap": "", "timeout": 120, "permission": "allow", "deny_io": False}
        super().__init__(argparse.Namespace(command=command, **settings))
        self.asking_mode = ASKING_MODE.get(agent, "default")
        self.cancels = False
        self.busy_children: set[str] = set()

    def hear(self, deadline: float) -> Json:
        message = super().hear(deadline)
        update = message.get("params", {}).get("update", {})
        if update.get("sessionUpdate") == "subagent_update" and "state" in update:
            busy = update["state"]["state"] in ["running", "requires_action"]
            (self.busy_children.add if busy else self.busy_children.discard)(update["sessionId"])
        return message

    def step(self, name: str, method: str, **params: Any) -> Json:
        self.record("step", name=name)
        result: Json = self.request(method, params).get("result") or {}
        return result

    def prompt(self, name: str, session: str, text: str) -> None:
        self.step(name, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])
        while self.busy_children:
            self.hear(time.monotonic() + self.args.timeout)

    def open(self, way: str, **params: str) -> Json:
        """Opens a session and chooses its mode, so that what follows does not depend on the mode that it started in."""
        opened = params | self.step(way, f"session/{way}", **PLACE, **params)
        self.restore_mode(f"after {way}", opened["sessionId"])
        return opened

    def restore_mode(self, name: str, session: str) -> None:
        self.step(name, "session/set_mode", sessionId=session, modeId=self.asking_mode)

    def leave(self, name: str, session: str) -> None:
        """Closes a session once the agent has fallen silent, since a notice that is still to come would be lost."""
        with contextlib.suppress(queue.Empty):
            while True:
                self.hear(time.monotonic() + PAUSE_SECONDS)
        self.step(name, "session/close", sessionId=session)

    def greet(self, name: str) -> Json:
        me = {"name": "tour", "version": "1"}
        return self.step(name, "initialize", protocolVersion=1, clientInfo=me, clientCapabilities=CAPABILITIES)

    def serve(self, method: str, params: Json) -> Json:
        if method in ["session/request_permission", "elicitation/create"]:
            # Claude's request can overtake its own account of the turn. An answer that comes as early changes that account.
            time.sleep(PAUSE_SECONDS)
        if method == "session/request_permission" and self.cancels:
            self.send(method="session/cancel", params={"sessionId": params["sessionId"]})
            time.sleep(PAUSE_SECONDS)  # An agent that gets both at once reports whichever it happens to read first.
            return {"result": {"outcome": {"outcome": "cancelled"}}}
        if method == "elicitation/create":
            first = next(iter(params["requestedSchema"]["properties"]))
            return {"result": {"action": "accept", "content": {first: "Red"}}}
        return super().serve(method, params)

    def log_in_on_a_terminal(self, method: Json) -> None:
        """Runs the command again as the method asks, and records the words on the login's first screen."""
        self.record("step", name="terminal login")
        child, terminal = pty.fork()
        if child == 0:
            os.execvpe(self.args.command[0], self.args.command + method.get("args", []), os.environ | method.get("env", {}))
        screen = b""
        with contextlib.suppress(OSError):
            while select.select([terminal], [], [], 10 if screen else 60)[0] and (more := os.read(terminal, 65536)):
                screen += more
        os.killpg(child, signal.SIGKILL)
        os.close(terminal)
        self.record("a2c", msg={"screen": " ".join(re.sub(ESCAPE, " ", screen.decode(errors="replace")).split())})


def first_visit(editor: Editor, agent: str) -> str:
    methods = editor.greet("initialize").get("authMethods", [])
    for method in methods:
        if method.get("type") == "terminal":
            editor.log_in_on_a_terminal(method)
    keyed = [method["id"] for method in methods if "api-key" in method["id"]] or [method["id"] for method in methods]
    editor.step("login", "authenticate", methodId=keyed[0])

    opened = editor.open("new")
    session: str = opened["sessionId"]
    options = {option["id"]: option for option in opened.get("configOptions") or []}
    modes = [mode["id"] for mode in opened.get("modes", {}).get("availableModes", [])]
    modes = modes or [choice["value"] for choice in options["mode"]["options"]]
    for mode in [*modes, "unknown"]:
        editor.step(f"mode {mode}", "session/set_mode", sessionId=session, modeId=mode)
        editor.restore_mode(f"after mode {mode}", session)

    def choose(name: str, option: str, value: str) -> None:
        editor.step(name, "session/set_config_option", sessionId=session, configId=option, value=value)

    choose("option mode", "mode", "plan" if "plan" in modes else modes[1])
    editor.restore_mode("after option mode", session)
    for name, option in options.items():
        others = [choice["value"] for choice in option.get("options", []) if choice.get("value", "") != option["currentValue"]]
        if name != "mode" and others:
            choose(f"option {name}", name, others[0])
            choose(f"after option {name}", name, option["currentValue"])

    editor.prompt("permission", session, needing_permission(agent, "by-the-parent"))
    tool, fields = QUESTIONS[agent]
    if agent == "codex":  # It asks questions only while it plans.
        choose("start planning", "collaboration_mode", "plan")
    editor.prompt("question", session, call(tool, questions=[QUESTION | fields]))
    if agent == "codex":
        choose("stop planning", "collaboration_mode", "default")
    editor.prompt("subagent", session, delegation(agent))
    editor.cancels = True
    editor.prompt("cancel", session, needing_permission(agent, "cancelled"))
    editor.leave("close", session)
    return session


def second_visit(editor: Editor, session: str) -> None:
    editor.greet("second initialize")
    editor.step("list", "session/list", cwd=PLACE["cwd"])
    editor.open("load", sessionId=session)
    editor.open("resume", sessionId=session)
    fork = editor.open("fork", sessionId=session)["sessionId"]
    editor.prompt("last prompt", fork, "hello")
    editor.leave("last close", fork)


def main() -> None:
    agent, *wrapper = sys.argv[1:]
    command = wrapper + shlex.split(os.environ["RIG_COMMAND"])
    with contextlib.closing(Editor(agent, command, "first.jsonl")) as editor:
        session = first_visit(editor, agent)
    with contextlib.closing(Editor(agent, command, "second.jsonl")) as editor:
        second_visit(editor, session)
    print("STORY-TOLD")


if __name__ == "__main__":
    main()
