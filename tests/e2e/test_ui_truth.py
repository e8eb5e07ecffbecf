"""The web page says what is so: when the agent freezes, when a token sees only a part, and when things change."""

import contextlib
import signal

from browser import ENTER, ESCAPE
from harness import job, until
from support import FOREVER, NO_RESTART, block, events, group, http_status, node_id, running, submit, task
from web_page import MARKUP, PageTest

DC1, FAR = 'datacenters = ["dc1"]', 'datacenters = ["far"]'


class Truth(PageTest):
    @classmethod
    def setUpClass(cls):
        cls.start()

    @contextlib.contextmanager
    def frozen(self):
        self.agent.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.agent.process.send_signal(signal.SIGCONT)

    def test_a_frozen_agent_gets_a_banner_and_is_sent_nothing_that_was_cancelled(self):
        browser = self.browser
        self.agent.api("/v1/jobs", job("frozen", "true", ParameterizedJob={}))
        self.visit("/ui/jobs/frozen@default", "Launches")
        browser.value("window.writes = [], window.fetch = ((real) => (path, options) => "
                      "(options.method === 'GET' || writes.push(path), real(path, options)))(window.fetch)")
        with self.frozen():
            self.act("Stop")
            browser.shows("Nothing has been sent yet", within="dialog")
            browser.shows("Not live", "has not answered since", within="#trouble")
            self.assertEqual(browser.value("document.querySelector('main').className"), "stale")
            browser.click("Cancel", "dialog")
        self.agent.api("/v1/jobs", job("frozen", "true", ParameterizedJob={}, Priority=61))
        browser.shows("Priority\n61")
        until("it is live again", lambda: not browser.text("#trouble"))
        self.assertEqual(browser.value("writes"), [])
        self.assertFalse(self.agent.api("/v1/job/frozen")["Stop"])

    def test_a_change_that_is_sent_and_not_answered_says_so_and_cannot_be_cancelled(self):
        browser = self.browser
        self.agent.api("/v1/jobs", job("slow", "true", ParameterizedJob={}))
        self.visit("/ui/jobs/slow@default", "Launches")
        # The write waits on its way, as it would if the agent froze just after the dialog's check.
        browser.value("window.fetch = ((real) => async (path, options) => (options.method === 'GET' || "
                      "await new Promise(go => window.release = go), real(path, options)))(window.fetch)")
        self.act("Stop")
        browser.shows("Sent, and waiting for the answer", within="dialog")
        self.assertNotIn("Cancel", browser.text("dialog"))
        browser.click("Close", "dialog")
        browser.shows("has no answer yet", within="#toast")
        browser.value("release()")
        browser.shows("stopped", within=".title")
        until("the notice has gone", lambda: "no answer" not in browser.text("#toast"))

    def test_a_token_that_may_not_see_a_nodes_work_sees_its_true_totals(self):
        self.agent.api("/v1/jobs", job("secret", FOREVER, count=2, memory=490, Datacenters=["far"]))
        self.purge_afterwards("secret")
        running(self.agent, "secret", 2)
        secret = self.token(block("node", 'policy = "write"'))["SecretID"]
        self.sign_in(secret)
        self.visit(self.node_page(self.far), "980 MiB of 1,000 MiB", "98%", "2 allocations here are hidden")
        self.assertNotIn("secret", self.browser.text())
        self.browser.click("Drain")
        self.browser.shows("may not see 2", within="dialog")
        status = self.agent.cli("node", "status", self.far.name, env={"ORCH_TOKEN": secret})
        self.assertRegex(status, r"Memory +1000 MiB +0 MiB +980 MiB +20 MiB")
        self.assertIn("2 allocations are hidden", status)
        self.assertNotIn("hidden", self.agent.cli("node", "status", self.far.name))

    def test_launches_outlive_their_parent_unless_asked_and_stay_listed(self):
        browser, agent = self.browser, self.agent

        def dispatch(name):
            agent.api("/v1/jobs", job(name, FOREVER, ParameterizedJob={}, Datacenters=["dc1"]))
            child = agent.api(f"/v1/job/{name}/dispatch", {})["DispatchedJobID"]
            running(agent, child)
            self.visit(f"/ui/jobs/{name}@default", "1 running")
            browser.click("Stop")
            browser.shows("Those that it has made go on", "its 1 launch that runs", within="dialog")
            return child

        child = dispatch("sweep")
        self.purge_afterwards(child)
        browser.click("Stop", "dialog")
        self.act("Purge")
        browser.shows("Run a job", "purged")
        browser.click("sweep")
        browser.click(child.removeprefix("sweep/"))
        browser.shows("running", within=".title")

        child = dispatch("swept")
        browser.tick("Also stop")
        browser.click("Stop", "dialog")
        until("the launch is stopped", lambda: agent.api(f"/v1/job/{child}")["Stop"])

    def test_a_plan_names_what_it_would_evict(self):
        submit(self.agent, "victim", FAR, "priority = 20", group(task(FOREVER, memory=900)))
        self.purge_afterwards("victim")
        [victim] = running(self.agent, "victim")
        source = block('job "guard"', FAR, 'type = "system"', 'namespace = "ops"', group(task(FOREVER, memory=900)))
        self.agent.cli("namespace", "apply", "ops")
        for secret, texts in ((self.agent.token, (victim["ID"][:8], "victim")),
                              (self.token(block('namespace "ops"', 'policy = "write"'))["SecretID"], ("not see any",))):
            self.sign_in(secret)
            self.visit("/ui/run", "Plan first")
            self.browser.write(source)
            self.browser.click("Plan")
            self.browser.shows("1 create", "would evict 1 allocation", *texts)

    def test_a_canary_that_fails_is_shown_as_such_and_so_is_its_rollout(self):
        browser = self.browser
        self.purge_afterwards("canary")
        update = block("update", "canary = 1", 'min_healthy_time = "0s"', "auto_revert = true")
        submit(self.agent, "canary", DC1, update, group(task(FOREVER)))
        self.visit("/ui/jobs/canary@default", "successful")
        submit(self.agent, "canary", DC1, update.replace('"0s"', '"1m"'),
               group(block("restart", 'delay = "1h"', 'interval = "24h"'), task("exit 3")))
        browser.shows("Exit Code: 3", within=".suspect")
        self.visit("/ui/waiting", "its tasks to start")
        self.visit("/ui/jobs/canary@default", "Deployment of version 1")
        self.act("Fail")
        browser.shows("rollout reverted", within=".title")
        until("the canary has ended", lambda: self.agent.allocs("canary", "complete"))
        browser.shows("stoppedcanary", "Exit Code: 3", within="[data-name=Allocations]")
        self.assertNotIn("complete", browser.text("[data-name=Allocations]") + browser.text("[data-name=Groups]"))
        self.visit("/ui/jobs?state=failed", "canary", "rollout reverted")

    def test_a_failing_checks_output_is_shown_with_the_deployment_the_allocation_and_the_service(self):
        self.purge_afterwards("checked")
        script = self.cluster.write("check", f"echo '{MARKUP}'; exit 2")
        check = block("check", 'type = "script"', 'command = "/bin/sh"', f'args = ["{script}"]', 'interval = "1s"',
                      'timeout = "50s"')
        submit(self.agent, "checked", DC1, block("update", 'min_healthy_time = "0s"'),
               group(NO_RESTART, task(FOREVER, block("service", 'name = "db"', check))))
        [alloc] = running(self.agent, "checked")
        for path in ("jobs/checked@default", f"allocations/{alloc['ID']}"):
            self.visit(f"/ui/{path}", "failure", MARKUP)
        self.act("Restart")
        until("it is restarted", lambda: "Restart Signaled" in events(self.agent, alloc))
        self.visit("/ui/jobs/checked@default", "Deployment of version 0")
        self.act("Fail")
        self.browser.shows("rollout failed", within=".title")
        self.visit("/ui/jobs", "rollout failed")

    def test_waiting_lists_a_reschedule_and_a_promotion(self):
        self.purge_afterwards("retried", "promoted")
        submit(self.agent, "retried", DC1, group(NO_RESTART, block("reschedule", 'delay = "1h"'), task("exit 1")),
               kind="batch")
        update = block("update", "canary = 1", 'min_healthy_time = "0s"')
        submit(self.agent, "promoted", DC1, update, group(task(FOREVER)))
        self.visit("/ui/jobs/promoted@default", "successful")
        submit(self.agent, "promoted", DC1, update, group(task(f"true; {FOREVER}")))
        self.visit("/ui/waiting", "retried\tdefault\ta reschedule", "promoted\tdefault\tpromotion", "Why retried waits")
        self.assertNotIn("Nothing waits", self.browser.text())
        self.browser.click("promoted")
        self.act("Promote")
        self.browser.shows("successful", within="[data-name='Deployment of version 1']")

    def test_what_a_deleted_token_saw_is_not_drawn_again_offline(self):
        browser, token = self.browser, self.token(block('namespace "default"', 'policy = "read"'))
        self.agent.api("/v1/jobs", job("private", "true", ParameterizedJob={}))
        self.sign_in(token["SecretID"])
        self.visit("/ui/jobs", "private")
        self.agent.api(f"/v1/acl/token/{token['AccessorID']}", method="DELETE")
        browser.shows("This needs a token")
        self.addCleanup(browser.set_offline, False)
        browser.set_offline(True)
        browser.shows("Not live", within="#trouble")
        browser.value("document.dispatchEvent(new Event('visibilitychange'))")
        browser.click("Theme", "header")
        browser.click("Theme", "header")
        self.assertNotIn("private", browser.value("document.body.textContent"))

    def test_escape_leaves_a_search_field_with_its_text(self):
        self.visit("/ui/clients", self.near.name, "a-node-with")
        self.browser.press("/near" + ESCAPE)
        self.assertEqual(self.browser.value("[document.querySelector('input').value, document.activeElement.tagName]"),
                         ["near", "MAIN"])
        self.assertNotIn("a-node-with", self.browser.text("main"))

    def test_a_purge_is_refused_for_a_job_that_was_started_again(self):
        agent, body = self.agent, job("revived", "true", ParameterizedJob={})
        agent.api("/v1/jobs", body)
        agent.api("/v1/job/revived", method="DELETE")
        index = agent.api("/v1/job/revived")["JobModifyIndex"]
        self.visit("/ui/jobs/revived@default")
        self.browser.click("Purge")
        agent.api("/v1/jobs", body)
        self.browser.click("Purge", "dialog")
        self.browser.shows("has been started again", "Nothing was sent", within="dialog")
        self.assertEqual(http_status(agent, f"/v1/job/revived?purge=true&check_index={index}", method="DELETE"), 409)
        self.assertFalse(agent.api("/v1/job/revived")["Stop"])

    def test_a_drain_that_has_finished_is_not_said_to_be_cancelled(self):
        agent, gate = self.agent, self.cluster.dir / "finish"
        path = f"/v1/node/{node_id(agent, self.far)}"
        self.addCleanup(agent.api, path + "/eligibility", {"Eligibility": "eligible"})
        agent.api("/v1/jobs", job("lingers", f"until [ -e {gate} ]; do sleep 0.05; done", Datacenters=["far"]))
        running(agent, "lingers")
        self.visit(self.node_page(self.far))
        self.act("Drain")
        self.browser.shows("Batch work may finish")
        self.browser.click("Cancel drain")
        index = agent.api(path)["ModifyIndex"]
        gate.touch()
        until("the drain has finished", lambda: not agent.api(path)["Drain"])
        self.browser.click("Cancel drain", "dialog")
        self.browser.shows("has finished since you opened this", within="dialog")
        self.assertEqual(http_status(agent, f"{path}/drain?check_index={index}", {"MarkEligible": True}), 409)
        self.assertEqual(agent.api(path)["SchedulingEligibility"], "ineligible")

    def test_an_edit_warns_of_anothers_change_and_keeps_a_scaling(self):
        browser, agent = self.browser, self.agent
        self.purge_afterwards("shared")
        submit(agent, "shared", DC1, group(task(FOREVER)))
        until("it is scaled", lambda: agent.api("/v1/job/shared/scale", {"Count": 2, "Target": {"Group": "g"}}))
        self.visit("/ui/run?job=shared&namespace=default", "Plan first")
        browser.write(browser.written().replace(DC1, DC1 + "\npriority = 70"))
        browser.click("Plan")
        browser.shows("g has been scaled to 2, and the file says 1")
        self.assertNotIn("Count", browser.text(".diff"))

        theirs = {**agent.api("/v1/job/shared"), "Meta": {"by": "another"}}
        agent.api("/v1/jobs", {"Job": theirs})
        browser.click("Run")
        browser.shows("has changed since this plan")
        browser.click("Plan")
        browser.shows("You began with version 1", "is now at version 2", "another")
        self.assertEqual(browser.value("document.querySelector('main button:disabled').textContent"), "Run")
        browser.tick("Run mine")
        browser.click("Run")
        browser.shows("Priority\n70")
        self.assertEqual(agent.api("/v1/job/shared")["TaskGroups"][0]["Count"], 2)

        browser.click("Scale")
        agent.api("/v1/jobs", {"Job": theirs})
        browser.fill("//dialog//input", "1" + ENTER)
        browser.shows("has been changed since you opened this", within="dialog")

    def test_a_burst_of_output_keeps_the_lines_before_its_last(self):
        browser, gate = self.browser, self.cluster.dir / "burst"
        self.purge_afterwards("burst")
        body = job("burst", f"echo BEGIN; until [ -e {gate} ]; do sleep 0.05; done; seq 1 200000; echo END; {FOREVER}")
        body["Job"]["TaskGroups"][0]["Tasks"][0]["LogConfig"]["MaxFileSizeMB"] = 5
        self.agent.api("/v1/jobs", body)
        [alloc] = running(self.agent, "burst")
        whole = "".join(f"{line}\n" for line in ("BEGIN", *range(1, 200001), "END"))

        def log():
            return until("it has ended", lambda: browser.value(
                "(text => text?.endsWith('END\\n') && text)(document.querySelector('.log')?.textContent)"))

        self.visit(f"/ui/allocations/{alloc['ID']}")
        until("it follows", lambda: browser.value("document.querySelector('.log')?.textContent") == "BEGIN\n")
        gate.touch()
        self.assertTrue(log() == whole)
        self.assertNotIn("Only the end", browser.text("main"))

        self.visit(f"/ui/allocations/{alloc['ID']}", "Only the end of a long log is shown")
        self.assertTrue(whole.endswith("\n" + log()) and len(log()) > 200000)
        browser.click("Show all")
        until("all of it is shown", lambda: log() == whole)
        browser.click("Download")
        self.assertTrue(browser.downloaded(f"{alloc['ID'][:8]}.t.stdout.log") == whole.encode())
