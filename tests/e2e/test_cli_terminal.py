"""The command line on a terminal: colour, alignment, and completion in bash and zsh."""

import contextlib
import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

from harness import ORCH, ClusterTest, job, require, until

COLOUR = re.compile("\033\\[[0-9]+m")


@contextlib.contextmanager
def terminal(cluster, *command, **env):
    """Yields a function that types text and returns all that has been shown so far, and the process."""
    master, slave = pty.openpty()
    env = {**cluster.env, "TERM": "xterm", "NO_COLOR": "", "HOME": str(cluster.dir),
           "PATH": f"{Path(ORCH).parent}:{os.environ['PATH']}", **env}
    process = subprocess.Popen(["setsid", "--ctty", *command], stdin=slave, stdout=slave, stderr=slave, env=env,
                               cwd=cluster.dir)
    shown = bytearray()

    def interact(text=""):
        os.write(master, text.encode())
        while select.select([master], [], [], 0.02)[0]:
            shown.extend(os.read(master, 65536))
        return shown.decode(errors="replace")
    try:
        yield interact, process
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)


class Terminal(ClusterTest):
    def setUp(self):
        super().setUp()
        self.server = self.cluster.server()
        for name in ("failed", "日本語のジョブ", "nightly"):
            self.server.api("/v1/jobs", job(name, "true"))

    def shown(self, *words, **env):
        with terminal(self.cluster, ORCH, *words, ORCH_ADDR=self.server.url, **env) as (interact, process):
            until("it has ended", lambda: process.poll() is not None)
            return until("it has printed", lambda: (text := interact()).endswith("\n") and text).replace("\r", "")

    def test_colour_is_for_terminals_only_and_leaves_columns_aligned(self):
        plain = self.server.cli("status", env={"TERM": "xterm", "NO_COLOR": ""})
        coloured = self.shown("status")
        self.assertNotIn("\033", plain)
        self.assertIn("\033[33mpending\033[0m", coloured)
        self.assertIn("\nfailed ", coloured)
        self.assertEqual(COLOUR.sub("", coloured), plain)
        self.assertEqual(self.shown("status", "-no-color"), plain)
        self.assertEqual(self.shown("status", NO_COLOR="1"), plain)
        self.assertNotIn("\033", self.shown("status", "-json"))
        self.assertIn("\033[31mError", self.shown("version", "x"))
        self.assertNotIn("\033", self.shown("version", "x", "--no-color"))
        in_columns = re.sub("[^\0-\x7f]", "##", plain).splitlines()
        self.assertEqual({line.index("batch") for line in in_columns[1:]}, {in_columns[0].index("Type")})

    def check_completion(self, shell, setup):
        require(shutil.which(shell[0]), f"needs {shell[0]}")
        self.cluster.write("unusual.nomad.hcl", "")
        self.server.api("/v1/jobs", job("odd;$(one)", "true"))
        with terminal(self.cluster, *shell) as (interact, _):
            interact(f"{setup}; source <(orch completion {shell[0]}); echo set-$((1+1))\n")
            until("the script is read", lambda: "set-2" in interact())
            address = f"-address={self.server.url}"
            for typed, completed in (
                ("depl\tprom\t", "deployment promote"),
                ("job run -fol\tunus\t", "job run -follow unusual.nomad.hcl"),
                ("sto\t--pur\t", "stop --purge"),
                (f"job status {address} nig\t", f"job status {address} nightly"),
                (f"stop {address} nightly od\t", f"stop {address} nightly odd;$(one)"),
            ):
                # Ctrl-A goes to the start of the line, which is then printed and not run.
                interact(f"orch {typed}\x01printf '<%s>' \n")
                wanted = "".join(f"<{word}>" for word in completed.split())
                until(f"{typed!r} is completed", lambda: wanted in interact())

    def test_bash_completes_commands_flags_files_and_jobs(self):
        self.check_completion(["bash", "--norc", "-i"], "true")

    def test_zsh_completes_commands_flags_files_and_jobs(self):
        self.check_completion(["zsh", "-f", "-i"], "bindkey -e; autoload compinit; compinit -u -D")
