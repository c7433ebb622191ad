"""Times the two parts of the BEVFusion example, and the dense one in ONNX Runtime too.

We run the whole model, fed or fetched at its dense map. ONNX Runtime cannot load that, and gets the dense part cut out.
The memory is the peak resident set of a fresh process that loads the model and calls it three times.
"""

import argparse
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from scripts.benchmarks.engines import BUILD, load_onnx_runtime
from scripts.benchmarks.measures import peak_resident_bytes
from scripts.benchmarks.report import add_page_options, duration, markdown, publish
from scripts.benchmarks.turns import SetUp, Work, median_ratio, racers, take_turns

SEAM = "dense_map"


def ours(folder: Path, threads: int, inputs: str, fetch: list[str] | None) -> Work:
    import caffe2_lite

    plugins = [BUILD / "plugins/libsparse_conv.so"]
    predictor = caffe2_lite.Predictor(folder / "model.onnx", threads=threads, plugins=plugins)
    return partial(predictor.run, dict(np.load(folder / inputs)), fetch)


def onnx_runtime(folder: Path, threads: int) -> Work:
    return partial(load_onnx_runtime(folder / "dense.onnx", threads), dict(np.load(folder / "dense.npz")))


def cut_out_the_dense_part(folder: Path) -> None:
    import onnx.utils  # The fresh processes must not hold it.

    onnx.utils.extract_model(folder / "model.onnx", folder / "dense.onnx", [SEAM], ["bbox_pred", "score", "label_pred"])
    dense_map = ours(folder, 0, "sweep.npz", [SEAM])()
    assert isinstance(dense_map, dict)
    np.savez(folder / "dense.npz", **dense_map)


def peak_of(set_up: SetUp) -> int:
    work = set_up()
    for _ in range(3):
        work()
    return peak_resident_bytes()


def peak_in_a_fresh_process(set_up: SetUp) -> int:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(peak_of, set_up).result()


def row(folder: Path, threads: int, rounds: int) -> list[str]:
    dense_parts = [partial(ours, folder, threads, "dense.npz", None), partial(onnx_runtime, folder, threads)]
    with racers([partial(ours, folder, threads, "sweep.npz", [SEAM]), *dense_parts]) as turns:
        sparse, dense, theirs = take_turns(turns, rounds)
    return [
        str(threads),
        *(duration(statistics.median(times)) for times in (sparse, dense, theirs)),
        f"{median_ratio(sparse, dense):.2f}",
        f"{median_ratio(theirs, dense):.2f}",
        *(f"{peak_in_a_fresh_process(set_up) >> 20:,} MiB" for set_up in dense_parts),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="what examples/bevfusion/detect.py has written")
    parser.add_argument("--rounds", type=int, default=9)
    add_page_options(parser, "bevfusion")
    options = parser.parse_args()
    cut_out_the_dense_part(options.folder)
    header = ["threads", "sparse encoder", "dense part", "in ONNX Runtime", "sparse / dense", "theirs / ours"]
    header += ["our memory", "their memory"]
    publish(markdown(header, [row(options.folder, threads, options.rounds) for threads in (1, 2)]), options)


if __name__ == "__main__":
    main()
