"""A minimal Debian in a folder, and the commands of a user without privileges in it. Making one needs root."""

import os
import re
import shlex
import subprocess
from pathlib import Path

NOBODY = 65534
SYSTEM_CAS = "/etc/ssl/certs/ca-certificates.crt"
# What a download may need to get through this machine's network.
INHERITED = re.compile(r"(https?|all|no)_proxy|HF_ENDPOINT|HF_HUB_DOWNLOAD_TIMEOUT|PIP_INDEX_URL", re.IGNORECASE)


def debian_mirror():
    """The one that this machine's apt uses."""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(command, text=True).split()
    assert mirrors, "apt knows of no Debian mirror; run apt-get update"
    return mirrors[0]


class Root:
    def __init__(self, path: Path, suite, *packages):
        """A package is a name, or the path of a .deb."""
        self.path = path
        include = ",".join(map(str, packages))
        hooks = "--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount"
        command = ["mmdebstrap", "--quiet", "--variant=apt", hooks, f"--include={include}"]
        subprocess.run([*command, suite, path, debian_mirror()], check=True)
        (path / SYSTEM_CAS.lstrip("/")).write_bytes(Path(SYSTEM_CAS).read_bytes())  # a proxy's may be among them

    def add_user(self, name):
        return User(self, f"/home/{name}")


class User:
    def __init__(self, root, home):
        self.home = root.path / home.lstrip("/")  # as seen from outside
        self.home.mkdir()
        os.chown(self.home, NOBODY, NOBODY)
        env = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
        env |= {"HOME": home, "PATH": f"{home}/.local/bin:/usr/bin", "TERM": "xterm", "OMP_WAIT_POLICY": "passive"}
        # The mounts are in a namespace of their own, and end with the command.
        enter = 'for d in dev proc sys; do mount --rbind /$d "$0/$d"; done'
        enter += f'; exec chroot --userspec={NOBODY}:{NOBODY} "$0" "$@"'
        self.prefix = ["unshare", "--mount", "sh", "-ec", enter, str(root.path), "env", "-i", f"--chdir={home}"]
        self.prefix += [f"{name}={value}" for name, value in env.items()]

    def run(self, script, stdin=""):
        """Runs a shell command, which must succeed, and returns its output."""
        command = [*self.prefix, "sh", "-ec", script]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def launcher(self, program):
        """A script outside the root that becomes this program inside it."""
        path = self.home / f"launch-{program}"
        path.write_text(f'#!/bin/sh\nexec {shlex.join([*self.prefix, program])} "$@"\n')
        path.chmod(0o755)
        return path
