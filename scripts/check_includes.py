"""Checks that includes point down scripts/layers.txt, and that the public headers need only the standard library."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS_FILE = Path(__file__).with_name("layers.txt")
PUBLIC_FOLDER = Path("predictor/include")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
STANDARD_HEADER = re.compile(r"[a-z_]+|std(def|int|io|lib)\.h")


def includes(source: Path) -> Iterator[tuple[str, str]]:
    """Yields where each include stands, and what it names."""
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if match := INCLUDE.match(line):
            yield f"{source}:{number}", match[1]


def sources(root: Path, folder: str) -> list[Path]:
    return sorted(path for path in (root / folder).rglob("*") if path.suffix in {".c", ".cc", ".cu", ".h", ".def"})


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The project's file that an include names, relative to the root. Generated and outside headers have none."""
    for folder in (source.parent, root, root / PUBLIC_FOLDER):
        if (folder / name).is_file():
            return (folder / name).resolve().relative_to(root)
    return None


def read_layers(text: str) -> dict[Path, set[Path]]:
    """For each listed folder, all that it may include."""
    layers: dict[Path, set[Path]] = {}
    for line in text.splitlines():
        if line and not line.startswith("#"):
            folder, below = line.split(":")
            layers[Path(folder)] = {Path(folder)}.union(
                *({Path(name[1:-1])} if name.startswith("(") else layers[Path(name)] for name in below.split())
            )
    return layers


def public_headers(root: Path) -> list[Path]:
    return sorted([*(root / "caffe2_lite").glob("*.h"), *(root / PUBLIC_FOLDER).rglob("*.h")])


def direction_problems(root: Path) -> Iterator[str]:
    layers = read_layers(LAYERS_FILE.read_text(encoding="utf-8"))

    def layer_of(path: Path) -> Path | None:
        return next((folder for folder in path.parents if folder in layers), None)

    public = {header.relative_to(root) for header in public_headers(root)}
    for top in sorted({folder.parts[0] for folder in layers}):
        for source in sources(root, top):
            layer = layer_of(source.relative_to(root))
            if layer is None:
                yield f"{source}: its folder is not in {LAYERS_FILE.name}"
                continue
            for place, name in includes(source):
                target = resolve(root, source, name)
                if target is None or layer_of(target) in layers[layer]:
                    continue
                # The Predictor's public headers are for its own folders, and for its users.
                if target not in public or (target.parts[0] == "predictor" and top not in {"predictor", "examples"}):
                    yield f"{place}: {layer}/ may not include {target}"


def public_surface_problems(root: Path) -> Iterator[str]:
    """Public headers and examples may include only public headers and standard ones. Examples may also use NetDef."""
    public = public_headers(root)
    for source in public + sources(root, "examples"):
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
