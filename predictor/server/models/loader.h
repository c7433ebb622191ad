#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace caffe2_lite::server {

// The one thread that loads models, so that no request waits for a disk. It runs tasks in order, and `tick` between
// them, at an interval. A load that is in progress when it stops is interrupted.
class Loader {
 public:
  Loader(std::chrono::microseconds interval, std::function<void()> tick);
  ~Loader();

  // Throws if many are waiting. A task that is added before Stop still runs, but cannot load.
  void Add(std::function<void()> task);
  void Stop();

 private:
  void Work();

  const std::chrono::microseconds interval_;
  const std::function<void()> tick_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace caffe2_lite::server
