// What can stop a call from Python: Ctrl-C, a timeout and an event. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <optional>

namespace caffe2_lite::python {

namespace nb = nanobind;

// From now on, a long call on the main thread lets Python's signal handlers run.
void WatchForSignals();

// For a call that holds a lock, which a handler might wait for. While it lives, handlers run only after the call, but a
// plain Ctrl-C still stops it.
class DefersSignals {
 public:
  DefersSignals();
  DefersSignals(const DefersSignals&) = delete;
  DefersSignals& operator=(const DefersSignals&) = delete;
  ~DefersSignals();
};

std::chrono::steady_clock::time_point DeadlineIn(std::optional<double> seconds);

// While it lives, this thread's calls stop once `event.is_set()`. The event may be None.
class CancelledBy {
 public:
  explicit CancelledBy(nb::handle event);
  CancelledBy(const CancelledBy&) = delete;
  CancelledBy& operator=(const CancelledBy&) = delete;
  ~CancelledBy();

 private:
  PyObject* outer_;
};

}  // namespace caffe2_lite::python
