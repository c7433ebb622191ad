"""The installed tree and the Debian package. scripts/check_packages tries them, and the wheel, on a clean system."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from programs import BUILD, HANG_SECONDS, ROOT, run, save_model

MODEL = ROOT / "examples/digits/model.onnx"
PUBLIC_HEADERS = [*ROOT.glob("caffe2_lite/*.h"), *ROOT.glob("predictor/include/caffe2_lite/*.h")]


def output_of(*command, **environment):
    variables = os.environ | environment
    result = subprocess.run(command, env=variables, input="", capture_output=True, text=True, timeout=HANG_SECONDS)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def symbols(library, *flags):
    """Their kinds by their names."""
    lines = output_of("nm", "--demangle", "--defined-only", *flags, BUILD / "lib" / library).splitlines()
    return {name: kind for _, kind, name in (line.split(" ", 2) for line in lines)}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_exports_all_of_the_public_api_and_nothing_else():
    text = "\n".join(header.read_text() for header in PUBLIC_HEADERS if header.name != "plugin.h")
    classes = re.findall(r"^(?:class|struct) (\w+) {", text, re.MULTILINE)
    functions = re.findall(r"^\w[\w:<>* ]* (\w+)\(.*[,;]$", text, re.MULTILINE)
    public = re.compile(rf"(caffe2_lite::)?(({'|'.join(classes)})::[^:(]+|{'|'.join(functions)})\(|c2l_")
    defined = {name for name, kind in symbols("libcaffe2_lite_engine.so", "--dynamic").items() if kind == "T"}
    # The engine lacks the C interface, whose functions tests/predictor/c_api compares with their header.
    c_api = set(re.findall(r"(c2l_\w+)\(", (BUILD / "include/caffe2_lite/c_api.h").read_text()))
    exported = symbols("libcaffe2_lite.so", "--dynamic").keys() - c_api
    assert exported == {name for name in defined if public.match(name.replace("[abi:cxx11]", ""))}
    assert "caffe2_lite::Predictor::TrimMemory() const" in exported


def test_what_both_libraries_have_keeps_no_state():
    variables = [name for name, kind in symbols("libcaffe2_lite.so").items() if kind in "bBu"]
    assert [name for name in variables if name.startswith("caffe2_lite::")] == []


@pytest.mark.parametrize("library", ["libcaffe2_lite.so", "libcaffe2_lite_engine.so"])
def test_openblas_is_neither_needed_nor_shown(library):
    dynamic = output_of("readelf", "--dynamic", BUILD / "lib" / library)
    assert "libcaffe2_lite_proto" in dynamic
    assert not re.search("blas|gfortran", dynamic)
    names = output_of("nm", "--dynamic", "--just-symbols", BUILD / "lib" / library).split()
    assert [name for name in names if re.match(r"(c|open|goto)?blas|[sdcz]gemm|xerbla|_gfortran", name)] == []


def test_a_program_keeps_its_own_blas(prefix):
    [file] = prefix.rglob("caffe2_lite.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", "caffe2_lite", PKG_CONFIG_PATH=str(file.parent)).split()
    output_of("g++", "-std=c++20", ROOT / "tests/scripts/packaging/own_blas.cc", *flags, "-lopenblas")
    model = save_model("g (double[2, 2] x) => (double[2, 2] y) { y = MatMul(x, x) }")
    assert output_of("./a.out", model, LD_LIBRARY_PATH=str(file.parents[1])) == "threads: 1\n7 10 15 22\n7 10 15 22\n"


def test_the_installed_headers_need_no_others(prefix):
    headers = sorted(prefix.glob("include/caffe2_lite/*.h"))
    assert {header.name for header in headers} == {header.name for header in PUBLIC_HEADERS} | {"net.pb.h"}
    output_of("g++", "-std=c++20", "-M", f"-I{prefix}/include", *headers)


def test_find_package(prefix):
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLES={ROOT}/examples"]
    output_of("cmake", "-GNinja", "-S", ROOT / "tests/scripts/packaging/consumer", "-B.", *flags)
    output_of("cmake", "--build", ".")
    assert output_of("./first_program", MODEL) == run("first_program", MODEL).stdout
    assert "y: 0 1 1 0" in output_of("./hand_built_net")
    libraries = output_of("ldd", "first_program")
    assert re.search(rf"libcaffe2_lite\.so\.\d+\.\d+ => {prefix}/", libraries)
    assert "blas" not in libraries
    assert str(BUILD) not in libraries


def test_pkg_config(prefix):
    [file] = prefix.rglob("caffe2_lite.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", "caffe2_lite", PKG_CONFIG_PATH=str(file.parent)).split()
    output_of("g++", "-std=c++20", ROOT / "examples/first_program.cc", *flags)
    assert output_of("./a.out", MODEL, LD_LIBRARY_PATH=str(file.parents[1])) == run("first_program", MODEL).stdout


def test_a_program_in_c_needs_no_cxx_compiler(prefix):
    expected = run("c_program", MODEL).stdout
    flags = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLES={ROOT}/examples"]
    output_of("cmake", "-GNinja", "-S", ROOT / "tests/scripts/packaging/c_consumer", "-B.", *flags)
    output_of("cmake", "--build", ".")
    assert output_of("./c_program", MODEL) == expected

    [file] = prefix.rglob("caffe2_lite.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", "caffe2_lite", PKG_CONFIG_PATH=str(file.parent)).split()
    output_of("cc", "-std=c99", ROOT / "examples/c_program.c", *flags)
    assert output_of("./a.out", MODEL, LD_LIBRARY_PATH=str(file.parents[1])) == expected


def test_the_command_finds_its_libraries_and_devices(prefix):
    [plugin] = prefix.rglob("caffe2_lite/plugins/libbatch_matmul_v2.so")
    assert "BatchMatMulV2" in output_of(prefix / "bin/c2l", "ops", f"--plugin={plugin}")
    # A device that was not built is reported with the folder that lacks it.
    folder = re.compile(r"/\S+/")
    assert folder.sub("", output_of(prefix / "bin/c2l", "--version")) == folder.sub("", run("c2l", "--version").stdout)


def test_each_component_installs_its_notices(prefix):
    for part, package in {"core": "caffe2-lite", "plugins": "caffe2-lite-plugins", "cuda": "caffe2-lite-cuda"}.items():
        installed = {file.parent.name for file in prefix.glob(f"share/doc/{package}/third-party/*/copyright")}
        assert installed == {folder.name for folder in (BUILD / "notices" / part).iterdir()}


def test_the_command_serves_a_model(prefix):
    assert "answers are right" in output_of(sys.executable, ROOT / "scripts/check_installed.py", prefix / "bin/c2l")


def test_the_debian_package_declares_what_it_needs():
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd(), "-D", "CPACK_COMPONENTS_ALL=core")
    [package] = Path().glob("caffe2-lite_*.deb")
    needs = output_of("dpkg-deb", "--field", package, "Depends")
    assert [name for name in ("libprotobuf-dev", "libhwy", "libedit") if name not in needs] == []
    assert not re.search("libjpeg|cuda|blas|gfortran", needs)
    contents = output_of("dpkg-deb", "--contents", package)
    assert "./usr/bin/c2l" in contents
    assert "./usr/share/doc/caffe2-lite/copyright" in contents
    assert "./usr/share/doc/caffe2-lite/third-party/openblas/copyright" in contents
