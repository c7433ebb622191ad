#include "tests/fuzz/harness/attempt.h"

#include <sys/time.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite::fuzz {
namespace {

// Processor time, since libFuzzer's own timeout goes by the clock and so also fires on a busy machine.
constexpr int kHangSeconds = 5;

class HangAlarm {
 public:
  HangAlarm() {
    std::signal(SIGPROF, Ring);
    Set(kHangSeconds);
  }
  ~HangAlarm() { Set(0); }

 private:
  static void Set(int seconds) {
    const itimerval timer = {.it_interval = {}, .it_value = {.tv_sec = seconds, .tv_usec = 0}};
    setitimer(ITIMER_PROF, &timer, nullptr);
  }

  static void Ring(int /*signal*/) {
    constexpr std::string_view kMessage = "ERROR: the input runs on far beyond its time limit\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    std::abort();
  }
};

}  // namespace

Options FuzzOptions(bool optimize) {
  Options options = {.threads = 1, .optimize = optimize};
  options.limits.memory = size_t{64} << 20;
  options.limits.inflated_bytes = size_t{16} << 20;
  options.limits.time = std::chrono::milliseconds(200);
  return options;
}

void Attempt(FunctionRef<void()> action) {
  const HangAlarm alarm;
  try {
    WithinLimits(FuzzOptions(true).limits, action);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInternal) throw;  // Any other refusal is a right answer.
  }
}

void ReadThrough(const Blob& blob) {
  if (blob.is_tensor()) {
    blob.tensor().Clone();
  } else if (blob.kind() == Blob::Kind::kMap) {
    ReadThrough(blob.map().keys);
    ReadThrough(blob.map().values);
  } else if (blob.kind() == Blob::Kind::kSequence) {
    for (const Blob& element : blob.sequence()) ReadThrough(element);
  }
}

}  // namespace caffe2_lite::fuzz
