"""Plug-ins in plain C, compiled as a user would, and all that can go wrong in loading one."""

import re
import subprocess
from pathlib import Path

import onnx
import onnx.parser
import pytest

import caffe2_lite
from programs import BUILD, ROOT, c2l, fetched, plugin_path

SOURCE = """
#include <caffe2_lite/plugin_abi.h>

static void* Create(void* user, C2lCall* call) { return NULL; }
static void Run(const void* self, C2lCall* call) {
  void* y;
  if (call->engine->output(call, 0, 7, 0, NULL, &y)) *(int64_t*)y = SINCE * 100 + call->engine->input(call, 0).rank;
}

uint32_t c2l_plugin_abi_version(void) { return ABI; }
void c2l_plugin_register(C2lCall* call) {
  const C2lOperator definition = {DOMAIN, TYPE, SINCE, INPUTS, INPUTS, 1, 1, .create = Create, .run = Run};
  call->engine->add_operator(call, &definition);
}
"""


def compile_plugin(name="rank.so", source=SOURCE, include=BUILD / "include", **macros):
    macros = {"ABI": "C2L_PLUGIN_ABI_VERSION", "DOMAIN": '"me"', "TYPE": '"Rank"', "SINCE": 1, "INPUTS": 1} | macros
    flags = [f"-D{macro}={value}" for macro, value in macros.items()]
    command = ["cc", "-std=c99", "-pedantic-errors", "-shared", "-fPIC", f"-I{include}", *flags, "-o", name]
    subprocess.run([*command, "-xc", "-"], input=source, text=True, check=True)
    return name


def save_rank_model(opset=1, attributes=""):
    header = f'<ir_version: 8, opset_import: ["": 17, "me": {opset}]>'
    graph = f"g (float[2] x) => (int64 y) {{ y = me.Rank {attributes} (x) }}"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), "model.onnx")


def error_of(*plugins):
    return c2l("run", "model.onnx", "x=[1,2]", f"--plugin={','.join(plugins)}", status=1).stderr


@pytest.fixture(autouse=True)
def _model(_work_in_an_empty_folder):
    save_rank_model()


def test_the_manual_s_plug_in():
    [source, _] = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)
    command = ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{BUILD}/include", "-olibmine.so", "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    graph = "g (float[2] x) => (float[2] y) { y = com.example.Times <factor = 3.0> (x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["com.example": 1]> {graph}'), "model.onnx")
    assert fetched("model.onnx", "x=[1,2]", "--plugin=libmine.so") == {"y": [3, 6]}


def test_version_one_of_the_abi_still_loads_and_has_only_grown():
    frozen = ROOT / "tests/data/formats/v1/include"
    assert fetched("model.onnx", "x=[1,2]", f"--plugin={compile_plugin(include=frozen)}") == {"y": 101}

    def structs(include):
        code = re.sub(r"/\*.*?\*/|\s", "", (include / "caffe2_lite/plugin_abi.h").read_text(), flags=re.DOTALL)
        return dict(re.findall(r"struct(\w+){(.*?)}", code))

    old, new = structs(frozen), structs(BUILD / "include")
    assert "C2lEngine" in old
    assert [name for name, fields in old.items() if not new[name].startswith(fields)] == []


def test_a_bare_name_is_a_file_in_the_working_folder():
    assert fetched("model.onnx", "x=[1,2]", f"--plugin={compile_plugin()}") == {"y": 101}


def test_the_same_library_twice_is_loaded_once():
    assert fetched("model.onnx", "x=[1,2]", f"--plugin={compile_plugin()},./rank.so") == {"y": 101}


def test_an_opset_gets_the_newest_definition_that_is_not_after_it():
    plugins = [compile_plugin(f"{since}.so", SINCE=since) for since in (5, 2)]
    assert "only for later opsets" in error_of(*plugins)
    for opset, expected in {2: 201, 4: 201, 5: 501, 9: 501}.items():
        save_rank_model(opset)
        flag = f"--plugin={','.join(plugins)}"
        assert fetched("model.onnx", "x=[1,2]", flag) == {"y": expected}
        c2l("convert", "model.onnx", f"nets{opset}", "--to=nets", flag)
        assert fetched(f"nets{opset}", "x=[1,2]", flag) == {"y": expected}


def test_an_unknown_operator_says_how_to_supply_it():
    message = c2l("run", "model.onnx", "x=[1,2]", status=1).stderr
    assert "Rank" in message
    assert "--plugin" in message


def test_a_model_cannot_name_a_library():
    library = Path(compile_plugin(source="__attribute__((constructor)) void Mark(void) { __builtin_trap(); }"))
    save_rank_model(attributes=f'<plugin = "{library.absolute()}", library = "{library}">')
    for name in "me.so", "libme.so", "Rank.so":
        Path(name).symlink_to(library)
    assert "a plug-in can supply it" in c2l("run", "model.onnx", "x=[1,2]", status=1).stderr


def test_files_that_are_no_plug_ins():
    assert 'cannot load the plug-in "missing.so": No such file' in error_of("missing.so")
    assert "it is not a file" in error_of(".")
    assert 'cannot load the plug-in "model.onnx"' in error_of("model.onnx")
    assert "exports no c2l_plugin_abi_version" in error_of(compile_plugin(source="int other;"))


@pytest.mark.parametrize("version", [0, 3])
def test_another_abi_version(version):
    assert f"ABI version {version}, but this release has version 2" in error_of(compile_plugin(ABI=version))


def test_an_earlier_plug_in_keeps_an_operator_that_the_engine_has_gained():
    header = '<ir_version: 14, opset_import: ["": 29]>'
    onnx.save(onnx.parser.parse_model(header + "g (float[2] x) => (y) { y = Log1p(x) }"), "model.onnx")
    names = {"DOMAIN": '""', "TYPE": '"Log1p"'}
    assert fetched("model.onnx", "x=[0,0]") == {"y": [0, 0]}
    assert fetched("model.onnx", "x=[0,0]", f"--plugin={compile_plugin(ABI=1, **names)}") == {"y": 101}
    assert "already defined by the engine" in error_of(compile_plugin(**names))


@pytest.mark.parametrize("abi", [1, "C2L_PLUGIN_ABI_VERSION"])
@pytest.mark.parametrize(("domain", "op"), [("com.microsoft", "Gelu"), ("", "SimplifiedLayerNormalization")])
def test_any_plug_in_wins_over_a_vendors_operator(domain, op, abi):
    header = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>'
    node = f"{domain}.{op}(x)" if domain else f"{op}(x, x)"
    onnx.save(onnx.parser.parse_model(f"{header} g (float[2] x) => (y) {{ y = {node} }}"), "model.onnx")
    assert fetched("model.onnx", "x=[0,0]") == {"y": [0, 0]}
    plugin = compile_plugin(ABI=abi, DOMAIN=f'"{domain}"', TYPE=f'"{op}"', INPUTS=1 if domain else 2)
    assert fetched("model.onnx", "x=[0,0]", f"--plugin={plugin}") == {"y": 101}
    c2l("convert", "model.onnx", "nets", "--to=nets", f"--plugin={plugin}")
    assert fetched("nets", "x=[0,0]", f"--plugin={plugin}") == {"y": 101}


def test_an_operator_is_defined_once():
    message = error_of(compile_plugin("a.so"), compile_plugin("b.so"))
    assert 'plug-in "b.so": the operator me::Rank of version 1 is already defined by "a.so"' in message
    assert "ai.onnx::Relu is already defined by the engine" in error_of(compile_plugin(DOMAIN='""', TYPE='"Relu"'))


def test_python_reports_the_same():
    with pytest.raises(caffe2_lite.Error, match=r"cannot load the plug-in \"missing.so\""):
        caffe2_lite.Predictor("model.onnx", plugins=["missing.so"])


def test_the_commands_show_custom_operators():
    flag = f"--plugin={compile_plugin()}"
    assert "Rank" in c2l("ops", flag).stdout
    assert "me::Rank" in c2l("bench", "model.onnx", "--runs=1", flag).stdout
    assert "No difference" in c2l("compare", "model.onnx", flag).stdout
    c2l("convert", "model.onnx", "again.onnx", "--to=onnx", flag)
    assert [(node.domain, node.op_type) for node in onnx.load("again.onnx").graph.node] == [("me", "Rank")]


@pytest.mark.parametrize("name", ["batch_matmul_v2", "sparse_conv", "image_decoder"])
def test_ours_need_nothing_of_the_engine(name):
    assert "libcaffe2_lite" not in subprocess.check_output(["ldd", plugin_path(name)], text=True)
