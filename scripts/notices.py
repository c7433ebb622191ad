"""Collects the notices of the libraries that a package bundles. docs/install.md describes the result.

CMake runs this on what c2l_bundles has declared, and the wheel's backend calls it for the libraries that auditwheel
copied. It needs only the standard library. Where it finds no notice it leaves a file that says so, and the caller
decides what follows.

usage: notices.py DECLARATIONS
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")
MISSING = "MISSING"


@dataclass(frozen=True)
class Library:
    folder: Path  # Gets the notice, and has the library's name.
    file: Path  # One of its headers or binaries.
    in_comment: bool = False  # The notice is the comment that opens the file.
    texts: Sequence[str] = ()  # Absolute glob patterns, for where the notice may lie.


@dataclass(frozen=True)
class DebianPackage:
    name: str
    source: str
    version: str  # Of the source.


def dpkg_query(*arguments: str) -> str:
    """It fails if it knows only some of the files, and still reports those."""
    if not shutil.which("dpkg-query"):
        return ""
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True, check=False).stdout


def debian_packages_of(files: Iterable[Path]) -> dict[Path, DebianPackage]:
    # dpkg knows some of the files in /usr/lib by their older names, in /lib.
    names = {str(file.resolve()): file for file in files if file.is_absolute()}
    names |= {name.removeprefix("/usr"): file for name, file in names.items() if name.startswith("/usr/lib")}
    owners = re.findall(r"^(\S+): (/.*)$", dpkg_query("--search", *names), re.MULTILINE)
    fields = "${binary:Package} ${Package} ${source:Package} ${source:Version}\n"
    rows = dpkg_query("--show", f"--showformat={fields}", *(owner for owner, _ in owners)).splitlines()
    packages = {owner: DebianPackage(*rest) for owner, *rest in map(str.split, rows)}
    return {names[name]: packages[owner] for owner, name in owners if name in names}


def cited_licences(notice: str) -> set[Path]:
    """The texts that a Debian copyright file refers to and does not hold. An unclear reference gets all of them."""
    names = re.findall(r"common-licenses/?([\w.-]*\w|)", notice)
    texts = {(COMMON_LICENCES / name).resolve() for name in names}
    if not all(text.is_file() for text in texts):
        return {text.resolve() for text in COMMON_LICENCES.glob("*")}
    if COMMON_LICENCES / "LGPL-3" in texts:
        texts.add(COMMON_LICENCES / "GPL-3")  # The first only amends the second.
    return texts


def describe(package: DebianPackage) -> str:
    system = platform.freedesktop_os_release()
    text = (
        f"This library comes from the package {package.name} of {system['PRETTY_NAME']}.\n"
        f"There, this command fetches its source: apt-get source {package.source}={package.version}\n"
    )
    if system["ID"] == "debian":
        text += f"Debian keeps that source at https://snapshot.debian.org/package/{package.source}/{package.version}/\n"
    return text


def find_notice(library: Library, package: DebianPackage | None) -> tuple[bytes, str] | None:
    """The notice, and a description of where it comes from."""
    if (folder := os.environ.get("C2L_NOTICES")) and (supplied := Path(folder, library.folder.name)).is_file():
        return supplied.read_bytes(), "The builder of this package supplied this notice.\n"
    if library.in_comment and library.file.is_file():
        comment = re.match(rb"\s*/\*.*?\*/", library.file.read_bytes(), re.DOTALL)
        if comment and b"Copyright" in comment[0]:
            return comment[0] + b"\n", f"This notice opens the library's header {library.file.name}.\n"
    for pattern in library.texts:
        if texts := sorted(Path("/").glob(pattern.lstrip("/")), key=lambda text: len(text.parts)):
            return texts[0].read_bytes(), f"This notice is the library's own {texts[0].name}.\n"
    if package and (text := Path("/usr/share/doc", package.name, "copyright")).is_file():
        return text.read_bytes(), describe(package)
    return None


def collect(libraries: Sequence[Library]) -> None:
    packages = debian_packages_of(library.file for library in libraries)
    for library in libraries:
        folder = library.folder
        folder.mkdir(parents=True, exist_ok=True)
        if found := find_notice(library, packages.get(library.file)):
            notice, origin = found
            (folder / "copyright").write_bytes(notice)
            (folder / "README").write_text(origin)
            for text in cited_licences(notice.decode(errors="replace")):
                shutil.copyfile(text, folder / text.name)
        else:
            (folder / MISSING).write_text(
                f"No notice was found for {folder.name} ({library.file}). Put it in a file called {folder.name}, "
                "and name that file's folder in the environment variable C2L_NOTICES.\n"
            )


def complaints(folder: Path) -> str:
    """A line for each notice that is missing under the folder."""
    return "".join(file.read_text() for file in sorted(folder.rglob(MISSING)))


def main() -> None:
    rows = (line.split("\t") for line in Path(sys.argv[1]).read_text().splitlines())
    collect([Library(Path(folder), Path(file), flag == "TRUE", texts) for folder, file, flag, *texts in rows])


if __name__ == "__main__":
    main()
