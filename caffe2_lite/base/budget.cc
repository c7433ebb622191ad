#include "caffe2_lite/base/budget.h"

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <new>
#include <stdexcept>
#include <system_error>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/machine.h"

namespace caffe2_lite {
namespace {

using namespace std::chrono_literals;

// Each level takes a few kilobytes of the stack.
constexpr int kDeepestNesting = 256;
constexpr std::chrono::nanoseconds kPollInterval = 50ms;

struct Stop : std::runtime_error {
  explicit Stop(const Interrupted& why) : std::runtime_error(why.what()), code(why.code()) {}

  ErrorCode code;
};

struct ThreadState {
  Budget* budget = nullptr;
  std::chrono::nanoseconds next_poll = {};  // Zero until the first check within a Budget.
};

constinit thread_local ThreadState thread_state;
constinit std::atomic<void (*)()> interrupt_poll = nullptr;
constinit std::atomic<uint64_t> budgets = 0;

// It is a few milliseconds late, and several times cheaper than the exact clock.
std::chrono::nanoseconds CoarseNow() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

void Poll(ThreadState& state, void (*poll)()) {
  const std::chrono::nanoseconds now = CoarseNow();
  if (now < state.next_poll) return;
  const bool is_first = state.next_poll == 0ns;
  state.next_poll = now + kPollInterval;
  try {
    if (!is_first) poll();
  } catch (const Interrupted& interrupted) {
    throw Stop(interrupted);
  }
}

}  // namespace

Budget::Budget(const Limits& limits, Clock::time_point deadline, const std::atomic<bool>* cancel)
    : limits_(limits), outer_(Current()), id_(++budgets), deadline_(deadline), cancel_(cancel) {
  C2L_CHECK(limits.nesting >= 1 && limits.nesting <= kDeepestNesting, "the limit on nesting is ", limits.nesting,
            " but must be from 1 to ", kDeepestNesting);
  C2L_CHECK(limits.rank >= 1, "the limit on rank is ", limits.rank, " but must be 1 or more");
  C2L_CHECK(limits.time >= 0ms, "the limit on time must not be negative");
  if (limits.time > 0ms) {
    const Clock::time_point now = Clock::now();
    is_time_limit_ = deadline > now && std::chrono::floor<std::chrono::milliseconds>(deadline - now) > limits.time;
    if (is_time_limit_) deadline_ = now + limits.time;
  }
  SetCurrent(this);
}

Budget::~Budget() { SetCurrent(outer_); }

Budget* Budget::Current() { return thread_state.budget; }

void Budget::SetCurrent(Budget* budget) { thread_state = {budget}; }

Budget::Charge::Charge(size_t bytes) : bytes_(bytes) {
  const size_t limit = MemoryLimit();
  C2L_CHECK(bytes <= limit, ErrorCode::kResource, bytes, " bytes exceed the memory limit of ", limit);
  Budget* const budget = Current();
  if (budget == nullptr) return;
  budget_ = budget->id_;
  if (const size_t held = budget->bytes_.fetch_add(bytes); held > limit - bytes) {
    Refund();
    Fail(ErrorCode::kResource, bytes, " bytes, beside the ", held, " in use, exceed the memory limit of ", limit);
  }
}

void Budget::Charge::Refund() const {
  if (Budget* const budget = Current(); budget != nullptr && budget->id_ == budget_) budget->bytes_ -= bytes_;
}

bool Budget::Charge::Covers(size_t bytes) const {
  return bytes <= bytes_ && budget_ == (Current() != nullptr ? Current()->id_ : 0);
}

void Budget::ChargeText(size_t bytes) {
  const Charge charge(bytes);
  if (Budget* const budget = Current()) budget->text_bytes_ += bytes;
}

void Budget::RefundText(size_t bytes) {
  Budget* const budget = Current();
  if (budget == nullptr) return;
  size_t held = budget->text_bytes_;
  while (!budget->text_bytes_.compare_exchange_weak(held, held - std::min(held, bytes))) {
  }
  budget->bytes_ -= std::min(held, bytes);
}

const Limits& CurrentLimits() {
  static constexpr Limits kDefaults;
  const Budget* const budget = Budget::Current();
  return budget != nullptr ? budget->limits_ : kDefaults;
}

// Whatever the limit, no sum of a few sizes below it overflows.
size_t MemoryLimit() {
  constexpr size_t kAddressSpace = size_t{1} << 48;
  const size_t limit = CurrentLimits().memory;
  return limit != 0 ? std::min(limit, kAddressSpace) : AvailableMemory();
}

void CheckInterrupt() {
  ThreadState& state = thread_state;
  if (state.budget == nullptr) return;
  for (const Budget* budget = state.budget; budget != nullptr; budget = budget->outer_) {
    if (budget->cancel_ != nullptr && budget->cancel_->load(std::memory_order_relaxed))
      throw Stop(Interrupted("the call was cancelled"));
    if (budget->deadline_ == Budget::Clock::time_point::max() || Budget::Clock::now() < budget->deadline_) continue;
    if (!budget->is_time_limit_) throw Stop(Interrupted("the deadline has passed", ErrorCode::kDeadline));
    throw Stop(Interrupted(StrCat("the time limit of ", budget->limits_.time.count(), " ms has passed"),
                           ErrorCode::kDeadline));
  }
  if (void (*const poll)() = interrupt_poll.load(std::memory_order_relaxed)) Poll(state, poll);
}

void SetInterruptPoll(void (*poll)()) { interrupt_poll = poll; }

void RethrowForUser() {
  try {
    throw;
  } catch (const Stop& stop) {
    throw Interrupted(stop.what(), stop.code);
  } catch (const std::bad_alloc&) {
    throw Error("out of memory", ErrorCode::kResource);
  } catch (const std::length_error&) {
    throw Error("out of memory", ErrorCode::kResource);
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error(error.what());
  } catch (const std::system_error& error) {
    throw Error(error.what(), ErrorCode::kResource);
  } catch (const std::logic_error& error) {
    Fail(ErrorCode::kInternal, "internal error: ", error.what());
  }
}

}  // namespace caffe2_lite
