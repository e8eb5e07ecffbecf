"""The package's postinst, in a mount namespace of its own and with stand-ins for systemd."""

import os
import subprocess

from harness import ROOT, ClusterTest, require


class Postinst(ClusterTest):
    def program(self, name, script):
        path = self.cluster.dir / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def upgrade(self, packaged, on_path):
        """What it says, given the exit statuses of /usr/bin/orch and of an orch that is ahead of that in PATH."""
        self.program("packaged/orch", f"exit {packaged}")
        self.program("path/orch", f"exit {on_path}")
        self.program("path/getent", "true")
        self.program("path/systemctl", """case $* in
            try-restart*) echo restarting ;;
            *ExecStart*) echo '{ argv[]=/usr/bin/orch agent -config /etc/orch.d ; }' ;;
            esac""")
        here = self.cluster.dir
        script = (f"mount -t overlay -o lowerdir={here}/packaged:/usr/bin overlay /usr/bin\n"
                  "mount -t tmpfs run /run; mkdir -p /run/systemd/system\n"
                  f"PATH={here}/path:$PATH {ROOT}/core/cmd/orch/package/postinst configure")
        return subprocess.check_output(["unshare", "--mount", "sh", "-ec", script], stderr=subprocess.STDOUT, text=True,
                                       timeout=30)

    def test_the_packaged_orch_decides_whether_to_restart_whatever_is_in_path(self):
        require(os.geteuid() == 0, "a mount namespace needs root")
        assert self.upgrade(packaged=0, on_path=1) == "restarting\n"
        assert self.upgrade(packaged=1, on_path=0).startswith("orch was NOT restarted")
