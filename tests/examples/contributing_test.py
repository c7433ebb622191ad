"""The operator that docs/contributing.md shows is the one in the tree."""

import re

from programs import ROOT


def test_each_step_of_adding_an_operator_is_in_the_file_that_it_names():
    page = (ROOT / "docs/contributing.md").read_text()
    steps = re.findall(r"^\*\*\d\. .*?`(.*?)`.*?^```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(steps) == 3
    for path, code in steps:
        source = {line.strip() for line in (ROOT / path).read_text().splitlines()}
        assert [line for line in code.splitlines() if line.strip() not in source] == []
