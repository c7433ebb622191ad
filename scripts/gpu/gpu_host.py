"""Runs the programs of a GPU bundle on the host where it was unpacked."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUNDLE = Path(__file__).resolve().parents[2]
CUDA_LIBRARY = BUNDLE / "lib" / "libcaffe2_lite_cuda.so"


class CheckError(Exception):
    """A check has failed. The message says how."""


def wheel_folders(kind: str) -> list[Path]:
    """The `lib` or `include` folders of the NVIDIA wheels that came with PyTorch."""
    return [folder for root in sys.path for folder in sorted(Path(root).glob(f"nvidia/*/{kind}"))]


def _version(text: str) -> list[int]:
    return [int(part) for part in text.split()[-1].split(".")]


class Host:
    def __init__(self, seconds: float, *, simulate: bool) -> None:
        self._deadline = time.monotonic() + seconds
        self.logs = BUNDLE / "logs"
        self.logs.mkdir(exist_ok=True)

        system = BUNDLE / "system"
        loader = next(system.glob("ld-linux*"))
        is_old = _version(os.confstr("CS_GNU_LIBC_VERSION") or "0") < _version((system / "version").read_text())
        folders = [BUNDLE / "lib", *([system] if is_old else []), *wheel_folders("lib")]
        search = ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))
        # The loader is told the path, so that a tool which wraps the program does not get our libraries.
        self._launcher = [str(loader if is_old else Path("/lib64", loader.name)), "--library-path", search]
        if simulate:
            self._launcher += ["--preload", str(BUNDLE / "lib" / "libsimulated_gpu.so")]

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def program(self, name: str) -> list[str]:
        return [*self._launcher, str(BUNDLE / "bin" / name)]

    def run(self, log: str, command: list[str], limit: float, statuses: tuple[int, ...] = (0,)) -> str:
        """Runs a command for at most `limit` seconds, and returns its output, which is also in a log."""
        path = self.logs / f"{log}.txt"
        with path.open("w") as file:
            try:
                timeout = max(0, min(limit, self.seconds_left()))
                status = subprocess.run(command, stdout=file, stderr=file, timeout=timeout, check=False).returncode
            except subprocess.TimeoutExpired:
                raise CheckError(f"out of time; see {path}") from None
            except FileNotFoundError:
                raise CheckError(f"this host has no {command[0]}") from None
        if status not in statuses:
            raise CheckError(f"exit status {status}; see {path}")
        return path.read_text(errors="replace")

    def suits_cuda_library(self) -> bool:
        """Whether the wheels have the CUDA runtime that the library was linked with."""
        linked = CUDA_LIBRARY.read_bytes()
        return any(path.name.encode() in linked for path in self._wheel_libraries("cudart"))

    def rebuild_cuda_library(self) -> None:
        source = BUNDLE / "source"
        flags = ["-std=c++20", "-O2", "-arch=sm_80", "-Xcompiler=-fPIC,-fno-strict-aliasing", f"-I{source}"]
        # The runtime's own headers must be those of nvcc.
        flags += [f"-Xcompiler=-idirafter,{folder}" for folder in wheel_folders("include")]

        def compile_one(path: Path) -> str:
            name = "_".join(path.relative_to(source).parts)
            self.run(f"build_{name}", ["nvcc", *flags, "-c", str(path), "-o", f"{path}.o"], limit=200)
            return f"{path}.o"

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(compile_one, sorted(source.rglob("*.c[cu]"))))
        libraries = [path for name in ("cudart", "cublas", "cudnn") for path in self._wheel_libraries(name)]
        libraries += (BUNDLE / "lib").glob("libcaffe2_lite_engine.so.*")
        self.run("build_link", ["g++", "-shared", *objects, *map(str, libraries), "-o", str(CUDA_LIBRARY)], limit=60)

    @staticmethod
    def _wheel_libraries(name: str) -> list[Path]:
        return [path for folder in wheel_folders("lib") for path in folder.glob(f"lib{name}.so.*")][:1]
