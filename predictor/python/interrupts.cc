#include "predictor/python/interrupts.h"

#include <pthread.h>

#include <atomic>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/error.h"
#include "predictor/named_limits.h"

namespace caffe2_lite::python {
namespace {

constexpr const char* kCancelled = "the call was cancelled";

std::atomic<unsigned long> main_thread = 0;
thread_local PyObject* cancelling_event = nullptr;

bool IsSet(nb::handle event) { return nb::cast<bool>(event.attr("is_set")()); }

// Most threads have nothing to look at, and so never wait for the GIL.
void Poll() {
  if (cancelling_event == nullptr && PyThread_get_thread_ident() != main_thread) return;
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (cancelling_event != nullptr && IsSet(cancelling_event)) Interrupt(kCancelled);
}

}  // namespace

void WatchForSignals() {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  SetInterruptPoll(Poll);
}

std::chrono::steady_clock::time_point DeadlineIn(std::optional<double> seconds) {
  using Clock = std::chrono::steady_clock;
  return seconds ? Clock::now() + FromSeconds(*seconds) : Clock::time_point::max();
}

CancelledBy::CancelledBy(nb::handle event) : outer_(cancelling_event) {
  if (event.is_none()) return;
  if (!nb::hasattr(event, "is_set")) throw nb::type_error("cancel must be an event, such as a threading.Event");
  if (IsSet(event)) throw Interrupted(kCancelled);
  cancelling_event = event.ptr();
}

CancelledBy::~CancelledBy() { cancelling_event = outer_; }

}  // namespace caffe2_lite::python
