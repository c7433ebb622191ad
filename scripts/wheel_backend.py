"""The build backend: scikit-build-core's, and then auditwheel, so that every wheel carries the libraries that it needs.

auditwheel gives them names of their own, so they clash with no other copy in a process. Their notices then join those
that CMake installed.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import move

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

from scripts import notices

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

# These take gigabytes, and only the CUDA device needs them.
NVIDIA_LIBRARIES = ["libcudart.so*", "libcublas*.so*", "libcudnn*.so*"]


def run_tool(result: Path, *arguments: str | Path) -> Path:
    """Runs a module whose last option names an empty folder, and returns the one thing that it makes there."""
    result.mkdir()
    subprocess.run([sys.executable, "-m", *arguments, result], check=True)
    [made] = result.iterdir()
    return made


def linked_libraries(folder: Path) -> set[Path]:
    """All that the binaries in a folder load, directly or not. ldd passes over the other files."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    listing = subprocess.run(["ldd", *files], capture_output=True, text=True, check=False).stdout
    return {Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", listing)}


def copied_libraries(bare: Path, whole: Path, third_party: Path) -> list[notices.Library]:
    """What auditwheel added to an unpacked wheel. It names a copy NAME-HASH.so, by the hash of the original."""
    linked = linked_libraries(bare)
    libraries = []
    for copy in whole.glob("*.libs/*"):
        name, _, digest = copy.name.partition(".")[0].rpartition("-")
        namesakes = (file for file in linked if file.name.startswith(name))
        originals = (file for file in namesakes if hashlib.sha256(file.read_bytes()).hexdigest().startswith(digest))
        libraries.append(notices.Library(third_party / name, next(originals, Path(copy.name))))
    return libraries


def add_notices(bare: Path, whole: Path) -> None:
    [dist_info] = whole.glob("*.dist-info")
    third_party = dist_info / "licenses/third-party"
    notices.collect(copied_libraries(bare, whole, third_party))
    if not (complaints := notices.complaints(third_party)):
        return
    if os.environ.get("C2L_REQUIRE_NOTICES") == "ON":
        sys.exit(f"The wheel would lack a notice.\n{complaints}")
    # pip does not say whether it builds a wheel only to install it, which needs no notices. PyPI refuses this mark.
    print(f"The wheel lacks a notice, so it is not for passing on.\n{complaints}", file=sys.stderr)
    first, rest = (dist_info / "METADATA").read_bytes().split(b"\n", 1)
    (dist_info / "METADATA").write_bytes(b"\n".join([first, b"Classifier: Private :: Do Not Upload", rest]))


def complete(wheel: Path, work: Path) -> Path:
    """Makes a copy of the wheel with its libraries and their notices, under the folder `work`."""
    excluded = [f"--exclude={pattern}" for pattern in NVIDIA_LIBRARIES]
    repaired = run_tool(work / "repaired", "auditwheel", "repair", *excluded, wheel, "--wheel-dir")
    bare = run_tool(work / "bare", "wheel", "unpack", wheel, "--dest")
    whole = run_tool(work / "whole", "wheel", "unpack", repaired, "--dest")
    add_notices(bare, whole)
    return run_tool(work / "packed", "wheel", "pack", whole, "--dest-dir")


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as work:
        wheel = complete(Path(work, build.build_wheel(work, config_settings, metadata_directory)), Path(work))
        move(wheel, Path(wheel_directory) / wheel.name)
    return wheel.name
