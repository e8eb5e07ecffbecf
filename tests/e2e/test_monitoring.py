"""The event stream and the metrics."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from harness import Agent, ClusterTest, job, until
from support import FOREVER, Json, group, http_status, submit, task


def next_events(stream) -> list[Json]:
    return until("a line with events", lambda: json.loads(stream.readline()).get("Events"))


def gauges(agent: Agent, name: str, **labels: str) -> list[float]:
    return [each["Value"] for each in agent.api("/v1/metrics")["Gauges"]
            if each["Name"] == name and labels.items() <= each["Labels"].items()]


class Monitoring(ClusterTest):
    def test_the_event_stream_follows_a_job_and_replays(self):
        cluster = self.cluster
        agent = cluster.single()

        def until_complete(stream) -> list[Json]:
            events: list[Json] = []
            while not any(e["Payload"].get("Allocation", {}).get("ClientStatus") == "complete" for e in events):
                events += next_events(stream)
            return events

        path = "/v1/event/stream?topic=Job:watched&topic=Allocation:watched"
        with agent.open(path) as stream:
            agent.api("/v1/jobs", job("other", "true"))
            agent.api("/v1/jobs", job("watched", "true"))
            live = until_complete(stream)
        assert (live[0]["Topic"], live[0]["Type"], live[0]["Key"]) == ("Job", "JobRegistered", "watched")
        assert live[0]["Payload"]["Job"]["ID"] == "watched"
        assert {e["Payload"]["Allocation"]["JobID"] for e in live if e["Topic"] == "Allocation"} == {"watched"}
        assert [e["Index"] for e in live] == sorted(e["Index"] for e in live)
        with agent.open(f"{path}&index={live[0]['Index']}") as stream:
            replayed = until_complete(stream)
        assert [(e["Index"], e["Type"]) for e in replayed] == [(e["Index"], e["Type"]) for e in live]

    def test_prometheus_metrics_count_what_runs(self):
        cluster = self.cluster
        agent = cluster.single()
        submit(agent, "web", group(task(FOREVER), count=2))

        def values(name: str, label: str = "") -> list[float]:
            with agent.open("/v1/metrics?format=prometheus") as response:
                assert response.headers["Content-Type"].startswith("text/plain")
                lines = response.read().decode().splitlines()
            return [float(line.split()[-1]) for line in lines if line.startswith(name + "{") and label in line]

        until("the job is counted", lambda: values("nomad_nomad_job_summary_running", 'job="web"') == [2])
        until("the jobs are counted", lambda: values("nomad_nomad_job_status_running") == [1])
        assert agent.api("/v1/metrics")["Gauges"]
        health = agent.api("/v1/agent/health")
        assert health["server"]["ok"] and health["client"]["ok"]

    def test_events_keep_to_their_namespace_and_follow_a_job_to_its_end(self):
        agent = self.cluster.single()
        agent.cli("namespace", "apply", "team")
        with agent.open("/v1/event/stream?topic=Job&namespace=team") as stream:
            agent.api("/v1/jobs", job("elsewhere", "true"))
            agent.api("/v1/jobs", job("ours", "true", Namespace="team"))
            seen = next_events(stream)
            while seen[-1]["Payload"]["Job"]["Status"] != "dead":
                seen += next_events(stream)
            assert [(e["Key"], e["Payload"]["Job"]["Status"]) for e in seen] == [
                ("ours", "pending"), ("ours", "running"), ("ours", "dead")]
            agent.cli("job", "stop", "-purge", "-namespace", "team", "ours")
            assert next_events(stream)[0]["Type"] == "JobDeregistered"
        with agent.open("/v1/event/stream?topic=Node&index=1") as stream:
            [event] = next_events(stream)
            assert event["Type"] == "NodeRegistration" and not event["Payload"]["Node"].get("SecretID")
        assert http_status(agent, "/v1/event/stream?topic=Jbo") == 400
        assert http_status(agent, "/v1/event/stream?index=soon") == 400

    def test_a_small_buffer_limits_replay_and_not_a_reader_that_keeps_up(self):
        server = self.cluster.server(server="event_buffer_size = 3")
        with server.open("/v1/event/stream?topic=Job") as stream, ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda n: server.api("/v1/jobs", job(f"j{n}", "true", ParameterizedJob={})), range(200)))
            live = [next_events(stream)[0]["Key"] for _ in range(200)]
        assert len(set(live)) == 200
        with server.open("/v1/event/stream?topic=Job&index=1") as stream:
            assert [next_events(stream)[0]["Key"] for _ in range(3)] == live[-3:]

    def test_waiting_work_is_measured_and_no_fault_is_counted(self):
        agent = self.cluster.single(client="memory_total_mb = 256")
        odd = 'a"b\\c'
        agent.api("/v1/jobs", job(odd, FOREVER, count=3, memory=200))
        until("two wait", lambda: gauges(agent, "nomad.nomad.job_summary.queued", job=odd) == [2])
        until("they are blocked", lambda: gauges(agent, "nomad.nomad.blocked_evals.total_blocked") == [1])
        assert sum(gauges(agent, "nomad.nomad.blocked_evals.memory")) == 400
        assert gauges(agent, "nomad.client.unallocated.memory") == [56]
        until("it ages", lambda: gauges(agent, "orch.scheduler.oldest_waiting_seconds")[0] > 0)
        with agent.open("/v1/metrics?format=prometheus") as response:
            lines = response.read().decode().splitlines()
        sample = r'[a-zA-Z_]+\{(?:[a-z_]+="(?:[^"\\]|\\.)*",?)*\} [0-9.e+]+'
        assert [line for line in lines if not re.fullmatch(f"# (HELP|TYPE) .*|{sample}", line)] == []
        assert any('job="a\\"b\\\\c"' in line for line in lines)
        types = [line for line in lines if line.startswith("# TYPE")]
        assert len(types) == len(set(types))
        for fault in ("audit_repairs", "rejected_placements"):
            assert [line.split()[-1] for line in lines if line.startswith(f"orch_scheduler_{fault}_total")] == ["0"]
        assert http_status(agent, "/v1/metrics?format=xml") == 400
