"""Work can be finished in the web page: finding a failure, going back, editing, and seeing what holds work up."""

import json
import time
import urllib.parse

from browser import ENTER
from harness import job, until
from support import FOREVER, block, group, http_status, node_id, running, submit, task
from web_page import PageTest

DC1, FAR = 'datacenters = ["dc1"]', 'datacenters = ["far"]'
ONCE = {"RestartPolicy": {"Attempts": 0, "Mode": "fail"}, "ReschedulePolicy": {"Attempts": 0, "Unlimited": False}}


class Work(PageTest):
    @classmethod
    def setUpClass(cls):
        cls.start(with_down_node=True)

    def rows(self, column=0, within="main"):
        return self.browser.value(f"[...document.querySelectorAll({json.dumps(within + ' tbody tr')})]"
                                  f".map(row => row.cells[{column}].textContent)")

    def test_the_one_failed_launch_among_300_is_counted_found_and_the_newest_come_first(self):
        browser, agent, launches = self.browser, self.agent, "[data-name=Launches]"
        body = job("sweep", "exit 1", group=ONCE, ParameterizedJob={"MetaRequired": ["sample"]})

        def dispatch(number):
            return agent.api("/v1/job/sweep/dispatch", {"Meta": {"sample": f"s{number}x"}})["DispatchedJobID"]

        agent.api("/v1/jobs", body)
        failed = dispatch(0)
        # The others wait, which costs the machine less than running them.
        body["Job"]["Datacenters"] = ["nowhere"]
        agent.api("/v1/jobs", body)
        names = [name.removeprefix("sweep/") for name in (failed, *map(dispatch, range(1, 300)))]
        self.addCleanup(until, "none waits", lambda: not agent.api("/v1/queue?job=sweep"))
        self.addCleanup(agent.api, "/v1/job/sweep/children/stop", {})
        self.visit("/ui/jobs/sweep@default", "all 300", "pending 299", "failed 1", "100 of 300")
        self.assertEqual(self.rows(within=launches), names[:-101:-1])
        browser.click("Next page")
        until("the next are shown", lambda: self.rows(within=launches) == names[-101:-201:-1])
        browser.click("failed")
        until("only it is shown", lambda: self.rows(within=launches) == names[:1])
        browser.click("all")
        browser.fill("//input", "S170X")
        until("it is found by its meta", lambda: self.rows(within=launches) == [names[170]])
        self.visit("/ui/jobs?state=failed", "299 pending, 1 failed")
        for query in ("state=dead", "per_page=0", "per_page=1001", "next_token=-1", "parent=sweep&namespace=*"):
            self.assertEqual(http_status(agent, f"/v1/jobs/survey?{query}"), 400, query)

    def test_a_periodic_job_shows_its_schedule_and_its_next_launch(self):
        periodic = {"Spec": "0 3 1 1 * 2099", "TimeZone": "Europe/Paris"}
        self.agent.api("/v1/jobs", job("yearly", "true", Periodic=periodic))
        self.visit("/ui/jobs/yearly@default", "0 3 1 1 * 2099 in Europe/Paris")
        self.assertRegex(self.browser.text(".facts"), r"Next launch\n.*209[89].*\(in \d+ days\)")
        self.act("Launch now")
        self.browser.shows("succeeded 1")
        self.act("Stop")
        self.browser.shows("None: it is stopped")

    def test_a_job_is_reverted_to_a_version_that_is_listed_with_its_changes(self):
        for priority in (41, 42):
            self.agent.api("/v1/jobs", job("versioned", "true", ParameterizedJob={}, Priority=priority,
                                           group={"ShutdownDelay": priority * 10**9}))
        self.visit("/ui/jobs/versioned@default")
        self.browser.click("Versions")
        self.browser.shows("Version 0", 'Priority: "41" → "42"', 'ShutdownDelay: "41s" → "42s"')
        self.act("Revert")
        self.browser.shows("Version 2", 'Priority: "42" → "41"')
        self.assertEqual(self.agent.api("/v1/job/versioned")["Priority"], 41)

    def test_the_nodes_that_lack_docker_are_named_with_the_reason(self):
        path = f"/v1/node/{node_id(self.agent, self.near)}"
        reason = until("it is probed", lambda: self.agent.api(path)["Drivers"].get("docker"))["HealthDescription"]
        self.assertIn("no-engine", reason)
        self.visit("/ui/plugins", self.near.name, reason)
        self.browser.click("docker")
        self.browser.shows("not healthy 2", f"{self.near.name}\tnot detected\t{reason}", self.far.name)
        self.visit("/ui/plugins/raw_exec", "not healthy 0", "No node matches")

    def test_the_limit_of_a_quota_that_holds_work_back_is_marked(self):
        limits = [{"Region": "global", "RegionLimit": {"CPU": 25, "MemoryMB": 500}}]
        self.agent.api("/v1/quota", {"Name": "small", "Limits": limits})
        self.agent.api("/v1/namespace/limited", {"Name": "limited", "Quota": "small"})
        self.agent.api("/v1/jobs", job("queue", FOREVER, count=5, Namespace="limited", Datacenters=["dc1"]))
        self.purge_afterwards("queue", namespace="limited")
        self.visit("/ui/quotas", "for limited", "The first that it holds back is queue", "There is room, but its quota")
        self.browser.shows("20 MHz of 25 MHz", "80%", "holds back 3 allocations", within=".meter")
        self.assertNotIn("holds back", self.browser.text(".meter + .meter"))
        self.assertEqual(self.agent.api("/v1/queue?namespace=limited&reason=full"), [])
        self.assertEqual(http_status(self.agent, "/v1/queue?reason=ful"), 400)

    def test_a_drain_shows_its_end_and_why_it_is_stuck(self):
        browser, path = self.browser, f"/v1/node/{node_id(self.agent, self.far)}"
        submit(self.agent, "pinned", FAR, group(task(FOREVER), count=2))
        self.purge_afterwards("pinned")
        running(self.agent, "pinned", 2)
        self.visit(self.node_page(self.far), "64 MiB of 1,000 MiB", "overridden", "memory_total_mb")
        browser.click("Drain")
        browser.fill("//dialog//input", "6000" + ENTER)
        browser.shows("It ends by", "(in 4 days)", "1 left", "a replacement for it has no place", "1 waiting")
        self.assertEqual(self.agent.api(path)["DrainStrategy"]["Deadline"], 6000 * 60 * 10**9)
        self.visit("/ui/clients", "ends in 4 days")
        browser.click(self.far.name)
        self.act("Cancel drain")
        browser.shows("Last drain\ncanceled at")
        self.assertEqual(self.agent.api(path)["SchedulingEligibility"], "eligible")

    def test_a_node_that_is_down_says_since_when(self):
        [lost] = [node for node in self.agent.api("/v1/nodes") if node["Status"] == "down"]
        since = time.strftime("%M:%S", time.localtime(self.agent.api(f"/v1/node/{lost['ID']}")["StatusUpdatedAt"]))
        self.visit("/ui/")
        self.browser.shows(lost["Name"], "since", since, within="[data-name=Down]")
        self.browser.click(lost["Name"])
        self.browser.shows("Down since", since, within=".facts")

    def test_the_fullest_of_nodes_that_are_all_nearly_full_comes_first(self):
        self.purge_afterwards("fill-dc1", "fill-far")
        for datacenter, cpu in (("dc1", 3964), ("far", 3984)):
            self.agent.api("/v1/jobs", job(f"fill-{datacenter}", FOREVER, cpu=cpu, Datacenters=[datacenter]))
        self.visit("/ui/", "99.6%", "99.1%")
        self.assertEqual(self.rows(within="[data-name=Fullest]"), [self.far.name, self.near.name])

    def test_an_edited_job_keeps_the_namespace_region_and_variables_that_it_was_run_with(self):
        browser, agent = self.browser, self.agent
        agent.cli("namespace", "apply", "staging")
        source = block('variable "note"', "type = string") + block('variable "title"') + block(
            'job "moved"', 'namespace = "default"', 'region = "eu"', "meta = { note = var.note, title = var.title }",
            block("parameterized"), 'type = "batch"', group(task("true")))
        path = self.cluster.write("moved.hcl", source)
        values = self.cluster.write("values.hcl", 'note = "file"\ntitle = "file"')
        agent.cli("job", "run", "-region", "global", "-var-file", values, path)
        agent.cli("job", "run", "-region", "global", "-namespace", "staging", "-var-file", values,
                  "-var", 'note={"a": "${b}"}', "-var", "title=[prod] hello", path)
        agent.api("/v1/jobs?namespace=staging", job("other", "true", ParameterizedJob={}))
        self.visit("/ui/run?job=moved&namespace=staging", "-var note")
        browser.write(source.replace('"moved"', '"other"'))
        browser.click("Plan")
        browser.shows("other, which is another job", within=".problem")
        browser.write(source.replace('"batch"', '"batch"\npriority = 60'))
        browser.click("Plan")
        browser.shows("the job is in staging and stays there")
        browser.click("Run")
        until("it is changed", lambda: agent.api("/v1/job/moved?namespace=staging")["Version"])
        edited = agent.api("/v1/job/moved?namespace=staging")
        self.assertEqual((edited["Priority"], edited["Meta"]), (60, {"note": '{"a": "${b}"}', "title": "[prod] hello"}))
        self.assertEqual(agent.api("/v1/job/moved")["Version"], 0)

    def test_a_job_from_hcls_json_form_or_from_the_api_is_edited(self):
        tasks = {"t": {"driver": "raw_exec", "config": {"command": "${var.program}"}}}
        source = json.dumps({"variable": {"program": {"default": "true"}}, "job": {"form": {
            "type": "batch", "priority": 33, "parameterized": {}, "group": {"g": {"task": tasks}}}}})
        self.agent.cli("job", "run", "-var", "program=false", self.cluster.write("form.json", source))
        self.agent.api("/v1/jobs", job("plain", "true", ParameterizedJob={}, Priority=33))
        for name, key in (("form", '"priority"'), ("plain", '"Priority"')):
            self.visit(f"/ui/run?job={name}&namespace=default", "Plan first")
            self.browser.write(self.browser.written().replace(f"{key}: 33", f"{key}: 34"))
            self.browser.click("Plan")
            self.browser.shows('Priority: "33" → "34"')
            self.assertNotIn("command", self.browser.text(".diff"))
            self.browser.click("Run")
            self.browser.shows("Priority\n34")

    def test_edits_outlast_a_reload_and_back_and_a_wrong_line_is_marked(self):
        browser, source = self.browser, 'job "typed" {\n\n  gruop "g" {}\n}'
        self.visit("/ui/run", "Plan first")
        example = browser.written()
        browser.write(source)
        browser.fill("//textarea[@aria-label='Variables']", "# mine")
        self.visit("/ui/run", "Your edits are kept")
        browser.click("Nodes", "nav")
        browser.call("/back", {})
        self.assertEqual(browser.written(), source)
        self.assertEqual(browser.value("document.querySelector('[aria-label=Variables]').value"), "# mine")
        browser.click("Plan")
        browser.shows("gruop", within=".problem")
        self.assertEqual(browser.text(":has(> .wrong) .CodeMirror-linenumber"), "3")
        browser.click("Discard edits")
        until("the example is back", lambda: browser.written() == example)
        self.assertEqual(browser.value("document.querySelector('[aria-label=Variables]').value"), "")

    def test_a_job_is_run_in_the_namespace_that_is_chosen(self):
        self.agent.cli("namespace", "apply", "chosen")
        self.visit("/ui/run", "Plan first")
        self.browser.call(self.browser.find("//option[.='chosen']") + "/click", {})
        self.browser.click("Plan")
        self.browser.shows("In the namespace chosen")
        self.browser.click("Run")
        self.browser.shows("Namespace\nchosen", "succeeded")

    def test_a_user_of_one_namespace_lands_on_its_jobs_and_runs_one_there(self):
        self.agent.cli("namespace", "apply", "team")
        for namespace in ("team", "default"):
            self.agent.api("/v1/jobs", job(f"of-{namespace}", "true", Namespace=namespace, ParameterizedJob={}))
        self.sign_in(self.token(block('namespace "team"', 'policy = "write"'))["SecretID"])
        self.visit("/ui/", "of-team", "all 1")
        self.assertNotIn("of-default", self.browser.text())
        self.assertEqual(urllib.parse.urlparse(self.browser.value("location.href")).path, "/ui/jobs")
        self.browser.click("Run a job")
        self.browser.click("Plan")
        self.browser.shows("In the namespace team")
        for path, text in (("waiting", "Nothing waits"), ("history", "Nothing ended"), ("services", "No service"),
                           ("jobs/of-team@team", "Launches"), ("jobs/of-default@default", "This needs a token")):
            self.visit(f"/ui/{path}", text)
