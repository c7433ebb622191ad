#pragma once

#include <atomic>
#include <mutex>
#include <thread>

namespace caffe2_lite {

// A recursive mutex that never makes a forked child wait for a thread that it does not have. fork() first takes every
// Mutex of the process, so the child finds whatever they guard in order. It gives up on one that stays held for a tenth
// of a second, and in the child `lock` then throws Error for that one.
class Mutex {
 public:
  Mutex();
  Mutex(const Mutex&) = delete;
  Mutex& operator=(const Mutex&) = delete;
  ~Mutex();

  // The names are the standard library's, for std::scoped_lock.
  // NOLINTBEGIN(readability-identifier-naming)
  void lock();
  bool try_lock();
  void unlock();
  // NOLINTEND(readability-identifier-naming)

 private:
  friend class AllMutexes;

  // glibc's own recursive mutex knows its owner by a number that a fork changes.
  std::mutex mutex_;
  std::atomic<std::thread::id> owner_;
  int depth_ = 0;
  bool is_held_for_fork_ = false;
  bool is_abandoned_ = false;
  Mutex* previous_ = nullptr;
  Mutex* next_ = nullptr;
};

}  // namespace caffe2_lite
