"""A child that is forked during other threads' calls works or gets an error. It never waits for those threads."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import caffe2_lite
from nets import native, net
from programs import HANG_SECONDS
from text_models import load, with_noise

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
WORKED, REFUSED = 0, 1


def in_a_child(action) -> int:
    if (child := os.fork()) == 0:
        status = 2
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(HANG_SECONDS)
            action()
            status = WORKED
        except caffe2_lite.Error as error:
            status = REFUSED if "was forked" in str(error) else status
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def statuses_beside(busy, action, forks: int) -> set[int]:
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            busy()

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(repeat) for _ in range(3)]
        try:
            return {in_a_child(action) for _ in range(forks)}
        finally:
            stop.set()
            for caller in callers:
                caller.result()


@pytest.mark.parametrize("optimize", [True, False])
def test_a_predictor_that_others_plan_and_run(optimize):
    data = with_noise("g (float[N, 64] x) => (y) { y = MatMul(x, w) }", {"w": (64, 64)})
    predictor = caffe2_lite.Predictor(data, threads=2, optimize=optimize)
    x = np.ones((500, 64), "f4")
    expected = predictor.run({"x": x})["y"]

    def busy():
        for rows in range(1, 40):
            predictor.run({"x": x[:rows]})

    def check():
        np.testing.assert_array_equal(predictor.run({"x": x})["y"], expected)

    statuses = statuses_beside(busy, check, forks=40)
    assert WORKED in statuses
    assert statuses <= {WORKED, REFUSED}


def test_a_workspace_that_others_use():
    workspace = caffe2_lite.Workspace(threads=1)
    workspace.FeedBlob("x", np.ones(1 << 20, "f4"))
    workspace.CreateNet(net("x", "y", native("Sin", "x", "y")))
    statuses = statuses_beside(lambda: workspace.RunNet("net"), lambda: workspace.FetchBlob("x"), forks=10)
    assert statuses <= {WORKED, REFUSED}


def test_a_stream_that_is_in_a_call_without_end():
    graph = """g (int64 n, int64 from) => (int64 y) <int64 one = {1}> {
        y = Loop(n, , from) <body = b (int64 i, bool go, int64 count) => (bool on, int64 next) {
            on = Identity(go)
            next = Add(count, one)
        }>
    }"""
    predictor = load(graph)
    stream = caffe2_lite.Stream(predictor, {"y": "from"})

    class Cancel(threading.Event):
        asked = threading.Event()

        def is_set(self):
            self.asked.set()
            return super().is_set()

    cancel = Cancel()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(stream.run, {"n": 1 << 62}, cancel=cancel)
        try:
            for _ in range(2):  # The first question may come before the call has the stream.
                assert cancel.asked.wait(HANG_SECONDS)
                cancel.asked.clear()
            assert in_a_child(lambda: stream.run({"n": 1})) == REFUSED
            assert in_a_child(lambda: predictor.run({"n": 1, "from": 0})) == WORKED
        finally:
            cancel.set()
        with pytest.raises(caffe2_lite.Interrupted):
            call.result()
