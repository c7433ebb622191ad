"""The notices of bundled libraries: against what the compiler read, and in the packages of a miniature project."""

import base64
import csv
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from zipfile import ZipFile

import pytest

from programs import BUILD, HANG_SECONDS, ROOT
from scripts import check_installed, notices

# Where an object file lies in the build folder. Any other is a part of the core.
PARTS = {"operators/cuda/": "cuda", "operators/plugins/": "plugins", "predictor/python/": "python"}
NOT_SHIPPED = ("examples/", "scripts/", "tests/")
# The compiler's and the system's headers, whose licences ask nothing of a program that is compiled with them.
TOOLCHAIN = re.compile(r"libc6-dev|linux-libc-dev|libstdc\+\+-\d+-dev|libgcc-\d+-dev|libclang-common-\d+-dev")
# Headers that need not come from Debian, and words of their notices.
OTHERS = {
    r"/robin_map/": b"Goetghebuer-Planchon",
    r"/nanobind/": b"Wenzel Jakob",
    r"/numpy/": b"NumPy Developers",
    r"/python3\.\d+/": b"PYTHON SOFTWARE FOUNDATION LICENSE",
    r"/cudnn[^/]*$": b"Copyright 2014-",
    r"/cuda_fp16[^/]*$": b"* Copyright 1993-",
    r"/cuda[^/]*/": b"End User License Agreement",
}
LICENSES = "caffe2_lite-0.1.0.dist-info/licenses"


def attempt(*command, succeeds=True, **environment):
    """What it prints, with CMake's line breaks undone."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # For patchelf.
    environment = os.environ | {"PATH": path, "STRAY": str(Path("stray").absolute())} | environment
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return " ".join((result.stdout + result.stderr).split())


def debian_notice(package):
    return Path("/usr/share/doc", package, "copyright").read_bytes()


@pytest.fixture(scope="module")
def headers():
    """The other projects' headers that each part was compiled with."""
    included = defaultdict(set)
    for record in subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps"], text=True).split("\n\n"):
        target, *files = record.split("\n    ")
        if not target.startswith(NOT_SHIPPED):
            included[next((PARTS[folder] for folder in PARTS if target.startswith(folder)), "core")].update(files)
    ours = re.compile(f"({re.escape(str(ROOT))}|{re.escape(str(BUILD))})/(?!.*/site-packages/)")
    resolved = {part: {os.path.realpath(BUILD / file) for file in files} for part, files in included.items()}
    return {part: {file for file in files if not ours.match(file)} for part, files in resolved.items()}


@pytest.mark.parametrize("part", ["core", "plugins", "python", pytest.param("cuda", marks=pytest.mark.cuda_library)])
def test_every_library_that_was_compiled_in_has_its_notice(headers, part):
    shipped_together = [part, "core"] if part == "python" else [part]
    texts = [file.read_bytes() for each in shipped_together for file in BUILD.glob(f"notices/{each}/*/copyright")]
    assert notices.complaints(BUILD / "notices" / part) == ""

    left = set(headers[part])
    for pattern, words in OTHERS.items():
        if matches := {file for file in left if re.search(pattern, file)}:
            assert any(words in text for text in texts), f"{min(matches)} needs a c2l_bundles"
            left -= matches
    # This fails for a header that is neither Debian's nor in OTHERS.
    owners = subprocess.check_output(["dpkg-query", "--search", *left], text=True)
    packages = {line.partition(":")[0] for line in owners.splitlines()}
    assert "libc6-dev" in packages
    lacking = {name for name in packages if not TOOLCHAIN.fullmatch(name) and debian_notice(name) not in texts}
    assert not lacking, "each of these needs a c2l_bundles"


@pytest.mark.parametrize(
    ("notice", "names"),
    [
        ("The full text is here.", set()),
        ("See /usr/share/common-licenses/LGPL-2.1.", {"LGPL-2.1"}),
        ("`/usr/share/common-licenses/GPL', (/usr/share/common-licenses/Apache-2.0)", {"GPL-3", "Apache-2.0"}),
        ("/usr/share/common-licenses/LGPL-3", {"LGPL-3", "GPL-3"}),
    ],
)
def test_cited_licences(notice, names):
    assert {text.name for text in notices.cited_licences(notice)} == names


@pytest.mark.parametrize("ending", ["/{MPL-1.1,GPL-2}", "/GPL-2.0", " on Debian"])
def test_an_unclear_citation_gets_every_licence(ending):
    assert {"MPL-1.1", "GPL-2"} < {text.name for text in notices.cited_licences(f"/usr/share/common-licenses{ending}")}


@pytest.fixture
def miniature():
    shutil.copytree(Path(__file__).with_name("miniature"), "project")
    for name in ("pyproject.toml", "README.md", "scripts"):
        Path("project", name).symlink_to(ROOT / name)
    Path("project/predictor/python/caffe2_lite").mkdir(parents=True)
    Path("stray").mkdir()


def build_wheel(**options):
    pip = [sys.executable, "-m", "pip", "wheel", "--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
    return attempt(*pip, "--disable-pip-version-check", "./project", **options)


def wheel_files():
    [wheel] = Path().glob("*.whl")
    with ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


@pytest.mark.usefixtures("miniature")
def test_the_wheel_has_the_notice_of_each_library():
    build_wheel(C2L_REQUIRE_NOTICES="ON")
    files = wheel_files()
    # The program links only libedit, which needs the others.
    copied = {"libedit": "libedit2", "libtinfo": "libtinfo6", "libbsd": "libbsd0", "libmd": "libmd0"}
    assert set(re.findall(r"\.libs/(\w+)-", " ".join(files))) == copied.keys()
    for name, package in (copied | {"eigen": "libeigen3-dev"}).items():
        assert files[f"{LICENSES}/third-party/{name}/copyright"] == debian_notice(package)
    assert b"GNU LESSER GENERAL PUBLIC LICENSE" in files[f"{LICENSES}/third-party/eigen/LGPL-2.1"]
    assert re.search(rb"apt-get source eigen3=\d", files[f"{LICENSES}/third-party/eigen/README"])
    assert f"{LICENSES}/copyright" in files
    assert b"Do Not Upload" not in files["caffe2_lite-0.1.0.dist-info/METADATA"]

    record = files.pop("caffe2_lite-0.1.0.dist-info/RECORD").decode().splitlines()
    digests = {name: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode() for name, data in files.items()}
    expected = [[name, f"sha256={digests[name].rstrip('=')}", str(len(data))] for name, data in files.items()]
    assert sorted(row for row in csv.reader(record) if row[1]) == sorted(expected)


@pytest.mark.usefixtures("miniature")
def test_a_wheel_that_lacks_a_notice_is_refused_or_marked():
    Path("stray/stray.h").touch()
    attempt("g++", "-shared", "-Wl,-soname,libstray.so", "-xc", "stray/stray.h", "-o", "stray/libstray.so")
    output = build_wheel(succeeds=False, C2L_REQUIRE_NOTICES="ON")
    assert "No notice was found for stray " in output
    assert f"No notice was found for libstray ({Path('stray/libstray.so').resolve()})" in output
    assert not list(Path().glob("*.whl"))

    build_wheel()
    files = wheel_files()
    assert b"\nClassifier: Private :: Do Not Upload\n" in files["caffe2_lite-0.1.0.dist-info/METADATA"]
    assert {f"{LICENSES}/third-party/{name}/MISSING" for name in ("stray", "libstray")} < files.keys()


@pytest.mark.usefixtures("miniature")
def test_a_debian_package_is_refused_until_the_notice_is_supplied():
    Path("stray/stray.h").touch()
    attempt("cmake", "-GNinja", "-Sproject", "-Bbuild")
    assert "No notice was found for stray " in attempt("cmake", "--install", "build", "--prefix", "installed")
    assert "No notice was found for stray " in attempt("cpack", "--config", "build/CPackConfig.cmake", succeeds=False)
    assert not list(Path().glob("build/packages/*.deb"))

    Path("stray/stray").write_text("Its terms.")
    attempt("cmake", "build", C2L_NOTICES=str(Path("stray").absolute()))
    attempt("cpack", "--config", "build/CPackConfig.cmake")
    attempt("dpkg-deb", "--extract", *Path().glob("build/packages/*.deb"), "root")
    assert Path("root/usr/share/doc/caffe2-lite/third-party/stray/copyright").read_text() == "Its terms."


@pytest.mark.usefixtures("miniature")
def test_without_python_it_installs_but_makes_no_package():
    attempt("cmake", "-GNinja", "-Sproject", "-Bbuild", "-DPython_EXECUTABLE=absent")
    assert "takes Python" in attempt("cmake", "--install", "build", "--prefix", "installed")
    assert "takes Python" in attempt("cpack", "--config", "build/CPackConfig.cmake", succeeds=False)


def test_without_dpkg_a_notice_is_reported_missing(monkeypatch):
    monkeypatch.setenv("PATH", "")
    notices.collect([notices.Library(Path("out/libz"), Path("/usr/include/zlib.h"))])
    assert "No notice was found for libz (/usr/include/zlib.h)" in notices.complaints(Path("out"))


def test_the_check_of_an_installed_wheel_misses_a_notice():
    shutil.copytree(BUILD / "notices/core", f"{LICENSES}/third-party")
    check_installed.check_notices(Path("caffe2_lite/c2l"))
    Path("caffe2_lite.libs").mkdir()
    Path("caffe2_lite.libs/libstray-0123abcd.so.1").touch()
    with pytest.raises(SystemExit, match="no notice for libstray"):
        check_installed.check_notices(Path("caffe2_lite/c2l"))
