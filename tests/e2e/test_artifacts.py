"""Artifacts, from a web server and a git repository that each test sets up on loopback."""

import functools
import gzip
import hashlib
import http.server
import io
import json
import shutil
import ssl
import subprocess
import tarfile
import threading
import zipfile
from pathlib import Path

from harness import HOST, ORCH, ClusterTest, require, until
from support import NO_RESCHEDULE, NO_RESTART, block, ended, events, group, submit, task


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers.get("X-Who")))
        if self.path == "/stalled":
            self.rfile.read()  # until the caller leaves
            self.server.seen.append("left")
        elif self.path == "/moved":
            self.send_response(302)
            self.send_header("Location", self.server.moved_to)
            self.end_headers()
        else:
            super().do_GET()


def entry(name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for key, value in fields.items():
        setattr(info, key, value)
    return info, io.BytesIO(data)


class Site(http.server.ThreadingHTTPServer):
    request_queue_size = 64


class Artifacts(ClusterTest):
    plugins = ""

    def setUp(self):
        super().setUp()
        self.cluster.env["no_proxy"] = HOST
        self.site = self.cluster.dir / "site"
        self.site.mkdir()
        self.web = Site((HOST, 0), functools.partial(Files, directory=str(self.site)))
        self.web.seen = []
        self.url = f"http://{HOST}:{self.web.server_port}"
        threading.Thread(target=self.web.serve_forever, args=[0.02], daemon=True).start()
        self.addCleanup(self.web.server_close)
        self.addCleanup(self.web.shutdown)
        self.agent = self.cluster.single(top=self.plugins, client=block(
            "artifact", 'decompression_size_limit = "1MB"', "decompression_file_count_limit = 20",
            'http_max_size = "2MB"'))
        self.jobs = 0

    def artifact(self, source, *lines):
        return block("artifact", f'source = "{source if "::" in source else f"{self.url}/{source}"}"', *lines)

    def tar(self, name, *entries):
        with tarfile.open(self.site / name, "w:gz") as archive:
            for each in entries:
                archive.addfile(*each)
        return name

    def run_job(self, status, script, *artifacts):
        self.jobs += 1
        submit(self.agent, f"j{self.jobs}", group(NO_RESTART, NO_RESCHEDULE, task(script, *artifacts)), kind="batch")
        [alloc] = until("it ends", lambda: [each for each in self.agent.allocs(f"j{self.jobs}")
                                            if each["ClientStatus"] in ("complete", "failed")])
        assert alloc["ClientStatus"] == status, events(self.agent, alloc)
        return alloc

    def output(self, script, *artifacts):
        return self.agent.cli("alloc", "logs", self.run_job("complete", script, *artifacts)["ID"]).split()

    def refusal(self, *artifacts):
        said = events(self.agent, self.run_job("failed", "true", *artifacts))
        assert "Started" not in said
        return said

    def test_a_redirect_is_followed_but_cannot_fetch_the_clusters_variables(self):
        (self.site / "t.txt").write_text("plain\n")
        self.agent.cli("var", "put", "db", "password=swordfish")
        self.web.moved_to = f"{self.url}/t.txt"
        assert self.output("cat local/moved", self.artifact("moved")) == ["plain"]
        self.web.moved_to = f"{self.agent.url}/v1/var/db"
        assert "403" in self.refusal(self.artifact("moved"))

    def test_files_and_archives_arrive_where_they_are_asked_for(self):
        (self.site / "t.txt").write_text("plain\n")
        (self.site / "one.gz").write_bytes(gzip.compress(b"inflated\n"))
        self.tar("app.tgz", entry("app-1/bin/run", b"#!/bin/sh\necho unpacked\n", mode=0o4755),
                 entry("app-1/bin/alias", type=tarfile.SYMTYPE, linkname="../bin/run"),
                 entry("app-1/twin", type=tarfile.LNKTYPE, linkname="app-1/bin/run"), entry("other", b"x"))
        with zipfile.ZipFile(self.site / "data.zip", "w") as archive:
            archive.writestr("é/note", "zipped\n")
        digest = hashlib.sha256(b"plain\n").hexdigest()
        (self.site / "SUMS").write_text(f"{'0' * 64}  other\n{digest}  t.txt\n")

        assert self.output(
            "cat local/t.txt ../alloc/renamed local/one local/z/é/note; local/app/bin/alias; local/app/twin; "
            "stat -c %a local/app/bin/run; ls local/app local/raw",
            self.artifact("${NOMAD_TASK_NAME}.txt", block("options", f'checksum = "sha256:{digest}"', 'v = "a b"'),
                          block("headers", 'X-Who = "${NOMAD_JOB_ID}"')),
            self.artifact(f"t.txt?checksum=file:{self.url}/SUMS", 'mode = "file"',
                          'destination = "${NOMAD_ALLOC_DIR}/renamed"'),
            self.artifact("one.gz"), self.artifact("data.zip", 'destination = "local/z"'),
            self.artifact("app.tgz//app-*", 'destination = "local/app"'),
            self.artifact("data.zip?archive=false", 'destination = "local/raw"'),
        ) == "plain plain inflated zipped unpacked unpacked 755 local/app: bin twin local/raw: data.zip".split()
        assert self.web.seen[0] == ("/t.txt?v=a%20b", "j1")

    def test_an_archives_modes_and_times_are_kept_but_not_for_the_tasks_own_folders(self):
        def folder(name, mode):
            return entry(name, type=tarfile.DIRTYPE, mode=mode, mtime=1000)

        self.tar("modes.tgz", folder(".", 0o500), folder("keys", 0o700), entry("keys/one", mode=0o600, mtime=2000),
                 folder("fixed", 0o555), entry("fixed/file"), folder("spool", 0o3777))
        self.tar("top.tgz", folder("local", 0o500), folder("tmp", 0o700), folder("data", 0o750))
        self.assertEqual(self.output(
            "stat -c %a local tmp data; cd local; stat -c %a:%Y keys keys/one fixed spool; chmod u+w fixed",
            self.artifact("modes.tgz"), self.artifact("top.tgz", 'destination = "."')),
            ["777", "1777", "750", "700:1000", "600:2000", "555:1000", "1777:1000"])

    def test_a_download_that_goes_wrong_says_how_and_keeps_its_password(self):
        (self.site / "file").write_text("text")
        (self.site / "huge").write_bytes(bytes(3 << 20))
        (self.site / "broken.zip").write_text("not an archive")
        said = self.refusal(self.artifact("file", block("options", f'checksum = "md5:{"0" * 32}"')))
        assert f"md5 checksum is {hashlib.md5(b'text').hexdigest()}" in said
        said = self.refusal(self.artifact(f"http::{self.url.replace('//', '//ann:hunter2@')}/absent?key=hunter2"))
        assert "404" in said and "/absent" in said and "hunter2" not in said
        assert "http_max_size" in self.refusal(self.artifact("huge"))
        assert "cannot unpack" in self.refusal(self.artifact("broken.zip"))

    def test_no_entry_leaves_the_allocation_or_passes_a_limit(self):
        outside = self.cluster.dir / "outside"
        outside.mkdir()
        for words, *entries in (
            ("leads out", entry("../../../../../outside/a", b"x")),
            ("leads out", entry(f"{outside}/a", b"x")),
            ("may lead out", entry("door", type=tarfile.SYMTYPE, linkname=str(outside)), entry("door/a", b"x")),
            ("may lead out", entry("door", type=tarfile.SYMTYPE, linkname="../../..")),
            ("may lead out", entry("top", type=tarfile.SYMTYPE, linkname="../.."),
             entry("door", type=tarfile.SYMTYPE, linkname="top/..")),
            ("may lead out", entry(". ", type=tarfile.SYMTYPE, linkname="../.."),
             entry("door", type=tarfile.SYMTYPE, linkname=". /..")),
            ("leads out", entry("twin", type=tarfile.LNKTYPE, linkname="../../../../../both1.hcl")),
            ("device, pipe or socket", entry("pipe", type=tarfile.FIFOTYPE)),
            ("decompression_size_limit", entry("zeros", bytes(2 << 20))),
            ("decompression_file_count_limit", *(entry(str(number)) for number in range(21))),
        ):
            with self.subTest(entry=entries[0][0].name):
                assert words in self.refusal(self.artifact(self.tar("bad.tar.gz", *entries)))
        assert not list(outside.iterdir())

    def test_a_link_is_not_put_in_another_tasks_folder(self):
        name = self.tar("link.tgz", entry("door", type=tarfile.SYMTYPE, linkname="../../alloc/data"))
        assert "own folder" in self.refusal(self.artifact(name, 'destination = "../u/local"'))
        assert self.output("ls ../alloc/tmp", self.artifact(name, 'destination = "../alloc/tmp"')) == ["door"]

    def test_https_needs_a_certificate_that_the_node_trusts_unless_the_job_waives_it(self):
        require(shutil.which("openssl"), "openssl is not installed")
        certificate, key = self.cluster.dir / "cert.pem", self.cluster.dir / "key.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=site", "-addext",
                        f"subjectAltName=IP:{HOST}", "-out", certificate, "-keyout", key], check=True,
                       capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        web = Site((HOST, 0), self.web.RequestHandlerClass)
        web.seen, web.socket = [], context.wrap_socket(web.socket, server_side=True)
        threading.Thread(target=web.serve_forever, args=[0.02], daemon=True).start()
        self.addCleanup(web.server_close)
        self.addCleanup(web.shutdown)
        self.url = f"https://{HOST}:{web.server_port}"
        (self.site / "file").write_text("private\n")

        assert "certificate" in self.refusal(self.artifact("file"))
        assert self.output("cat local/file", self.artifact("file", "insecure = true")) == ["private"]
        self.cluster.env["SSL_CERT_FILE"] = str(certificate)
        self.agent = self.cluster.single(top=self.plugins)
        assert self.output("cat local/file", self.artifact("file")) == ["private"]

    def test_stopping_a_task_ends_its_download(self):
        submit(self.agent, "stuck", group(task("true", self.artifact("stalled"))))
        until("the download has begun", lambda: self.web.seen)
        self.agent.cli("job", "stop", "-detach", "stuck")
        ended(self.agent, "stuck")
        until("the connection is closed", lambda: "left" in self.web.seen)

    def test_stalled_downloads_hold_up_no_other_job(self):
        count = 20  # More than a node starts at a time.
        submit(self.agent, "stuck", group(task("true", self.artifact("stalled")), count=count))
        try:
            until("all downloads have begun", lambda: len(self.web.seen) == count)
            (self.site / "file").write_text("here")
            submit(self.agent, "other", group(task("grep here local/file", self.artifact("file"))), kind="batch")
            ended(self.agent, "other")
        finally:
            self.agent.cli("job", "stop", "-detach", "stuck")
        ended(self.agent, "stuck", count=count)

    def test_a_repository_is_cloned_at_its_ref(self):
        require(shutil.which("git"), "git is not installed")
        work = self.site / "work"

        def git(*args):
            subprocess.run(["git", "-C", work, "-c", "user.name=t", "-c", "user.email=t@test", *args], check=True,
                           capture_output=True)

        (work / "docs").mkdir(parents=True)
        git("init")
        for version in ("v1", "v2"):
            (work / "docs/version").write_text(version + "\n")
            git("add", ".")
            git("commit", "-m", version)
            git("tag", version)
        git("update-server-info")
        source = f"git::{self.url}/work/.git"
        assert self.output(
            "cat local/new/docs/version local/old/version; git -C local/new describe --tags; ls -A ..",
            self.artifact(source, 'destination = "local/new"'),
            self.artifact(f"{source}//docs?ref=v1", 'destination = "local/old"')) == ["v2", "v1", "v2", "alloc", "t"]
        assert "git checkout failed" in self.refusal(self.artifact(f"{source}?ref=absent"))
        assert "not allowed" in self.refusal(self.artifact(f"git::{work}"))
        assert "takes no headers" in self.refusal(self.artifact(source, 'headers = { Token = "a" }'))
        assert "sshkey is not base64" in self.refusal(self.artifact(source, 'options = { sshkey = "a key!" }'))
        assert self.output("cat local/docs/version", self.artifact(source, 'options = { sshkey = "YQ" }')) == ["v2"]

    def test_the_plugin_keeps_every_rule_and_leaves_its_libraries_out_of_the_agent(self):
        (self.site / "file").write_text("text\n")
        said = self.cluster.cli("plugin", "check", Path(ORCH).parents[1] / "lib/orch/plugins/fetch.so",
                                "-sample", json.dumps({"source": f"{self.url}/file"}))
        assert ", 0 broken, 0 skipped" in said, said
        assert self.output("cat local/file", self.artifact("file")) == ["text"]
        assert "libarchive" not in Path(f"/proc/{self.agent.process.pid}/maps").read_text()


class Isolated(Artifacts):
    plugins = block('plugin "fetch"', 'isolation = "process"')
