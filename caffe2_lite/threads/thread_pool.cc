#include "caffe2_lite/threads/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>
#include <memory>
#include <thread>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/machine.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/threads/spin.h"

namespace caffe2_lite {
namespace {

// One ParallelFor. Each worker has a contiguous share of the tasks, so a repeated loop finds its data in the same
// core's cache, and helps with the other shares once its own is done.
class Job {
 public:
  Job(int workers, int64_t count, FunctionRef<void(int64_t, int)> body) : body_(body), workers_(workers) {
    for (int i = 0; i < workers; ++i) shares_[i] = {count * i / workers, count * (i + 1) / workers};
  }

  void Work(int worker) {
    try {
      for (int i = 0; i < workers_; ++i) {
        Share& share = shares_[(worker + i) % workers_];
        const std::atomic_ref<int64_t> next(share.next);
        for (int64_t task = 0; (task = next.fetch_add(1, std::memory_order_relaxed)) < share.end;) {
          if (failed_.load(std::memory_order_relaxed)) return;
          CheckInterrupt();
          body_(task, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void Help(int worker) {
    Budget::SetCurrent(budget_);
    Work(worker);
    Budget::SetCurrent(nullptr);
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct alignas(kAlignment) Share {
    int64_t next;
    int64_t end;
  };

  std::array<Share, kMaxThreads> shares_;  // Only the first `workers_` are initialised.
  FunctionRef<void(int64_t, int)> body_;
  Budget* budget_ = Budget::Current();
  std::exception_ptr failure_;
  int workers_;
  std::atomic<bool> failed_ = false;
};

// A pool thread. A caller claims it, offers it a job, and releases it. An offer that was not taken up in time is simply
// withdrawn, so a thread that is descheduled or failed to start delays nobody.
class alignas(kAlignment) Helper {
 public:
  bool TryOffer(Job& job, int worker) {
    State idle = State::kIdle;
    if (!state_.compare_exchange_strong(idle, State::kClaimed, std::memory_order_acquire)) return false;
    if (!started_) Start();
    job_ = &job;
    worker_ = worker;
    state_.store(State::kOffered);
    if (asleep_.load()) state_.notify_one();
    return true;
  }

  // Returns once the thread no longer touches the job.
  void Release() {
    State offered = State::kOffered;
    if (!state_.compare_exchange_strong(offered, State::kClaimed)) {
      WaitUntil([&] { return state_.load(std::memory_order_acquire) == State::kDone; });
    }
    state_.store(State::kIdle, std::memory_order_release);
  }

 private:
  enum class State : int { kIdle, kClaimed, kOffered, kWorking, kDone };  // NOLINT(performance-enum-size): a futex.

  void Start() {
    started_ = true;
    try {
      std::thread([this] { Serve(); }).detach();
    } catch (const std::exception&) {
      started_ = false;  // The caller does the work itself, and the next one tries again.
    }
  }

  [[noreturn]] void Serve() {
    while (true) {
      if (!SpinUntil([&] { return state_.load(std::memory_order_relaxed) == State::kOffered; })) Sleep();
      State offered = State::kOffered;
      if (!state_.compare_exchange_strong(offered, State::kWorking)) continue;
      job_->Help(worker_);
      state_.store(State::kDone, std::memory_order_release);
    }
  }

  void Sleep() {
    asleep_.store(true);
    if (const State seen = state_.load(); seen != State::kOffered) state_.wait(seen);
    asleep_.store(false);
  }

  std::atomic<State> state_ = State::kIdle;
  std::atomic<bool> asleep_ = false;
  bool started_ = false;
  int worker_ = 0;
  Job* job_ = nullptr;
};

// Trivially destructible, so the threads may outlive main().
constinit std::array<Helper, kMaxThreads - 1> helpers;

constinit std::atomic<int> claimed_cpus = 0;
constinit thread_local int own_claims = 0;

// A forked child has none of the threads, and starts its own.
[[gnu::constructor]] void ForgetHelpersOnFork() {
  pthread_atfork(nullptr, nullptr, [] {
    std::uninitialized_value_construct(helpers.begin(), helpers.end());
    claimed_cpus = own_claims > 0 ? 1 : 0;
  });
}

// Callers share one helper for each CPU that none of them is on, so that together they do not oversubscribe the
// machine, unless one asks for that.
int PoolSize(int workers) {
  static const int cpus = AvailableCpus();
  return workers > cpus ? workers - 1 : cpus - std::max(claimed_cpus.load(std::memory_order_relaxed), 1);
}

}  // namespace

CpuClaim::CpuClaim() {
  if (own_claims++ == 0) claimed_cpus.fetch_add(1, std::memory_order_relaxed);
}

CpuClaim::~CpuClaim() {
  if (--own_claims == 0) claimed_cpus.fetch_sub(1, std::memory_order_relaxed);
}

void ParallelFor(int threads, int64_t count, FunctionRef<void(int64_t, int)> body) {
  const int workers = static_cast<int>(std::min<int64_t>({threads, count, kMaxThreads}));
  if (workers <= 1) {
    for (int64_t task = 0; task < count; ++task) {
      if (task > 0) CheckInterrupt();
      body(task, 0);
    }
    return;
  }
  const int pool_size = PoolSize(workers);
  Job job(workers, count, body);
  std::array<Helper*, kMaxThreads> recruits;
  int recruited = 0;
  for (int i = 0; i < pool_size && recruited + 1 < workers; ++i) {
    if (helpers[i].TryOffer(job, recruited + 1)) recruits[recruited++] = &helpers[i];
  }
  job.Work(0);
  for (int i = 0; i < recruited; ++i) recruits[i]->Release();
  job.RethrowFailure();
}

void ParallelForRanges(int threads, int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  // A range cannot be interrupted, so it is no more than a few milliseconds of work.
  constexpr int64_t kMaxGrains = 16;
  constexpr int64_t kRangesPerThread = 4;
  const int64_t grains = CeilDiv(count, grain);
  if (count / 2 < grain || (threads <= 1 && grains <= kMaxGrains)) return body(0, count);
  const int64_t step = grain * std::min(kMaxGrains, CeilDiv(grains, std::max(threads, 1) * kRangesPerThread));
  ParallelFor(threads, CeilDiv(count, step),
              [&](int64_t task, int) { body(task * step, std::min(count, (task + 1) * step)); });
}

}  // namespace caffe2_lite
