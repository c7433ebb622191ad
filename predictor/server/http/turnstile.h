#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::server {

// Lets a few pass at a time, and the others wait without a thread. Thread-safe.
class Turnstile {
 public:
  // The next may pass when the last copy of it is destroyed.
  using Pass = std::shared_ptr<void>;

  void set_width(int width) { free_ = width; }

  // `admit` is called now or later, on any thread, and must only hand the pass on. Throws if many are waiting.
  void Enter(std::function<void(Pass)> admit) {
    constexpr size_t kMostWaiting = 256;
    std::unique_lock lock(mutex_);
    if (free_ == 0) {
      C2L_CHECK(waiting_.size() < kMostWaiting, ErrorCode::kResource, kMostWaiting,
                " large requests wait to be decoded");
      return waiting_.push_back(std::move(admit));
    }
    --free_;
    lock.unlock();
    admit(NewPass());
  }

 private:
  Pass NewPass() {
    return {this, [](Turnstile* self) { self->Leave(); }};
  }

  void Leave() {
    std::unique_lock lock(mutex_);
    if (waiting_.empty()) {
      ++free_;
      return;
    }
    const std::function<void(Pass)> admit = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    admit(NewPass());
  }

  std::mutex mutex_;
  int free_ = 1;
  std::deque<std::function<void(Pass)>> waiting_;
};

}  // namespace caffe2_lite::server
