"""Admission plugins: every way of submitting a job asks them, and none gets past one that is broken."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import ORCH, ROOT, ApiError, ClusterTest, job, until
from support import block, build_sample, group, http_status, job_file, lines_of, task

REGISTER, PLAN, VALIDATE, REVERT, SCALE, DISPATCH, LAUNCH = range(7)
REFUSED = "refused by the admission plugin judge: not today"


class AdmissionTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.file = build_sample(self.cluster, "judge", source="admission_plugin.c")
        self.verdict, self.go = self.cluster.dir / "verdict", self.cluster.dir / "go"

    def config(self, *lines):
        return f'plugin_dir = "{self.cluster.dir}"\n' + block('plugin "judge"', *lines)

    def start(self, *lines):
        self.agent = self.cluster.server(top=self.config(*lines))

    def job(self, name, *lines, verdict="", count=1, kind="service"):
        return job_file(self.cluster, name, block("meta", f'verdict = "{verdict}"'), *lines,
                        group(task("true"), count=count), kind=kind)

    def submit(self, name, *lines, status=0, **options):
        return self.agent.cli("job", "run", "-detach", self.job(name, *lines, **options), status=status)

    def reviews(self):
        path = self.cluster.dir / "reviews"
        return lines_of(path) if path.exists() else []

    def jobs(self):
        return sorted(each["ID"] for each in self.agent.api("/v1/jobs"))

    def is_healthy(self):
        return next(each["Healthy"] for each in self.agent.api("/v1/agent/plugins") if each["Name"] == "judge")

    def reload(self, old="", new=""):
        before = self.agent.log.read_text().count("plugins reloaded")
        self.agent.config.write_text(self.agent.config.read_text().replace(old, new, 1))
        self.agent.process.send_signal(signal.SIGHUP)
        self.agent.wait_for("a reload", lambda: self.agent.log.read_text().count("plugins reloaded") > before)


class Verdicts(AdmissionTest):
    def test_every_way_of_submitting_is_refused_or_warned_alike(self):
        self.start()
        self.submit("web")
        self.submit("web", count=2)
        self.submit("task", block("parameterized"), kind="batch")
        self.submit("nightly", block("periodic", 'crons = ["0 0 1 1 *"]'), kind="batch")
        new = self.job("new")
        ways = [(("job", "validate", new), f"{VALIDATE} new 1"), (("job", "plan", new), f"{PLAN} new 1"),
                (("job", "run", "-detach", new), f"{REGISTER} new 1"),
                (("job", "scale", "-detach", "web", "3"), f"{SCALE} web 3"),
                (("job", "revert", "-detach", "web", "0"), f"{REVERT} web 1"),
                (("job", "dispatch", "-detach", "task"), f"{DISPATCH} task 1"),
                (("job", "periodic", "force", "-detach", "nightly"), f"{LAUNCH} nightly 1")]
        self.verdict.write_text("refuse")
        for command, seen in ways:
            with self.subTest(command):
                self.assertIn(REFUSED, self.agent.cli(*command, status=255 if "plan" in command else 1))
                assert self.reviews()[-1] == seen
        assert self.jobs() == ["nightly", "task", "web"] and self.agent.api("/v1/job/web")["Version"] == 1
        self.verdict.write_text("warn")
        for command, _ in ways:
            with self.subTest(command):
                said = self.agent.cli(*command, status=1 if "plan" in command else 0)
                assert said.count("the admission plugin judge: mind the gap") == 1, said
        assert len(self.jobs()) == 6

    def test_a_job_that_would_be_refused_can_still_be_scaled_down_and_stopped(self):
        self.start('isolation = "none"')
        self.submit("web", count=3)
        self.verdict.write_text("refuse")
        assert REFUSED in self.agent.cli("job", "run", "-preserve-counts", self.job("web"), status=1)
        assert self.reviews()[-1] == f"{REGISTER} web 3"
        self.agent.cli("job", "scale", "-detach", "web", "2")
        self.agent.cli("job", "stop", "-detach", "web")
        assert len(self.reviews()) == 2
        assert REFUSED in self.agent.cli("job", "start", "-detach", "web", status=1)
        self.verdict.write_text("warn")
        assert "mind the gap" in self.agent.cli("job", "start", "-detach", "web")

    def test_a_version_that_would_be_refused_cannot_be_made_the_target_of_automatic_reverts(self):
        self.start()
        self.submit("web")
        self.submit("web", count=2)

        def mark(version, stable):
            return http_status(self.agent, "/v1/job/web/stable", {"JobVersion": version, "Stable": stable})
        self.verdict.write_text("refuse")
        assert mark(0, True) == 400 and self.reviews()[-1] == f"{REVERT} web 1"
        assert [mark(0, False), mark(1, True), mark(7, True)] == [200, 200, 404]
        self.verdict.unlink()
        assert mark(0, True) == 200

    def test_what_only_a_server_sets_is_not_taken_from_the_submitter(self):
        self.start()
        self.submit("task", block("parameterized"), kind="batch")
        child = self.agent.api("/v1/job/task/dispatch", {})["DispatchedJobID"]
        inspected = self.agent.api("/v1/job/" + child) | {"Version": 9}
        self.verdict.write_text("lineage")
        said = self.agent.api("/v1/jobs", {"Job": inspected | {"ID": "copy"}})["Warnings"]
        assert 'parent "", dispatched 0, version 0' in said, said
        said = self.agent.api("/v1/jobs", {"Job": inspected | {"ParentID": "other"}})["Warnings"]
        assert 'parent "task", dispatched 1, version 0' in said, said

    def test_a_job_too_deep_or_large_to_review_is_refused_and_no_plugin_is_blamed(self):
        self.start()
        deep, config = job("deep", "true"), {}
        for _ in range(60):
            config = {"a": config}
        deep["Job"]["TaskGroups"][0]["Tasks"][0]["Config"] = config
        large = job("large", "true", Meta={f"key{n}": "\1" * 4096 for n in range(700)})
        for body, reason in ((deep, "nested more than 64 deep"), (large, "the limit is 15 MiB")):
            with self.subTest(reason), self.assertRaisesRegex(ApiError, f"HTTP 400: .*{reason}"):
                self.agent.api("/v1/jobs", body)
        assert self.is_healthy() and not self.jobs()

    def test_the_example_judges_an_image_as_its_driver_will_read_it(self):
        build_sample(self.cluster, "no_latest", source=ROOT / "examples/plugins/no_latest/no_latest.c")
        agent = self.cluster.server(top=f'plugin_dir = "{self.cluster.dir}"\n' + block('plugin "no_latest"'))
        statuses = {7: 400, True: 400, '${env["a:b"]}': 400, 'redis:${env["a/b:c"]}': 400, "${meta.name}": 400,
                    '${env["a@sha256:b"]}': 400, "${meta.registry}/redis": 400, "${meta.registry}/redis:7": 200,
                    "${meta.name}:7": 200, "redis@sha256:${meta.digest}": 200}
        for image, status in statuses.items():
            body = job("cache", "")
            body["Job"]["TaskGroups"][0]["Tasks"][0] |= {"Driver": "docker", "Config": {"image": image}}
            assert http_status(agent, "/v1/jobs", body) == status, image

    def test_a_slow_review_holds_up_nothing_else_and_outlasts_a_reload(self):
        self.start()
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(self.submit, "slow", verdict="wait")
            until("the review begins", self.reviews)
            self.submit("quick")
            self.reload('plugin "judge" {', 'plugin "judge" {\nisolation = "none"')
            assert self.jobs() == ["quick"]
            self.go.touch()
            slow.result()
        assert self.jobs() == ["quick", "slow"]

    def test_a_job_that_changes_during_its_review_is_reviewed_again(self):
        self.start()
        self.submit("web")
        self.verdict.write_text("wait")
        with ThreadPoolExecutor() as pool:
            scaling = pool.submit(http_status, self.agent, "/v1/job/web/scale", {"Target": {"Group": "g"}, "Count": 9})
            until("the review begins", lambda: len(self.reviews()) == 2)
            self.verdict.unlink()
            self.submit("web", "priority = 60")
            self.verdict.write_text("refuse")
            self.go.touch()
            assert scaling.result() == 400
        assert self.agent.api("/v1/job/web")["TaskGroups"][0]["Count"] == 1

    def test_the_agent_stops_during_a_review(self):
        self.start()
        with ThreadPoolExecutor() as pool:
            slow = pool.submit(self.submit, "slow", verdict="wait", status=1)
            until("the review begins", self.reviews)
            self.agent.stop()
            slow.result()


class Clusters(AdmissionTest):
    def test_a_job_sent_to_a_client_is_judged_by_the_leader_alone(self):
        self.start()
        client = self.cluster.client([self.agent], top=self.config())
        assert REFUSED in client.cli("job", "run", self.job("web", verdict="refuse"), status=1)
        assert len(self.reviews()) == 1
        assert "judge: this agent is not a server" in client.cli("plugin", "list")


class Faults(AdmissionTest):
    def test_no_job_gets_past_a_plugin_that_fails_crashes_or_is_late(self):
        self.start()
        for verdict, reason in (("fail", "the rule book is missing"), ("crash", "died of SIGKILL"),
                                ("wait", "review made no progress for 5s")):
            with self.subTest(verdict):
                said = self.submit(verdict, verdict=verdict, status=1)
                assert "the admission plugin judge failed" in said and reason in said, said
                assert not self.is_healthy()
                self.submit("good")
                assert self.is_healthy()
        assert self.jobs() == ["good"]

    def test_a_job_that_keeps_crashing_a_plugin_does_not_shut_out_the_others(self):
        self.start()
        for _ in range(4):
            assert "died of SIGKILL" in self.submit("poison", verdict="crash", status=1)
        self.submit("good")

    def test_a_plugin_that_hangs_in_the_agent_costs_only_that_job(self):
        self.start('isolation = "none"')
        assert "plugin judge gave no answer within 15s" in self.submit("hung", verdict="hang", status=1)
        assert not self.is_healthy()
        self.submit("good")
        assert self.is_healthy()
        self.go.touch()
        assert self.jobs() == ["good"]

    def test_no_job_gets_past_one_that_does_not_load_until_it_is_repaired(self):
        self.file.chmod(0o666)
        self.start()
        said = self.submit("web", status=1)
        assert "the admission plugin judge did not load" in said and "chmod go-w" in said, said
        self.file.chmod(0o755)
        self.reload()
        self.submit("web")

    def test_nor_past_one_with_bad_settings_until_it_is_disabled(self):
        self.start(block("config", "level = 1"))
        assert "judge did not load" in self.submit("web", status=1)
        self.reload('plugin "judge" {', 'plugin "judge" {\nenabled = false')
        self.submit("web", verdict="refuse")

    def test_an_agent_does_not_start_without_a_plugin_that_is_required(self):
        self.start("required = true")
        self.agent.stop()
        self.file.unlink()
        done = subprocess.run([ORCH, "agent", "-config", self.agent.config], env=self.cluster.env, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=60)
        assert done.returncode == 1 and "the plugin judge is required, and does not load" in done.stdout, done.stdout

    def test_plugin_check_finds_a_missing_reason_and_a_trusted_config(self):
        careless = build_sample(self.cluster, "careless", "-DTRUSTS_CONFIG", source="admission_plugin.c")
        said = subprocess.run([ORCH, "plugin", "check", careless], text=True, capture_output=True, timeout=120,
                              env={**self.cluster.env, "ASAN_OPTIONS": "handle_segv=0",
                                   "TSAN_OPTIONS": "handle_segv=0"}).stdout
        assert said.count("it refuses a job without giving a reason") == 2, said
        assert said.count("FAIL  it judges a job whose config is absent") == 2, said
