#include "caffe2_lite/threads/mutex.h"

#include <pthread.h>

#include <chrono>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {

// The list of the living, and the handlers that pthread_atfork calls.
class AllMutexes {
 public:
  static void Add(Mutex& mutex) {
    const std::scoped_lock lock(listing);
    mutex.next_ = std::exchange(first, &mutex);
    if (mutex.next_ != nullptr) mutex.next_->previous_ = &mutex;
  }

  static void Remove(Mutex& mutex) {
    const std::scoped_lock lock(listing);
    (mutex.previous_ != nullptr ? mutex.previous_->next_ : first) = mutex.next_;
    if (mutex.next_ != nullptr) mutex.next_->previous_ = mutex.previous_;
  }

  static void BeginStatic() {
    const std::scoped_lock lock(listing);
    ++initialisers;
  }
  static void EndStatic() { --initialisers; }

  // The holder of one mutex may be waiting for another that has been taken here, or for the list. So a round that fails
  // lets all of them go.
  static void BeforeFork() {
    const Clock::time_point deadline = Clock::now() + kPatience;
    for (;;) {
      listing.lock();
      if (initialisers == 0 && (TakeAll(Clock::now() + kRound) || Clock::now() > deadline)) return;
      ReleaseAll();
      std::this_thread::sleep_for(kRound / 4);
    }
  }

  static void ReleaseAll() {
    for (Mutex* mutex = first; mutex != nullptr; mutex = mutex->next_) {
      if (std::exchange(mutex->is_held_for_fork_, false)) mutex->unlock();
    }
    listing.unlock();
  }

  static void InChild() {
    for (Mutex* mutex = first; mutex != nullptr; mutex = mutex->next_) mutex->is_abandoned_ = !mutex->is_held_for_fork_;
    ReleaseAll();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::chrono::microseconds kRound{2'000};
  static constexpr std::chrono::microseconds kPatience{100'000};

  static bool TakeAll(Clock::time_point until) {
    bool has_all = true;
    for (Mutex* mutex = first; mutex != nullptr; mutex = mutex->next_) {
      if (mutex->is_abandoned_) continue;
      while (!(mutex->is_held_for_fork_ = mutex->try_lock()) && Clock::now() < until) std::this_thread::yield();
      has_all &= mutex->is_held_for_fork_;
    }
    return has_all;
  }

  static constinit inline std::mutex listing;
  static constinit inline Mutex* first = nullptr;
  static constinit inline std::atomic<int> initialisers = 0;  // Of static variables, at this moment.
};

namespace {

[[maybe_unused]] const int kHandlesForks =
    pthread_atfork(AllMutexes::BeforeFork, AllMutexes::ReleaseAll, AllMutexes::InChild);

}  // namespace

Mutex::Mutex() { AllMutexes::Add(*this); }

Mutex::~Mutex() { AllMutexes::Remove(*this); }

void Mutex::lock() {
  if (try_lock()) return;
  C2L_CHECK(!is_abandoned_,
            "this process was forked while another thread was in the middle of using the same object, which is now "
            "unusable here; load the model again, or fork between calls");
  mutex_.lock();
  owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  depth_ = 1;
}

bool Mutex::try_lock() {
  const std::thread::id self = std::this_thread::get_id();
  // A child's new thread may have the id of one that was left behind.
  if (is_abandoned_) return false;
  if (owner_.load(std::memory_order_relaxed) != self) {
    if (!mutex_.try_lock()) return false;
    owner_.store(self, std::memory_order_relaxed);
  }
  ++depth_;
  return true;
}

void Mutex::unlock() {
  if (--depth_ > 0) return;
  owner_.store({}, std::memory_order_relaxed);
  mutex_.unlock();
}

}  // namespace caffe2_lite

// The compiler's lock around the initialisation of a function's static variable would leave a child waiting too. The
// linker sends the engine's uses of it through these, so that a fork waits until none is under way.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);
void __real___cxa_guard_abort(void* guard);

[[gnu::visibility("hidden")]] int __wrap___cxa_guard_acquire(void* guard) {
  caffe2_lite::AllMutexes::BeginStatic();
  const int is_first = __real___cxa_guard_acquire(guard);
  if (is_first == 0) caffe2_lite::AllMutexes::EndStatic();
  return is_first;
}

[[gnu::visibility("hidden")]] void __wrap___cxa_guard_release(void* guard) {
  __real___cxa_guard_release(guard);
  caffe2_lite::AllMutexes::EndStatic();
}

[[gnu::visibility("hidden")]] void __wrap___cxa_guard_abort(void* guard) {
  __real___cxa_guard_abort(guard);
  caffe2_lite::AllMutexes::EndStatic();
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
