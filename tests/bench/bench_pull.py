"""A cold pull of an image of about 200 MB from a registry on loopback, by the oci driver and by Docker: the time from
submitting a job to its container's end, and the processor time that was spent on it."""

import contextlib
import os
import statistics
import sys
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from debian_images import base_layer, layer_of, package_layers, push  # noqa: E402
from engine import PASSWORD, USER, Engine, isolate  # noqa: E402
from harness import Agent, Cluster, descendants, job, until  # noqa: E402
from measuring import run_chosen  # noqa: E402

ROUNDS, DOWNLOAD_BYTES = 3, 200_000_000
COLLECT_AT_ONCE = "".join(f'plugin "{name}" {{\nconfig {{\ngc {{\nimage_delay = "1s"\n}}\n}}\n}}\n'
                          for name in ("docker", "oci"))


def busy_seconds() -> float:
    """Of the agent, the engine and the registry, with all the processes that they have had."""
    ticks = 0
    for pid in descendants():
        with contextlib.suppress(OSError):
            ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def make_image(name: str) -> tuple[str, int, int]:
    """Three servers' files, and then PostgreSQL's again until it is large enough. An empty file at its start gives each
    layer a digest of its own."""
    layers = [base_layer(), *(layer for server in ("nginx", "redis", "postgresql") for layer in package_layers(server))]
    large = layers[-2:]
    while sum(map(len, layers)) < 2.6 * DOWNLOAD_BYTES:
        layers += large
    marked = [layer_of({f"{name}-{at}": ""})[:512] + layer for at, layer in enumerate(layers)]
    return *push(name, marked, {"Env": ["PATH=/bin"]}, level=6), sum(map(len, marked))


def pull(agent: Agent, driver: str, image: str, number: int) -> tuple[float, float]:
    body = job(f"{driver}{number}", "", cpu=1000, memory=64)
    body["Job"]["TaskGroups"][0]["Tasks"][0] |= {"Driver": driver, "Config": {
        "image": image, "command": "true", "network_mode": "none", "auth": [{"username": USER, "password": PASSWORD}]}}
    os.sync()
    began, busy = time.monotonic(), busy_seconds()
    agent.api("/v1/jobs", body)
    until("it has run", lambda: agent.allocs(body["Job"]["ID"], "complete"), 300, step=0.02)
    return time.monotonic() - began, busy_seconds() - busy


def cold_pull(cluster: Cluster) -> None:
    engine = Engine(cluster)
    try:
        engine.start()
        engine.publish()
        agent = cluster.single(top=COLLECT_AT_ONCE)
        image, download_bytes, unpacked_bytes = make_image("large")
        layers = agent.data_dir / "client/drivers/oci/layers"
        results: dict[str, list[tuple[float, float]]] = {"docker": [], "oci": []}
        for number in range(ROUNDS):
            for driver, times in results.items():
                times.append(pull(agent, driver, image, number))
                until("the image is collected", lambda: not engine.images() and not list(layers.glob("*")), step=0.5)
    finally:
        engine.close()
    medians = {driver: [statistics.median(each) for each in zip(*times)] for driver, times in results.items()}
    for driver, (seconds, busy) in medians.items():
        print(f"pull: {download_bytes / 1e6:.0f} MB, {unpacked_bytes / 1e6:.0f} MB unpacked, with {driver}: "
              f"{seconds:.1f} s and {busy:.1f} s of processor time, the median of {ROUNDS}")
    assert medians["oci"][0] < medians["docker"][0], "the oci driver is no faster than Docker"


if __name__ == "__main__":
    isolate()
    run_chosen(cold_pull)
