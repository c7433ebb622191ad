"""Checks that includes point down the architecture, and that the public headers need only the standard library."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The other folders that each folder may include.
LAYERS = {
    "caffe2_lite": set(),
    "storage": {"caffe2_lite"},
    "translation": {"caffe2_lite"},
    "operators": {"caffe2_lite", "translation"},
    "onnx_import": {"caffe2_lite", "storage", "translation"},
    "onnx_export": {"caffe2_lite", "storage", "translation", "operators", "onnx_import"},
    "predictor": {"caffe2_lite", "storage", "translation", "operators", "onnx_import", "onnx_export"},
    "plugins": {"caffe2_lite"},
}
PUBLIC_FOLDER = Path("predictor/include")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
STANDARD_HEADER = re.compile(r"[a-z_]+|std(def|int)\.h")


def includes(source: Path) -> Iterator[tuple[str, str]]:
    """Yields where each include stands, and what it names."""
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if match := INCLUDE.match(line):
            yield f"{source}:{number}", match[1]


def sources(root: Path, folder: str) -> list[Path]:
    return sorted(path for path in (root / folder).rglob("*") if path.suffix in {".cc", ".cu", ".h", ".def"})


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The project's file that an include names, relative to the root. Generated and outside headers have none."""
    for folder in (source.parent, root, root / PUBLIC_FOLDER):
        if (folder / name).is_file():
            return (folder / name).resolve().relative_to(root)
    return None


def direction_problems(root: Path) -> Iterator[str]:
    for layer, below in LAYERS.items():
        for source in sources(root, layer):
            for place, name in includes(source):
                target = resolve(root, source, name)
                if target and target.parts[0] not in below | {layer}:
                    yield f"{place}: {layer}/ may not include {target}"


def public_surface_problems(root: Path) -> Iterator[str]:
    """Public headers and examples may include only public headers and standard ones. Examples may also use NetDef."""
    public = [*(root / "caffe2_lite").glob("*.h"), *(root / PUBLIC_FOLDER).rglob("*.h")]
    for source in sorted(public) + sources(root, "examples"):
        for place, name in includes(source):
            target = resolve(root, source, name)
            if name == "caffe2_lite/net.pb.h" and source not in public:
                continue
            if not (root / target in public if target else STANDARD_HEADER.fullmatch(name)):
                yield f"{place}: {name} is neither a public header nor a standard one"


def main() -> int:
    root = (Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent).resolve()
    problems = [*direction_problems(root), *public_surface_problems(root)]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
