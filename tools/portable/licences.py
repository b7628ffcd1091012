"""Collects the licences of the code that a release holds, from the Debian packages that it came from."""

import hashlib
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

INTRODUCTION = """\
# Third-party software

This release holds the software below, as Debian built it. The libraries in `lib/tarn` are changed only in their names
and search paths. Each project's name links to its copyright notices and licences. Where those refer to
`/usr/share/common-licenses`, the text is in `common-licenses` here.

Some libraries are under the GNU LGPL. They are linked dynamically, so you may replace any with a compatible build of
the same file name. The last column leads to each one's complete source, which `apt-get source PROJECT=VERSION` also
fetches.

| project | in this release | version and source |
| --- | --- | --- |
"""


class MissingLicence(Exception):
    pass


class Package(NamedTuple):
    source: str
    version: str
    copyright: Path


def output_of(*command: str | Path, check: bool = True) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=check).stdout


def owners(patterns: Iterable[str | Path]) -> dict[Path, str]:
    """The installed files that match, each with its package."""
    lines = output_of("dpkg-query", "--search", *patterns, check=False).splitlines()
    pairs = [line.split(": ", 1) for line in lines if "diversion " not in line]
    return {Path(file): packages.split(", ")[0] for packages, file in pairs}


def describe(package: str) -> Package:
    fields = "${Package} ${source:Package} ${source:Version}"
    name, source, version = output_of("dpkg-query", "--show", f"--showformat={fields}", package).split()
    copyright = Path("/usr/share/doc", name, "copyright")
    if not copyright.is_file():
        raise MissingLicence(f"{copyright} is missing; reinstall {name} with its documentation")
    return Package(source, version, copyright)


def packages_of_libraries(libraries: list[Path]) -> dict[Path, str]:
    # auditwheel puts the start of the original's SHA-256 into the name.
    originals = {library: re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name) for library in libraries}
    installed = owners(f"*/{name}" for name in originals.values())

    def package_of(library: Path) -> str:
        for file, package in installed.items():
            if file.name == originals[library] and (
                file.name == library.name or hashlib.sha256(file.read_bytes()).hexdigest()[:8] in library.name
            ):
                return package
        raise MissingLicence(f"no licence is known for {library.name}; build against a Debian package's copy of it")

    return {library: package_of(library) for library in libraries}


def cmake_path(build: Path, variable: str) -> Path | None:
    found = re.search(rf"^{variable}:\w+=(/.*)", (build / "CMakeCache.txt").read_text(), re.M)
    return Path(found[1]).resolve() if found else None


def packages_of_headers(build: Path, own_folders: list[Path]) -> set[str]:
    """Those of every header that the compiler read, since any may have put code into the program."""
    lines = output_of("ninja", "-C", build, "-t", "deps").splitlines()
    files = {(build / name).resolve() for name in {line.strip() for line in lines if line.startswith(" ")}}
    headers = {file for file in files if not any(file.is_relative_to(folder) for folder in own_folders)}
    # One pattern for a folder is much quicker than one for each file.
    installed = owners({f"{Path(*header.parts[:3])}/*" for header in headers})
    if unknown := headers - installed.keys():
        raise MissingLicence(f"no licence is known for {min(unknown)}; build against a Debian package's copy of it")
    return {installed[header] for header in headers}


def cuda_licence(toolkit: Path) -> Path:
    # Where NVIDIA's installer puts it, and its Python packages.
    for pattern in ("EULA.txt", "**/nvidia_cuda_runtime*/**/License.txt"):
        for file in toolkit.glob(pattern):
            return file
    raise MissingLicence(f"{toolkit} has no EULA.txt for the CUDA runtime; install the toolkit's documentation")


def write_licences(libraries: list[Path], build: Path, out: Path) -> None:
    """Fills the folder `out`, for these bundled libraries and the program that the CMake folder `build` holds."""
    shutil.copytree("/usr/share/common-licenses", out / "common-licenses")
    nvcc = cmake_path(build, "CMAKE_CUDA_COMPILER") if cmake_path(build, "CUDA_RUNTIME") else None
    toolkit = nvcc.parent.parent if nvcc else None
    own_folders = [folder for folder in (build.resolve(), cmake_path(build, "tarn_SOURCE_DIR"), toolkit) if folder]

    uses = [(package, f"`{library.name}`") for library, package in packages_of_libraries(libraries).items()]
    uses += [(package, "headers") for package in sorted(packages_of_headers(build, own_folders))]
    parts = defaultdict(list)
    for name, part in uses:
        package = describe(name)
        shutil.copyfile(package.copyright, out / f"{package.source}.txt")
        parts[package.source, package.version].append(part)

    rows = [
        f"| [{source}]({source}.txt) | {', '.join(dict.fromkeys(names))} "
        f"| [{version}](https://snapshot.debian.org/package/{source}/{quote(version)}/) |"
        for (source, version), names in sorted(parts.items())
    ]
    rows.append("\nThe program also holds ggml's codebooks, under [the MIT licence](../copyright.ggml).")
    if toolkit:
        shutil.copyfile(cuda_licence(toolkit), out / "cuda.txt")
        rows.append("It links NVIDIA's CUDA runtime statically, under [NVIDIA's licence](cuda.txt).")
    (out / "README.md").write_text(INTRODUCTION + "\n".join(rows) + "\n")
