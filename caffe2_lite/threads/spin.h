// Waiting for another thread that is about to be done.
#pragma once

#include <chrono>
#include <thread>

namespace caffe2_lite {

// An idle thread spins this long before it sleeps: enough to span the serial operators between two parallel ones.
constexpr std::chrono::microseconds kSpinTime{300};

inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Returns false if `done` is still false after kSpinTime.
template <class Predicate>
bool SpinUntil(const Predicate& done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (done()) return true;
      Pause();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

template <class Predicate>
void WaitUntil(const Predicate& done) {
  while (!done() && !SpinUntil(done)) std::this_thread::yield();
}

}  // namespace caffe2_lite
