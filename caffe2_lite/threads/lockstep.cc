#include "caffe2_lite/threads/lockstep.h"

#include <array>
#include <atomic>
#include <span>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/threads/spin.h"
#include "caffe2_lite/threads/thread_pool.h"

namespace caffe2_lite {
namespace {

// How far one part has come: twice the steps that are done, and one more while a thread works on the next.
class alignas(kAlignment) Progress {
 public:
  bool TryBegin(int64_t step) {
    int64_t idle = 2 * step;
    return count_.load(std::memory_order_relaxed) == idle && count_.compare_exchange_strong(idle, idle + 1);
  }
  void Finish(int64_t step) { count_.store(2 * step + 2, std::memory_order_release); }
  bool HasFinished(int64_t step) const { return count_.load(std::memory_order_acquire) >= 2 * step + 2; }

 private:
  std::atomic<int64_t> count_ = 0;
};

}  // namespace

void ParallelSteps(int64_t steps, int parts, FunctionRef<void(int64_t, int)> body) {
  if (parts == 1) {
    for (int64_t step = 0; step < steps; ++step) {
      if (step > 0) CheckInterrupt();
      body(step, 0);
    }
    return;
  }
  std::array<Progress, kMaxThreads> all;
  const std::span progress = std::span(all).first(parts);
  std::atomic<bool> has_failed = false;
  ParallelFor(parts, parts, [&](int64_t own, int) {
    try {
      for (int64_t step = 0; step < steps && !has_failed; ++step) {
        CheckInterrupt();
        for (int i = 0; i < parts; ++i) {
          const auto part = static_cast<int>((own + i) % parts);
          if (!progress[part].TryBegin(step)) continue;
          body(step, part);
          progress[part].Finish(step);
        }
        for (const Progress& other : progress) WaitUntil([&] { return other.HasFinished(step) || has_failed; });
      }
    } catch (...) {
      has_failed = true;
      throw;
    }
  });
}

}  // namespace caffe2_lite
