"""The build backend: scikit-build-core's, and then auditwheel, so that every wheel carries the libraries that it needs.

auditwheel gives them names of their own, so they clash with no other copy in a process.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from shutil import move

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_sdist", "get_requires_for_build_wheel"]

# These take gigabytes, and only the CUDA device needs them.
NVIDIA_LIBRARIES = ["libcudart.so*", "libcublas*.so*", "libcudnn*.so*"]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as bare, tempfile.TemporaryDirectory() as whole:
        wheel = Path(bare) / build.build_wheel(bare, config_settings, metadata_directory)
        excluded = [f"--exclude={pattern}" for pattern in NVIDIA_LIBRARIES]
        subprocess.run(
            [sys.executable, "-m", "auditwheel", "repair", *excluded, f"--wheel-dir={whole}", wheel], check=True
        )
        [repaired] = Path(whole).glob("*.whl")
        move(repaired, Path(wheel_directory) / repaired.name)
    return repaired.name
