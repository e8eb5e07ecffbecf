"""Dynamic host volumes: their commands and routes, and where the jobs that ask for them go."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ClusterTest, until
from support import (FOREVER, IDLE, NO_RESCHEDULE, NO_RESTART, QUICK_HEARTBEATS, block, ended, events, group,
                     http_status, ids, job_file, lines_of, node_id, running, submit, task, written)
from volumes import EXCLUSIVE, asking, mounting, provide, spec, volume, volumes, waits


class Commands(ClusterTest):
    def test_a_volume_is_created_shown_updated_and_deleted_with_its_data(self):
        agent = self.cluster.single()
        with agent.open("/v1/event/stream?topic=HostVolume") as stream:
            made = provide(agent, "data", block("parameters", 'mode = "0750"', f"uid = {os.getuid()}"))
            event = json.loads(next(line for line in stream if b"Events" in line))["Events"][0]
        self.assertEqual((event["Type"], event["Payload"]["Volume"]["ID"]), ("HostVolumeRegistered", made["ID"]))
        folder = Path(made["HostPath"])
        self.assertEqual((made["State"], made["PluginID"], folder.parent, folder.stat().st_mode & 0o7777),
                         ("ready", "mkdir", agent.data_dir / "host_volumes", 0o750))
        self.assertEqual(agent.api(f"/v1/node/{made['NodeID']}")["HostVolumes"]["data"]["ID"], made["ID"])
        self.assertRegex(agent.cli("volume", "status", "-node", agent.name), rf"{made['ID'][:8]} +data .* ready")
        self.assertIn("No dynamic", agent.cli("volume", "status", "-node-pool", "other"))
        self.assertIn(str(folder), agent.cli("volume", "status", made["ID"][:4]))
        self.assertEqual(agent.api("/v1/volumes?type=csi"), [])

        outside = self.cluster.dir / "outside"
        (folder / "a/b").mkdir(parents=True)
        outside.mkdir()
        (outside / "file").touch()
        (folder / "a/link").symlink_to(outside)
        agent.cli("volume", "create", "-id", made["ID"][:8], spec(agent, "data", block("parameters", 'mode = "0700"')))
        self.assertEqual((folder.stat().st_mode & 0o7777, (folder / "a/b").exists()), (0o700, True))
        said = agent.cli("volume", "create", "-id", made["ID"], spec(agent, "data", 'parameters { mode = "9" }'),
                         status=1)
        after = volume(agent, made["ID"])
        self.assertIn("must be in octal", said)
        self.assertEqual((after["State"], after["Parameters"]), ("ready", {"mode": "0700"}))

        agent.cli("volume", "delete", made["ID"][:8])
        self.assertEqual((folder.exists(), (outside / "file").exists(), volumes(agent)), (False, True, []))
        self.assertFalse(agent.api(f"/v1/node/{made['NodeID']}")["HostVolumes"])

    def test_what_cannot_be_made_is_refused_with_the_cause_and_leaves_nothing(self):
        agent = self.cluster.single(client=block('host_volume "static"', f'path = "{self.cluster.dir}"'))
        here = f'node_id = "{node_id(agent, agent)}"'
        taken = provide(agent, "taken")
        for verb, name, lines, words in [
            ("create", "taken", [], "1 is in possession of a volume of that name"),
            ("create", "static", [here], "it is in possession of a volume of that name"),
            ("create", "", [], "a volume needs one"),
            ("create", "v", ['plugin_id = "zfs"'], "1 is without that volume plugin"),
            ("create", "v", ['node_pool = "gpu"'], "1 is in another node pool"),
            ("create", "v", ['namespace = "none"'], 'there is no namespace "none"'),
            ("create", "v", [block("constraint", 'attribute = "${attr.kernel.name}"', 'regexp = "^w"')],
             "a constraint"),
            ("create", "v", ['capacity_min = "2GiB"', 'capacity_max = "1G"'], "less than capacity_min"),
            ("create", "v", ['capacity_min = "much"'], "must be a size"),
            ("create", "v", ['capability { access_mode = "any" }'], 'the access_mode "any" is none of'),
            ("create", "v", ['parameters { uid = "bob" }'], "uid must be a number"),
            ("create", "v", ['plugin = "mkdir"'], 'unknown key "plugin"'),
            ("create", "v", [f'id = "{taken["ID"]}"'], 'the volume has "taken", which cannot be changed'),
            ("register", "v", ['host_path = "/tmp"'], "say which node"),
            ("register", "v", [here, 'host_path = "tmp"'], "needs an absolute path"),
            ("register", "v", [here, f'host_path = "{self.cluster.dir}/none"'], "cannot find"),
        ]:
            self.assertIn(words, agent.cli("volume", verb, spec(agent, name, *lines), status=1))
        self.assertIn("does not run CSI",
                      agent.cli("volume", "create", "-", stdin='type = "csi"\nsecrets {}', status=1))
        self.assertEqual(ids(volumes(agent)), {taken["ID"]})
        self.assertEqual(os.listdir(agent.data_dir / "host_volumes"), [taken["ID"]])

    def test_a_volume_that_holds_the_data_of_another_is_not_deleted(self):
        agent = self.cluster.single(client="# more\n")
        made = provide(agent, "outer")
        (inside := Path(made["HostPath"], "inside")).mkdir()
        inner = provide(agent, "inner", f'node_id = "{made["NodeID"]}"', f'host_path = "{inside}"', verb="register")
        self.assertIn(f"registered volume {inner['ID'][:8]}", agent.cli("volume", "delete", made["ID"], status=1))
        agent.cli("volume", "delete", inner["ID"])
        static = block('host_volume "static"', f'path = "{made["HostPath"]}"')
        agent.config.write_text(agent.config.read_text().replace("# more", static))
        agent.process.send_signal(signal.SIGHUP)
        until("it is offered", lambda: "static" in agent.api(f"/v1/node/{made['NodeID']}")["HostVolumes"])
        self.assertIn('host_volume "static"', agent.cli("volume", "delete", "-force", made["ID"], status=1))
        self.assertTrue(inside.exists())

    def test_volumes_cannot_be_kept_among_the_folders_of_allocations(self):
        folder = self.cluster.dir / "both"
        agent = self.cluster.add("client", block("client", "enabled = true", 'servers = ["127.0.0.1:1"]',
                                                 f'alloc_dir = "{folder}"', f'host_volumes_dir = "{folder}/"'))
        agent.process.wait(60)
        self.assertIn("give each its own", agent.log.read_text())
        self.cluster.agents.remove(agent)

    def test_the_examples_are_read_in_both_forms(self):
        agent = self.cluster.single()
        for flags, name in (([], "volume.hcl"), (["-json"], "volume.json")):
            agent.cli("volume", "init", *flags)
            text = (self.cluster.dir / name).read_text()
            own = text.replace("65534", str(os.getuid()), 1).replace("65534", str(os.getgid()))
            agent.cli("volume", "create", "-", stdin=own)
            [made] = volumes(agent)
            self.assertEqual(volume(agent, made["ID"])["RequestedCapabilities"][0]["AccessMode"], EXCLUSIVE)
            agent.cli("volume", "delete", made["ID"])

    def test_requests_for_one_name_at_once_get_a_node_each(self):
        server = self.cluster.server()
        clients = [self.cluster.client([server]) for _ in range(3)]
        with ThreadPoolExecutor(4) as pool:
            statuses = pool.map(lambda each: http_status(each, "/v1/volume/host/create", {"Volume": {"Name": "db"}}),
                                [server, *clients])
        self.assertEqual((sorted(statuses), len({v["NodeID"] for v in volumes(server)})), ([200, 200, 200, 409], 3))

    def test_a_volume_belongs_to_its_namespace_and_counts_against_its_quota(self):
        agent = self.cluster.single()
        limit = {"Region": "global", "RegionLimit": {"Storage": {"HostVolumesMB": 100}}}
        agent.api("/v1/quota", {"Name": "small", "Limits": [limit]})
        agent.cli("namespace", "apply", "-quota", "small", "team")
        made = provide(agent, "data", 'namespace = "team"', 'capacity_min = "60MiB"')
        second = spec(agent, "more", 'namespace = "team"', 'capacity_min = "41MiB"')
        self.assertIn("allows 100 MiB of host volumes", agent.cli("volume", "create", second, status=1))
        self.assertRegex(agent.cli("quota", "status", "small"), r"Host Volumes +60 MiB +100 MiB")
        self.assertEqual(http_status(agent, f"/v1/volume/host/{made['ID']}"), 404)
        submit(agent, "stranger", group(asking("data"), task(FOREVER)))
        waits(agent, "stranger", "it has no host volume data")
        self.assertIn("still has 1 volumes", agent.cli("namespace", "delete", "team", status=1))

    def test_each_capability_allows_what_it_does_in_nomad(self):
        agent = self.cluster.add("both", block("acl", "enabled = true") + block("server", "enabled = true",
                                 "bootstrap_expect = 1") + block("client", "enabled = true",
                                                                 'network_interface = "lo"'))
        manager = agent.token = until("ACLs begin", lambda: agent.api("/v1/acl/bootstrap", {}))["SecretID"]
        [node] = until("its node is there", lambda: agent.api("/v1/nodes"))
        agent.cli("namespace", "apply", "team")
        for capability, expected in [("read", "read"), ("create", "read create"), ("register", "read create register"),
                                     ("delete", "delete"), ("write", "read create register delete")]:
            agent.token = manager
            route = f"/v1/volume/host/{provide(agent, capability)['ID']}"
            rules = block('namespace "default"', f'capabilities = ["host-volume-{capability}"]')
            agent.api(f"/v1/acl/policy/{capability}", {"Name": capability, "Rules": rules})
            agent.token = agent.api("/v1/acl/token", {"Type": "client", "Policies": [capability]})["SecretID"]
            fields = {"NodeID": node["ID"], "HostPath": "/tmp"}
            statuses = {"read": http_status(agent, route), **{
                verb: http_status(agent, f"/v1/volume/host/{verb}", {"Volume": {"Name": capability + verb, **fields}})
                for verb in ("create", "register")}, "delete": http_status(agent, route, method="DELETE")}
            self.assertEqual(statuses, {verb: 200 if verb in expected else 403 for verb in statuses}, capability)
            elsewhere = {"Volume": {"Name": "x", "Namespace": "team"}}
            self.assertEqual(http_status(agent, "/v1/volume/host/create?namespace=default", elsewhere), 403)

    def test_a_reload_adds_a_static_volume_and_takes_none_away(self):
        agent = self.cluster.single(client=block('host_volume "old"', f'path = "{self.cluster.dir}"'))
        dynamic = provide(agent, "dynamic")
        submit(agent, "db", group(asking("new[0]"), task(FOREVER)))
        submit(agent, "each", group(asking("new", "per_alloc = true"), task(FOREVER)))
        waits(agent, "db", "it has no host volume new[0]")
        config = agent.config.read_text().replace('"old"', '"new[0]"')
        agent.config.write_text(config.replace(f'path = "{self.cluster.dir}"', 'path = "/no/such/folder"'))
        agent.process.send_signal(signal.SIGHUP)
        until("it refuses", lambda: "cannot find /no/such/folder" in agent.log.read_text())
        agent.config.write_text(config)
        agent.process.send_signal(signal.SIGHUP)
        running(agent, "db")
        running(agent, "each")
        self.assertEqual(set(agent.api(f"/v1/node/{dynamic['NodeID']}")["HostVolumes"]), {"old", "new[0]", "dynamic"})


class Placement(ClusterTest):
    def test_tasks_share_the_data_of_their_own_volumes_and_a_registered_path_stays(self):
        agent = self.cluster.single()
        archive = self.cluster.dir / "archive"
        archive.mkdir()
        archive.chmod(0o777)
        submit(agent, "db", group(asking("data", "per_alloc = true"), count=2,
                                  *[mounting(agent, "echo $NOMAD_ALLOC_INDEX > /data/file")]), kind="batch")
        waits(agent, "db", "it has no host volume data[0]")
        second = provide(agent, "data[1]", 'parameters { mode = "0777" }')
        self.assertEqual(written(Path(second["HostPath"], "file")), ["1"])
        first = provide(agent, "data[0]", f'node_id = "{second["NodeID"]}"', f'host_path = "{archive}"',
                        verb="register")
        ended(agent, "db", count=2)
        submit(agent, "reader", group(NO_RESTART, NO_RESCHEDULE, asking("data[0]", "read_only = true"),
                                      mounting(agent, "! echo spoilt > /data/file")), kind="batch")
        ended(agent, "reader")
        agent.cli("volume", "delete", first["ID"])
        self.assertEqual(lines_of(archive / "file"), ["0"])

    def test_a_single_writer_is_alone_across_a_crash_and_until_its_task_has_ended(self):
        agent = self.cluster.single()
        made = provide(agent, "data")
        log, may_end = self.cluster.dir / "log", self.cluster.dir / "may-end"
        script = (f"trap 'until [ -e {may_end} ]; do sleep 0.05; done; echo end >> {log}; exit' INT TERM; "
                  f"echo $NOMAD_JOB_NAME >> {log}; {IDLE}")
        writer = group(asking("data", mode=EXCLUSIVE), task(script, 'kill_timeout = "30s"'))
        submit(agent, "first", writer)
        written(log)
        agent.kill()
        agent.start()
        until("it takes writes", lambda: agent.api("/v1/var/ready", {"Items": {"a": "b"}}))
        submit(agent, "second", group(asking("data"), task(f"echo second >> {log}; {FOREVER}")))
        submit(agent, "reader", group(asking("data", "read_only = true"), task(FOREVER)))
        submit(agent, "unsuited", group(asking("data", mode="single-node-writer"), task(FOREVER)))
        waits(agent, "second", 'of job "first"')
        waits(agent, "unsuited", "has no capability for single-node-writer")
        self.assertEqual(ids(volume(agent, made["ID"])["Allocations"]),
                         ids(running(agent, "reader") + agent.allocs("first")))
        self.assertIn("while it is in use", agent.cli("volume", "delete", "-force", made["ID"], status=1))
        self.assertIn("while it is in use",
                      agent.cli("volume", "create", "-id", made["ID"], spec(agent, "data"), status=1))

        # The replacement takes the claim over, and ends without starting. The node still keeps the next writer back.
        agent.cli("alloc", "stop", "-detach", agent.allocs("first")[0]["ID"])
        until("it is replaced", lambda: len(agent.allocs("first")) == 2)
        agent.cli("job", "stop", "-detach", "first")
        [second] = until("it is placed", lambda: agent.allocs("second"))
        until("its node holds it back", lambda: "Waiting for the allocation" in events(agent, second))
        may_end.touch()
        self.assertEqual(written(log, 3), ["first", "end", "second"])

    def test_a_sticky_instance_waits_for_its_volume_until_its_claim_is_deleted(self):
        server = self.cluster.server()
        for _ in range(2):
            self.cluster.client([server])
            provide(server, "data")
        submit(server, "db", group(asking("data", "sticky = true", mode=EXCLUSIVE), task(FOREVER)))
        [first] = running(server, "db")
        [claim] = json.loads(server.cli("volume", "claim", "list", "-json", "-job", "db"))
        self.assertEqual((claim["AllocID"], volume(server, claim["VolumeID"])["NodeID"]),
                         (first["ID"], first["NodeID"]))
        self.assertIn("No claims", server.cli("volume", "claim", "list", "-volume-name", "other"))
        server.cli("node", "drain", "-enable", "-force", "-yes", "-detach", first["NodeID"])
        ended(server, "db")
        waits(server, "db", "is not the one that it sticks to")
        self.assertEqual(ids(server.allocs("db")), {first["ID"]})
        server.cli("volume", "claim", "delete", "-y", claim["ID"][:8])
        [second] = running(server, "db")
        self.assertNotEqual(second["NodeID"], first["NodeID"])
        self.assertEqual([each["AllocID"] for each in server.api("/v1/volumes/claims")], [second["ID"]])
        server.cli("job", "stop", "-detach", "-purge", "db")
        self.assertEqual(server.api("/v1/volumes/claims"), [])

    def test_the_data_outlives_the_loss_of_its_node_and_a_forced_deletion(self):
        server = self.cluster.server(QUICK_HEARTBEATS)
        client = self.cluster.client([server])
        kept, forgotten = provide(server, "kept"), provide(server, "forgotten")
        client.kill()
        until("it is unavailable", lambda: volume(server, kept["ID"])["StateDescription"] == "its node is down")
        self.assertIn("With -force", server.cli("volume", "delete", forgotten["ID"], status=1))
        server.cli("volume", "delete", "-force", forgotten["ID"])
        server.cli("system", "gc")
        self.assertEqual((server.api("/v1/nodes"), ids(volumes(server))), ([], {kept["ID"]}))
        submit(server, "db", group(asking("kept"), task(FOREVER)))
        client.start()
        running(server, "db")
        self.assertEqual(set(os.listdir(client.data_dir / "host_volumes")), {kept["ID"], forgotten["ID"]})

    def test_ties_that_contradict_each_other_are_refused(self):
        for lines, kind, words in [([asking("v", "per_alloc = true", "sticky = true")], "service",
                                    "cannot both be set"),
                                   ([asking("v", "per_alloc = true")], "system", "only for service and batch jobs"),
                                   ([asking("v", "per_alloc = true"), "update { canary = 1 }"], "service", "canaries")]:
            path = job_file(self.cluster, "j", group(*lines, task(FOREVER)), kind=kind)
            self.assertIn(words, self.cluster.cli("job", "validate", path, status=1))
        path = job_file(self.cluster, "j", group(asking("v", "sticky = true", mode=EXCLUSIVE), "update { canary = 1 }",
                                                 task(FOREVER)))
        self.assertIn("keeps canaries from starting", self.cluster.cli("job", "validate", path))
