"""Job files and agent configurations, through the command line and the API.

Each file in tests/jobfiles has, in expected/, the JSON that Nomad 1.11.3 prints for it. With NOMAD_BINARY set, that
Nomad is asked again. To record a new file: NOMAD_BINARY=... python3 test_job_files.py
"""

import json
import os
import re
import subprocess
import unittest

from harness import HOST, ORCH, ROOT, ApiError, ClusterTest, free_port, job
from support import FOREVER, block, build_sample, driver_of, group, job_file, task, template

FILES = sorted((ROOT / "tests/jobfiles").glob("*.nomad.hcl"))
NOMAD = os.environ.get("NOMAD_BINARY")


def without_empty_fields(value, free_form=False):
    """Fields that are null, zero or empty say nothing, except in what a driver or autoscaler is handed."""
    if isinstance(value, list):
        return [without_empty_fields(item, free_form) for item in value]
    if not isinstance(value, dict) or free_form:
        return value
    return {key: without_empty_fields(item, key in ("Config", "Policy", "Meta"))
            for key, item in value.items() if item or item == {}}


def output_of(binary, path):
    printed = subprocess.run([binary, "job", "run", "-output", path], stdout=subprocess.PIPE, check=True,
                             cwd=path.parent, env={"PATH": os.defpath}).stdout
    return without_empty_fields(json.loads(printed)["Job"])


def expected_path(path):
    return path.parent / "expected" / path.name.replace(".nomad.hcl", ".json")


class Language(unittest.TestCase):
    maxDiff = None

    def test_each_file_gives_the_job_that_nomad_makes_of_it(self):
        self.assertTrue(FILES)
        for path in FILES:
            with self.subTest(path.name):
                expected = output_of(NOMAD, path) if NOMAD else json.loads(expected_path(path).read_text())
                self.assertEqual(output_of(ORCH, path), expected)


class Commands(ClusterTest):
    def test_both_examples_are_valid_with_no_warning_and_overwrite_nothing(self):
        self.cluster.cli("job", "init")
        self.cluster.cli("job", "init", "-short", "short.hcl")
        self.assertNotIn("Warning", self.cluster.cli("job", "validate", "example.nomad.hcl", "short.hcl"))
        self.cluster.write("short.hcl", "# mine")
        self.assertIn("exists", self.cluster.cli("job", "init", "short.hcl", status=1))
        self.assertEqual((self.cluster.dir / "short.hcl").read_text(), "# mine")

    def test_validate_searches_a_folder_and_reports_every_problem_of_every_file(self):
        (self.cluster.dir / "jobs/deep").mkdir(parents=True)
        self.cluster.write("jobs/good.nomad", block('job "good"', group(task(FOREVER))))
        self.cluster.write("jobs/prod.vars.hcl", "a = 1")
        self.cluster.write("jobs/deep/bad.hcl", block('job "bad"', "prioriti = 1", block(
            'task "t"', 'driver = "raw_exec"', block("config", 'comand = "x"', 'args = "y"'))))
        said = self.cluster.cli("job", "validate", "jobs", status=1)
        for words in ('jobs/deep/bad.hcl:2:1: unknown key "prioriti" in job; did you mean "priority"?',
                      'bad.hcl:6:1: the config for the driver raw_exec: unknown key "comand"; did you mean "command"?',
                      "bad.hcl:7:1: the config for the driver raw_exec: args", '"command" is required',
                      "jobs/good.nomad: validation successful", "1 of 2 files are valid"):
            self.assertIn(words, said)

    def test_validate_reads_job_files_of_a_folder_and_passes_over_volume_specifications(self):
        (self.cluster.dir / "jobs").mkdir()
        restarts = block("restart", "attempts = 90", 'delay = "25s"')
        self.cluster.write("jobs/web.job", block('job "web"', task(FOREVER, restarts)))
        self.cluster.write("jobs/csi.hcl", 'id = "a"\ntype = "csi"\n' + block("secrets", 'a = "b"'))
        self.cluster.write("jobs/host.json", '{"Name": "a", "Type": "host"}')
        said = self.cluster.cli("job", "validate", "jobs")
        self.assertEqual((said.count("passed over"), said.count("web.job: validation successful")), (2, 1))
        self.cluster.write("jobs/forgotten.hcl", 'type = "batch"')
        self.assertIn("forgotten.hcl:1:1", self.cluster.cli("job", "validate", "jobs", status=1))
        self.cluster.cli("job", "validate", "jobs/csi.hcl", status=1)

    def test_only_an_identitys_signal_and_a_groups_restarts_are_held_to_the_strict_rules(self):
        signals = 'change_mode = "signal"'
        restarts = block("restart", "attempts = 0", 'mode = "delay"', 'interval = "1s"')
        identity = block("identity", 'name = "a"', 'aud = ["a"]', "file = true", signals)
        for lines, status in ((task(FOREVER, block("vault", signals), restarts), 0),
                              (task(FOREVER, identity), 1),
                              (restarts + task(FOREVER), 1)):
            self.cluster.cli("job", "validate", job_file(self.cluster, "web", group(lines)), status=status)

    def test_validate_warns_of_a_driver_that_is_neither_bundled_nor_on_a_node(self):
        path = job_file(self.cluster, "web", group(task(FOREVER), block('task "other"', 'driver = "sample"')))
        self.assertIn('"sample" is not bundled, and no agent said', self.cluster.cli("job", "validate", path))
        server = self.cluster.server()
        self.assertIn('"sample" is not bundled, and no node has it', server.cli("job", "validate", path))
        self.assertNotIn("raw_exec", server.cli("job", "validate", path))
        build_sample(self.cluster, "sample")
        client = self.cluster.client([server], top=f'plugin_dir = "{self.cluster.dir}"\nplugin "sample" {{}}\n')
        driver_of(server, client, "sample")
        self.assertNotIn("not bundled", server.cli("job", "validate", path, status=None))

    def test_validate_warns_of_a_variable_that_the_task_may_not_read(self):
        reads = """{{ with nomadVar "nomad/jobs/web/g" }}{{ (nomadVar "inner").a }}{{ end }} {{ "piped" | nomadVar }}
            {{ define "x" }}{{ nomadVar "team/a" }}{{ end }} {{ nomadVar "nomad/jobs/web@other.global" }}
            {{ nomadVarExists "optional" }} {{ nomadVar (printf "made/%s" "up") }}"""
        path = job_file(self.cluster, "web", group(task(
            FOREVER, template("local/f", reads), block('secret "s"', 'provider = "nomad"', 'path = "granted"'))))

        def named(said):
            return set(re.findall(r'wait for the variable "(.*?)"', said))

        forbidden = {"inner", "piped", "nomad/jobs/web@other"}
        self.assertEqual(named(self.cluster.cli("job", "validate", path)), forbidden | {"team/a", "granted"})
        server = self.cluster.server('shared_variables = ["team/*"]', top=block("acl", "enabled = true"))
        server.token = server.api("/v1/acl/bootstrap", {})["SecretID"]
        server.cli("acl", "policy", "apply", "-namespace", "default", "-job", "web", "web", "-", stdin=block(
            'namespace "default"', block("variables", block('path "granted"', 'capabilities = ["read"]'))))
        self.assertEqual(named(server.cli("job", "validate", path)), forbidden)
        self.assertEqual(named(server.cli("job", "run", "-detach", path)), forbidden)

    def test_a_priority_beyond_the_default_is_valid_only_if_the_cluster_allows_it(self):
        path = job_file(self.cluster, "urgent", "priority = 150", group(task(FOREVER)))
        nobody = f"http://{HOST}:{free_port()}"
        self.assertIn("at most 100", self.cluster.cli("job", "validate", "-address", nobody, path, status=1))
        self.cluster.server("job_max_priority = 200").cli("job", "validate", path)

    def test_values_and_files_reach_a_job_on_standard_input_and_its_source_is_kept(self):
        server = self.cluster.server()
        self.cluster.write("word", "from a file")
        self.cluster.write("values.hcl", 'b = "file"\nc = "file"\n')
        source = block("variables", 'a = ""', 'b = ""', 'c = ""') + block(
            'job "j"', block("meta", 'all = "${var.a} ${var.b} ${var.c} ${file("word")}"'), group(task(FOREVER)))
        server.cli("job", "run", "-detach", "-var", "c=flag", "-var-file", "values.hcl", "-", stdin=source,
                   env={"NOMAD_VAR_a": "env", "NOMAD_VAR_b": "env", "NOMAD_VAR_unrelated": "secret"})
        self.assertEqual(server.api("/v1/job/j")["Meta"], {"all": "env file flag from a file"})
        kept = server.api("/v1/job/j/submission?version=0")
        self.assertEqual((kept["Source"], kept["Variables"], kept["VariableFlags"]),
                         (source, 'b = "file"\nc = "file"\n', {"a": "env", "c": "flag"}))

    def test_a_file_is_looked_for_in_the_current_folder_and_then_beside_the_job(self):
        (self.cluster.dir / "jobs").mkdir()
        for name in ("both", "jobs/both", "jobs/beside"):
            self.cluster.write(name, name)
        self.cluster.write("jobs/j.hcl", block('job "j"', 'name = "${file("both")} ${file("beside")}"'))
        printed = self.cluster.cli("job", "run", "-output", "jobs/j.hcl")
        self.assertEqual(json.loads(printed)["Job"]["Name"], "both jobs/beside")

    def test_config_validate_merges_a_folder_in_order_and_starts_nothing(self):
        (self.cluster.dir / "conf").mkdir()
        self.cluster.write("conf/1.hcl", 'data_dir = "relative"\nserver { enabled = true raft_multiplier = 2 }')
        self.cluster.write("conf/notes.txt", "not a configuration")
        self.assertIn("absolute", self.cluster.cli("config", "validate", "conf", status=1))
        self.cluster.write("conf/2.json", json.dumps({"data_dir": str(self.cluster.dir / "data")}))
        self.assertEqual(self.cluster.cli("config", "validate", "conf").count("raft_multiplier"), 1)
        self.assertFalse((self.cluster.dir / "data").exists())

        self.cluster.write("conf/3.conf", "plugins = { absent = {}; };")
        self.assertIn("plugin absent", self.cluster.cli("config", "validate", "conf", status=1))
        self.cluster.write("conf/4.hcl", "naem = 1")
        self.cluster.write("conf/5.conf", "name = ;")
        said = self.cluster.cli("config", "validate", "conf", status=1)
        self.assertTrue("conf/4.hcl:1:1" in said and "conf/5.conf:1:8" in said, said)


class Routes(ClusterTest):
    def test_the_server_parses_with_the_given_variables_and_none_of_its_own_files(self):
        server = self.cluster.server()
        source = 'variable "n" {}\njob "j" {\nname = var.n\n}'
        parsed = server.api("/v1/jobs/parse", {"JobHCL": source, "Variables": 'n = "given"'})
        self.assertEqual((parsed["Name"], parsed["Priority"], parsed["Namespace"]), ("given", None, None))
        parsed = server.api("/v1/jobs/parse", {"JobHCL": source, "Variables": "n = 1", "Canonicalize": True})
        self.assertEqual((parsed["Priority"], parsed["Namespace"]), (50, "default"))

        for text, words in ((source, 'input.hcl:1:1: the variable "n" has no value'), ("", "JobHCL is missing"),
                            (f'job "j" {{ name = file("{server.config}") }}', "out of reach")):
            with self.assertRaises(ApiError) as refused:
                server.api("/v1/jobs/parse", {"JobHCL": text})
            self.assertEqual(refused.exception.status, 400)
            self.assertIn(words, refused.exception.text)

    def test_the_validate_route_lists_every_problem_and_registers_nothing(self):
        server = self.cluster.server()
        self.assertEqual(server.api("/v1/validate/job", job("good", "true"))["Error"], "")
        answer = server.api("/v1/validate/job", job("bad", "true", count=-1, memory=1, Novel=1))
        self.assertEqual(len(answer["ValidationErrors"]), 2)
        self.assertIn("Novel", answer["Warnings"])
        self.assertEqual(server.api("/v1/jobs"), [])


if __name__ == "__main__":
    for each in FILES:
        recorded = json.dumps(output_of(NOMAD, each), indent=1, sort_keys=True, ensure_ascii=False)
        expected_path(each).write_text(recorded + "\n")
