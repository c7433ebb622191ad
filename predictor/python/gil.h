// Python ends a daemon thread that asks for the GIL while the interpreter exits, by unwinding its stack, which would
// abort the process. With these such a thread sleeps until the end.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace caffe2_lite::python {

template <class Acquire>
auto AcquireOrSleep(const Acquire& acquire) noexcept {
  try {
    return acquire();
  } catch (...) {
    while (true) pause();
  }
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    AcquireOrSleep([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class AcquiredGil {
 public:
  AcquiredGil() = default;
  AcquiredGil(const AcquiredGil&) = delete;
  AcquiredGil& operator=(const AcquiredGil&) = delete;
  ~AcquiredGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = AcquireOrSleep(PyGILState_Ensure);
};

}  // namespace caffe2_lite::python
