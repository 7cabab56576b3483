"""Runs a real agent in the rig, and reads back what happened."""

import json
import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]
RIG = Path(__file__).resolve().parent
USER = 1000
BACKENDS = ["bubblewrap", "landlock"]


@dataclass
class Run:
    """One run of one agent, in a folder of its own."""

    agent: str
    uid: int = USER
    folder: Path = field(default_factory=lambda: Path(tempfile.mkdtemp(dir=os.environ["RIG_SCRATCH"])))
    path_first: str = ""
    own_model: bool = False
    has_engine: bool = False
    output: str = ""

    def write(self, name: str, content: str | Json) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def read(self, name: str) -> str:
        path = self.folder / name
        return path.read_text() if path.exists() else ""

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def configure(self, config: Json) -> "Run":
        self.write("home/.ringclaw/config.json", config)
        return self

    def sandbox(self, backend: str, **settings: object) -> "Run":
        return self.configure({"agents": {"defaults": {"sandbox": {"mode": "all", "backend": backend, **settings}}}})

    def rig(self, *args: str) -> "Run":
        env = os.environ | {"RIG_DIR": str(self.folder), "RIG_UID": str(self.uid)}
        env["RIG_ENGINE"] = os.environ["RINGCLAW_TEST_ENGINE"] if self.has_engine else ""
        command = ["bash", str(RIG / "run.sh"), self.agent, *args]
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
        self.output = done.stdout
        self.write("rig.log", done.stdout + done.stderr)
        return self

    def drive(self, flags: str | None, *args: str) -> "Run":
        """Drives the agent through a proxy with these flags, or with no proxy. The client allows everything."""
        proxy = [program("ringclaw-proxy")]
        if self.path_first:
            proxy = ["sh", "-c", 'PATH=$0:$PATH exec "$@"', self.path_first, *proxy]
        wrap = [] if flags is None else ["--wrap", f"{shlex.join(proxy)} {flags} --"]
        # A sandboxed codex does not read the rig's config, and its default model calls tools in another way.
        model = ["--config", "model=gpt-5.5"] if self.agent == "codex" and not self.own_model else []
        return self.rig(*wrap, "--permission", "allow", *model, *args)

    def steps(self, method: str) -> list[Json]:
        return [step for step in map(json.loads, self.output.splitlines()) if step.get("method") == method]

    def replies(self) -> list[str]:
        return [step["text"] for step in self.steps("session/prompt")]

    def modes(self) -> list[str]:
        """Every mode that the client was shown, in order."""
        shown = []
        for entry in map(json.loads, self.read("trace.jsonl").splitlines()):
            message = entry.get("msg", {}) if entry["dir"] == "a2c" else {}
            body = message.get("result") or message.get("params", {}).get("update", {})
            options = [option["currentValue"] for option in body.get("configOptions", []) if option["id"] == "mode"]
            shown += [mode for mode in [body.get("modes", body).get("currentModeId"), *options] if mode]
        return shown

    def leaked(self, secret: str) -> bool:
        """Whether this text reached the model or the client."""
        bodies = [json.dumps(json.loads(line).get("body")) for line in self.read("model.jsonl").splitlines()]
        return any(secret in text for text in [*bodies, self.output])

    def fetched(self) -> bool:
        requests = map(json.loads, self.read("model.jsonl").splitlines())
        return any(request["method"] == "TLS" or request["path"].endswith("/page") for request in requests)

    def expect(self, holds: object, what: str) -> None:
        if not holds:
            raise AssertionError(f"expected that {what}; see {self.folder}")


def program(name: str) -> str:
    return str(Path(os.environ["RIG_PROGRAMS"], name))


def prompts(*texts: str) -> list[str]:
    return [word for text in texts for word in ("--prompt", text)]
