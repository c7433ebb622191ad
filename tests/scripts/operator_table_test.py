from programs import BIN, c2l
from scripts.operator_table import PAGE, make_page


def test_the_page_is_current() -> None:
    assert PAGE.read_text() == make_page(BIN / "c2l"), "run: .venv/bin/python scripts/operator_table.py"


def test_ops_lists_what_a_model_or_a_net_may_name() -> None:
    assert {"ai.onnx Gemm", "ai.onnx.preview.training Adam"} <= set(c2l("ops").stdout.splitlines())
    native = c2l("ops", "--native").stdout
    assert {"Conv (X, W, B?) -> (Y)", "Split (X, split?) -> (Y?...)"} <= set(native.splitlines())
    assert "PackedFC" not in native
