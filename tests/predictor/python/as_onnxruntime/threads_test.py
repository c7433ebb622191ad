"""This file is run under ThreadSanitizer too, so it leaves the real ONNX Runtime out."""

import queue
import threading

import numpy as np
import pytest

import caffe2_lite.onnxruntime as ort
from caffe2_lite.onnxruntime.capi.onnxruntime_pybind11_state import Fail
from programs import HANG_SECONDS
from text_models import COUNTING, assert_same

from .models import X, Y, model


def test_another_thread_terminates_a_call():
    session = ort.InferenceSession(model(COUNTING))
    options = ort.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    for steps in (2**62, 1):
        with pytest.raises(Fail, match="cancelled"):
            session.run(None, {"n": np.array(steps)}, options)
    options.terminate = False
    assert session.run(None, {"n": np.array(3)}, options) == [3]


def test_run_async_calls_back_from_another_thread():
    session = ort.InferenceSession(model())
    replies = queue.Queue()

    def call(x):
        session.run_async(["y"], {"x": x}, lambda *reply: replies.put((*reply, threading.get_ident())), "mine")
        return replies.get(timeout=HANG_SECONDS)

    results, user_data, message, thread = call(X)
    assert_same(results, [Y])
    assert (user_data, message) == ("mine", "")
    assert thread != threading.get_ident()
    results, _, message, _ = call(X[0])
    assert results == []
    assert "the input 'x'" in message
