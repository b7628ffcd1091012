"""Makes a plain wheel into a manylinux wheel with its libraries and their licences, and a tarball of the same files."""

import argparse
import platform
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from licences import MissingLicence, write_licences

# RHEL 9's glibc, and the oldest that Debian 12's libraries run on. auditwheel fails if any file needs a newer one.
PLATFORM = f"manylinux_2_34_{platform.machine()}"
LIBRARIES = "lib/tarn"


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def repair(wheel: Path, release: str, work: Path) -> Path:
    """Returns the unpacked wheel."""
    # auditwheel appends this to the package's name. In the data folder the libraries are installed at a fixed distance
    # from bin/tarn; in its default, site-packages, only a Python launcher could find them.
    libraries = f"{release.removeprefix('tarn')}.data/data/{LIBRARIES}"
    run("auditwheel", "repair", f"--plat={PLATFORM}", "--only-plat", f"--lib-sdir={libraries}", "-w", work, wheel)
    run("wheel", "unpack", "--dest", work, *work.glob("*.whl"))
    return work / release


def write_tarball(prefix: Path, name: str, out: Path) -> None:
    def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mode = 0o755 if member.mode & 0o100 else 0o644  # whatever the builder's umask
        return member

    with tarfile.open(out / f"{name}.tar.gz", "w:gz") as tarball:
        tarball.add(prefix, name, filter=owned_by_root)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("build", type=Path, help="the CMake folder that the wheel was built in")
    parser.add_argument("out", type=Path, help="the folder for the results")
    arguments = parser.parse_args()

    name, version, *build_tag, _python, _abi, _platform = arguments.wheel.stem.split("-")
    release = f"{name}-{version}"
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        unpacked = repair(arguments.wheel, release, Path(work))
        prefix = unpacked / f"{release}.data/data"
        write_licences(sorted((prefix / LIBRARIES).iterdir()), arguments.build, prefix / "share/doc/tarn/third-party")
        run("wheel", "pack", "--dest-dir", arguments.out, unpacked)
        write_tarball(prefix, f"{release}{'-test' if build_tag else ''}-linux-{platform.machine()}", arguments.out)


if __name__ == "__main__":
    try:
        main()
    except (MissingLicence, subprocess.CalledProcessError) as error:
        sys.exit(f"bundle.py: {error}")
