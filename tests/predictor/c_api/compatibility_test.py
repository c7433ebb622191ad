"""The header is plain C, and what version 1 of it promised still holds."""

import re
import subprocess

import onnx
import pytest

from programs import BUILD, HANG_SECONDS, ROOT, save_model

HEADER = BUILD / "include/caffe2_lite/c_api.h"
FROZEN = ROOT / "tests/data/formats/v1"
STRICT = ["-Wall", "-Wextra", "-Wundef", "-pedantic-errors", "-Werror"]


def output_of(*command, stdin=None):
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, timeout=HANG_SECONDS, check=True
    ).stdout


def declarations(header):
    """Each constant, type and function, without its spaces and comments. A struct stands for its fields too."""
    code = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.DOTALL)
    constants = re.findall(r"#define C2L_(?!API_VERSION).*", code)
    code = re.sub(r"#ifdef __cplusplus.*?#endif|#[^\n]*", "", code, flags=re.DOTALL)
    return {re.sub(r"\s", "", text) for text in constants + re.findall(r"(?:[^;{]|{[^}]*})+;", code)}


def functions(header):
    return set(re.findall(r"(c2l_\w+)\(", " ".join(declarations(header))))


@pytest.mark.parametrize(
    "compiler", [["gcc", "-xc", "-std=c99", "-Wstrict-prototypes"], ["g++", "-xc++", "-std=c++11"]], ids=["c", "c++"]
)
def test_the_header_is_standard_and_stands_beside_that_of_plugins(compiler):
    source = "".join(f"#include <caffe2_lite/{name}.h>\n" for name in ("c_api", "plugin_abi", "c_api"))
    output_of(*compiler, *STRICT, "-fsyntax-only", f"-I{BUILD}/include", "-", stdin=source)


def test_the_element_types_are_those_of_onnx():
    renamed = {"FLOAT": "FLOAT32", "DOUBLE": "FLOAT64", "FLOAT4E2M1": "FLOAT4E2M1FN", "FLOAT8E8M0": "FLOAT8E8M0FNU"}
    renamed |= {name: f"{name}FN" for name in ("FLOAT6E2M3", "FLOAT6E3M2")}
    ours = {
        name.replace("_", ""): int(n) for name, n in re.findall(r"#define C2L_DTYPE_(\w+) (\d+)", HEADER.read_text())
    }
    assert ours == {renamed.get(name, name): number for name, number in onnx.TensorProto.DataType.items()}


def test_only_the_public_library_exports_the_functions():
    def exported(library):
        names = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", BUILD / "lib" / library).split()
        return {name for name in names if name.startswith("c2l_")} - {"c2l_register_operators"}

    assert exported("libcaffe2_lite.so") == functions(HEADER)
    assert exported("libcaffe2_lite.so") >= set((FROZEN / "c_symbols.txt").read_text().split())
    assert exported("libcaffe2_lite_engine.so") == set()


def test_the_header_has_only_grown_and_then_has_a_new_version():
    old, new = declarations(FROZEN / "include/caffe2_lite/c_api.h"), declarations(HEADER)
    assert {"#defineC2L_KIND_MAP3", "voidc2l_blob_free(C2lBlob*blob);"} <= old
    [info] = [text for text in old if text.endswith("}C2lInfo;")]
    assert old - new - {info} == set()
    assert any(text.startswith(info.removesuffix("}C2lInfo;")) for text in new)
    assert new == old or "#define C2L_API_VERSION 1\n" not in HEADER.read_text()


def test_a_program_for_version_one_works():
    save_model("g (float[N] x, float[N] sum) => (float[N] y) <float[2] sum = {10, 20}> { y = Add(x, sum) }")
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lcaffe2_lite"]
    output_of("gcc", "-std=c99", *STRICT, f"-I{FROZEN}/include", FROZEN / "c_program.c", *library)
    assert output_of("./a.out").splitlines() == ["sum 1 1 0 1 -1 N 0 1", "11 22", "22", "24", "1"]
