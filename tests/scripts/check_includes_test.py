"""The check of the include direction finds what it is there to find."""

from pathlib import Path

import pytest

from scripts.check_includes import direction_problems, public_surface_problems

HEADERS = [
    "caffe2_lite/tensor.h",
    "caffe2_lite/base/check.h",
    "caffe2_lite/graph/graph.h",
    "operators/gemm.h",
    "operators/common/parts.h",
    "operators/rewrites/match.h",
    "predictor/include/caffe2_lite/api.h",
]


@pytest.mark.parametrize(
    ("source", "include", "allowed"),
    [
        ("operators/conv.cc", '"caffe2_lite/base/check.h"', True),
        ("operators/conv.cc", "<hwy/highway.h>", True),
        ("predictor/run.cc", '"operators/gemm.h"', True),
        ("operators/rewrites/fold.cc", '"operators/common/parts.h"', True),
        ("operators/common/parts.cc", '"operators/rewrites/match.h"', False),
        ("operators/plugins/mine/mine.cc", '"caffe2_lite/base/check.h"', False),
        ("caffe2_lite/net/net.cc", '"caffe2_lite/graph/graph.h"', False),
        ("onnx_import/graph.cc", '"operators/gemm.h"', False),
        ("caffe2_lite/blob.cc", '"../operators/gemm.h"', False),
        ("caffe2_lite/blob.cc", '"caffe2_lite/api.h"', False),
        ("caffe2_lite/blob.h", "<string_view>", True),
        ("caffe2_lite/blob.h", '"caffe2_lite/tensor.h"', True),
        ("caffe2_lite/blob.h", '"caffe2_lite/base/check.h"', False),
        ("caffe2_lite/blob.h", "<Eigen/Core>", False),
        ("predictor/include/caffe2_lite/api.h", '"caffe2_lite/net.pb.h"', False),
        ("predictor/c_api/calls.cc", '"caffe2_lite/api.h"', True),
        ("predictor/c_api/calls.cc", '"caffe2_lite/base/check.h"', False),
        ("examples/first.c", '"operators/gemm.h"', False),
        ("examples/first.cc", "<caffe2_lite/api.h>", True),
        ("examples/first.cc", '"operators/gemm.h"', False),
    ],
)
def test_judges_an_include(source: str, include: str, allowed: bool) -> None:
    for name in [*HEADERS, source]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"#include {include}\n" if name == source else "")
    problems = [*direction_problems(Path.cwd()), *public_surface_problems(Path.cwd())]
    assert {f"{source}:1: " in problem for problem in problems} == (set() if allowed else {True})
