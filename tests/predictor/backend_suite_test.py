"""The cases of ONNX's backend suite that tests/data/backend_cases.txt lists."""

from pathlib import Path

import onnx
import pytest

from programs import ROOT, c2l

SUITE = Path(onnx.__file__).parent / "backend" / "test" / "data"


def listed_cases() -> list[str]:
    cases = set()
    for line in (ROOT / "tests" / "data" / "backend_cases.txt").read_text().splitlines():
        if pattern := line.partition("#")[0].strip():
            matches = {str(path.relative_to(SUITE)) for path in SUITE.glob(pattern)}
            assert matches, f"{pattern} matches no case"
            cases |= matches
    return sorted(cases)


@pytest.mark.parametrize("rewrites", ["--optimize", "--nooptimize"])
@pytest.mark.parametrize("case", listed_cases())
def test_passes_at_the_suites_own_tolerance(case: str, rewrites: str) -> None:
    assert "1 of 1 case passed" in c2l("test", SUITE / case, rewrites, "--rtol=1e-3", "--atol=1e-7").stdout
