import sys
from pathlib import Path

import pytest

from programs import BUILD

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(autouse=True)
def _work_in_an_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
