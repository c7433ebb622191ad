"""Limits, timeouts, events and Ctrl-C."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import caffe2_lite
from programs import BUILD, HANG_SECONDS
from text_models import COUNTING, parse

MODEL = parse(COUNTING).SerializeToString()
FOREVER = {"n": np.array(2**60)}
THREE = {"n": np.array(3)}


@pytest.fixture
def predictor():
    predictor = caffe2_lite.Predictor(MODEL)
    yield predictor
    assert predictor.run(THREE, timeout=float("inf"))["y"] == 3


def test_a_timeout(predictor):
    assert issubclass(caffe2_lite.Interrupted, caffe2_lite.Error)
    for timeout in 0.02, 0, -1:
        with pytest.raises(caffe2_lite.Interrupted, match="deadline"):
            predictor.run(FOREVER, timeout=timeout)
    with pytest.raises(caffe2_lite.Interrupted):
        caffe2_lite.Stream(predictor, {"y": "n"}).run(FOREVER, timeout=0.02)
    with pytest.raises(caffe2_lite.Error, match="number of seconds"):
        predictor.run(THREE, timeout=float("nan"))


def test_an_event_cancels_a_call_on_any_thread(predictor):
    event = threading.Event()
    assert predictor.run(THREE, cancel=event)["y"] == 3
    with ThreadPoolExecutor() as pool:
        call = pool.submit(predictor.run, FOREVER, cancel=event)
        threading.Timer(0.1, event.set).start()
        assert isinstance(call.exception(), caffe2_lite.Interrupted)
    with pytest.raises(caffe2_lite.Interrupted, match="cancelled"):
        predictor.run(THREE, cancel=event)
    with pytest.raises(TypeError, match="event"):
        predictor.run(THREE, cancel=True)


def test_python_runs_during_a_call(predictor):
    event, usual = threading.Event(), sys.getswitchinterval()
    sys.setswitchinterval(2 * HANG_SECONDS)  # So this thread goes on only when the other releases the GIL.
    try:
        with ThreadPoolExecutor() as pool:
            call = pool.submit(predictor.run, FOREVER, timeout=HANG_SECONDS, cancel=event)
            assert call.running()
            event.set()
            assert "cancelled" in str(call.exception())
    finally:
        sys.setswitchinterval(usual)


@pytest.fixture
def _ctrl_c_soon():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c_soon")
def test_ctrl_c_stops_a_call(predictor):
    with pytest.raises(KeyboardInterrupt):
        predictor.run(FOREVER)


@pytest.mark.usefixtures("_ctrl_c_soon")
def test_ctrl_c_stops_a_load():
    model = parse(COUNTING.replace("(int64 n) => (int64 y) <", f"() => (int64 y) <int64 n = {{{2**60}}}, "))
    with pytest.raises(KeyboardInterrupt):
        caffe2_lite.Predictor(model.SerializeToString())


@pytest.mark.usefixtures("_ctrl_c_soon")
def test_ctrl_c_stops_a_stream(predictor):
    with pytest.raises(KeyboardInterrupt):
        caffe2_lite.Stream(predictor, {"y": "n"}).run(FOREVER)


def test_a_handler_may_use_the_stream_that_is_running(predictor):
    stream, states = caffe2_lite.Stream(predictor, {"y": "n"}), []
    stream.run(THREE)
    before = signal.signal(signal.SIGUSR1, lambda *_: states.append(stream.state))
    timer = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGUSR1])
    timer.start()
    with pytest.raises(caffe2_lite.Interrupted):
        stream.run(FOREVER, timeout=0.4)
    timer.join()
    signal.signal(signal.SIGUSR1, before)
    assert states == [{"n": 3}]


@pytest.mark.parametrize("call", ["{'n': np.array(3)}", "{'n': np.array(2**60)}, cancel=threading.Event()"])
def test_python_exits_while_a_daemon_thread_is_in_a_call(call):
    Path("model.onnx").write_bytes(MODEL)
    program = f"""if True:
        import threading, time, caffe2_lite, numpy as np
        class SlowToGo:
            def __del__(self, sleep=time.sleep): sleep(0.2)
        def serve(predictor):
            while True: predictor.run({call})
        time.slow = SlowToGo()
        threading.Thread(target=serve, args=[caffe2_lite.Predictor("model.onnx")], daemon=True).start()
        time.sleep(0.1)
    """
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(BUILD / "python")}, check=True)


def test_a_stream_is_restored_within_the_limits():
    model = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }").SerializeToString()
    stream = caffe2_lite.Stream(caffe2_lite.Predictor(model), {"y": "x"})
    stream.run({"x": np.ones(100_000, np.float32)})
    stream.save("state.zip")
    with pytest.raises(caffe2_lite.Error, match="memory limit"):
        caffe2_lite.Stream(caffe2_lite.Predictor(model, limits={"memory": 50_000}), {"y": "x"}).restore("state.zip")


def test_limits():
    with pytest.raises(caffe2_lite.Interrupted, match="time limit of 250 ms"):
        caffe2_lite.Predictor(MODEL, limits={"time": 0.25}).run(FOREVER)
    for limits, message in ({"memory": 10}, "memory limit of 10"), ({"ram": 1}, "no limit"), ({"rank": -1}, "negative"):
        with pytest.raises(caffe2_lite.Error, match=message):
            caffe2_lite.Predictor(MODEL, limits=limits)
    with pytest.raises(TypeError, match="dict"):
        caffe2_lite.Workspace(limits={"memory": "1G"})


def test_trimming_keeps_the_answer(predictor):
    predictor.run(THREE)
    predictor.trim_memory()
    assert predictor.run(THREE)["y"] == 3
