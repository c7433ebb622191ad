"""Bad models and bad inputs end in exit status 1 and a message that names the culprit."""

import re
from pathlib import Path

import pytest

from programs import CASES, c2l


@pytest.mark.parametrize("rewrites", ["--optimize", "--nooptimize"])
@pytest.mark.parametrize(
    "case", sorted(path.parent for path in CASES.glob("refuse/*/expect.txt")), ids=lambda p: p.name
)
def test_refuses(case: Path, rewrites: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(case)  # With relative paths, the name of the case cannot satisfy the pattern.
    (model,) = Path().glob("model.*")
    inputs = sorted(Path().glob("test_data_set_0/input_*.pb"))
    output = c2l("run", model, *inputs, rewrites, status=1, memory_limit=4 << 30)
    assert re.search(Path("expect.txt").read_text().strip(), output.stderr, re.IGNORECASE), output.stderr
    assert not output.stdout
