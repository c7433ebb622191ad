// The limits of the load or the call that a thread is working on.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>

#include "caffe2_lite/options.h"

namespace caffe2_lite {

// While it lives it is in force on the thread that made it, and on those that help in a ParallelFor. One inside another
// has its own limits and counts its own memory, but stops when the outer one does.
class Budget {
 public:
  using Clock = std::chrono::steady_clock;

  // `limits` must outlive it. Throws if one makes no sense.
  explicit Budget(const Limits& limits, Clock::time_point deadline = Clock::time_point::max(),
                  const std::atomic<bool>* cancel = nullptr);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // Null outside any.
  static Budget* Current();
  // For a pool thread.
  static void SetCurrent(Budget* budget);

  // Memory that is counted against the current Budget, until Refund is called within the same one.
  class Charge {
   public:
    Charge() = default;
    // Throws if it would pass the limit.
    explicit Charge(size_t bytes);
    void Refund() const;
    // Whether it counts against the current Budget, and for at least so much.
    bool Covers(size_t bytes) const;

   private:
    uint64_t budget_ = 0;
    size_t bytes_ = 0;
  };

  // The same for the characters of strings, which have no place to keep a Charge.
  static void ChargeText(size_t bytes);
  static void RefundText(size_t bytes);

 private:
  friend const Limits& CurrentLimits();
  friend void CheckInterrupt();

  const Limits& limits_;
  Budget* outer_;
  uint64_t id_;
  Clock::time_point deadline_;
  bool is_time_limit_ = false;  // The deadline comes from the limits.
  const std::atomic<bool>* cancel_;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<size_t> text_bytes_ = 0;  // Among those.
};

// The defaults outside any Budget.
const Limits& CurrentLimits();

// The most that the current load or call may allocate.
size_t MemoryLimit();

// Throws if the work is to stop. It takes a few nanoseconds. What it throws is no Error, so that it passes the handlers
// that explain an error or try something else, until WithinLimits makes it an Interrupted.
void CheckInterrupt();

// CheckInterrupt will call this about every 50 ms on each thread that works within a Budget. It may throw anything.
void SetInterruptPoll(void (*poll)());

// Rethrows the current exception as the Error that a user is promised, if it is an interruption or one of the standard
// library's.
[[noreturn]] void RethrowForUser();

// Every entry to the engine that loads or runs something goes through this.
template <class Body>
decltype(auto) WithinLimits(const Limits& limits, const Body& body,
                            Budget::Clock::time_point deadline = Budget::Clock::time_point::max(),
                            const std::atomic<bool>* cancel = nullptr) {
  try {
    const Budget budget(limits, deadline, cancel);
    return body();
  } catch (const std::exception&) {
    RethrowForUser();
  }
}

}  // namespace caffe2_lite
