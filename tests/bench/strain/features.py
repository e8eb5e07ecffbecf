"""DNS, volumes and templates, at their largest."""

import socket
import struct

from harness import until
from measuring import exact_cpu_seconds, settle
from strain.rig import Figures, Rig, cost, first_task, now, offering, plan_turn, put_all, service


def dns(rig: Rig) -> Figures:
    def query_ms(name: str) -> float:
        question = b"".join(bytes([len(label)]) + label.encode() for label in (name, "service", "consul", ""))
        with socket.socket(type=socket.SOCK_DGRAM) as resolver:
            resolver.settimeout(10)
            resolver.connect((server.host, rig.dns_ports[server.name]))
            before, asked, deadline = exact_cpu_seconds(server), 0, now() + 4
            while asked < 10_000 and now() < deadline:
                resolver.send(struct.pack(">6H", asked, 0x100, 1, 0, 0, 0) + question + struct.pack(">2H", 1, 1))
                number, flags, _, answers = struct.unpack_from(">4H", resolver.recv(65_535))
                assert (number, flags & 0xF) == (asked, 0) and answers, f"no address for {name}"
                asked += 1
        return (exact_cpu_seconds(server) - before) * 1000 / asked

    server = rig.leader(dns=True)
    rig.fleet(100)
    figures: Figures = {}
    for name, count, goal in (("few", 10, 0.05), ("many", 10_000, 0.2)):
        server.api("/v1/jobs", service(name, count, group=offering(name)))
        until("all are registered", lambda: len(server.api(f"/v1/service/{name}")) == count, step=0.5)
        settle(server)
        figures[f"DNS query of {count:,} instances: CPU, ms"] = query_ms(name), goal
    return figures


def volumes(rig: Rig) -> Figures:
    """2,000 dynamic volumes on one node, and a plan that gives each instance one of them."""
    def create(numbers: range) -> None:
        put_all(server, "/v1/volume/host/create", [{"Volume": {"Name": f"data[{n}]"}} for n in numbers])

    server = rig.leader()
    rig.cluster.client([server], "cpu_total_compute = 1000000\nmemory_total_mb = 1000000\ndisk_total_mb = 1000000\n"
                                 "disk_free_mb = 1000000")
    costs = [cost(server, lambda: create(range(first, first + 500))) for first in range(0, 2000, 500)]
    asking = {"Volumes": {"v": {"Type": "host", "Source": "data", "PerAlloc": True}}}
    return {"creating the last 500 of a node's 2,000 volumes: CPU, ms each": (2 * costs[-1], 1),
            "`job plan` with 2,000 volumes: turn, ms": plan_turn(server, service("own", 2000, group=asking))}


def templates(rig: Rig) -> Figures:
    """Each task's template has a variable, and every instance of the task's own service."""
    def await_files(value: str) -> None:
        def rendered() -> int:
            texts = (path.read_text().split() for path in client.data_dir.glob("alloc/*/t/local/peers"))
            return sum(words[:1] == [value] and len(words) == 501 for words in texts)
        until(f"500 files have the value {value} and 500 peers", lambda: rendered() == 500, 90, step=0.3)

    def change(value: str) -> None:
        server.api("/v1/var/nomad/jobs/peers", {"Items": {"value": value}})
        await_files(value)

    server = rig.leader()
    sizes = "cpu_total_compute = 100000\nmemory_total_mb = 100000\ndisk_total_mb = 100000"
    client = rig.cluster.client([server], sizes)
    server.api("/v1/var/nomad/jobs/peers", {"Items": {"value": "old"}})
    body = service("peers", 500, group={"Networks": [{"DynamicPorts": [{"Label": "p"}]}],
                                        "Services": [{"Name": "peers", "Provider": "nomad", "PortLabel": "p"}]})
    text = ('{{ with nomadVar "nomad/jobs/peers" }}{{ .value }}{{ end }}\n'
            '{{ range nomadService "peers" }}{{ .Address }}:{{ .Port }}\n{{ end }}')
    first_task(body)["Templates"] = [{"DestPath": "local/peers", "ChangeMode": "noop", "EmbeddedTmpl": text}]
    server.api("/v1/jobs", body)
    await_files("old")
    until("it is deployed", lambda: server.api("/v1/job/peers/deployment")["Status"] == "successful", 60, step=0.5)
    return {"one variable in 500 tasks' templates: client CPU, s": (cost(client, lambda: change("new")), 0.3)}


CASES = [dns, volumes, templates]
