"""Where models are found, and what happens when they change."""

import contextlib
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import onnx
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression

from programs import BIN, HANG_SECONDS, c2l, save_model
from serving import SPIN, add_model, adder, wait_until

ZERO = {"x": np.zeros((1, 1), np.float32)}
POLL = "--poll=0.02"
READY = ("READY", None)
# Its init net never ends.
NEVER_LOADS = SPIN.replace("(int64 trips) => (float y) <", "() => (float y) <int64 trips = {4000000000000000000}, ")


def test_every_model_format(serve):
    source = save_model(adder(1))
    c2l("convert", source, "models/archive/1/model.zip", "--to=zip")
    c2l("convert", source, "models/nets/1", "--to=nets")
    save_model(adder(1), "models/named/1/encoder.onnx")
    save_model(adder(1), "models/folder/1/model.onnx/model.onnx")
    save_model(adder(1), "models/chosen/1/b.onnx")
    save_model(adder(2), "models/chosen/1/model.onnx")
    Path("models/chosen/config.pbtxt").write_text('default_model_filename: "b.onnx"')
    Path("models/linked").symlink_to("named")
    for stray in ".git/1/model.onnx", "README.md", "named/01/model.onnx", "named/notes/a":
        Path("models", stray).parent.mkdir(parents=True, exist_ok=True)
        Path("models", stray).write_text("no model")
    server = serve()

    names = ["archive", "chosen", "folder", "linked", "named", "nets"]
    assert server.get("/v2/repository/index", b"") == [
        {"name": name, "version": "1", "state": "READY"} for name in names
    ]
    assert [server.infer(name, ZERO) for name in names] == [{"y": 1}] * len(names)


@pytest.mark.parametrize(
    ("path", "name"), [("models/m/", "m"), ("models/m/3", "3"), ("single.onnx", "single"), ("flat", "flat")]
)
def test_a_path_may_be_one_model(serve, path, name):
    add_model("m", adder(1), version=3)
    save_model(adder(1), "single.onnx")
    save_model(adder(1), "flat/model.onnx")
    assert serve(path=path).infer(name, ZERO) == {"y": 1}


def test_it_exits_if_nothing_loads():
    assert 'cannot open "models"' in c2l("serve", "models", "--http=:0", status=1).stderr
    Path("model.onnx").write_text("<html>")
    output = c2l("serve", "model.onnx", "--http=:0", status=1)
    assert (output.stdout, "a web page" in output.stderr) == ("", True)


def test_a_classifiers_maps_are_a_matrix_and_other_sequences_are_named(serve):
    x = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    classifier = LogisticRegression().fit(x, ["c", "a", "b"] * 10)
    classifier.classes_ = np.array(["z", "x", "y"])  # The columns are not sorted.
    Path("models/classifier/1").mkdir(parents=True)
    onnx.save(to_onnx(classifier, x), "models/classifier/1/model.onnx")
    add_model(
        "gives",
        "g (float[N, W] x) => (seq(float[1, W]) rows, float[N, W] y) { rows = SplitToSequence(x) y = Neg(x) }",
    )
    add_model("takes", "g (seq(float[W]) rows) => (int64 n) { n = SequenceLength(rows) }")
    server = serve()

    outputs = server.infer("classifier", {"X": x})
    assert outputs["output_label"].tolist() == classifier.predict(x).tolist()
    assert_allclose(outputs["output_probability"], classifier.predict_proba(x), atol=1e-6)
    assert server.infer("gives", ZERO) == {"y": 0}
    assert 'cannot carry these outputs: "rows"' in server.log
    assert 'the input "rows" is sequence of' in server.index("takes")["1"][1]


def test_no_request_is_lost_while_versions_change(serve):
    add_model("m", adder(1))
    server = serve(POLL)
    is_over = Event()

    def call_until_over(seen):
        with triton.InferenceServerClient(server.address, network_timeout=HANG_SECONDS) as client:
            x = np.full((1, 5), 100 * id(seen) % 997, np.float32)
            while not is_over.is_set():
                result = client.infer("m", [triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)])
                seen.append(int(result.get_response()["model_version"]))
                assert np.array_equal(result.as_numpy("y"), x + seen[-1])

    histories = [[] for _ in range(4)]
    with ThreadPoolExecutor(len(histories)) as pool:
        callers = [pool.submit(call_until_over, seen) for seen in histories]

        def await_version(number):
            wait_until(
                lambda: all(seen[-1:] == [number] for seen in histories) or any(caller.done() for caller in callers)
            )

        try:
            await_version(1)
            add_model("m", adder(2), version=2)
            await_version(2)
            add_model("m", "g (float[N, W] x) => (float[N, W] y) { y = NoSuchOperator(x) }", version=3)
            wait_until(lambda: "NoSuchOperator" in server.index("m").get("3", ("", ""))[1])
            add_model("m", adder(10), version=10)
            await_version(10)
            shutil.rmtree("models/m/10")
            await_version(2)
        finally:
            is_over.set()
        for caller in callers:
            caller.result()
    assert all(set(seen) == {1, 2, 10} for seen in histories)


def test_whatever_breaks_the_old_version_serves_on(serve):
    add_model("m", adder(1))
    server = serve(POLL, "--model_control")

    def await_reason(version, text):
        wait_until(lambda: text in (server.index("m").get(version, READY)[1] or ""))
        assert server.infer("m", ZERO) == {"y": 1}
        status, content = server.ask("/v2/repository/models/m/load", b"")
        assert (status, text in content["error"]) == (400, True)
        assert str(Path.cwd()) not in f"{server.index('m')} {content}"

    add_model(
        "m", "g (float[N, W] x) => (float[N, W] y) <int64[1] far = {5000}> { y = Gather<axis = 1>(x, far) }", version=2
    )
    await_reason("2", "it fails on a made-up request")
    shutil.rmtree("models/m/2")
    Path("models/m/1/model.onnx").write_text("{}")
    await_reason("1", 'cannot load "m/1": it is not an ONNX model')
    Path("models/m/config.pbtxt").write_text("ensemble_scheduling {}")
    await_reason("1", "ensemble_scheduling")
    Path("models/m/config.pbtxt").unlink()
    shutil.rmtree("models/m/1")
    await_reason("1", "there is no version")

    add_model("m", adder(5), version=1)
    wait_until(lambda: server.index("m") == {"1": READY})
    assert server.infer("m", ZERO) == {"y": 5}


def test_a_version_with_other_inputs_must_pass_or_be_the_only_one(serve):
    add_model("m", adder(1))
    picky = "g (float[1, 1] x, int64[1] index) => (float[1, 1] y) { y = Gather(x, index) }"
    running = serve(POLL)
    add_model("m", picky, version=2)  # A made-up index is 1.
    wait_until(lambda: "2" in running.index("m"))

    for server in running, serve():
        assert "or remove version 1" in server.index("m")["2"][1]
        assert server.infer("m", ZERO) == {"y": 1}
    shutil.rmtree("models/m/1")
    wait_until(lambda: running.index("m") == {"2": READY})
    assert running.infer("m", ZERO | {"index": np.array([0])}) == {"y": 0}


def test_nets_without_their_weights_do_not_take_over(serve):
    for folder in "models/m/1", "half":
        c2l("convert", save_model(adder(1)), folder, "--to=nets")
    server = serve(POLL)
    Path("half/init_net.pb").write_bytes(b"")
    Path("half").rename("models/m/2")
    wait_until(lambda: "2" in server.index("m"))
    assert server.index("m")["2"][0] == "UNAVAILABLE"
    assert server.infer("m", ZERO) == {"y": 1}


def test_a_load_has_a_time_limit(serve):
    add_model("m", NEVER_LOADS)
    server = serve("--load_timeout=0.1", "--timeout=0.1", "--model_control")
    assert "the time limit of 100 ms has passed" in server.index("m")["1"][1]


def test_models_come_and_go_but_outlast_a_repository_that_cannot_be_read(serve):
    Path("models").mkdir()
    server = serve(POLL, "--model_control")
    add_model("m", adder(1))
    add_model("unloaded", adder(1))
    wait_until(lambda: server.index("m") == server.index("unloaded") == {"1": READY})
    server.get("/v2/repository/models/unloaded/unload", b"")
    add_model("unloaded", adder(2), version=2)

    Path("models").rename("away")
    wait_until(lambda: "cannot list" in server.log)
    assert server.infer("m", ZERO) == {"y": 1}
    Path("away/m").rename("gone")
    Path("away").rename("models")
    wait_until(lambda: server.index("m") == {})
    assert server.refusal("unloaded", ZERO).startswith("404 ")


@pytest.mark.parametrize(
    ("policy", "served"),
    [
        ("", [10]),
        ("all {}", [1, 2, 10]),
        ("latest { num_versions: 2 }", [2, 10]),
        ("specific { versions: [1, 2] }", [1, 2]),
    ],
)
def test_version_policy(serve, policy, served):
    for version in 1, 2, 10:
        add_model("m", adder(version), version, f"version_policy {{ {policy} }}")
    server = serve()
    assert server.get("/v2/models/m")["versions"] == list(map(str, served))
    assert [server.infer(f"m/versions/{version}", ZERO)["y"] for version in served] == served
    assert server.infer("m", ZERO)["y"] == served[-1]


def test_during_a_long_load_it_is_live_but_not_ready_and_can_be_stopped():
    add_model("m", NEVER_LOADS)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with subprocess.Popen([BIN / "c2l", "serve", "models", f"--http={address}"]) as process:
        try:
            client = triton.InferenceServerClient(address, network_timeout=HANG_SECONDS)

            def is_live():
                with contextlib.suppress(ConnectionError):
                    return client.is_server_live()

            wait_until(is_live)
            assert not client.is_server_ready()
            assert client.get_model_repository_index() == [{"name": "m", "state": "LOADING"}]
            process.terminate()
            assert process.wait(HANG_SECONDS) == 0
        finally:
            process.kill()
