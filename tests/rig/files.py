"""Files that are sent to a real agent."""

import os

from harness import BACKENDS, RIG, Run

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def an_attached_image_reaches_the_model(agent: str) -> None:
    for mode, backend in [("off", BACKENDS[0]), *(("all", backend) for backend in BACKENDS)]:
        run = Run(agent).rig("--exec", "bash", str(RIG / "files_story.sh"), os.environ["RIG_PROGRAMS"], mode, backend, PIXEL)
        run.expect("STORY-TOLD" in run.output, f"the agent reads an attached file with mode {mode} under {backend}")
        run.expect(PIXEL in run.read("model.jsonl"), "the model gets the image")


CLAUDE = [an_attached_image_reaches_the_model]
