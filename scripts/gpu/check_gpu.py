"""Checks the CUDA device on this host, within 8 minutes. It runs in the bundle that scripts/gpu_bundle makes.

It prints a line for each check and keeps the logs in logs/. The exit status is 1 if any check fails.
"""

import argparse
import re
import sys
from collections.abc import Callable
from functools import partial

from scripts.gpu import gpu_race
from scripts.gpu.gpu_host import BUNDLE, CheckError, Host
from scripts.models.bench_models import SUITE

# What is left of 8 minutes once Python has started, less the longest stretch that cannot be cut short.
SECONDS = 420
TARGET_RATIO = 1.5
TARGET_MODELS = ("resnet50", "bert_base_128", "bilstm")
SECONDS_FOR_A_MODEL = 30
# Between them they launch most of the kernels, and all that use shared memory.
SANITIZED = {
    "memcheck": "*.AChainIsOneKernel:GpuMovement.*:*.Cells:*.FullyConnected:*.PaddingThat*:*.FedWeights*",
    "racecheck": "*.Softmaxes:*.ALargeMean*:*.ExtremesWith*:*.ReadsAndWritesThroughViews:*.AFirstTile*:*.Sequences",
}


def rebuild(host: Host) -> str:
    host.rebuild_cuda_library()
    return "built with this host's nvcc"


def gpu_tests(host: Host, device: str) -> str:
    output = host.run("gpu_test", host.program("gpu_test"), limit=100)
    passed, skipped = (len(re.findall(rf"\[ +{mark} \] \S+ \(", output)) for mark in ("OK", "SKIPPED"))
    if skipped > 0 and device != "cpu":
        raise CheckError(f"{skipped} were skipped; see {host.logs}")
    return f"{passed} passed, {skipped} skipped"


def conformance(host: Host, device: str) -> str:
    def failures(where: str) -> tuple[set[str], str]:
        command = [*host.program("c2l"), "test", f"--device={where}", str(BUNDLE / "cases")]
        output = host.run(f"conformance_{where}", command, limit=100, statuses=(0, 1))
        if not output.endswith("cases passed\n"):
            raise CheckError(f"it did not finish; see {host.logs}")
        return set(re.findall(r"/(\S+/[^/\s]+) \.\.\. FAILED", output)), output.splitlines()[-1]

    on_cpu, cpu_summary = failures("cpu")
    on_device, summary = failures(device)
    # The first draw random numbers, and so may pass by luck. The last needs float32 between its operators.
    if extra := sorted(name for name in on_device - on_cpu if not re.search("bernoulli|4d_causal_fp16_expanded", name)):
        raise CheckError(f"{summary}, but {len(extra)} pass only on the CPU, such as {extra[0]}")
    return f"{summary}; on the CPU {cpu_summary}"


def sanitize(host: Host, tool: str) -> str:
    # The tests provoke errors of the API on purpose, and so does cuDNN as it starts.
    command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=9", "--report-api-errors=no"]
    output = host.run(tool, [*command, *host.program("gpu_test"), f"--gtest_filter={SANITIZED[tool]}"], limit=50)
    return output.splitlines()[-1].strip("= ")


def benchmark(host: Host, name: str, device: str, *, timed: bool) -> str:
    if host.seconds_left() < SECONDS_FOR_A_MODEL:
        if name in TARGET_MODELS:
            raise CheckError("out of time")
        return "left out for lack of time"
    gpu_race.export_and_check(host, name, device)
    if not timed:
        return "right"
    ours, theirs, ratio = gpu_race.race(host, name, device)
    result = f"right; {ours * 1e3:.4g} ms against PyTorch's {theirs * 1e3:.4g} ms, ratio {ratio:.2f}"
    if name in TARGET_MODELS and device != "cpu" and ratio < TARGET_RATIO:
        raise CheckError(f"{result}, below the target of {TARGET_RATIO}")
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses without a GPU")
    parser.add_argument("--simulate", action="store_true", help="rehearse on the simulated GPU, and time nothing")
    parser.add_argument("--rebuild", action="store_true", help="build the CUDA library even if the bundled one suits")
    arguments = parser.parse_args()
    host = Host(SECONDS, simulate=arguments.simulate)
    device: str = arguments.device

    def models(names: list[str]) -> dict[str, Callable[[], str]]:
        return {name: partial(benchmark, host, name, device, timed=not arguments.simulate) for name in names}

    checks: dict[str, Callable[[], str]] = {}
    if arguments.rebuild or not host.suits_cuda_library():
        checks["CUDA library"] = partial(rebuild, host)
    checks |= {"GPU tests": partial(gpu_tests, host, device), "conformance": partial(conformance, host, device)}
    checks |= models(list(TARGET_MODELS))
    if device != "cpu" and not arguments.simulate:
        checks |= {tool: partial(sanitize, host, tool) for tool in SANITIZED}
    checks |= models([name for name in SUITE if name not in TARGET_MODELS])

    failed = 0
    for name, check in checks.items():
        try:
            result = check()
        except (CheckError, RuntimeError) as error:  # PyTorch raises the second.
            result = f"FAILED: {error}"
            failed += 1
        print(f"{name:14} {result}", flush=True)
    print(f"{failed} of {len(checks)} checks failed, in {SECONDS - host.seconds_left():.0f} s")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
