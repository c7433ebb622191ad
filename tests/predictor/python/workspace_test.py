from concurrent.futures import ThreadPoolExecutor

import pytest

from caffe2_lite import Error, Workspace
from caffe2_lite.backend import onnx_graph_to_caffe2_net
from caffe2_lite.net_pb2 import OperatorDef
from text_models import assert_same, load, parse, ramp

MODEL = "g (float[2] x) => (float[2] y) <float[2] w = {10, 20}> { hidden = Add(x, w) y = Neg(hidden) }"


def test_blobs_are_copied_in_and_out() -> None:
    workspace, x = Workspace(), ramp(2)
    workspace.FeedBlob("x", [x, {"a": 1}, None])
    x[:] = 0
    workspace.FetchBlob("x")[0][:] = 0
    assert_same(workspace.FetchBlob("x"), [ramp(2), {"a": 1}, None])
    assert workspace.RemoveBlob("x")
    assert not workspace.HasBlob("x")
    with pytest.raises(Error, match='no blob "x"'):
        workspace.FetchBlob("x")


def test_a_net_keeps_every_blob() -> None:
    init_net, predict_net = onnx_graph_to_caffe2_net(parse(MODEL))
    workspace = Workspace(threads=1)
    workspace.RunNetOnce(init_net)
    workspace.CreateBlob("x")
    workspace.CreateNet(predict_net)
    workspace.FeedBlob("x", ramp(2))
    workspace.RunNet("predict")
    assert workspace.Blobs() == ["hidden", "w", "x", "y"]
    assert workspace.FetchBlob("hidden").tolist() == [11, 22]
    assert workspace.Nets() == ["predict"]
    assert workspace.DeleteNet("predict")
    with pytest.raises(Error, match="not a NetDef"):
        workspace.RunNetOnce(b"\xff")


def test_a_predictors_workspace_cannot_change_it() -> None:
    predictor = load(MODEL)
    workspace = predictor.create_workspace()
    workspace.RunOperatorOnce(OperatorDef(type="Negative", domain="caffe2_lite", input=["w"], output=["w"]))
    assert workspace.FetchBlob("w").tolist() == [-10, -20]
    assert predictor.run({"x": ramp(2)})["y"].tolist() == [-11, -22]


def test_threads_share_a_family_of_workspaces() -> None:
    parent = Workspace()
    parent.FeedBlob("w", ramp(2))
    add = OperatorDef(type="Add", domain="caffe2_lite", input=["w", "w"], output=["sum"])

    def work(number: int) -> None:
        parent.FeedBlob(f"blob{number}", ramp(1))
        child = parent.CreateChild()
        child.RunOperatorOnce(add)
        assert (child.LocalBlobs(), child.FetchBlob("sum").tolist()) == (["sum"], [2, 4])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(300)))
    assert len(parent.Blobs()) == 301
