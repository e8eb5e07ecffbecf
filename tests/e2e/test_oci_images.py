"""How the oci driver gets images from registries and archives, what it refuses, and what it clears away."""

import base64
import json
import lzma
import os
import signal
import ssl
import subprocess
import tarfile
import threading
import urllib.parse

from certificates import Authority
from disks import cut_power, make_disk
from engine import enter_namespaces
from harness import descendants, require, until
from oci import (ARCHITECTURE, OCI, OciTest, Registry, busybox, configuration, digest, entry, hard_link, layer,
                 quick_gzip, symlink)
from support import alive, block, ended, events, kill_all, mounts_below, processes_named, running

LOGIN = block("auth", 'username = "reader"', 'password = "sesame:?"')
BASIC = "Basic " + base64.b64encode(b"reader:sesame:?").decode()
NOT_LOOPBACK = "192.0.2.1"


def setUpModule():
    require(os.geteuid() == 0, "the oci driver needs root")
    enter_namespaces()
    subprocess.run(["ip", "address", "add", NOT_LOOPBACK, "dev", "lo"], check=True)


def named(text):
    return layer(entry("name", text))


def zstd(data):
    """Frames of one raw block each."""
    blocks = (data[at:at + 65536] for at in range(0, len(data), 65536))
    return b"".join(b"\x28\xb5\x2f\xfd\x00\x38" + (len(each) << 3 | 1).to_bytes(3, "little") + each for each in blocks)


class ImageTest(OciTest):
    def name_in(self, image, *config, **options):
        return self.output(self.box("cat /name", *config, image=image, **options))

    def why_not(self, image, *config, **options):
        return self.refusal(self.box("true", *config, image=image, **options))

    def assert_nothing_is_stored(self):
        assert self.stored("layers") == self.stored("images") == self.stored("staging") == []


class Manifests(ImageTest):
    def test_the_nodes_own_build_is_taken_from_indexes_of_either_form(self):
        self.start()
        registry, docker = self.registry, "application/vnd.docker.distribution.manifest"

        def build(text, system, architecture, kind=f"{OCI}.manifest.v1+json"):
            return {**registry.add(registry.manifest(named(text)), kind),
                    "platform": {"os": system, "architecture": architecture}}
        others = [build("no", "windows", ARCHITECTURE), build("no", "linux", "s390x"),
                  build("no", "unknown", "unknown"), build("no", "linux", ARCHITECTURE, "application/x-unknown")]
        inner = {"schemaVersion": 2, "manifests": [*others, build("own", "linux", ARCHITECTURE, f"{docker}.v2+json")]}
        assert self.name_in(registry.tag("a:1", {**inner, "mediaType": f"{docker}.list.v2+json"})) == "own"
        outer = {"schemaVersion": 2, "manifests": [registry.add(inner, f"{OCI}.index.v1+json", "sha512")]}
        assert self.name_in(registry.tag("team/b:1", outer)) == "own"
        said = self.why_not(registry.tag("c:1", {"schemaVersion": 2, "manifests": others[:3]}))
        assert f"platform, linux/{ARCHITECTURE}; it has windows/{ARCHITECTURE}, linux/s390x\n" in said

    def test_layers_may_be_packed_in_any_usual_way_and_are_fetched_once(self):
        self.start()
        for name, pack in ("zstd", zstd), ("xz", lambda data: lzma.compress(data, preset=0)), ("plain", bytes):
            assert self.name_in(self.registry.push(f"{name}:1", named(name), layer(), b"", pack=pack)) == name
        assert self.registry.count("/blobs/") == 1 + 3 * 4

    def test_a_digest_in_the_name_is_checked_and_only_latest_is_asked_for_again(self):
        self.start()
        manifest = self.registry.add(self.registry.manifest(named("pinned")), "")
        assert self.name_in(f"{self.registry.host}/a:ignored@{manifest['digest']}") == "pinned"
        self.registry.parts[digest(b"other")] = self.registry.parts[manifest["digest"]]
        assert f"has the digest {manifest['digest']}, not" in self.why_not(f"{self.registry.host}/a@{digest(b'other')}")
        for text in "old", "new":
            self.registry.push("b:latest", named(text))
            assert self.name_in(f"{self.registry.host}/b") == text
            assert self.name_in(self.registry.push("b:1", named(text))) == "old"
        assert self.name_in(f"docker://{self.registry.host}/b:1", "force_pull = true") == "new"

    def test_a_tag_that_has_not_moved_costs_only_a_head_request(self):
        self.start()
        self.registry.hook = lambda request: request.answer(
            200, request.content(), Docker_Content_Digest=digest(request.content()))
        for text, methods in ("old", ["GET"] * 4), ("old", ["HEAD"]), ("new", ["HEAD"] + ["GET"] * 3):
            self.registry.seen.clear()
            assert self.name_in(self.registry.push("a:latest", named(text))) == text
            assert [request.command for request in self.registry.seen] == methods
        self.registry.hook = lambda request: request.command == "HEAD" and request.answer(405)
        assert self.name_in(self.registry.push("a:latest", named("newer"))) == "newer"
        self.registry.hook = lambda request: request.answer(403)
        assert "denied access" in self.why_not(f"{self.registry.host}/a")

    def test_layers_made_for_lazy_pulls_and_foreign_ones_come_whole_from_the_registry(self):
        self.start()
        elsewhere, skipped = Registry(self), b"\x50\x2a\x4d\x18\x03\0\0\0toc"
        for name, pack in (("chunked", lambda data: zstd(data[:700]) + skipped + zstd(data[700:]) + skipped),
                           ("members", lambda data: quick_gzip(data[:700]) + quick_gzip(data[700:]) + quick_gzip(b""))):
            manifest = self.registry.manifest(named(name), pack=pack)
            manifest["layers"][1].update(mediaType=f"{OCI}.layer.nondistributable.v1.tar",
                                         urls=[f"http://{elsewhere.host}/layer"])
            assert self.name_in(self.registry.tag(f"{name}:1", manifest)) == name
        assert not elsewhere.seen

    def test_what_is_not_an_image_is_refused_for_what_it_is(self):
        self.start()
        good = self.registry.manifest()
        for reason, document in {
            "schemaVersion 1": {"schemaVersion": 1, "fsLayers": []},
            "not a container image": {**good, "config": {**good["config"], "mediaType": "application/x-chart"}},
            "has 2 layers, but its configuration has 1": {**good, "layers": good["layers"] * 2},
            "must be of sha256 or sha512": {**good, "layers": [{"digest": "sha256:../../x", "size": 1}]},
            "built for windows": self.registry.manifest(os="windows"),
            "Env is not a list of strings": self.registry.manifest(config={"Env": "A=b"}),
            "longer than the limit": {**good, "padding": "x" * (4 << 20)},
        }.items():
            assert reason in self.why_not(self.registry.tag("a:1", document))
        assert f"{self.image}0: it was not found" in self.why_not(f"{self.image}0")
        assert "is not the name of an image" in self.why_not(f"{self.registry.host}/a/../b")
        self.assert_nothing_is_stored()


class Logins(ImageTest):
    def want_password(self, registry):
        registry.hook = lambda request: request.headers["Authorization"] != BASIC and request.answer(
            401, WWW_Authenticate='Basic realm="test"')

    def want_token(self, is_welcome):
        """Each token is good for two requests. Returns the service that gives them."""
        service, uses = Registry(self), {}

        def issue(request):
            query = urllib.parse.parse_qs(request.body or request.path.partition("?")[2])
            if query["service"] + query["scope"] != ["a, b", "repository:a:pull"] or not is_welcome(request, query):
                return request.answer(401, {"errors": [{"message": "who are you?"}]})
            token = os.urandom(8).hex()
            uses[f"Bearer {token}"] = 2
            return request.answer(200, {"access_token" if request.body else "token": token})

        def check(request):
            token = request.headers["Authorization"]
            uses[token] = uses.get(token, 0) - 1
            return uses[token] < 0 and request.answer(
                401, WWW_Authenticate=f'Basic realm=x, bearer Realm="http://{service.host}/token",service="a, b"')
        service.hook, self.registry.hook = issue, check
        return service

    def test_a_password_comes_from_the_task_or_a_helper(self):
        helper = self.cluster.write("docker-credential-test", """#!/bin/sh
            test -e "$0.on" || { echo credentials not found; exit 1; }
            echo '{"Username": "reader", "Secret": "sesame:?"}'""")
        os.chmod(helper, 0o755)
        self.cluster.env["PATH"] += f":{self.cluster.dir}"
        self.start(block("auth", 'helper = "test"'))
        self.want_password(self.registry)
        assert "wants a login" in self.why_not(self.image)
        assert "denied access with the login" in self.why_not(self.image, LOGIN.replace("sesame", "wrong"))
        assert self.name_in(self.registry.push("a:1", named("a")), LOGIN) == "a"
        self.cluster.write("docker-credential-test.on", "")
        assert self.name_in(self.registry.push("b:1", named("b"))) == "b"

    def test_tokens_are_fetched_with_the_login_and_again_when_they_run_out(self):
        self.start()
        self.output(self.box("true"))
        service = self.want_token(lambda request, query: request.headers["Authorization"] == BASIC)
        image = self.registry.push("a:1", named("a"))
        assert "refused a token without a login (HTTP 401, who are you?)" in self.why_not(image)
        assert self.name_in(image, LOGIN) == "a" and len(service.seen) == 3
        assert BASIC not in [request.headers["Authorization"] for request in self.registry.seen]

    def test_an_identity_token_is_exchanged_and_a_bad_login_may_fail_softly(self):
        auths = {self.registry.host: {"identitytoken": "a&b"}}
        logins = self.cluster.write("logins.json", json.dumps({"auths": auths}))
        self.start(block("auth", f'config = "{logins}"'))
        self.output(self.box("true"))
        self.want_token(lambda request, query: query.get("refresh_token") == ["a&b"])
        assert self.name_in(self.registry.push("a:1", named("1"))) == "1"
        self.want_token(lambda request, query: not request.headers["Authorization"])
        image = self.registry.push("a:2", named("2"))
        assert "refused the login" in self.why_not(image, LOGIN)
        assert self.name_in(image, LOGIN, "auth_soft_fail = true") == "2"

    def test_a_redirect_carries_the_login_only_within_the_registry(self):
        self.start()
        store, image = Registry(self), self.registry.push("a:1", named("a"))
        store.parts = self.registry.parts
        self.want_password(self.registry)
        check = self.registry.hook
        self.registry.hook = lambda request: check(request) or "/blobs/" in request.path and request.answer(
            307, Location=(f"http://{store.host}" if "/moved/" in request.path else "/moved") + request.path)
        self.want_password(store)
        assert "a host that the registry redirects to denied access" in self.why_not(image, LOGIN)
        store.hook = lambda request: False
        assert self.name_in(image, LOGIN) == "a"
        assert {request.headers["Authorization"] for request in store.seen} == {None}
        assert all(request.headers["X-Orch-Restricted"] for request in store.seen)

    def test_a_registry_that_another_redirects_to_gets_a_token_of_its_own_and_never_the_login(self):
        self.start()
        self.output(self.box("true"))
        service = self.want_token(lambda request, query: True)
        self.registry.push("a:1", named("a"))
        front = Registry(self)
        self.want_password(front)
        check = front.hook
        front.hook = lambda request: check(request) or request.answer(
            307, Location=f"http://{self.registry.host}{request.path}")
        assert self.name_in(f"{front.host}/a:1", LOGIN) == "a"
        assert {request.headers["Authorization"] for request in service.seen} == {None}
        assert {request.headers["Authorization"] for request in front.seen} == {None, BASIC}
        assert BASIC not in [request.headers["Authorization"] for request in self.registry.seen]

    def test_mirrors_come_first_and_never_get_the_tasks_login(self):
        empty, mirror = Registry(self), Registry(self)
        self.start(block("registry", f'host = "{self.registry.host}"',
                         f'mirrors = ["{empty.host}", "http://{mirror.host}/"]'))
        mirror.push("a:1", named("mirrored"))
        assert self.name_in(f"{self.registry.host}/a:1", LOGIN) == "mirrored" and empty.seen and not self.registry.seen
        self.want_password(mirror)
        assert self.name_in(self.registry.push("b:1", named("own")), LOGIN) == "own"
        assert {request.headers["Authorization"] for request in mirror.seen} == {None}
        self.assertRegex(self.why_not(f"{self.registry.host}/typo:1"), f"before that, .*{empty.host}")

    def test_plain_http_beyond_loopback_is_only_for_layers_unless_the_operator_allows_it(self):
        far, insecure = (Registry(self, address=NOT_LOOPBACK) for _ in range(2))
        self.start(block("registry", f'host = "{insecure.host}"', "insecure = true"))
        far.parts, image = self.registry.parts, self.registry.push("a:1", named("a"))
        self.why_not(f"{far.host}/a:1")
        self.registry.hook = lambda request: request.answer(401, WWW_Authenticate=f'Bearer realm="http://{far.host}/"')
        assert "which is not HTTPS" in self.why_not(image, LOGIN)
        self.registry.hook = lambda request: request.answer(307, Location=f"http://{far.host}{request.path}")
        assert "redirected to an address that is not HTTPS" in self.why_not(image) and not far.count("/")
        redirect = self.registry.hook
        self.registry.hook = lambda request: "/blobs/" in request.path and redirect(request)
        assert self.name_in(image) == "a" and self.name_in(insecure.push("b:1", named("b"))) == "b"

    def test_a_certificate_must_come_from_a_known_authority(self):
        authority = Authority(self.cluster)
        tls, mutual = (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for _ in range(2))
        for context in tls, mutual:
            context.load_cert_chain(*authority.pair("server"))
        mutual.load_verify_locations(authority.ca)
        mutual.verify_mode = ssl.CERT_REQUIRED
        unknown, by_file, insecure, by_folder = (Registry(self, context) for context in (tls, tls, tls, mutual))
        folder = self.cluster.dir / "certs.d" / by_folder.host
        folder.mkdir(parents=True)
        for name, path in zip(("ca.crt", "node.cert", "node.key"), (authority.ca, *authority.pair("client"))):
            (folder / name).symlink_to(path)
        self.start(f'certs_dir = "{folder.parent}"',
                   block("registry", f'host = "{by_file.host}"', f'ca_file = "{authority.ca}"'),
                   block("registry", f'host = "{insecure.host}"', "insecure = true"))
        assert "ca_file" in self.why_not(unknown.push("a:1")) and not unknown.seen
        for registry in by_file, insecure, by_folder:
            assert self.name_in(registry.push("a:1", named(registry.host))) == registry.host


class Downloads(ImageTest):
    def test_a_busy_registry_is_asked_again_unless_it_names_too_long_a_wait(self):
        self.start()
        answers = [503, 429]
        self.registry.hook = lambda request: answers and request.answer(answers.pop(), Retry_After=0)
        assert self.name_in(self.registry.push("a:1", named("a"))) == "a" and not answers
        self.registry.hook = lambda request: request.answer(429, Retry_After=3600)
        assert "limits the rate" in self.why_not(self.image) and self.registry.count("/busybox/") == 1

    def test_a_broken_download_goes_on_from_where_it_was(self):
        self.start()
        for name, honours_ranges in ("a", True), ("b", False):
            manifest = self.registry.manifest(layer(entry("noise", os.urandom(300_000)), entry("name", name)))
            blob, ranges = manifest["layers"][1]["digest"], []

            def cut(request):
                if blob not in request.path:
                    return False
                ranges.append(request.headers["Range"])
                if len(ranges) == 1:
                    return request.answer(200, request.content()[:100_000], Content_Length=len(request.content()))
                return not honours_ranges and request.answer(200, request.content())
            self.registry.hook = cut
            assert self.name_in(self.registry.tag(f"{name}:1", manifest)) == name
            assert ranges == [None, "bytes=100000-"]

    def hold_layers(self):
        """Until the event is set, the download of each layer stalls."""
        gate = threading.Event()
        self.addCleanup(gate.set)
        self.registry.hook = lambda request: request.content()[:2] == b"\x1f\x8b" and not gate.wait()
        return gate

    def test_tasks_share_a_pull_and_its_progress_and_outlast_the_one_that_began_it(self):
        self.start()
        gate = self.hold_layers()
        first = self.launch(self.box("true"))
        until("it downloads", lambda: self.registry.count("/blobs/") == 2)
        others = self.launch(self.box("true"), count=3)

        def all_have(text):
            return [text in events(self.agent, each) for each in self.agent.allocs(others)] == [True] * 3
        until("they wait", lambda: all_have("Waiting for another task's download"))
        assert self.registry.count("/manifests/") == 1
        self.agent.cli("job", "stop", "-detach", first)
        until("they hear of the next one's progress", lambda: all_have("MiB, in 1 layers"))
        gate.set()
        ended(self.agent, others, count=3)
        assert self.registry.count("/manifests/") == 2 and self.stored("staging") == []

    def test_a_pull_has_two_time_limits_and_is_retried_by_the_restart_policy(self):
        self.start('pull_activity_timeout = "1s"')
        gate = self.hold_layers()
        assert "image_pull_timeout of 0.3s" in self.why_not(self.image, 'image_pull_timeout = "300ms"')
        self.assert_nothing_is_stored()
        job = self.launch(self.box("true", extra=block("restart", "attempts = 100", 'delay = "100ms"')))
        until("it is given up", lambda: any("pull_activity_timeout of 1s" in events(self.agent, each)
                                            for each in self.agent.allocs(job)))
        gate.set()
        ended(self.agent, job)

    def test_a_crash_during_a_pull_leaves_nothing(self):
        self.start()
        gate = self.hold_layers()
        job = self.launch(self.box("true"))
        until("it downloads", lambda: self.registry.count("/blobs/") == 2)
        assert self.stored("staging")
        self.agent.kill()
        gate.set()
        self.agent.start()
        ended(self.agent, job)
        until("the rest of the pull is gone", lambda: not self.stored("staging"))


class BadLayers(ImageTest):
    def test_a_wrong_digest_of_any_part_is_named(self):
        self.start()
        for substitute in quick_gzip(named("b")), b"noise", quick_gzip(named("a"))[:-20], quick_gzip(named("a")) + b"x":
            manifest = self.registry.manifest(named("a"))
            self.registry.parts[manifest["layers"][1]["digest"]] = substitute
            said = self.why_not(self.registry.tag("a:1", manifest))
            assert f"the layer {manifest['layers'][1]['digest'][:19]}: it" in said and "digest" in said, said
        manifest = {**self.registry.manifest(named("a")), "config": self.registry.manifest(named("b"))["config"]}
        assert f"its content has the digest {digest(named('a'))}" in self.why_not(self.registry.tag("a:1", manifest))
        self.registry.parts[manifest["config"]["digest"]] = b"{}"
        assert "its configuration has the digest" in self.why_not(self.registry.tag("a:1", manifest))
        self.assert_nothing_is_stored()

    def test_nothing_leads_out_of_the_root(self):
        self.start()
        outside = self.cluster.dir / "outside"
        outside.mkdir()
        (outside / "file").write_text("as it was")
        climb = "../" * 12 + str(outside)
        for entries in ([entry(f"{climb}/new")], [entry("a/../../new")], [hard_link("a", f"{climb}/file")],
                        [symlink("a", str(outside)), entry("a/file", "changed")],
                        [symlink("a", climb), entry("a/b/new")], [symlink("a", climb), entry("a/.wh.file")],
                        [symlink("a", str(outside)), hard_link("b", "a/file")], [entry("a/.wh...")]):
            assert "leads out of the image's root" in self.why_not(self.registry.push("a:1", layer(*entries)))
        in_two = layer(symlink("a", str(outside))), layer(hard_link("b", "a/file"))
        assert "leads out of the image's root" in self.why_not(self.registry.push("a:1", *in_two))
        assert "not in the image" in self.why_not(self.registry.push("a:1", layer(hard_link("a", f"{outside}/file"))))
        self.assert_nothing_is_stored()
        replaced = layer(symlink("name", f"{outside}/file"), entry("name", "own"), symlink("b", str(outside)),
                         entry("b/", mode=0o700), symlink("alloc", str(outside)), symlink("etc/hosts", f"{climb}/new"))
        assert self.name_in(self.registry.push("a:1", replaced)) == "own"
        assert os.listdir(outside) == ["file"] and (outside / "file").read_text() == "as it was"
        assert (outside / "file").stat().st_nlink == 1 and outside.stat().st_mode & 0o777 == 0o755

    def test_a_layer_past_a_limit_is_refused(self):
        self.start("max_layer_mb = 8", "max_layer_files = 1000")
        for too_large in layer(entry("zeros", bytes(9 << 20))), named("a") + bytes(9 << 20):
            assert "more than 8 MB, the oci plugin's max_layer_mb" in self.why_not(self.registry.push("a:1", too_large))
        many = layer(*(entry(str(number)) for number in range(1001)))
        assert "more than 1000 files" in self.why_not(self.registry.push("a:1", many))
        assert "not a whole tar archive" in self.why_not(self.registry.push("a:1", b"noise" * 1000))
        self.assert_nothing_is_stored()

    def test_a_full_disk_is_named_and_its_room_given_back(self):
        self.start()
        self.store.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "store", self.store], check=True)
        large = self.registry.push("a:1", layer(entry("zeros", bytes(20 << 20))))
        assert "No space left on device" in self.why_not(large)
        self.assert_nothing_is_stored()
        assert self.name_in(self.registry.push("b:1", named("b"))) == "b"


class Archives(ImageTest):
    def load(self, archive, image):
        """Returns a task that gets the archive as an artifact."""
        self.registry.parts["archive"] = archive
        artifact = block("artifact", f'source = "http://{self.registry.host}/files/archive"')
        return self.box("cat /name", 'load = "archive"', image=image, extra=artifact)

    def test_an_image_is_loaded_from_what_docker_saves_or_from_a_layout(self):
        self.start()
        listing = [{"Config": "missing", "RepoTags": ["other:1"]},
                   {"Config": "c.json", "RepoTags": ["saved:1"], "Layers": ["1/layer.tar", "2/layer.tar"]}]
        saved = layer(entry("1/layer.tar", busybox()), entry("blob", named("saved")), symlink("2/layer.tar", "../blob"),
                      entry("c.json", configuration([busybox(), named("saved")])),
                      entry("manifest.json", json.dumps(listing)))
        assert self.output(self.load(quick_gzip(saved), "docker.io/library/saved:1")) == "saved"
        assert "no image of that name; it has other:1, saved:1" in self.refusal(self.load(saved, "saved:2"))
        manifest = self.registry.add(self.registry.manifest(named("layout")), f"{OCI}.manifest.v1+json")
        index = {"manifests": [{**manifest, "annotations": {"org.opencontainers.image.ref.name": "1"}}]}
        blobs = [entry(f"blobs/{name.replace(':', '/')}", data) for name, data in self.registry.parts.items()
                 if name.startswith("sha")]
        assert self.output(self.load(layer(entry("index.json", json.dumps(index)), *blobs), "layout:1")) == "layout"
        assert self.stored("staging") == []

    def test_an_archive_cannot_name_the_hosts_files_or_a_fifo(self):
        self.start()
        own = self.cluster.write("manifest.json", "[]")
        for listing in symlink("manifest.json", own), entry("manifest.json", type=tarfile.FIFOTYPE):
            assert 'has no file "manifest.json"' in self.refusal(self.load(layer(listing), "a:1"))
        assert "local/none is not a file" in self.why_not("a:1", 'load = "none"')


class Collection(ImageTest):
    def test_layers_go_once_no_image_or_container_has_them(self):
        self.start(block("gc", 'image_delay = "100ms"'))
        image = self.registry.push("a:latest", named("old"))
        job = self.launch(self.box("exec sleep 600", "init = true", image=image))
        [alloc] = running(self.agent, job)
        in_use = self.stored("layers")
        assert self.name_in(self.registry.push("a:latest", named("new"))) == "new"
        until("the new image has gone", lambda: self.stored("layers") == in_use and not self.stored("images"))
        assert self.execute(alloc, "cat", "/name") == "old"
        self.agent.cli("job", "stop", "-detach", job)
        until("all has gone", lambda: not any(map(self.stored, ("layers", "runs", "staging"))))

    def test_an_image_is_whole_after_a_loss_of_power_and_its_container_is_cleared_away(self):
        make_disk(self.cluster.dir / "both1", 2048)
        self.start()
        noise = os.urandom(100_000)
        image = self.registry.push("a:1", layer(entry("deep/er/noise", noise)))
        retry = block("restart", "attempts = 1", 'delay = "0s"')
        [alloc] = running(self.agent, self.launch(self.box("exec sleep 600", image=image, extra=retry)))
        [run] = self.stored("runs")
        self.registry.hook = lambda request: request.answer(404)
        # The container holds the disk by a mount alone, so it is ended here, where nothing can take note of it.
        [shim] = processes_named("orch-shim")
        container = [pid for pid in descendants() if pid not in (self.agent.process.pid, shim)]
        for pid in self.agent.process.pid, shim:
            os.kill(pid, signal.SIGSTOP)
        kill_all(container)
        until("it is gone", lambda: not any(map(alive, container)))
        cut_power(self.agent, synced=("client/allocations",))
        self.agent.start()
        until("it runs again", lambda: digest(noise)[7:] in self.execute(alloc, "sha256sum", "/deep/er/noise"))
        until("the old run has gone", lambda: run not in self.stored("runs"))
        assert not mounts_below(self.store)

    def test_an_image_that_has_lost_a_layer_is_pulled_again(self):
        self.start()
        image = self.registry.push("a:1", named("a"))
        assert self.name_in(image) == "a"
        subprocess.run(["rm", "-r", *self.store.glob("layers/0-*")], check=True)
        assert self.name_in(image) == "a"
