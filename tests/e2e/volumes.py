"""Makes dynamic volumes, and the pieces of job files that ask for them."""

import json
import os
import re

from harness import require, until
from support import block, driver_of

SHARED, EXCLUSIVE = "single-node-multi-writer", "single-node-single-writer"


def spec(agent, name, *lines, modes=(SHARED, EXCLUSIVE)):
    capabilities = (block("capability", f'access_mode = "{mode}"', 'attachment_mode = "file-system"') for mode in modes)
    return agent.cluster.write("volume.hcl", "\n".join(['type = "host"', f'name = "{name}"', *capabilities, *lines]))


def provide(agent, name, *lines, verb="create", **options):
    said = agent.cli("volume", verb, spec(agent, name, *lines, **options))
    return volume(agent, re.search(r"with ID ([-\w]+)", said)[1])


def volume(agent, volume_id):
    return agent.api(f"/v1/volume/host/{volume_id}?namespace=*")


def volumes(agent):
    return agent.api("/v1/volumes?type=host&namespace=*")


def asking(source, *lines, mode=SHARED):
    return block('volume "v"', 'type = "host"', f'source = "{source}"', f'access_mode = "{mode}"', *lines)


def mounting(agent, script, *lines):
    """A task that has that volume at /data, for an agent that is its own server."""
    require(os.geteuid() == 0, "the exec driver needs root")
    driver = driver_of(agent, agent, "exec")
    require(driver["Healthy"], driver["HealthDescription"])
    return block('task "t"', 'driver = "exec"',
                 block("config", 'command = "sh"', f'args = ["-c", {json.dumps(script)}]'),
                 block("volume_mount", 'volume = "v"', 'destination = "/data"'), *lines)


def waits(agent, job, words):
    """Requires that some of the job cannot be placed, and that `job why` gives this reason."""
    until(f"{job} was tried", lambda: any(e["Status"] == "blocked" for e in agent.api(f"/v1/job/{job}/evaluations")))
    until(f"{job} says {words}", lambda: words in " ".join(agent.cli("job", "why", job, status=None).split()))
