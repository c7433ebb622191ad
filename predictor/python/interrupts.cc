#include "predictor/python/interrupts.h"

#include <pthread.h>

#include <atomic>
#include <csignal>

#include "caffe2_lite/base/named_limits.h"
#include "caffe2_lite/error.h"
#include "caffe2_lite/process.h"
#include "predictor/python/gil.h"

namespace caffe2_lite::python {
namespace {

constexpr const char* kCancelled = "the call was cancelled";

std::atomic<unsigned long> main_thread = 0;
PyObject* signal_module = nullptr;
thread_local PyObject* cancelling_event = nullptr;
thread_local int deferrals = 0;

// Python code may give up the GIL and ask for it again.
bool IsSet(nb::handle event) {
  PyObject* const answer = AcquireOrSleep([&] { return PyObject_CallMethod(event.ptr(), "is_set", nullptr); });
  if (answer == nullptr) throw nb::python_error();
  return nb::cast<bool>(nb::steal(answer));
}

// Sets KeyboardInterrupt if Ctrl-C was pressed and the program has no handler of its own. That runs no Python code.
bool TakePlainCtrlC() {
  if (PyThread_get_thread_ident() != main_thread) return false;
  const nb::module_ signal = nb::borrow<nb::module_>(signal_module);
  if (!signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler")) || PyOS_InterruptOccurred() == 0)
    return false;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  return true;
}

// Most threads have nothing to look at, and so never wait for the GIL.
void Poll() {
  if (cancelling_event == nullptr && PyThread_get_thread_ident() != main_thread) return;
  const AcquiredGil acquired;
  if (deferrals == 0 ? PyErr_CheckSignals() != 0 : TakePlainCtrlC()) throw nb::python_error();
  if (cancelling_event != nullptr && IsSet(cancelling_event)) throw Interrupted(kCancelled);
}

}  // namespace

void WatchForSignals() {
  main_thread = nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  signal_module = nb::module_::import_("_signal").release().ptr();
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  SetInterruptHandler(Poll);
}

DefersSignals::DefersSignals() { ++deferrals; }
DefersSignals::~DefersSignals() { --deferrals; }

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
