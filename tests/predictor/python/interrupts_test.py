"""Limits, timeouts, events and Ctrl-C."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import caffe2_lite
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
