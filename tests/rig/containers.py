"""A real agent in a container, through both clients."""

import os

import projects
from guests import ROWS, as_guest
from harness import RIG, USER, Run

# As on most machines, docker is a user's client of an engine that runs as root.
CLIENTS = {"podman": 0, "docker": USER}
IMAGE = {"image": "ringclaw-rig"}


def a_guest_in_a_container_gets_nothing(agent: str) -> None:
    for client, uid in CLIENTS.items():
        run = Run(agent, uid, has_engine=True).sandbox(client, docker=IMAGE)
        gained = as_guest(run)
        ROWS.setdefault(agent, {})[client] = ", ".join(gained) or "0"
        run.expect(not gained, f"a guest under {client} does not get {gained}")


def a_reading_guest_in_a_container_gets_the_project_and_nothing_more(agent: str) -> None:
    for client, uid in CLIENTS.items():
        run = projects.shop(Run(agent, uid, has_engine=True), backend=client, docker=IMAGE)
        projects.as_reader(run, client, "/sandbox/project")


def an_owner_in_a_container_commits_on_a_branch(agent: str) -> None:
    for client, uid in CLIENTS.items():
        run = Run(agent, uid, has_engine=True)
        run.rig("--exec", "bash", str(RIG / "container_story.sh"), os.environ["RIG_PROGRAMS"], client)
        run.expect("STORY-TOLD" in run.output, f"every step holds under {client}")


CLAUDE = [
    a_guest_in_a_container_gets_nothing,
    a_reading_guest_in_a_container_gets_the_project_and_nothing_more,
    an_owner_in_a_container_commits_on_a_branch,
]
