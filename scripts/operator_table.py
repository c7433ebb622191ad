"""Writes docs/operators.md from what `c2l ops` lists and what the onnx package defines.

After `scripts/test`, run: .venv/bin/python scripts/operator_table.py
"""

import subprocess
import textwrap
from collections import defaultdict
from pathlib import Path

import onnx
import onnx.defs

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "operators.md"

TEMPLATE = """\
# Operators

`scripts/operator_table.py` writes this page from `c2l ops`.

## ONNX operators

A model may use {supported} of the {defined} operators that onnx {version} defines. Not built in: {missing}.
The importer gives each operator the meaning that it has in the model's opset, and the tables list the opsets that
changed it. [semantics.md](semantics.md) has our choices where the specification is silent, and
[conformance.md](conformance.md) the results of ONNX's own tests.

{domains}
## Caffe2's operators

[A Caffe2 net](caffe2.md) may use these, with the meanings that Caffe2 gave them:

{caffe2}.

## Native operators

These are what ONNX operators become, and what a net may name, with the domain `caffe2_lite`. `B?` is optional, `X...`
is one or more, and `X?...` is any number.

| operator | inputs | outputs |
| --- | --- | --- |
{native}"""


def listing(c2l: Path, *flags: str) -> list[tuple[str, str]]:
    """The first word of each line, and the rest."""
    text = subprocess.run([c2l, "ops", *flags], check=True, capture_output=True, encoding="utf-8").stdout
    return [(first, rest) for first, _, rest in (line.partition(" ") for line in text.splitlines())]


def opsets_by_operator() -> dict[tuple[str, str], list[int]]:
    opsets = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        opsets[schema.domain or "ai.onnx", schema.name].append(schema.since_version)
    return {operator: sorted(versions) for operator, versions in opsets.items()}


def domain_table(domain: str, opsets: dict[str, list[int]]) -> str:
    rows = (f"| {name} | {', '.join(map(str, versions)) or 'not standard'} |\n" for name, versions in opsets.items())
    return f"### {domain}\n\n| operator | opsets |\n| --- | --- |\n{''.join(rows)}"


def native_row(name: str, synopsis: str) -> str:
    inputs, outputs = (side.strip("()") for side in synopsis.split(" -> "))
    return f"| {name} | {inputs} | {outputs} |\n"


def make_page(c2l: Path) -> str:
    defined, supported = opsets_by_operator(), listing(c2l)
    domains: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for domain, name in supported:
        domains[domain][name] = defined.get((domain, name), [])
    missing = sorted(name for _, name in defined.keys() - supported)
    return TEMPLATE.format(
        supported=len(defined) - len(missing),
        defined=len(defined),
        version=onnx.__version__,
        missing=", ".join(missing) or "none",
        domains="\n".join(domain_table(domain, opsets) for domain, opsets in domains.items()),
        caffe2=textwrap.fill(", ".join(name for name, _ in listing(c2l, "--caffe2")), width=120),
        native="".join(native_row(*line) for line in listing(c2l, "--native")),
    )


if __name__ == "__main__":
    PAGE.write_text(make_page(ROOT / "build" / "bin" / "c2l"), encoding="utf-8")
